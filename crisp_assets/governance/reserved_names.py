"""The names that a check's `rule_id` cannot have, since Dagster and the alerts know each check by its name alone."""

from crisp_assets.audit.status import BUILT_IN_CHECKS, IDENTITY_CHECKS
from crisp_assets.programme.problems import Problem
from crisp_assets.programme.programme import Programme

RESERVED_NAMES = frozenset(
    {check.name for check in (*BUILT_IN_CHECKS, *IDENTITY_CHECKS)}
    # The checks that only the graph evaluates, and the name under which a failed run is reported.
    | {"pandera_schemas", "rows_reconcile", "all_sources_pass", "money_complete", "run"}
)


def find_reserved_rule_ids(programme: Programme) -> list[Problem]:
    return [
        Problem(check.place, f"rule_id {check.rule_id} is the name of a built-in check. Choose another")
        for check in programme.checks
        if check.rule_id in RESERVED_NAMES
    ]

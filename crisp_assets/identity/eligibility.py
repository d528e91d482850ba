"""The `cluster_eligibility` scope: which natives may enter name matching."""

from crisp_assets.programme.model import Entity
from crisp_assets.programme.programme import Programme
from crisp_assets.programme.rules import ELIGIBILITY, ELIGIBLE, VocabularyRow
from crisp_assets.rules.passes import folded
from crisp_assets.warehouse.sql import Sql, all_of, any_of, joined

_FEED = t"extensions.source_feed_code"


def eligible(programme: Programme, entity: Entity) -> Sql:
    """A condition on an assertion. The narrowest row that names its feed or one of its natives decides."""
    rows = [row for row in programme.vocabulary if row.vocabulary == ELIGIBILITY and row.row_kind == "MAP"]
    if not rows:
        return t"true"
    rows.sort(key=lambda row: (not row.scope_feed, not row.scope_source_system, row.core_code == ELIGIBLE))
    natives = [t"{entity.native_name(name):name}" for name, column in entity.columns.items() if column.mapped]
    values = [folded(t"CAST({value} AS VARCHAR)") for value in (_FEED, *natives)]
    cases = (
        t"WHEN {_in_scope(row)} AND {folded(t'{row.native_value}')} IN ({values}) THEN {row.core_code == ELIGIBLE}"
        for row in rows
    )
    # Where the map only lets natives in, it is a list of all that may enter.
    admits = any_of(_in_scope(row) for row in rows if row.core_code == ELIGIBLE)
    bars = any_of(_in_scope(row) for row in rows if row.core_code != ELIGIBLE)
    return t"CASE {joined(' ', cases)} ELSE {bars} OR NOT {admits} END"


def _in_scope(row: VocabularyRow) -> Sql:
    tests = (
        (row.scope_feed, t"{_FEED} = {row.scope_feed}"),
        (row.scope_source_system, t"source_system = {row.scope_source_system}"),
        (row.applies_from, t"system_from >= {row.applies_from}"),
        (row.applies_until, t"system_from < {row.applies_until}"),
    )
    return all_of(test for given, test in tests if given)

"""A job for each command that an operator needs, calling the function that the command calls."""

from collections.abc import Callable, Iterable
from typing import Any

import dagster as dg
from pydantic import Field

from crisp_assets.audit.status import source_checks
from crisp_assets.audit.verify import describe_faults, verify
from crisp_assets.defs import checks
from crisp_assets.defs.resource import WarehouseResource
from crisp_assets.defs.runs import CHECK_JOB
from crisp_assets.errors import CrispError, UsageError
from crisp_assets.governance import plan_report, releasing
from crisp_assets.operations import deciding
from crisp_assets.warehouse.database import open_warehouse
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.ledger import ACTING_FOR
from crisp_assets.warehouse.line_ends import escape_line_ends

_SAME = "These rules are those in force, so there is nothing to release."


class Signed(dg.Config):
    by: str = Field(description="Your name, for the record. Dagster has no login.")


class Decision(Signed):
    reason: str = Field(description="Why, for the record.")


class Extract(Decision):
    id: str = Field(description="An extract (E7) or a file (F9), as a failed check or `crisp extracts` names it.")


class Waiver(Decision):
    hold_ids: list[int] = Field(description="As a failed check or `crisp held` names them.")
    action: deciding.WaiverAction = Field(description="Load the rows, leave them out, or undo an earlier waiver.")


class Mark(Signed):
    name: str = Field(description="Such as close-2025-01. A mark never moves.")


class Plan(dg.Config):
    rollback_to: int | None = Field(None, description="An earlier release, whose rules replace those of rules_data.")


class Release(Plan, Decision):
    plan: str | None = Field(None, description="The content hash from rules_plan. Any other rules are refused.")
    allow_holds: bool = Field(False, description="Hold accepted rows that the new rules cannot use.")


class Verification(dg.Config):
    rebuild: bool = Field(False, description="Also derive Conform again from the archive, and compare.")
    repair: bool = Field(False, description="First rebuild lost or damaged archive files from the landed originals.")


def _plan(home: Home, config: Plan) -> list[str]:
    found = releasing.plan(home, config.rollback_to)
    return [_shown(found), f"Content hash: {found.content_hash}"] if found else [_SAME]


def _release(home: Home, config: Release) -> list[str]:
    done = releasing.release(home, config.reason, config.rollback_to, config.allow_holds, config.plan)
    return [_shown(done), f"Release {done.release_id} is in force."] if done else [_SAME]


def _shown(plan: releasing.Plan) -> str:
    """Stewards' decisions name parties, so only their number is shown."""
    private = "identity_decision.csv"
    changed = sum(name == private for name, *_ in plan_report.changed_lines(plan))
    for files in (plan.before, plan.after):
        files.pop(private, None)
    return plan_report.as_text(plan, markdown=True) + f"\nLines of {private} that change: {changed}" * bool(changed)


def _job(name: str, about: str, schema: type[dg.Config], act: Callable[[Home, Any], Iterable[str]]) -> dg.JobDefinition:
    def step(context: dg.OpExecutionContext, config: Any, crisp: WarehouseResource) -> dg.Output[None]:
        with crisp.explained(typed=True), ACTING_FOR.set(getattr(config, "by", "").strip()):
            if blank := [field for field in ("by", "reason") if not getattr(config, field, "given").strip()]:
                raise UsageError(f"Fill in `{blank[0]}`: it goes on the record.")
            releasing.ensure_release(crisp.home)
            lines = list(act(crisp.home, config))
        for line in lines:
            context.log.info(line)
        form = dg.MetadataValue.md if issubclass(schema, Plan) else dg.MetadataValue.text
        return dg.Output(None, metadata={"result": form("\n\n".join(lines))})

    step.__annotations__["config"] = schema
    return _alone(name, about, dg.op(name=f"crisp_{name}", description=about, out=dg.Out(dg.Nothing))(step))


def _alone(name: str, about: str, op: dg.OpDefinition) -> dg.JobDefinition:
    @dg.job(name=name, description=about, executor_def=dg.in_process_executor)
    def job() -> None:
        op()

    return job


def _verify(home: Home, config: Verification) -> list[str]:
    from crisp_assets.silver.archive_repair import repair_archive  # it imports the readers, which are slow to load

    with open_warehouse(home) as warehouse:
        lines = repair_archive(warehouse) if config.repair else []
        faults = verify(warehouse, config.rebuild)
    if faults:
        raise CrispError("\n".join(map(escape_line_ends, [*lines, *describe_faults(faults, not config.repair)])))
    return [*lines, "The history is sound."]


@dg.op(out=dg.Out(dg.Nothing))
def crisp_check_sources(context: dg.OpExecutionContext, crisp: WarehouseResource) -> None:
    with crisp.explained(), crisp.open() as opened:
        for source in opened.programme.sources:
            for check in source_checks(opened.programme):
                checks.report(context, check.asset, checks.result(check, opened, source), source)
        checks.report(context, "publish", checks.all_sources_result(context, opened), None)


def operator_jobs() -> list[dg.JobDefinition]:
    return [
        _job("rules_plan", "Shows what a release would do, and changes nothing.", Plan, _plan),
        _job("rules_release", "Puts rules in force, and restates the facts that they affect.", Release, _release),
        _job(
            "accept",
            "Lets in an extract that waits at a guard, or puts back a retracted one.",
            Extract,
            lambda home, config: deciding.accept(home, config.id, config.reason),
        ),
        _job(
            "retract",
            "Withdraws a wrong extract or file, as if it had never come.",
            Extract,
            lambda home, config: deciding.retract(home, config.id, config.reason),
        ),
        _job(
            "waive",
            "Settles held rows, or undoes that.",
            Waiver,
            lambda home, config: deciding.waive(home, config.hold_ids, config.action, config.reason),
        ),
        _job("mark", "Names the present warehouse time.", Mark, lambda home, config: deciding.mark(home, config.name)),
        _job("verify", "Checks the stored history.", Verification, _verify),
        _alone(CHECK_JOB, "Evaluates every source's checks again, and loads nothing.", crisp_check_sources),
    ]

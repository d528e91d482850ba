"""Asset checks: one for each integrity rule, and the built-in ones."""

import textwrap
from collections.abc import Sequence

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData

from crisp_assets.audit.status import SHOWN, Outcome, SourceCheck
from crisp_assets.conform.load import Load
from crisp_assets.defs.runs import ALL_SOURCES, findings_of
from crisp_assets.operations.board import fingerprint, read_board
from crisp_assets.warehouse.database import Warehouse

PANDERA, RECONCILES = "pandera_schemas", "rows_reconcile"


def specs(
    asset: str, checks: Sequence[SourceCheck], partitions: dg.PartitionsDefinition[str]
) -> list[dg.AssetCheckSpec]:
    if asset == "publish":
        about = "No source has a failed check or run. Any other check's latest result is of one source only."
        return [dg.AssetCheckSpec(ALL_SOURCES, asset=asset, description=about)]
    described = {check.name: check.description for check in checks if check.asset == asset}
    if asset == "load_ready":
        described[PANDERA] = "Every row passes its entity's Pandera schema. If one does not, nothing is accepted."
        described[RECONCILES] = "Rows read = loaded + unchanged + duplicate + filtered + held."
    return [
        dg.AssetCheckSpec(name, asset=asset, description=text, partitions_def=partitions)
        for name, text in described.items()
    ]


def results(asset: str, checks: Sequence[SourceCheck], warehouse: Warehouse, source: str) -> list[dg.AssetCheckResult]:
    return [result(check, warehouse, source) for check in checks if check.asset == asset]


def result(check: SourceCheck, warehouse: Warehouse, source: str) -> dg.AssetCheckResult:
    return _result(check.name, check.evaluate(warehouse, source), check.warns)


def all_sources_result(context: dg.OpExecutionContext, warehouse: Warehouse) -> dg.AssetCheckResult:
    """What earlier runs left open, brought up to date by this one."""
    subjects, found = read_board(warehouse.home).subjects, findings_of(context.instance, context.run, context.op.name)
    problems = []
    for source in warehouse.programme.sources:
        before = subjects[source].open if source in subjects else {}
        if names := found[source].after(before) if source in found else before:
            problems.append(f"{source}: {', '.join(names)} failed")
    return _result(ALL_SOURCES, Outcome(len(problems), tuple(problems), "See that source's partition of each check."))


def report(context: dg.OpExecutionContext, asset: str, result: dg.AssetCheckResult, source: str | None) -> None:
    """A result from a run that does not materialise the asset. It speaks of the last materialisation."""
    key = dg.AssetKey(asset)
    made = dg.AssetRecordsFilter(key, asset_partitions=[source] if source else None)
    targets = [
        AssetCheckEvaluationTargetMaterializationData(
            storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
        )
        for record in context.instance.fetch_materializations(made, limit=1).records
    ]
    context.log_event(
        dg.AssetCheckEvaluation(  # type: ignore[arg-type]
            key,
            str(result.check_name),
            result.passed,
            result.metadata,
            next(iter(targets), None),
            result.severity,
            result.description,
            partition=source,
        )
    )


def gate_result(load: Load) -> dg.AssetCheckResult:
    outcome = Outcome(len(load.violations), tuple(load.violations), "Nothing was accepted.")
    return _result(PANDERA, outcome, rows_validated=load.validated)


def reconciliation_result(load: Load) -> dg.AssetCheckResult:
    lost = load.counts.unaccounted
    problems = (f"{lost:,} of the {load.counts.read:,} rows read are not accounted for",) if lost else ()
    return _result(RECONCILES, Outcome(abs(lost), problems, "Run `crisp verify --rebuild`."))


def _result(name: str, outcome: Outcome, warns: bool = False, **metadata: int) -> dg.AssetCheckResult:
    more = [f"… and {len(outcome.problems) - SHOWN} more"] if len(outcome.problems) > SHOWN else []
    listed = {"hold_ids": ", ".join(map(str, outcome.hold_ids))} if outcome.hold_ids else {}
    listed |= {"fingerprint": fingerprint(outcome.same_while or outcome.problems)} if outcome.problems else {}
    # The UI reads Markdown, in which indented lines stay lines, and a key or a file's name stays text.
    shown = textwrap.indent("\n".join([*outcome.problems[:SHOWN], *more]), "    ")
    return dg.AssetCheckResult(
        check_name=name,
        passed=not outcome.problems,
        severity=dg.AssetCheckSeverity.WARN if warns else dg.AssetCheckSeverity.ERROR,
        description=f"{shown}\n\n{outcome.next_step}" if outcome.problems else None,
        metadata={"failing": outcome.failing, "held": outcome.held, **listed, **metadata},
    )

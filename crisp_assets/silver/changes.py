"""Which part of a table may say something new since a stage last followed it."""

from datetime import datetime

from crisp_assets.silver import archive
from crisp_assets.silver.extracts import Plan, Progress, Step, difference, lineage
from crisp_assets.silver.table import SilverTable
from crisp_assets.warehouse.ledger import about
from crisp_assets.warehouse.sql import Sql, all_of, union_all


def changed_reaches(silver: SilverTable, before: Progress, retried: Sql = t"false") -> Sql | None:
    """A table of each `_reach` whose statements may differ from those `before`, or None if that is all of them.

    `retried` picks holds whose rows count as changed, beside those that were held or let go since.
    """
    old, new, spec = before.plan, silver.plan, silver.spec
    archived = silver.archived(old, new)
    steps = [(s, old, new) for s in set(old) - set(new)] + [(s, new, old) for s in set(new) - set(old)]
    holds = t"""
        SELECT row_id AS _row_id FROM crisp_ledger.hold
        WHERE {about(spec)} AND (event_id > {before.event_id} OR {retried})
    """
    if resent := [step for step in new if step.earlier]:  # one hold can change which version of a file is in force
        held_file_ids = set(silver.engine.column(t"SELECT DISTINCT {archive.file_of(t'_row_id')} FROM ({holds})"))
        steps += [(s, new, []) for s in resent if not held_file_ids.isdisjoint(lineage(silver.files, s.all_files))]
    unscoped = any(step.snapshot for step, _, _ in steps) and not spec.scope
    if not silver.carries and (unscoped or any(file.base_file_id for file in archived)):
        return None
    if steps and not old:
        return None

    moved: set[int] = set()
    overtaken: list[Sql] = []
    for step, plan, other in steps:
        moved.update(_diff_versions(silver, step))
        twin = next((s for s in other if _identify_step(s) == _identify_step(step) and not s.earlier), None)
        if twin and not step.earlier and (silver.carries or not step.snapshot):  # a resend, or another of its files
            moved.update(difference(silver.files, step.files, twin.files))
        elif not step.snapshot:
            moved.update(lineage(silver.files, step.files))
        else:
            since = _since_clean_snapshot(step, plan)
            pairs = zip(since[1:], since, strict=False) if silver.carries else ((s, None) for s in [step])
            for later, earlier in pairs:
                moved.update(difference(silver.files, later.files if later else (), earlier.files if earlier else ()))
                moved.update(_diff_versions(silver, earlier) if earlier else ())
            overtaken += _changes_between(silver, plan, since[0].time if since[0] else None, step.time)

    files = [silver.files[file_id] for file_id in sorted(moved)]
    older = t"(SELECT _row_id FROM {archive.dropped_rows(silver.warehouse.home, files)} UNION ALL {holds})"
    parts = [t"SELECT _reach FROM {silver.rows(files)}", *overtaken]
    if origins := silver.engine.column(t"SELECT DISTINCT {archive.file_of(t'_row_id')} FROM {older}"):
        parts.append(t"SELECT _reach FROM {silver.rows([silver.files[f] for f in origins], row_ids=older)}")
    return silver.engine.temp("reaches", t"SELECT DISTINCT _reach FROM ({union_all(parts)})")


def _identify_step(step: Step) -> tuple[int, datetime, bool, bool]:
    return step.extract_id, step.time, step.snapshot, step.blind


def _diff_versions(silver: SilverTable, step: Step) -> set[int]:
    """Return the files whose archives hold the rows in which the versions of `step` differ."""
    return {file_id for version in step.earlier for file_id in difference(silver.files, step.files, version)}


def _since_clean_snapshot(step: Step, plan: Plan) -> list[Step | None]:
    """The last snapshot before this one that retired its absent keys (None if there is none), and those after it."""
    found: list[Step | None] = [step]
    for earlier in reversed(plan[: plan.index(step)]):
        if earlier.snapshot:
            found.insert(0, earlier)
            if not earlier.blind and not earlier.earlier:  # a version that it falls back to may be blind
                return found
    return [None, *found]


def _changes_between(silver: SilverTable, plan: Plan, start: datetime | None, end: datetime) -> list[Sql]:
    """The keys that change files spoke for in the time that a snapshot now closes."""
    spec = silver.spec
    start = None if spec.scope else start  # the snapshot before may have had other scopes
    changes = [s for s in plan if not s.snapshot and (spec.system_time or ((start or s.time) <= s.time <= end))]
    if not changes:
        return []
    files = [silver.files[f] for f in lineage(silver.files, (f for step in changes for f in step.files))]
    time = t"coalesce({spec.system_time:name}, _extract_time)" if spec.system_time else t"_extract_time"
    within = [t"{time} <= {end}", *([t"{time} >= {start}"] if start else [])]
    return [t"SELECT _reach FROM {silver.rows(files)} WHERE {all_of(within)}"]

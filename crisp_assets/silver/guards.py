"""Deciding whether an archived extract comes into force, or waits."""

from collections.abc import Iterator
from dataclasses import replace

from crisp_assets.silver import marks
from crisp_assets.silver.extracts import File, Step, latest_versions, update_files
from crisp_assets.silver.landing import numbered_alike
from crisp_assets.silver.recognition import plain
from crisp_assets.silver.retirement import list_unsafe_retirements
from crisp_assets.silver.revisions import apply_revision, find_revisions, list_effective_files
from crisp_assets.silver.table import SilverTable
from crisp_assets.warehouse import ledger

_EMPTY_SNAPSHOT = "the snapshot is empty"
_REASON_SEPARATOR = ". Also, "


def members(silver: SilverTable, extract_id: int) -> list[File]:
    """The newest version of each of an extract's files."""
    newest = latest_versions(silver.files.values(), "refused", "waiting", "admitted")
    return [file for file in newest if file.extract_id == extract_id]


def lacks_files(silver: SilverTable, extract_id: int) -> bool:
    readable = [file for file in members(silver, extract_id) if file.state != "refused"]
    return not any(file.changes for file in readable) and len(readable) < (silver.spec.expect_files or 0)


def missing_parts(silver: SilverTable, extract_id: int) -> list[File]:
    """Of an undated snapshot that reuses names from the one before: that one's other files."""
    spec, own = silver.spec, members(silver, extract_id)
    if spec.time_from != "arrival" or spec.extract != "snapshot" or spec.scope or any(f.changes for f in own):
        return []
    before = next((s.files for s in reversed(silver.plan) if s.snapshot and s.extract_id < extract_id), ())
    names = {plain(file.name) for file in own}
    missing = [silver.files[f] for f in before if plain(silver.files[f].name) not in names]
    return missing if len(missing) < len(before) else []


def consider(silver: SilverTable, extract_id: int) -> None:
    """Admits the extract's waiting files, or notes why they wait."""
    files = members(silver, extract_id)
    waiting = [file.file_id for file in files if file.state == "waiting" and not file.doubt]
    if not waiting:
        return
    with silver.engine.scratch():
        reason = _REASON_SEPARATOR.join(_list_reasons(silver, files))
    if not reason:
        admit(silver, waiting, "admitted")
    elif any(silver.files[file_id].waits_for != reason for file_id in waiting):
        update_files(silver.engine, waiting, waits_for=reason)
        silver.refresh()


def admit(silver: SilverTable, file_ids: list[int], kind: str, reason: str | None = None) -> None:
    with silver.engine.transaction():
        update_files(silver.engine, file_ids, state="admitted", waits_for=None, doubt=None)
        ledger.record(silver.engine, silver.spec, kind, " ".join(f"F{file_id}" for file_id in file_ids), reason)
    silver.refresh()


def accept_files(silver: SilverTable, named: list[File], reason: str | None) -> list[int]:
    """Waive the reasons to wait that were reported for `named`, and return the ids of the files that this admits.

    If another reason applies, the files keep waiting. Other waiting files of the extract are admitted with them,
    except those that need a decision of their own.
    """
    engine, extract_id, named_ids = silver.engine, named[0].extract_id, [file.file_id for file in named]
    reported = {each for file in named for each in (file.waits_for or "").split(_REASON_SEPARATOR)}
    if any(file.doubt and marks.NO_HEADER in file.marks for file in named):
        reported.add(_EMPTY_SNAPSHOT)
    possible_copy_ids = {file.file_id for file in named if file.doubt and file.doubt != file.discrepancy}
    with engine.transaction():
        update_files(engine, named_ids, state="waiting", doubt=None)
        silver.refresh()
        for revision in list(find_revisions(silver, members(silver, extract_id))):
            if revision.file.file_id in named_ids and revision.reason in reported:
                apply_revision(silver, revision)
            elif revision.file.file_id in possible_copy_ids and revision.file.sha256 == revision.original.sha256:
                apply_revision(silver, replace(revision, effect="add"))  # it was reported as a copy
        files = members(silver, extract_id)
        undecided = {revision.file.file_id for revision in find_revisions(silver, files)} - set(named_ids)
        files = [file for file in files if file.file_id not in undecided]
        file_ids = {file.file_id for file in files if file.state == "waiting" and not file.doubt}
        file_ids |= {file_id for file_id in named_ids if silver.files[file_id].state == "waiting"}
        with engine.scratch():
            is_covered = reported.issuperset(_list_reasons(silver, files))
        if is_covered:
            admit(silver, sorted(file_ids), "accepted", reason)
        else:
            ledger.record(engine, silver.spec, "accepted", " ".join(f"F{file_id}" for file_id in named_ids), reason)
        consider(silver, extract_id)
    return [file_id for file_id in sorted(file_ids) if silver.files[file_id].state == "admitted"]


def _list_reasons(silver: SilverTable, files: list[File]) -> Iterator[str]:
    """Yield every reason why the extract whose newest files are `files` must wait."""
    spec, first = silver.spec, files[0]
    snapshot = spec.extract == "snapshot" and not first.changes
    readable = [file for file in files if file.state != "refused"]
    if snapshot and len(readable) < len(files):
        yield "another file of this snapshot was refused"
    if lacks_files(silver, first.extract_id):
        yield f"{len(readable)} of its {spec.expect_files} files have arrived"
    if snapshot:
        yield from _list_missing_part_reasons(silver, files)
    revisions = list(find_revisions(silver, files))
    yield from (revision.reason for revision in revisions)
    if not snapshot or spec.max_retired >= 1 or revisions:  # what it retires depends on the decision on a revision
        return
    effective = list_effective_files(silver, files)
    step = Step(first.extract_id, first.time(silver.zone), True, tuple(file.file_id for file in effective))
    if not any(file.rows_added + file.rows_carried for file in effective):
        yield _EMPTY_SNAPSHOT
    else:
        yield from list_unsafe_retirements(silver, step)


def _list_missing_part_reasons(silver: SilverTable, files: list[File]) -> Iterator[str]:
    """Part of a snapshot would retire the keys of the rest."""
    extract_id, slots = files[0].extract_id, {file.slot_id for file in files}
    if doubted := [file for file in files if file.doubt]:
        yield f"{doubted[0].name}, in the same snapshot, waits"
    if not silver.spec.expect_files and (missing := missing_parts(silver, extract_id)):
        yield f"it lacks {missing[0].name}, which the snapshot before had"
    for step in (s for s in silver.plan if s.snapshot and s.extract_id != extract_id and not silver.spec.scope):
        names = (silver.files[f].name for f in step.files if not silver.spec.time_from)
        if other := next((name for name in names if numbered_alike(name, files[0].name)), None):
            yield (
                f"its number and that of {other} could be times or part numbers. Set the table's time_from to "
                "%Y-%m-%d for parts, or to a pattern such as %Y-%m-%d_%H%M for times"
            )
            break
        if any(silver.files[f].slot_id in slots for f in step.files) and (left := members(silver, step.extract_id)):
            yield f"its time has changed, but not that of {left[0].name}, in the same snapshot: land that file again"

"""Files that look like a correction of another file of their extract, under a new name such as `…_v2.csv`.

Such a file waits, since beside the other its rows would tie or count twice. Accepting it makes it the correction.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePosixPath
from typing import Literal

from crisp_assets.silver.extracts import File, latest_versions, lineage, update_files
from crisp_assets.silver.fallback import list_period_columns
from crisp_assets.silver.membership import present
from crisp_assets.silver.recognition import plain
from crisp_assets.silver.table import SilverTable
from crisp_assets.silver.versions import OVERRIDE_EVENT, read_event_files
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.sql import Sql, same
from crisp_assets.warehouse.storage import overlap

_ADDITION_EVENT = "adds"  # its subject is a file that was accepted to count beside the other files of its extract
_REVISION_MARKER = re.compile(
    r"(?:[\W_]+|(?<=\d))(?:(?:v|ver|version|rev|revision)[\W_]?\d+(?:\.\d+)*|rev|revised|corrected|correction|amended"
    r"|updated|fixed|final|resend|resent|copy)(?![a-z0-9])|\s*\(\d+\)"
)


@dataclass(frozen=True)
class Revision:
    file: File
    original: File
    effect: Literal["override", "replace", "add"]  # of accepting it: on the original's same keys, on all of it, or none
    reason: str


def list_effective_files(silver: SilverTable, files: list[File]) -> list[File]:
    """Return `files`, with the admitted version, if any, in place of each that is refused or has a doubt."""
    admitted = {file.slot_id: file for file in latest_versions(silver.files.values(), "admitted")}
    effective = (admitted.get(file.slot_id) if file.state == "refused" or file.doubt else file for file in files)
    return [file for file in effective if file]


def find_revisions(silver: SilverTable, files: list[File]) -> Iterator[Revision]:
    """Yield the waiting files among `files`, an extract's newest, that may correct another of them."""
    spec = silver.spec
    readable = [file for file in list_effective_files(silver, files) if file.rows_added + file.rows_carried]
    if spec.max_retired >= 1 or len(readable) < 2:
        return
    matches_by_key = spec.key and not (spec.extract == "append" and "_row_key" in silver.reads)
    find_revision = _find_keyed_revision if matches_by_key else _find_keyless_revision
    loaded = [f for f in silver.files.values() if f.loaded and f.state != "retracted" and f.rows_added + f.rows_carried]
    loaded_slots = {file.slot_id for file in loaded}
    added, overriding = (read_event_files(silver.engine, spec, kind) for kind in (_ADDITION_EVENT, OVERRIDE_EVENT))
    overriding_slots = {silver.files[file_id].slot_id for file_id in overriding}
    decided_slots = overriding_slots | {silver.files[file_id].slot_id for file_id in added}
    for file in (file for file in readable if file.state == "waiting" and file.file_id not in added):
        if revision := _find_overridden_resend(silver, file):
            yield revision
        elif file.slot_id not in decided_slots:
            others = [
                other
                for other in sorted(readable, key=lambda other: other.slot_id)
                if other.slot_id < file.slot_id or (other.state == "admitted" and other.slot_id not in overriding_slots)
            ]
            named = [o for o in others if strip_revision_markers(o.name) == strip_revision_markers(file.name)]
            if named:
                yield from islice(filter(None, (find_revision(silver, file, [other], True) for other in named)), 1)
            elif not any(f.slot_id == file.slot_id and f != file for f in loaded):  # a part's resend is no revision
                others = [o for o in others if (o.state == "admitted" if file.loaded else o.slot_id in loaded_slots)]
                if others and (revision := find_revision(silver, file, others, False)):
                    yield revision


def apply_revision(silver: SilverTable, revision: Revision) -> None:
    """Record the effect of accepting `revision`."""
    engine, file, slot_id = silver.engine, revision.file, silver.files[revision.original.file_id].slot_id
    if revision.effect != "replace":
        kind = OVERRIDE_EVENT if revision.effect == "override" else _ADDITION_EVENT
        ledger.record(engine, silver.spec, kind, f"F{file.file_id}")
    else:
        # Its earlier versions would count beside it, and a later version of the original would replace it.
        displaced = [
            other.file_id
            for other in silver.files.values()
            if other.state in ("waiting", "admitted") and other.file_id != file.file_id
            if other.slot_id == file.slot_id or (other.slot_id == slot_id and other.file_id > file.file_id)
        ]
        if displaced:
            update_files(engine, displaced, state="retracted")
            subject = " ".join(f"F{file_id}" for file_id in displaced)
            ledger.record(engine, silver.spec, "retracted", subject, f"replaced by F{file.file_id}")
        update_files(engine, [file.file_id], slot_id=slot_id)
    silver.refresh()


def strip_revision_markers(name: str) -> str:
    """Return what `name` shares with the names of its other versions."""
    return _REVISION_MARKER.sub("", str(PurePosixPath(plain(name)).with_suffix("")))


def has_revision_marker(name: str) -> bool:
    return _REVISION_MARKER.search(plain(name)) is not None


def _find_keyed_revision(silver: SilverTable, file: File, others: list[File], is_named: bool) -> Revision | None:
    spec = silver.spec
    # As an override, such a snapshot's rows would take their own times, which are before the snapshot's.
    can_override = not (spec.extract == "snapshot" and spec.system_time and not file.changes)
    if not can_override and not is_named:
        return None
    statement = sorted({*spec.key, *filter(None, (spec.system_time, spec.sequence))})
    periods, bounds = list_period_columns(silver), t"NULL AS _period_from, NULL AS _period_to"
    # Rows for another period of a key are no rivals, unless the name says that the file is a correction.
    rivalry = t"{is_named} OR {same('new', 'old', periods)} OR new._deleted <> old._deleted"
    if spec.extract == "patch" and spec.conform:
        start, end = silver.converter.period(spec.conform[0])
        bounds = t"{start.value} AS _period_from, {end.value} AS _period_to"
        rivalry = overlap("new", "old", "_period")
    new, old = (
        t"(SELECT *, {silver.content()} AS _content, {bounds} FROM {_select_rows(silver, each)})"
        for each in ([file], others)
    )
    row_count, original_id = silver.engine.rows(t"""
        SELECT count(DISTINCT new._content), max(old._in_file)
        FROM (FROM {new} ANTI JOIN {old} USING (_content)) AS new
        JOIN {old} AS old ON {same("new", "old", statement)} WHERE {rivalry}
    """)[0]
    if row_count:
        original = silver.files[original_id]
        difference = f"{file.name} disagrees with {original.name} on {row_count:,} of its rows"
    elif is_named and silver.engine.count(t"(FROM {new} AS new SEMI JOIN {old} AS old USING ({spec.key:name}))"):
        if not (missing_count := silver.engine.count(t"(FROM {old} ANTI JOIN {new} USING (_content))")):
            return None
        original = others[0]
        difference = f"{file.name} lacks {missing_count:,} of the rows of {original.name}"
    else:
        return None
    if not can_override:
        reason = f"{difference}. To replace that file whole, run `crisp accept F{file.file_id}`"
        return Revision(file, original, "replace", reason)
    reason = (
        f"{difference}. If it corrects the keys that it has, run `crisp accept F{file.file_id}`. If it replaces that "
        f"file whole, run `crisp retract F{original.file_id}`"
    )
    return Revision(file, original, "override", reason)


def _find_overridden_resend(silver: SilverTable, file: File) -> Revision | None:
    """Return the resend `file` if an accepted correction would take precedence over rows in which the two differ."""
    steps = [[silver.files[f] for f in step.files] for step in silver.plan if step.extract_id == file.extract_id]
    index = next((i for i, step in enumerate(steps) if any(f.slot_id == file.slot_id for f in step)), len(steps))
    overriding = [other for step in steps[index + 1 :] for other in step]
    if overriding and (revision := _find_keyed_revision(silver, file, overriding, is_named=True)):
        other = revision.original
        reason = (
            f"{file.name} disagrees with {other.name}, which was accepted as its correction. If this file is right, "
            f"run `crisp retract F{other.file_id}`. If that one is, run `crisp accept F{file.file_id}`"
        )
        return Revision(file, other, "add", reason)
    return None


def _find_keyless_revision(silver: SilverTable, file: File, others: list[File], is_named: bool) -> Revision | None:
    if is_named:
        reason = (
            f"{file.name} is named like a new version of {others[0].name}, and their rows would count twice. To "
            f"replace that file, run `crisp accept F{file.file_id}`. If both count, retract this one and rename it"
        )
        return Revision(file, others[0], "replace", reason)
    for other in others:
        new, old = (t"SELECT {silver.content()} FROM {_select_rows(silver, [each])}" for each in (file, other))
        shared_count = silver.engine.count(t"({new} INTERSECT ALL {old})")
        if 2 * shared_count >= min(each.rows_added + each.rows_carried for each in (file, other)):
            reason = (
                f"{file.name} repeats {shared_count:,} of the rows of {other.name}. If it replaces that file, run "
                f"`crisp retract F{other.file_id}`. If both count, run `crisp accept F{file.file_id}`"
            )
            return Revision(file, other, "add", reason)
    return None


def _select_rows(silver: SilverTable, files: list[File]) -> Sql:
    """Select the rows of `files` whose key is known."""
    file_ids = [file.file_id for file in files]
    rows = silver.rows(silver.files[file_id] for file_id in lineage(silver.files, file_ids))
    return t"(SELECT *, '' AS _row_key FROM {present(silver, rows, {0: file_ids})} WHERE _key IS NOT NULL)"

"""Why a file that was read must wait for a person: its rows could be new, or could repeat or undo loaded ones."""

from crisp_assets.silver import archive, marks
from crisp_assets.silver.extracts import File, latest_versions
from crisp_assets.silver.recognition import Present, plain
from crisp_assets.silver.revisions import has_revision_marker, strip_revision_markers
from crisp_assets.silver.table import SilverTable


def doubt(silver: SilverTable, file: File, present: Present) -> str | None:
    """`file` is in the table's `files` already."""
    others = [f for f in silver.files.values() if f.state in ("waiting", "admitted") and f.file_id != file.file_id]
    versions = [f for f in others if f.slot_id == file.slot_id]
    old = versions[-1] if versions else None
    if old and old.sha256 == file.sha256:  # it is being read again
        loaded = latest_versions(versions, "admitted")
        return _shorter(silver, file, loaded[0]) if loaded and loaded[0].sha256 == file.sha256 else old.doubt
    others = [f for f in others if f.slot_id != file.slot_id]
    return (
        _find_truncation(silver, file, versions)
        or (old and _beside(file, old, present))
        or _copy(silver, file, others)
        or _repeating(silver, file)
    )


def namesake(silver: SilverTable, file: File) -> File | None:
    """The last undated `append` file of the same name. It is not replaced, so both count."""
    if silver.spec.extract != "append":
        return None
    files = latest_versions(silver.files.values(), "waiting", "admitted")
    namesakes = (f for f in reversed(files) if f.slot_id != file.slot_id)
    return next((f for f in namesakes if _is_namesake(f, file)), None)


def _is_namesake(old: File, file: File) -> bool:
    """A name such as `…_v2.csv` counts as the same, except within an extract, where it is judged as a revision."""
    if old.extract_id == file.extract_id:
        return plain(old.name) == plain(file.name)
    return strip_revision_markers(old.name) == strip_revision_markers(file.name)


def _choice(file: File, wrong: str, right: str) -> str:
    return f"If {wrong}, run `crisp retract F{file.file_id}`. If {right}, run `crisp accept F{file.file_id}`"


def _find_truncation(silver: SilverTable, file: File, versions: list[File]) -> str | None:
    """A failed transfer leaves a file with no header. A sender who means to clear the rows sends the header."""
    if marks.NO_HEADER not in file.marks:
        return None
    for old in latest_versions(versions, "admitted"):
        if row_count := old.rows_added + old.rows_carried:
            choice = _choice(file, "its transfer failed", "the rows are to be cleared")
            return f"it is empty, with no header, and would withdraw the {row_count:,} rows of F{old.file_id}. {choice}"
    if silver.spec.extract == "snapshot" and not file.changes and silver.spec.max_retired < 1:
        choice = _choice(file, "its transfer failed", "it has no rows")
        return f"it is empty, with no header, so its snapshot would retire the keys that it should have. {choice}"
    return None


def _shorter(silver: SilverTable, file: File, old: File) -> str | None:
    """A layout that was set for the sender's later files may not suit this one."""
    held = t"SELECT row_id FROM crisp_ledger.hold WHERE decision IS NULL OR decision = 'discard'"
    rows = archive.rows_of(silver.warehouse.home, silver.files, old.file_id)
    lost = silver.engine.count(t"{rows} WHERE _row_id NOT IN ({held})") - file.rows_added - file.rows_carried
    if lost <= 0:
        return None
    choice = _choice(file, "the old reading is right", "the new one is")
    return f"under the new settings it lacks {lost:,} of the rows loaded from F{old.file_id}. {choice}"


def _beside(file: File, old: File, present: Present) -> str | None:
    """Names that differ in case may be two files. Of a gzipped and a plain file that came together, either is last."""
    other = present.elsewhere(old, file.name)
    if other is None or plain(other) != plain(file.name):
        return None
    if other.removesuffix(".gz") == file.name.removesuffix(".gz") and old.state == "admitted":
        return None
    return f"{other} is landed too, with other content. {_choice(file, 'that one is right', 'this one replaces it')}"


def _copy(silver: SilverTable, file: File, others: list[File]) -> str | None:
    """Rows that no key can match count once for each file. Another date in the name says that they are new."""
    spec = silver.spec
    if not file.rows_added + file.rows_carried or (spec.key and spec.extract != "append"):
        return None
    undated = spec.extract == "append" and spec.time_from == "arrival"
    same = (f for f in others if f.sha256 == file.sha256 and (undated or f.extract_id == file.extract_id))
    if (other := next(same, None)) is None:
        return None
    return f"it has the same content as {other.name}. {_choice(file, 'it is a copy', 'both count')}"


def _repeating(silver: SilverTable, file: File) -> str | None:
    if (old := namesake(silver, file)) is None:
        return None
    compared = t"{silver.spec.key:name}" if silver.spec.key else silver.content()
    new, earlier = (t"SELECT {compared} FROM {silver.rows([f])}" for f in (file, old))
    if shared := silver.engine.count(t"({new} INTERSECT ALL {earlier})"):
        evidence = f"it repeats {shared:,} of the rows of F{old.file_id}, which had the same name"
    elif not silver.spec.key and has_revision_marker(file.name) and plain(file.name) != plain(old.name):
        evidence = f"it is named like a new version of {old.name}"
    else:
        return None
    return (
        f"{evidence}. If both count, run `crisp accept F{file.file_id}`. If it replaces that file, run "
        f"`crisp retract F{old.file_id}` first"
    )

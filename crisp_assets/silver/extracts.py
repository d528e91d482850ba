"""The ledger's files, and the plan of a table: its extracts in force, in the order of their own times."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal
from zoneinfo import ZoneInfo

from crisp_assets.programme.feeds import Table
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.ledger import about
from crisp_assets.warehouse.sql import among


@dataclass(frozen=True)
class File:
    """One version of one landed file."""

    file_id: int
    feed: str
    table_name: str
    name: str  # its path within the feed's landing folder
    extract_id: int  # the first file of its table with its time
    slot_id: int  # the first file with its name, and if undated its time: resends share a slot
    stated_time: datetime
    stated_in_utc: bool  # otherwise the time is in the source's zone
    changes: bool  # it matched `change_files`
    arrived_at: datetime
    sha256: str
    signature: str  # what `stat` said, so that an untouched file is not read again
    state: Literal["refused", "waiting", "admitted", "retracted", "gone"]  # gone: refused, then taken away
    note: str = ""  # what the reader remarked, or why it refused
    waits_for: str | None = None
    doubt: str | None = None  # why it waits until it is accepted
    seen_as: list[str] = field(default_factory=list)  # the signatures of later copies: moved, gzipped or touched
    read_under: str = ""  # a digest of the settings that its reading depended on
    columns: list[str] | None = None  # None unless it is archived
    marks: list[str] = field(default_factory=list)  # those in any row's `_plain`, other than of numbers
    base_file_id: int | None = None  # the archive holds only its difference from this file
    digested: bool = False  # its rows have digests, so it can be a base
    rows_read: int = 0
    rows_footer: int = 0
    rows_carried: int = 0
    rows_added: int = 0
    rows_dropped: int = 0
    archive_sha256: str | None = None
    judged: bool = False
    loaded: bool = False
    discrepancy: str | None = None  # the reader's evidence that the rows are incomplete or repeated

    @property
    def signatures(self) -> list[str]:
        return [self.signature, *self.seen_as]

    def time(self, zone: str) -> datetime:
        return self.stated_time.replace(tzinfo=UTC if self.stated_in_utc else ZoneInfo(zone)).astimezone(UTC)


type Version = tuple[int, ...]  # the ids of the files that an extract had in force together


@dataclass(frozen=True)
class Step:
    """An extract in force."""

    extract_id: int
    time: datetime
    snapshot: bool
    files: Version
    blind: bool = False  # a snapshot with a held row whose key is unknown
    earlier: tuple[Version, ...] = ()  # the replaced versions that its held rows may fall back to, newest first

    @property
    def all_files(self) -> set[int]:
        return {file_id for version in (self.files, *self.earlier) for file_id in version}


type Files = dict[int, File]
type Plan = list[Step]


def files_of(engine: Engine, table: Table) -> Files:
    records = engine.records(t"FROM crisp_ledger.file WHERE {about(table)} ORDER BY file_id")
    return {record["file_id"]: File(**record) for record in records}


def update_files(engine: Engine, file_ids: Iterable[int], **values: object) -> None:
    settings = [t"{name:name} = {value}" for name, value in values.items()]
    engine.run(t"UPDATE crisp_ledger.file SET {settings} WHERE {among(t'file_id', file_ids)}")


def latest_versions(files: Iterable[File], *states: str) -> list[File]:
    """The last file of each slot, among those in these states."""
    return list({file.slot_id: file for file in files if file.state in states}.values())


def files_in(plan: Plan) -> set[int]:
    return {file_id for step in plan for file_id in step.files}


def ancestry(files: Files, file_id: int | None) -> Iterator[int]:
    """A file, its base, that file's base, and so on. Together their archives give the file's rows."""
    while file_id is not None:
        yield file_id
        file_id = files[file_id].base_file_id


def lineage(files: Files, file_ids: Iterable[int]) -> list[int]:
    """Every file whose archive is needed to give these files' rows."""
    found: set[int] = set()
    for file_id in file_ids:
        for ancestor in ancestry(files, file_id):
            if ancestor in found:
                break
            found.add(ancestor)
    return sorted(found)


def difference(files: Files, after: Iterable[int], before: Iterable[int]) -> dict[int, int]:
    """How many times to apply each file's archived difference to turn one set of files into another."""
    open_ends = Counter(after)
    open_ends.subtract(before)
    weights = {}
    while open_ends:
        # A base is older than its file, so the newest is settled first and a common ancestor cancels out.
        weight = open_ends.pop(newest := max(open_ends))
        if weight:
            weights[newest] = weight
            if (base := files[newest].base_file_id) is not None:
                open_ends[base] += weight
    return weights


@dataclass(frozen=True)
class Progress:
    """What a table said when a stage last followed it."""

    event_id: int
    plan: Plan

    def encoded(self) -> str:
        return json.dumps(
            [[s.extract_id, s.time.isoformat(), s.snapshot, s.files, s.blind, *s.earlier] for s in self.plan]
        )

    @classmethod
    def decoded(cls, event_id: int, plan: str) -> Progress:
        steps = [
            Step(extract_id, datetime.fromisoformat(time), snapshot, tuple(files), blind, tuple(map(tuple, earlier)))
            for extract_id, time, snapshot, files, blind, *earlier in json.loads(plan)
        ]
        return cls(event_id, steps)


def progress_of(engine: Engine, stage: str, table: Table) -> Progress:
    rows = engine.rows(t"SELECT event_id, plan FROM crisp_ledger.progress WHERE stage = {stage} AND {about(table)}")
    return Progress.decoded(*rows[0]) if rows else Progress(0, [])


def save_progress(engine: Engine, stage: str, table: Table, progress: Progress) -> None:
    engine.run(t"""
        DELETE FROM crisp_ledger.progress WHERE stage = {stage} AND {about(table)};
        INSERT INTO crisp_ledger.progress
        VALUES ({stage}, {table.feed}, {table.name}, {progress.event_id}, {progress.encoded()})
    """)

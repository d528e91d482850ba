"""Taking in what has landed: each new file is archived and entered in the ledger, then its extract is considered."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime, timedelta
from difflib import SequenceMatcher
from functools import cache, partial
from itertools import groupby

from crisp_assets.errors import RefusedFile
from crisp_assets.silver import archive, doubts, guards, landing, recognition
from crisp_assets.silver.archive_checks import check_archive
from crisp_assets.silver.extracts import File, latest_versions, update_files
from crisp_assets.silver.file_ids import next_file_id
from crisp_assets.silver.landing import Landed
from crisp_assets.silver.readability import find_arrival_timed_files, from_the_future
from crisp_assets.silver.split_limits import check_file_splits
from crisp_assets.silver.table import SilverTable, silver_tables
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.line_ends import escape_line_ends

type Time = tuple[datetime, bool]  # as stated, and whether it is in UTC


@dataclass(frozen=True)
class _Due:
    """A landed file that is to be read."""

    item: Landed
    signature: str
    time: Time
    repeats: File | None = None  # it is known to have the bytes of this file


@dataclass
class Intake:
    files: list[File] = field(default_factory=list)  # read in this run
    notes: list[str] = field(default_factory=list)


def take_in(warehouse: Warehouse, source: str, say: Callable[[str], None] = lambda _: None) -> Intake:
    check_archive(warehouse, source)
    intake = Intake()
    for table in _scan_tables(warehouse, source, intake, say):
        table.run()
    return intake


def reread_landed_files(warehouse: Warehouse, source: str, reread_files: list[File]) -> None:
    """Read again the landed files that an earlier version read, and no new one. Each is added to `reread_files`."""
    for table in _scan_tables(warehouse, source, Intake(reread_files), lambda _: None):
        table.reread()


def _scan_tables(
    warehouse: Warehouse, source: str, intake: Intake, say: Callable[[str], None]
) -> Iterator[_TableIntake]:
    tables = silver_tables(warehouse, source).values()
    for feed in {silver.feed.name: silver.feed for silver in tables}.values():
        found = landing.scan(warehouse.home.landing, feed)
        intake.notes += [
            f"landing/{feed.name}/{name} matches no table's `files`, and was not read" for name in found.unmatched
        ]
        for silver in (silver for silver in tables if silver.feed is feed):
            yield _TableIntake(silver, found.tables[silver.spec.name], intake, say)


class _TableIntake:
    def __init__(self, silver: SilverTable, landed: list[Landed], intake: Intake, say: Callable[[str], None]) -> None:
        self.silver, self.engine, self.spec, self.intake, self.say = silver, silver.engine, silver.spec, intake, say
        self.present = recognition.Present(silver, landed)
        self.arrival = ledger.now()
        # Undated files take their arrival as their time, which must rise even if the clock steps back.
        earlier_times = (file.time(silver.zone) for file in find_arrival_timed_files(silver).values())
        time = max([self.arrival, *(earlier + timedelta(microseconds=1) for earlier in earlier_times)])
        self.arrival_time = (time.astimezone(UTC).replace(tzinfo=None), True)
        self.release_label = f"release {silver.warehouse.release_id}"  # `read_under` of a refused file

    def run(self) -> None:
        self._forget_refusals()
        if not all(self._take_all(due()) for due in (self._new, self._outdated, self._unchanged_parts)):
            return
        if self.spec.external:
            self._take_external()
        for extract_id in sorted({file.extract_id for file in self.silver.files.values() if file.state == "waiting"}):
            guards.consider(self.silver, extract_id)

    def reread(self) -> None:
        """A new reading of a loaded file passes no guard, since the upgrade's plan shows what it changes."""
        from crisp_assets.silver.rereading import read_if_unchanged

        silver, warehouse = self.silver, self.silver.warehouse
        for due in self._new(refuses=False):  # a programme that was copied has other signatures for the same files
            entry = self._entry(due.item.name, due.time, due.item.changes, due.signature)
            with suppress(OSError, RefusedFile):
                self._recognise_copy(entry, due, cache(partial(landing.digest, due.item.path)))
        for due in sorted(self._outdated(), key=lambda due: due.time):
            if (old := due.repeats) is None or due.time != (old.stated_time, old.stated_in_utc):
                continue  # the next run moves it, with the rest of its extract
            spec = archive.relax_columns(self.spec, old)
            if rows := read_if_unchanged(due.item.path, spec, silver.feed, warehouse.home, silver.files, old):
                settings = recognition.read_under(warehouse, old, rows.columns, rows.weighed)
                update_files(self.engine, [old.file_id], read_under=settings)
                silver.files[old.file_id] = replace(old, read_under=settings)
            elif self._take(due) and old.state == "admitted":
                file = self.intake.files[-1]
                if file.state == "waiting" and not file.discrepancy:
                    guards.admit(silver, [file.file_id], "admitted")

    def _forget_refusals(self) -> None:
        """A refusal lasts while that very file is in `landing/`, under the same rules."""
        refused = [file for file in self.silver.files.values() if file.state == "refused"]
        if gone := [f.file_id for f in refused if not self.present.signatures(f) or f.read_under != self.release_label]:
            update_files(self.engine, gone, state="gone")
            self.silver.refresh()

    def _known(self) -> dict[str, File]:
        """By signature, the last file that was read from it."""
        return {each: f for f in self.silver.files.values() if f.state != "gone" for each in f.signatures}

    def _new(self, refuses: bool = True) -> list[_Due]:
        due, known, unfinished = [], self._known(), self._unfinished()
        for signature, item in self.present.items.items():
            if signature in known:
                continue
            time = (unfinished.stated_time, unfinished.stated_in_utc) if unfinished else self.arrival_time
            try:
                if self.spec.time_from != "arrival":
                    time = landing.stated_time(item.name, self.spec)
                elif item.changes:
                    time = self.arrival_time
                due.append(_Due(item, signature, time))
            except RefusedFile as refusal:
                if refuses:
                    self._refuse(self._entry(item.name, time, item.changes, signature), refusal)
        return due

    def _unfinished(self) -> File | None:
        """The parts of an undated extract may come, or be mended, in different runs, and take the time of the first."""
        files = [f for f in self.silver.files.values() if not f.changes]
        last = max((f for f in files if f.state != "gone"), key=lambda f: f.extract_id, default=None)
        if self.spec.time_from != "arrival" or last is None:
            return None
        parts = latest_versions((f for f in files if f.extract_id == last.extract_id), "gone", "refused", "waiting")
        states = {f.state for f in parts}
        lacking = guards.lacks_files(self.silver, last.extract_id) or guards.missing_parts(self.silver, last.extract_id)
        return (
            last if "waiting" in states and (lacking or (len(states) > 1 and self.spec.extract == "snapshot")) else None
        )

    def _outdated(self) -> list[_Due]:
        """The landed files that a release has given another time, or that it would read otherwise."""
        due, known = [], self._known()
        for file in latest_versions(self.silver.files.values(), "refused", "waiting", "admitted"):
            signature = next((each for each in self.present.signatures(file) if known[each] is file), None)
            if signature is None or file.columns is None:
                continue
            item, time = self.present.items[signature], (file.stated_time, file.stated_in_utc)
            if self.spec.time_from != "arrival":
                with suppress(RefusedFile):  # the sender may have named files otherwise then
                    time = landing.stated_time(file.name, self.spec)
            settings = (recognition.read_under(self.silver.warehouse, file, file.columns, w) for w in (False, True))
            moved = (*time, item.changes) != (file.stated_time, file.stated_in_utc, file.changes)
            if moved or file.read_under not in settings:
                due.append(_Due(item, signature, time, file))
        return due

    def _unchanged_parts(self) -> list[_Due]:
        """A part of an undated snapshot that is sent again as it was belongs to the new snapshot too."""
        if (last := self._unfinished()) is None:
            return []
        return [
            _Due(self.present.items[signature], signature, (last.stated_time, last.stated_in_utc), file)
            for file in guards.missing_parts(self.silver, last.extract_id)
            for signature in self.present.signatures(file)
            if signature != file.signature and self.present.items[signature].name == file.name
        ]

    def _take_all(self, files: list[_Due]) -> bool:
        """False if a file is still being written, since later extracts are measured against it."""
        # In the order of their own times, so that each can be the base, and the guard's measure, of the next.
        # A copy has a longer name than its original.
        files.sort(key=lambda due: (due.time, due.item.changes, len(due.item.name)))
        for (time, _), extract in groupby(files, lambda due: (due.time, due.item.changes)):
            if not all(list(map(self._take, extract))):
                return False
            for extract_id in {f.extract_id for f in self.silver.files.values() if f.stated_time == time[0]}:
                guards.consider(self.silver, extract_id)
        return True

    def _entry(self, name: str, time: Time, changes: bool, signature: str) -> File:
        file_id, zone = next_file_id(self.silver.warehouse), self.silver.zone
        file = File(
            file_id,
            self.spec.feed,
            self.spec.name,
            name,
            file_id,
            file_id,
            *time,
            changes,
            self.arrival,
            "",
            signature,
            "waiting",
        )
        extract = [f for f in self.silver.files.values() if (f.time(zone), f.changes) == (file.time(zone), changes)]
        file = replace(file, extract_id=(extract or [file])[0].extract_id)
        return replace(file, slot_id=self.present.slot(file))

    def _take(self, due: _Due) -> bool:
        """False if the file changed while it was read."""
        item, old = due.item, due.repeats
        file = self._entry((old or item).name, due.time, item.changes, due.signature)
        refusal = None
        with ThreadPoolExecutor(1) as background:
            digest = background.submit(self.engine.near_the_rows, lambda _: landing.digest(item.path))
            try:
                if not old and self._recognise_copy(file, due, digest.result):
                    return True
                archived = self._read(due, file)
                check_file_splits(self.silver, archived)
                file = archived
            except RefusedFile as error:
                refusal = error
            except OSError as error:
                if error.filename != str(item.path):
                    raise
                refusal = RefusedFile(f"it cannot be read: {error.strerror}")
            file = replace(file, sha256="" if isinstance(digest.exception(), OSError) else digest.result())
        if recognition.signature(item) != due.signature:
            self._discard(file)
            self._note(item, "changed while it was read, and waits for the next run")
            return False
        if refusal:
            self._refuse(file, refusal)
            return True
        self.silver.files[file.file_id] = file
        doubt = self._find_reason_to_wait(file, old)
        self._enter(replace(file, doubt=doubt, waits_for=doubt))
        if old and old.slot_id == file.slot_id:
            self._note(item, f"was read again, as F{file.file_id}, since a release has changed how it is read")
        elif not doubt and (other := doubts.namesake(self.silver, file)):
            self._note(item, f"adds to F{other.file_id}, which had the same name. If it replaces it, retract that")
        return True

    def _recognise_copy(self, file: File, due: _Due, get_digest: Callable[[], str]) -> bool:
        """If the landed file has the bytes of one that was read, record that and return True."""
        original = next((f for f in self.present.forerunners(file) if f.sha256 == get_digest()), None)
        if original:
            self._saw(original, due)
        return original is not None

    def _find_reason_to_wait(self, file: File, old: File | None) -> str | None:
        """`old` is any earlier reading of the same bytes. Its discrepancy may be gone, or have been accepted."""
        reason = doubts.doubt(self.silver, file, self.present)
        if old and old.discrepancy:
            reason = None if reason == old.discrepancy else reason
            if old.state == "admitted" and old.discrepancy == file.discrepancy:
                return reason
        return file.discrepancy or reason

    def _read(self, due: _Due, file: File) -> File:
        from crisp_assets.silver.archiving import write_archive
        from crisp_assets.silver.readers import open_rows

        silver, spec = self.silver, archive.relax_columns(self.spec, due.repeats) if due.repeats else self.spec
        self.say(f"reading {spec.feed}/{escape_line_ends(due.item.name)}")
        is_future = spec.time_from != "arrival" and from_the_future(file, silver.zone)
        shared = silver.carries and not file.changes and not is_future
        opener, base = partial(open_rows, due.item.path, spec, silver.feed), self._base(file) if shared else None
        return write_archive(silver.warehouse, silver.files, file, opener, base, shared)

    def _saw(self, file: File, due: _Due) -> None:
        seen_as = [*(each for each in file.seen_as if each in self.present.items), due.signature]
        update_files(self.engine, [file.file_id], seen_as=t"[{seen_as}]")
        self.silver.files[file.file_id] = replace(file, seen_as=seen_as)
        if file.state == "retracted":
            self._note(due.item, f"is the retracted F{file.file_id}, and stays out unless it is accepted")

    def _note(self, item: Landed, text: str) -> None:
        self.intake.notes.append(f"{self.spec.feed}/{item.name} {text}")

    def _take_external(self) -> None:
        from crisp_assets.silver.archiving import write_archive
        from crisp_assets.silver.readers import open_external

        silver = self.silver
        file = self._entry(self.spec.name, self.arrival_time, False, "")
        last = next((f for f in reversed(silver.files.values()) if f.columns is not None), None)
        try:
            root, spec, base = silver.warehouse.home.root, self.spec, self._base(file) if silver.carries else None
            archived = write_archive(
                silver.warehouse, silver.files, file, lambda _: open_external(root, spec), base, shared=True
            )
            check_file_splits(silver, archived)
            file = archived
        except RefusedFile as refusal:
            return self._refuse(file, refusal)
        file = replace(file, sha256=archive.content_digest(silver.warehouse, silver.files | {file.file_id: file}, file))
        return self._discard(file) if last and last.sha256 == file.sha256 else self._enter(file)

    def _base(self, file: File) -> File | None:
        """Of the latest snapshot that is no later, the file with the nearest name."""
        zone = self.silver.zone
        candidates = [
            f
            for f in latest_versions(self.silver.files.values(), "admitted")
            if f.digested and f.rows_added + f.rows_carried and f.time(zone) <= file.time(zone)
            if f.extract_id != file.extract_id or f.slot_id == file.slot_id
            # An earlier reader may have parsed the same line otherwise.
            if self.spec.external or recognition.has_current_reading(f)
        ]
        latest = max((f.time(zone) for f in candidates), default=None)
        nearest = (f for f in candidates if f.time(zone) == latest)
        return max(nearest, key=lambda f: SequenceMatcher(None, f.name, file.name).ratio(), default=None)

    def _refuse(self, file: File, refusal: RefusedFile) -> None:
        self._discard(file)
        self._enter(replace(file, state="refused", note=str(refusal), read_under=self.release_label))

    def _discard(self, file: File) -> None:
        archive.delete_archive(self.silver.warehouse.home, file)

    def _enter(self, file: File) -> None:
        values = {name: t"[{value}]" if isinstance(value, list) else value for name, value in asdict(file).items()}
        self.engine.insert(t"crisp_ledger.file", values)
        self.silver.files[file.file_id] = file
        self.intake.files.append(file)

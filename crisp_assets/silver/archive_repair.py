"""Rebuilding damaged archive files from their originals. A rebuilt file is used only if it has the recorded digest."""

import shutil
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from crisp_assets.errors import CrispError
from crisp_assets.silver import archive, landing
from crisp_assets.silver.archiving import Opener, write_archive
from crisp_assets.silver.extracts import File, Files, ancestry
from crisp_assets.silver.readers import open_external, open_rows
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.archive_integrity import find_archive_damage, get_archive_paths
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.files import replacing
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.releases import released_programme
from crisp_assets.warehouse.sql import inline_table


class _RepairError(CrispError):
    """The message says why one file cannot be rebuilt."""


def repair_archive(warehouse: Warehouse) -> list[str]:
    """Rebuild each damaged file that can be, and return a line for each that says what was done or what to do."""
    damage = find_archive_damage(warehouse.home, warehouse.engine)
    repair, lines = _ArchiveRepair(warehouse, {each.file_id for each in damage}), []
    for each in damage:  # in order of id, so a base comes before the files that need it
        file = repair.files[each.file_id]
        try:
            repair.rebuild_file(file)
            lines.append(f"Repaired warehouse/{each.path}, the archive of {file.feed}/{file.name}.")
        except _RepairError as error:
            directory = Path(each.path).parent.as_posix()
            restore = f"To restore it, copy warehouse/{directory}/{file.file_id}.* from a backup."
            lines.append(f"warehouse/{each.path} was not repaired: {error}. {restore}")
    return lines


class _ArchiveRepair:
    def __init__(self, warehouse: Warehouse, damaged_ids: set[int]) -> None:
        self.warehouse, self.home, self.damaged_ids = warehouse, warehouse.home, damaged_ids
        self.files: Files = {r["file_id"]: File(**r) for r in warehouse.engine.records(t"FROM crisp_ledger.file")}
        self.compute_digest = cache(landing.digest)

    def rebuild_file(self, file: File) -> None:
        """Replace the archive of `file`, or raise _RepairError and leave it as it is."""
        if damaged_bases := self.damaged_ids.intersection(ancestry(self.files, file.base_file_id)):
            raise _RepairError(f"it is stored as a difference from F{min(damaged_bases)}, which must be repaired first")
        for warehouse, opener in self._get_openers(file):
            for unrecognised_ids in self._get_unrecognised_rows(file):
                if self._try_rebuild(warehouse, file, opener, unrecognised_ids):
                    self.damaged_ids.remove(file.file_id)
                    return
        raise _RepairError(
            f"reading {file.feed}/{file.name} again does not give the recorded digest. An external table may have "
            "changed, or another version of crisp or of its libraries may have archived it"
        )

    def _get_openers(self, file: File) -> Iterator[tuple[Warehouse, Opener]]:
        """Yield each release under which `file` may have been read, with an opener of the original under it."""
        release_ids = (ledger.release_at(self.warehouse.engine, file.arrived_at), self.warehouse.release_id)
        for release_id in dict.fromkeys(filter(None, release_ids)):
            programme = released_programme(self.home, release_id)
            feed = programme.feeds.get(file.feed)
            if feed is None or (table := feed.tables.get(file.table_name)) is None:
                continue
            warehouse = replace(self.warehouse, release_id=release_id, programme=programme)
            table = archive.relax_columns(table, file)
            if table.external:
                yield warehouse, lambda _, table=table: open_external(self.home.root, table)  # type: ignore[misc]
            else:
                yield warehouse, partial(open_rows, self._find_original(file), table, feed)

    def _find_original(self, file: File) -> Path:
        """Return a landed file with the recorded content, under any name."""
        directory = self.home.landing / file.feed
        paths = (path for path in directory.rglob("*", recurse_symlinks=True) if path.is_file())
        for path in sorted(paths, key=lambda path: not path.name.startswith(Path(file.name).name)):
            with suppress(OSError, CrispError):
                if self.compute_digest(path) == file.sha256:
                    return path
        raise _RepairError(
            f"no file in landing/{file.feed}/ is the original {file.name}, whose SHA-256 is {file.sha256}. "
            f"If you have it, put it in landing/{file.feed}/.originals/, which is never loaded, and repair again"
        )

    def _get_unrecognised_rows(self, file: File) -> Iterator[list[int]]:
        """Yield guesses at the rows of the base that `write_archive` did not carry, because their holds had closed."""
        yield []
        if file.rows_dropped:
            with suppress(duckdb.Error):
                yield self.warehouse.engine.column(t"SELECT _row_id FROM {archive.dropped_rows(self.home, [file])}")
            yield self.warehouse.engine.column(t"SELECT row_id FROM crisp_ledger.hold WHERE standing <> 'open'")

    def _try_rebuild(self, warehouse: Warehouse, file: File, opener: Opener, unrecognised_ids: list[int]) -> bool:
        """Archive `file` in a scratch warehouse, and move the result into the real one if its digest matches."""
        engine = Engine()
        with closing(engine.connection), TemporaryDirectory(dir=self.home.folder("work")) as directory:
            scratch = Home(Path(directory))
            ledger.prepare(engine)
            closed_holds = inline_table({"row_id": "BIGINT"}, ([row_id] for row_id in unrecognised_ids))
            engine.run(t"INSERT INTO crisp_ledger.hold BY NAME SELECT *, 'withdrawn' AS standing FROM {closed_holds}")
            for base_id in ancestry(self.files, file.base_file_id):
                for link, target in self._get_path_pairs(scratch, self.files[base_id]):
                    link.symlink_to(target)
            base = self.files[file.base_file_id] if file.base_file_id else None
            try:
                rebuilt = write_archive(
                    replace(warehouse, home=scratch, engine=engine), self.files, file, opener, base, file.digested
                )
            except CrispError:
                return False
            if rebuilt.archive_sha256 != file.archive_sha256:
                return False
            for path, target in self._get_path_pairs(scratch, file):
                with replacing(target) as draft:
                    shutil.move(path, draft)
        return True

    def _get_path_pairs(self, scratch: Home, file: File) -> Iterator[tuple[Path, Path]]:
        """Return each archive path of `file` in `scratch` with the real one, and create their directories."""
        scratch_paths, real_paths = (
            get_archive_paths(home, file.feed, file.table_name, file.file_id, file.rows_dropped)
            for home in (scratch, self.home)
        )
        for path in (scratch_paths[0], real_paths[0]):
            path.parent.mkdir(parents=True, exist_ok=True)
        return zip(scratch_paths, real_paths, strict=True)

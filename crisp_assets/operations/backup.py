"""A copy of a programme as it is between two loads. The copy is itself a programme."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from crisp_assets.audit.verify import describe_faults, verify_files
from crisp_assets.errors import CrispError, UsageError
from crisp_assets.warehouse.database import read_warehouse
from crisp_assets.warehouse.files import sync_directory, sync_file, sync_parents
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.locks import sole_turn

_LEFT_OUT = ("work", "locks")


def backup(home: Home, target: Path) -> int:
    """Return the copy's size in bytes, or raise if it has damaged files. `target` appears whole or not at all."""
    if any(target.is_relative_to(own.resolve()) for own in (home.warehouse, home.rules_data, home.landing)):
        raise UsageError(f"{target} is inside the programme's own files. Name a folder elsewhere.")
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise UsageError(f"{target} is already there, and nothing is overwritten. Name a new or an empty folder.")

    def skipped(folder: str, names: list[str]) -> list[str]:
        if Path(folder) == home.warehouse:
            return [name for name in names if name in _LEFT_OUT or name.startswith(".")]
        ours = Path(folder).is_relative_to(home.warehouse / "dagster")
        return [name for name in names if ours and (name.endswith(("-wal", "-shm", "-journal")) or "ui.log" in name)]

    draft = Home(target.with_name(f".{target.name}.partial"))
    with sole_turn(home), read_warehouse(home) as warehouse:
        shutil.rmtree(draft.root, ignore_errors=True)  # left by a backup that was killed
        try:
            draft.root.mkdir(mode=0o700, parents=True)
            shutil.copytree(home.warehouse, draft.warehouse, ignore=skipped, copy_function=_copy)
            if home.rules_data.is_dir():
                shutil.copytree(home.rules_data, draft.rules_data, copy_function=_copy, ignore_dangling_symlinks=True)
            for path in home.root.glob("operations.y*ml"):
                _copy(str(path), str(draft.root / path.name))
            faults = verify_files(replace(warehouse, home=draft))
            for directory, _, _ in draft.root.walk():
                sync_directory(directory)
            draft.root.replace(target)
            sync_parents(target)
        finally:
            shutil.rmtree(draft.root, ignore_errors=True)
    if faults:  # the copy is kept, since all else in it is sound
        summary = f"The programme was copied to {target}, but the copy has damaged files. Keep your earlier backups."
        raise CrispError("\n".join([summary, *describe_faults(faults)]))
    return sum(path.stat().st_size for path in target.rglob("*") if path.is_file())


def _copy(source: str, target: str) -> None:
    """`copytree` would carry on past an OSError, filling a full disk again and again."""
    try:
        if source.endswith(".db") and "dagster" in Path(source).parts[-4:]:  # a running UI writes to these meanwhile
            with closing(sqlite3.connect(source)) as live, closing(sqlite3.connect(target)) as copy:
                live.backup(copy)
        else:
            shutil.copyfile(source, target)
        sync_file(Path(target))
    except (OSError, sqlite3.Error) as error:
        raise CrispError(f"No backup was made, since {source} could not be copied: {error}") from None

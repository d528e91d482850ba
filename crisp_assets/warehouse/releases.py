"""Releases on disk: immutable copies of `rules_data`, and a pointer to the one in force.

The ledger decides which release is in force. The pointer repeats it, so that Dagster's definitions can be built
without opening the database, and every writer puts it right.
"""

import hashlib
import shutil
from functools import lru_cache
from pathlib import Path

from crisp_assets.errors import CrispError
from crisp_assets.programme.load import load_programme
from crisp_assets.programme.programme import Programme
from crisp_assets.warehouse.files import flush, replacing
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.release_encoding import transcode_rules


def release_folder(home: Home, release_id: int) -> Path:
    return home.warehouse / "releases" / str(release_id)


def contents(folder: Path) -> dict[str, bytes]:
    """Each file by its path in the folder, leaving out hidden files and those that editors leave behind."""
    names = (path.relative_to(folder) for path in sorted(folder.rglob("*", recurse_symlinks=True)) if path.is_file())
    kept = (name for name in names if not any(p.startswith((".", "~$")) or p.endswith("~") for p in name.parts))
    return {name.as_posix(): (folder / name).read_bytes() for name in kept}


def content_hash(folder: Path) -> str:
    listing = "".join(f"{hashlib.sha256(content).hexdigest()} {name}\n" for name, content in contents(folder).items())
    return hashlib.sha256(listing.encode()).hexdigest()


def copy_rules(source: Path, target: Path) -> None:
    _write_files(contents(source), target)


def _write_files(files: dict[str, bytes], target: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)  # left by a release that was never committed
    target.mkdir(parents=True)
    for name, content in files.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes(content)
        flush(target / name)


def get_readable_rules(home: Home, release_id: int) -> Path:
    """Return the release's directory or, if it has files that are not UTF-8, that of its migrated copy."""
    original = release_folder(home, release_id)
    files = contents(original)
    if (transcoded := transcode_rules(files)) == files:
        return original
    if contents(copy := original.with_suffix(".utf-8")) != transcoded:
        _write_files(transcoded, copy)
    return copy


def released_programme(home: Home, release_id: int) -> Programme:
    folder = get_readable_rules(home, release_id)
    if not folder.is_dir():
        raise CrispError(f"Release {release_id} is missing from {folder.parent}. Restore it from a backup.")
    return _programme(folder, content_hash(folder))


@lru_cache(maxsize=4)
def _programme(folder: Path, content: str) -> Programme:
    """Each asset of a run opens the warehouse, and all of them share one parse."""
    return load_programme(folder)


def pointed_release(home: Home) -> int | None:
    pointer = home.warehouse / "releases" / "in_force"
    return int(pointer.read_text()) if pointer.exists() else None


def point_to(home: Home, release_id: int) -> None:
    if pointed_release(home) != release_id:
        with replacing(home.folder("releases") / "in_force") as draft:
            draft.write_text(f"{release_id}\n")


def programme_in_force(home: Home) -> Programme:
    """The released rules, or before the first run the user's own."""
    release_id = pointed_release(home)
    return released_programme(home, release_id) if release_id else load_programme(home.rules_data)


def drift(home: Home, release_id: int) -> list[str]:
    """The files of `rules_data` that differ from the release."""
    edited, released = contents(home.rules_data), contents(get_readable_rules(home, release_id))
    return sorted(name for name in edited.keys() | released.keys() if edited.get(name) != released.get(name))

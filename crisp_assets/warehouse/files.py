"""Files that the warehouse owns."""

import errno
import glob
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def flush(path: Path) -> None:
    """Write a file and its directory entries to the disk. That must precede a ledger row that names it."""
    sync_file(path)
    sync_parents(path)


def sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def sync_directory(directory: Path) -> None:
    try:
        descriptor = os.open(directory, os.O_RDONLY)
    except PermissionError:  # a directory above the programme need not be readable, and Windows opens none
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network file systems cannot sync a directory
            raise
    finally:
        os.close(descriptor)


def sync_parents(path: Path) -> None:
    """Sync each directory above `path` on its file system, since any of them may just have been created."""
    for directory in path.resolve().parents:
        sync_directory(directory)
        if directory.is_mount():
            return


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write. Readers of `path` see the old content or the new, never a part."""
    draft = path.with_name(f".{path.name}.partial")
    draft.unlink(missing_ok=True)  # left by a killed process
    try:
        yield draft
        sync_file(draft)
        draft.replace(path)
        sync_parents(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def own_folder(parent: Path) -> Iterator[Path]:
    """A folder that is removed afterwards. Those that killed processes left beside it, whose locks are free, go first.

    Callers must take turns to enter.
    """
    for other in parent.iterdir():
        with suppress(OSError, Timeout), FileLock(other / "lock", timeout=0):
            shutil.rmtree(other)
    folder = parent / uuid4().hex
    with ExitStack() as stack:
        with suppress(OSError):  # on a full disk, the warehouse can still be read
            stack.enter_context(FileLock(folder / "lock"))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def literal_path(path: Path) -> str:
    """DuckDB reads a path as a pattern, and a programme's folder may have brackets in its name."""
    return glob.escape(str(path))

"""Taking turns, among processes and threads."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from crisp_assets.errors import CrispError
from crisp_assets.warehouse.home import Home

type Say = Callable[[str], None] | None

_held_lock_names: list[str] = []  # of all threads, once for each acquisition


class Busy(CrispError):
    """Another process has the lock, and the caller chose not to wait."""


def _to_stderr(text: str) -> None:
    print(text, file=sys.stderr)


@contextmanager
def turn(home: Home, name: str, say: Say = _to_stderr, who: str = "") -> Iterator[None]:
    """Waits for the lock of this name, saying who has it; with nothing to `say` it with, raises Busy.

    A thread that has the lock can take it again. The system frees the lock of a killed process.
    """
    lock, holder = _lock(home, name), home.warehouse / "locks" / f"{name}.holder"
    try:
        lock.acquire(timeout=1)
    except Timeout:
        other = (holder.read_text() if holder.exists() else "") or "another process"
        if say is None:
            raise Busy(other) from None
        if name != "database" or not other.startswith(f"process {os.getpid()} "):  # a command's loads share that one
            say(f"Waiting for the warehouse, which is in use by {other}.")
        lock.acquire()
    _held_lock_names.append(name)
    try:
        if lock.lock_counter == 1:
            with suppress(OSError):  # on a full disk, the warehouse can still be read
                command = who or " ".join([Path(sys.argv[0]).name, *(a for a in sys.argv[1:] if a.isalpha())][:2])
                holder.write_text(f"process {os.getpid()} ({command})")
        yield
    finally:
        _held_lock_names.remove(name)
        lock.release()


def is_any_lock_held() -> bool:
    """Return whether a thread of this process is inside `turn`."""
    return bool(_held_lock_names)


@contextmanager
def sole_turn(home: Home, say: Say = _to_stderr, who: str = "") -> Iterator[None]:
    """The programme to oneself: no load is running, and none begins."""
    with ExitStack() as stack:
        stack.enter_context(turn(home, "run", say, who))
        for path in home.folder("locks").glob("source.*.lock"):
            stack.enter_context(turn(home, path.stem, say, who))
        yield


@contextmanager
def source_turn(home: Home, source: str, say: Say, who: str) -> Iterator[None]:
    """For a load that may run beside those of other sources."""
    with ExitStack() as stack:
        with turn(home, "run", say, who):
            stack.enter_context(turn(home, f"source.{source}", say, who))
        yield


@contextmanager
def given_up(home: Home, name: str) -> Iterator[None]:
    """Lets others have a turn that this thread has, and then takes it back."""
    lock = _lock(home, name)
    lock.release()
    try:
        yield
    finally:
        lock.acquire()


def _lock(home: Home, name: str) -> FileLock:
    return FileLock(home.folder("locks") / f"{name}.lock", is_singleton=True)

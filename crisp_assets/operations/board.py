"""The open problems of each source, what people have been told of them, and the messages still to deliver.

It is a file beside the database, since the database may be the thing that failed.
"""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from pydantic import TypeAdapter, ValidationError

from crisp_assets.warehouse.files import replacing
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.locks import turn

RUN = "run"  # the name of the problem that a run failed. Any other is named after its check


@dataclass(frozen=True)
class Problem:
    text: str
    fingerprint: str  # equal while it is the same problem
    step: str = ""  # where a run failed

    @classmethod
    def of(cls, text: str, step: str = "") -> Self:
        return cls(text, fingerprint([step, text]), step)


def fingerprint(parts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(parts)).encode()).hexdigest()[:12]


@dataclass
class Subject:
    """A source system, the marts, the rules or a job."""

    open: dict[str, Problem] = field(default_factory=dict)
    told: dict[str, Problem] = field(default_factory=dict)
    run_id: str | None = None  # the run that last changed `open`


@dataclass
class Message:
    title: str
    body: str
    kind: Literal["failure", "success", "info"]
    footer: str = ""  # the time and the link. Unlike `body`, it has no text from a source
    sent_to: list[str] = field(default_factory=list, compare=False)


@dataclass
class Board:
    subjects: dict[str, Subject] = field(default_factory=dict)
    outbox: list[Message] = field(default_factory=list)


_FORMAT = TypeAdapter(Board)


def _path(home: Home) -> Path:
    return home.warehouse / "alerts.json"


def read_board(home: Home) -> Board:
    try:
        return _FORMAT.validate_json(_path(home).read_bytes())
    except FileNotFoundError, ValidationError:  # at worst, an open problem is told again
        return Board()


def save_board(home: Home, board: Board) -> bool:
    """False if the disk would not take it."""
    try:
        if _FORMAT.dump_json(board) != _FORMAT.dump_json(read_board(home)):
            with replacing(_path(home)) as draft:
                draft.write_bytes(_FORMAT.dump_json(board, indent=1))
    except OSError:
        return False
    return True


@contextmanager
def board_of(home: Home) -> Iterator[Board]:
    with turn(home, "alerts", say=lambda _: None):
        yield read_board(home)

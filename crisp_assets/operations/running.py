"""What surrounds the runs of `crisp run` and `crisp ui`."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from crisp_assets.errors import CrispError, UsageError
from crisp_assets.governance.releasing import ensure_release
from crisp_assets.governance.upgrading import upgrade_if_unchanged
from crisp_assets.operations.alerts import Findings, Say, record
from crisp_assets.operations.board import RUN, Problem, Subject, board_of, save_board
from crisp_assets.programme.operations import OperationsFile
from crisp_assets.warehouse.database import open_warehouse
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.locks import sole_turn
from crisp_assets.warehouse.releases import pointed_release, release_folder

COMMAND, DISK = "crisp run", "the disk"
FULL = 1 << 20  # bytes free
DISK_FULL = "The warehouse's disk is full: make room, and the next run finishes the work."


def is_full(home: Home) -> bool:
    return shutil.disk_usage(home.warehouse).free < FULL


def record_disk(home: Home, full: bool, warn: Say, was_full: bool = False) -> None:
    """On a full disk the daemon cannot start a run, so no run would fail and say so."""
    problems = {"free_space": Problem.of(DISK_FULL)}
    if was_full:  # there may have been no room to note that it was told
        with board_of(home) as board:
            board.subjects.setdefault(DISK, Subject(problems, problems))
            save_board(home, board)
    record(home, {DISK: Findings(problems if full else {}, all_checks=True)}, None, warn)


@contextmanager
def as_command(home: Home, warn: Say) -> Iterator[None]:
    """Has the programme to itself, and at the end sends the alerts, also of a failure outside any Dagster run."""
    findings: Findings | None = None
    try:
        with sole_turn(home):
            ensure_release(home)
            upgrade_if_unchanged(home)
            # Opening it moves the pointer after a release was killed, and says once if the engine cannot be used.
            if (
                release_folder(home, (pointed_release(home) or 0) + 1).exists()
                or OperationsFile.read(home.root).spark()
            ):
                with open_warehouse(home):
                    pass
            yield
        findings = Findings(all_steps=True)
    except UsageError:
        raise
    except Exception as error:
        cause = getattr(error, "orig", error)  # SQLAlchemy's own message quotes the whole statement
        stored = isinstance(cause, sqlite3.Error) or cause is not error
        text = f"Dagster's storage cannot be used: {str(cause).strip()}" if stored else str(error)
        if stored and is_full(home):  # SQLite may call it an I/O error
            text += f". {DISK_FULL}"
        findings = Findings({RUN: Problem.of(text)})
        if stored:
            raise CrispError(text) from None
        raise
    finally:
        if findings:
            record(home, {COMMAND: findings, DISK: Findings(all_checks=not is_full(home))}, None, warn)

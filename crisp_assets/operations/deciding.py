"""Decisions from start to end, for the commands and the jobs alike. Each gives the lines that report it."""

from collections.abc import Callable
from datetime import UTC
from typing import Literal

from crisp_assets.audit.row_labels import get_row_labels
from crisp_assets.audit.status import HOLDS_SHOWN
from crisp_assets.errors import CrispError, UsageError
from crisp_assets.governance import decisions
from crisp_assets.governance.applying import apply
from crisp_assets.governance.undoing import undo_waivers
from crisp_assets.publish.query import parse_time
from crisp_assets.silver.archive_checks import check_archive
from crisp_assets.silver.table import silver_tables
from crisp_assets.warehouse.database import Warehouse, open_warehouse
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.ledger import add_mark
from crisp_assets.warehouse.line_ends import escape_line_ends
from crisp_assets.warehouse.locks import sole_turn

WaiverAction = Literal["load", "discard", "undo"]

# By the state of a hold after the decision.
_EFFECTS = {
    "waived": "waived, so that the row loads",
    "discarded": "the row is discarded",
    "open": "the row is held again",
    "superseded": "undone; a later row of its key has superseded it",
    "withdrawn": "undone; the row or its tie is no longer in force",
    "passed": "undone; the row now passes",
}


def mark(home: Home, name: str) -> list[str]:
    if not name.strip() or parse_time(name, "UTC"):
        raise UsageError(f"'{name}' could not be told from a time. Choose a name such as close-2025-01.")
    with sole_turn(home), open_warehouse(home) as warehouse:
        return [f"{name} is {add_mark(warehouse.engine, name).astimezone(UTC).isoformat()}"]


def accept(home: Home, subject: str, reason: str | None) -> list[str]:
    with sole_turn(home), open_warehouse(home) as warehouse:
        load_lines = _apply_decision(warehouse, lambda: [decisions.accept(warehouse, subject, reason)])
        return [
            f"Accepted {escape_line_ends(subject)}.",
            *decisions.describe_waiting_files(warehouse, subject),
            *load_lines,
        ]


def retract(home: Home, subject: str, reason: str | None) -> list[str]:
    with sole_turn(home), open_warehouse(home) as warehouse:
        return [
            f"Retracted {escape_line_ends(subject)}.",
            *_apply_decision(warehouse, lambda: [decisions.retract(warehouse, subject, reason)]),
        ]


def waive(home: Home, hold_ids: list[int], action: WaiverAction, reason: str) -> list[str]:
    if not hold_ids:
        raise UsageError("Name at least one hold. `crisp held` lists them.")
    if not reason.strip():
        raise UsageError("--reason must say why.")
    with sole_turn(home), open_warehouse(home) as warehouse:

        def record_waiver() -> list[str]:
            nonlocal hold_ids
            if action != "undo":
                return decisions.waive(warehouse, hold_ids, action == "load", reason)
            reopened = undo_waivers(warehouse, hold_ids, reason)
            hold_ids = [hold["hold_id"] for hold in reopened]
            return sorted({warehouse.programme.source_of[hold["feed"]] for hold in reopened})

        load_lines = _apply_decision(warehouse, record_waiver)
        other_holds = [
            f"A waived row is still held, by {rule}: hold {hold_id}."
            for hold_id, rule in decisions.still_held(warehouse, hold_ids)
            if hold_id not in hold_ids
        ]
        return [*_describe_holds(warehouse, hold_ids), *other_holds, *load_lines]


def _apply_decision(warehouse: Warehouse, record: Callable[[], list[str]]) -> list[str]:
    """Call `record`, load the sources that it returns, and return a line for each load."""
    with warehouse.engine.transaction():
        sources = record()
        for source in sources:
            check_archive(warehouse, source)
    try:
        loads = apply(warehouse, sources)
        if referring := decisions.referring_sources(warehouse):
            loads |= apply(warehouse, referring)
    except CrispError as error:
        raise CrispError(f"The decision is recorded, but is not followed through yet: {error}") from None
    return [
        f"{source}: new {load.counts.new:,}, corrected {load.counts.corrected:,}, retired {load.counts.retired:,}"
        for source, load in loads.items()
    ]


def _describe_holds(warehouse: Warehouse, hold_ids: list[int]) -> list[str]:
    """Return a line for each of the first `hold_ids`, with its row and its present state."""
    holds = decisions.get_holds(warehouse, hold_ids)
    shown, labels = holds[:HOLDS_SHOWN], dict[int, str]()
    for label, silver in silver_tables(warehouse).items():
        if row_ids := [hold["row_id"] for hold in shown if hold["label"] == label]:
            labels |= get_row_labels(silver, row_ids)
    lines = [
        f"Hold {hold['hold_id']} of {hold['rule_id']} at {escape_line_ends(labels[hold['row_id']])}: "
        f"{_EFFECTS[hold['state']]}."
        for hold in shown
    ]
    return lines + [f"… and {len(holds) - len(shown):,} more. `crisp held --all` lists them."] * (holds != shown)

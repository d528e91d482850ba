"""Decisions on extracts and held rows. Each is recorded; the next load of its source writes what follows from it."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from crisp_assets.conform.stages import has_news
from crisp_assets.errors import UsageError
from crisp_assets.governance.headers import missing_columns
from crisp_assets.silver import guards, holds
from crisp_assets.silver.extracts import File, files_in, latest_versions, update_files
from crisp_assets.silver.table import SilverTable, silver_tables
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.sql import among

type Hold = dict[str, Any]


def accept(warehouse: Warehouse, subject: str, reason: str | None) -> str:
    """Lets a waiting extract in, or a retracted one back, and returns its source."""
    silver, files = _named(warehouse, subject)
    newest = guards.members(silver, files[0].extract_id)
    named = [file for file in newest if file in files and file.state == "waiting"]
    named = named or [file for file in files if file.state == "retracted" and file.columns is not None]
    if not named:
        state = "replaced by a resend" if files[-1].state == "waiting" else files[-1].state
        raise UsageError(f"{subject} is not waiting: it is {state}. `crisp extracts` shows what is.")
    _refuse_unless_readable(silver, [file.file_id for file in named])
    with warehouse.engine.transaction():
        _refuse_unless_readable(silver, guards.accept_files(silver, named, reason))
    return warehouse.programme.source_of[silver.spec.feed]


def describe_waiting_files(warehouse: Warehouse, subject: str) -> list[str]:
    """Return a line for each file of `subject` that waits for a reason that its acceptance did not cover."""
    silver, files = _named(warehouse, subject)
    waiting = (f for f in guards.members(silver, files[0].extract_id) if f in files and f.state == "waiting")
    return [f"F{file.file_id} still waits: {file.waits_for}. Accept it again to cover that." for file in waiting]


def retract(warehouse: Warehouse, subject: str, reason: str | None) -> str:
    """Withdraws an extract, or one version of one file, as if it had never come. Returns its source."""
    silver, named = _named(warehouse, subject)
    files = [file for file in named if file.state not in ("retracted", "gone")]
    if not files:
        raise UsageError(f"{subject} is already out of force: it is {named[-1].state}.")
    engine, extract_id, in_force = warehouse.engine, files[0].extract_id, files_in(silver.plan)
    with engine.transaction():
        update_files(engine, (file.file_id for file in files), state="retracted")
        ledger.record(engine, silver.spec, "retracted", " ".join(f"F{file.file_id}" for file in files), reason)
        silver.refresh()
        rest = [file for file in silver.files.values() if file.extract_id == extract_id and file.state == "admitted"]
        _refuse_unless_readable(silver, {file.file_id for file in latest_versions(rest, "admitted")} - in_force)
        lost_a_part = {f.slot_id for f in files if f.state == "admitted"} - {file.slot_id for file in rest}
        if lost_a_part:  # what is left never passed the guards by itself
            update_files(engine, (file.file_id for file in rest), state="waiting")
            silver.refresh()
        guards.consider(silver, extract_id)
    return warehouse.programme.source_of[silver.spec.feed]


def waive(warehouse: Warehouse, hold_ids: list[int], load: bool, reason: str) -> list[str]:
    """Loads held rows in spite of their holds, or discards them. Returns their sources."""
    engine, tables = warehouse.engine, silver_tables(warehouse)
    found = get_holds(warehouse, hold_ids)
    for hold in found:
        if hold["decision"] or hold["label"] not in tables:
            advice = " To change that, first use --undo." * (hold["decision"] in ("load", "discard"))
            raise UsageError(f"Hold {hold['hold_id']} is already settled: it is {hold['state']}.{advice}")
        if load and not hold["loadable"]:
            raise UsageError(
                f"The row of hold {hold['hold_id']} cannot be loaded as it is: {hold['message']}. "
                "Have the file resent, change the rules, or use --discard."
            )
    with engine.transaction():
        for label in sorted({hold["label"] for hold in found}):
            own = [hold for hold in found if hold["label"] == label]
            ids, verb = [hold["hold_id"] for hold in own], "load" if load else "discard"
            event_id = ledger.record(engine, tables[label].spec, f"waived to {verb}", " ".join(map(str, ids)), reason)
            # A discarded row is gone, whatever else it was held for.
            which = among(t"hold_id", ids) if load else among(t"row_id", (hold["row_id"] for hold in own))
            engine.run(t"""
                UPDATE crisp_ledger.hold SET decision = {verb}, event_id = {event_id}
                WHERE {which} AND {holds.UNDECIDED}
            """)
    return sorted({warehouse.programme.source_of[hold["feed"]] for hold in found})


def get_holds(warehouse: Warehouse, hold_ids: Collection[int]) -> list[Hold]:
    """Return the ledger rows of `hold_ids` in ascending order, each with its `state` and its table's `label`."""
    found = warehouse.engine.records(t"""
        SELECT *, {holds.STATE} AS state, feed || '.' || table_name AS label FROM crisp_ledger.hold
        WHERE {among(t"hold_id", hold_ids)} ORDER BY hold_id
    """)
    if missing := sorted(set(hold_ids) - {hold["hold_id"] for hold in found}):
        raise UsageError(f"There is no hold {', '.join(map(str, missing))}. `crisp held` lists them.")
    return found


def referring_sources(warehouse: Warehouse) -> list[str]:
    """The sources whose only news is that another source has changed what their checks on Conform read."""
    sources = warehouse.programme.sources
    return [s for s in sources if has_news(warehouse, s) and not has_news(warehouse, s, checks_too=False)]


def still_held(warehouse: Warehouse, hold_ids: list[int]) -> list[tuple[int, str]]:
    """The other holds that keep these holds' rows out, with their rules."""
    rows = t"SELECT row_id FROM crisp_ledger.hold WHERE {among(t'hold_id', hold_ids)}"
    return warehouse.engine.rows(
        t"SELECT hold_id, rule_id FROM crisp_ledger.hold WHERE {holds.OPEN} AND row_id IN ({rows}) ORDER BY hold_id"
    )


def _refuse_unless_readable(silver: SilverTable, file_ids: Iterable[int]) -> None:
    if problems := missing_columns(silver.spec, [silver.files[file_id] for file_id in sorted(file_ids)]):
        raise UsageError("\n".join(["This would put in force a file that the present rules cannot read.", *problems]))


def _named(warehouse: Warehouse, subject: str) -> tuple[SilverTable, list[File]]:
    """The files meant by `E7` (an extract), `F9` (one version of a file) or a file's name (its latest version)."""
    match = re.fullmatch(r"([EF])(\d+)", subject.strip().upper())
    found = []
    for silver in silver_tables(warehouse).values():
        files = list(silver.files.values())
        if match:
            files = [f for f in files if int(match[2]) == (f.extract_id if match[1] == "E" else f.file_id)]
            found += [(silver, files)] if files else []
        else:
            files = [f for f in files if f"/landing/{f.feed}/{f.name}".endswith(f"/{subject}")]
            latest = latest_versions(files, "refused", "waiting", "admitted") or latest_versions(files, "retracted")
            found += [(silver, [f]) for f in latest]
    if not found:
        raise UsageError(
            f"There is no extract or file '{subject}'. `crisp extracts` lists them, with ids such as E7 and F9."
        )
    if len(found) > 1:
        raise UsageError(
            f"'{subject}' could be {' or '.join(f'F{files[-1].file_id}' for _, files in found)}. Give the id."
        )
    return found[0]

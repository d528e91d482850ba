"""Bringing a source's holds and findings up to date with its ledger."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

from crisp_assets.programme.rules import Check
from crisp_assets.silver import holds
from crisp_assets.silver.changes import changed_reaches
from crisp_assets.silver.checks import CheckRun, tables_read
from crisp_assets.silver.extracts import Progress, progress_of, save_progress, update_files
from crisp_assets.silver.readability import hold_unreadable
from crisp_assets.silver.table import SilverTable, silver_tables
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.ledger import last_event


def judge(warehouse: Warehouse, source: str, rules_changed: Collection[str] = ()) -> None:
    """Does nothing if nothing changed. `rules_changed` labels tables to judge whole, under new rules."""
    engine, tables = warehouse.engine, silver_tables(warehouse, source)
    for feed in sorted({silver.spec.feed for silver in tables.values()}):
        own = {silver.spec.name: silver for silver in tables.values() if silver.spec.feed == feed}
        checks = _ordered([c for c in warehouse.programme.checks if c.runs_on != "conform" and c.feed == feed])
        afresh = {name for name, silver in own.items() if silver.spec.label in rules_changed}
        with engine.transaction():
            # Letting one row go can let go of another that refers to it.
            while _round(own, checks, afresh):
                afresh = set()


def _round(tables: Mapping[str, SilverTable], checks: list[Check], afresh: set[str]) -> bool:
    engine = next(iter(tables.values())).engine
    events = {name: last_event(engine, silver.spec) for name, silver in tables.items()}
    before = {name: progress_of(engine, "silver", silver.spec) for name, silver in tables.items()}
    moved = [name for name in tables if events[name] > before[name].event_id or name in afresh]
    if not moved:
        return False
    with engine.scratch():
        new = {
            name: [f for f in s.files.values() if f.state == "admitted" and not f.judged] for name, s in tables.items()
        }
        for name in moved:
            silver, whole = tables[name], name in afresh
            every = [file for file in silver.files.values() if file.judged or file in new[name]]
            hold_unreadable(silver, every if whole else new[name], holds.UNDECIDED if whole else holds.OPEN)
        plans = {name: tables[name].plan for name in moved}

        due = [check for check in checks if {check.table, *tables_read(check)} & set(moved)]
        involved = {name for check in due for name in (check.table, *tables_read(check))}
        changed = {n: None if n in afresh else changed_reaches(tables[n], before[n]) for n in moved if n in involved}
        runs = [CheckRun(check, tables, changed) for check in due]
        for run in runs:
            run.judge(new[run.check.table], before[run.check.table].event_id)
        for name in moved:
            holds.review(tables[name])
        for run in runs:
            run.retry_and_report(rules_changed=bool({run.check.table, *tables_read(run.check)} & afresh))

        for name in moved:
            update_files(engine, (file.file_id for file in new[name]), judged=True)
            save_progress(engine, "silver", tables[name].spec, Progress(events[name], plans[name]))
            tables[name].refresh()
    return True


def _ordered(checks: list[Check]) -> list[Check]:
    """A table's own checks come before those that need its accepted rows. In a circle, the file's order stands."""
    needs = {
        index: {i for i, other in enumerate(checks) if other.table == check.other_table != check.table}
        if check.kind in ("agrees", "references")
        else set()
        for index, check in enumerate(checks)
    }
    try:
        return [checks[index] for index in TopologicalSorter(needs).static_order()]
    except CycleError:
        return checks

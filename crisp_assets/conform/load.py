"""The trusted load: the only code that writes to Conform, and the only one that gives its rows a warehouse time."""

import json
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime

from crisp_assets.conform import checks, digests, tally
from crisp_assets.conform.difference import Difference, difference
from crisp_assets.conform.pending import Pending
from crisp_assets.conform.tally import Counts
from crisp_assets.conform.ties import record_ties
from crisp_assets.errors import CrispError
from crisp_assets.silver.extracts import File, save_progress, update_files
from crisp_assets.silver.table import silver_tables
from crisp_assets.span.belief import versions
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.storage import conform_table, written_table


@dataclass
class Load:
    counts: Counts = field(default_factory=Counts)
    facts: dict[str, tuple[int, int, int]] = field(default_factory=dict)  # by entity: new, corrected, retired
    validated: int = 0
    violations: list[str] = field(default_factory=list)  # if there are any, nothing was accepted
    load_id: int | None = None  # None if there was nothing to record
    warehouse_time: datetime | None = None


def refuse_unless_ready(pending: Pending) -> None:
    warehouse, state = pending.warehouse, pending.state
    refuse_if_stale(pending)
    if missing := [p.pass_name for p in warehouse.programme.passes if p.pass_name not in state.passes_done]:
        raise CrispError(f"The pending load of {pending.source} is incomplete: materialise {', '.join(missing)} first.")


def refuse_if_stale(pending: Pending) -> None:
    warehouse, state, source = pending.warehouse, pending.state, pending.source
    engine, tables = warehouse.engine, warehouse.programme.tables(source)
    if state.release_id != warehouse.release_id:
        reason = f"it was derived under release {state.release_id}, and release {warehouse.release_id} is in force"
    elif state.last_load_id != ledger.last_load_of(engine, source):
        reason = "another load of the source has been accepted since it was derived"
    elif any(ledger.last_event(engine, table) != state.progress[table.label].event_id for table in tables):
        reason = "the source's extracts or holds have changed since it was derived"
    else:
        return
    raise CrispError(
        f"The pending load of {source} is stale: {reason}. Materialise conform and all after it, or `crisp run`."
    )


def accept(pending: Pending, warehouse_time: datetime | None = None) -> Load:
    """Validates the pending rows, then accepts those of all the source's entities at once, or none."""
    warehouse, engine, load = pending.warehouse, pending.warehouse.engine, Load()
    with engine.scratch():
        differences = [difference(pending, entity) for entity in pending.entities()]
        differences = [d for d in differences if d.new or d.corrected or d.retired]
        _validate(pending, differences, load)
        if load.violations:
            return load
        with engine.transaction():
            record_ties(pending)
            tables = silver_tables(warehouse, pending.source).values()
            files = [file for silver in tables for file in tally.new_files(silver)]
            if differences or files:
                load.load_id = ledger.next_id(engine, "load")
                load.warehouse_time = warehouse_time or ledger.next_time(engine)
                _record(pending, load, {d.entity.name: _write(pending, d, load) for d in differences}, files)
            update_files(engine, (file.file_id for file in files), loaded=True)
            for silver in tables:
                # The plan now also has the earlier versions that the new ties fall back to.
                progress = replace(pending.state.progress[silver.spec.label], plan=silver.plan)
                save_progress(engine, "conform", silver.spec, progress)
            checks.report(warehouse, pending.source, checks.due(warehouse, pending.source))
    return load


def _validate(pending: Pending, differences: list[Difference], load: Load) -> None:
    for d in differences:
        from crisp_assets.conform import gate  # Pandera is slow to import, and a run with nothing new has no use for it

        for rows, tombstones in ((d.assertions, False), (d.tombstones, True)):
            schema = gate.entity_schema(pending.warehouse.programme, d.entity, pending.source, tombstones)
            validated, found = gate.violations(pending.warehouse.engine, schema, rows)
            load.validated += validated
            load.violations += [f"{d.entity.name}: {violation}" for violation in found]


def _write(pending: Pending, d: Difference, load: Load) -> dict[str, object]:
    engine, when = pending.warehouse.engine, load.warehouse_time
    table = written_table(engine, d.entity.name)
    for rows in (d.assertions, d.tombstones):
        engine.run(t"""
            INSERT INTO {table} BY NAME
            SELECT * EXCLUDE (system_to, warehouse_from, warehouse_to), {when} AS warehouse_from,
                {load.load_id} AS load_id, {pending.warehouse.release_id} AS release_id
            FROM {rows}
        """)
    engine.run(t"""
        UPDATE {table} AS stored SET system_to = closes.system_to, warehouse_to = {when}
        FROM {d.stamped_closes} AS closes WHERE closes.assertion_id = stored.assertion_id
    """)
    load.facts[d.entity.name] = (d.new, d.corrected, d.retired)
    load.counts.new += d.new
    load.counts.corrected += d.corrected
    load.counts.retired += d.retired
    columns = {name: kind.sql for name, kind in d.entity.stored.items()}
    return {
        "columns": columns,
        "rows": engine.value(t"SELECT {digests.rows_sum(columns)} FROM {table} WHERE load_id = {load.load_id}"),
        "closes": engine.value(t"SELECT {digests.closes_sum()} FROM {d.stamped_closes}"),
        "facts": load.facts[d.entity.name],
    }


def _record(pending: Pending, load: Load, written: dict[str, dict[str, object]], files: list[File]) -> None:
    engine, tables = pending.warehouse.engine, [conform_table(name) for name in written]
    inserted = t"load_id = {load.load_id}"
    asserted = [t"(FROM {table} WHERE {inserted} AND source_row_id > 0)" for table in tables]
    tally.count_rows(pending, files, asserted, load.counts)
    row = {
        "load_id": load.load_id,
        "warehouse_time": load.warehouse_time,
        "source_system": pending.source,
        "release_id": pending.warehouse.release_id,
        "last_event_id": max((progress.event_id for progress in pending.state.progress.values()), default=0),
        "counts": json.dumps(asdict(load.counts)),
        "written": json.dumps(written),
    }
    previous = engine.value(t"SELECT digest FROM crisp_ledger.load ORDER BY load_id DESC LIMIT 1")
    # Of all the source's facts, since a retraction can take it back.
    latest = [
        t"(SELECT max(greatest(system_from, system_to)) FROM {versions(e)} WHERE source_system = {pending.source})"
        for name, e in pending.warehouse.programme.entities.items()
        if pending.warehouse.programme.adaptors(pending.source, name)
    ]
    more = {
        "entities": t"[{list(written)}]",
        "file_ids": t"[{[file.file_id for file in files]}]",
        "latest_system_time": t"greatest({[t'NULL', *latest]})",
        "digest": digests.load_digest(previous, row),
    }
    engine.insert(t"crisp_ledger.load", row | more)

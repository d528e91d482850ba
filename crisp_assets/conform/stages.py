"""The steps from silver to accepted history, one for each asset. Any of them can be run again, or alone."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count

from crisp_assets.conform import checks, pending
from crisp_assets.conform.derive import derive, refuse_if_stopped
from crisp_assets.conform.load import Load, accept, refuse_if_stale, refuse_unless_ready
from crisp_assets.conform.pending import Pending
from crisp_assets.conform.restamp import add_restamped
from crisp_assets.errors import CrispError
from crisp_assets.programme.rules import Pass
from crisp_assets.silver import holds
from crisp_assets.silver.extracts import progress_of
from crisp_assets.silver.judge import judge
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.sql import among


def has_news(warehouse: Warehouse, source: str, checks_too: bool = True) -> bool:
    """Something has changed that no load has followed."""
    engine = warehouse.engine
    tables = warehouse.programme.tables(source)
    moved = any(ledger.last_event(engine, table) > progress_of(engine, "conform", table).event_id for table in tables)
    return moved or (checks_too and bool(checks.due(warehouse, source)))


def needs_another_run(warehouse: Warehouse, source: str) -> bool:
    """After other sources' loads. Checks that hold nothing look again here, and need no run if they find the same."""
    if has_news(warehouse, source, checks_too=False) or _retried(warehouse, source):
        return has_news(warehouse, source)
    engine, found = warehouse.engine, t"SELECT rule_id, row_id FROM crisp_ledger.finding"
    with engine.scratch(), engine.transaction():
        before = engine.temp("found", found)
        checks.report(warehouse, source, checks.due(warehouse, source))
        return bool(engine.count(t"(({found} EXCEPT FROM {before}) UNION ALL (FROM {before} EXCEPT {found}))"))


def conform(warehouse: Warehouse, source: str) -> dict[str, int]:
    """Derives the source's pending load afresh, and returns its number of rows for each entity."""
    judge(warehouse, source)
    pending.discard(warehouse, source)
    refuse_if_stopped(warehouse, source)
    if not has_news(warehouse, source):
        return {}
    with pending.started(warehouse, source) as load:
        warehouse.engine.in_enough_memory(lambda: derive(load, retried=_retried(warehouse, source)))
        load.save()
        return {name: warehouse.engine.count(load.table(name, "rows")) for name in load.state.entities}


def run_pass(warehouse: Warehouse, source: str, name: str) -> dict[str, int]:
    """Stamps the pending load, and returns how many combinations it stamped for each column."""
    passes = [rule_pass.pass_name for rule_pass in warehouse.programme.passes]
    if name not in passes:
        raise CrispError(f"Release {warehouse.release_id} has no pass called {name}. Reload the definitions.")
    with pending.resumed(warehouse, source) as load:
        if load is None:
            return {}
        refuse_if_stale(load)
        if missing := [earlier for earlier in passes[: passes.index(name)] if earlier not in load.state.passes_done]:
            raise CrispError(f"The pass {name} of {source} comes after {', '.join(missing)}: materialise that first.")
        rule_pass = warehouse.programme.passes[passes.index(name)]
        stamped = warehouse.engine.in_enough_memory(lambda: _stamp(load, rule_pass))
        load.save()
        return stamped


def load_ready(warehouse: Warehouse, source: str) -> Load:
    with pending.resumed(warehouse, source) as load:
        if load is None:
            if has_news(warehouse, source):
                raise CrispError(f"{source} has news but no pending load. Materialise conform and the passes first.")
            return Load()
        refuse_unless_ready(load)
        accepted = _check_and_accept(load, Reapply())
    if not accepted.violations:
        pending.discard(warehouse, source)
    return accepted


@dataclass(frozen=True)
class Reapply:
    """What a release asks of one source's load, beside following the ledger."""

    whole: Collection[str] = ()  # entities to derive again from the archive
    restamp: Collection[str] = ()  # entities whose stamps alone may have changed
    warehouse_time: datetime | None = None


def load_at_once(warehouse: Warehouse, source: str, reapply: Reapply | None = None) -> Load:
    """All the steps in one go, with nothing outside the database, so that they can share a transaction."""
    judge(warehouse, source)
    load = Pending(warehouse, source, "temp", pending.State(warehouse.release_id, 0))
    derive_stamped(load, reapply or Reapply(), _retried(warehouse, source, everything=bool(reapply and reapply.whole)))
    accepted = _check_and_accept(load, reapply or Reapply())
    if accepted.violations:
        raise CrispError(f"Pandera refused the load of {source}: {'; '.join(accepted.violations)}")
    return accepted


def derive_stamped(load: Pending, reapply: Reapply, retried: Collection[int] = ()) -> None:
    derive(load, reapply.whole, retried)
    for name in reapply.restamp:
        add_restamped(load, load.warehouse.programme.entities[name])
    for rule_pass in load.warehouse.programme.passes:
        _stamp(load, rule_pass)


def _stamp(load: Pending, rule_pass: Pass) -> dict[str, int]:
    stamped = {}
    for entity in load.entities():
        stamps = load.stamps(entity)
        with load.warehouse.engine.sharing():
            stamps.apply(rule_pass)
        for column in stamps.targets(rule_pass) or ["source_system"] * (rule_pass.spec_kind == "FEED_TO_CANON"):
            stamped[f"{entity.name}.{column}"] = load.warehouse.engine.count(
                t"{stamps.table} WHERE {column:name} IS NOT NULL"
            )
    load.state.passes_done = sorted({*load.state.passes_done, rule_pass.pass_name})
    return stamped


def _check_and_accept(load: Pending, reapply: Reapply) -> Load:
    warehouse, attempts = load.warehouse, count()

    def check() -> None:
        if next(attempts):  # one that was cut short may have left the pending rows half made
            derive_stamped(load, reapply, _retried(warehouse, load.source))
        while checks.hold_failures(load):
            # A held row says nothing, so its closes go too: the load is derived again without its statement.
            derive_stamped(load, reapply)

    warehouse.engine.in_enough_memory(check)
    for table in warehouse.programme.tables(load.source):  # the rows of holds that passed are in the load already
        load.state.progress[table.label] = replace(
            load.state.progress[table.label], event_id=ledger.last_event(warehouse.engine, table)
        )
    return warehouse.engine.in_enough_memory(lambda: accept(load, reapply.warehouse_time))


def _retried(warehouse: Warehouse, source: str, everything: bool = False) -> list[int]:
    """The holds that only deriving their rows can try again: those that depend on other rows, or on changed rules."""
    feeds = among(t"feed", {table.feed for table in warehouse.programme.tables(source)})
    which = t"{holds.OPEN} AND stage = 'conform'"
    if everything:
        which = t"{holds.UNDECIDED} AND stage IN ('adaptor', 'conform')"
    return warehouse.engine.column(t"SELECT hold_id FROM crisp_ledger.hold WHERE {feeds} AND {which}")

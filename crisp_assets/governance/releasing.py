"""Putting rules in force. A release and its re-apply, for every source, share one transaction and one warehouse time.

A plan is the same work, rolled back.
"""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import duckdb

from crisp_assets.conform import checks as conform_checks
from crisp_assets.conform.derive import refuse_if_stopped
from crisp_assets.conform.stages import Reapply, has_news, load_at_once
from crisp_assets.errors import CrispError, FailedQuery, UsageError
from crisp_assets.governance.applying import publish_all
from crisp_assets.governance.binding import check_bindings
from crisp_assets.governance.headers import refuse_missing_columns
from crisp_assets.governance.impact import Impact
from crisp_assets.identity.checks import idle_decisions
from crisp_assets.identity.membership import resolve
from crisp_assets.programme.load import load_programme
from crisp_assets.publish.marts import create_marts
from crisp_assets.publish.measures import Totals, compute_totals
from crisp_assets.rules.tables import store_rules
from crisp_assets.silver import archive, holds
from crisp_assets.silver.archive_checks import check_archive
from crisp_assets.silver.judge import judge
from crisp_assets.silver.split_limits import check_release_splits
from crisp_assets.silver.statements import statements
from crisp_assets.silver.table import silver_tables
from crisp_assets.span.belief import versions
from crisp_assets.span.views import create_span
from crisp_assets.warehouse import ledger, releases
from crisp_assets.warehouse.database import Warehouse, connect, open_warehouse
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.locks import sole_turn
from crisp_assets.warehouse.sql import Sql, among, union_all
from crisp_assets.warehouse.storage import fit_table


@dataclass
class Plan:
    """What a release does, or would do."""

    release_id: int
    content_hash: str
    before: dict[str, bytes]  # the files of the release in force
    after: dict[str, bytes]
    facts: dict[tuple[str, str], tuple[int, int, int]] = field(default_factory=dict)  # added, restated, withdrawn
    cleared: list[tuple[str, int]] = field(default_factory=list)  # holds, by rule
    newly_held: list[tuple[str, int, str]] = field(default_factory=list)  # accepted rows, by rule, with the first
    totals_before: Totals = field(default_factory=dict)
    totals_after: Totals = field(default_factory=dict)
    moved_parties: int = 0  # those that get another identity_id
    idle_decisions: list[int] = field(default_factory=list)  # lines of identity_decision.csv
    # For an upgrade.
    stopped_files: list[str] = field(default_factory=list)  # loaded files that would now wait or be refused, and why
    reread_file_count: int = 0  # landed files that this version reads into other rows
    absent_file_count: int = 0  # loaded files that are no longer landed


@dataclass
class Change:
    """A release to attempt. An upgrade overrides its steps."""

    rules: Path
    reason: str
    keep: bool  # otherwise it is rolled back
    allow_holds: bool = False
    expected: str | None = None  # the content hash of a plan that someone approved
    restores: int | None = None

    def prepare(self, old: Warehouse, new: Warehouse) -> Impact:
        """Run before any fact is derived under `new`, and return what must be derived."""
        return Impact(old.programme, new.programme)

    def resolve_identities(self, new: Warehouse, when: datetime) -> int:
        return resolve(new, when)

    def review(self, new: Warehouse, plan: Plan) -> None:
        """Raise to roll the release back."""
        if plan.newly_held and not self.allow_holds:
            rows = "; ".join(f"{rule} on {count:,}, first at {first}" for rule, count, first in plan.newly_held)
            raise UsageError(
                f"These rules cannot use rows that are already accepted, and would withdraw their facts: {rows}. "
                "Change the rules to suit those rows, or add --allow-holds to hold them. Nothing was released."
            )


def ensure_release(home: Home, reason: str = "first run") -> None:
    """The first run of an empty warehouse makes release 1."""
    if releases.pointed_release(home) and home.database.exists():
        return
    check_bindings(home, load_programme(home.rules_data))
    with connect(home) as engine:
        if (release_id := ledger.release_at(engine)) is None:
            with engine.transaction():
                release_id = _enter(home, engine, home.rules_data, reason, None).release_id
        releases.point_to(home, release_id)


def plan(home: Home, restores: int | None = None) -> Plan | None:
    """None if the rules are those in force. `restores` takes an earlier release's rules in place of `rules_data`."""
    with open_warehouse(home) as warehouse:
        if (rules := _find_changed_rules(warehouse, restores)) is None:
            return None
        return attempt_release(warehouse, Change(rules, "plan", False, allow_holds=True, restores=restores))


def release(
    home: Home, reason: str, restores: int | None = None, allow_holds: bool = False, expected: str | None = None
) -> Plan | None:
    """`expected` is the content hash of a plan that someone approved."""
    with sole_turn(home), open_warehouse(home) as warehouse:
        check_archive(warehouse)
        _finish_loads(warehouse)
        if (rules := _find_changed_rules(warehouse, restores)) is None:
            return None
        done = attempt_release(warehouse, Change(rules, reason, True, allow_holds, expected, restores))
        finish_release(warehouse, done)
        return done


def finish_release(old: Warehouse, done: Plan) -> None:
    """Point to the committed release, and publish under it."""
    releases.point_to(old.home, done.release_id)
    programme = releases.released_programme(old.home, done.release_id)
    publish_all(Warehouse(old.home, old.engine, done.release_id, programme))


def _finish_loads(warehouse: Warehouse) -> None:
    """What was left unloaded is loaded first, so that the release is not blamed for it.

    Where that fails the new rules may be the cure, and if they are not the release meets the same error.
    """
    for source in warehouse.programme.sources:
        if has_news(warehouse, source):
            with suppress(CrispError, duckdb.Error):
                load_at_once(warehouse, source)
    with suppress(CrispError, duckdb.Error):
        resolve(warehouse)


def _find_changed_rules(old: Warehouse, restores: int | None) -> Path | None:
    """Return `rules_data`, or the rules of release `restores`, unless they are those in force."""
    if restores is not None and not 1 <= restores <= old.release_id:
        raise UsageError(f"There is no release {restores}. `crisp rules log` lists them.")
    rules = old.home.rules_data if restores is None else releases.get_readable_rules(old.home, restores)
    return None if releases.contents(rules) == releases.contents(old.programme.folder) else rules


def attempt_release(old: Warehouse, change: Change) -> Plan:
    home, engine = old.home, old.engine
    check_bindings(home, load_programme(change.rules))
    check_archive(old)
    kept = False
    totals: Totals = {}
    for name in old.programme.marts:  # outside the transaction, which an error would abort
        with suppress(FailedQuery):  # the release may be its cure
            totals |= compute_totals(old, name)
    try:
        with engine.transaction(change.keep):
            new = _enter(home, engine, change.rules, change.reason, change.restores)
            before, after = (releases.contents(warehouse.programme.folder) for warehouse in (old, new))
            digest = releases.content_hash(new.programme.folder)
            found = Plan(new.release_id, digest, before, after, totals_before=totals)
            if change.expected not in (None, found.content_hash):
                raise UsageError("rules_data changed after the plan was made. Nothing was released.")
            _reapply(old, new, change, found)
            change.review(new, found)
            for name in new.programme.marts:
                found.totals_after |= compute_totals(new, name)
        kept = change.keep
    finally:
        if not kept and ledger.release_at(engine) == old.release_id:
            shutil.rmtree(releases.release_folder(home, old.release_id + 1), ignore_errors=True)
    return found


def _enter(home: Home, engine: Engine, folder: Path, reason: str, restores: int | None) -> Warehouse:
    """Copies the rules, and gives the database their tables and views."""
    release_id = ledger.next_id(engine, "release")
    home.folder("releases")
    releases.copy_rules(folder, releases.release_folder(home, release_id))
    warehouse = Warehouse(home, engine, release_id, releases.released_programme(home, release_id))
    digest = releases.content_hash(warehouse.programme.folder)
    values = [release_id, ledger.next_time(engine), digest, ledger.actor(), reason, restores]
    engine.run(t"INSERT INTO crisp_ledger.release VALUES ({values}); DROP SCHEMA silver CASCADE; CREATE SCHEMA silver")
    store_rules(warehouse)
    for entity in warehouse.programme.entities.values():
        fit_table(engine, entity)
    create_span(engine, warehouse.programme, "crisp")
    create_marts(engine, warehouse.programme, "crisp")
    return warehouse


def _reapply(old: Warehouse, new: Warehouse, change: Change, found: Plan) -> None:
    engine = new.engine
    when = engine.value(t"SELECT warehouse_time FROM crisp_ledger.release WHERE release_id = {new.release_id}")
    were_held = engine.temp("held", t"FROM crisp_ledger.hold WHERE {holds.UNDECIDED} OR decision = 'discard'")
    own_holds = t"SELECT row_id FROM {were_held} WHERE stage <> 'tie' OR decision = 'discard'"
    kept_out = engine.temp("kept_out", union_all([own_holds, *_held_with_others(old)]))
    impact = change.prepare(old, new)
    refuse_missing_columns(old, new)
    check_release_splits(old, new)
    _drop_removed_rules(new)
    # A source that has left the catalogue still has facts to withdraw.
    for source in dict.fromkeys(
        [*new.programme.sources, *engine.column(t"SELECT source_system FROM crisp_ledger.load")]
    ):
        judge(new, source, impact.rejudged())
        refuse_if_stopped(new, source)
        doubtful = [s.spec for s in silver_tables(new, source).values() if any(p.blind or p.earlier for p in s.plan)]
        reapply = Reapply(impact.rederived(source, doubtful), impact.restamped(source), when)
        if reapply.whole or reapply.restamp or has_news(new, source):
            found.facts |= {(source, name): counts for name, counts in load_at_once(new, source, reapply).facts.items()}
    found.facts |= {key: (0, 0, count) for key, count in _facts_only_in(old, new)}
    found.facts |= {key: (count, 0, 0) for key, count in _facts_only_in(new, old)}
    for source in new.programme.sources:
        conform_checks.report(new, source, conform_checks.checks_of(new.programme, source))
    engine.run(t"DELETE FROM crisp_ledger.checked")  # so that the next run retries holds against all sources' new rows
    found.moved_parties = change.resolve_identities(new, when)
    found.idle_decisions = sorted({line for source in new.programme.sources for line in idle_decisions(new, source)})
    found.cleared = engine.rows(t"""
        SELECT rule_id, count(*) FROM crisp_ledger.hold
        SEMI JOIN (FROM {were_held} WHERE {holds.OPEN}) USING (hold_id)
        WHERE NOT {holds.OPEN} GROUP BY rule_id ORDER BY rule_id
    """)
    # A tie keeps its row out of one entity only. An earlier hold may open again, so its id tells nothing.
    tables = among(t"hold.feed || '.' || hold.table_name", (table.label for table in old.programme.tables()))
    found.newly_held = engine.rows(t"""
        SELECT rule_id, count(DISTINCT row_id),
            arg_min(file.feed || '/' || name || ':' || {archive.line_of(t"row_id")} || ' (' || message || ')', row_id)
        FROM crisp_ledger.hold JOIN crisp_ledger.file ON file_id = {archive.file_of(t"row_id")}
        ANTI JOIN {kept_out} USING (row_id)
        ANTI JOIN (FROM {were_held} WHERE stage = 'tie' AND standing <> 'withdrawn') USING (row_id, stage, entity)
        WHERE {holds.UNDECIDED} AND standing <> 'withdrawn' AND {tables}
          AND (stage <> 'tie' OR {among(t"entity", old.programme.entities)})
          AND file_id IN (SELECT unnest(file_ids) FROM crisp_ledger.load WHERE release_id < {new.release_id})
        GROUP BY rule_id ORDER BY rule_id
    """)


def _facts_only_in(warehouse: Warehouse, other: Warehouse) -> Iterator[tuple[tuple[str, str], int]]:
    """An entity's facts leave Span with it, and come back with it, though no load need write them."""
    for name, entity in warehouse.programme.entities.items():
        if name not in other.programme.entities:
            facts = t"SELECT DISTINCT source_system, {entity.key_columns:name} FROM {versions(entity)}"
            counts = warehouse.engine.rows(t"SELECT source_system, count(*) FROM ({facts}) GROUP BY 1 ORDER BY 1")
            yield from (((source, name), count) for source, count in counts)


def _held_with_others(warehouse: Warehouse) -> Iterator[Sql]:
    """The rows that were never accepted because their statements are held, though they may have no hold themselves."""
    for silver in silver_tables(warehouse).values():
        if rows := holds.rows_with_holds(silver, t"{holds.UNDECIDED} AND stage <> 'tie'"):
            reaches = warehouse.engine.temp("reaches", t"SELECT DISTINCT _reach FROM {rows}")
            stated = statements(silver, silver.pick(reaches))
            yield t"SELECT _row_id FROM {stated} GROUP BY _row_id HAVING bool_and(_held)"


def _drop_removed_rules(new: Warehouse) -> None:
    """A check that is gone, or now only warns, holds nothing. Nor does a table that is gone."""
    engine, programme = new.engine, new.programme
    holding = [c for c in programme.checks if c.on_failure != "warn"]
    on_tables = among(
        t"concat_ws(' ', rule_id, feed, table_name)", (f"{c.rule_id} {c.feed} {c.table}" for c in holding)
    )
    on_conform = among(t"rule_id", (check.rule_id for check in holding if check.runs_on == "conform"))
    lapsed = t"{holds.UNDECIDED} AND (stage = 'check' AND NOT {on_tables} OR stage = 'conform' AND NOT {on_conform})"
    for table in programme.tables():
        if engine.count(t"crisp_ledger.hold WHERE {ledger.about(table)} AND {lapsed}"):
            event_id = ledger.record(engine, table, "holds", "release")
            engine.run(t"""
                UPDATE crisp_ledger.hold SET decision = 'passed', event_id = {event_id}
                WHERE {ledger.about(table)} AND {lapsed}
            """)
    known = among(t"feed || '.' || table_name", (table.label for table in programme.tables()))
    engine.run(t"""
        UPDATE crisp_ledger.hold SET standing = 'withdrawn'
        WHERE NOT {known} OR (stage = 'tie' AND NOT {among(t"entity", programme.entities)});
        DELETE FROM crisp_ledger.finding
        WHERE NOT {known} OR NOT {among(t"rule_id", (c.rule_id for c in programme.checks))}
    """)

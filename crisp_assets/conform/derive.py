"""Deriving a source's pending rows: all that should be stored about the facts which a change can have touched."""

from collections.abc import Collection, Iterator, Mapping

from crisp_assets.conform import patches, tally, timelines
from crisp_assets.conform.pending import Pending, State
from crisp_assets.conform.tie_fallback import TieFallback
from crisp_assets.errors import CrispError
from crisp_assets.programme.model import Entity
from crisp_assets.silver import archive, holds
from crisp_assets.silver.adaptors import CLAIM_COLUMNS, BoundAdaptor, no_claims
from crisp_assets.silver.changes import changed_reaches
from crisp_assets.silver.extracts import Progress, files_in, progress_of
from crisp_assets.silver.judge import judge
from crisp_assets.silver.statements import standing, statements
from crisp_assets.silver.table import SilverTable, silver_tables
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.sql import Sql, among, union_all
from crisp_assets.warehouse.storage import fact_key


def derive(pending: Pending, whole: Collection[str] = (), retried: Collection[int] = ()) -> None:
    """`whole` names entities to derive in full. The `retried` holds are set aside, and must earn their place again."""
    warehouse, source = pending.warehouse, pending.source
    judge(warehouse, source)
    retried = {*retried, *_patches_that_may_now_agree(warehouse, source)}
    discarded = t"crisp_ledger.hold WHERE decision = 'discard'"
    while True:
        discards = warehouse.engine.count(discarded)
        refuse_if_stopped(warehouse, source, retried)
        with warehouse.engine.scratch():
            with warehouse.engine.sharing():
                derivation = _Derivation(pending, whole, retried)
                for entity in pending.entities():
                    derivation.write_claims(entity)
            if derivation.claims_are_sound():
                with warehouse.engine.sharing():
                    derivation.finish()
                return
        # A row that an adaptor cannot use holds its whole statement, so the claims are derived again without it.
        adaptor_holds = t"SELECT hold_id FROM crisp_ledger.hold WHERE stage = 'adaptor'"
        retried = set(retried) - set(warehouse.engine.column(adaptor_holds))
        judge(warehouse, source)
        if warehouse.engine.count(discarded) > discards:  # a resend repeats a discarded row
            retried.update(_patches_that_may_now_agree(warehouse, source))


def _patches_that_may_now_agree(warehouse: Warehouse, source: str) -> Iterator[int]:
    """The adaptor holds, superseded ones too, of each patch table that has lost a file or a row.

    Holds for other faults are among them, since patches that such a fault keeps out would only seem to agree.
    """
    engine = warehouse.engine
    for silver in silver_tables(warehouse, source).values():
        if silver.spec.extract == "patch":
            before = progress_of(engine, "conform", silver.spec)
            discarded = holds.held_rows(silver, t"decision = 'discard' AND event_id > {before.event_id}")
            if files_in(before.plan) - files_in(silver.plan) or engine.count(discarded):
                yield from engine.column(t"""
                    SELECT hold_id FROM crisp_ledger.hold
                    WHERE {ledger.about(silver.spec)} AND stage = 'adaptor' AND {holds.UNDECIDED}
                      AND standing <> 'withdrawn'
                """)


def refuse_if_stopped(warehouse: Warehouse, source: str, retried: Collection[int] | None = None) -> None:
    """A hold that is about to be tried again stops nothing yet. By default that is every hold on Conform."""
    again = t"stage = 'conform'" if retried is None else among(t"hold_id", retried)
    feeds = among(t"feed", {table.feed for table in warehouse.programme.tables(source)})
    stopping = t"crisp_ledger.hold WHERE {feeds} AND stops AND {holds.OPEN} AND NOT {again}"
    if rules := warehouse.engine.column(t"SELECT DISTINCT rule_id FROM {stopping} ORDER BY 1"):
        raise CrispError(
            f"{', '.join(rules)} stopped the load of {source}. See the rows with `crisp held`, then have the file "
            "resent, `crisp retract` it, or `crisp waive` them."
        )


class _Derivation:
    def __init__(self, pending: Pending, whole: Collection[str], retried: Collection[int]) -> None:
        self.pending, self.warehouse, self.engine = pending, pending.warehouse, pending.warehouse.engine
        self.tables = silver_tables(self.warehouse, pending.source)
        self.retried = among(t"hold_id", retried)
        pending.state = State(
            self.warehouse.release_id, ledger.last_load_of(self.engine, pending.source), retried=sorted(retried)
        )
        self.changed: dict[str, Sql | None] = {}  # by label, the rows of the changed reaches; None for all rows
        retrying = self.engine.column(
            t"SELECT DISTINCT feed || '.' || table_name FROM crisp_ledger.hold WHERE {self.retried}"
        )
        for label, silver in self.tables.items():
            before, now = progress_of(self.engine, "conform", silver.spec), ledger.last_event(self.engine, silver.spec)
            pending.state.progress[label] = Progress(now, silver.plan)
            if now > before.event_id or label in retrying or silver.plan != before.plan:
                reaches = changed_reaches(silver, before, self.retried)
                files = silver.archived(before.plan, silver.plan)
                self.changed[label] = None if reaches is None else silver.pick(reaches, files)
        self.stated: dict[str, Sql] = {}
        self.adaptors = {name: self._bound(name) for name in self.warehouse.programme.entities}
        for name, adaptors in self.adaptors.items():
            moved = [a.silver.spec.label for a in adaptors if a.silver.spec.label in self.changed]
            if moved or name in whole:
                pending.state.entities[name] = name in whole or any(self.changed[label] is None for label in moved)

    def claims_are_sound(self) -> bool:
        sound = True
        for silver in self.tables.values():
            claims = self._claims_from(silver, t"_row_id, _rule, _problem")
            if claims is not None:
                described = holds.failure(t"_rule", t"_problem", loadable=t"false")
                failures = t"(SELECT {described} FROM {claims} WHERE _problem IS NOT NULL)"
                if self.pending.state.retried or self.engine.count(failures):
                    failures = self._spare_loaded_patches(silver, failures)
                    sound &= not holds.settle(silver, "adaptor", failures, tried=self.retried)
                    self.pending.state.progress[silver.spec.label] = Progress(
                        ledger.last_event(self.engine, silver.spec), silver.plan
                    )
        return sound

    def _spare_loaded_patches(self, silver: SilverTable, failures: Sql) -> Sql:
        """Drop loaded patches from `failures` if new ones disagree too, so that statements can fall back to them.

        Loaded patches that disagree with one another fail again in the next derivation.
        """
        if silver.spec.extract != "patch":
            return failures
        unloaded = archive.from_files(file.file_id for file in tally.new_files(silver))
        unaccepted = t"({unloaded} OR _row_id IN {holds.held_rows(silver, self.retried)})"
        return t"""(
            FROM {failures}
            QUALIFY rule_id <> 'PATCHES_DISAGREE' OR {unaccepted} = bool_or({unaccepted}) OVER (PARTITION BY rule_id)
        )"""

    def finish(self) -> None:
        fates = [
            tally.fates(silver, self._stated(silver), self._claims_from(silver, t"_row_id"), self._adaptors_of(silver))
            for label, silver in self.tables.items()
            if label in self.changed
        ]
        tally.keep_fates(self.pending, fates)
        for entity in self.pending.entities():
            fallback = TieFallback(self.pending, entity, self.adaptors[entity.name], self._select_reverted_claims)
            timelines.resolve(self.pending, entity, fallback.restore_claims)
            self.pending.create(
                entity.name, "stamps", self.pending.stamps(entity).combinations(self.pending.rows(entity))
            )

    def _bound(self, entity: str) -> list[BoundAdaptor]:
        listed = self.warehouse.programme.adaptors(self.pending.source, entity)
        return [
            BoundAdaptor(self.tables[table.label], adaptor, number) for number, (table, adaptor) in enumerate(listed)
        ]

    def _adaptors_of(self, silver: SilverTable) -> list[BoundAdaptor]:
        return [adaptor for adaptors in self.adaptors.values() for adaptor in adaptors if adaptor.silver is silver]

    def _claims_from(self, silver: SilverTable, columns: Sql) -> Sql | None:
        parts = [
            t"SELECT {columns} FROM {self.pending.table(adaptor.entity.name, 'rows')} WHERE _adaptor = {adaptor.number}"
            for adaptor in self._adaptors_of(silver)
            if adaptor.entity.name in self.pending.state.entities
        ]
        return t"({union_all(parts)})" if parts else None

    def _stated(self, silver: SilverTable) -> Sql:
        """The statements of the table's changed reaches, worked out once for all its adaptors."""
        label = silver.spec.label
        if label not in self.stated:
            rows = self.changed[label]
            stated = statements(silver, rows or silver.rows(), self.retried)
            self.stated[label] = stated if rows is None else self.engine.temp("stated", t"FROM {stated}")
        return self.stated[label]

    def write_claims(self, entity: Entity) -> None:
        adaptors, only = self.adaptors[entity.name], t"true"
        silvers = {adaptor.silver.spec.label: adaptor.silver for adaptor in adaptors}
        if self.pending.state.entities[entity.name]:
            stated = {label: statements(silver, silver.rows(), self.retried) for label, silver in silvers.items()}
        else:
            facts = self._affected_facts(entity)
            pins = {adaptor.key_pins() for adaptor in adaptors}
            if len(silvers) == 1 and len(pins) == 1 and None not in pins:
                stated = {label: self._stated(silver) for label, silver in silvers.items()}
            else:
                stated = self._all_that_give(facts, adaptors, silvers)
                only = t"{fact_key(entity)} IN (SELECT _fact FROM {facts}) OR _problem IS NOT NULL"
        table = self.pending.create(entity.name, "rows", no_claims(entity))
        for adaptor in adaptors:
            claims = self._select_claims(adaptor, stated[adaptor.silver.spec.label], only)
            self.engine.run(t"INSERT INTO {table} BY NAME {claims}")

    def _select_claims(self, adaptor: BoundAdaptor, stated: Sql, condition: Sql) -> Sql:
        self.engine.use_zone(adaptor.silver.zone)
        patch = adaptor.silver.spec.extract == "patch"
        claims = adaptor.claims(standing(stated), with_silent=patch)
        columns = [
            *adaptor.entity.natives,
            *(c for c in CLAIM_COLUMNS if not c.startswith("warehouse") and (patch or c != "_origin")),
        ]
        return (
            t"SELECT {columns:name} FROM {patches.cut(adaptor.entity, claims) if patch else claims} WHERE {condition}"
        )

    def _select_reverted_claims(self, entity: Entity, reverted: SilverTable, facts: Sql) -> Iterator[Sql]:
        """Yield the claims on `entity` of each key that gives one of `facts` in `reverted`, a table with another plan.

        No adaptor may have seen its rows yet. Those that one cannot use are left out with their statements.
        """
        bound = [BoundAdaptor(reverted, a.spec, a.number) for a in self._adaptors_of(self.tables[reverted.spec.label])]
        own = [adaptor for adaptor in bound if adaptor.entity.name == entity.name]
        self.engine.use_zone(reverted.zone)
        rows = self._pick_reaches(reverted, _select_giving_reaches(own, facts))
        unusable = self.engine.temp("unusable", t"SELECT _row_id FROM {rows} LIMIT 0")
        while True:
            stated = self.engine.temp("stated", t"FROM {statements(reverted, rows, self.retried, also_held=unusable)}")
            failing = (self._select_claims(adaptor, stated, t"_problem IS NOT NULL") for adaptor in bound)
            row_ids = union_all(t"SELECT _row_id FROM ({claims})" for claims in failing)
            found = self.engine.temp("found", row_ids)
            if not self.engine.count(found):
                return (self._select_claims(adaptor, stated, t"true") for adaptor in own)
            self.engine.run(t"INSERT INTO {unusable} FROM {found}")

    def _affected_facts(self, entity: Entity) -> Sql:
        """Every fact that a changed reach gives or once gave."""
        parts = []
        for adaptor in self.adaptors[entity.name]:
            if rows := self.changed.get(adaptor.silver.spec.label):
                self.engine.use_zone(adaptor.silver.zone)
                parts.append(t"FROM {self.engine.temp('facts', t'SELECT DISTINCT _fact FROM ({adaptor.facts(rows)})')}")
        return self.pending.create(entity.name, "facts", t"SELECT DISTINCT _fact FROM ({union_all(parts)})")

    def _all_that_give(
        self, facts: Sql, adaptors: list[BoundAdaptor], silvers: Mapping[str, SilverTable]
    ) -> dict[str, Sql]:
        """Where a fact can come from several keys, the unchanged ones have their say too."""
        stated = {}
        for label, silver in silvers.items():
            giving = _select_giving_reaches([adaptor for adaptor in adaptors if adaptor.silver is silver], facts)
            if rows := self.changed.get(label):
                giving.append(t"SELECT _reach FROM {rows}")
            picked = self._pick_reaches(silver, giving)
            stated[label] = self.engine.temp("stated", t"FROM {statements(silver, picked, self.retried)}")
        return stated

    def _pick_reaches(self, silver: SilverTable, queries: list[Sql]) -> Sql:
        return silver.pick(self.engine.temp("reaches", t"SELECT DISTINCT _reach FROM ({union_all(queries)})"))


def _select_giving_reaches(adaptors: list[BoundAdaptor], facts: Sql) -> list[Sql]:
    return [t"SELECT _reach FROM ({a.facts(a.silver.rows())}) WHERE _fact IN (FROM {facts})" for a in adaptors]

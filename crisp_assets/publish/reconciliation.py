"""Ties the amounts that a source has landed to those in Conform, and names whatever is left out.

The landed side is read from the archive and the other from the history, and no line is a remainder:

    landed - held - discarded - repeated - not loaded + kept + unexplained = conform
"""

from dataclasses import dataclass

from crisp_assets.conform import patches
from crisp_assets.programme.model import Entity
from crisp_assets.programme.personal import is_personal
from crisp_assets.programme.programme import Programme
from crisp_assets.publish.unconverted import UNCONVERTED, find_unconverted
from crisp_assets.rules.passes import folded
from crisp_assets.silver import holds
from crisp_assets.silver.adaptors import BoundAdaptor
from crisp_assets.silver.extracts import File, latest_versions
from crisp_assets.silver.statements import standing, statements
from crisp_assets.silver.table import SilverTable, silver_tables
from crisp_assets.span.belief import believed
from crisp_assets.span.views import party_key
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.sql import Sql, among, any_of, inline_table, same, union_all

LINES = (
    "landed", "held", "discarded", "repeated", "not loaded", "kept", "unexplained", "conform",
    "unmapped", "unsigned", "undecided", UNCONVERTED, "waiting", "refused",
)  # fmt: skip
LEFT_OUT = ("held", "not loaded", "unexplained", "unmapped", "unsigned", "undecided", UNCONVERTED, "waiting", "refused")
_COLUMNS = {"native": "VARCHAR", "line": "VARCHAR", "detail": "VARCHAR", "rows": "BIGINT", "amount": "DECIMAL(38,9)"}


@dataclass(frozen=True)
class Money:
    amount: str
    currency: str | None
    declared: bool


def money_of(programme: Programme, entity: Entity) -> Money | None:
    """The column that has a currency or is signed. In a model that declares no money, it is the first decimal."""
    if any(map(_declared, programme.entities.values())):
        return _declared(entity)
    return next((Money(name, None, False) for name, kind in entity.natives.items() if kind.kind == "decimal"), None)


def _declared(entity: Entity) -> Money | None:
    signed = [column.of for column in entity.columns.values() if column.of]
    names = [*signed, *(name for name, column in entity.columns.items() if column.currency)]
    return Money(names[0], entity.columns[names[0]].currency, True) if names else None


def get_amount_scale(programme: Programme, sources: list[str]) -> int:
    """Return the number of decimal places that holds any amount from `sources`."""
    kinds = [
        entity.columns[money.amount].type
        for entity in programme.entities.values()
        if any(programme.adaptors(source, entity.name) for source in sources) and (money := money_of(programme, entity))
    ]
    return max((9 if kind.kind == "double" else kind.scale or 0 for kind in kinds), default=0)


def shut_out(silver: SilverTable) -> list[File]:
    newest = latest_versions(silver.files.values(), "refused", "waiting", "admitted")
    return [file for file in newest if file.state != "admitted"]


def reconciliation(warehouse: Warehouse, sources: list[str], whole: bool = True) -> Sql:
    """The present lines, for each source, entity and currency. They last as long as the engine's `scratch`.

    The `whole` tie reads all of the archive, and the marts that convert money. Without it the lines are only what
    Conform holds and what is left out before the marts.
    """
    programme, keys = warehouse.programme, {"source_system": "VARCHAR", "entity": "VARCHAR", "currency": "VARCHAR"}
    parts = [t"FROM {inline_table(keys | {n: k for n, k in _COLUMNS.items() if n != 'native'}, [])}"]
    for source in sources:
        tables = silver_tables(warehouse, source)
        for entity in programme.entities.values():
            if programme.adaptors(source, entity.name) and (money := money_of(programme, entity)):
                parts.append(_Tie(warehouse, source, entity, money, tables).lines(whole and money.declared))
    if whole:
        selected = t"coalesce({among(t'source_system', sources)}, true)"
        tables_unconverted = find_unconverted(warehouse, programme.marts, lambda name: t"publish.{name:name}")
        parts += [t"FROM {table} WHERE {selected}" for table in tables_unconverted]
    return t"""
        SELECT * REPLACE (CAST(amount AS DECIMAL(38, {get_amount_scale(programme, sources)})) AS amount)
        FROM ({union_all(parts)})
        ORDER BY source_system, entity, currency, list_position([{LINES}], line), detail, amount
    """


class _Tie:
    def __init__(
        self, warehouse: Warehouse, source: str, entity: Entity, money: Money, tables: dict[str, SilverTable]
    ) -> None:
        self.warehouse, self.engine, self.source, self.entity = warehouse, warehouse.engine, source, entity
        self.money, self.adaptors = money, dict[SilverTable, list[BoundAdaptor]]()
        for number, (table, adaptor) in enumerate(warehouse.programme.adaptors(source, entity.name)):
            silver = tables[table.label]
            self.adaptors.setdefault(silver, []).append(BoundAdaptor(silver, adaptor, number))
        self.native = folded(t"{entity.native_name(money.currency):name}") if money.currency else t"CAST(NULL AS TEXT)"
        self.values = t"{party_key(entity)} AS fact, {self.native} AS native, {money.amount:name} AS amount"
        self.conform = t"(FROM {believed(entity)} WHERE source_system = {source})"
        feeds = among(t"feed", {silver.spec.feed for silver in self.adaptors})
        self.ties = t"""(
            SELECT row_id AS _row_id, fact, rule_id FROM crisp_ledger.hold
            WHERE stage = 'tie' AND entity = {entity.name} AND {feeds} AND {holds.OPEN}
        )"""

    def lines(self, whole: bool) -> Sql:
        files: list[tuple[None, str, str, None, None]] = [
            (None, file.state, f"{file.feed}/{file.name}", None, None)
            for silver in self.adaptors
            for file in shut_out(silver)
        ]
        if not whole:
            stopped = (file for silver in self.adaptors for file in silver.archived() if not file.loaded)
            files += [(None, "not loaded", f"{file.feed}/{file.name}", None, None) for file in stopped]
        stored = self._stored()
        parts = [
            t"FROM {inline_table(_COLUMNS, files)}",
            t"SELECT native, 'conform', NULL, rows, amount FROM {stored}",
            self._unstamped(),
        ]
        if given := [table for silver in self.adaptors if (table := self._landed(silver, whole))]:
            landed = t"({union_all(t'FROM {table}' for table in given)})"
            figures = t"count(*), {_total(t'amount')} FROM {landed}"
            # Rows with no readable amount have a line of their own, so that the others' sum is not taken for theirs.
            aside = t"WHERE line <> '' GROUP BY native, line, detail, amount IS NULL"
            parts.append(t"SELECT native, line, detail, {figures} {aside}")
            if whole:
                parts.append(t"SELECT native, 'landed', NULL, {figures} GROUP BY native")
                parts.append(self._compared(t"(FROM {landed} WHERE line = '')"))
        query = t"""
            SELECT {self.source}, {self.entity.name}, coalesce(code, upper(native)) AS currency, line, detail,
                CAST(sum(rows) AS BIGINT), sum(amount)
            FROM ({union_all(parts)})
            LEFT JOIN (
                SELECT native, CASE WHEN min(code) = max(code) THEN min(code) END AS code FROM {stored} GROUP BY 1
            ) USING (native)
            WHERE {whole} OR line <> 'discarded'
            GROUP BY currency, line, detail, line IN ('held', 'discarded') AND amount IS NULL
        """
        return t"FROM {self.engine.temp('lines', query)}"

    def _stored(self) -> Sql:
        currency = self.money.currency
        spellings = dict.fromkeys([self.entity.native_name(currency), currency] if currency else ["source_system"])
        return self.engine.temp(
            "stored",
            t"""
            SELECT {self.native} AS native, {t"{currency:name}" if currency else self.native} AS code,
                _rows AS rows, _amount AS amount
            FROM (
                SELECT {list(spellings):name}, count(*) AS _rows, {_total(t"{self.money.amount:name}")} AS _amount
                FROM {self.conform} GROUP BY ALL
            )
            """,
        )

    def _unstamped(self) -> Sql:
        """The part of Conform that the rules left unknown, by the first thing that it lacks."""
        entity, lacks = self.entity, []
        for name in stamps_in_force(self.warehouse.programme, entity):
            column = entity.columns[name]
            line = "unmapped" if column.mapped else "unsigned" if column.of else "undecided"
            given = t"{column.of or entity.native_name(name):name} IS NOT NULL" if line != "undecided" else t"true"
            named = column.mapped and not is_personal(self.warehouse.programme, self.entity.name, name)
            detail = t"{name} || ' ' || trim({entity.native_name(name):name})" if named else t"{name}"
            lacks.append((line, t"{name:name} IS NULL AND {given}", detail))
        parts, earlier = [t"FROM {inline_table(_COLUMNS, [])}"], list[Sql]()
        for line, lacking, detail in sorted(lacks, key=lambda lack: LINES.index(lack[0])):
            # One by one, since the engine then passes over all that has the stamp without reading it.
            parts.append(t"""
                SELECT {self.native}, {line}, {detail}, count(*), {_total(t"{self.money.amount:name}")}
                FROM {self.conform} WHERE {lacking} AND NOT ({any_of(earlier)}) GROUP BY 1, 3
            """)
            earlier.append(lacking)
        return union_all(parts)

    def _landed(self, silver: SilverTable, whole: bool) -> Sql | None:
        """The amounts that the archive puts forward now. The `line` of one that should be loaded is ''."""
        engine, rows = self.engine, silver.rows()
        if not whole:  # only the keys that have holds are looked at
            if (troubled := holds.rows_with_holds(silver, holds.OPEN)) is None:
                return None
            rows = silver.pick(engine.temp("reaches", t"SELECT DISTINCT _reach FROM {troubled}"))
        stated = engine.temp("stated", t"FROM {statements(silver, rows)}")
        parts = [
            t"""
            SELECT fact, native, amount, CASE WHEN rule_id IS NULL THEN '' ELSE 'held' END AS line, rule_id AS detail
            FROM (SELECT {self.values}, _row_id FROM {self._in_force(adaptor, stated)} WHERE system_to IS NULL)
            LEFT JOIN {self.ties} USING (_row_id, fact)
            """
            for adaptor in self.adaptors[silver]
        ]
        if engine.count(t"{stated} WHERE _held OR _discarded"):
            aside = engine.temp("aside", _set_aside(silver, stated))
            claims = union_all(t"SELECT {self.values}, _row_id FROM {a.claims(aside)}" for a in self.adaptors[silver])
            # A row that cannot be read, or a deletion, may be about money though it gives no amount.
            parts.append(t"""
                SELECT fact, native, amount, _line, _why
                FROM (SELECT DISTINCT _row_id, _line, _why, _unclear FROM {aside})
                LEFT JOIN (SELECT *, true AS gives FROM ({claims})) USING (_row_id) WHERE gives OR _unclear
            """)
        return engine.temp("landed", union_all(parts))

    def _in_force(self, adaptor: BoundAdaptor, stated: Sql) -> Sql:
        patch = adaptor.silver.spec.extract == "patch"
        claims = adaptor.claims(standing(stated), with_silent=patch)
        return patches.cut(self.entity, claims) if patch else claims

    def _compared(self, accepted: Sql) -> Sql:
        """Sets each fact's landed amounts against those in Conform."""
        return t"""
            WITH sides AS (
                SELECT fact, native, amount, sum(landed) AS landed, sum(stored) AS stored
                FROM (
                    SELECT fact, native, amount, 1 AS landed, 0 AS stored FROM {accepted}
                    UNION ALL SELECT {self.values}, 0, 1 FROM {self.conform}
                ) GROUP BY fact, native, amount
            ),
            differences AS (
                SELECT native, amount, CASE
                    WHEN landed = 0 THEN CASE WHEN tied THEN 'kept' ELSE 'unexplained' END
                    WHEN tied OR fact IN (SELECT fact FROM sides WHERE landed > 0 AND stored > 0) THEN 'repeated'
                    ELSE 'not loaded' END AS line,
                    CASE WHEN landed = 0 THEN stored ELSE landed - stored END AS copies
                FROM (SELECT *, fact IN (SELECT fact FROM {self.ties}) AS tied FROM sides WHERE landed <> stored)
            )
            SELECT native, line, NULL, sum(copies), {_total(t"amount * CAST(copies AS DECIMAL(19,0))")}
            FROM differences GROUP BY native, line
        """


def _total(amount: Sql) -> Sql:
    return t"TRY_CAST(sum({amount}) AS DECIMAL(38,9))"


def _set_aside(silver: SilverTable, stated: Sql) -> Sql:
    """The rows of each key's latest held statement, and the discarded rows that nothing has since replaced."""
    statement = ("_key", "_time", "_sequence", "_step")
    # Patches of one key speak for different periods, so none of them replaces another.
    alone = t"CASE WHEN said._key IS NULL OR {silver.spec.extract == 'patch'} THEN _row_id END"
    return t"""
        WITH open AS (
            SELECT {statement:name}, min(rule_id) AS _rule_id, bool_or(stage = 'row') AS _unreadable
            FROM (SELECT _row_id, {statement:name} FROM {stated}) JOIN crisp_ledger.hold ON row_id = _row_id
            WHERE {holds.OPEN} AND stage <> 'tie'
            GROUP BY ALL
        )
        SELECT said.*, CASE WHEN _discarded THEN 'discarded' ELSE 'held' END AS _line,
            CASE WHEN NOT _discarded THEN _rule_id END AS _why, NOT _discarded AND (_unreadable OR _deleted) AS _unclear
        FROM {stated} AS said LEFT JOIN open ON {same("said", "open", statement)}
        WHERE CASE WHEN _discarded THEN _until IS NULL ELSE _held AND _rule_id IS NOT NULL END
        QUALIFY rank() OVER (
            PARTITION BY said._key, _discarded, {alone} ORDER BY said._time DESC, said._sequence DESC, said._step DESC
        ) = 1
    """


def stamps_in_force(programme: Programme, entity: Entity) -> list[str]:
    """The columns of a disabled pass stay null on purpose."""
    enabled = {rule_pass.spec_kind for rule_pass in programme.passes}
    return [name for name in entity.stamps if (entity.columns[name].rule or "SOURCE_VALUE_MAP") in enabled]

"""An adaptor turns a table's standing statements into claims: rows in the entity's shape, with their system time."""

from collections import Counter

from crisp_assets.programme.feeds import Adaptor
from crisp_assets.programme.model import Entity
from crisp_assets.programme.types import TEXT
from crisp_assets.silver.conversion import Converted, Converter, first_of
from crisp_assets.silver.splits import SPLIT_TYPES, children
from crisp_assets.silver.table import PROVIDED_TYPES, SilverTable
from crisp_assets.silver.values.texts import clean_key
from crisp_assets.warehouse.sql import Sql, all_of, trusted
from crisp_assets.warehouse.storage import fact_key

# What a claim has beside the entity's natives. An adaptor has no say in warehouse time, and the gate sees to that.
CLAIM_COLUMNS = {
    "valid_from": "TIMESTAMPTZ",
    "valid_to": "TIMESTAMPTZ",
    "system_from": "TIMESTAMPTZ",
    "system_to": "TIMESTAMPTZ",
    "warehouse_from": "TIMESTAMPTZ",
    "warehouse_to": "TIMESTAMPTZ",
    "_adaptor": "SMALLINT",
    "_row_id": "BIGINT",
    "_extract_id": "INTEGER",
    "_split_index": "BIGINT",
    "_tier": "TINYINT",
    "_stated_at": "TIMESTAMPTZ",
    "_sequence": "BLOB",
    "_stated_step": "INTEGER",
    # The period that a patched piece was cut from, and a number for its source key.
    "_origin": "STRUCT(low TIMESTAMPTZ, high TIMESTAMPTZ, owner BIGINT)",
    "_rule": "VARCHAR",
    "_problem": "VARCHAR",
}
ADAPTOR_RULES = ("EMPTY_FACT_KEY", "INVERTED_PERIOD", "UNUSABLE_VALUE", "PATCHES_DISAGREE")


def no_claims(entity: Entity) -> Sql:
    columns = {name: kind.sql for name, kind in entity.natives.items()} | CLAIM_COLUMNS
    return t"SELECT {[t'CAST(NULL AS {trusted(kind)}) AS {name:name}' for name, kind in columns.items()]} LIMIT 0"


class BoundAdaptor:
    def __init__(self, silver: SilverTable, adaptor: Adaptor, number: int) -> None:
        programme = silver.warehouse.programme
        self.silver, self.spec, self.number = silver, adaptor, number
        self.entity = programme.entities[adaptor.entity]
        self.split = programme.splits[adaptor.split] if adaptor.split else None
        base = silver.converter
        self.converter = Converter(base.engine, base.columns | SPLIT_TYPES, base.feed, base.zone)

    def natives(self, names: list[str] | None = None) -> dict[str, Converted]:
        """By stored column."""
        found = {}
        for name, column in self.entity.columns.items():
            if column.rule is None and (names is None or name in names):
                expression = self.spec.columns.get(name)
                converted = Converted(t"CAST(NULL AS {column.type})")
                if expression:
                    converted = self.converter.convert(expression, column.type, name)
                if name in self.entity.key and column.type == TEXT:
                    is_clean = expression and expression.column in self.silver.clean_columns
                    cleaned = converted.value if is_clean else clean_key(converted.value)
                    converted = Converted(t"nullif({cleaned}, '')", converted.problem, converted.can_fail)
                found[self.entity.native_name(name)] = converted
        return found

    def key_pins(self) -> frozenset[tuple[str, str]] | None:
        """The fact's key columns that repeat the source's key, if together they tell which source key gave it."""
        table = self.silver.spec
        if table.key and table.extract == "append":  # the same key may come again in another file
            return None
        pins = {}
        for name in self.entity.key:
            column = self.spec.columns[name].column
            if column and self.converter.columns[column] == self.entity.columns[name].type:
                pins[column] = name
        wanted = table.key or ["_row_key"]
        return frozenset((c, pins[c]) for c in wanted) if all(c in pins for c in wanted) else None

    def facts(self, rows: Sql) -> Sql:
        """`_fact` and `_reach` for every fact that these rows might give, whichever statements they are in."""
        silver = self.silver
        if "_row_key" in silver.reads:
            # Each file of one snapshot can carry the same archived row, and a retracted file once did.
            slots = {file.slot_id: file.extract_id for file in silver.files.values()} if silver.carries else {}
            copies = max(Counter(slots.values()).values(), default=1)
            time = t", _extract_time" if silver.spec.extract == "append" else t""  # a release can change a file's
            occurrence = t"row_number() OVER (PARTITION BY _key{time})"
            rows = t"(SELECT *, {silver.row_key(occurrence)} AS _row_key FROM {rows}, range({copies}) AS copies(_copy))"
        key = [t"{converted.value} AS {name:name}" for name, converted in self.natives(self.entity.key).items()]
        return t"SELECT {fact_key(self.entity)} AS _fact, _reach FROM (SELECT {key}, _reach FROM {self._split(rows)})"

    def gives(self) -> Sql:
        """The row is meant for this adaptor. Where that cannot be told it is, so that it is held and not lost."""
        where = self.converter.condition(self.spec.where, "where", default=True)
        undecided = t"{where.problem} IS NOT NULL"
        if self.split:
            undecided = t"({undecided} OR (_split_problem IS NOT NULL AND {where.value} IS NULL))"
        return t"(NOT _deleted AND (coalesce({where.value}, false) OR {undecided}))"

    def claims(self, stated: Sql, with_silent: bool = False) -> Sql:
        """`with_silent` keeps the rows that give nothing, with `_gives` false: as patches they still have a reach."""
        sequence = (
            t"create_sort_key(_sequence, 'ASC NULLS FIRST')" if self.silver.spec.sequence else t"CAST(NULL AS BLOB)"
        )
        of_statement = t"""_since AS system_from, _until AS system_to, _extract_id,
            _tier, _stated_at, {sequence} AS _sequence, _stated_step"""
        return self.adapted(stated, of_statement, with_silent)

    def adapted(self, rows: Sql, beside: Sql, with_silent: bool = False) -> Sql:
        """The rows' natives, valid periods and faults, and whatever is selected `beside` them."""
        natives, (start, end) = self.natives(), self.converter.period(self.spec)
        where = self.converter.condition(self.spec.where, "where", default=True)
        failures = [c.problem for c in (where, *natives.values()) if c.can_fail]
        period_failures = [c.problem for c in (start, end) if c.can_fail]
        unusable = [*period_failures, t"CASE WHEN _gives THEN coalesce({[*failures, t'NULL']}) END"]
        split_problem = t"_split_problem" if self.split else t"CAST(NULL AS VARCHAR)"
        keyless = all_of(t"{name:name} IS NULL" for name in self.entity.key_columns)
        faults = [
            (t"_split_problem IS NOT NULL", self.spec.split, t"_split_problem"),
            (t"_unusable IS NOT NULL", "UNUSABLE_VALUE", t"_unusable"),
            (t"_gives AND {keyless}", "EMPTY_FACT_KEY", t"{f'the key of {self.entity.name} is empty'}"),
            (
                t"valid_from >= valid_to",
                "INVERTED_PERIOD",
                t"{f'the period of {self.entity.name} is empty or inverted'}",
            ),
        ]
        return t"""(
            SELECT * EXCLUDE (_split_problem, _unusable),
                CAST({first_of([t"WHEN {test} THEN {rule}" for test, rule, _ in faults])} AS VARCHAR) AS _rule,
                {first_of([t"WHEN {test} THEN {message}" for test, _, message in faults])} AS _problem
            FROM (
                SELECT {[t"{converted.value} AS {name:name}" for name, converted in natives.items()]},
                    {start.value} AS valid_from, {end.value} AS valid_to, {self.number} AS _adaptor,
                    _row_id, {t"split_index" if self.split else t"CAST(NULL AS BIGINT)"} AS _split_index,
                    {beside}, _key, _gives, _deleted, {split_problem} AS _split_problem,
                    coalesce({unusable}) AS _unusable
                FROM (SELECT *, {self.gives()} AS _gives FROM {self._split(self.provided(rows))})
                WHERE _gives OR {with_silent}
            )
        )"""

    def wanted(self, rows: Sql) -> Sql:
        """The ids of the rows that this adaptor is meant to turn into claims."""
        return t"SELECT _row_id FROM {self._split(self.provided(rows))} WHERE {self.gives()}"

    def provided(self, stated: Sql) -> Sql:
        """Gives rows the `_row_key`, `_file` and `_extract_time` of the statement that they are in."""
        silver = self.silver
        if silver.reads & ({"_file", "_extract_time"} if silver.spec.extract != "append" else set(PROVIDED_TYPES)):
            stated = silver.in_own_files(stated)
        if "_row_key" in silver.reads:
            occurrence = t"row_number() OVER (PARTITION BY _key, _step, _since ORDER BY _row_id, _in_file)"
            stated = t"(SELECT *, {silver.row_key(occurrence)} AS _row_key FROM {stated})"
        return stated

    def _split(self, rows: Sql) -> Sql:
        return children(self.split, self.silver.spec, rows) if self.split else rows

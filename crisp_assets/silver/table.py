"""A feed table as silver holds it: archived rows, typed, with their keys."""

from collections.abc import Callable, Collection, Iterable
from copy import copy
from functools import cached_property

from crisp_assets.programme.feeds import Table
from crisp_assets.programme.model import Entity
from crisp_assets.programme.types import TEXT, TIMESTAMP, DataType
from crisp_assets.silver import archive, values
from crisp_assets.silver.conversion import Converter
from crisp_assets.silver.extracts import File, Files, Plan, files_of, lineage
from crisp_assets.silver.values.texts import clean_key
from crisp_assets.silver.versions import build_plan
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.ledger import about
from crisp_assets.warehouse.sql import Sql, all_of, any_of, inline_table

type Cell = Callable[[str], Sql]
PROVIDED_TYPES = {"_row_key": TEXT, "_file": TEXT, "_extract_time": TIMESTAMP}


class SilverTable:
    """Its `rows` have the table's columns and these:

    `_row_id`   the file and line where the row was first read
    `_key`      what its statement speaks for; null if that cannot be told
    `_reach`    the unit in which the table is worked on again: the key, the scope, or for `append` the file
    `_deleted`  the row says that nothing holds
    """

    def __init__(self, warehouse: Warehouse, table: Table) -> None:
        self.warehouse, self.engine, self.spec = warehouse, warehouse.engine, table
        self.feed = warehouse.programme.feeds[table.feed]
        self.zone = warehouse.programme.zone_of[table.feed]
        self.converter = Converter(self.engine, table.columns | PROVIDED_TYPES, self.feed, self.zone)

    @cached_property
    def files(self) -> Files:
        return files_of(self.engine, self.spec)

    @cached_property
    def plan(self) -> Plan:
        return build_plan(self.engine, self.spec, self.files, self.zone, self._blind_files())

    def with_plan(self, plan: Plan) -> SilverTable:
        """Return a copy that has `plan` in force."""
        other = copy(self)
        other.plan = plan
        return other

    def refresh(self) -> None:
        """Call it after changing the table's files or holds."""
        for name in ("files", "plan"):
            self.__dict__.pop(name, None)

    @cached_property
    def reads(self) -> set[str]:
        """The columns that its adaptors read."""
        expressions = [e for adaptor in self.spec.conform for e in adaptor.expressions] + [self.spec.deleted]
        return {column for expression in expressions if expression for column in expression.columns}

    @cached_property
    def clean_columns(self) -> set[str]:
        """The columns that name a row. Their text has no outer spaces and no invisible characters."""
        return {*self.spec.key, *self.spec.scope}

    @cached_property
    def numeric_columns(self) -> set[str]:
        """The columns that are read as numbers: by their own type, or by that of the model's column that they fill."""
        filling = (column for column, entity, name in self._list_mappings() if entity.columns[name].type.numeric)
        return {name for name, kind in self.spec.columns.items() if kind.numeric} | {
            column for column in filling if self.spec.columns[column] == TEXT
        }

    @cached_property
    def money_columns(self) -> set[str]:
        """The columns that fill one of the model's with a `currency`, or one that a FINANCIAL_SIGN rule signs."""
        return {
            column
            for column, entity, name in self._list_mappings()
            if entity.columns[name].currency or any(other.of == name for other in entity.columns.values())
        }

    def _list_mappings(self) -> list[tuple[str, Entity, str]]:
        """List each column that an adaptor takes as it is, with the entity and the column that it fills."""
        return [
            (expression.column, self.warehouse.programme.entities[adaptor.entity], name)
            for adaptor in self.spec.conform
            for name, expression in adaptor.columns.items()
            if expression.column and expression.column in self.spec.columns
        ]

    @cached_property
    def carries(self) -> bool:
        """A row that one snapshot repeats from the one before says nothing new, so it need not be looked at."""
        whole = self.spec.extract == "snapshot" and not self.spec.scope
        return whole and not self.reads & {"_file", "_extract_time"}

    def archived(self, *plans: Plan) -> list[File]:
        """The files whose archives these plans need, by default the present one."""
        file_ids = (file_id for plan in plans or [self.plan] for step in plan for file_id in step.all_files)
        return [self.files[file_id] for file_id in lineage(self.files, file_ids)]

    def rows(
        self,
        files: Iterable[File] | None = None,
        *,
        reaches: Sql | None = None,
        row_ids: Sql | None = None,
        with_text: bool = False,
        unzoned: Collection[str] = (),
    ) -> Sql:
        """The typed rows that these files added, picked before they are typed. `with_text` adds `_text_<column>`.

        The times of `unzoned` columns are taken as UTC. That is far quicker, and still tells which can be read.
        """
        self.engine.use_zone(self.zone)
        spec, files = self.spec, self.archived() if files is None else list(files)
        if reaches is not None and spec.extract == "append":
            slots = set(self.engine.column(t"SELECT _reach FROM {reaches}"))
            files, reaches = [file for file in files if file.slot_id in slots], None
        picked = t"""
            SELECT * FROM {archive.text_rows(self.warehouse.home, spec, files)} AS cells
            LEFT JOIN {self.file_list(files)} AS files ON files._file_id = {archive.file_of(t"_row_id")}
        """
        if row_ids is not None:
            picked = t"{picked} SEMI JOIN {row_ids} AS wanted USING (_row_id)"
        if reaches is not None:
            reach = self._reach(self._typed)
            picked = t"{picked} SEMI JOIN {reaches} AS reaches ON reaches._reach IS NOT DISTINCT FROM {reach}"
        typed = [t"{self._typed(column, column not in unzoned)} AS {column:name}" for column in spec.columns]
        texts = [t"{column:name} AS {f'_text_{column}':name}" for column in spec.columns if with_text]
        deleted = self.converter.condition(spec.deleted, "deleted", default=False).value
        return t"""(
            SELECT *, {self._key(_named)} AS _key, {self._reach(_named)} AS _reach,
                coalesce({deleted}, false) AS _deleted
            FROM (SELECT _row_id, _problem, _plain, _slot, _file, {[t"_extract_time", *typed, *texts]} FROM ({picked}))
        )"""

    def pick(self, reaches: Sql | None, files: Iterable[File] | None = None) -> Sql:
        """The rows of these reaches, read once and kept; or, for None, a query for all rows."""
        files = None if files is None else list(files)
        rows = self.rows(files, reaches=reaches)
        if reaches is not None and self.spec.extract != "append":
            # Finding the ids first reads only the key, and then the engine can pass over rows as it scans.
            rows = self.rows(files, row_ids=self.engine.temp("ids", t"SELECT _row_id FROM {rows}"))
        return rows if reaches is None else self.engine.temp("rows", t"FROM {rows}")

    def in_own_files(self, stated: Sql) -> Sql:
        """A row that was archived as a repeat has the file where it first came. This gives it the one that it is in."""
        if not any(file.base_file_id for file in self.archived()):
            return stated
        own = [t"files.{name:name} AS {name:name}" for name in ("_slot", "_file", "_extract_time")]
        return t"""(
            SELECT * REPLACE ({self._key(_named)} AS _key) FROM (
                SELECT stated.* REPLACE ({own})
                FROM {stated} AS stated JOIN {self.file_list(self.archived())} AS files ON files._file_id = _in_file
            )
        )"""

    def file_list(self, files: Iterable[File]) -> Sql:
        columns = {"_file_id": "INTEGER", "_slot": "INTEGER", "_file": "VARCHAR", "_extract_time": "TIMESTAMPTZ"}
        rows = ((f.file_id, f.slot_id, self.files[f.slot_id].name, f.time(self.zone)) for f in files)
        return inline_table(columns, rows)

    def content(self, cell: Cell | None = None, columns: Iterable[str] | None = None) -> Sql:
        """A digest of the typed values, the same however the file spelt and ordered them."""
        cell, kinds = cell or _named, self.spec.columns
        parts = [_canonical(cell(name), kinds[name]) for name in sorted(kinds if columns is None else columns)]
        return t"md5(concat({[t'{part}, chr(65535)' for part in parts] or [t'{""}']}))"

    def row_key(self, occurrence: Sql) -> Sql:
        """The same row in another table is another fact."""
        file = t"_file || '@' || epoch_us(_extract_time) || ':'" if self.spec.extract == "append" else t"''"
        content = self.content(columns=self._telling)
        return t"md5({f'{self.spec.label}:'} || {file} || {content}) || '-' || {t'1' if self.spec.key else occurrence}"

    @cached_property
    def _telling(self) -> set[str]:
        """The columns that tell rows apart. One that only a check reads is left out, so a new check moves no fact."""
        spec, splits = self.spec, self.warehouse.programme.splits
        named: set[str | None] = {*self.reads, *spec.key, *spec.scope}
        for split in (splits[adaptor.split] for adaptor in spec.conform if adaptor.split):
            named |= {split.from_column, split.through_column, split.to_column, split.list_column}
        return {column for column in spec.columns if column in named or not spec.conform}

    def _typed(self, column: str, zoned: bool = True) -> Sql:
        kind, text = self.spec.columns[column], _named(column)
        if kind == TEXT:
            return clean_key(text) if column in self.clean_columns else text
        cell = values.Cell.from_column(column, self.spec.formats.get(column))
        return values.read(cell, kind, self.feed, self.zone if zoned else "UTC")

    def _key(self, cell: Cell) -> Sql:
        spec = self.spec
        own = [column for column in spec.key if column not in spec.scope]
        parts = [cell(column) for column in own] if spec.key else [self.content(cell, self._telling)]
        known = [t"NOT coalesce(starts_with(_problem, 'malformed:'), false)"]
        known += [t"{cell(column)} IS NOT NULL" for column in spec.scope]
        if own and (len(parts) > 1 or spec.scope or spec.extract == "append"):  # a lone null is null as it is
            known.append(any_of(t"{part} IS NOT NULL" for part in parts))
        parts += [t"_slot"] if spec.extract == "append" else [cell(column) for column in spec.scope]
        return t"CASE WHEN {all_of(known)} THEN {_one_value(parts)} END"

    def _reach(self, cell: Cell) -> Sql:
        if self.spec.extract == "append":
            return t"_slot"
        return _one_value([cell(column) for column in self.spec.scope]) if self.spec.scope else self._key(cell)

    def _blind_files(self) -> set[int]:
        """The files with a held row whose key is unknown, whether they added that row or carry it."""
        blind = t"""(
            SELECT row_id AS _row_id FROM crisp_ledger.hold
            WHERE {about(self.spec)} AND key_unknown AND decision IS NULL
              AND row_id NOT IN (SELECT row_id FROM crisp_ledger.hold WHERE decision = 'discard')
        )"""
        if self.spec.extract != "snapshot" or not self.engine.count(blind):
            return set()
        found: set[int] = set()
        for origin, droppers in self.engine.rows(t"""
            SELECT DISTINCT {archive.file_of(t"_row_id")}, list(DISTINCT _file_id ORDER BY _file_id)
            FROM {blind} LEFT JOIN {archive.dropped_rows(self.warehouse.home, self.files.values())} USING (_row_id)
            GROUP BY _row_id
        """):
            having = {origin}
            for file in self.files.values():
                if file.base_file_id in having and file.file_id not in droppers:
                    having.add(file.file_id)
            found |= having
        return found


def _named(column: str) -> Sql:
    return t"{column:name}"


def _one_value(parts: list[Sql]) -> Sql:
    if len(parts) == 1:
        return parts[0]
    return t"struct_pack({[t'{f"part_{number}":name} := {part}' for number, part in enumerate(parts)]})"


def _canonical(value: Sql, kind: DataType) -> Sql:
    if kind.kind == "decimal" and kind.scale:  # so that a wider scale gives the same digest
        return t"rtrim(rtrim(CAST({value} AS VARCHAR), '0'), '.')"
    return t"epoch_us({value})" if kind == TIMESTAMP else value


def silver_tables(warehouse: Warehouse, source: str | None = None) -> dict[str, SilverTable]:
    """By label."""
    return {table.label: SilverTable(warehouse, table) for table in warehouse.programme.tables(source)}

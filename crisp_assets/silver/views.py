"""The `silver` schema: each feed table's present rows, in the source's shape, with their file and line."""

import zlib
from collections import Counter
from contextlib import suppress

import duckdb

from crisp_assets.programme.feeds import Table
from crisp_assets.programme.programme import Programme
from crisp_assets.programme.rules import Split
from crisp_assets.silver import archive
from crisp_assets.silver.splits import children
from crisp_assets.silver.statements import standing, statements
from crisp_assets.silver.table import SilverTable, silver_tables
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.ledger import last_event
from crisp_assets.warehouse.sql import Sql, among


def refresh_views(warehouse: Warehouse, source: str) -> None:
    """A view lists its archive files, so it is made again when they, the rules or the programme's folder change."""
    engine = warehouse.engine
    made_from, names = _made_from(warehouse), _assign_view_names(warehouse.programme)
    for name in made_from.keys() - names.values():  # its table is gone, or its name has become ambiguous
        engine.run(t"DROP VIEW IF EXISTS silver.{name:name}")
    for silver in silver_tables(warehouse, source).values():
        inputs = f"{warehouse.release_id} {last_event(engine, silver.spec)} {_place(warehouse)}"
        if made_from.get(names[silver.spec.label]) != inputs:
            with engine.transaction():
                for name in _create_views(silver, "crisp"):
                    engine.run(t"COMMENT ON VIEW silver.{name:name} IS {inputs}")


def follow_move(warehouse: Warehouse) -> None:
    """If the programme has moved since the views were made, gives a reader its own, in `memory.silver`."""
    engine = warehouse.engine
    if any(not inputs.endswith(f" {_place(warehouse)}") for inputs in _made_from(warehouse).values()):
        engine.run(t"CREATE SCHEMA IF NOT EXISTS memory.silver")
        for silver in silver_tables(warehouse).values():
            # A damaged archive file fails only the queries that read its table.
            with suppress(duckdb.IOException, duckdb.InvalidInputException):
                _create_views(silver, "memory")


def _made_from(warehouse: Warehouse) -> dict[str, str]:
    ours = t"database_name = 'crisp' AND schema_name = 'silver' AND comment IS NOT NULL"
    return dict(warehouse.engine.rows(t"SELECT view_name, comment FROM duckdb_views() WHERE {ours}"))


def _place(warehouse: Warehouse) -> int:
    return zlib.crc32(bytes(warehouse.home.root))


def _assign_view_names(programme: Programme) -> dict[str, str]:
    """Maps each label, `feed.table` or `feed.table.rule_id`, to its view's name.

    The name has underscores for the dots, unless two labels would then share it.
    """
    labels = [label for table in programme.tables() for label in (table.label, *_get_splits(programme, table))]
    names = {label: label.lower().replace("-", "_").replace(".", "_") for label in labels}
    label_counts = Counter(names.values())
    return {label: name if label_counts[name] == 1 else label.lower() for label, name in names.items()}


def _get_splits(programme: Programme, table: Table) -> dict[str, Split]:
    """Returns the splits of `table` that run on silver, by label."""
    own = (s for s in programme.splits.values() if (s.feed, s.table, s.runs_on) == (table.feed, table.name, "silver"))
    return {f"{table.label}.{split.rule_id}": split for split in own}


def _create_views(silver: SilverTable, database: str) -> list[str]:
    names = _assign_view_names(silver.warehouse.programme)
    views = {names[label]: query for label, query in _views(silver).items()}
    for name, query in views.items():
        silver.engine.run(t"CREATE OR REPLACE VIEW {database:name}.silver.{name:name} AS {query}")
    return list(views)


def _views(silver: SilverTable) -> dict[str, Sql]:
    spec, programme = silver.spec, silver.warehouse.programme
    # What runs in the adaptor leaves silver as it landed.
    later = [check.rule_id for check in programme.checks if check.runs_on == "adaptor"]
    ignored = t"stage IN ('adaptor', 'conform') OR {among(t'rule_id', later)}"
    stated = statements(silver, silver.rows(), ignored, by_facts=False)  # adaptors would run in the reader's zone
    present = t"(FROM {standing(stated)} WHERE _until IS NULL AND NOT _deleted)"
    columns = t"{list(spec.columns):name}, _file, {archive.line_of(t'_row_id')} AS _line, _row_id"
    views = {spec.label: t"SELECT {columns} FROM {present}"}
    for label, split in _get_splits(programme, spec).items():
        parts = ["split_index", *(["split_value"] if split.unit == "list" else ["split_from", "split_to"])]
        rows = children(split, spec, present, silver.zone)
        views[label] = t"SELECT {columns}, {parts:name} FROM {rows} WHERE _split_problem IS NULL"
    return views

"""The storage format of Conform: one table per entity, the same in both immutability modes."""

from crisp_assets.errors import UsageError
from crisp_assets.programme.model import Entity
from crisp_assets.programme.types import DataType
from crisp_assets.warehouse.engine import LAKE, NEEDS_CRISP, Engine
from crisp_assets.warehouse.sql import Sql, trusted

ASSERTION, TOMBSTONE = "ASSERTION", "TOMBSTONE_CLOSE"
BEFORE_TIME, AFTER_TIME = t"TIMESTAMPTZ '-infinity'", t"TIMESTAMPTZ 'infinity'"

EXTENSIONS = {
    "source_feed_code": "VARCHAR",
    "source_table": "VARCHAR",
    "adaptor": "SMALLINT",  # its place among the source's adaptors for the entity, in the row's release
    "split_rule": "VARCHAR",
    "split_index": "BIGINT",
}
BASE_COLUMNS = {
    "assertion_id": "BIGINT",
    "record_kind": "VARCHAR",
    "supersedes_assertion_id": "BIGINT",
    "valid_from": "TIMESTAMPTZ",
    "valid_to": "TIMESTAMPTZ",
    "system_from": "TIMESTAMPTZ",
    "system_to": "TIMESTAMPTZ",
    "warehouse_from": "TIMESTAMPTZ",
    "warehouse_to": "TIMESTAMPTZ",
    "source_system": "VARCHAR",
    "extensions": f"STRUCT({', '.join(f'{name} {kind}' for name, kind in EXTENSIONS.items())})",
    "source_extract_id": "INTEGER",
    "source_row_id": "BIGINT",
    "load_id": "INTEGER",
    "release_id": "INTEGER",
}


def conform_table(entity: str) -> Sql:
    return t"sp_core_conform.{entity:name}"


def conform_tables(engine: Engine) -> list[str]:
    return engine.column(t"SELECT table_name FROM information_schema.tables WHERE table_schema = 'sp_core_conform'")


def written_table(engine: Engine, entity: str) -> Sql:
    """Where the rows that `conform_table` gives are put."""
    return t"{LAKE:name}.{entity:name}" if engine.appends_only else conform_table(entity)


def show_lake_table(engine: Engine, entity: str) -> None:
    rows = t"FROM {written_table(engine, entity)} WHERE {NEEDS_CRISP:name}()"
    engine.run(t"CREATE OR REPLACE VIEW {conform_table(entity)} AS {rows}")


def fact_key(entity: Entity) -> Sql:
    """The key of a row of this entity, as one value."""
    return packed(entity.key_columns)


def packed(columns: list[str]) -> Sql:
    """Several columns as one value that joins and groups. A null part equals a null part."""
    return t"{columns[0]:name}" if len(columns) == 1 else t"struct_pack({[t'{c:name} := {c:name}' for c in columns]})"


def overlap(left: str, right: str, axis: str = "valid") -> Sql:
    start, end = f"{axis}_from", f"{axis}_to"
    return t"""(coalesce({left:name}.{start:name}, {BEFORE_TIME}) < coalesce({right:name}.{end:name}, {AFTER_TIME})
        AND coalesce({right:name}.{start:name}, {BEFORE_TIME}) < coalesce({left:name}.{end:name}, {AFTER_TIME}))"""


def fit_table(engine: Engine, entity: Entity) -> None:
    """Makes the entity's table, or gives it new and wider columns. A column is never dropped or narrowed."""
    table = written_table(engine, entity.name)
    base = [t"{name:name} {trusted(kind)}" for name, kind in BASE_COLUMNS.items()]
    own = [t"{name:name} {kind}" for name, kind in entity.stored.items()]
    engine.run(t"CREATE TABLE IF NOT EXISTS {table} ({base}, {own})")
    present = engine.types(t"FROM {table}")
    for name, wanted in entity.stored.items():
        if name not in present:
            engine.run(t"ALTER TABLE {table} ADD COLUMN {name:name} {wanted}")
            continue
        stored = data_type(present[name])
        if stored == wanted:
            continue
        if stored and _holds(stored, wanted):  # a rollback: reads cast the wider column to the model's type
            continue
        if not (stored and _holds(wanted, stored)) and engine.count(t"{table} WHERE {name:name} IS NOT NULL"):
            raise UsageError(
                f"model.yaml: {entity.name}.{name} is stored as {stored}, and {wanted} cannot hold those values "
                "unchanged. Add a column of the new type under a new name, and remove this one."
            )
        engine.run(t"ALTER TABLE {table} ALTER COLUMN {name:name} TYPE {wanted}")
    if engine.appends_only:
        show_lake_table(engine, entity.name)


def data_type(engine_type: str) -> DataType | None:
    """The model's type for one of the engine's, if it has one."""
    names = {"VARCHAR": "text", "BIGINT": "integer", "TIMESTAMP WITH TIME ZONE": "timestamp", "TIMESTAMP": ""}
    try:
        return DataType.parse(names.get(engine_type, "" if engine_type == "INTEGER" else engine_type))
    except ValueError:
        return None


def _holds(wide: DataType, narrow: DataType) -> bool:
    if narrow.kind == "integer":
        narrow = DataType("decimal", 19, 0)
    whole_digits = wide.precision - wide.scale >= narrow.precision - narrow.scale
    return wide.kind == narrow.kind == "decimal" and wide.scale >= narrow.scale and whole_digits

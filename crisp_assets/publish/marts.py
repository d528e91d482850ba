"""Marts as views in the `publish` schema, and as files in `warehouse/publish`."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC
from pathlib import Path

import duckdb

from crisp_assets.errors import users_query
from crisp_assets.programme.programme import Mart, Programme
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.files import literal_path, replacing
from crisp_assets.warehouse.sql import Sql, trusted


def create_marts(engine: Engine, programme: Programme, database: str) -> None:
    engine.run(t"DROP SCHEMA IF EXISTS {database:name}.publish CASCADE; CREATE SCHEMA {database:name}.publish")
    for mart in programme.marts.values():
        create_mart(engine, mart, database)


def create_mart(engine: Engine, mart: Mart, database: str) -> None:
    engine.run(t"CREATE VIEW {database:name}.publish.{mart.name:name} AS {trusted(mart.sql)}\n")


def entities_behind(programme: Programme, mart: Mart) -> set[str]:
    return set(mart.entities).union(*(entities_behind(programme, programme.marts[name]) for name in mart.marts))


def find_upstream_marts(programme: Programme, name: str) -> set[str]:
    """Return `name` and the marts that it reads, directly or indirectly."""
    return {name}.union(*(find_upstream_marts(programme, upstream) for upstream in programme.marts[name].marts))


def axes_behind(programme: Programme, mart: Mart) -> set[str]:
    """With these instants a mart may move though its entities do not."""
    return set(mart.axes).union(*(axes_behind(programme, programme.marts[name]) for name in mart.marts))


def publish_mart(warehouse: Warehouse, name: str) -> tuple[Path, int, bool]:
    """The mart's file, its number of rows, and whether it had to be written."""
    programme = warehouse.programme
    path = warehouse.home.folder("publish") / f"{name}.parquet"
    entities = entities_behind(programme, programme.marts[name])
    inputs = [warehouse.release_id, ledger.last_load(warehouse.engine, entities)]
    if entities & programme.identity.keys():
        inputs.append(warehouse.engine.count(t"sp_core_identity.run"))
    for axis in sorted(axes_behind(programme, programme.marts[name])):
        inputs.append(warehouse.engine.value(t"SELECT epoch_us({axis:name}) FROM span.as_of"))
    with users_query(f"marts/{name}.sql"):
        return path, *publish(warehouse, path, lambda: t"FROM publish.{name:name}", inputs)


def publish(warehouse: Warehouse, path: Path, query: Callable[[], Sql], inputs: object) -> tuple[int, bool]:
    """Swaps the query's result into the file, unless the file was made from these same inputs."""
    engine, fingerprint = warehouse.engine, json.dumps(inputs)
    written = _recorded(engine, path).get("crisp_inputs") != fingerprint
    if written:
        rows = query()
        engine.use_zone(warehouse.programme.model.timezone)
        system_at, warehouse_at = engine.rows(t"SELECT system_at, warehouse_at FROM span.as_of")[0]
        metadata = {
            "crisp_release": str(warehouse.release_id),
            "crisp_system_at": system_at.astimezone(UTC).isoformat() if system_at else "",
            "crisp_warehouse_at": warehouse_at.astimezone(UTC).isoformat(),
            "crisp_inputs": fingerprint,
        }
        with replacing(path) as draft:
            write_parquet(engine, rows, draft, metadata)
    with suppress(OSError):  # another account may own the file, and some file systems have no modes
        path.chmod(0o600 | warehouse.home.warehouse.stat().st_mode & 0o040)  # a group, only if it shares the warehouse
    return engine.count(t"parquet_scan({literal_path(path)}, hive_partitioning = false)"), written


def write_parquet(engine: Engine, query: Sql, path: Path, metadata: Mapping[str, str]) -> None:
    # Parquet has no 128-bit integer, and DuckDB would write a sum of integers as a float.
    columns = [
        t"CAST({name:name} AS DECIMAL(38,0)) AS {name:name}" if kind.endswith("HUGEINT") else t"{name:name}"
        for name, kind in engine.types(t"FROM ({query})").items()
    ]
    pairs = [t"{name:name}: {value}" for name, value in metadata.items()]
    options = t", KV_METADATA {{{pairs}}}" if pairs else t""
    engine.run(t"SET preserve_insertion_order = true")
    engine.copy(t"SELECT {columns} FROM ({query})", path, t"FORMAT parquet, USE_TMP_FILE false {options}")
    engine.run(t"SET preserve_insertion_order = false")


def remove_unreleased(warehouse: Warehouse) -> None:
    for path in warehouse.home.folder("publish").glob("*.parquet"):
        if path.stem not in warehouse.programme.marts:
            path.unlink()


def _recorded(engine: Engine, path: Path) -> dict[str, str]:
    try:
        return dict(engine.rows(t"SELECT decode(key), decode(value) FROM parquet_kv_metadata({literal_path(path)})"))
    except duckdb.Error:  # missing or damaged, and it is only a projection
        return {}

"""Money that has no value in the reporting currency: a mart's row with an amount `x` and a null `x_reporting`."""

from collections.abc import Callable, Collection

from crisp_assets.errors import users_query
from crisp_assets.publish.measures import REPORTING_SUFFIX
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.engine import is_number
from crisp_assets.warehouse.sql import Sql

UNCONVERTED = "unconverted"


def find_unconverted(warehouse: Warehouse, mart_names: Collection[str], read_mart: Callable[[str], Sql]) -> list[Sql]:
    """Return temporary tables of reconciliation lines for `mart_names`. `read_mart` gives a mart's rows.

    Only the first mart that has such a pair of columns is read, since those that depend on it repeat its money.
    """
    engine, tables, covered = warehouse.engine, [], set[str]()
    engine.use_zone(warehouse.programme.model.timezone)
    for mart in (mart for mart in warehouse.programme.marts.values() if mart.name in mart_names):
        if mart.marts & covered:
            covered.add(mart.name)
            continue
        types = engine.types(t"FROM publish.{mart.name:name}")
        source, currency = (t"{name:name}" if name in types else t"NULL" for name in ("source_system", "currency"))
        for amount in (name for name, kind in types.items() if is_number(kind) and name + REPORTING_SUFFIX in types):
            covered.add(mart.name)
            converted = amount + REPORTING_SUFFIX
            query = t"""
                SELECT CAST({source} AS VARCHAR) AS source_system, {mart.name} AS entity,
                    CAST({currency} AS VARCHAR) AS currency, {UNCONVERTED} AS line, {converted} AS detail,
                    count(*) AS rows, TRY_CAST(sum({amount:name}) AS DECIMAL(38,9)) AS amount
                FROM {read_mart(mart.name)} WHERE {amount:name} IS NOT NULL AND {converted:name} IS NULL
                GROUP BY 1, 3
            """
            with users_query(f"marts/{mart.name}.sql"):
                tables.append(engine.temp("unconverted", query))
    return tables

"""Reading a programme from Python."""

from datetime import date
from pathlib import Path

import pandas as pd
import pyarrow as pa

from crisp_assets.errors import users_sql
from crisp_assets.publish.query import as_it_was, asked, resolve_as_of
from crisp_assets.warehouse.database import read_warehouse
from crisp_assets.warehouse.home import Home

type Time = str | date | None

# Left to itself, pandas would turn whole numbers into floats to make room for a null.
_NULLABLE = {pa.bool_(): pd.BooleanDtype()} | {
    pa.type_for_alias(f"{kind}{bits}".lower()): pd.api.types.pandas_dtype(f"{kind}{bits}")
    for kind in ("Int", "UInt")
    for bits in (8, 16, 32, 64)
}


class Reader:
    """It has the warehouse open only during a query, so a notebook holds up no load."""

    def __init__(self, path: str | Path | None = None) -> None:
        self._home = Home.find(path)

    def __repr__(self) -> str:
        return f"crisp_assets.open({str(self._home.root)!r})"

    def query(
        self,
        name: str | None = None,
        *,
        sql: str | None = None,
        where: str | None = None,
        valid_at: Time = None,
        system_at: Time = None,
        warehouse_at: Time = None,
    ) -> pd.DataFrame:
        """An entity, a mart or `sql`, as `crisp query` gives it. Decimals are `Decimal`s, and instants are in UTC.

        A time is a date, a datetime or ISO text, by default in the model's zone. `warehouse_at` may be a mark.
        """
        times = (None if time is None else str(time) for time in (valid_at, system_at, warehouse_at))
        with users_sql(), read_warehouse(self._home) as latest:
            warehouse = as_it_was(latest, resolve_as_of(latest, *times))
            warehouse.engine.run(t"SET preserve_insertion_order = true")
            table = warehouse.engine.batches(asked(warehouse, name, sql, where)).read_all()
        frame: pd.DataFrame = table.to_pandas(types_mapper=_NULLABLE.get)
        for column in frame.select_dtypes("datetimetz"):
            frame[column] = frame[column].dt.tz_convert("UTC")
        return frame

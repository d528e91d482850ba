"""Moving a programme from DuckDB to Spark."""

from crisp_assets.errors import UsageError
from crisp_assets.governance.binding import check_bindings
from crisp_assets.programme.operations import OperationsFile
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.choice import move_to_lake
from crisp_assets.warehouse.database import connect, read_warehouse
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.locks import sole_turn


def migrate(home: Home) -> dict[str, int]:
    """Returns how many rows each entity has."""
    if not OperationsFile.read(home.root).spark():
        raise UsageError("Name the engine in operations.yaml first, as in `engine: {kind: spark, remote: sc://…}`.")
    with sole_turn(home):
        with read_warehouse(home) as warehouse:
            if ledger.is_lake(warehouse.engine):
                raise UsageError("The history is in Delta already.")
        check_bindings(home, warehouse.programme)
        with connect(home, migrating=True) as engine:
            return move_to_lake(engine)

"""Removing the work files that a killed process, or a release, left behind."""

import shutil

from crisp_assets.conform import pending
from crisp_assets.operations.board import board_of, read_board, save_board
from crisp_assets.publish.marts import remove_unreleased
from crisp_assets.silver.file_ids import claimed
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.releases import release_folder


def tidy(warehouse: Warehouse) -> None:
    """The warehouse is open, so nobody else is writing any of these, but for an archive whose id is claimed."""
    home, sources = warehouse.home, warehouse.programme.sources
    archived = set(warehouse.engine.rows(t"SELECT feed, table_name, CAST(file_id AS VARCHAR) FROM crisp_ledger.file"))
    # An archive file with a later id than the ledger knows is kept: the database may be older than the archive.
    last = max((int(file_id) for *_, file_id in archived), default=0)
    being_read = claimed(warehouse)
    for path in (home.warehouse / "archive").glob("*/*/*.parquet"):
        file_id = path.name.split(".")[0]
        known = not file_id.isdigit() or (*path.parts[-3:-1], file_id) in archived or int(file_id) in being_read
        if not known and int(file_id) <= last:
            path.unlink()
    for source in {path.name.split(".")[0] for path in home.folder("work").glob("*.pending*")} - set(sources):
        pending.discard(warehouse, source)
    stale = [
        *(path for path in home.folder("publish", "sources").glob("*.parquet") if path.stem not in sources),
        *home.folder("publish").rglob(".*.partial"),
    ]
    for path in stale:
        path.unlink()
    remove_unreleased(warehouse)
    shutil.rmtree(release_folder(home, warehouse.release_id + 1), ignore_errors=True)  # never committed
    if any(" " not in name and name not in sources for name in read_board(home).subjects):
        with board_of(home) as board:
            board.subjects = {name: s for name, s in board.subjects.items() if " " in name or name in sources}
            save_board(home, board)

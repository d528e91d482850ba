"""Writing a file to the archive, in one pass that keeps only the rows which its base lacks."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from crisp_assets.silver import row_lists
from crisp_assets.silver.archive import LINE_BITS, added_path, archive_digest, dropped_path
from crisp_assets.silver.extracts import File, Files
from crisp_assets.silver.file_ids import claiming
from crisp_assets.silver.readers import Rows
from crisp_assets.silver.readers.arrays import as_numpy, booleans, integers
from crisp_assets.silver.readers.known import KnownRows, Words, row_digests
from crisp_assets.silver.recognition import read_under
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.files import flush
from crisp_assets.warehouse.home import Home

type Opener = Callable[[KnownRows | None], AbstractContextManager[Rows]]
_GROUP_ROWS = 100_000


def write_archive(
    warehouse: Warehouse, files: Files, file: File, opener: Opener, base: File | None, shared: bool
) -> File:
    """Archives the rows and returns the file with its counts. `shared` says that a later file may use it as a base."""
    # A row whose hold has closed is judged afresh if it comes again, so it must not be recognised.
    closed = warehouse.engine.column(
        t"SELECT row_id FROM crisp_ledger.hold WHERE decision IS NULL AND standing <> 'open'"
    )
    work = partial(_archive, warehouse.home, files, file, opener, base, shared, closed)
    with claiming(warehouse, file), warehouse.engine.sharing():
        file, weighed = warehouse.engine.near_the_rows(work)
    return replace(file, read_under=read_under(warehouse, file, file.columns or [], weighed))


def _archive(
    home: Home,
    files: Files,
    file: File,
    opener: Opener,
    base: File | None,
    shared: bool,
    closed: list[int],
    engine: Engine,
) -> tuple[File, bool]:
    path = added_path(home, file)
    path.parent.mkdir(parents=True, exist_ok=True)
    listed = row_lists.of(engine, home, files, base)
    known, row_ids = _known_rows(listed, closed), listed[2].view(np.int64)
    with opener(known if shared else None) as rows:
        added = _write_new(path, file, rows, known if shared else None)
    flush(path)
    carried = int(known.claimed.sum())
    dropped = np.sort(row_ids[~known.claimed]) if carried else row_ids[:0]
    if len(dropped):
        file_ids = integers(np.full(len(dropped), file.file_id)).cast(pa.int32())
        table = pa.Table.from_arrays([file_ids, integers(dropped)], ["_file_id", "_row_id"])
        pq.write_table(table, dropped_path(home, file), compression="zstd", use_dictionary=["_file_id"])
        flush(dropped_path(home, file))
    file = replace(
        file,
        note="; ".join(rows.notes),
        columns=rows.columns,
        marks=sorted(rows.marks),
        discrepancy=rows.discrepancy,
        digested=shared,
        base_file_id=base.file_id if base and carried else None,
        rows_read=added + carried + rows.footer,
        rows_footer=rows.footer,
        rows_carried=carried,
        rows_added=added,
        rows_dropped=len(dropped),
    )
    file = replace(file, archive_sha256=archive_digest(home, file))
    if shared:
        row_lists.keep(engine, home, files, file, base, listed, known.claimed)
    return file, rows.weighed


def _known_rows(listed: Words, closed: list[int]) -> KnownRows:
    if closed:
        listed[1][np.isin(listed[2], np.array(closed, np.uint64))] = 0
    return KnownRows(listed[0], listed[1])


def _write_new(path: Path, file: File, rows: Rows, known: KnownRows | None) -> int:
    """Writes the rows that are not known, and returns their number."""
    columns = sorted(rows.columns)
    texts = ["_problem", "_plain", *columns]
    schema = pa.schema(
        [("_row_id", pa.int64()), ("_digest_high", pa.uint64()), ("_digest_low", pa.uint64())]
        + [(name, pa.string()) for name in texts]
    )
    with (
        pq.ParquetWriter(
            path,
            schema,
            compression="lz4",
            use_dictionary=texts,
            dictionary_pagesize_limit=1 << 16,
            column_encoding={"_row_id": "DELTA_BINARY_PACKED"},
            write_statistics=["_row_id", "_problem"],
        ) as writer,
        ThreadPoolExecutor(1) as background,
    ):
        kept: list[pa.RecordBatch] = []
        busy: Future[None] = background.submit(lambda: None)
        for batch in rows.batches:
            digests = [pa.nulls(len(batch), pa.uint64())] * 2
            new = np.ones(len(batch), bool)
            if known is not None:
                words = row_digests(batch, columns)
                new[known.claim(words)] = False
                digests = [integers(half.view(np.int64)).view(pa.uint64()) for half in words.T]
            ids = integers(as_numpy(batch["_line"]) + (file.file_id << LINE_BITS))
            whole = pa.RecordBatch.from_arrays([ids, *digests, *(batch[name] for name in texts)], schema=schema)
            kept.append(whole if new.all() else whole.filter(booleans(new)))
            if sum(map(len, kept)) >= _GROUP_ROWS:
                # The next batch is parsed while these are written.
                busy.result()
                busy = background.submit(writer.write_table, pa.Table.from_batches(kept, schema))
                kept = []
        busy.result()
        writer.write_table(pa.Table.from_batches(kept, schema))
    return int(pq.read_metadata(path).num_rows)

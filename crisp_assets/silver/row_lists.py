"""The digests and ids of a file's rows, as three lines of words.

Working them out means reading every file of its lineage, so those of the latest snapshot are kept as a work file.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128

from crisp_assets.errors import CrispError
from crisp_assets.silver.archive import added_path, rows_of, scan
from crisp_assets.silver.extracts import File, Files
from crisp_assets.silver.readers.arrays import Mask, as_numpy
from crisp_assets.silver.readers.known import Words
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.sql import Sql

FEWEST_ROWS = 50_000


def of(engine: Engine, home: Home, files: Files, file: File | None) -> Words:
    if file is None:
        return np.empty((3, 0), np.uint64)
    count = file.rows_added + file.rows_carried
    for path in _folder(home, file).glob(f"{file.file_id}.*"):
        words = np.fromfile(path, np.uint64)
        if path.name == _name(file, words):
            return words.reshape(3, count)
    return _read(engine, file, rows_of(home, files, file.file_id), count)


def keep(
    engine: Engine, home: Home, files: Files, file: File, base: File | None, of_base: Words, carried: Mask
) -> None:
    """It takes the place of the lists of its base and of earlier snapshots."""
    if file.rows_added + file.rows_carried < FEWEST_ROWS:
        return
    folder = _folder(home, file)
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / "draft"
    for path in list(folder.iterdir()):
        old = files.get(int(number)) if (number := path.name.split(".")[0]).isdigit() else None
        if old is None or old is base or (base and old.stated_time < base.stated_time):
            path.replace(draft)  # writing over pages that the system has is quicker than asking for others
    added = _read(engine, file, scan([added_path(home, file)]), file.rows_added)
    digest = xxh3_128(_tag(file))
    draft.touch()
    with draft.open("r+b") as output:
        for old_words, new_words in zip(of_base, added, strict=True):
            for words in (old_words[carried], new_words):
                digest.update(words.data)
                output.write(words.data)
        output.truncate()
    draft.replace(folder / f"{file.file_id}.{digest.hexdigest()}")


def _folder(home: Home, file: File) -> Path:
    return home.folder("work") / "rows" / file.feed / file.table_name


def _tag(file: File) -> bytes:
    return f"{file.base_file_id} {file.archive_sha256}".encode()


def _name(file: File, words: Words) -> str:
    """A list that a crash cut short, or that is of another file with this id, does not have its own name."""
    digest = xxh3_128(_tag(file))
    digest.update(words.data)
    return f"{file.file_id}.{digest.hexdigest()}"


def _read(engine: Engine, file: File, rows: Sql, count: int) -> Words:
    words, filled = np.empty((3, count), np.uint64), 0
    for batch in engine.batches(t"SELECT _digest_high, _digest_low, _row_id FROM {rows}"):
        if (filled := filled + len(batch)) <= count:
            for target, column in zip(words, batch.columns, strict=True):
                target[filled - len(batch) : filled] = as_numpy(column.view(pa.int64())).view(np.uint64)
    if filled != count:
        raise CrispError(f"The archive of F{file.file_id} does not have the rows that it had. Run `crisp verify`.")
    return words

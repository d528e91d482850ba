"""JSON Lines: one object a line.

Python's parser is used because DuckDB's and Arrow's pass a decimal through a float, which drops digits.
"""

import json
import re
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import chain, repeat
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crisp_assets.errors import RefusedFile
from crisp_assets.programme.feeds import Table
from crisp_assets.programme.names import name_header
from crisp_assets.silver.marks import MALFORMED, NO_HEADER
from crisp_assets.silver.readers import headers, limits, text
from crisp_assets.silver.readers.arrays import (
    as_numpy,
    blank_to_null,
    booleans,
    integers,
    no_strings,
    string,
    strings,
)
from crisp_assets.silver.readers.rows import Rows, batch_of
from crisp_assets.silver.readers.typed import plain_list, plain_numbers

_ADVICE = "Save the file as JSON Lines, with one object on each line and no commas between them"
# Its last object would pass for a row. Its first line opens an array, or ends where more must follow.
_DOCUMENT = re.compile(rb"\s*+(?:\[|[^\r\n]*[\[{,][ \t]*[\r\n])")
_NOT_AN_OBJECT = f"{MALFORMED}the line is not one JSON object, so it may be cut short"
_NAME_TWICE = f"{MALFORMED}the line gives one name twice"
_TOO_DEEP = f"{MALFORMED}the line nests values over {limits.JSON_DEPTH} levels deep, which is the limit"
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*+"')


class _Number(str):
    """A number, as it was written."""


class _NameTwice(ValueError):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise _NameTwice
    return fields


_DECODER = json.JSONDecoder(
    parse_float=_Number, parse_int=_Number, parse_constant=_Number, object_pairs_hook=_object, strict=False
)


@contextmanager
def open_json_lines(path: Path, table: Table) -> Iterator[Rows]:
    # A name can first appear on the last line, so parsed blocks wait on disk until all the columns are known.
    with tempfile.TemporaryFile() as spool, closing(text.blocks(path, table.layout.encoding)) as blocks:
        names: dict[str, str] = {}  # the first spelling of each column
        line, count, first_problem = 1, 0, None
        for block in blocks:
            if line == 1 and b"\0" in block[:2]:
                raise RefusedFile(f"line 1 has NUL bytes, as UTF-16 does. {text.SET_ENCODING}")
            if line == 1 and _DOCUMENT.match(block):
                raise RefusedFile(f"the file is one JSON array or document. {_ADVICE}")
            lines = block.splitlines()
            batch = _parse(lines, line, names)
            with pa.ipc.new_stream(spool, batch.schema) as writer:
                writer.write_batch(batch)
            line, count = line + len(lines), count + 1
            first_problem = first_problem or next(iter(batch["_problem"].drop_null()[:1].to_pylist()), None)
            headers.check_width(len(names))
        if first_problem and not names:
            raise RefusedFile(
                f"no line is a JSON object that can be read: {first_problem.removeprefix(MALFORMED)}. {_ADVICE}"
            )
        header = headers.read_header(list(names.values()), table) if names else headers.empty_header(table)
        spool.seek(0)
        yield Rows(
            header.columns, _aligned(spool, count, header.columns), header.notes, marks=set() if names else {NO_HEADER}
        )


def _parse(lines: list[bytes], first_line: int, names: dict[str, str]) -> pa.RecordBatch:
    """A block's rows, with a text and a number flag for each of the `names` so far, to which it adds."""
    places = [place for place, line in enumerate(lines) if line and not line.isspace()]
    parsed = [_decode(lines[place]) for place in places]
    objects = [each if isinstance(each, dict) else {} for each in parsed]
    problems = strings([each if isinstance(each, str) else None for each in parsed])
    keys = list(dict.fromkeys(chain.from_iterable(objects)))
    headers.check_width(len(keys))
    columns: dict[str, tuple[pa.Array, pa.Array]] = {}
    earlier = list(names.values())
    named = headers.name_cells([*earlier, *keys], set(map(name_header, keys)))[len(earlier) :]
    for key, name in zip(keys, named, strict=True):
        names.setdefault(name or key, key)
        texts, numeric = _column(list(map(dict.get, objects, repeat(key))))
        if other := columns.get(name or key):  # `PolicyNo` on some lines and `policy_no` on others
            twice = pc.and_(texts.is_valid(), other[0].is_valid())
            problems = pc.if_else(twice, string(f"{_NAME_TWICE}: {names[name or key]} and {key}"), problems)
            texts, numeric = pc.coalesce(other[0], texts), pc.or_(other[1], numeric)
        columns[name or key] = texts, numeric
    raw = no_strings(len(places))
    if problems.null_count < len(problems):
        raw = pc.if_else(problems.is_valid(), strings([lines[place].decode() for place in places]), raw)
    arrays = {"_line": integers(np.array(places) + first_line), "_problem": problems, "raw": raw}
    for place, name in enumerate(names):
        if name in columns:
            arrays[f"text {place}"], arrays[f"numeric {place}"] = columns[name]
    return pa.RecordBatch.from_arrays(list(arrays.values()), list(arrays))


def _decode(line: bytes) -> dict[str, Any] | str:
    """The line's object, or why it has none."""
    if len(line) > limits.JSON_DEPTH and line.count(b"[") + line.count(b"{") > limits.JSON_DEPTH and _is_too_deep(line):
        return _TOO_DEEP
    try:
        value = _DECODER.decode(line.decode().removeprefix("\ufeff"))
    except _NameTwice:
        return _NAME_TWICE
    except ValueError:
        return _NOT_AN_OBJECT
    return value if isinstance(value, dict) else _NOT_AN_OBJECT


def _is_too_deep(line: bytes) -> bool:
    characters = np.frombuffer(_STRING.sub(b"", line), np.uint8)
    steps = np.isin(characters, list(b"[{")).astype(np.int32) - np.isin(characters, list(b"]}"))
    return bool(steps.cumsum().max(initial=0) > limits.JSON_DEPTH)


def _column(values: list[Any]) -> tuple[pa.Array, pa.Array]:
    kinds = set(map(type, values))
    numeric = np.full(len(values), kinds == {_Number})
    if _Number in kinds and len(kinds) > 1:
        numeric = np.fromiter(map(isinstance, values, repeat(_Number)), np.bool_)
    if not kinds <= {str, _Number, type(None)}:
        values = [value if value is None or isinstance(value, str) else _as_json(value) for value in values]
    return blank_to_null(plain_numbers(strings(values), numeric)), booleans(numeric)


def _as_json(value: Any) -> str:
    match value:
        case _Number():
            return value
        case bool():
            return "true" if value else "false"
        case list():
            return f"[{','.join(map(_as_json, value))}]"
        case dict():
            return f"{{{','.join(f'{_as_json(key)}:{_as_json(item)}' for key, item in value.items())}}}"
    return json.dumps(value, ensure_ascii=False)


def _aligned(spool: IO[bytes], count: int, columns: list[str]) -> Generator[pa.RecordBatch]:
    for _ in range(count):
        (batch,) = pa.ipc.open_stream(spool)
        if not len(batch):
            continue
        cells, numeric = [no_strings(len(batch))] * len(columns), {}
        for place, column in enumerate(columns):
            if f"text {place}" in batch.schema.names:
                cells[place], numeric[column] = batch[f"text {place}"], as_numpy(batch[f"numeric {place}"]) > 0
        if (broken := batch["_problem"].is_valid()).true_count:
            cells = [
                pc.if_else(broken, string(None) if place else batch["raw"], each) for place, each in enumerate(cells)
            ]
        yield batch_of(columns, cells, as_numpy(batch["_line"]), batch["_problem"], plain_list(numeric, len(batch)))

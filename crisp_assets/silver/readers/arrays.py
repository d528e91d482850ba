"""Arrow arrays built from buffers, and viewed through them.

`pa.array`, `pa.scalar`, `to_numpy` and a Python value passed to a compute function all import pandas, which takes
longer than reading most files.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

type Integers = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]


def strings(values: Sequence[str | None]) -> pa.Array:
    """None and the empty string both become null."""
    texts = [value or "" for value in values]
    data = "".join(texts).encode(errors="replace")
    sized = texts if data.isascii() else [text.encode(errors="replace") for text in texts]
    lengths = np.fromiter(map(len, sized), np.int32, len(texts))
    return slices(data, np.concatenate([[0], np.cumsum(lengths)]), lengths > 0)


def string(value: str | None) -> pa.Scalar:
    return (strings([None]) if value is None else slices(data := value.encode(), np.array([0, len(data)])))[0]


def slices(data: bytes, bounds: Integers, valid: Mask | None = None) -> pa.Array:
    """The strings that lie between consecutive `bounds` of UTF-8 `data`, without a copy."""
    bitmap = None if valid is None else _bits(valid)
    return pa.StringArray.from_buffers(
        len(bounds) - 1, pa.py_buffer(bounds.astype(np.int32)), pa.py_buffer(data), bitmap
    )


def integers(values: Integers) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(values), [None, pa.py_buffer(np.ascontiguousarray(values, np.int64))])


def booleans(mask: Mask) -> pa.Array:
    return pa.Array.from_buffers(pa.bool_(), len(mask), [None, _bits(mask)])


def no_strings(length: int) -> pa.Array:
    return pa.nulls(length, pa.string())


def as_numpy(array: pa.Array) -> Integers:
    """Integers or booleans, with 0 for null."""
    filled = pc.coalesce(array.cast(pa.int64()), integers(np.zeros(1, np.int64))[0])
    return np.frombuffer(filled.buffers()[1], np.int64, len(filled), filled.offset * 8)


def as_mask(condition: pa.Array) -> Mask:
    """False for null."""
    if not condition.true_count:
        return np.zeros(len(condition), np.bool_)
    filled = pc.and_kleene(condition, condition.is_valid()) if condition.null_count else condition
    bits = np.unpackbits(np.frombuffer(filled.buffers()[1], np.uint8), bitorder="little")
    return bits[filled.offset : filled.offset + len(filled)].view(np.bool_)


def where(condition: pa.Array) -> Integers:
    return as_numpy(pc.indices_nonzero(condition))


def offsets(texts: pa.Array) -> Integers:
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, texts.offset * 4)


def content(texts: pa.Array) -> pa.Buffer:
    """The bytes of all the strings, end to end."""
    bounds = offsets(texts)
    return (texts.buffers()[2] or pa.py_buffer(b""))[int(bounds[0]) : int(bounds[-1])]


def blank_to_null(texts: pa.Array) -> pa.Array:
    """Only a string that starts with a space, a control or a byte outside ASCII can be blank, and few do."""
    if texts.null_count == len(texts):
        return texts
    data = np.frombuffer(content(texts), np.int8)
    bounds = offsets(texts)
    empty = np.count_nonzero(bounds[1:] == bounds[:-1]) != texts.null_count or not len(data)
    if not empty and (data.min() > 32 or data.take(bounds[:-1] - bounds[0], mode="clip").min() > 32):
        return texts
    blank = pc.or_(pc.utf8_is_space(texts), pc.equal(texts, string("")))
    return pc.if_else(blank, string(None), texts) if blank.true_count else texts


def _bits(mask: Mask) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))

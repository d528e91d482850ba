"""Recognising the rows that an earlier file had, by a 128-bit digest of each.

A digest only saves work. A row that is not recognised is archived again, and then found to change nothing.
"""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from crisp_assets.silver.readers.arrays import Integers, Mask, string, where

type Words = NDArray[np.uint64]
DIGEST = pa.binary(16)
_PART = 1 << 16


def digests(texts: bytes | list[bytes], layout: object, interpreters: Executor | None = None) -> Words:
    """Two words for each text, or each line of one. The same text under another layout has another digest.

    Hashing holds its interpreter's lock, so other threads can only get on if it is left to other `interpreters`.
    """
    seed = xxh3_64_intdigest(repr(layout).encode())
    joined = interpreters.submit(_hashed, texts, seed).result() if interpreters else _hashed(texts, seed)
    return np.frombuffer(joined, np.uint64).reshape(-1, 2)


def _hashed(texts: bytes | list[bytes], seed: int) -> bytes:
    """It uses no global, so another interpreter can run it without this module, whose NumPy it could not import."""
    from io import BytesIO
    from itertools import repeat

    from xxhash import xxh3_128_digest

    joined = BytesIO()  # bytes.join would first keep them all in a list, which takes half as long again
    joined.writelines(map(xxh3_128_digest, BytesIO(texts) if isinstance(texts, bytes) else texts, repeat(seed)))
    return joined.getvalue()


def as_column(words: Words, valid: Mask) -> pa.Array:
    bitmap = pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(DIGEST, len(words), [bitmap, pa.py_buffer(words)])


def row_digests(batch: pa.RecordBatch, columns: list[str]) -> Words:
    """The reader's digest of a row's line, or else one of its cells. A problem is part of what a row is."""
    given = batch["_digest"]
    words = np.zeros((len(batch), 2), np.uint64)
    if given.null_count < len(batch):
        words[:] = np.frombuffer(given.buffers()[1], np.uint64, 2 * len(batch), 16 * given.offset).reshape(-1, 2)
    lacking = pc.or_(given.is_null(), batch["_problem"].is_valid())
    if lacking.true_count:
        rows = batch.filter(lacking) if lacking.false_count else batch
        # Unicode keeps U+FFFF out of text, so cells cannot run together.
        cells = [rows[name] for name in ("_problem", "_plain", *columns)]
        joined = pc.binary_join_element_wise(*cells, string("\uffff"), null_handling="replace")
        words[where(lacking)] = digests(joined.cast(pa.binary()).to_pylist(), columns)
    return words


@dataclass(frozen=True)
class Found:
    rows: Integers  # the places, in order, of the digests that are known
    originals: Integers  # for each, the known row

    def first(self, count: int) -> Found:
        return Found(self.rows[: max(count, 0)], self.originals[: max(count, 0)])


class KnownRows:
    """An earlier file's rows. Each can be claimed once, so a further copy of a row is a new row."""

    def __init__(self, high: Words, low: Words) -> None:
        # Sorting a digest with its row's number in the low bits is several times faster than argsort.
        self._mask = np.uint64((1 << max(len(high).bit_length(), 24)) - 1)
        self._index, self._low = self._numbered(high), low
        # Where the digests with each value of the leading bits start.
        bits = max(len(high).bit_length() - 1, 1)
        self._shift, self._starts = np.uint64(64 - bits), np.zeros((1 << bits) + 1, np.int32)
        for part in np.array_split(self._index, len(high) // _PART + 1):
            leading = (part >> self._shift).view(np.int64)
            counts = np.bincount(leading - (first := leading[:1].sum()))
            self._starts[first + 1 : first + 1 + len(counts)] += counts
        np.cumsum(self._starts, out=self._starts)
        self._copies_claimed = np.zeros(len(high) + 1, np.int32)
        self.claimed = np.zeros(len(high), bool)

    def __len__(self) -> int:
        return len(self.claimed)

    def find_sole(self, words: Words) -> Found:
        """The known rows that have no twin. It pays no heed to claims, so threads can look ahead."""
        return self._find(words, sole=True)

    def claim_sole(self, found: Found) -> bool:
        """All of them, or none if one has been claimed."""
        if self.claimed[found.originals].any():
            return False
        self.claimed[found.originals] = True
        return True

    def claim(self, words: Words) -> Integers:
        """The places of the rows that it could claim. The nth copy of a row takes the nth known one."""
        found = self._find(words, sole=False)
        self.claimed[found.originals] = True
        return found.rows

    def _find(self, words: Words, sole: bool) -> Found:
        if not len(self) or not 0 < len(words) <= self._mask:
            return Found(np.arange(0), np.arange(0))
        wanted = self._numbered(words[:, 0])
        order = (wanted & self._mask).astype(np.intp)
        wanted &= ~self._mask
        run = self._search(wanted)
        opens = np.append(True, wanted[1:] != wanted[:-1])
        if sole:
            place = run
            fits = opens & ((self._index.take(run + 1, mode="clip") ^ wanted) > self._mask)
        else:
            numbers = np.arange(len(wanted))
            place = run + self._copies_claimed[run] + numbers - np.maximum.accumulate(np.where(opens, numbers, 0))
            fits = place < len(self)
        entry = self._index.take(place, mode="clip") ^ wanted
        originals = np.empty(len(words), np.intp)
        originals[order] = np.where(fits & (entry <= self._mask), entry.astype(np.intp), -1)
        known = (originals >= 0) & (self._low[originals] == words[:, 1])
        if not sole:
            known &= ~self.claimed[originals]
            np.add.at(self._copies_claimed, run[known[order]], np.int32(1))
        return Found(np.flatnonzero(known), originals[known])

    def _search(self, wanted: Words) -> Integers:
        """As searchsorted. Digests are spread evenly, so nearly all are a step or two from the start of their kind."""
        places = self._starts[(wanted >> self._shift).view(np.int64)].astype(np.intp)
        behind = np.flatnonzero(self._index.take(places, mode="clip") < wanted)
        for _ in range(3):
            places[behind] += 1
            behind = behind[self._index.take(places[behind], mode="clip") < wanted[behind]]
        places[behind] = np.searchsorted(self._index, wanted[behind])
        return places

    def _numbered(self, high: Words) -> Words:
        numbered = high & ~self._mask
        numbered |= np.arange(len(high), dtype=np.uint64)
        numbered.sort()
        return numbered

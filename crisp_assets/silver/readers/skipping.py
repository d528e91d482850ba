"""Parsing only those lines of a block that an earlier file did not have. On a daily snapshot that is few of them."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from crisp_assets.silver.readers.arrays import Integers, booleans, content, slices
from crisp_assets.silver.readers.known import Found, KnownRows, as_column, digests
from crisp_assets.silver.readers.records import Dialect, Records, parse
from crisp_assets.silver.readers.text import BadLine

LARGE_BLOCK = 8 << 20  # bytes that repay starting an interpreter


@dataclass(frozen=True)
class Parsed:
    records: Records
    digests: pa.Array | None = None  # of each row that takes one line
    skipped: Found | None = None


@dataclass(frozen=True)
class BlockParser:
    known: KnownRows | None
    columns: list[str]
    dialect: Dialect
    tail: int  # how many known rows to parse even so at the end of each block, which may be the end of the file
    interpreters: Executor

    def attempt(self, block: bytes, skip: bool = True) -> Parsed:
        """It changes nothing, so any thread can call it. `settled` must follow."""
        if self.known is None:
            return Parsed(parse(block, self.dialect))
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        interpreters = self.interpreters if len(block) >= LARGE_BLOCK else None
        layout = (self.columns, *self.dialect.digest_seed)
        words = digests(block if block.endswith(b"\n") else block + b"\n", layout, interpreters)
        found = self.known.find_sole(words if skip else words[:0])
        skipped = found.first(len(found.rows) - self.tail)
        if len(skipped.rows) and (rest := self._without(block, len(words), skipped.rows)):
            records, heights = rest
            return Parsed(records, as_column(words[records.starts], heights == 1), skipped)
        records = parse(block, self.dialect)
        return Parsed(records, as_column(words[records.starts], np.diff(records.starts, append=records.lines) == 1))

    def settled(self, block: bytes, parsed: Parsed) -> Parsed:
        """Claims the skipped rows. If one is a further copy of a row, nothing is skipped."""
        if self.known is None or parsed.skipped is None or self.known.claim_sole(parsed.skipped):
            return parsed
        return self.attempt(block, skip=False)

    def _without(self, block: bytes, lines: int, skipped: Integers) -> tuple[Records, Integers] | None:
        """The other rows and their heights. None if a skipped line is inside a quoted cell, and so is not a row."""
        keep = np.ones(lines, bool)
        keep[skipped] = False
        ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))[: lines - 1] + 1
        rest = slices(block, np.concatenate([[0], ends, [len(block)]])).filter(booleans(keep))
        try:
            records = parse(bytes(content(rest)), self.dialect)
        except BadLine:
            return None  # parsing the whole block names the line
        # The first line of each row, and of what is left unfinished. Only these may follow a skipped line.
        places = np.append(np.flatnonzero(keep), lines)
        firsts = np.append(records.starts, records.lines)
        if not np.isin(np.flatnonzero(np.diff(places) > 1) + 1, firsts).all():
            return None
        return replace(records, starts=places[records.starts], lines=int(places[records.lines])), np.diff(firsts)

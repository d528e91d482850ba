"""A text file, gzipped or not, as blocks of whole lines in UTF-8."""

import codecs
import gzip
import zlib
from collections.abc import Generator, Iterator
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path

from crisp_assets.errors import RefusedFile
from crisp_assets.silver.gzip_limit import check_unpacked_size
from crisp_assets.silver.readers import limits

BLOCK_BYTES = 16 << 20
GZIP = b"\x1f\x8b"
SET_ENCODING = "Set the table's `layout.encoding`, such as cp1252 or utf-16, or save the file as UTF-8"
_DECODED_BYTES = 256 << 10  # at a time, so that the decoded text stays in the processor's cache


class BadLine(Exception):
    """A fault `after` that many lines of one block. Whoever knows where the block starts makes it a refusal."""

    def __init__(self, after: int, cause: str) -> None:
        self.after, self.cause = after, cause

    def refusal(self, first_line: int) -> RefusedFile:
        return RefusedFile(f"line {first_line + self.after} {self.cause}")


def blocks(path: Path, encoding: str | None) -> Generator[bytes]:
    """Every block but the last ends with a line end."""
    try:
        yield from _blocks(path, encoding or "utf-8")
    except BadLine as fault:
        # Counting lines is slow enough to leave until a message needs it.
        first_line = 1
        with suppress(BadLine):
            for block in _blocks(path, encoding or "utf-8"):
                first_line += line_ends(block)
        raise fault.refusal(first_line) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise RefusedFile("the gzip file is cut short or damaged: ask for it again") from error


def line_ends(data: bytes) -> int:
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


def _blocks(path: Path, encoding: str) -> Iterator[bytes]:
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek().startswith(GZIP) else file
        pieces, size = list[bytes](), 0
        try:
            for piece in _transcode_stream(stream, encoding):
                check_unpacked_size(stream.tell(), file.tell())
                # A carriage return at the very end may be half of a line end.
                cut = piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1
                if (size := size + len(piece)) >= BLOCK_BYTES and cut:
                    block, pieces, size = b"".join([*pieces, piece[:cut]]), [piece[cut:]], len(piece) - cut
                    _check_lengths(block)
                    yield block
                else:
                    pieces.append(piece)
                    if size > BLOCK_BYTES + limits.LINE_BYTES:
                        _check_lengths(b"".join(pieces))
        except UnicodeError as error:
            valid = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            before = b"".join(pieces) + valid.decode(encoding, "replace").encode()
            raise BadLine(line_ends(before), f"has bytes that are not {encoding}. {SET_ENCODING}") from None
        if block := b"".join(pieces).rstrip(b"\x1a"):  # DOS tools end a file with this
            _check_lengths(block)
            yield block


def _transcode_stream(stream: BufferedIOBase, encoding: str) -> Iterator[bytes]:
    chunks = iter(lambda: stream.read(min(_DECODED_BYTES, BLOCK_BYTES)), b"")
    for index, decoded in enumerate(codecs.iterdecode(chunks, encoding)):
        yield (decoded if index else decoded.removeprefix("\ufeff")).encode()


def _check_lengths(block: bytes) -> None:
    start = 0
    while (end := start + limits.LINE_BYTES + 1) <= len(block):
        following = block.rfind(b"\n", start, end) + 1 or block.rfind(b"\r", start, end) + 1
        if not following:
            raise BadLine(line_ends(block[:start]), f"is longer than the limit of {limits.LINE_BYTES >> 20} MiB")
        start = following

"""Standard output and error of a command: control characters are escaped, and a slow reader blocks no other process.

While this process holds a lock of the warehouse, output that would block is queued. It is written, in order, at the
first write without a lock or when the command ends.
"""

import io
import select
import sys
import threading
from collections import deque
from typing import IO, Any, TextIO, cast

import click

from crisp_assets.operations.escaping import escape_control_characters
from crisp_assets.warehouse.locks import is_any_lock_held

_LARGE_CHUNK_BYTES, _ATOMIC_CHUNK_BYTES = 1 << 20, getattr(select, "PIPE_BUF", 512)

_queue: deque[tuple[TextIO, IO[bytes]]] = deque()  # each destination, and the content still to write to it
_queue_lock = threading.RLock()


class _ConsoleStream:
    """Replaces `sys.stdout` or `sys.stderr`, so that it applies to every `click.echo`, `print` and traceback."""

    encoding = "utf-8"  # click bypasses a stream that reports ASCII

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        _write_text(self.stream, escape_control_characters(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def wrap_standard_streams() -> None:
    for name in ("stdout", "stderr"):
        if hasattr(stream := getattr(sys, name), "buffer"):
            setattr(sys, name, _ConsoleStream(_unwrap_stream(stream)))


def print_styled(text: str, **style: Any) -> None:
    """Print `text` with `click.style(**style)` on a terminal. `click.secho` would have its colour codes escaped."""
    text = escape_control_characters(text)
    _write_text(_unwrap_stream(sys.stdout), f"{click.style(text, **style) if sys.stdout.isatty() else text}\n")


def queue_file(content: IO[bytes]) -> None:
    """Queue `content` for standard output, unescaped, and close it once it is written."""
    with _queue_lock:
        _queue.append((_unwrap_stream(sys.stdout), content))


def drain_queue() -> None:
    """Write the queued output. While a lock of the warehouse is held, stop at the first write that would block."""
    with _queue_lock:
        try:
            while _queue:
                (stream, content), must_not_block = _queue[0], is_any_lock_held()
                if must_not_block and not _is_writable(stream):
                    return
                if chunk := content.read(_ATOMIC_CHUNK_BYTES if must_not_block else _LARGE_CHUNK_BYTES):
                    stream.buffer.write(chunk)
                    stream.buffer.flush()
                else:
                    _queue.popleft()[1].close()
        except BaseException:  # a closed pipe or Ctrl-C: the error message must not wait behind the rest
            while _queue:
                _queue.popleft()[1].close()
            raise


def _write_text(stream: TextIO, text: str) -> None:
    with _queue_lock:
        _queue.append((stream, io.BytesIO(text.encode(stream.encoding, "backslashreplace"))))
        drain_queue()


def _unwrap_stream(stream: object) -> TextIO:
    return stream.stream if isinstance(stream, _ConsoleStream) else cast(TextIO, stream)


def _is_writable(stream: TextIO) -> bool:
    try:
        return bool(select.select([], [stream], [], 0)[1])
    except OSError, ValueError:  # it has no file descriptor
        return True

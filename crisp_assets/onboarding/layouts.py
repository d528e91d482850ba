"""Proposing the `layout` of a sample that the default one cannot read."""

import gzip
from collections.abc import Iterator
from pathlib import Path

from crisp_assets.programme.feeds import Layout
from crisp_assets.silver.readers.text import BLOCK_BYTES, GZIP

_COMMON_ENCODINGS = ["utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1250", "cp1251"]


def list_alternative_layouts(path: Path, layout: Layout, complaint: str) -> Iterator[Layout]:
    """Yield `layout` with each setting that `complaint`, a refusal or a held row's message, names and that is unset."""
    if "layout.encoding" in complaint and not layout.encoding and (encoding := _detect_encoding(path)):
        yield layout.model_copy(update={"encoding": encoding})
    if "layout.escape" in complaint and not layout.escape:
        yield layout.model_copy(update={"escape": "\\"})
    if "layout.quote" in complaint and not layout.quote:
        yield layout.model_copy(update={"quote": "none"})


def _detect_encoding(path: Path) -> str | None:
    import chardet

    with path.open("rb") as file:
        content = (gzip.GzipFile(fileobj=file) if file.peek().startswith(GZIP) else file).read(BLOCK_BYTES)
    encoding = chardet.detect(content, include_encodings=_COMMON_ENCODINGS, max_bytes=len(content) + 1)["encoding"]
    return encoding and encoding.lower()

"""The migration of a release whose files are not UTF-8, which formats 1 and 2 allowed.

The release keeps its own bytes, since the ledger has their hash. Its rules are read from a copy in UTF-8.
"""

from pathlib import PurePosixPath

_TEXT_SUFFIXES = (".csv", ".yaml", ".yml", ".sql")
_FORMER_ENCODINGS = ["utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def transcode_rules(files: dict[str, bytes]) -> dict[str, bytes]:
    """Return `files`, by name, with each rule file in UTF-8."""
    return {
        name: _transcode_file(content) if PurePosixPath(name).suffix in _TEXT_SUFFIXES else content
        for name, content in files.items()
    }


def _transcode_file(content: bytes) -> bytes:
    if content.decode(errors="replace").encode() == content and b"\0" not in content:
        return content
    import chardet

    encoding = chardet.detect(content, include_encodings=_FORMER_ENCODINGS, max_bytes=len(content) + 1)["encoding"]
    return content.decode(encoding, "replace").removeprefix("\ufeff").encode() if encoding else content

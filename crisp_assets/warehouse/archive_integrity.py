"""Finding the archive files that are missing, or that do not match the digest in the ledger."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb

from crisp_assets.errors import CrispError
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.files import sha256_of
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.line_ends import escape_line_ends
from crisp_assets.warehouse.sql import Sql

REPAIR_ADVICE = "Run `crisp verify --repair`, which rebuilds the archive from the originals in landing/."
_MAX_LISTED = 5


@dataclass(frozen=True)
class ArchiveDamage:
    file_id: int
    path: str  # relative to the warehouse
    problem: str

    def __str__(self) -> str:
        return f"warehouse/{self.path} (F{self.file_id}): {self.problem}"


class DamagedArchiveError(CrispError):
    def __init__(self, damage: list[ArchiveDamage]) -> None:
        super().__init__(f"{describe_damage(damage)} {REPAIR_ADVICE}")


def describe_damage(damage: list[ArchiveDamage]) -> str:
    more = f"; and {len(damage) - _MAX_LISTED:,} more" * (len(damage) > _MAX_LISTED)
    return f"The archive is damaged: {'; '.join(map(str, damage[:_MAX_LISTED]))}{more}."


def get_archive_paths(home: Home, feed: str, table_name: str, file_id: int, rows_dropped: int) -> list[Path]:
    added_path = home.warehouse / "archive" / feed / table_name / f"{file_id}.parquet"
    return [added_path, added_path.with_suffix(".dropped.parquet")] if rows_dropped else [added_path]


def compute_archive_digest(paths: list[Path]) -> str:
    return hashlib.sha256("".join(map(sha256_of, paths)).encode()).hexdigest()


def find_archive_damage(home: Home, engine: Engine, where: Sql = t"true", cached: bool = False) -> list[ArchiveDamage]:
    """Check the files of the ledger that meet `where`.

    With `cached`, a file that has passed is not read again until its size, times or inode change.
    """
    cache_path, cache, damage = home.warehouse / "work" / "verified_archive.json", dict[str, str](), []
    with suppress(OSError, ValueError):
        cache = json.loads(cache_path.read_text())
    verified = dict(cache)
    for feed, table_name, file_id, rows_dropped, name, digest in engine.rows(t"""
        SELECT feed, table_name, file_id, rows_dropped, name, archive_sha256 FROM crisp_ledger.file
        WHERE archive_sha256 IS NOT NULL AND ({where}) ORDER BY file_id
    """):
        paths = get_archive_paths(home, feed, table_name, file_id, rows_dropped)
        try:
            stats = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for s in map(Path.stat, paths)]
            signature = f"{digest} {stats}"
            if (cached and cache.get(str(file_id)) == signature) or compute_archive_digest(paths) == digest:
                verified[str(file_id)] = signature
                continue
            problem = "does not match its digest"
        except OSError as error:
            problem = "is missing" if isinstance(error, FileNotFoundError) else f"cannot be read ({error.strerror})"
        verified.pop(str(file_id), None)
        path = paths[0].relative_to(home.warehouse).as_posix()
        damage.append(ArchiveDamage(file_id, path, f"the archive of {escape_line_ends(name)} {problem}"))
    if verified != cache:
        with suppress(OSError):  # a cache that is missing or truncated is rebuilt
            cache_path.write_text(json.dumps(verified))
    return damage


@contextmanager
def explain_archive_errors(home: Home, engine: Engine) -> Iterator[None]:
    """Replace an error in reading Parquet with DamagedArchiveError, if the archive is damaged."""
    try:
        yield
    except (duckdb.Error, OSError, CrispError) as error:
        damage, cause = [], error.__cause__ if isinstance(error, CrispError) else error
        # A page that cannot be decoded raises the base class, or in a streamed result a plain OSError, with no path.
        if type(cause) in (duckdb.Error, OSError) or "parquet" in str(cause).lower():
            with suppress(duckdb.Error):  # the error may have invalidated the database
                damage = find_archive_damage(home, engine)
        if damage:
            raise DamagedArchiveError(damage) from None
        raise

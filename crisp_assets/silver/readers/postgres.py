"""A PostgreSQL table, through the ADBC driver.

The driver's messages can repeat the URL, with its password, so none is passed on or chained.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa

from crisp_assets.errors import RefusedFile, format_install_advice
from crisp_assets.programme.feeds import Table
from crisp_assets.silver.readers.databases import OPEN_END, Part, rows_of, table_name
from crisp_assets.silver.readers.headers import read_header
from crisp_assets.silver.readers.rows import Rows
from crisp_assets.warehouse.sql import Sql, render

CONNECT_TIMEOUT_SECONDS = 15
LOCK_TIMEOUT_SECONDS = 30
_KEEPALIVE_IDLE_SECONDS = 60  # detects a server that disappears during a read; the system default is two hours
_SESSION = (
    "SET TRANSACTION READ ONLY",
    "SET LOCAL row_security = off",  # a query that a policy would filter fails, instead of returning fewer rows
    "SET LOCAL client_encoding = 'UTF8'",
    "SET LOCAL TimeZone = 'UTC'",
    "SET LOCAL DateStyle = 'ISO'",
    "SET LOCAL extra_float_digits = 3",
    "SET LOCAL standard_conforming_strings = on",
)
_QUERY_CAUSES = {
    "affected by row-level security": "a row-level security policy applies, and could hide rows. Give the user "
    "BYPASSRLS, or read a view that the table's owner owns",
    "due to lock timeout": "another session held a lock on it until `lock_timeout`. Run again when that session ends",
    "due to statement timeout": "the read took longer than `statement_timeout`. Raise it for this user",
    "permission denied": "the user may not read it. Grant SELECT on it, and USAGE on its schema",
}
_CONNECTION_CAUSES = {
    "authentication failed": "the server refused the user or password",
    "no password supplied": "the server wants a password",
    "pg_hba.conf": "the server does not let this user connect from here",
    "does not exist": "the database or the user does not exist",
    "permission denied": "the user may not connect to the database",
    "refused": "no server answered",
    "timeout": "the server did not answer in time",
}


@contextmanager
def open_postgres(variable: str, name: str, table: Table) -> Iterator[Rows]:
    try:
        from adbc_driver_postgresql import dbapi  # type: ignore[import-untyped]
    except ImportError:
        raise RefusedFile(f"reading PostgreSQL needs its driver. {format_install_advice('postgres')}") from None
    if not variable.isidentifier():
        raise RefusedFile("`external.postgres` must be the name of an environment variable, and not the URL itself")
    if not (url := os.environ.get(variable)):
        raise RefusedFile(f"the environment variable {variable} is not set: give it the PostgreSQL URL")

    @contextmanager
    def refusing(causes: Mapping[str, str], default: str, advice: str = "") -> Iterator[None]:
        try:
            yield
        except (dbapi.Error, OSError, pa.ArrowException) as error:
            cause = next((cause for sign, cause in causes.items() if sign in str(error)), default)
            raise RefusedFile(f"cannot read {name} from PostgreSQL: {cause}{advice}") from None

    querying = partial(refusing, _QUERY_CAUSES, "the query failed, and the server's log has the cause")

    def batches(query: Sql) -> Iterator[pa.RecordBatch]:
        with querying():
            cursor.execute(render(query))
            yield from cursor.fetch_record_batch()

    unknown_cause = "the URL is malformed, or the server's log has the cause"
    with refusing(_CONNECTION_CAUSES, unknown_cause, f". Check the URL in {variable}"):
        connection = dbapi.connect(_add_timeouts(url))
    with connection, connection.cursor() as cursor:
        with querying():
            for statement in _SESSION:
                cursor.execute(statement)
            cursor.execute(
                render(t"""
                    SELECT set_config('lock_timeout', {f"{LOCK_TIMEOUT_SECONDS}s"}, true)
                    WHERE current_setting('lock_timeout') = '0'""")
            )
            cursor.fetchall()
            described = _describe(cursor, name)
        if not described:
            raise RefusedFile(f"PostgreSQL has no table {name}: correct `external.table`, in which case matters")
        header = read_header([column for column, _, _ in described], table)
        query = t"SELECT {[_as_text(*each) for each in described]} FROM {table_name(name)}"
        yield rows_of([Part(header, [category == "N" for _, category, _ in described], batches(query))], table)


def _add_timeouts(url: str) -> str:
    """Appends the libpq timeouts that `url`, a URI or a `keyword=value` string, does not set."""
    defaults = {
        "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT") or CONNECT_TIMEOUT_SECONDS,
        "keepalives_idle": _KEEPALIVE_IDLE_SECONDS,
    }
    for keyword, value in defaults.items():
        if re.search(rf"(?:^|[?&\s]){keyword}\s*=", url):
            continue
        uri = re.match(r"postgres(?:ql)?://(?:[^@/]*@)?[^?]*(?P<query>\?)?", url)  # a password can contain `?`
        separator = " " if not uri else "" if url.endswith(("?", "&")) else "&" if uri["query"] else "?"
        url += f"{separator}{keyword}={value}"
    return url


def _describe(cursor: Any, name: str) -> list[tuple[str, str, str]]:
    cursor.execute(
        render(t"""
            SELECT attname::text, typcategory::text, typoutput::text
            FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
            WHERE attrelid = to_regclass({render(table_name(name))}) AND attnum > 0 AND NOT attisdropped
            ORDER BY attnum""")
    )
    return list(cursor.fetchall())


def _as_text(column: str, category: str, output_function: str) -> Sql:
    """The server writes every type as text, including those that the driver would pass on as bytes."""
    if output_function == "cash_out":  # `money` or a domain over it, whose text follows the server's locale
        return t"{column:name}::numeric::text"
    if category == "D":
        return t"replace({column:name}::text, 'infinity', {OPEN_END})"
    return t"{column:name}::text"

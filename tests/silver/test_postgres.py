"""Reading a PostgreSQL table from the server at CRISP_TEST_POSTGRES_URL, whose user is a superuser."""

import os
import socket
import uuid
from urllib.parse import urlsplit

import pytest
from adbc_driver_postgresql import dbapi

from crisp_assets.errors import RefusedFile
from crisp_assets.silver.readers import postgres
from tests.silver.test_external import CREATE, ROWS, read

pytestmark = pytest.mark.slow


@pytest.fixture
def execute(monkeypatch):
    """Runs statements in a new LATIN1 database. PAS_URL connects to it as a new user, `{reader}` in the statements."""
    if not (url := os.environ.get("CRISP_TEST_POSTGRES_URL")):
        pytest.skip("CRISP_TEST_POSTGRES_URL is not set")
    name = f"crisp_{uuid.uuid4().hex}"
    database_url = urlsplit(url)._replace(path=f"/{name}")
    address = database_url.netloc.rpartition("@")[2]
    monkeypatch.setenv("PAS_URL", database_url._replace(netloc=f"{name}:{name}@{address}").geturl())
    with dbapi.connect(url, autocommit=True) as server, server.cursor() as server_cursor:
        server_cursor.execute(f"CREATE USER {name} PASSWORD '{name}'")
        server_cursor.execute(f"CREATE DATABASE {name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
        try:
            with dbapi.connect(database_url.geturl(), autocommit=True) as connection, connection.cursor() as cursor:

                def execute_statements(statements):
                    for statement in statements.format(reader=name, schema="pas").split(";"):
                        cursor.execute(statement)

                execute_statements("SET client_encoding = 'UTF8';" + CREATE + "GRANT USAGE ON SCHEMA pas TO {reader}")
                execute_statements("GRANT SELECT ON pas.policy TO {reader}")
                yield execute_statements
        finally:
            server_cursor.execute(f"DROP DATABASE {name} WITH (FORCE)")
            server_cursor.execute(f"DROP USER {name}")


def read_table(name):
    return read(None, postgres="PAS_URL", table=name)


def test_a_postgres_table_gives_the_same_rows_as_a_duckdb_table(execute):
    result = read_table("pas.policy")
    assert (result.good, result.plain[0]) == (ROWS, ",policy_no,premium,rate,")
    with pytest.raises(RefusedFile, match="has no table"):
        read_table("pas.absent")


def test_values_keep_their_digits_and_zone_under_any_user_settings(execute):
    execute("""
        ALTER USER {reader} SET extra_float_digits = -10;
        ALTER USER {reader} SET DateStyle = 'SQL, DMY';
        ALTER USER {reader} SET TimeZone = 'Asia/Tokyo';
        CREATE DOMAIN price AS money;
        CREATE VIEW pas.typed AS SELECT
            1234567890123456789012345678901234567890123.25 AS policy_no, 0.1::float8 + 0.2 AS name,
            1234.5::money::price AS premium, ARRAY['2025-06-30 23:30Z'::timestamptz] AS times;
        GRANT SELECT ON pas.typed TO {reader}""")
    assert read_table("pas.typed").good == [
        (
            "1234567890123456789012345678901234567890123.25",
            "0.30000000000000004",
            "1234.50",
            '{"2025-06-30 23:30:00+00"}',
        )
    ]


def test_a_row_security_policy_refuses_the_table_and_each_view_that_it_would_filter(execute):
    execute("""
        ALTER TABLE pas.policy ENABLE ROW LEVEL SECURITY;
        CREATE POLICY live_only ON pas.policy USING (live);
        CREATE VIEW pas.as_invoker WITH (security_invoker) AS SELECT * FROM pas.policy;
        CREATE VIEW pas.as_reader AS SELECT * FROM pas.policy;
        ALTER VIEW pas.as_reader OWNER TO {reader};
        CREATE VIEW pas.as_owner AS SELECT * FROM pas.policy;
        GRANT SELECT ON ALL TABLES IN SCHEMA pas TO {reader}""")
    for name in ("pas.policy", "pas.as_invoker", "pas.as_reader"):
        with pytest.raises(RefusedFile, match=r"row-level security policy.*BYPASSRLS"):
            read_table(name)
    assert read_table("pas.as_owner").good == ROWS
    execute("ALTER USER {reader} BYPASSRLS")
    assert read_table("pas.policy").good == ROWS


def test_a_missing_grant_is_named(execute):
    execute("REVOKE SELECT ON pas.policy FROM {reader}")
    with pytest.raises(RefusedFile, match="Grant SELECT"):
        read_table("pas.policy")


def test_a_locked_table_is_refused_after_the_lock_timeout(execute, monkeypatch):
    monkeypatch.setattr(postgres, "LOCK_TIMEOUT_SECONDS", 0.1)
    execute("BEGIN; LOCK TABLE pas.policy")
    with pytest.raises(RefusedFile, match="another session held a lock"):
        read_table("pas.policy")
    execute("COMMIT")
    assert read_table("pas.policy").good == ROWS


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:pass?word@127.0.0.1:{}/db",
        "postgresql://me@127.0.0.1:{}/db?sslmode=disable",
        "host=127.0.0.1 port={}",
    ],
)
def test_a_server_that_never_answers_is_refused_after_the_connect_timeout(monkeypatch, url):
    monkeypatch.setattr(postgres, "CONNECT_TIMEOUT_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setenv("PAS_URL", url.format(listener.getsockname()[1]))
        with pytest.raises(RefusedFile, match="did not answer in time"):
            read_table("policy")

import socket
import subprocess
import sys
import traceback
import uuid

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crisp_assets.errors import RefusedFile
from crisp_assets.programme.feeds import External
from crisp_assets.silver.readers import open_external
from tests.silver import reading

CREATE = """
    CREATE SCHEMA {schema};
    CREATE TABLE {schema}.policy (
        "PolicyNo" integer, name text, premium numeric(20,2), rate float8, expiry date,
        changed timestamptz, live boolean
    );
    INSERT INTO {schema}.policy VALUES
        (1, 'Zoë', 123456789012345678.91, 1e20, 'infinity', '2025-04-25 10:00:00+02', true),
        (2, ' ', NULL, 5, '2025-12-31', NULL, false);
"""
ROWS = [
    ("1", "Zoë", "123456789012345678.91", "100000000000000000000", "9999-12-31", "2025-04-25 08:00:00+00", "true"),
    ("2", None, None, "5", "2025-12-31", None, "false"),
]


def read(folder, **external):
    return reading.collect(open_external(folder, reading.table(external=External(**external))))


def write_parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def test_a_duckdb_table_is_read_and_left_unchanged(tmp_path):
    with duckdb.connect(tmp_path / "silver.duckdb") as connection:
        connection.execute(CREATE.format(schema="pas")).fetchall()
    before = (tmp_path / "silver.duckdb").read_bytes()
    result = read(tmp_path, duckdb="silver.duckdb", table="pas.policy")
    assert (result.good, result.lines, result.plain[0]) == (ROWS, [1, 2], ",policy_no,premium,rate,")
    assert (tmp_path / "silver.duckdb").read_bytes() == before
    with pytest.raises(RefusedFile, match="has no table policy"):
        read(tmp_path, duckdb="silver.duckdb")


def test_a_missing_or_foreign_database_file_is_refused(tmp_path):
    with pytest.raises(RefusedFile, match=r"external\.duckdb"):
        read(tmp_path, duckdb="absent.duckdb")
    (tmp_path / "blocks.duckdb").write_text("policy_no\n" * 1000)
    with pytest.raises(RefusedFile, match="not a DuckDB database"):
        read(tmp_path, duckdb="blocks.duckdb")


def test_a_database_that_is_open_for_writing_is_refused(tmp_path):
    path = tmp_path / "a.duckdb"
    with duckdb.connect(path), pytest.raises(RefusedFile, match="open for writing elsewhere"):
        read(tmp_path, duckdb=path.name)
    script = "import duckdb, sys; connection = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [sys.executable, "-c", script, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as writer:
        writer.stdout.readline()
        with pytest.raises(RefusedFile, match="open for writing elsewhere"):
            read(tmp_path, duckdb=path.name)


def test_a_missing_driver_is_installed_by_path_and_not_by_name(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "adbc_driver_postgresql", None)
    with pytest.raises(RefusedFile, match=r"uv tool install .* '\.\[postgres\]'"):
        read(tmp_path, postgres="PAS_URL")


def test_a_parquet_folder_is_read_with_its_partitions_but_not_its_unfinished_files(tmp_path):
    write_parquet(tmp_path / "lake/name=007/0.parquet", policy_no=["P1"], premium=[1])
    write_parquet(tmp_path / "lake/name=b/0.parquet", Premium=[2.5], PolicyNo=["P2"], note=["x"])
    write_parquet(tmp_path / "lake/_temporary/0.parquet", policy_no=["P3"], premium=[3], name=["c"])
    result = read(tmp_path, parquet="lake")
    assert (result.good, result.lines) == ([("P1", "1", "007", None), ("P2", "2.5", "b", "x")], [1, 2])


def test_a_parquet_folder_that_cannot_be_trusted_is_refused(tmp_path):
    with pytest.raises(RefusedFile, match=r"no \.parquet file"):
        read(tmp_path, parquet="lake")
    write_parquet(tmp_path / "lake/0.parquet", policy_no=["P1"], name=["a"], premium=[1])
    write_parquet(tmp_path / "lake/1.parquet", policy_no=["P2"], name=["b"])
    with pytest.raises(RefusedFile, match=r"1\.parquet: column premium is missing"):
        read(tmp_path, parquet="lake")
    (tmp_path / "lake/_delta_log").mkdir()
    with pytest.raises(RefusedFile, match="Delta table"):
        read(tmp_path, parquet="lake")


def test_an_unset_variable_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("PAS_URL", raising=False)
    with pytest.raises(RefusedFile, match="PAS_URL is not set"):
        read(tmp_path, postgres="PAS_URL")


@pytest.mark.parametrize("url", ["postgresql://me:{}@127.0.0.1:{}/db", "postgresql://me:{}%zz@127.0.0.1:{}/db"])
def test_the_url_appears_in_no_message(tmp_path, monkeypatch, url):
    password = uuid.uuid4().hex
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        monkeypatch.setenv("PAS_URL", url.format(password, closed.getsockname()[1]))
        with pytest.raises(RefusedFile, match="Check the URL in PAS_URL") as refusal:
            read(tmp_path, postgres="PAS_URL")
    assert password not in "".join(traceback.format_exception(refusal.value))

"""Each query gives the same rows, of the same types, on Spark as on DuckDB."""

from pathlib import Path

import duckdb
import pytest

from crisp_assets.errors import UsageError
from crisp_assets.warehouse.database import connect
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.files import literal_path
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.sql import trusted

pytestmark = pytest.mark.slow

TABLES = {
    "t": r"""
        SELECT id, CAST(n AS BIGINT) n, w, CAST(d AS DECIMAL(18,2)) d, CAST(f AS DOUBLE) f, CAST(day AS DATE) "day",
            CAST("at" AS TIMESTAMPTZ) "at", b, CASE WHEN id <> 4 THEN {x: n, y: w} END s,
            CASE WHEN id <> 5 THEN [n, NULL, id % 2] END l
        FROM (VALUES
            (1, 1, 'a', 1.01, '0.0', '2024-02-29', '2024-10-27 00:30:00+00', true),
            (2, 1, 'A ', -2.5, '-0.0', '0001-01-01', '2024-10-27 01:30:00+00', false),
            (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
            (4, -7, 'ß\''${x}', 9999999999999999.99, 'nan', '9999-12-31', 'infinity', true),
            (5, 9223372036854775807, '', 0, '1.5', '2024-02-29', '-infinity', NULL),
            (6, 2, 'é😀', 0.05, '-inf', '1969-12-31', '1900-01-01 00:00:00.000001+00', false),
            (7, 1, 'a', 1.01, '1.5', '2024-03-01', '2024-10-27 00:30:00+00', true),
            (8, NULL, NULL, 3, NULL, NULL, NULL, true)
        ) AS listed(id, n, w, d, f, day, "at", b)
    """,
    "u": "FROM (VALUES (1::BIGINT, 'a', 10), (1, 'a', 11), (2, 'b', 12), (NULL, NULL, 13), (5, 'É😀', 14)) v(k, z, v)",
}
QUERIES = Path(__file__).with_name("queries.sql").read_text().splitlines()[1:]


@pytest.fixture(scope="module")
def engines(tmp_path_factory, spark):
    home = Home(tmp_path_factory.mktemp("a [b] 100% é"))
    (home.root / "operations.yaml").write_text(spark.replace("}", f", location: {home.root.parent}}}"))
    with connect(home) as remote, (local := Engine()).connection:
        for name, rows in TABLES.items():
            local.run(trusted(f"CREATE TABLE {name} AS {rows}"))
            remote.copy(t"SELECT 1 AS one", path := home.root / "one.parquet", t"FORMAT parquet")
            scan = t"read_parquet({literal_path(path)})"
            remote.run(t"CREATE TEMP TABLE {name:name} AS SELECT rows.* FROM ({trusted(rows)}) AS rows, {scan}")
            assert remote.connection.execute(f"FROM {name}").fetchall() == [], "its rows are not on Spark"
        for engine in (local, remote):
            engine.use_zone("Europe/London")
        yield local, remote


def answer(engine, query):
    table = engine.batches(trusted(query)).read_all()
    with duckdb.connect() as connection:
        rows = connection.from_arrow(table).select("CAST(COLUMNS(*) AS VARCHAR)").fetchall()
    return table.schema, rows if " FROM t ORDER BY" in query else sorted(rows, key=repr)


@pytest.mark.parametrize("query", QUERIES)
def test_a_query_gives_what_it_gives_on_duckdb(engines, query):
    local, spark = engines
    assert answer(spark, query) == answer(local, query)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT n + 1 FROM t",
        "SELECT -n - 2 FROM t",
        "SELECT CAST(n AS INTEGER) FROM t",
        "SELECT d * d FROM t",
        "SELECT CAST(d AS DECIMAL(5,2)) FROM t",
        "SELECT CAST(w AS DATE) FROM t",
        "SELECT (SELECT v FROM u WHERE k = n) FROM t",
        "SELECT (SELECT v FROM u) FROM t",
    ],
)
def test_what_fails_on_a_value_in_duckdb_fails_on_spark(engines, query):
    for engine in engines:
        with pytest.raises((duckdb.DataError, duckdb.InvalidInputException)):
            engine.rows(trusted(query))


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("WITH RECURSIVE r(i) AS (SELECT id FROM t UNION SELECT i - 1 FROM r WHERE i > 0) FROM r", "WITH RECURSIVE"),
        ("FROM t USING SAMPLE 2", "SAMPLE"),
        ("FROM t POSITIONAL JOIN u", "POSITIONAL JOIN"),
        ("PIVOT t ON w USING sum(id)", "PIVOT"),
        ("SELECT (n, w) IN (SELECT k, z FROM u) FROM t", "IN over several columns"),
        ('SELECT "at" - "at" FROM t WHERE id = 1', "INTERVAL"),
        ("FROM t, unnest(l)", "unnest"),
        ('SELECT epoch(max("at" - "at")) FROM t WHERE id = 1', "INTERVAL"),
        ("SELECT w COLLATE NOCASE FROM t INTERSECT SELECT z FROM u", "COLLATE"),
        ("MERGE INTO t USING u ON k = id WHEN MATCHED THEN DELETE", "MERGE"),
        ("FROM t, glob('*')", "glob"),
    ],
)
def test_what_spark_cannot_do_is_refused_by_name(engines, query, named):
    with pytest.raises(UsageError, match=f"{named}.* cannot run on Spark"):
        engines[1].rows(trusted(query))


def test_groups_too_large_for_one_message_or_one_task_are_whole(engines):
    rows = "SELECT id % 3 AS g, hash(id, i) AS h FROM t, range(150000) AS many(i)"
    for query in (f"SELECT g, median(h), count(*) FROM ({rows}) GROUP BY g", f"SELECT median(h) FROM ({rows})"):
        assert answer(engines[1], query) == answer(engines[0], query)


def test_work_tables_take_writes_and_roll_back(engines):
    found = []
    for engine in engines:
        with engine.scratch():
            table = engine.temp("copy", t"SELECT id, w FROM t")
            engine.run(t"UPDATE {table} SET w = z FROM u WHERE k = id")  # two rows of u match one
            counts = [
                engine.value(t"INSERT INTO {table} VALUES (9, 'new')"),
                engine.value(t"UPDATE {table} SET w = z FROM u WHERE k = id AND v > 10"),
                engine.value(t"DELETE FROM {table} WHERE w IS NULL OR id IN (SELECT v - 6 FROM u WHERE k = 1)"),
                engine.value(t"INSERT INTO {table} BY NAME SELECT v AS id FROM u"),
                engine.value(t"SELECT count(DISTINCT rowid) FROM {table} WHERE rowid < 20"),
            ]
            with engine.transaction(keep=False):
                engine.run(t"DELETE FROM {table} WHERE id < 12")
            found.append((counts, engine.rows(t"FROM {table} ORDER BY id")))
    assert found[0] == found[1]

"""`sql` and `where` are one read-only query, in the Python API and in every command."""

import pytest

import crisp_assets
from tests.books import books, loaded_books, send
from tests.harness import Project

COPY = "COPY (SELECT 1 AS a) TO 'out.csv'"


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    return loaded_books(Project(tmp_path_factory.mktemp("read_only")))


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("sql", "expected_error"),
    [
        (f"SELECT 1; {COPY}", "2 statements"),
        (f"SELECT 1); {COPY}; SELECT (1", "syntax error"),
        ("SELECT 1) AS a, (SELECT 2", "syntax error"),
        (COPY, "is not a SELECT"),
        ("ATTACH 'out.duckdb'", "is not a SELECT"),
        ("INSTALL 'absent.duckdb_extension'", "is not a SELECT"),
        ("SET threads = 1", "is not a SELECT"),
        ("EXPORT DATABASE 'out'", "is not a SELECT"),
        (f"EXPLAIN ANALYZE {COPY}", "is not a SELECT"),
        ("CREATE TABLE memory.copied AS PIVOT span.txn ON book", "is not a SELECT"),
        (f"WITH x AS ({COPY}) FROM x", "is not a SELECT"),
        # DuckDB executes the source of such a PIVOT as a separate statement, even in a subquery.
        (f"WITH x AS NOT MATERIALIZED /* é */ ({COPY}) PIVOT x ON count", "is not a SELECT"),
        (f"PIVOT span.txn ON book IN (WITH x AS ({COPY}) SELECT 'x' FROM x)", "is not a SELECT"),
        ("FROM system.main.\"Enable_Logging\" /**/ (storage = 'file', storage_path = 'out')", "enable_logging"),
        ("FROM enable_profiling(save_location = 'out.json')", "enable_profiling"),
        ("FROM query('SELECT 1')", "query\\(\\) is not allowed"),
        ("WITH query(a) AS (SELECT 1) FROM query, query('SELECT 1') AS q(b)", "query\\(\\) is not allowed"),
        ("FROM\"query\"('SELECT 1') AS materialized", "query\\(\\) is not allowed"),
        ("FROM system.main./**/query('SELECT 1')", "query\\(\\) is not allowed"),
        ("PIVOT query('SELECT 1 AS a') ON a", "query\\(\\) is not allowed"),
        ("FROM /* ' */ enable_logging\N{NO-BREAK SPACE}()", "non-printing"),
        ("SELECT 1\0", "NUL"),
        ("SELECT '\udce9'", "not UTF-8"),
        ("SELECT ?", "parameter"),
        (" ; -- nothing", "0 statements"),
    ],
)
def test_sql_that_is_not_one_read_only_query_is_rejected(loaded, working_directory, sql, expected_error):
    with pytest.raises(crisp_assets.CrispError, match=f"one read-only query.*{expected_error}"):
        crisp_assets.open(loaded.root).query(sql=sql)
    assert list(working_directory.iterdir()) == []


@pytest.mark.parametrize(
    "where",
    [
        f"true); {COPY}; SELECT (1",
        "false) OR (true",
        "true UNION ALL FROM span.txn",
        f"EXISTS (WITH x AS ({COPY}) PIVOT x ON count)",
        "EXISTS (FROM enable_logging(storage = 'file', storage_path = 'out'))",
    ],
)
def test_where_that_is_not_one_read_only_condition_is_rejected_everywhere(loaded, working_directory, where):
    with pytest.raises(crisp_assets.CrispError, match="one read-only condition"):
        crisp_assets.open(loaded.root).query("txn", where=where)
    diff = ("diff", "net", "--from", "2020-01-01")
    commands = [("query", "net"), ("query", "--sql", "FROM net"), ("held",), diff, (*diff, "--facts", "new business")]
    for command in commands:
        assert "one read-only condition" in loaded.crisp(*command, "--where", where, status=2).err
    assert list(working_directory.iterdir()) == []


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select 'a; -- b'", ["a; -- b"]),
        ("/* é; */ SELECT 'é)' ; /* a */ ; -- b", ["é)"]),
        ("SELECT\N{NO-BREAK SPACE}$$a;\n'b$$ -- ;", ["a;\n'b"]),
        ("WITH x AS (SELECT 1 AS copy, 2 AS query) SELECT max(copy), max(query) FROM x", [1, 2]),
        ("with query(a) as (select 1) select * from query", [1]),
        ("WITH x AS (SELECT 1), query(a) AS MATERIALIZED (FROM x) FROM query, (SELECT 2) checkpoint(b)", [1, 2]),
        ("PIVOT (SELECT book FROM span.txn) ON book", [2, 2]),
        ("SELECT column_name FROM (DESCRIBE net) LIMIT 1", ["book"]),
        ("SELECT sum(range)::int FROM range(4)", [6]),
    ],
)
def test_any_one_query_is_accepted(loaded, sql, expected):
    assert [list(row.values()) for row in loaded.json("query", "--sql", sql)] == [expected]
    assert crisp_assets.open(loaded.root).query(sql=sql).to_numpy().tolist() == [expected]


def test_a_condition_may_contain_brackets_semicolons_comments_and_subqueries(loaded):
    where = "book IN (SELECT max(book) FROM span.txn) OR book = '); --' -- comment"
    assert loaded.rows("net", "book", "--where", where) == [("y",)]


def test_a_query_cannot_load_an_extension(loaded):
    sql = "SELECT current_setting('autoload_known_extensions') AS autoload"
    assert loaded.json("query", "--sql", sql) == [{"autoload": False}]


def test_a_mart_keeps_its_own_order_and_is_otherwise_sorted(project):
    books(project)
    marts = {
        "nested": "SELECT id FROM span.txn ORDER BY abs(coalesce(round(signed), 0)) DESC",
        "commented": "SELECT id FROM span.txn ORDER /* ) */ BY amount DESC",
        "unordered": "SELECT id FROM (FROM span.txn ORDER BY amount DESC LIMIT 9) WHERE id <> ' order by '",
    }
    for name, sql in marts.items():
        project.write(f"rules_data/marts/{name}.sql", sql)
    send(project, "a", "01-31", "1,x,P,5,", "2,x,C,70,", "3,x,P,20,")
    project.load()
    orders = {name: "".join(value for (value,) in project.rows(name, "id")) for name in marts}
    assert orders == {"nested": "231", "commented": "231", "unordered": "123"}

"""What needs no cluster: the engine's settings, and what `crisp rules check` refuses for it."""

import socket

import pytest

from tests.harness import Project
from tests.operations.small import GOOD, land, small

SPARK = "engine: {kind: spark, remote: local-cluster}\n"
CHAIN = "WITH RECURSIVE r(n) AS (SELECT {0} FROM {1} UNION SELECT n - 1 FROM r WHERE n > 0) SELECT n AS fee FROM r"


@pytest.mark.parametrize(
    ("engine", "said"),
    [
        ("{kind: spark}", "needs `remote`"),
        ("{kind: sprak, remote: local-cluster}", "spark"),
        ("{kind: spark, remote: 'spark://host:7077'}", "an address such as sc://"),
        ("{kind: spark, remote: local-cluster, locaton: lake}", "Did you mean 'location'"),
        ("{kind: duckdb, remote: local-cluster}", "Did you mean `kind: spark`"),
        ("spark", "write the engine as"),
    ],
)
def test_a_slip_in_the_engine_is_named_with_its_line_and_nothing_is_made(project, engine, said):
    error = small(project, f"threads: 1\nengine: {engine}\n").crisp("run", status=2).err
    assert "operations.yaml:2" in error
    assert said in error
    assert not project.home.database.exists()


@pytest.mark.parametrize(
    ("query", "named"),
    [
        (CHAIN.format("fee", "span.member"), "WITH RECURSIVE"),
        ("SELECT member_id, system_from - warehouse_from AS lag FROM span.member", "a column of type INTERVAL"),
        ("SELECT part FROM span.member, unnest(string_split(name, ' ')) AS parts(part)", "unnest() of a column"),
    ],
)
def test_a_mart_that_spark_cannot_run_is_refused_only_for_spark(project, query, named):
    small(project).write("rules_data/marts/odd.sql", query)
    project.crisp("rules", "check")
    project.write("operations.yaml", SPARK)
    error = project.crisp("rules", "check", status=2).err
    assert f"marts/odd.sql:1: the mart: {named}" in error
    assert "cannot run on Spark" in error


@pytest.mark.parametrize(("runs_on", "feed"), [("silver", "north"), ("conform", "")])
def test_a_check_that_spark_cannot_run_is_refused_only_for_spark(project, runs_on, feed):
    row = f'ODD,{runs_on},{feed},member,sql,"{CHAIN.format("fee", "member")}"\n'
    small(project).write("rules_data/integrity_check.csv", f"rule_id,runs_on,feed,table,kind,sql\n{row}")
    project.crisp("rules", "check")
    project.write("operations.yaml", SPARK)
    assert "ODD: WITH RECURSIVE cannot run on Spark" in project.crisp("rules", "check", status=2).err


def test_an_expression_that_spark_cannot_run_is_refused_with_its_adaptor(project):
    small(project, SPARK).edit("feeds/north.yaml", "name: name", "name: \"least(name COLLATE NOCASE, 'z')\"")
    assert "north.yaml:8: the adaptor for member: COLLATE cannot" in project.crisp("rules", "check", status=2).err


def test_a_history_in_duckdb_can_be_read_but_not_loaded_until_it_is_moved(project):
    land(small(project), 1, GOOD)
    project.load()
    assert "Name the engine" in project.crisp("migrate", status=2).err
    project.write("operations.yaml", SPARK)
    assert project.rows("fees", "fees") == [("30.00",)]
    assert "`crisp migrate`" in project.crisp("run", status=2).err


def test_a_location_that_sail_would_misspell_is_refused(tmp_path):
    project = small(Project(tmp_path / "my programme", SPARK))
    assert "which has ' ' in it. Give the engine a `location`" in project.crisp("run", status=2).err


def test_an_unset_secret_is_named(project):
    land(small(project, "engine: {kind: spark, remote: 'sc://127.0.0.1:1/;token=${CRISP_NO_SUCH_TOKEN}'}"), 1, GOOD)
    assert "CRISP_NO_SUCH_TOKEN, which is not set" in project.crisp("run", status=1).err


@pytest.mark.parametrize("remote", ["sc://127.0.0.1:1;token=${TOKEN}", "sc://127.0.0.1:1/;token${TOKEN}"])
def test_a_slip_in_the_address_shows_no_token(project, monkeypatch, remote):
    monkeypatch.setenv("TOKEN", "hunter2")
    land(small(project, f"engine: {{kind: spark, remote: '{remote}'}}"), 1, GOOD)
    error = project.crisp("run", status=1).err
    assert "must have the form sc://host:port" in error
    assert not [path for path in project.root.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
    assert "hunter2" not in error


@pytest.mark.slow
def test_a_server_that_does_not_answer_is_named_and_refuses_no_file(project):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        remote = f"sc://127.0.0.1:{unused.getsockname()[1]}"
        land(small(project, f"engine: {{kind: spark, remote: '{remote}/;user_id=secret'}}"), 1, GOOD)
        error = project.crisp("run", status=1).err
    assert f"{remote}/ does not answer" in error
    assert "secret" not in error
    assert project.json("extracts") == []

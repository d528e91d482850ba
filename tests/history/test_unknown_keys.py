"""A snapshot with a held row whose key is unknown retires nothing."""

import pytest

from tests.harness import Project
from tests.history.cases import MODEL, feed, timeline
from tests.silver.loading import held

HEADER = "id,value,starts,ends\n"
FIRST, SECOND = "2025-01-01,2025-02-01", "2025-02-01,"
AS_IT_WAS = [("A", "01-01", "02-01"), ("B", "02-01", None)]
COVERS = """entities:
    fact: {key: [id], columns: {id: text, value: text}}
    cover: {key: [id, kind], columns: {id: text, kind: text}}"""
# Each key has A and B in January. Then: its rows in the next snapshot, and what it has while a key is unknown.
CASES = {
    "one_fewer": ([f"X,{FIRST}"], AS_IT_WAS),
    "another_period": ([f"X,{FIRST}", "C,2024-01-01,2025-01-01"], AS_IT_WAS),
    "discarded_instead": ([f"X,{FIRST}", "C,2024-06-01,2024-05-01"], AS_IT_WAS),
    "repeated_instead": ([f"X,{FIRST}", f"X,{FIRST}"], AS_IT_WAS),
    "shortened": ([f"X,{FIRST}", "B,2025-02-01,2025-03-01"], AS_IT_WAS),
    "gap": ([f"X,{FIRST}", "B,2025-02-02,"], AS_IT_WAS),
    "corrected": ([f"X,{FIRST}", f"B,{SECOND}"], [("X", "01-01", "02-01"), ("B", "02-01", None)]),
    "joined": (["X,2025-01-01,"], [("X", "01-01", None)]),
    "recut": (["A,2025-01-01,2025-03-01", "B,2025-03-01,"], [("A", "01-01", "03-01"), ("B", "03-01", None)]),
}


@pytest.fixture(scope="module")
def blind(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("unknown"))
    project.rules(MODEL, {"f": feed("extract: snapshot, key: id", "valid_from: starts, valid_to: ends")})
    rows = "".join(f"{key},{row}\n" for key, (rows, _) in CASES.items() for row in rows)
    project.land("f/t_2025-02-01.csv", f"{HEADER}{rows},B,{SECOND}\n")
    project.load()
    [(hold,)] = project.sql("SELECT hold_id FROM crisp_ledger.hold WHERE rule_id = 'INVERTED_PERIOD'")
    project.crisp("waive", hold, "--discard", "--reason", "a stray line", status=None)
    project.land("f/t_2025-01-01.csv", HEADER + "".join(f"{key},A,{FIRST}\n{key},B,{SECOND}\n" for key in CASES))
    project.load()
    return project


@pytest.mark.parametrize("key", CASES)
def test_a_key_is_restated_only_if_it_loses_no_period(blind, key):
    assert timeline(blind, key) == CASES[key][1]


def test_a_period_that_a_change_file_added_is_not_retired(project):
    settings = "extract: snapshot, key: id, change_files: 'delta_*.csv'"
    project.rules(MODEL, {"f": feed(settings, "valid_from: starts, valid_to: ends")})
    project.land("f/t_2025-01-01.csv", f"{HEADER}k,A,{FIRST}\n")
    project.land("f/delta_2025-01-15.csv", f"{HEADER}k,A,{FIRST}\nk,B,{SECOND}\n")
    project.land("f/t_2025-02-01.csv", f"{HEADER}k,A,{FIRST}\n,B,{SECOND}\n")
    project.load()
    assert timeline(project, "k") == AS_IT_WAS
    project.crisp("waive", 1, "--discard", "--reason", "a stray line")
    assert timeline(project, "k") == AS_IT_WAS[:1]


def test_one_of_a_keys_facts_is_not_retired_and_a_release_follows_the_other_adaptor(project):
    def rules(*adaptors):
        conform = ", ".join(["{entity: fact, columns: {id: id, value: value}}", *adaptors])
        table = f"{{files: 't_*.csv', extract: snapshot, key: id, conform: [{conform}]}}"
        project.rules(COVERS, {"f": f"tables: {{t: {table}}}"})

    rules("{entity: cover, columns: {id: id, kind: kind}}")
    project.land("f/t_2025-01-01.csv", "id,value,kind\nk,A,fire\nk,A,flood\n")
    project.land("f/t_2025-02-01.csv", "id,value,kind\nk,B,fire\nk,B,theft\n,B,flood\n")
    project.load()
    assert sorted(project.rows("cover", "kind")) == [("fire",), ("flood",)]
    assert project.rows("fact", "value") == [("A",)]

    rules("{entity: cover, columns: {id: id, kind: \"'any'\"}}")
    project.crisp("rules", "release", "--reason", "one cover for each policy", "--yes", status=None)
    assert project.rows("fact", "value") == [("B",)]
    project.crisp("verify", "--rebuild")


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("k,2,C,2025-01-01,2025-07-01\n,1,Z,2025-01-01,", "C"),
        ("k,2,C,2025-01-01,2025-06-01\n,1,Z,2025-01-01,", "B"),
        ("k,2,C,2025-01-01,unreadable\n,1,Z,2025-01-01,", "B"),
        (",2,B,2025-01-01,2025-07-01", "B"),
        ("k,two,B,2025-01-01,2025-07-01", "B"),
        ("k,2,C,2025-07-01,2025-01-01", "B"),
    ],
)
def test_a_row_that_a_later_sequence_supersedes_never_becomes_the_belief(project, rest, expected):
    settings = "extract: snapshot, key: id, sequence: n, types: {n: integer, ends: date}"
    project.rules(MODEL, {"f": feed(settings, "valid_from: starts, valid_to: ends")})
    first = "id,n,value,starts,ends\nk,1,OLD,2025-01-01,2026-01-01\n"
    project.land("f/t_2025-01-01.csv", f"{first}k,2,B,2025-01-01,2025-07-01\n")
    project.land("f/t_2025-02-01.csv", f"{first}{rest}\n")
    project.load()
    assert timeline(project, "k") == [(expected, "01-01", "07-01")]
    assert held(project, "count(*)") != [(0,)]


@pytest.mark.parametrize("order", [("delta", "t"), ("t", "delta")])
def test_a_faulty_change_at_the_snapshots_own_time_lets_no_period_go(project, order):
    settings = "extract: snapshot, key: id, change_files: 'delta_*.csv', sequence: n, types: {n: integer}"
    project.rules(MODEL, {"f": feed(settings, "valid_from: starts, valid_to: ends")})
    header = "id,n,value,starts,ends\n"
    project.land("f/t_2025-01-01.csv", f"{header}k,1,A,{FIRST}\nk,1,B,{SECOND}\n")
    rows = {"delta": f"k,2,A,{FIRST}\nk,2,B,2025-02-01,2025-01-01\n", "t": f"k,3,X,{FIRST}\n,3,B,{SECOND}\n"}
    for name in order:
        project.land(f"f/{name}_2025-02-01.csv", header + rows[name])
        project.load()
    assert timeline(project, "k") == AS_IT_WAS


def test_a_delete_waits_in_silver_as_it_does_in_the_history(project):
    project.rules(MODEL, {"f": feed("extract: snapshot, key: id, deleted: value = 'D'")})
    project.land("f/t_2025-01-01.csv", "id,value\nk,A\n")
    project.land("f/t_2025-02-01.csv", "id,value\nk,D\n,Z\n")
    project.crisp("run", status=3)
    assert project.rows("fact", "value") == project.sql("SELECT value FROM silver.f_t") == [("A",)]


@pytest.mark.parametrize("order", [(1, 2, 3), (2, 1, 3)])
def test_a_row_that_one_adaptor_cannot_use_counts_for_none_in_any_order(project, order):
    adaptors = """[{entity: fact, columns: {id: id, value: value}, valid_from: starts, valid_to: ends},
        {entity: cover, columns: {id: id, kind: kind}}]"""
    project.rules(
        COVERS, {"f": f"tables: {{t: {{files: 't_*.csv', extract: snapshot, key: id, conform: {adaptors}}}}}"}
    )
    rows = {
        1: "k,A,fire,2025-01-01,\nk,A,flood,2025-01-01,\n",
        2: "k,A,fire,2025-01-01,\nk,A,theft,2025-06-01,2025-05-01\n,Z,z,2025-01-01,\n",
        3: "k,B,fire,2025-01-01,\nk,B,flood,2025-01-01,\n,Z,z,2025-01-01,\n",
    }
    for month in order:
        project.land(f"f/t_2025-0{month}-01.csv", "id,value,kind,starts,ends\n" + rows[month])
        project.load()
    assert timeline(project, "k") == [("B", "01-01", None)]


def test_silver_does_not_depend_on_the_readers_zone(project):
    daily = feed(
        "extract: snapshot, key: id, types: {starts: timestamp}", "", '{id: "id || starts::DATE", value: value}'
    )
    project.rules(MODEL, {"f": daily}, zone="America/New_York")
    project.land("f/t_2025-01-01.csv", f"{HEADER}k,A,2025-01-01 10:00,\n")
    project.land("f/t_2025-02-01.csv", f"{HEADER}k,B,2025-01-01 22:00,\n,B,2025-01-01 22:00,\n")
    project.crisp("run", status=3)
    assert project.rows("fact", "value") == project.sql("SELECT value FROM silver.f_t") == [("B",)]


def test_a_held_snapshot_does_not_lower_the_number_of_rows_to_keep(project):
    project.rules(MODEL, {"f": "tables: {t: {files: 't_*.csv', extract: snapshot, key: id, types: {n: integer}}}"})
    project.land("f/t_2025-01-01.csv", "id,n\nk,1\nk,2\nk,3\n")
    project.land("f/t_2025-02-01.csv", "id,n\nk,1\nk,bad\n")
    project.land("f/t_2025-03-01.csv", "id,n\nk,1\nk,2\n,9\n")
    project.crisp("run", status=3)
    assert project.sql("SELECT n FROM silver.f_t ORDER BY n") == [(1,), (2,), (3,)]


@pytest.mark.parametrize("stray", ["2,,Z,", "2,z,Z,unreadable"])
def test_discarding_a_stray_row_does_not_retire_its_scope(project, stray):
    project.rules(MODEL, {"f": feed("extract: snapshot, key: [book, id], scope: book, types: {n: integer}")})
    project.land("f/t_2025-01-01.csv", "book,id,value,n\n1,gone,A,\n1,k,A,\n2,m,A,\n")
    project.land("f/t_2025-02-01.csv", f"book,id,value,n\n{stray}\n1,k,B,\n")
    project.load()
    project.crisp("waive", 1, "--discard", "--reason", "a stray line")
    assert project.rows("fact", "id value") == [("k", "B"), ("m", "A")]

    project.land("f/t_2025-02-01.csv", f"book,id,value,n\n{stray}\n1,k,C,\n")
    counts = project.load()["SRC"].counts
    assert (counts.filtered, counts.unaccounted) == (1, 0)
    assert project.rows("fact", "id value") == [("k", "C"), ("m", "A")]
    project.crisp("verify", "--rebuild")

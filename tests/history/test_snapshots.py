import duckdb
import pytest

from tests.harness import Project
from tests.history.cases import MODEL, feed, open_holds, versions

# DuckDB's own hash gives these one value.
TWINS = "aaaaaaa1aaaaaaa0", "aaaaaaataaaaaaa7"
JANUARY = f"""id,value
late,A
back,A
returns,A
filled,
emptied,A
cased,abc
spaced,a b
padded,a
twins,{TWINS[0]}
steady,A
"""
FEBRUARY = f"""id,value
late,B
back,A
filled,A
emptied,
cased,ABC
spaced,a  b
padded,"a "
twins,{TWINS[1]}
steady,A
"""
MARCH = FEBRUARY.replace("late,B", "late,A").replace("back,A", "back,B") + "returns,A\n"
APRIL = MARCH.replace("back,B", "back,A")


@pytest.fixture(scope="module", params=["interval_close", "strict_tombstone"])
def story(request, tmp_path_factory):
    """January, then March and April in one run, then February."""
    project = Project(tmp_path_factory.mktemp("snapshots"))
    project.rules(f"immutability: {request.param}{MODEL}", {"f": feed("extract: snapshot, key: id")})
    project.mode = request.param
    project.land("f/t_2025-01-01.csv", JANUARY)
    project.load()
    project.land("f/t_2025-03-01.csv", MARCH)
    project.land("f/t_2025-04-01.csv", APRIL)
    project.load()
    project.crisp("mark", "before")
    project.accepted = project.sql("FROM sp_core_conform.fact")
    project.land("f/t_2025-02-01.csv", FEBRUARY)
    project.load()
    return project


def test_a_late_extract_falls_between_two_that_agree(story):
    assert versions(story, "late") == [("A", "01-01", "02-01"), ("B", "02-01", "03-01"), ("A", "03-01", None)]


def test_a_late_extract_leaves_the_earlier_answer_at_its_warehouse_time(story):
    asked = ("fact", "value", "--where", "id = 'late'", "--system-at", "2025-02-15")
    assert story.rows(*asked) == [("B",)]
    assert story.rows(*asked, "--warehouse-at", "before") == [("A",)]


def test_extracts_in_one_run_each_make_their_version(story):
    assert versions(story, "back") == [("A", "01-01", "03-01"), ("B", "03-01", "04-01"), ("A", "04-01", None)]


def test_a_key_vanishes_and_returns(story):
    assert versions(story, "returns") == [("A", "01-01", "02-01"), ("A", "03-01", None)]


@pytest.mark.parametrize(
    ("key", "before", "after"),
    [
        ("filled", None, "A"),
        ("emptied", "A", None),
        ("cased", "abc", "ABC"),
        ("spaced", "a b", "a  b"),
        ("padded", "a", "a "),
        ("twins", *TWINS),
    ],
)
def test_the_least_change_is_one_new_version(story, key, before, after):
    assert versions(story, key) == [(before, "01-01", "02-01"), (after, "02-01", None)]


def test_an_unchanged_fact_is_stored_once(story):
    assert story.sql("SELECT value, load_id FROM sp_core_conform.fact WHERE id = 'steady'") == [("A", 1)]


def test_each_mode_keeps_its_promise(story):
    if story.mode == "strict_tombstone":
        assert [row for row in story.sql("FROM sp_core_conform.fact") if row in story.accepted] == story.accepted
    else:
        unclosed = "SELECT id, value FROM sp_core_conform.fact WHERE record_kind = 'ASSERTION' AND system_to IS NULL"
        assert sorted(story.sql(unclosed)) == sorted(story.rows("fact", "id value"))


def test_a_plain_duckdb_client_can_ask_at_any_time(story):
    with duckdb.connect(story.home.database, read_only=True) as client:
        [(mark,)] = client.execute("SELECT CAST(warehouse_time AS TEXT) FROM crisp_ledger.mark").fetchall()
        ask = "SELECT value FROM span.fact_at(system_at := '2025-02-15', warehouse_at := ?) WHERE id = 'late'"
        assert [client.execute(ask, [at]).fetchall() for at in (None, mark)] == [[("B",)], [("A",)]]


def test_composite_keys_neither_collide_nor_churn(project):
    model = "entities: {fact: {key: [a, b], columns: {a: text, b: text, value: text}}}"
    project.rules(model, {"f": feed("extract: snapshot, key: [a, b]", columns="{a: a, b: b, value: value}")})
    rows = "a,bc,1\nab,c,2\na,,3\n,a,4\n"
    project.land("f/t_2025-01-01.csv", f"a,b,value\n{rows}")
    project.load()
    # With another column, no row is recognised by its text.
    project.land("f/t_2025-02-01.csv", f"a,b,value,note\n{rows.replace('\n', ',x\n')}")
    project.load()
    assert project.sql("SELECT a, b, value, system_to FROM sp_core_conform.fact ORDER BY value") == [
        ("a", "bc", "1", None),
        ("ab", "c", "2", None),
        ("a", None, "3", None),
        (None, "a", "4", None),
    ]


def test_a_scoped_snapshot_retires_only_in_its_scope_and_overtakes_changes(project):
    settings = "extract: snapshot, key: [book, id], scope: book, change_files: 'delta_*.csv'"
    project.rules(MODEL, {"f": feed(settings)})
    project.land("f/t_2025-01-01.csv", "book,id,value\nx,kept,A\nx,gone,A\ny,other,A\n")
    project.land("f/t_2025-03-01.csv", "book,id,value\nx,kept,A\n")
    project.load()
    project.land("f/delta_2025-02-01.csv", "book,id,value\nx,kept,B\ny,other,B\n")
    project.load()
    assert versions(project, "kept") == [("A", "01-01", "02-01"), ("B", "02-01", "03-01"), ("A", "03-01", None)]
    assert versions(project, "gone") == [("A", "01-01", "03-01")]
    assert versions(project, "other") == [("A", "01-01", "02-01"), ("B", "02-01", None)]


def test_a_shortened_cover_retires_its_last_month(project):
    model = "entities: {fact: {key: [id, month], columns: {id: text, month: date, value: 'decimal(18,2)'}}}"
    table = feed(
        "extract: snapshot, key: id, types: {value: 'decimal(18,2)'}",
        "split: MONTHS, valid_from: split_from, valid_to: split_to",
        "{id: id, month: split_from, value: value}",
    )
    splits = "rule_id,runs_on,feed,table,unit,from_column,to_column,apportion,basis\n"
    project.rules(model, {"f": table}, grain_expansion=f"{splits}MONTHS,silver,f,t,month,starts,ends,value,days\n")
    project.land("f/t_2025-01-01.csv", "id,value,starts,ends\nP,90,2025-01-01,2025-04-01\n")
    project.load()
    project.land("f/t_2025-02-01.csv", "id,value,starts,ends\nP,59,2025-01-01,2025-03-01\n")
    project.load()
    assert versions(project, "P", columns="month value system_from system_to") == [
        ("2025-01-01", "31.00", "01-01", None),
        ("2025-02-01", "28.00", "01-01", None),
        ("2025-03-01", "31.00", "01-01", "02-01"),
    ]


def test_a_row_of_unknown_key_stops_retirement_until_it_is_discarded(project):
    project.rules(MODEL, {"f": feed("extract: snapshot, key: id")})
    project.land("f/t_2025-01-01.csv", "id,value\nkept,A\nmissing,A\n")
    project.land("f/t_2025-02-01.csv", "id,value\nkept,B\n,A\n")
    project.load()
    assert sorted(project.rows("fact", "id value")) == [("kept", "B"), ("missing", "A")]
    assert open_holds(project) == [("EMPTY_KEY", None)]
    project.crisp("waive", 1, "--discard", "--reason", "a stray line")
    assert versions(project, "missing") == [("A", "01-01", "02-01")]


@pytest.mark.parametrize("change_comes_first", [True, False])
def test_a_discarded_row_is_not_one_that_its_key_lost(project, change_comes_first):
    """Once the change overtakes January's snapshot, nobody is asked about January's inverted row."""
    settings = "extract: snapshot, key: id, change_files: 'delta_*.csv'"
    project.rules(MODEL, {"f": feed(settings, "valid_from: starts, valid_to: ends")})
    header, inverted = "id,value,starts,ends\n", "k,X,2024-06-01,2024-05-01\n"
    change = ("f/delta_2025-01-01.csv", f"{header}k,B,2024-01-01,\n")
    january = ("f/t_2025-01-01.csv", f"{header}k,A,2024-01-01,\n{inverted}")
    february = ("f/t_2025-02-01.csv", f"{header}k,C,2024-01-01,\n,D,2024-01-01,\nk,Y,2024-06-01,2024-05-01\n")
    for file in (change, january, february) if change_comes_first else (january, february, change):
        project.land(*file)
        project.load()
        holds = "SELECT hold_id FROM crisp_ledger.hold WHERE rule_id = 'INVERTED_PERIOD' AND decision IS NULL"
        for (hold,) in project.sql(holds):
            project.crisp("waive", hold, "--discard", "--reason", "a stray line", status=None)
    assert project.rows("fact", "value") == [("C",)]
    assert open_holds(project) == [("EMPTY_KEY", None)]


def test_a_keyless_snapshot_with_an_unreadable_row_retires_no_copy(project):
    table = feed("extract: snapshot, types: {value: integer}", columns="{id: _row_key, value: value}")
    project.rules(MODEL, {"f": table})
    project.land("f/t_2025-01-01.csv", "value\n10\n")
    project.land("f/t_2025-02-01.csv", "value\n10\n10\nten\n")
    project.land("f/t_2025-03-01.csv", "value\n10\n1O\n")
    project.load()
    assert project.rows("fact", "value") == [("10",), ("10",)]


def test_retracting_a_keyless_snapshot_withdraws_the_copy_that_its_second_file_gave(project):
    project.rules(MODEL, {"f": feed("extract: snapshot", columns="{id: _row_key, value: value}")})
    for name in ("t_2025-01-01.csv", "t_2025-02-01_a.csv", "t_2025-02-01_b.csv"):
        project.land(f"f/{name}", "value\n10\n")
    project.load()
    project.crisp("accept", "E2")
    assert project.rows("fact", "value") == [("10",), ("10",)]
    project.crisp("retract", "E2")
    assert project.rows("fact", "value") == [("10",)]

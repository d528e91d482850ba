from datetime import date

import duckdb
import pytest

from tests.books import loaded_books, send
from tests.harness import Project
from tests.silver.loading import csv, items

MODEL = "entities: {a: {key: id, columns: {id: text}}, b: {key: id, columns: {id: text}}}"
TABLE = (
    "NAME: {files: NAME_*.csv, extract: snapshot, key: id, types: {starts: date, ends: date},"
    " conform: [{entity: NAME, valid_from: starts, valid_to: ends, columns: {id: id}}]}"
)
OVERLAPS = """
    SELECT a.id, CAST(span.overlap_from(a, b) AS DATE) AS starts, CAST(span.overlap_to(a, b) AS DATE) AS ends
    FROM span.a_timeline AS a JOIN span.b_timeline AS b ON a.id = b.id AND span.overlap(a, b)
"""


def test_a_mart_joins_two_entities_over_their_overlapping_periods(project):
    project.rules(MODEL, {"f": f"tables: {{{TABLE.replace('NAME', 'a')}, {TABLE.replace('NAME', 'b')}}}"})
    project.write("rules_data/marts/both.sql", OVERLAPS)
    march = "2025-03-01,2025-04-01"
    periods = {
        "inside": (march, "2025-03-10,2025-03-20"),
        "across": (march, "2025-03-15,2025-05-01"),
        "touching": (march, "2025-04-01,2025-05-01"),
        "open": (march, ","),
        "unbounded": (",", ","),
    }
    for side, name in enumerate("ab"):
        rows = [f"{case},{both[side]}" for case, both in periods.items()]
        project.land(f"f/{name}_2025-01-01.csv", "\n".join(["id,starts,ends", *rows, ""]))
    project.load()
    project.crisp("mark", "before")
    project.write("rules_data/marts/other.sql", "SELECT 1")
    project.crisp("rules", "release", "--yes", "--reason", "so that the mark has a release of its own")
    for as_of in ((), ("--warehouse-at", "before")):
        assert project.rows("both", "id starts ends", *as_of) == [
            ("across", "2025-03-15", "2025-04-01"),
            ("inside", "2025-03-10", "2025-03-20"),
            ("open", "2025-03-01", "2025-04-01"),
            ("unbounded", None, None),
        ]


def test_retracting_a_misdated_extract_takes_back_the_day_on_which_marts_are_valued(project):
    send(loaded_books(project), "b", "12-31", "8,y,R,1,misdated")
    project.load()
    project.crisp("mark", "wrong")
    (extract,) = (row["extract_id"] for row in project.json("extracts") if "12-31" in row["file"])
    project.crisp("retract", extract, "--reason", "a test")
    day = ("query", "--sql", "SELECT span.day_of(system_at) AS day FROM span.as_of")
    assert project.json(*day) == [{"day": "2025-02-28"}]
    assert project.json(*day, "--warehouse-at", "wrong") == [{"day": "2025-12-31"}]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A plain DuckDB connection to a warehouse in which an amount went from 20 to 30 after the mark."""
    project = loaded_books(Project(tmp_path_factory.mktemp("span")))
    project.crisp("mark", "close")
    send(project, "a", "03-31", "1,x,P,100,one", "2,x,R,30,two", "3,y,C,5,three")
    project.load()
    with duckdb.connect(project.home.database, read_only=True) as connection:
        yield connection


@pytest.mark.parametrize(
    ("as_of", "amounts"),
    [
        ("", [30]),
        ("warehouse_at := 'close'", [20]),
        ("warehouse_at := now()", [30]),
        (f"warehouse_at := DATE '{date(2020, 1, 1)}'", []),
        ("warehouse_at := 'close', system_at := '2025-02-15'", [10]),
    ],
)
def test_any_client_can_ask_at_a_mark_or_a_time(client, as_of, amounts):
    assert [
        row[0] for row in client.sql(f"SELECT amount FROM span.txn_at({as_of}) WHERE id = '2'").fetchall()
    ] == amounts


@pytest.mark.parametrize(
    ("when", "error"), [("2999-01-01", "is in the future"), ("clsoe", "neither a mark nor a time")]
)
def test_a_macro_refuses_the_future_and_an_unknown_mark(client, when, error):
    with pytest.raises(duckdb.Error, match=f"{when}.* {error}"):
        client.sql(f"SELECT count(*) FROM span.txn_at(warehouse_at := '{when}')").fetchall()


def test_an_argument_may_be_a_column_of_the_same_entity_or_of_the_marks(project):
    items(project, "extract: snapshot")
    for month, amount in (("01", 1), ("03", 3), ("02", 2)):  # the late one closes a version again, with a tombstone
        project.land(f"f/item_2025-{month}-01.csv", csv(f"a,{amount}", "b,7"))
        project.load()
    project.crisp("mark", "close")
    then = "FROM span.item, span.item_at(system_at := item.system_from) AS then_ WHERE item.id = 'b'"
    assert project.sql(f"SELECT then_.id, then_.amount {then} ORDER BY 1") == [("a", 1), ("b", 7)]
    marked = "FROM crisp_ledger.mark, span.item_at(warehouse_at := mark.name)"
    assert project.sql(f"SELECT sum(amount) {marked}") == [(10,)]


@pytest.mark.parametrize("alias", ["asked", "assertion", "txn"])
def test_a_macros_argument_is_never_taken_for_the_entitys_own_column(client, alias):
    asked = f"SELECT amount FROM (VALUES (TIMESTAMPTZ '2025-02-15')) AS {alias}(system_from), span.txn_at(system_at := "
    assert client.sql(f"{asked}{alias}.system_from) WHERE id = '2'").fetchall() == [(10,)]
    with pytest.raises(duckdb.BinderException, match=r"Ambiguous .*system_from"):
        client.sql(f"{asked}system_from)")


@pytest.mark.parametrize(
    ("time", "expected_amount", "expected_day"),
    [
        ("'2025-03-30 23:59'", 20, 30),
        ("TIMESTAMP '2025-03-30 23:59'", 20, 30),
        ("DATE '2025-03-31'", 30, 31),
        ("'2025-03-30T23:59:00-01:00'", 30, 31),
        ("'2025-03-31 08:00:00 Asia/Tokyo'", 20, 30),
        ("TIMESTAMPTZ '2025-03-31 00:00:00Z'", 30, 31),
    ],
)
@pytest.mark.parametrize("client_zone", ["America/Los_Angeles", "Asia/Tokyo"])
def test_a_time_with_no_offset_is_in_the_models_zone_in_any_client(
    client, client_zone, time, expected_amount, expected_day
):
    with client.cursor() as cursor:
        cursor.execute(f"SET TimeZone = '{client_zone}'")
        query = f"SELECT amount, day(span.day_of({time})) FROM span.txn_at(system_at := {time}) WHERE id = '2'"
        assert cursor.sql(query).fetchall() == [(expected_amount, expected_day)]

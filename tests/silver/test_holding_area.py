import csv as csv_module
import io

import openpyxl
import pytest

from crisp_assets.conform import stages
from crisp_assets.governance.releasing import ensure_release
from crisp_assets.silver.adaptors import BoundAdaptor
from crisp_assets.silver.intake import take_in
from crisp_assets.warehouse.database import open_warehouse
from tests.harness import Project
from tests.silver.loading import ITEM_MODEL, csv, held, item_feed, items

FORMULA = '=HYPERLINK("x")'


@pytest.fixture(scope="module")
def holding(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("holding"))
    feed = item_feed("extract: upsert")
    project.rules(ITEM_MODEL, {"f": feed, "g": feed}, sources={"g": "OTHER"})
    project.land(
        "f/item_2025-01-31.csv", csv('007,"=HYPERLINK(""x"")",@me', ",-2,x", "ok,1,", header="ID,Amount,State")
    )
    project.land("g/item_2025-01-31.csv", csv("z,lots"))
    project.load()
    return project


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ((), ["007", None, "z"]),
        (("--source", "OTHER"), ["z"]),
        (("--rule", "empty_key"), [None]),
        (("--where", "line = 2 AND feed = 'f'"), ["007"]),
    ],
)
def test_held_filters(holding, options, ids):
    assert [hold["row"]["id"] for hold in holding.json("held", *options)] == ids


def test_held_as_csv_has_the_row_under_its_headers_and_no_formula(holding):
    rows = csv_module.DictReader(io.StringIO(holding.crisp("held", "--source", "SRC", "--format", "csv").out))
    assert [(row["line"], row["state"], row["id"], row["amount"], row["state_"]) for row in rows] == [
        ("2", "open", "007", f"'{FORMULA}", "'@me"),
        ("3", "open", "", "-2", "x"),
    ]


def test_held_as_a_sheet_keeps_text_as_text(holding, tmp_path):
    holding.crisp("held", "--source", "SRC", "--output", tmp_path / "held.xlsx")
    header, first, _ = openpyxl.load_workbook(tmp_path / "held.xlsx").active.rows
    cells = {name.value: (cell.value, cell.data_type) for name, cell in zip(header, first, strict=True)}
    assert (cells["id"], cells["amount"]) == (("007", "s"), (FORMULA, "s"))


def test_an_adaptor_holds_a_value_that_it_would_change_or_cannot_work_out(project):
    model = """
        entities:
          item:
            key: [id]
            columns: {id: text, half: "decimal(5,2)", count: integer, ratio: double, day: date}
    """
    feed = """
        tables:
          item:
            files: "*.csv"
            extract: upsert
            key: n
            types: {amount: "decimal(18,2)", divisor: integer}
            conform:
              - entity: item
                valid_from: first
                valid_to: last
                columns: {id: id, half: amount / 2, count: CAST(count AS INTEGER), ratio: 1 / divisor, day: day}
    """
    project.rules(model, {"f": feed})
    rows = ["1,good,0.14,3,4,25 Apr 2025,,", "2,fine,0.01,,,,,", "3,big,9000,,,,,", "4,cast,,x,,,,", "5,zero,,,0,,,"]
    rows += ["6,day,,,,03/04/2025,,", "7,,,,,,,", "8,back,,,,,2025-02-01,2025-01-01"]
    project.land("f/2025-01-31.csv", csv(*rows, header="n,id,amount,count,divisor,day,first,last"))
    project.load()
    found = project.sql("SELECT id, half::TEXT, count, ratio, day::TEXT FROM span.item")
    assert found == [("good", "0.07", 3, 0.25, "2025-04-25")]
    assert [message for _, message in held(project, "n, message")] == [
        "half has more decimal places than decimal(5,2), so digits would be lost",
        "half is too large for decimal(5,2), so digits would be lost",
        "the expression for count fails",
        "ratio is not a number",
        "day has two readings: set `date_order` to DMY, MDY or YMD in the feed",
        "the key of item is empty",
        "the period of item is empty or inverted",
    ]


def test_every_row_read_has_one_fate(project):
    feed = item_feed("extract: snapshot").replace("entity: item,", "entity: item, where: amount <> 0,")
    project.rules(ITEM_MODEL, {"f": feed})
    project.land("f/item_2025-01-31.csv", csv("same,1", "respelt,2"))
    project.load()
    project.land("f/item_2025-02-28.csv", csv("same,1", "respelt,2.00", "new,3", "new,3", "nil,0", "bad,x"))
    c = project.load()["SRC"].counts
    assert (c.read, c.loaded, c.unchanged, c.duplicate, c.filtered, c.held) == (6, 1, 2, 1, 1, 1)


@pytest.fixture
def losing(project, monkeypatch):
    """A programme whose adaptor loses a row, as a fault in the engine might."""
    claims = BoundAdaptor.claims
    monkeypatch.setattr(BoundAdaptor, "claims", lambda *a, **k: t"(FROM {claims(*a, **k)} WHERE id <> 'b')")
    items(project, "extract: upsert").land("f/item_2025-01-31.csv", csv("a,1", "b,2"))
    return project


def test_a_lost_row_has_no_fate(losing):
    ensure_release(losing.home)
    with open_warehouse(losing.home) as warehouse:
        take_in(warehouse, "SRC")
        counts = stages.load_at_once(warehouse, "SRC").counts
    assert (counts.read, counts.loaded, counts.unaccounted) == (2, 1, 1)


@pytest.mark.slow
def test_a_lost_row_fails_the_run(losing):
    result = losing.crisp("run", status=None)
    assert result.status != 0
    assert "1 of the 2 rows read are not accounted for" in result.text

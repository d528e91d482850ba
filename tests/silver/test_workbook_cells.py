"""What a merged or faulty cell means depends on the table, and follows a release with no need of the file."""

import openpyxl
import pytest

from crisp_assets.governance.releasing import release
from tests.silver.loading import ITEM_MODEL, amounts, held, item_feed, items

WITH_FEE = ITEM_MODEL.replace("id: text,", 'id: text, fee: "decimal(18,2)",')


def load(project, *rows, merge=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    if merge:
        book.active.merge_cells(merge)
    book.save(path := project.land("f/item_2025-01-31.xlsx", ""))
    project.load()
    path.unlink()


def with_fee(project, *settings, typed=True):
    feed = item_feed("extract: snapshot", *settings, files="item*").replace("id: id,", "id: id, fee: fee,")
    project.rules(WITH_FEE, {"f": feed.replace("types: {", "types: {fee: double, ") if typed else feed})


def test_an_error_or_an_uncalculated_formula_is_not_a_blank(project):
    items(project, "extract: snapshot", files="item*")
    rows = [["a", "#N/A"], ["b", "=1+1"], ["#REF!", "#N/A"], ["d", 4, "#DIV/0!"], ["=A5", "=B5"]]
    load(project, ["id", "amount", "extra"], *rows)
    assert amounts(project) == {"d": 4}
    assert held(project, "line, split_part(message, ':', 1)") == [
        (2, "amount is an error cell"),
        (3, "amount is a formula that was never calculated"),
        (4, "id is an error cell"),
        (6, "id is a formula that was never calculated"),
    ]


def test_an_error_cell_holds_its_row_only_while_the_table_uses_its_column(project):
    with_fee(project)
    load(project, ["id", "amount", "fee"], ["a", 1, "#N/A"], ["b", 2, 3])
    assert amounts(project) == {"b": 2}
    items(project, "extract: snapshot", files="item*")
    release(project.home, "no fee")
    assert (amounts(project), held(project)) == ({"a": 1, "b": 2}, [])


@pytest.mark.parametrize("typed", [True, False])
def test_a_merged_amount_counts_once_in_a_column_that_a_release_adds(project, typed):
    items(project, "extract: snapshot", files="item*")
    load(project, ["id", "amount", "charge"], ["a", 1, 30], ["b", 2, None], merge="C2:C3")
    with_fee(project, "aliases: {fee: charge}", typed=typed)
    release(project.home, "a fee")
    assert project.rows("item", "id fee") == [("a", "30.00"), ("b", None)]


def test_a_real_number_under_an_alias_keeps_its_decimal_point(project):
    feed = item_feed("extract: snapshot", "aliases: {amount: value}", files="item*")
    project.rules(ITEM_MODEL, {"f": f'decimal: ","\n{feed}'})
    load(project, ["id", "value"], ["a", 1.25], ["b", "1.250"])
    assert amounts(project) == {"a": 1.25, "b": 1250}

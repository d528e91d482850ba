from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import inline_table, repeated_hashes, trimmed

KINDS = ("VARCHAR", "VARCHAR", "BIGINT", "BOOLEAN", "DECIMAL(38,9)", "DOUBLE", "DATE", "TIMESTAMPTZ", "VARCHAR")
ROW = (
    "it's \"é😀\" \\ \0\n'); --",
    "007",
    -(2**62) - 1,
    True,
    Decimal("12345678901234567890.123456789"),
    0.1,
    date(2025, 1, 31),
    datetime(2025, 1, 31, 1, 2, 3, 4, UTC),
    None,
)


@pytest.mark.parametrize("count", [0, 1, 1000])
def test_an_inline_table_of_any_size_gives_its_values_back(count):
    columns = {f"c{number}": kind for number, kind in enumerate(KINDS)}
    assert Engine().rows(t"FROM {inline_table(columns, [ROW] * count)}") == [ROW] * count


def test_every_kind_of_outer_space_is_trimmed_and_no_other():
    texts = ["a", " a", "a ", "\u00a0a", "a\u3000", "a b", "é", "\ta", " ", "", None]
    listed = inline_table({"place": "INTEGER", "text": "VARCHAR"}, enumerate(texts))
    found = Engine().column(t"SELECT {trimmed(t'text')} FROM {listed} ORDER BY place")
    assert found == ["a", "a", "a", "a", "a", "a b", "é", "\ta", "", "", None]


def test_the_values_that_come_again_are_found_by_their_hashes():
    rows = [("a", 1), ("a", 2), ("b", 1), (None, 1), ("a", 1), (None, 1), ("a", 1)]
    listed = inline_table({"text": "VARCHAR", "number": "INTEGER"}, rows)
    again = repeated_hashes(listed, t"text", t"number")
    found = Engine().rows(t"SELECT DISTINCT * FROM {listed} WHERE hash(text, number) IN ({again}) ORDER BY text")
    assert found == [("a", 1), (None, 1)]

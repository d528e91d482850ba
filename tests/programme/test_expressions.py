import duckdb
import pytest

from crisp_assets.programme.expressions import Expression
from crisp_assets.programme.sql_text.scalars import AGGREGATES
from crisp_assets.programme.sql_text.syntax import UNREPEATABLE

ROW = """SELECT 100 AS "limit", 'a' AS "order", DATE '2025-01-31' AS "from", DATE '2025-03-01' AS "end", 2 AS "day",
    DATE '2020-01-01' AS "current_date", 'P1' AS policy_no, 'k' AS _row_key"""


@pytest.fixture(scope="module")
def database():
    with duckdb.connect() as connection:
        yield connection


@pytest.mark.parametrize(
    ("text", "columns", "value"),
    [
        ("limit", "limit", 100),
        ("limit * 2", "limit", 200),
        ("end - from", "end from", 29),
        ("case when end > from then order else 'end' end", "end from order", "a"),
        ("year(current_date)", "current_date", 2020),
        ("Policy No", "policy_no", "P1"),
        ("""PolicyNo || ' PolicyNo ' || "Policy No" -- PolicyNo""", "policy_no", "P1 PolicyNo P1"),
        ("'é😀' || POLICY_NO.lower() || _row_key", "_row_key policy_no", "é😀p1k"),
        ("extract(month from end)", "end", 3),
        ("date_diff(day, from, end) + day", "day end from", 31),
        ("month(from + interval (day) month)", "day from", 3),
        ("list_transform([1], lambda x: x + Limit)", "limit", [101]),
        ("[x + Limit for x in [1]]", "limit", [101]),
        ("trim(both 'P' from PolicyNo)::integer", "policy_no", 1),
        ("{'a': Limit}.a", "limit", 100),
        ("order is not distinct from 'a' and limit not between 1 and 2", "limit order", True),
        ("'it''s'", "", "it's"),
        ("-1", "", -1),
        ("NULL", "", None),
    ],
)
def test_an_expression_reads_the_columns_that_it_names(database, text, columns, value):
    expression = Expression.parse(text)
    assert sorted(expression.columns) == columns.split()
    assert database.sql(f"SELECT ({expression.sql}\n) FROM ({ROW})").fetchall() == [(value,)]


def test_only_the_columns_of_the_text_change():
    assert Expression.parse("IfNull( A,1.10 )  // 2").sql == 'IfNull( "a",1.10 )  // 2'


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "empty"),
        ("(select max(a) from t)", "a query"),
        ("a in (select 1)", "a query"),
        ("sum(a)", "aggregate"),
        ("a - lag(a) over ()", "window"),
        ("unnest(a)", "unnest"),
        ("a; b", "semicolon"),
        ("a, b", "not one expression"),
        ("a as b", "not one expression"),
        ("a) or (b", "not one expression"),
        ("a +", "cannot be read"),
        ("'open", "never closed"),
        ("*", "name each column"),
        ("t.a", "without 't.'"),
        ("Amount (GBP)", "write it as amount_gbp"),
        ("Commission %", "write it as commission"),
        ("(" * 500 + "a" + ")" * 500, "cannot be read"),
        *((text, "not repeatable") for text in ("now()", "a * RANDOM ()", "uuid()", "current_date()", "age(dob)")),
    ],
    ids=lambda value: value[:30],
)
def test_anything_but_one_repeatable_scalar_is_refused(text, reason):
    with pytest.raises(ValueError, match=reason):
        Expression.parse(text)


def test_the_lists_of_functions_keep_up_with_duckdb(database):
    def names(condition):
        return {
            name
            for (name,) in database.sql(f"SELECT function_name FROM duckdb_functions() WHERE {condition}").fetchall()
        }

    assert names("function_type = 'aggregate'") - AGGREGATES == set()
    assert names("stability = 'VOLATILE'") - UNREPEATABLE == {"error"}

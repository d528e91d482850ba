from datetime import date
from decimal import Decimal

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crisp_assets.programme.feeds import Feed
from crisp_assets.programme.types import DataType
from crisp_assets.silver import values
from crisp_assets.silver.values.cells import EXCEL_EPOCH
from crisp_assets.warehouse.sql import inline_table, render

MONEY = "decimal(18,2)"
CONNECTION = duckdb.connect()
CONNECTION.execute("SET TimeZone = 'UTC'").fetchall()


def outcomes(texts, kind, plain=False, value_format=None, in_workbook=False, **settings):
    """For each text, its value as text, or `held: ` and the reason."""
    feed, kind = Feed.model_construct(name="pas", tables={}, **settings), DataType.parse(kind)
    epoch = EXCEL_EPOCH if in_workbook else t"CAST(NULL AS TIMESTAMP)"
    cell = values.Cell(t"x", value_format, t"{plain}", workbook_epoch=epoch)
    value, why = values.read(cell, kind, feed, "Europe/London"), values.why_unreadable(cell, kind, feed)
    source = inline_table({"x": "VARCHAR"}, [[text] for text in texts])
    query = t"SELECT x, coalesce(CAST({value} AS VARCHAR), 'held: ' || {why}) FROM {source}"
    return dict(CONNECTION.execute(render(query)).fetchall())


def check(expected, kind, **settings):
    assert outcomes(expected, kind, **settings) == expected


def check_held(texts, reason, kind, **settings):
    found = outcomes(texts, kind, **settings)
    assert {text: why for text, why in found.items() if not (why.startswith("held: ") and reason in why)} == {}


def test_amounts_with_one_reading_need_no_setting():
    thousands = ["1234.5", "1,234.50", "1.234,50", "1 234,50", "1\u00a0234,50", "1'234.50", " +1234.500 ", "1.2345E3"]
    currencies = ["£1,234.50", "US$ 1,234.50", "1.234,50 €", "EUR 1234,50"]
    negatives = ["-20", "(20.00)", "20.00-", "\u221220", "-£20", "£-20", "($20.00)", "$ (20.00)", "20,00 €-"]
    others = {
        "12,5": "12.50",
        "1e+05": "100000.00",
        ".5": "0.50",
        "1,23,456.00": "123456.00",
        "1.234.567": "1234567.00",
    }
    check(dict.fromkeys(thousands + currencies, "1234.50") | dict.fromkeys(negatives, "-20.00") | others, MONEY)


def test_an_amount_with_two_readings_needs_the_decimal_setting():
    check_held(["1,234", "-12,345", "1.500 €", "1.500-"], "set `decimal`", MONEY)
    for kind in ("integer", MONEY, "decimal(18,3)", "decimal(19,4)", "double"):
        check_held(["25.000", "-1.234"], "set `decimal`", kind)
    check({"0.125": "0.125", "1234.567": "1234.567", "1.25": "1.250"}, "decimal(18,3)")
    check({"1.085": "1.085000", "1,085": "1.085000"}, "decimal(9,6)")  # 1,085 does not fit the type
    check({"1.085": "1.085"}, "double", plain=True)
    check({"1,234": "1234.00", "1.500 €": "1.50"}, MONEY, decimal=".")
    check({"1,230": "1.23", "1.234": "1234.00", "1.500 €": "1500.00", "-12,5": "-12.50"}, MONEY, decimal=",")


def test_an_amount_that_contradicts_the_feed_is_held():
    check_held(["12,5", "1.234,50"], '`decimal: "."`', MONEY, decimal=".")
    check_held(["12.5", "1,234.50"], '`decimal: ","`', MONEY, decimal=",")


def test_a_real_number_is_plain_whatever_the_feed_says():
    check({"1.234": "1.234", "-5": "-5.000"}, "decimal(18,3)", decimal=",", plain=True)


def test_digits_are_never_lost():
    lossy = [
        "1.005",
        "1e-3",
        "0.0000000001",
        "123456789012345.678",
        "12345678901234.567",
        "1.0000001",
        "1e16",
        "9" * 50,
    ]
    check_held(lossy, "digits would be lost", MONEY, decimal=".")
    check_held(["5.5", "1e-1", "9223372036854775808"], "digits would be lost", "integer")


def test_a_floats_noise_is_no_loss():
    noisy = {"0.30000000000000004": "0.30", "0.7999999999999999": "0.80", "0.100000000000023": "0.10"}
    check(noisy | {"5.551115123125783e-17": "0.00", "-123456789.12000002": "-123456789.12"}, MONEY)


@pytest.mark.parametrize("kind", [MONEY, "integer", "double"])
def test_what_is_not_a_number_is_held(kind):
    texts = [
        "nan",
        "inf",
        "-Infinity",
        "1_000",
        "0x10",
        "-",
        ".",
        "e5",
        ".e5",
        "--5",
        "(5",
        "(-5)",
        "1 2",
        "1,2,3",
        "5 CR",
    ]
    check_held([*texts, "1.2.3", "50¢", "£", "1£2"], "is not a number", kind)
    check_held(["5%"], "percentage", kind)
    check_held(["20.-", "CHF 1'234.\u2013"], "a point and a dash", kind)
    check_held(["1e999"], "too large", kind)


def test_integers_and_doubles_take_the_same_spellings():
    check({"5.0": "5", "1,000": "1000", "007": "7", "(3)": "-3", "1e3": "1000", "500e-2": "5"}, "integer", decimal=".")
    check({"1,5": "1.5", "1e-300": "1e-300", "0.1234567": "0.1234567"}, "double")


@settings(max_examples=15, deadline=None)
@given(st.lists(st.tuples(st.integers(-(10**12) + 1, 10**12 - 1), st.integers(-8, 8)), min_size=30, max_size=30))
def test_a_number_is_read_exactly_or_not_at_all(parts):
    numbers = [Decimal(digits).scaleb(exponent) for digits, exponent in parts]
    texts = {format(number, style): number for number in numbers for style in ("f", ",f", "e", "E")}
    for kind, step, limit in [(MONEY, Decimal("0.01"), 10**16), ("integer", 1, 2**63)]:
        found = outcomes(texts, kind, decimal=".")
        read = {text: None if value.startswith("held") else Decimal(value) for text, value in found.items()}
        assert read == {text: n if n % step == 0 and abs(n) < limit else None for text, n in texts.items()}


def test_booleans():
    check(dict.fromkeys(["TRUE", "Yes", " y ", "t", "1"], "true"), "boolean")
    check(dict.fromkeys(["false", "NO", "n", "F", "0"], "false"), "boolean")
    check_held(["2", "maybe"], "true/false", "boolean")


@pytest.mark.parametrize("order", [None, "DMY", "MDY", "YMD"])
def test_dates_that_name_their_order_read_under_any_setting(order):
    texts = ["2025-04-25", " 2025/4/25 ", "20250425", "25 Apr 2025", "25-APR-2025", "25APR2025", "April 25th, 2025"]
    texts += ["Friday, 25 April 2025", "45772", "45772.0", "2025-04-25 00:00:00", "2025-04-25T00:00:00.000Z"]
    others = {"9999-12-31": "9999-12-31", "2958465": "9999-12-31", "1 Sept 2025": "2025-09-01"}
    check(dict.fromkeys(texts, "2025-04-25") | others, "date", date_order=order, in_workbook=True)


def test_a_date_with_one_reading_needs_no_setting():
    texts = ["25/04/2025", "4/25/2025", "25.04.2025", "25-Apr-25", "25042025"]
    check(dict.fromkeys(texts, "2025-04-25") | {"03/03/2025": "2025-03-03", "31/12/9999": "9999-12-31"}, "date")


def test_a_date_with_two_readings_needs_the_order():
    check_held(["03/04/2025", "3.4.2025", "01/02/24", "03042025"], "set `date_order`", "date")
    check({"03/04/2025": "2025-04-03", "01/02/24": "2024-02-01"}, "date", date_order="DMY")
    check({"03/04/2025": "2025-03-04", "01/02/24": "2024-01-02"}, "date", date_order="MDY")
    check({"01/02/24": "2001-02-24"}, "date", date_order="YMD")


def test_a_date_that_contradicts_the_feed_is_held():
    check_held(["25/04/2025", "13/04/25"], "`date_order: MDY`", "date", date_order="MDY")


def test_a_two_digit_year_is_read_only_where_conventions_agree():
    check({"1/2/29": "2029-02-01", "1/2/69": "1969-02-01"}, "date", date_order="DMY")
    check_held(["1/2/30", "1 Feb 68"], "two-digit year", "date", date_order="DMY")


@pytest.mark.parametrize("kind", ["date", "timestamp"])
def test_what_is_not_a_date_is_held(kind):
    texts = ["2025-02-30", "31/02/2025", "2025", "Apr 2025", "infinity", "epoch", "0024-01-02", " 024-01-02", "1/2/3"]
    check_held([*texts, "2025-01-02 (BC)", "2025-01-02 10:00:00 EST", "10:00", "0"], "is not a date", kind)


@pytest.mark.parametrize("kind", ["date", "timestamp"])
def test_a_number_is_no_date_outside_a_workbook(kind):
    check_held(["45772", "20119", "2958465", "45772.5", "1738231200000"], "`formats`", kind)


@pytest.mark.parametrize(
    ("value_format", "kind", "expected", "unreadable"),
    [
        (
            "excel_serial",
            "date",
            {"45772": "2025-04-25", "9000": "1924-08-21", "2025-04-25": "2025-04-25"},
            ["0", "60"],
        ),
        ("excel_serial", "timestamp", {"45772,75": "2025-04-25 17:00:00+00"}, ["3000000"]),
        ("epoch_days", "date", {"20119": "2025-01-31", "-1": "1969-12-31", "0": "1970-01-01"}, ["9" * 18, "x"]),
        ("epoch_days", "timestamp", {"20203": "2025-04-24 23:00:00+00"}, []),
        ("epoch_seconds", "timestamp", {"1751326200.5": "2025-06-30 23:30:00.5+00"}, ["1751326200000"]),
        ("epoch_ms", "date", {"1738281600000": "2025-01-31"}, ["1738281600000000"]),
        ("epoch_us", "timestamp", {"1738231200000001": "2025-01-30 10:00:00.000001+00"}, ["9" * 19]),
        ("%d%m%y", "date", {"310145": "2045-01-31"}, ["320125", "2025-01-31"]),
        ("%Y%j", "date", {"2025031": "2025-01-31"}, []),
        ("%Y-%d-%m", "date", {"2025-03-04": "2025-04-03"}, ["25-03-04"]),
        ("%d/%m/%Y %H%M", "timestamp", {"01/07/2025 0030": "2025-06-30 23:30:00+00"}, []),
        ("%Y%m%d %H%M%S.%f%z", "timestamp", {"20250701 003000.25+0200": "2025-06-30 22:30:00.25+00"}, []),
        ("percent", "decimal(9,4)", {"12.5%": "0.1250", "(2,5 %)": "-0.0250", "100": "1.0000"}, ["%", "5%%"]),
        ("hex", "decimal(38,0)", {"0x1F": "31", "0000002a:000001f0:0003": str(0x2A000001F00003)}, ["0xG", "f" * 31]),
        ("hex", "decimal(38,0)", {"16/B374D848": str(0x16B374D848), "1/A": str(0x10000000A), "0": "0"}, []),
        ("hex", "decimal(38,0)", {"f" * 30: str(16**30 - 1)}, []),
        ("zoned", MONEY, {"001234{": "123.40", "1234R": "-123.49", "12345": "123.45", "12p": "-1.20"}, ["1.5", "1Z"]),
        ("zoned", "integer", {"12A": "121", "-12": "-12", "12-": "-12", "}": "0"}, []),
    ],
)
def test_a_format_gives_one_reading(value_format, kind, expected, unreadable):
    check(expected, kind, value_format=value_format)
    for text in unreadable:
        check_held([text], "`formats`", kind, value_format=value_format)


def test_the_default_timestamps_of_oracle_and_db2_need_no_setting():
    expected = {
        "31-JAN-25 02.30.15.000000000 PM": "2025-01-31 14:30:15+00",
        "31-JAN-2025 02.30.15,250000 AM +02:00": "2025-01-31 00:30:15.25+00",
        "31.01.2025 14.30.15": "2025-01-31 14:30:15+00",
        "2025-01-31-14.30.15.123456000000": "2025-01-31 14:30:15.123456+00",
        "2025-01-31-24.00.00.000000": "2025-02-01 00:00:00+00",
    }
    check(expected, "timestamp")


def test_a_date_does_not_drop_a_time_of_day():
    check_held(["2025-04-25 10:00", "45772.5", "2025-04-25 24:00"], "time of day", "date", in_workbook=True)


@pytest.mark.parametrize(
    ("order", "style"), [("DMY", "%d/%m/%Y"), ("MDY", "%-m-%-d-%Y"), (None, "%-d %B %Y"), (None, "%Y%m%d")]
)
def test_every_day_of_a_leap_year_reads_back(order, style):
    days = [date.fromordinal(date(2012, 1, 1).toordinal() + offset) for offset in range(366)]
    check({day.strftime(style): str(day) for day in days}, "date", date_order=order)


@pytest.mark.parametrize("kind", [MONEY, "integer", "double", "date", "timestamp"])
@pytest.mark.parametrize(("order", "mark"), [(None, None), ("DMY", ","), ("MDY", "."), ("YMD", ",")])
def test_a_usual_spelling_reads_the_same_with_a_space_before_it(kind, order, mark):
    """The space takes the text past the fast paths, to the general reading."""
    texts = [
        "-5",
        "1.5",
        "1,5",
        "1.234",
        "1,234",
        "1,234.50",
        "1.234,50",
        "1,234,567",
        "20250425",
        "20251301",
        "5 Apr 2025",
    ]
    texts += [
        "5-apr-2025",
        "5 Abc 2025",
        "3/4/2025",
        "3-4-2025",
        "13.04.2025",
        "04/13/2025 9:05",
        "10-11-2025 10:00:59",
    ]
    texts += [
        "2025-04-25",
        "2025-04-25 10:00:00.5",
        "2025-04-25T10:00:00+0200",
        "2025-04-25 24:00:00",
        "1-11-2025 1:00:59",
    ]
    found = outcomes([*texts, *(f" {text}" for text in texts)], kind, date_order=order, decimal=mark)
    assert {text: found[f" {text}"] for text in texts} == {text: found[text] for text in texts}


def test_a_zoneless_time_is_lifted_and_an_offset_is_kept():
    local = [
        "2025-04-25 13:05:00",
        "2025-04-25T13:05",
        "25/04/2025 1:05 PM",
        "25 Apr 2025, 1:05\u202fpm",
        "20250425130500",
    ]
    stated = ["2025-04-25T12:05:00Z", "2025-04-25 14:05:00+02:00", "2025-04-25T07:05-0500", "25 Apr 2025 12:05 UTC"]
    others = {
        "2025-04-25": "2025-04-24 23:00:00+00",
        "25/04/2025 12:00 AM": "2025-04-24 23:00:00+00",
        "31/12/2025 24:00": "2026-01-01 00:00:00+00",
        "45772.75": "2025-04-25 17:00:00+00",
        "2025-01-25 10:00:00.25": "2025-01-25 10:00:00.25+00",
        "2025-10-26 01:30:00": "2025-10-26 00:30:00+00",
        "30 Mar 2025 01:30": "2025-03-30 01:30:00+00",
        "9999-12-31 23:59:59": "9999-12-31 23:59:59+00",
    }
    check(dict.fromkeys(local + stated, "2025-04-25 12:05:00+00") | others, "timestamp", in_workbook=True)
    check_held(["2025-04-25 25:00:00", "2025-04-25 13:00 PM"], "does not exist", "timestamp")


@settings(max_examples=10, deadline=None)
@given(st.lists(st.text("0123456789-+.,:/ eTZ()£\0", min_size=1, max_size=22), min_size=50, max_size=50))
def test_any_text_gives_a_value_or_a_reason(texts):
    for kind in (MONEY, "integer", "double", "date", "timestamp"):
        assert None not in outcomes(texts, kind).values()


def test_the_expressions_work_in_a_stored_view(tmp_path):
    feed = Feed.model_construct(name="pas", tables={})
    cells = {MONEY: "(5)", "date": "25 Apr 2025", "timestamp": "25 Apr 2025", "boolean": "y"}
    typed = [values.read(values.Cell(t"{kind:name}"), DataType.parse(kind), feed, "Europe/London") for kind in cells]
    source = inline_table(dict.fromkeys(cells, "VARCHAR"), [cells.values(), [None] * 4])
    with duckdb.connect(tmp_path / "a.duckdb") as connection:
        connection.execute(render(t"CREATE VIEW typed (a, b, c, d) AS SELECT {typed} FROM {source}")).fetchall()
    with duckdb.connect(tmp_path / "a.duckdb", read_only=True) as connection:
        rows = connection.execute("SELECT a, b, epoch(c), d FROM typed").fetchall()
    assert rows == [(Decimal(-5), date(2025, 4, 25), 1745535600, True), (None,) * 4]

"""A run under a clock that is far ahead or far behind."""

from datetime import UTC, datetime, timedelta

import pytest

from crisp_assets.warehouse import ledger
from tests.harness import Project
from tests.silver.loading import csv, held, items

YEAR = timedelta(days=365)


@pytest.fixture
def set_clock_offset(monkeypatch):
    return lambda offset: monkeypatch.setattr(ledger, "now", lambda: datetime.now(UTC) + offset)


def load_amount(project, amount):
    project.land(f"f/item_2025-01-0{amount}.csv", csv(f"a,{amount}"))
    return project.load()["SRC"].warehouse_time


def query_amounts(project, time):
    """Return the amount at the warehouse time `time` through the option and through the macro."""
    macro = f"SELECT amount FROM span.item_at(warehouse_at := '{time}')"
    return [
        project.json("query", *words)[0]["amount"] for words in (("item", "--warehouse-at", time), ("--sql", macro))
    ]


@pytest.fixture
def ahead(tmp_path, engine, set_clock_offset):
    """It loaded 1 under the right clock, and 2 under one that was a year ahead."""
    project = Project(tmp_path, engine)
    load_amount(items(project, "extract: upsert"), 1)
    project.crisp("mark", "before")
    set_clock_offset(YEAR)
    load_amount(project, 2)
    set_clock_offset(timedelta())
    return project


def test_a_clock_far_behind_fails_a_check_until_it_catches_up(ahead, set_clock_offset):
    assert "is ahead of this machine's clock" in ahead.crisp("status", status=3).text
    set_clock_offset(YEAR - timedelta(minutes=1))
    ahead.crisp("status")


def test_a_warehouse_time_gives_the_state_at_that_time_or_is_refused(ahead, set_clock_offset):
    unknown_time = datetime.now(UTC)
    assert "is ambiguous" in ahead.crisp("query", "item", "--warehouse-at", unknown_time, status=2).err
    third_load_time, after_third = load_amount(ahead, 3), datetime.now(UTC)
    load_amount(ahead, 4)
    assert query_amounts(ahead, datetime.now(UTC)) == ["4.00"] * 2
    assert query_amounts(ahead, after_third) == query_amounts(ahead, third_load_time) == ["3.00"] * 2
    assert query_amounts(ahead, "before") == ["1.00"] * 2
    macro = f"FROM span.item_at(warehouse_at := '{unknown_time}')"
    assert "is ambiguous" in ahead.crisp("query", "--sql", macro, status=None).err
    ahead.crisp("verify", "--rebuild")

    set_clock_offset(2 * YEAR)
    assert "is ambiguous" in ahead.crisp("query", "item", "--warehouse-at", after_third, status=2).err


def test_a_feed_still_falls_late(ahead, set_clock_offset):
    ahead.write("operations.yaml", ahead.engine + "late_after: {f: 2 days}")

    def is_late(day):
        set_clock_offset(timedelta(day))
        return "f is late" in ahead.crisp("status", status=3).text

    assert (is_late(1), is_late(3)) == (False, True)
    load_amount(ahead, 3)
    assert (is_late(4), is_late(6)) == (False, True)


def test_a_future_file_is_held_after_a_run_under_a_clock_that_was_ahead(ahead):
    today = datetime.now(UTC).date()
    for day, amount in ((today + YEAR / 2, 999), (today, 3)):
        ahead.land(f"f/item_{day}.csv", csv(f"a,{amount}"))
        ahead.load()
    assert ahead.json("query", "item")[0]["amount"] == "3.00"
    assert held(ahead, "rule_id, file") == [("FUTURE_SYSTEM_TIME", f"item_{today + YEAR / 2}.csv")]


def test_a_refused_file_is_read_once_for_each_release_while_warehouse_time_is_ahead(ahead):
    ahead.land("f/item_undated.csv", csv("a,3"))
    ahead.load()
    ahead.edit("feeds/f.yaml", "extract: upsert", "extract: patch")
    ahead.crisp("rules", "release", "--reason", "test", "--yes")
    for _ in range(2):
        ahead.load()
    assert ahead.sql("SELECT state FROM crisp_ledger.file WHERE file_id > 2 ORDER BY file_id") == [
        ("gone",),
        ("refused",),
    ]


def load_at_offsets(project, set_clock_offset, *offset_days):
    """Load the amounts 1, 2, ..., each under a clock that is offset by the next of `offset_days`."""
    for amount, days in enumerate(offset_days, 1):
        set_clock_offset(timedelta(days))
        load_amount(project, amount)
    set_clock_offset(timedelta())


def assert_ambiguous(project, axis, time):
    assert "clock" in project.crisp("query", "item", f"--{axis}-at", time, status=2).err
    macro = f"FROM span.item_at({axis}_at := '{time}')"
    assert "is ambiguous" in project.crisp("query", "--sql", macro, status=None).err


@pytest.mark.parametrize(("offset_days", "days_ago"), [((-30, 365), 0), ((-30, 365, 0), 0), ((-30, -400), 10)])
def test_an_arrival_time_under_a_wrong_clock_makes_system_time_ambiguous(
    tmp_path, engine, set_clock_offset, offset_days, days_ago
):
    project = items(Project(tmp_path, engine), "extract: upsert", "time_from: arrival")
    load_at_offsets(project, set_clock_offset, -60, *offset_days)
    assert project.json("query", "item")[0]["amount"] == f"{len(offset_days) + 1}.00"
    assert_ambiguous(project, "system", datetime.now(UTC) - timedelta(days_ago))
    earlier_time = datetime.now(UTC) - timedelta(45)
    assert project.json("query", "item", "--system-at", earlier_time)[0]["amount"] == "1.00"
    lateral = f"SELECT amount FROM (SELECT '{earlier_time}' AS time) AS times, span.item_at(system_at := times.time)"
    assert project.json("query", "--sql", lateral) == [{"amount": "1.00"}]


def test_a_future_row_of_an_undated_file_is_held_after_a_clock_that_was_ahead(project, set_clock_offset):
    items(project, "extract: upsert", "time_from: arrival", "system_time: changed")
    project.edit("feeds/f.yaml", "types: {", "types: {changed: timestamp, ")
    for name, offset, time in (("a", YEAR, "2025-01-01"), ("b", timedelta(), (datetime.now(UTC) + YEAR / 2).date())):
        set_clock_offset(offset)
        project.land(f"f/item_{name}.csv", csv(f"{name},1,{time}", header="id,amount,changed"))
        project.load()
    assert held(project, "rule_id, file") == [("FUTURE_SYSTEM_TIME", "item_b.csv")]


def test_a_load_under_a_clock_that_is_behind_changes_no_past_answer(project, set_clock_offset):
    load_at_offsets(items(project, "extract: upsert"), set_clock_offset, -60, -30, -400)
    past_time = datetime.now(UTC) - timedelta(10)
    assert_ambiguous(project, "warehouse", past_time)
    load_amount(project, 4)
    assert_ambiguous(project, "warehouse", past_time)
    assert query_amounts(project, past_time - timedelta(35)) == ["1.00"] * 2
    assert query_amounts(project, datetime.now(UTC)) == ["4.00"] * 2

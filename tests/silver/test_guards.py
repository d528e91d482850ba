from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from crisp_assets.governance.releasing import release
from tests.silver.loading import amounts, csv, held, items, ledger, waive


def numbered(keys):
    return csv(*(f"{key},1" for key in keys))


def test_a_snapshot_that_retires_too_much_or_is_empty_waits_for_accept(project):
    items(project, "extract: snapshot")
    project.land("f/item_2025-01-31.csv", numbered(range(100)))
    project.land("f/item_2025-02-28.csv", numbered(range(80)))
    project.land("f/item_2025-03-31.csv", numbered(range(63)))
    project.land("f/item_2025-04-30.csv", csv())
    project.load()
    assert len(amounts(project)) == 80
    assert ledger(project, "state, note")[2:] == [
        ("waiting", "it would retire 17 of 80 keys, over the table's max_retired of 0.2"),
        ("waiting", "the snapshot is empty"),
    ]
    assert "retired 17" in project.crisp("accept", "E3", "--reason", "a book was sold").out
    assert len(amounts(project)) == 63
    assert "not waiting: it is admitted" in project.crisp("accept", "E3", status=2).err
    assert "no extract or file 'E9'" in project.crisp("accept", "E9", status=2).err
    project.crisp("accept", "item_2025-04-30.csv")
    assert amounts(project) == {}


def test_ten_keys_never_wait_and_a_whole_resend_needs_no_accept(project):
    items(project, "extract: snapshot")
    project.land("f/item_2025-01-31.csv", numbered(range(22)))
    project.land("f/item_2025-02-28.csv", numbered(range(12)))
    project.land("f/item_2025-03-31.csv", numbered(range(1)))
    project.load()
    assert len(amounts(project)) == 12
    project.land("f/item_2025-03-31.csv", numbered(range(13)))
    project.load()
    assert len(amounts(project)) == 13
    assert ledger(project, "state")[2:] == [("replaced",), ("loaded",)]


@pytest.mark.parametrize(
    ("before", "after", "state"),
    [
        (range(11), range(1), "waiting"),
        (range(9), range(1), "waiting"),
        (range(4), range(1), "waiting"),
        (range(3), range(1), "loaded"),
        (range(10), range(5), "loaded"),
        (range(4), range(10, 14), "loaded"),
    ],
)
def test_a_small_snapshot_waits_if_it_shrinks_to_under_half(project, before, after, state):
    items(project, "extract: snapshot")
    project.land("f/item_2025-01-31.csv", numbered(before))
    project.land("f/item_2025-02-28.csv", numbered(after))
    project.load()
    assert ledger(project, "state")[-1] == (state,)
    assert len(amounts(project)) == len(before if state == "waiting" else after)


@pytest.mark.parametrize("january_count", [3, 20])
def test_max_retired_is_judged_for_each_scope_value(project, january_count):
    items(project, "extract: snapshot", "scope: [month]", key="month, id")
    january, february = [f"1,j{n},1" for n in range(january_count)], [f"2,f{n},1" for n in range(200)]
    project.land("f/item_2025-01-31.csv", csv(*january, header="month,id,amount"))
    project.land("f/item_2025-02-28.csv", csv(*february, header="month,id,amount"))
    project.load()
    project.land("f/item_2025-02-28.csv", csv(*february, "1,late,1", header="month,id,amount"))
    project.load()
    assert len(amounts(project)) == 200 + january_count
    reason = f"retire {january_count} of {january_count} keys in the scope (month) of item_2025-02-28.csv line 202"
    assert reason in ledger(project, "note")[-1][0]


def test_a_late_scope_waits_if_a_stray_row_that_is_loaded_would_retire_it(project):
    items(project, "extract: snapshot", "scope: [month]", key="month, id")
    project.land("f/item_2025-02-28.csv", csv("2,f,1", "1,stray,1", header="month,id,amount"))
    project.load()
    project.land("f/item_2025-01-31.csv", csv(*(f"1,j{n},1" for n in range(5)), header="month,id,amount"))
    project.load()
    state, note = ledger(project, "state, note")[-1]
    assert state == "waiting"
    assert "would retire 5 of 5 keys in the scope (month) of item_2025-02-28.csv line 3" in note
    project.land("f/item_2025-02-28.csv", csv("2,f,1", header="month,id,amount"))
    project.load()
    assert sorted(amounts(project)) == ["f", "j0", "j1", "j2", "j3", "j4"]


def test_a_keyless_snapshot_with_an_unreadable_row_waits_if_a_changed_row_would_count_twice(project):
    items(project, "extract: snapshot", key=None)
    for month, rows in enumerate([["1", "2"], ["1", "2", "3", "oops"], ["1", "20", "3", "oops"]], 1):
        project.land(f"f/item_2025-0{month}-01.csv", csv(*rows, header="amount"))
        project.load()
    assert (sorted(amounts(project).values()), ledger(project, "state")[-1]) == ([1, 2, 3], ("waiting",))
    waive(project, "--discard", status=None)
    project.load()
    assert sorted(amounts(project).values()) == [1, 3, 20]


@pytest.mark.parametrize("extract", ["append", "upsert"])
@pytest.mark.parametrize("content", ["", "\ufeff \n"])
def test_a_file_with_no_header_waits_and_a_header_alone_clears(project, extract, content):
    items(project, f"extract: {extract}")
    project.land("f/item_2025-01-31.csv", csv("a,1", "b,2"))
    project.load()
    project.land("f/item_2025-01-31.csv", content)
    project.load()
    assert (amounts(project), ledger(project, "state")[-1]) == ({"a": 1, "b": 2}, ("waiting",))
    assert "would withdraw the 2 rows of F1" in ledger(project, "note")[-1][0]
    project.land("f/item_2025-01-31.csv", csv())
    project.load()
    assert amounts(project) == {}


@pytest.mark.parametrize("between", [csv(), csv("b,2")])
def test_a_row_that_returns_after_its_retirement_counts_as_loaded(project, between):
    items(project, "extract: snapshot", "max_retired: 1")
    project.land("f/item_2025-01-31.csv", csv("a,1"))
    project.land("f/item_2025-02-28.csv", between)
    project.load()
    project.land("f/item_2025-03-31.csv", csv("a,1"))
    counts = project.load()["SRC"].counts
    assert (counts.read, counts.loaded, counts.unchanged, counts.new) == (1, 1, 0, 1)


def test_max_retired_of_one_turns_the_guard_off(project):
    items(project, "extract: snapshot", "max_retired: 1")
    project.land("f/item_2025-01-31.csv", numbered(range(50)))
    project.land("f/item_2025-02-28.csv", csv())
    project.load()
    assert (amounts(project), ledger(project, "state")) == ({}, [("loaded",)] * 2)


def test_an_extract_waits_for_its_files_and_for_one_that_was_refused(project):
    items(project, "extract: snapshot", "expect_files: 2")
    project.land("f/item_north_2025-01-31.csv", csv("n,1"))
    project.load()
    assert (amounts(project), ledger(project, "note")) == ({}, [("1 of its 2 files have arrived",)])
    project.land("f/item_south_2025-01-31.csv", csv("s,1", header="id,amuont"))
    project.load()
    assert (amounts(project), ledger(project, "state")) == ({}, [("waiting",), ("refused",)])
    project.land("f/item_south_2025-01-31.csv", csv("s,1"))
    project.load()
    assert amounts(project) == {"n": 1, "s": 1}
    project.land("f/item_south_2025-01-31.csv", csv("t,2"))
    project.load()
    assert amounts(project) == {"n": 1, "t": 2}


def test_the_parts_of_an_undated_extract_may_come_in_different_runs(project):
    items(project, "extract: snapshot", "expect_files: 2", "time_from: arrival")
    project.land("f/item_north.csv", csv("n,1"))
    project.load()
    project.land("f/item_south.csv", csv("s,1"))
    project.load()
    assert amounts(project) == {"n": 1, "s": 1}


@pytest.mark.parametrize("settings", [(), ("expect_files: 2",)])
@pytest.mark.parametrize(
    ("runs", "south"),
    [
        ([{"north": "n,2", "south": 's,"3'}, {"south": "s,3"}], 3),
        ([{"north": "n,2", "south": "s,1"}], 1),
        ([{"south": "s,1"}, {"north": "n,2"}], 1),
        ([{"north": "n,2"}, {"south": "s,1"}], 1),
        ([{"north": "n,2"}, {"south": "s,3"}], 3),
    ],
)
def test_one_part_of_an_undated_snapshot_never_retires_the_other(project, settings, runs, south):
    items(project, "extract: snapshot", "time_from: arrival", *settings)
    seen = []
    for parts in [{"north": "n,1", "south": "s,1"}, *runs]:
        for name, row in parts.items():
            project.land(f"f/item_{name}.csv", csv(row))
        project.load()
        seen.append(amounts(project))
    assert seen == [*[{"n": 1, "s": 1}] * len(runs), {"n": 2, "s": south}]


def test_a_snapshot_with_a_row_of_unknown_key_retires_nothing_until_it_is_settled(project):
    items(project, "extract: snapshot")
    project.land("f/item_2025-01-31.csv", csv("a,1", "b,2", "c,3", "d,4"))
    project.land("f/item_2025-02-28.csv", csv("a,10", ",2", "c,3,stray", "e,5"))
    project.load()
    assert amounts(project) == {"a": 10, "b": 2, "c": 3, "d": 4, "e": 5}
    assert held(project, "line, rule_id") == [(3, "EMPTY_KEY"), (4, "MALFORMED_ROW")]
    assert "cannot be loaded as it is" in waive(project, "--load", status=2).err
    waive(project, "--discard", "line = 3")
    assert len(amounts(project)) == 5
    project.land("f/item_2025-02-28.csv", csv("a,10", ",2", "c,30", "e,5"))
    project.load()
    assert (amounts(project), held(project)) == ({"a": 10, "c": 30, "e": 5}, [])


def test_an_unreadable_row_holds_its_whole_key_and_the_earlier_belief_stands(project):
    items(project, "extract: snapshot")
    project.land("f/item_2025-01-31.csv", csv("a,1", "b,2", "c,3"))
    project.land("f/item_2025-02-28.csv", csv("a,1.005", "b,20", "b,n/a"))
    counts = project.load()["SRC"].counts
    assert (amounts(project), counts.held) == ({"a": 1, "b": 2}, 3)
    waive(project, "--discard", "id = 'b'")
    waive(project, "--load")
    assert amounts(project) == {"a": None, "b": 20}
    assert "already settled" in project.crisp("waive", 1, "--load", "--reason", "again", status=2).err
    assert "no hold 9" in project.crisp("waive", 9, "--load", "--reason", "a slip", status=2).err


def test_a_file_dated_in_the_future_changes_nothing_and_hides_no_later_file(project):
    items(project, "extract: snapshot")
    project.land("f/item_2025-01-31.csv", csv("a,1", "b,2"))
    project.land("f/item_2205-02-28.csv", csv("a,99"))
    project.load()
    assert (amounts(project), held(project, "rule_id")) == ({"a": 1, "b": 2}, [("FUTURE_SYSTEM_TIME",)])
    project.land("f/item_2025-03-31.csv", csv("a,3", "b,2"))
    project.load()
    assert amounts(project) == {"a": 3, "b": 2}
    project.crisp("retract", "item_2205-02-28.csv")
    assert (amounts(project), held(project)) == ({"a": 3, "b": 2}, [])


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo", "Pacific/Honolulu"])
def test_a_row_over_a_day_ahead_is_held_until_a_later_extract_gives_its_key(project, zone):
    items(project, "extract: upsert", "system_time: at", zone=zone)
    soon, late = (f"{datetime.now(ZoneInfo(zone)) + timedelta(hours=hours):%FT%T}" for hours in (23, 25))
    project.land("f/item_2025-01-31.csv", csv(f"a,1,{soon}", f"b,2,{late}", header="id,amount,at"))
    project.load()
    assert (amounts(project), held(project, "id, rule_id")) == ({"a": 1}, [("b", "FUTURE_SYSTEM_TIME")])
    project.land("f/item_2025-02-28.csv", csv("b,3,2025-02-01", header="id,amount,at"))
    project.load()
    assert (amounts(project), held(project)) == ({"a": 1, "b": 3}, [])


def test_discarded_rows_with_no_key_are_not_counted_as_duplicates(project):
    items(project, "extract: upsert")
    project.land("f/item_2025-01-31.csv", csv("a,1", ",2", ",2", "b,7"))
    project.load()
    waive(project, "--discard")
    project.land("f/item_2025-01-31.csv", csv("a,4", ",2", ",2", "b,7"))
    counts = project.load()["SRC"].counts
    assert (counts.read, counts.duplicate, counts.filtered) == (4, 0, 2)


def test_a_tie_and_a_key_both_deleted_and_given_are_settled_by_waiving(project):
    items(project, "extract: upsert", "deleted: op = 'D'")
    project.land("f/item_2025-01-31.csv", csv("a,1,", "b,2,", header="id,amount,op"))
    project.land("f/item_2025-02-28.csv", csv("a,10,", "a,11,", "b,20,", "b,,D", header="id,amount,op"))
    project.load()
    assert amounts(project) == {"a": 1, "b": 2}
    assert held(project, "DISTINCT id, rule_id") == [("a", "ROWS_DISAGREE"), ("b", "DELETED_AND_PRESENT")]
    waive(project, "--load", "amount = '11'")
    waive(project, "--discard", "op = 'D'")
    assert (amounts(project), held(project)) == ({"a": 11, "b": 20}, [])


def test_a_refused_file_is_read_again_after_a_release(project):
    items(project, "extract: snapshot")
    project.land("f/item_2025-01-31.csv", csv("a,1", header="id,value"))
    project.load()
    project.edit("feeds/f.yaml", "    key:", "    aliases: {amount: value}\n    key:")
    release(project.home, "the sender renamed a column")
    project.load()
    assert (amounts(project), ledger(project, "state")) == ({"a": 1}, [("withdrawn",), ("loaded",)])

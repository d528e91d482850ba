import gzip
import shutil
from datetime import datetime

import pytest

from crisp_assets.errors import RefusedFile
from crisp_assets.governance.releasing import ensure_release, release
from crisp_assets.programme.feeds import Table
from crisp_assets.silver.intake import take_in
from crisp_assets.silver.landing import stated_time
from crisp_assets.warehouse.database import open_warehouse
from tests.silver.loading import amounts, csv, items, ledger


def time_of(name, pattern=None):
    time, in_utc = stated_time(name, Table(feed="f", name="t", extract="snapshot", time_from=pattern))
    return time.isoformat(" ", "auto") + "Z" * in_utc


def notes(project, say=lambda _: None):
    ensure_release(project.home)
    with open_warehouse(project.home) as warehouse:
        return take_in(warehouse, "SRC", say).notes


def total(project):
    return sum(amounts(project).values())


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("p_2025-01-31.csv", "00:00:00"),
        ("p20250131.csv.gz", "00:00:00"),
        ("2025/01/31/p.csv", "00:00:00"),
        ("2024-12-01/p_2025-01-31.csv", "00:00:00"),
        ("p_2025-01-31_part2.csv", "00:00:00"),
        ("p_2025-01-31_12.csv", "00:00:00"),
        ("p_2025-01-31_0002.csv", "00:00:00"),
        ("p_20250131-000002.csv", "00:00:00"),
        ("p_2025-01-31_0010.csv", "00:00:00"),
        ("p_2025-01-31_0010Z.csv", "00:10:00Z"),
        ("p_202501310010.csv", "00:10:00"),
        ("p_2025-01-31T0002.csv", "00:02:00"),
        ("p_2025-01-31T18.csv", "18:00:00"),
        ("p_2025-01-31T1800.csv", "18:00:00"),
        ("p_2025-01-31_1830.csv", "18:30:00"),
        ("p_20250131183059.csv", "18:30:59"),
        ("p 2025-01-31 18.30.59.csv", "18:30:59"),
        ("2025-01-31T18:00:00Z/p.csv", "18:00:00Z"),
        ("p_20250131T180000.250Z.csv", "18:00:00.250000Z"),
        ("p_2025-01-31T1800+0200.csv", "16:00:00Z"),
        ("p_2025-01-31T1800+02.csv", "16:00:00Z"),
        ("p_2025-01-31T1800-0500.csv", "23:00:00Z"),
    ],
)
def test_the_time_is_in_the_name_or_folder(name, time):
    assert time_of(name) == f"2025-01-31 {time}"


@pytest.mark.parametrize(
    ("name", "pattern", "day"),
    [
        ("branch12_31012025.csv", "%d%m%Y", "2025-01-31"),
        ("bdx January 2025.xlsx", "%B %Y", "2025-01-01"),
        ("2025-01/p.csv", "%Y-%m", "2025-01-01"),
        ("p_2025-01-01_to_2025-01-31.csv", "_to_%Y-%m-%d", "2025-01-31"),
    ],
)
def test_time_from_gives_another_pattern(name, pattern, day):
    assert time_of(name, pattern) == f"{day} 00:00:00"


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("p.csv", "no date"),
        ("p_31-01-2025.csv", "no date"),
        ("p_2025-02-30.csv", "not a date"),
        ("p_2025-01-31T2500.csv", "not a date"),
        ("p_2025-01-01_2025-01-31.csv", "more than one date"),
        ("p_20250101-20250131.csv", "more than one date"),
    ],
)
def test_a_name_without_one_clear_time_is_refused(name, why):
    with pytest.raises(RefusedFile, match=why):
        time_of(name)


def test_a_zoneless_name_is_in_the_zone_of_the_source_and_one_instant_is_one_extract(project):
    items(project, "extract: snapshot", zone="Europe/Paris")
    project.land("f/item_a_2025-07-01.csv", csv("a,1"))
    project.land("f/item_b_2025-06-30T2200Z.csv", csv("b,1"))
    project.load()
    since = datetime(2025, 6, 30, 22)
    assert project.sql("SELECT id, timezone('UTC', system_from) FROM span.item ORDER BY 1") == [
        ("a", since),
        ("b", since),
    ]


@pytest.mark.parametrize("settings", [(), ("time_from: arrival",)])
def test_tidying_the_landing_folder_changes_nothing(project, settings):
    items(project, "extract: append", *settings, key=None)
    path = project.land("f/item_2025-01-31.csv", csv("a,5", "a,5"))
    project.load()
    path.touch()
    assert notes(project) == []
    moved = project.land("f/done/item_2025-01-31.csv.gz", "")
    moved.write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    assert notes(project) == []
    shutil.rmtree(project.home.landing)
    project.load()
    assert (total(project), ledger(project)) == (10, [("item_2025-01-31.csv", "loaded")])


def test_a_moved_file_can_be_resent_at_either_place(project):
    items(project, "extract: append", key=None)
    path = project.land("f/item_2025-01-31.csv", csv("a,5"))
    project.load()
    moved = path.replace(project.land("f/done/item_2025-01-31.csv", ""))
    notes(project)
    project.land("f/item_2025-01-31.csv", csv("a,6"))
    notes(project)
    moved.touch()
    project.load()
    assert total(project) == 6
    moved.write_text(csv("a,7"))
    project.load()
    assert total(project) == 7


def test_a_file_moved_aside_and_resent_before_the_next_run_counts_once(project):
    items(project, "extract: append", key=None)
    path = project.land("f/item_2025-01-31.csv", csv("a,10"))
    project.load()
    path.replace(project.land("f/done/item_2025-01-31.csv", ""))
    path.write_text(csv("a,11"))
    project.load()
    assert (total(project), ledger(project, "state")) == (11, [("replaced",), ("loaded",)])


def test_undated_files_may_be_moved_over_one_another(project):
    items(project, "extract: append", "time_from: arrival", key=None)
    for amount in (1, 2, 4):
        path = project.land("f/item.csv", csv(f"a,{amount}"))
        assert len(notes(project)) == (amount > 1)
        path.replace(project.land("f/done/item.csv", ""))
    project.load()
    assert (total(project), ledger(project)) == (7, [("item.csv", "loaded")] * 3)


def test_a_resend_whose_name_differs_only_in_case_replaces_the_file(project):
    items(project, "extract: append", key=None)
    path = project.land("f/item_2025-01-31.csv", csv("a,10"))
    project.load()
    path.unlink()
    project.land("f/item_2025-01-31.CSV", csv("a,11"))
    project.load()
    assert total(project) == 11


def test_a_gzipped_resend_replaces_the_plain_file_that_lies_beside_it(project):
    items(project, "extract: snapshot")
    path = project.land("f/item_2025-01-31.csv", csv("a,1"))
    packed = path.with_suffix(".csv.gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    project.load()
    packed.write_bytes(gzip.compress(csv("a,2").encode()))
    project.load()
    path.touch()
    project.load()
    assert (amounts(project), ledger(project, "state")) == ({"a": 2}, [("replaced",), ("loaded",)])


def test_a_plain_and_a_gzipped_file_that_come_together_and_differ_wait(project):
    items(project, "extract: snapshot")
    path = project.land("f/item_2025-01-31.csv", csv("a,1"))
    path.with_suffix(".csv.gz").write_bytes(gzip.compress(csv("a,2").encode()))
    project.load()
    assert amounts(project) == {}
    assert "item_2025-01-31.csv is landed too" in ledger(project, "note")[1][0]
    project.crisp("retract", "F2")
    assert amounts(project) == {"a": 1}


def test_a_copy_that_would_count_twice_waits_and_a_retraction_can_be_undone(project):
    items(project, "extract: append", key=None)
    for name in ("2025-01-31 (1)", "2025-01-31 (2)", "2025-01-31", "2025-02-28"):
        project.land(f"f/item_{name}.csv", csv("a,5"))
    project.load()
    assert (total(project), ledger(project, "state")) == (10, [("loaded",), ("waiting",), ("waiting",), ("loaded",)])
    assert "same content as item_2025-01-31.csv" in ledger(project, "note")[1][0]
    project.crisp("accept", "F2")
    assert total(project) == 15
    project.crisp("retract", "F3")
    (project.home.landing / "f/item_2025-01-31 (2).csv").touch()
    assert "is the retracted F3" in notes(project)[0]
    project.crisp("accept", "F3")
    assert total(project) == 20


def test_a_keyless_snapshot_waits_while_one_of_its_files_may_be_a_copy(project):
    items(project, "extract: snapshot", key=None)
    for name in ("item_2025-01-31.csv", "item_2025-01-31 - Copy.csv"):
        project.land(f"f/{name}", csv("a,5"))
    project.load()
    assert ledger(project, "state") == [("waiting",)] * 2
    project.crisp("retract", "F2")
    assert total(project) == 5


@pytest.mark.parametrize(("key", "again", "replaced"), [(None, ("a,1", "b,2"), 3), ("id", ("a,7",), 7)])
def test_an_undated_append_file_that_grows_or_is_corrected_waits(project, key, again, replaced):
    items(project, "extract: append", "time_from: arrival", key=key)
    project.land("f/item.csv", csv("a,1"))
    project.load()
    project.land("f/item.csv", csv(*again))
    project.load()
    assert total(project) == 1
    assert "repeats 1 of the rows of F1" in ledger(project, "note")[1][0]
    project.crisp("retract", "F1")
    project.crisp("accept", "F2")
    assert total(project) == replaced


@pytest.mark.parametrize(("pattern", "keys"), [("%Y-%m-%d", 3), ("%Y-%m-%d_%H%M", 1)])
def test_a_numbered_file_that_could_be_a_part_or_a_later_snapshot_waits_for_time_from(project, pattern, keys):
    items(project, "extract: snapshot")
    for part in ("0009", "0010", "0100"):
        project.land(f"f/item_2025-01-31_{part}.csv", csv(f"{part},1"))
    project.load()
    assert total(project) == 2
    assert "could be times or part numbers" in ledger(project, "note")[2][0]
    items(project, "extract: snapshot", f'time_from: "{pattern}"')
    release(project.home, "it is settled")
    project.load()
    assert total(project) == keys
    assert ("waiting",) not in ledger(project, "state")


def test_unmatched_files_are_reported_and_unfinished_ones_ignored(project):
    items(project, "extract: upsert", files="*item*")
    for name in ("~$item_2025-01-31.xlsx", "item_2025-01-31.csv.part", ".item_2025-01-31.csv", "Thumbs.db", "x.csv"):
        project.land(f"f/{name}", csv("a,1"))
    project.land("f/ITEM_2025-02-28.CSV", csv("b,1"))
    assert notes(project) == ["landing/f/x.csv matches no table's `files`, and was not read"]
    assert ledger(project) == [("ITEM_2025-02-28.CSV", "pending")]


def test_a_file_that_changes_while_it_is_read_waits_with_the_rest_of_its_extract(project):
    items(project, "extract: snapshot")
    project.land("f/item_a_2025-01-31.csv", csv("a,1"))
    growing = project.land("f/item_b_2025-01-31.csv", csv("b,1"))
    found = notes(project, lambda said: "item_b" in said and growing.write_text(csv("b,1", "c,1")))
    assert found == ["f/item_b_2025-01-31.csv changed while it was read, and waits for the next run"]
    assert ledger(project) == [("item_a_2025-01-31.csv", "waiting")]
    project.load()
    assert amounts(project) == {"a": 1, "b": 1, "c": 1}


def test_a_refusal_lasts_until_the_file_is_replaced_or_removed(project):
    items(project, "extract: snapshot")
    project.land("f/item_2025-01-31.csv", csv("a,1"))
    project.load()
    project.land("f/item_2025-01-31.csv", csv('a,"2'))
    undated = project.land("f/item.csv", csv("a,3"))
    notes(project)
    project.load()
    assert (amounts(project), ledger(project, "state")) == ({"a": 1}, [("loaded",), ("refused",), ("refused",)])
    undated.unlink()
    project.land("f/item_2025-01-31.csv", csv("a,2"))
    project.load()
    assert amounts(project) == {"a": 2}
    assert ledger(project, "state") == [("replaced",), ("withdrawn",), ("withdrawn",), ("loaded",)]

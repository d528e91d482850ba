"""Upserts and patches."""

import pytest

from tests.harness import Project
from tests.history.cases import MODEL, feed, open_holds, timeline, versions

HEADER = "id,value,starts,ends,recorded,seq,op\n"
PERIOD = "valid_from: starts, valid_to: ends"
SETTINGS = "key: id, system_time: recorded, sequence: seq, deleted: op = 'D', types: {starts: date, ends: date}"

UPSERTS = """many,C,,,2025-01-03,,
many,A,,,2025-01-01,,
many,B,,,2025-01-02,,
ordered,last,,,2025-01-01,10,
ordered,first,,,2025-01-01,9,
twice,A,,,2025-01-01T09:00,,
twice,B,,,2025-01-01T17:00,,
deleted,A,,,2025-01-01,,
deleted,,,,2025-01-02,,D
returns,A,,,2025-01-01,,
returns,,,,2025-01-02,,D
open,A,2025-01-01,9999-12-31,2025-01-01,,
zones,local,,,2025-07-01T12:30,,
zones,utc,,,2025-07-01T12:00Z,,
whole,A,2025-01-01,2025-02-01,2025-01-01,,
whole,B,2025-02-01,2025-03-01,2025-01-01,,
copied,A,,,2025-01-01,,
copied,A,,,2025-01-01,,
tied,A,,,2025-01-01,,
tied,B,,,2025-01-02,,
tied,C,,,2025-01-02,,
"""
MORE_UPSERTS = """returns,A,,,2025-01-03,,
open,B,2025-01-01,9999-12-31,2025-01-02,,
whole,A,2025-01-01,2025-01-15,2025-01-02,,
deleted,,,,2025-01-05,,D
"""


@pytest.fixture(scope="module")
def upserts(tmp_path_factory):
    """The second extract repeats all of the first."""
    project = Project(tmp_path_factory.mktemp("upserts"))
    project.rules(MODEL, {"f": feed(f"extract: upsert, {SETTINGS}", PERIOD)}, zone="Europe/London")
    project.land("f/t_2025-08-01.csv", HEADER + UPSERTS)
    project.first = project.load()["SRC"]
    project.land("f/t_2025-08-02.csv", HEADER + UPSERTS + MORE_UPSERTS)
    project.load()
    return project


def test_versions_in_one_file_are_chained_in_order(upserts):
    assert versions(upserts, "many") == [("A", "01-01", "01-02"), ("B", "01-02", "01-03"), ("C", "01-03", None)]
    ids, superseded = zip(*versions(upserts, "many", columns="assertion_id supersedes_assertion_id"), strict=True)
    assert superseded == (None, *ids[:-1])


def test_sequence_is_compared_as_a_number(upserts):
    assert versions(upserts, "ordered") == [("last", "01-01", None)]


def test_reloading_two_changes_of_one_day_does_not_double_them(upserts):
    stored = upserts.sql("SELECT value, load_id FROM sp_core_conform.fact WHERE id = 'twice' ORDER BY system_from")
    assert stored == [("A", 1), ("B", 1)]


def test_deleting_again_writes_no_marker(upserts):
    assert versions(upserts, "deleted") == [("A", "01-01", "01-02")]
    assert upserts.sql("SELECT load_id FROM sp_core_conform.fact WHERE id = 'deleted'") == [(1,)]


def test_a_deleted_row_returns_with_its_old_value(upserts):
    assert versions(upserts, "returns") == [("A", "01-01", "01-02"), ("A", "01-03", None)]


def test_the_year_9999_is_an_open_end_and_its_version_closes(upserts):
    assert versions(upserts, "open", columns="value valid_to system_to") == [("A", None, "01-02"), ("B", None, None)]


def test_local_and_utc_times_are_ordered_as_instants(upserts):
    assert versions(upserts, "zones") == [
        ("local", "07-01T11:30:00", "07-01T12:00:00"),
        ("utc", "07-01T12:00:00", None),
    ]


def test_an_upsert_replaces_the_whole_timeline(upserts):
    assert timeline(upserts, "whole") == [("A", "01-01", "01-15")]
    assert timeline(upserts, "whole", "--system-at", "2025-01-01") == [("A", "01-01", "02-01"), ("B", "02-01", "03-01")]


def test_identical_rows_count_once_and_are_reported(upserts):
    assert versions(upserts, "copied") == [("A", "01-01", None)]
    assert upserts.first.counts.duplicate == 1


def test_a_tie_is_held_and_the_belief_before_stands(upserts):
    assert versions(upserts, "tied") == [("A", "01-01", None)]
    assert open_holds(upserts) == [("ROWS_DISAGREE", "tied")] * 2


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("patches"))
    project.rules(MODEL, {"f": feed(f"extract: patch, {SETTINGS}", PERIOD)})
    keys = ("march", "gap", "same", "late", "clash")
    project.land("f/t_2025-06-01.csv", HEADER + "".join(f"{key},A,2025-01-01,2025-07-01,,,\n" for key in keys))
    project.land(
        "f/t_2025-06-03.csv",
        f"""{HEADER}march,B,2025-03-01,2025-04-01,,,
gap,,2025-03-01,2025-04-01,,,D
same,A,2025-03-01,2025-04-01,,,
late,C,2025-03-01,2025-04-01,,,
clash,B,2025-02-01,2025-04-01,,,
clash,C,2025-03-01,2025-05-01,,,
""",
    )
    project.load()
    project.land("f/t_2025-06-02.csv", f"{HEADER}late,B,2025-02-01,2025-05-01,,,\n")
    project.load()
    return project


def test_correcting_march_keeps_the_other_months(patches):
    assert timeline(patches, "march") == [("A", "01-01", "03-01"), ("B", "03-01", "04-01"), ("A", "04-01", "07-01")]
    assert timeline(patches, "march", "--system-at", "2025-06-02") == [("A", "01-01", "07-01")]


def test_a_deleting_patch_leaves_a_gap(patches):
    assert timeline(patches, "gap") == [("A", "01-01", "03-01"), ("A", "04-01", "07-01")]


def test_a_patch_that_repeats_the_value_makes_no_version(patches):
    assert versions(patches, "same") == [("A", "06-01", None)]


def test_a_late_patch_goes_under_a_later_one(patches):
    assert [(value, start) for value, start, _ in timeline(patches, "late")] == [
        ("A", "01-01"),
        ("B", "02-01"),
        ("C", "03-01"),
        ("B", "04-01"),
        ("A", "05-01"),
    ]


def test_patches_that_overlap_and_disagree_are_held(patches):
    assert timeline(patches, "clash") == [("A", "01-01", "07-01")]
    assert open_holds(patches) == [("PATCHES_DISAGREE", "clash")] * 2


@pytest.mark.parametrize("extract", ["upsert", "patch"])
def test_a_row_loads_once_the_delete_that_it_clashed_with_is_retracted(project, extract):
    project.rules(MODEL, {"f": feed(f"extract: {extract}, key: id, deleted: op = 'D', max_retired: 1")})
    project.land("f/t_2025-01-01_a.csv", "id,value,op\nk,A,\n")
    project.land("f/t_2025-02-01.csv", "id,value,op\nk,B,\n")
    project.land("f/t_2025-01-01_b.csv", "id,value,op\nk,,D\n")
    project.load()
    assert versions(project, "k") == [("B", "02-01", None)]
    project.crisp("retract", "t_2025-01-01_b.csv")
    assert versions(project, "k") == [("A", "01-01", "02-01"), ("B", "02-01", None)]


def test_a_release_is_not_refused_for_rows_that_were_held_with_another(project):
    project.rules(MODEL, {"f": feed(f"extract: patch, {SETTINGS}", PERIOD)})
    project.land("f/t_2025-01-01_a.csv", f"{HEADER}k,A,2025-02-01,2025-01-01,,,\nother,a,,,,,\n")
    project.load()
    project.land("f/t_2025-01-01_b.csv", f"{HEADER}k,B,,,,,\nk,C,,,,,\n")
    project.load()
    project.edit("feeds/f.yaml", "value: value", "value: upper(value)")
    project.crisp("rules", "release", "--yes", "--reason", "capitals", status=None)
    assert project.rows("fact", "id value") == [("other", "A")]

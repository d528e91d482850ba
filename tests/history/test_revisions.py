"""Sequences of files and decisions that must neither lose nor double a loaded fact."""

import pytest

from tests.history.test_resends import configure_table, get_amounts
from tests.silver.loading import held, ledger, waive

JANUARY, FEBRUARY, REVISED = "2025-01-31", "2025-02-28", "2025-02-28_v2"
ORIGINAL, REVISION = {FEBRUARY: "f,a,100"}, {REVISED: "f,a,150"}
STRAY_ROW = " j,late,1"


def build_rows(book, row_count):
    return " ".join(f"{book},{book}{index},1" for index in range(row_count))


def run_steps(project, *steps, header="book,id,amount"):
    """Run each `str` as a command, and land and load each `dict` of files. Return the total and the waiting ids."""
    for step in steps:
        if isinstance(step, str):
            project.crisp(*step.split())
            continue
        for name, rows in step.items():
            content = rows if isinstance(rows, bytes) else "\n".join([header, *rows.split(), ""]).encode()
            project.land(f"f/item_{name}.csv", "").write_bytes(content)
        project.load()
    waiting_ids = [file_id for file_id, state in ledger(project, "file_id, state") if state == "waiting"]
    return sum(get_amounts(project)), waiting_ids


@pytest.mark.parametrize(
    ("kind", "original", "revision", "expected_total", "expected_waiting"),
    [("scoped", STRAY_ROW, "", 20, ["F2", "F3"]), ("keyless scoped", "", STRAY_ROW, 120, ["F3"])],
)
def test_accepting_a_revision_does_not_waive_max_retired(
    project, kind, original, revision, expected_total, expected_waiting
):
    configure_table(project, kind)
    files = [{JANUARY: build_rows("j", 20)}, {FEBRUARY: "f,a,100" + original}, {REVISED: "f,a,150" + revision}]
    assert run_steps(project, *files, "accept F3") == (expected_total, expected_waiting)
    assert "would retire 20 of 20 keys" in ledger(project, "note")[-1][0]
    assert run_steps(project, "accept F3") == (151, [])
    project.crisp("verify", "--rebuild")


def test_every_reason_is_reported_and_one_acceptance_covers_them(project):
    configure_table(project, "snapshot", expect_files=2)
    parts = {f"{JANUARY}_{book}": build_rows(book, 20) for book in "ns"}
    run_steps(project, parts, {f"{FEBRUARY}_n": build_rows("n", 20)})
    assert "1 of its 2 files have arrived. Also, it would retire 20 of 40 keys" in ledger(project, "note")[-1][0]
    assert run_steps(project, "accept F3") == (20, [])


@pytest.mark.parametrize(
    ("steps", "revision_id"),
    [
        ([{FEBRUARY: b""}, REVISION], "F3"),
        ([{FEBRUARY: b"book,id,am"}, REVISION], "F3"),
        ([REVISION, {FEBRUARY: b""}], "F2"),
        ([{REVISED: b""}, REVISION], "F3"),
        ([{REVISED: ""}, REVISION], "F3"),
        ([{REVISED: "f,a,140"}, REVISION], "F3"),
        ([{f"{FEBRUARY}v2": "f,a,150"}], "F2"),
        ([{f"{REVISED}.1": "f,a,150"}], "F2"),
    ],
)
def test_a_keyless_revision_waits_and_then_replaces_the_original(project, steps, revision_id):
    configure_table(project, "keyless append")
    total, waiting_ids = run_steps(project, ORIGINAL, *steps)
    assert (total, revision_id in waiting_ids) == (100, True)
    assert run_steps(project, f"accept {revision_id}") == (150, [])


@pytest.mark.parametrize("first_content", [b"", "f,a,100"])
def test_the_resend_of_an_undecided_keyed_revision_waits(project, first_content):
    configure_table(project, "upsert")
    assert run_steps(project, ORIGINAL, {REVISED: first_content}, REVISION) == (100, ["F3"])
    assert run_steps(project, "accept F3") == (150, [])
    assert run_steps(project, {REVISED: "f,a,160"}) == (160, [])


@pytest.mark.parametrize("kind", ["keyless append", "upsert"])
def test_a_reinstated_revision_corrects_the_original(project, kind):
    configure_table(project, kind)
    assert run_steps(project, ORIGINAL, REVISION, "retract F2", "accept F2") == (150, [])


@pytest.mark.parametrize("kind", ["keyless append", "upsert"])
def test_a_reinstated_original_waits_and_then_takes_precedence(project, kind):
    configure_table(project, kind)
    assert run_steps(project, ORIGINAL, REVISION, "retract F1") == (150, [])
    assert "F1 still waits: item_2025-02-28.csv " in project.crisp("accept", "F1").out
    assert run_steps(project) == (150, ["F1"])
    assert run_steps(project, "accept F1") == (100, [])
    project.crisp("verify", "--rebuild")


def test_a_reinstated_file_waits_if_a_file_of_another_name_repeats_its_rows(project):
    configure_table(project, "keyless append")
    files = [{FEBRUARY: "f,a,100 f,b,2"}, {f"{FEBRUARY}_neu": "f,a,150 f,b,2"}]
    assert run_steps(project, *files, "retract F1", "accept F1") == (152, ["F1"])


def test_an_undated_keyless_revision_waits_but_the_next_delivery_does_not(project):
    configure_table(project, "keyless append", time_from="arrival")
    assert run_steps(project, {"paid": "f,a,100"}, {"paid_v2": "f,a,150"}) == (100, ["F2"])
    assert run_steps(project, "retract F1", "accept F2", {"paid": "f,b,2"}) == (152, [])


def test_a_snapshot_waits_for_a_part_with_no_header(project):
    configure_table(project, "snapshot")
    north, south = build_rows("n", 30), build_rows("s", 4)
    files = [{f"{JANUARY}_n": north, f"{JANUARY}_s": south}, {f"{FEBRUARY}_n": north, f"{FEBRUARY}_s": b""}]
    assert run_steps(project, *files) == (34, ["F3", "F4"])
    assert run_steps(project, {f"{FEBRUARY}_s": build_rows("s", 5)}) == (35, [])


def test_an_accepted_revision_replaces_a_later_resend_of_the_original(project):
    configure_table(project, "keyless append")
    assert run_steps(project, ORIGINAL, REVISION, {FEBRUARY: "f,a,101"}, "accept F2") == (150, [])
    project.crisp("verify", "--rebuild")


def test_accept_admits_no_revision_but_the_named_one(project):
    configure_table(project, "keyless append")
    assert run_steps(project, ORIGINAL, REVISION, {f"{FEBRUARY}_south": "f,z,1"}, "accept F3") == (101, ["F2"])
    assert "not waiting: it is admitted" in project.crisp("accept", "F1", status=2).err


@pytest.mark.parametrize(("key_count", "stray_rows"), [(1, STRAY_ROW), (2, STRAY_ROW), (6, " j,x,1 j,y,1 j,z,1")])
def test_stray_rows_do_not_retire_a_small_scope(project, key_count, stray_rows):
    configure_table(project, "scoped")
    files = [{JANUARY: build_rows("j", key_count)}, {FEBRUARY: "f,a,100" + stray_rows}]
    assert run_steps(project, *files) == (key_count, ["F2"])


def test_a_resend_waits_if_a_loaded_stray_row_would_hide_its_new_keys(project):
    configure_table(project, "scoped")
    files = [{JANUARY: "d,d,1"}, {FEBRUARY: "f,a,1" + STRAY_ROW}, {JANUARY: "d,d,1 " + build_rows("j", 20)}]
    assert run_steps(project, *files) == (3, ["F3"])


@pytest.mark.parametrize(("later_count", "expected_waiting"), [(1, ["F2"]), (11, [])])
def test_a_late_snapshot_waits_only_if_the_next_is_under_half_its_size(project, later_count, expected_waiting):
    configure_table(project, "snapshot")
    files = [{FEBRUARY: build_rows("f", later_count)}, {JANUARY: build_rows("j", 11)}]
    assert run_steps(project, *files) == (later_count, expected_waiting)


def test_the_revision_of_a_snapshot_with_system_time_replaces_it(project):
    configure_table(project, "snapshot", system_time="at", change_files="changes*.csv")
    files = {FEBRUARY: "f,a,100,2025-02-01", REVISED: "f,a,150,2025-02-01"}
    assert run_steps(project, files, "accept F2", header="book,id,amount,at") == (150, [])


@pytest.mark.parametrize(
    ("kind", "original", "decision"),
    [("upsert", "f,a,100 f,a,150", "accept F2"), ("snapshot", "f,a,150 f,b,2", "retract F1")],
)
def test_a_keyed_revision_that_only_removes_rows_waits(project, kind, original, decision):
    configure_table(project, kind)
    assert run_steps(project, {FEBRUARY: original}, REVISION)[1] == ["F2"]
    assert run_steps(project, decision) == (150, [])


@pytest.mark.parametrize("kind", ["upsert", "snapshot", "append"])
def test_the_overridden_value_stands_while_a_revisions_rows_tie(project, kind):
    configure_table(project, kind)
    files = [{FEBRUARY: "f,a,100 f,b,2"}, {REVISED: "f,a,150 f,a,160 f,b,3"}]
    assert run_steps(project, *files, "accept F2") == (103, [])
    assert held(project, "rule_id, amount") == [("ROWS_DISAGREE", "150"), ("ROWS_DISAGREE", "160")]
    project.crisp("verify", "--rebuild")
    waive(project, "--load", "amount = '160'")
    assert get_amounts(project) == [3, 160]

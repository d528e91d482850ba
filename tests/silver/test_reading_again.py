"""A landed file is read again when a release changes how it is read, and only then."""

import pytest

from crisp_assets.governance.releasing import release
from tests.silver.loading import amounts, csv, held, items, ledger


def change(project, *settings, **options):
    items(project, *settings, **options)
    release(project.home, "a new setting")
    project.load()


def add_to_feed(project, line):
    project.edit("feeds/f.yaml", "tables:", f"{line}\ntables:")
    release(project.home, "a new setting")
    project.load()


@pytest.mark.parametrize("landed_again", [False, True])
@pytest.mark.parametrize("settings", [("extract: snapshot",), ("extract: append", "time_from: arrival")])
def test_a_corrected_encoding_replaces_the_first_reading(project, settings, landed_again):
    items(project, *settings, "layout: {encoding: cp1252}")
    path, content = project.land("f/item_2025-01-31.csv", ""), csv("Łódź,1").encode("cp1250")
    path.write_bytes(content)
    project.load()
    if landed_again:
        path.write_bytes(content)
    change(project, *settings, "layout: {encoding: cp1250}")
    project.load()
    assert (amounts(project), ledger(project, "extract_id, state")) == (
        {"Łódź": 1},
        [("E1", "replaced"), ("E1", "loaded")],
    )


@pytest.mark.parametrize("extract", ["extract: append", "extract: snapshot"])
def test_a_corrected_time_from_moves_the_file(project, extract):
    items(project, extract, 'time_from: "%m%d%Y"', key=None)
    project.land("f/item_01022025.csv", csv("a,10"))
    project.load()
    change(project, extract, 'time_from: "%d%m%Y"', key=None)
    project.land("f/item_01022025.csv", csv("a,10"))
    project.load()
    assert project.rows("item", "amount system_from") == [("10.00", "2025-02-01T00:00:00Z")]
    assert project.json("query", "item", "--system-at", "2025-01-15") == []
    project.crisp("retract", "F2")
    project.load()
    assert project.rows("item", "amount system_from") == [("10.00", "2025-01-02T00:00:00Z")]
    project.crisp("verify", "--rebuild")


def test_a_snapshot_moves_only_with_all_of_its_files(project):
    items(project, "extract: snapshot", 'time_from: "%m%d%Y"')
    project.land("f/item_n_01022025.csv", csv("n,1"))
    south = project.land("f/item_s_01022025.csv", csv("s,1"))
    project.load()
    south.unlink()
    change(project, "extract: snapshot", 'time_from: "%d%m%Y"')
    assert "not that of item_s_01022025.csv" in ledger(project, "note")[2][0]
    assert project.rows("item", "system_from") == [("2025-01-02T00:00:00Z",)] * 2
    south.write_text(csv("s,1"))
    project.load()
    assert project.rows("item", "system_from") == [("2025-02-01T00:00:00Z",)] * 2


def test_footer_rows_clears_the_hold_that_advises_it_but_takes_no_loaded_row_unasked(project):
    items(project, "extract: upsert")
    project.land("f/item_2025-01-31.csv", csv("a,1", "b,2"))
    project.land("f/item_2025-02-28.csv", csv("c,1", "d,2", "Produced by the finance system on Friday"))
    project.load()
    assert "footer_rows" in held(project, "message")[0][0]
    change(project, "extract: upsert", "layout: {footer_rows: 1}")
    assert (held(project), len(amounts(project))) == ([], 4)
    assert "lacks 1 of the rows loaded from F1" in ledger(project, "note")[2][0]
    project.crisp("retract", "F3")
    project.load()
    assert ledger(project, "state") == [("loaded",), ("replaced",), ("retracted",), ("loaded",)]


def test_taking_back_a_wrong_layout_leaves_nothing_waiting(project):
    items(project, "extract: upsert")
    project.land("f/item_2025-01-31.csv", csv("a,1", "b,2"))
    project.load()
    change(project, "extract: upsert", "layout: {footer_rows: 1}")
    change(project, "extract: upsert")
    assert (len(amounts(project)), ledger(project, "state")) == (2, [("replaced",), ("replaced",), ("loaded",)])


@pytest.mark.parametrize(("key", "last", "holds"), [("id", 'Total,"3,000"', 0), (None, ',"3,000"', 1)])
def test_a_totals_row_is_judged_again_when_decimal_is_settled(project, key, last, holds):
    items(project, "extract: snapshot", key=key)
    project.land("f/item_2025-01-31.csv", csv('a,"1,000"', 'b,"2,000"', last))
    project.load()
    add_to_feed(project, 'decimal: "."')
    assert (sorted(amounts(project).values()), len(held(project))) == ([1000, 2000], holds)


def test_a_file_that_lacks_a_column_which_was_optional_can_be_read_again(project):
    items(project, "extract: snapshot", "optional: [amount]")
    project.land("f/item_2025-01-31.csv", csv("a", header="id"))
    project.load()
    change(project, "extract: snapshot", "layout: {encoding: utf-8}")
    assert (amounts(project), ledger(project, "state")) == ({"a": None}, [("replaced",), ("loaded",)])


def test_a_release_that_changes_no_reading_reads_nothing_again(project):
    items(project, "extract: snapshot")
    project.land("f/item_2025-01-31.csv", csv("a,1", "b,2", "Total,3"))
    project.land("f/item_2025-02-28.csv", csv("a,1", "b,2,stray", "c,3"))
    project.load()
    project.edit("feeds/f.yaml", "    key:", '    max_retired: 0.5\n    time_from: "%Y-%m-%d"\n    key:')
    add_to_feed(project, 'decimal: "."')
    assert ledger(project, "state") == [("loaded",)] * 2

import json
import shutil
import subprocess
import sys

import openpyxl
import pytest

from tests.harness import Project
from tests.silver.loading import amounts, csv, held, items, ledger

pytestmark = pytest.mark.slow

LOAD_AND_MARK = "project.load(); project.crisp('mark', 'before')"
EXAMPLE_NAMES = ("policy", "party", "money_movement", "gwp")


def get_format_version(project):
    return project.json("query", "--sql", "SELECT version FROM crisp_ledger.format")[0]["version"]


def get_past_amounts(project):
    return project.rows("item", "id amount", "--warehouse-at", "before")


def add_setting(project, setting):
    project.edit("feeds/f.yaml", "    key:", f"    {setting}\n    key:")


@pytest.mark.parametrize("engine", ["", "engine: {kind: spark, remote: local-cluster}\n"], ids=["duckdb", "spark"])
def test_every_past_answer_of_the_example_is_unchanged(tmp_path, engine, run_released):
    """A cluster runs the code of the process that started it, so the two versions cannot share one."""
    project = Project(tmp_path / "programme", engine).example()
    queries = [
        ["query", name, "--warehouse-at", f"delivery-{number}", *as_of]
        for name in EXAMPLE_NAMES
        for number in ((1,) if engine else (1, 2, 3))
        for as_of in ([], ["--system-at", "2025-02-28"])[: 1 if engine else 2]
    ]
    statements = f"""
for number in (1, 2, 3):
    project.deliver(number)
    project.load()
    project.crisp("mark", f"delivery-{{number}}")
print(json.dumps([project.json(*query) for query in {queries!r}]))"""
    expected = json.loads(run_released(project, statements))
    assert all(expected)
    assert get_format_version(project) == (2 if engine else 1)
    assert project.json(*queries[0]) == expected[0]
    assert "Upgraded. Release 2" in project.crisp("upgrade", "--yes").out
    assert get_format_version(project) == (4 if engine else 3)
    assert [project.json(*query) for query in queries] == expected
    project.crisp("verify", "--rebuild")
    assert "up to date" in project.crisp("upgrade").out


def test_a_run_upgrades_by_itself_if_nothing_changes_and_keeps_waivers(project, run_released):
    items(project, "extract: snapshot")
    project.land("f/item_2025-01-31.csv", csv("a,1", "b,oops"))
    run_released(project, "project.load(); project.crisp('waive', 1, '--load', '--reason', 'agreed')")
    assert "crisp upgrade" in project.crisp("mark", "now", status=2).err
    project.land("f/item_2025-02-28.csv", csv("a,2", "b,oops"))
    project.crisp("run")
    assert (amounts(project), ledger(project, "state")) == ({"a": 2, "b": None}, [("loaded",), ("loaded",)])
    assert project.sql("SELECT rows_carried FROM crisp_ledger.file ORDER BY file_id") == [(0,), (1,)]
    (project.home.warehouse / "archive/f/item/1.parquet").unlink()
    assert "Repaired" in project.crisp("verify", "--repair").out


def test_splits_and_twins_are_restated(project, run_released):
    model = """
        entities:
          item: {key: [id, day], columns: {id: text, day: date, amount: "decimal(18,2)"}}
          person: {key: [id], columns: {id: text, name: text, born: date, postcode: text}}
    """
    feed = """
        tables:
          item:
            files: item*.csv
            extract: snapshot
            key: [id]
            types: {amount: "decimal(18,2)", born: date}
            conform:
              - {entity: item, split: DAILY, columns: {id: id, day: split_from, amount: amount}}
              - {entity: person, columns: {id: id, name: name, born: born, postcode: postcode}}
    """
    split = "rule_id,feed,table,unit,from_column,through_column,apportion\nDAILY,f,item,day,first,last,amount\n"
    identity = "- {entity: person, compare: {name: person_name, born: date, postcode: postcode}}"
    project.rules(model, {"f": feed}, grain_expansion=split)
    project.write("rules_data/identity.yaml", identity)
    rows = (f"{name},{name} Marlowe,2002-05-12,YY2 2BB,20.10,2025-01-01,2025-12-31" for name in ("Jayden", "Kayden"))
    project.land("f/item_2025-01-31.csv", csv(*rows, header="id,name,born,postcode,amount,first,last"))
    run_released(project, LOAD_AND_MARK)
    project.crisp("upgrade", "--yes")
    people = "(SELECT count(DISTINCT identity_id) FROM span.person)"
    query = f"SELECT min(amount) AS least, sum(amount) AS total, {people} AS people FROM span.item"
    assert project.json("query", "--sql", query) == [{"least": "0.05", "total": "40.20", "people": 2}]
    past = project.json("query", "--sql", query, "--warehouse-at", "before")
    assert past == [{"least": "-1.74", "total": "40.20", "people": 1}]


@pytest.mark.parametrize("is_copied", [False, True])
def test_a_loaded_trailer_is_withdrawn_at_a_new_warehouse_time(project, run_released, tmp_path, is_copied):
    items(project, "extract: snapshot")
    for month, last in ((1, 20), (2, 25)):
        rows = ("P1,Alder,10", f"P2,Birch,{last}", f"TRL,2,{10 + last}")
        project.land(f"f/item_2025-0{month}-28.csv", csv(*rows, header="id,name,amount"))
    run_released(project, LOAD_AND_MARK)
    if is_copied:
        project = Project(shutil.copytree(project.root, tmp_path / "copy"))
    for _ in range(2):
        assert "crisp upgrade" in project.crisp("run", status=2).err
    declined = project.crisp("upgrade", input="n\n", status=1).out
    assert "reads into other rows: 2" in declined
    assert (get_format_version(project), len(list(project.root.glob("warehouse/archive/*/*/*")))) == (1, 3)
    project.crisp("upgrade", input="y\n")
    project.crisp("run")
    assert amounts(project) == {"P1": 10, "P2": 25}
    assert project.rows("item", "id", "--system-at", "2025-02-01") == [("P1",), ("P2",)]
    assert get_past_amounts(project) == [("P1", "10.00"), ("P2", "25.00"), ("TRL", "35.00")]
    project.crisp("verify", "--rebuild")


@pytest.mark.parametrize("is_landed", [True, False])
def test_rows_that_would_now_be_held_stop_the_upgrade_and_name_the_setting(project, run_released, is_landed):
    items(project, "extract: upsert")
    path = project.land("f/item_2025-01-31.csv", csv("a,25.000", "b,7"))
    run_released(project, LOAD_AND_MARK)
    if not is_landed:
        path.unlink()
    assert "`decimal`" in project.crisp("upgrade", "--yes", status=2).err
    project.edit("feeds/f.yaml", "tables:", 'decimal: ","\ntables:')
    assert ("no longer in landing/: 1" in project.crisp("upgrade", "--yes").out) == (not is_landed)
    assert (amounts(project), get_past_amounts(project)) == ({"a": 25000, "b": 7}, [("a", "25.00"), ("b", "7.00")])


def test_allow_holds_holds_such_rows(project, run_released):
    items(project, "extract: upsert")
    project.land("f/item_2025-01-31.csv", csv("a,25.000", "b,7"))
    run_released(project)
    project.crisp("upgrade", "--yes", "--allow-holds")
    assert (amounts(project), held(project, "line")) == ({"b": 7}, [(2,)])


def test_a_row_that_only_the_new_reader_rejects_stops_the_upgrade(project, run_released):
    items(project, "extract: upsert")
    project.land("f/item_2025-01-31.csv", csv('"The \\"Bell\\" Inn",1', "b,7"))
    run_released(project)
    assert "layout.escape" in project.crisp("upgrade", "--yes", status=2).err
    add_setting(project, "layout: {escape: '\\'}")
    project.crisp("upgrade", "--yes")
    assert amounts(project) == {'The "Bell" Inn': 1, "b": 7}


def test_text_and_rules_in_another_encoding(project, run_released):
    items(project, "extract: snapshot")
    project.land("f/item_2025-01-31.csv", "").write_bytes(csv("Müller,1").encode("cp1252"))
    model = project.root / "rules_data" / "model.yaml"
    text = f"# Prämien in €\n{model.read_text()}"
    model.write_bytes(text.encode("cp1252"))
    run_released(project, LOAD_AND_MARK)
    assert get_past_amounts(project) == [("Müller", "1.00")]
    assert "model.yaml:1" in project.crisp("upgrade", "--yes", status=2).err
    model.write_text(text)
    assert "layout.encoding" in project.crisp("upgrade", "--yes", status=2).err
    add_setting(project, "layout: {encoding: cp1252}")
    project.crisp("upgrade", "--yes")
    assert (amounts(project), get_past_amounts(project)) == ({"Müller": 1}, [("Müller", "1.00")])
    project.crisp("verify", "--rebuild")


def test_a_workbook_is_read_again_and_no_fact_moves(project, run_released):
    items(project, "extract: append", files="item*", key=None)
    book = openpyxl.Workbook()
    for row in (["id", "amount"], ["a", 1.5], ["a", 1.5]):
        book.active.append(row)
    book.save(project.land("f/item_2025-01-31.xlsx", ""))
    run_released(project, LOAD_AND_MARK)
    project.crisp("run")
    assert project.json("query", "item") == project.json("query", "item", "--warehouse-at", "before")
    assert len(amounts(project)) == 2


def test_a_percentage_column_of_a_file_that_is_gone_needs_its_archived_name(project, run_released):
    items(project, "extract: upsert", 'aliases: {amount: "Share %"}')
    path = project.land("f/item_2025-01-31.csv", csv("a,15", header="id,Share %"))
    run_released(project)
    path.unlink()
    assert "Add share to its `aliases`" in project.crisp("upgrade", "--yes", status=2).err
    project.edit("feeds/f.yaml", '"Share %"', '["Share %", share]')
    project.crisp("upgrade", "--yes")
    assert amounts(project) == {"a": 15}


@pytest.mark.parametrize("step", ["upgrading.rescore_people", "upgrading.finish_release"])
def test_an_upgrade_that_is_killed_is_whole_or_not_made(project, run_released, step):
    items(project, "extract: snapshot")
    project.land("f/item_2025-01-31.csv", csv("P1,Alder,10", "P2,Birch,20", "TRL,2,30", header="id,name,amount"))
    run_released(project, LOAD_AND_MARK)
    script = f"""
import os, sys
from crisp_assets.cli import main
from crisp_assets.governance import upgrading
{step} = lambda *_: os.kill(os.getpid(), 9)
main(["upgrade", "--yes", "--programme", sys.argv[1]])"""
    assert subprocess.run([sys.executable, "-c", script, project.root]).returncode == -9
    assert (get_format_version(project), len(project.json("query", "item"))) == (
        (1, 3) if step == "upgrading.rescore_people" else (3, 2)
    )
    project.crisp("upgrade", "--yes")
    project.crisp("run")
    assert (amounts(project), len(get_past_amounts(project))) == ({"P1": 10, "P2": 20}, 3)
    project.crisp("verify", "--rebuild")

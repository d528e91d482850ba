import gzip
import os
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crisp_assets.errors import CrispError
from crisp_assets.silver.views import refresh_views
from crisp_assets.warehouse.database import open_warehouse
from crisp_assets.warehouse.files import flush, replacing
from tests.harness import Project
from tests.silver.loading import amounts, csv, items

ADVICE = "crisp verify --repair"


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """The second snapshot is archived as a difference from the first."""
    project = items(Project(tmp_path_factory.mktemp("archived")), "extract: snapshot")
    project.land("f/item_2025-01-31.csv", csv("a,1", "b,2", "c,bad"))
    project.land("f/item_2025-02-28.csv", csv("a,1", "b,3", "c,bad"))
    project.load()
    return project


@pytest.fixture
def archive(template, project):
    shutil.copytree(template.root, project.root)
    with open_warehouse(project.home) as warehouse:
        refresh_views(warehouse, "SRC")
    return project.home.warehouse / "archive/f/item"


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:-20])


def corrupt_pages(path):
    content = path.read_bytes()
    footer_start = len(content) - 8 - pq.read_metadata(path).serialized_size
    path.write_bytes(content[:4].ljust(footer_start, b"\xff") + content[footer_start:])


def alter_rows(path):
    table = pq.read_table(path)
    pq.write_table(table.set_column(table.schema.get_field_index("amount"), "amount", [["9"] * len(table)]), path)


@pytest.mark.parametrize("damage", [Path.unlink, truncate_file, corrupt_pages, alter_rows])
def test_commands_name_the_damage_and_change_nothing_until_it_is_repaired(project, archive, damage):
    expected = read_files(archive)
    project.crisp("status", status=3)  # it caches the result of its check
    damage(archive / "1.parquet")
    project.land("f/item_2025-03-31.csv", csv("a,1", "b,4"))
    project.edit("feeds/f.yaml", "amount: amount}", "amount: amount * 2}")
    commands = [["status"], ["held"], ["retract", "E2"], ["rules", "plan"], ["rules", "release", "--yes"]]
    if damage is not alter_rows:
        commands += [["query", "--sql", "FROM silver.f_item"], ["explain", "item", "a"]]
    for command in commands:
        error = project.crisp(*command, status=1).err
        assert "archive/f/item/1.parquet (F1): the archive of item_2025-01-31.csv" in error
        assert ADVICE in error
    with pytest.raises(CrispError, match=ADVICE):
        project.load()
    assert ADVICE in project.crisp("verify", status=1).out

    assert "Repaired warehouse/archive/f/item/1.parquet" in project.crisp("verify", "--repair").out
    assert read_files(archive) == expected
    project.load()
    assert amounts(project) == {"a": 1, "b": 4}


def test_a_backup_of_a_damaged_archive_fails_and_its_copy_still_answers(project, archive, tmp_path):
    (archive / "1.parquet").unlink()
    error = project.crisp("backup", tmp_path / "copy", status=1).err
    assert "the archive of item_2025-01-31.csv is missing" in error
    assert Project(tmp_path / "copy").rows("item", "amount") == [("1.00",), ("3.00",)]


def test_a_whole_archive_is_rebuilt_from_moved_originals_under_the_rules_of_the_time(project, archive):
    expected, original = read_files(archive), project.root / "landing/f/item_2025-01-31.csv"
    content = original.read_bytes()
    original.write_text(csv("a,1", "b,999", "c,bad"))
    project.edit("feeds/f.yaml", "extract: snapshot", "extract: snapshot\n    layout: {delimiter: ';'}")
    project.crisp("rules", "release", "--yes")
    shutil.rmtree(archive)

    output = project.crisp("verify", "--repair", status=1).out
    assert "no file in landing/f/ is the original item_2025-01-31.csv" in output
    assert "difference from F1, which must be repaired first" in output
    assert not archive.exists()
    project.land("f/.originals/january.csv.gz", "").write_bytes(gzip.compress(content))
    project.crisp("verify", "--repair")
    assert read_files(archive) == expected


def test_a_repair_with_another_digest_is_not_used(project, archive):
    project.sql("UPDATE crisp_ledger.file SET archive_sha256 = 'other' WHERE file_id = 2")
    (archive / "2.parquet").write_bytes(b"damaged")
    output = project.crisp("verify", "--repair", status=1).out
    assert "does not give the recorded digest" in output
    assert "copy warehouse/archive/f/item/2.* from a backup" in output
    assert (archive / "2.parquet").read_bytes() == b"damaged"


def test_damage_to_a_replaced_file_stops_no_load(project):
    items(project, "extract: upsert")
    for amount in (1, 2):
        project.land("f/item_2025-01-31.csv", csv(f"a,{amount}"))
        project.load()
    (project.home.warehouse / "archive/f/item/1.parquet").unlink()
    project.land("f/item_2025-02-28.csv", csv("b,3"))
    project.load()
    assert amounts(project) == {"a": 2, "b": 3}


def test_new_directories_and_renames_are_synced(tmp_path, monkeypatch):
    path, synced = tmp_path / "feed/table/1.parquet", []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor).st_ino, path.exists())))
    path.parent.mkdir(parents=True)
    expected = {(directory.stat().st_ino, True) for directory in path.parents[:3]}
    with replacing(path) as draft:
        draft.write_text("rows")
    assert expected <= set(synced)
    synced.clear()
    flush(path)
    assert expected | {(path.stat().st_ino, True)} <= set(synced)


@pytest.mark.parametrize("pattern", ["3.parquet", "3.*"])
def test_a_snapshot_that_repeats_a_row_with_a_closed_hold_is_rebuilt(project, pattern):
    items(project, "extract: snapshot", "change_files: change_*.csv")
    for name, rows in (
        ("item_2025-01-31", "a,1 c,bad"),
        ("change_2025-02-10", "c,2"),
        ("item_2025-02-28", "a,1 c,bad"),
    ):
        project.land(f"f/{name}.csv", csv(*rows.split()))
        project.load()
    directory = project.home.warehouse / "archive/f/item"
    expected = read_files(directory)
    assert "3.dropped.parquet" in expected
    for path in directory.glob(pattern):
        path.unlink()
    project.crisp("verify", "--repair")
    assert read_files(directory) == expected


def test_an_external_table_is_rebuilt_only_while_it_is_unchanged(project):
    items(project, "extract: snapshot")
    project.edit("feeds/f.yaml", 'files: "item*.csv"', "external: {parquet: lake}")
    source, path = project.write("lake/part.parquet", ""), project.home.warehouse / "archive/f/item/1.parquet"
    pq.write_table(pa.table({"id": ["a"], "amount": [1]}), source)
    project.load()
    path.unlink()
    project.crisp("verify", "--repair")
    pq.write_table(pa.table({"id": ["a"], "amount": [2]}), source)
    path.unlink()
    assert "does not give the recorded digest" in project.crisp("verify", "--repair", status=1).out

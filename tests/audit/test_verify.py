import shutil

import pytest

from tests.books import loaded_books, send
from tests.harness import Project

TXN = "sp_core_conform.txn"
ONE = "WHERE id = '1'"


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """It has stamped closes, and tombstones from a late extract."""
    project = loaded_books(Project(tmp_path_factory.mktemp("books")))
    send(project, "a", "02-15", "1,x,P,100,one", "2,x,R,15,two", "3,y,C,5,three")
    project.load()
    return project


@pytest.fixture
def sound(template, project):
    shutil.copytree(template.root, project.root)
    return project


def faults(project, *options):
    return {f"{row['check']}: {row['problem']}" for row in project.json("verify", *options, status=1)}


def test_a_sound_warehouse_passes_wherever_it_is_moved(sound):
    assert "The history is sound" in sound.crisp("verify", "--rebuild").out


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (f"UPDATE {TXN} SET amount = 101 {ONE}", "digest: its rows were edited"),
        (f"UPDATE {TXN} SET book = '' {ONE}", "digest: its rows were edited"),
        (f"UPDATE {TXN} SET valid_from = '2020-01-01' {ONE}", "digest: its rows were edited"),
        (f"DELETE FROM {TXN} {ONE}", "digest: its rows were removed"),
        (f"DELETE FROM {TXN} WHERE record_kind = 'TOMBSTONE_CLOSE'", "overlap: one fact has two answers"),
        (f"UPDATE {TXN} SET system_to = NULL, warehouse_to = NULL", "digest: its closes were removed"),
        (f"UPDATE {TXN} SET system_to = system_to + INTERVAL 1 DAY", "digest: its closes were edited"),
        (f"UPDATE {TXN} SET system_to = '2026-01-01' {ONE}", "chain: only one of system_to and warehouse_to"),
        (f"UPDATE {TXN} SET system_to = '2026-01-01', warehouse_to = now() {ONE}", "warehouse time: it was closed"),
        (f"INSERT INTO {TXN} SELECT * REPLACE (99 AS assertion_id) FROM {TXN} {ONE}", "overlap: one fact has two"),
        (f"INSERT INTO {TXN} SELECT * REPLACE ('7' AS id, 77 AS load_id) FROM {TXN} {ONE}", "were added by no load"),
        (f"INSERT INTO {TXN} FROM {TXN} {ONE}", "chain: the assertion_id is missing or repeated"),
        (f"UPDATE {TXN} SET supersedes_assertion_id = 999 {ONE}", "chain: it supersedes no earlier assertion"),
        (f"UPDATE {TXN} SET warehouse_from = '2020-01-01' {ONE}", "warehouse time: its warehouse time is not its"),
        (f"DROP TABLE {TXN}", "digest: its table is missing"),
        (
            "UPDATE crisp_ledger.load SET warehouse_time = '2020-01-01' WHERE load_id = 3",
            "is not after that of the load",
        ),
        ("DELETE FROM crisp_ledger.load WHERE load_id = 2", "digest: its ledger row was edited, or the load before"),
        (
            f"DELETE FROM crisp_ledger.load WHERE load_id = 3; DELETE FROM {TXN} WHERE load_id = 3",
            "digest: the load that took this file in is missing",
        ),
    ],
)
def test_damage_to_the_database_is_named(sound, damage, named):
    sound.sql(damage)
    found = faults(sound)
    assert any(named in fault for fault in found), found


def test_damage_to_files_is_named(sound):
    archive = sound.root / "warehouse/archive/a/txn"
    (archive / "1.parquet").write_bytes((archive / "2.parquet").read_bytes())
    (archive / "2.dropped.parquet").unlink()
    with (sound.root / "warehouse/releases/1/marts/net.sql").open("a") as mart:
        mart.write(" HAVING true")
    assert faults(sound) == {
        "archive: the archive of txn_2025-01-31.csv does not match its digest",
        "archive: the archive of txn_2025-02-28.csv is missing",
        "release: its files do not match the recorded content hash",
    }


def test_rebuild_finds_a_history_that_the_decisions_do_not_give(sound):
    sound.sql("UPDATE crisp_ledger.file SET state = 'retracted' WHERE feed = 'b'")
    sound.crisp("verify")
    assert faults(sound, "--rebuild") == {
        "rebuild: against the archive, 0 facts are missing, 0 differ and 1 should be retired"
    }


@pytest.mark.parametrize("command", ["verify", "status", "extracts"])
def test_a_newer_format_is_refused(sound, command):
    sound.sql("UPDATE crisp_ledger.format SET version = version + 2")
    assert "A newer crisp wrote it" in sound.crisp(command, status=1).err

"""A full disk, commands at once, backups and moves."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from datetime import timedelta

import dagster as dg
import pytest

from crisp_assets.cli.serving import _logged
from crisp_assets.defs import assets, resource
from crisp_assets.defs.history import own_instance, prune
from crisp_assets.warehouse import locks
from crisp_assets.warehouse.database import open_warehouse
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.locks import sole_turn
from tests.graph.graph import copy_of
from tests.graph.serving import wait_for
from tests.harness import EXAMPLE, Project
from tests.operations.faults import answers, assert_whole, history, published, start, status_of
from tests.operations.small import BAD, GOOD, identified, land, launch, runs_of, small


def test_a_command_that_finds_the_warehouse_busy_waits_and_says_who_has_it(project):
    small(project).load()
    taken, done = threading.Event(), threading.Event()

    def hold():
        with sole_turn(project.home, who="a long load"):
            taken.set()
            done.wait(60)

    threading.Thread(target=hold).start()
    taken.wait(60)
    said = []
    with sole_turn(project.home, lambda text: (said.append(text), done.set())):
        assert said[0].endswith("(a long load).")


def test_memory_and_threads_bind_every_engine(project):
    small(project, "memory: 300 MiB\nthreads: 1\nschedule: a slip").load()
    limits = t"SELECT current_setting('memory_limit'), current_setting('threads')"
    with open_warehouse(project.home) as warehouse:
        assert warehouse.engine.rows(limits) == Engine().rows(limits) == [("300.0 MiB", 1)]
    assert project.json("query", "--sql", "SELECT current_setting('threads') AS threads") == [{"threads": 1}]


def test_a_warehouse_that_is_open_to_all_is_closed(project):
    small(project).home.warehouse.mkdir(mode=0o755)
    project.load()
    assert project.home.warehouse.stat().st_mode & 0o777 == 0o700


@pytest.mark.slow
def test_a_backup_is_a_programme_that_works_when_moved_and_the_original_is_gone(project, tmp_path):
    land(identified(project), 1, BAD)
    project.crisp("run", status=3)
    before = answers(project)
    assert "inside the programme" in project.crisp("backup", project.home.warehouse / "copy", status=2).err
    project.crisp("backup", tmp_path / "backup")
    assert "nothing is overwritten" in project.crisp("backup", tmp_path / "backup", status=2).err
    assert (tmp_path / "backup").stat().st_mode & 0o777 == 0o700
    restored = Project((tmp_path / "backup").rename(tmp_path / "restored [1]"))
    shutil.copytree(project.home.landing, restored.home.landing)
    shutil.rmtree(project.root)
    assert answers(restored) == before
    assert (restored.root / "operations.yaml").read_text() == "threads: 1"
    land(restored, 2, GOOD)
    assert "read 2, unchanged 1, new 1" in restored.crisp("run", "--source", "NORTH").out
    assert restored.sql("SELECT count(*) FROM silver.north_member") == [(2,)]
    restored.crisp("verify", "--rebuild")
    assert len(runs_of(restored)) == 5
    assert not project.root.exists()


def test_old_runs_are_deleted_with_their_files_and_check_results_but_not_each_partitions_last(project):
    small(project)
    first, second, third = (launch(project, "load_source", source).run_id for source in ("NORTH", "SOUTH", "NORTH"))
    with own_instance(project.home) as instance:
        prune(instance, timedelta(days=1))
        assert instance.get_runs_count() == 3
    with own_instance(project.home) as instance:
        prune(instance, timedelta())
        assert instance.get_run_ids() == [third, second]
        key = dg.AssetCheckKey(dg.AssetKey("silver"), "FEE_POSITIVE")
        assert [r.run_id for r in instance.event_log_storage.get_asset_check_execution_history(key, 9)] == [
            third,
            second,
        ]
    assert list(project.root.rglob(f"*{first}*")) == []


def test_what_a_killed_process_or_a_removed_source_left_is_cleared(project):
    land(small(project), 1, GOOD)
    project.load()
    left = [
        "work/spill/killed/duckdb_temp",
        "work/GONE.pending",
        "publish/sources/GONE.parquet",
        "publish/gone.parquet",
    ]
    left += ["publish/.gone.parquet.partial", "archive/south/member/1.parquet", "releases/2/model.yaml"]
    paths = [project.write(f"warehouse/{name}", "left") for name in left]
    assert launch(project, "load_source", "SOUTH", ["silver"]).success
    assert [path for path in paths if path.exists()] == []
    project.crisp("verify")


@pytest.mark.slow
def test_three_runs_a_backup_and_a_reader_at_once_and_then_a_release_during_a_run(project, tmp_path, monkeypatch):
    land(identified(project), 1, GOOD)
    land(project, 1, GOOD, "south")
    clean = copy_of(project, tmp_path)
    clean.crisp("run")
    expected, nothing = answers(clean), {"history": {}, "published": {}}
    children = [start(project, ["run"]) for _ in range(3)]
    wait_for(lambda: history(project))
    children.append(start(project, ["backup", str(tmp_path / "backup")]))
    wait_for(lambda: assert_whole(project, nothing, expected) and not any(child.is_alive() for child in children), 300)
    assert [status_of(child) for child in children] == [0] * 4
    assert answers(project) == answers(Project(tmp_path / "backup")) == expected

    for programme in (clean, project):
        land(programme, 2, "M1,Quillfeather,15\n")
        programme.edit("feeds/north.yaml", "fee: fee}", "fee: fee * 2}")
    clean.crisp("run", status=3)
    clean.crisp("rules", "release", "--yes")
    run = start(project, ["run"])
    wait_for(lambda: list((project.home.warehouse / "locks/runs").glob("*.begun")), step=0.01)
    os.kill(run.pid, signal.SIGSTOP)  # until the release has met it, however quick the run would be
    monkeypatch.setattr(
        locks,
        "print",
        lambda *said, file: (print(*said, file=file), os.kill(run.pid, signal.SIGCONT)),
        raising=False,
    )
    assert "Waiting for the warehouse" in project.crisp("rules", "release", "--yes").err
    assert status_of(run) == 3
    assert (history(project), published(project)) == (history(clean), published(clean))
    project.crisp("verify", "--rebuild")


@pytest.mark.slow
def test_a_killed_run_is_failed_and_told_by_the_next(project, webhook):
    land(small(project, f"alerts: {{hook: '{webhook.url}'}}"), 1, GOOD)
    run = start(project, ["run"])
    wait_for(lambda: list((project.home.warehouse / "locks/runs").glob("*.begun")), step=0.01)
    run.kill()
    run.join()
    project.crisp("run")
    assert runs_of(project)[0].is_failure
    assert webhook.titles() == ["NORTH: run failed", "NORTH: recovered"]


@pytest.mark.parametrize(
    ("number", "module", "name"),
    [(signal.SIGINT, assets, "judge"), (signal.SIGTERM, resource, "findings_of")],
    ids=["Ctrl-C in a step", "SIGTERM after the last"],
)
def test_an_interrupt_stops_the_whole_command(project, monkeypatch, number, module, name):
    land(small(project), 1, GOOD, "south")
    usual = getattr(module, name)
    with monkeypatch.context() as patch:
        patch.setattr(module, name, lambda *arguments: signal.raise_signal(number) or usual(*arguments))
        assert "Error: Interrupted." in project.crisp("run", status=1).err
    assert [run.tags["dagster/partition"] for run in runs_of(project)] == ["NORTH"]
    assert project.load()["SOUTH"].counts.new == 2


@pytest.mark.slow
def test_a_full_disk_fails_the_run_with_an_alert_and_the_next_run_finishes(project, tmp_path, webhook):
    own_mounts = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*own_mounts, "true"], capture_output=True).returncode:
        pytest.skip("this machine gives no process mounts of its own")
    land(identified(project, f"alerts: {{hook: '{webhook.url}'}}"), 1, GOOD)
    project.crisp("run")
    land(project, 2, "M1,Quillfeather,15\n")
    (disk := tmp_path / "disk").mkdir()
    command = [*own_mounts, sys.executable, "-m", "tests.operations.full_disk", project.root, disk]
    ended = subprocess.run(command, cwd=EXAMPLE.parents[1], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert sum(title.endswith("run failed") for title in webhook.titles()) >= ended.stdout.count(" KB: 1") > 0


@pytest.mark.skipif(sys.platform != "linux", reason="writes to /dev/full")
def test_the_servers_output_does_not_flood_the_terminal_when_the_disk_will_not_take_it(tmp_path, capsys):
    (log := tmp_path / "ui.log").symlink_to("/dev/full")
    with _logged(log) as output:
        output.write(b"first\nsecond\n")
    assert capsys.readouterr().err == ""

"""What commands print and export: control characters, file modes, and readers that stall."""

import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.operations.small import GOOD, land, small

CRISP = Path(sys.executable).with_name("crisp")
SET_TITLE = "\x1b]0;title\x07"


def test_control_characters_are_escaped_in_progress_summaries_and_errors(project):
    small(project).land(f"north/member_2025-01-01 {SET_TITLE}\x9b2J\r\u202e.csv", "id,name,fee\nM1,A,-1\n")
    project.land(f"north/other{SET_TITLE}", "")
    text = project.crisp("run", "--source", "NORTH", status=3).text
    assert r"reading north/member_2025-01-01 \x1b]0;title\x07\x9b2J\r\u202e.csv" in text
    text += project.crisp("status", status=3).text + project.crisp("query", SET_TITLE, status=2).text
    text += project.crisp(SET_TITLE, status=2).text
    assert text.replace("\n", "").isprintable()


def test_csv_is_exact_in_a_pipe_and_escaped_on_a_terminal(project):
    land(small(project), 1, f"M1,a{SET_TITLE}b,1\n")
    project.load()
    assert SET_TITLE in project.crisp("query", "member", "--format", "csv").out
    primary, secondary = pty.openpty()
    subprocess.run([CRISP, "query", "member", "--format", "csv"], cwd=project.root, stdout=secondary, check=True)
    os.close(secondary)
    printed = b""
    with os.fdopen(primary, "rb", buffering=0) as terminal, suppress(OSError):  # Linux reports the end as EIO
        while chunk := terminal.read(4096):
            printed += chunk
    assert rb"a\x1b]0;title\x07b" in printed


def test_only_the_owner_can_read_an_export(project, tmp_path):
    land(small(project), 1, GOOD)
    project.load()
    for name, old_mode, expected_mode in [
        ("new.csv", None, 0o600),
        ("new.xlsx", None, 0o600),
        ("new.parquet", None, 0o600),
        ("public.json", 0o644, 0o600),
        ("group.csv", 0o640, 0o640),
    ]:
        if old_mode:
            (tmp_path / name).write_text("old")
            (tmp_path / name).chmod(old_mode)
        project.crisp("query", "member", "--output", tmp_path / name)
        assert (tmp_path / name).stat().st_mode & 0o777 == expected_mode
    assert "Quillfeather" in (tmp_path / "group.csv").read_text()


@pytest.mark.parametrize("options", [[], ["--output", "/dev/stdout"]])
def test_a_stalled_reader_of_a_query_blocks_no_load(project, options):
    land(small(project), 1, GOOD)
    project.load()
    command = [CRISP, "query", "--sql", "FROM range(100000)", "--format", "csv", *options]
    with subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE, text=True) as query:
        assert query.stdout.readline() == "range\n"
        land(project, 2, GOOD + "M3,Thistlewick,5\n")
        assert project.load()["NORTH"].counts.new == 1
        assert query.stdout.read().split() == [str(number) for number in range(100_000)]
    assert query.returncode == 0


PRINT_UNDER_LOCK = """
from crisp_assets.cli.base import crisp, home
from crisp_assets.warehouse.locks import sole_turn

@crisp.command()
def count():
    with sole_turn(home()):
        for number in range(50_000):
            print(number)
    print("done")

crisp(["count"])
"""


def test_a_stalled_reader_of_progress_lines_blocks_no_load(project):
    command = [sys.executable, "-c", PRINT_UNDER_LOCK]
    with subprocess.Popen(command, cwd=small(project).root, stdout=subprocess.PIPE, text=True) as printer:
        assert printer.stdout.readline() == "0\n"
        project.crisp("rules", "release", "--yes")
        assert printer.stdout.read().split() == [*map(str, range(1, 50_000)), "done"]


def test_a_reader_that_closes_the_pipe_causes_no_error_message(project):
    small(project).load()
    command = [CRISP, "query", "--sql", "FROM range(100000)", "--format", "csv"]
    with subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as query:
        query.stdout.readline()
        query.stdout.close()
        assert query.stderr.read() == b""


@pytest.mark.parametrize(("command", "name"), [("plan", "plan.md"), ("unmapped", "unmapped.csv")])
def test_only_the_owner_can_read_an_export_about_the_rules(project, tmp_path, command, name):
    small(project).load()
    project.crisp("rules", command, "--output", tmp_path / name)
    assert (tmp_path / name).stat().st_mode & 0o777 == 0o600

"""The tutorial's programme, on the Casualty Actuarial Society's Loss Reserve Database."""

import csv
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from crisp_assets.warehouse.releases import contents
from tests.harness import Project

PROGRAMME = Path(__file__).parent / "schedule_p"
TUTORIAL = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text()


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """Follows the tutorial, and keeps each command with the output that it shows and the output that it gave."""
    if not os.environ.get("CRISP_REAL_DATA"):
        pytest.skip("CRISP_REAL_DATA does not name a folder with clrd_1988_1997.csv")
    data = Path(os.environ["CRISP_REAL_DATA"], "clrd_1988_1997.csv").resolve()
    project = Project(shutil.copytree(PROGRAMME, tmp_path_factory.mktemp("real") / "schedule-p"))
    subprocess.run([sys.executable, "cut.py", data], cwd=project.root, check=True)
    shown = re.findall(r'^\$ crisp ((?:[^"\n]|"[^"]*")*)\n((?:[^$`].*\n)*)', TUTORIAL, re.M)
    given = [(command, project.crisp(*shlex.split(command)).out) for command, _ in shown]
    return SimpleNamespace(project=project, data=data, shown=shown, given=given)


def test_the_tutorials_files_are_the_tested_ones():
    saved = dict(re.findall(r"Save as `(.*?)`:\n\n```\w+\n(.*?)```", TUTORIAL, re.S))
    assert saved == {name: content.decode() for name, content in contents(PROGRAMME).items()}


def test_the_tutorial_shows_what_its_commands_print(loaded):
    assert len(loaded.shown) == TUTORIAL.count("\n$ ") > 0
    assert loaded.given == loaded.shown


def test_ten_yearly_extracts_load_with_nothing_held(loaded):
    assert len(loaded.project.json("extracts")) == 10
    assert loaded.project.json("held", "--all") == []


@pytest.mark.parametrize(
    ("year", "totals"),
    [
        (1992, (3_895, 71_065_115, 46_659_530, 83_979_547)),
        (1994, (5_453, 106_133_924, 77_274_794, 128_409_421)),
        (1997, (7_790, 155_110_733, 127_436_460, 203_132_170)),
    ],
)
def test_totals_are_those_believed_at_the_year_end(loaded, year, totals):
    (row,) = loaded.project.rows("totals", "facts incurred paid earned_premium", "--system-at", f"{year}-12-31")
    assert tuple(map(int, row)) == totals


def test_the_1994_diagonal_is_the_published_one(loaded):
    published = [10_994_014, 12_118_790, 12_878_545, 12_409_592, 12_027_983, 10_599_423, 6_246_447]
    rows = loaded.project.rows("diagonal", "year paid", "--system-at", "1994-12-31")
    assert [(year, int(paid)) for year, paid in rows] == list(enumerate(published, 1988))


def test_every_row_of_the_file_comes_back_at_its_year_end(loaded):
    headers = ["DevelopmentYear", "GRCODE", "LOB", "AccidentYear", "IncurLoss", "CumPaidLoss", "EarnedPremNet"]
    with loaded.data.open(newline="") as source:
        reported = Counter(tuple(row[header] for header in headers) for row in csv.DictReader(source))
    columns = "company_code line_native year incurred paid earned_premium"
    assert reported == Counter(
        (str(year), *map(str, row))
        for year in range(1988, 1998)
        for row in loaded.project.rows("accident_year", columns, "--system-at", f"{year}-12-31")
    )


@pytest.mark.parametrize("keys", [{}, {"company_code": "GRCODE", "line_native": "LOB"}], ids=["market", "by company"])
def test_the_tutorials_triangle_is_the_files_cell_for_cell(loaded, keys):
    expected = Counter()
    with loaded.data.open(newline="") as source:
        for row in csv.DictReader(source):
            cell = (*(row[header] for header in keys.values()), int(row["AccidentYear"]), row["DevelopmentLag"])
            expected[cell] += int(row["CumPaidLoss"])
    sql = shlex.split(loaded.shown[-1][0])[-1].replace("SELECT year", f"SELECT {', '.join([*keys, 'year'])}")
    found = {
        (*(row[key] for key in keys), row["year"], lag): int(paid)
        for row in loaded.project.json("query", "--sql", sql)
        for lag, paid in row.items()
        if lag.isdigit() and paid is not None
    }
    assert len(found) == (42_845 if keys else 55)
    assert found == dict(expected)

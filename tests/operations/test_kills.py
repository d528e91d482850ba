"""`kill -9` at each commit point and at random moments, on each engine.

CRISP_KILLS=200 runs it in full: every commit point, and random moments for the rest. A smaller number takes a sample,
which CRISP_KILL_SEED varies.
"""

import os
import random
import shutil
import signal
from types import SimpleNamespace

import pytest

from tests.graph.graph import copy_of
from tests.harness import Project
from tests.operations.faults import answers, assert_whole, history, published, start, status_of
from tests.operations.small import BAD, GOOD, identified, land, runs_of

pytestmark = pytest.mark.slow

KILLS, SEED = int(os.environ.get("CRISP_KILLS", 6)), os.environ.get("CRISP_KILL_SEED", "0")
RUN, RELEASE = ["run", "--quiet"], ["rules", "release", "--yes"]


def first_run(project):
    land(project, 1, BAD)
    land(project, 1, GOOD, "south")
    return RUN


def later_run(project):
    """It corrects a fact, retires one, closes a hold and takes a late extract."""
    first_run(project)
    project.crisp(*RUN, status=3)
    land(project, 9, "M2,Marrowbone,20\nM3,Thistlewick,30\n")
    land(project, 5, "M1,Quillfeather,15\nM2,Marrowbone,20\n")
    return RUN


def release(project):
    """It restates both sources, and changes the graph."""
    first_run(project)
    project.crisp(*RUN, status=3)
    for feed in ("north", "south"):
        project.edit(f"feeds/{feed}.yaml", "fee: fee}", "fee: fee * 2}")
    project.edit("apply_order.csv", ",feed_to_canon,", ",canon,")
    return RELEASE


@pytest.fixture(scope="module")
def scenes(tmp_path_factory, engine):
    found = {}
    for prepare in (first_run, later_run, release):
        folder = tmp_path_factory.mktemp(prepare.__name__)
        project = identified(Project(folder / "programme", engine))
        command, clean = prepare(project), copy_of(project, folder)
        assert status_of(start(clean, command, trace=folder / "trace")) in (0, 3)
        seconds, *points = (folder / "trace").read_text().splitlines()
        assert any(point.startswith("before a commit") for point in points)
        found[prepare.__name__] = SimpleNamespace(
            project=project,
            command=command,
            seconds=float(seconds),
            points=points,
            before={"history": history(project), "published": published(project)},
            status=clean.crisp(*RUN, status=None).status,
            clean=answers(clean),
        )
    return found


@pytest.fixture(scope="module")
def moments(scenes):
    chance = random.Random(SEED)
    points = [(name, number) for name, scene in scenes.items() for number in range(len(scene.points))]
    assert KILLS < 200 or len(points) < KILLS * 3 // 4, "the full test no longer reaches every commit point"
    chosen = chance.sample(points, min(len(points), KILLS * 3 // 4))
    return chosen + [(chance.choice(list(scenes)), None) for _ in range(KILLS - len(chosen))]


@pytest.mark.parametrize("number", range(KILLS))
def test_a_killed_command_leaves_nothing_half_done_and_the_next_run_finishes(scenes, moments, tmp_path, number):
    name, point = moments[number]
    scene, chance, status = scenes[name], random.Random(f"{SEED} {number}"), None
    while status != -signal.SIGKILL:
        assert status is None or point is None, "the commit point was not reached"
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)  # it finished before the moment came
        project, delay = copy_of(scene.project, tmp_path), chance.uniform(0, scene.seconds) if point is None else None
        status = status_of(start(project, scene.command, point, delay))
    print(f"{name}: killed {f'after {delay:.3f} s' if point is None else f'at {point}, {scene.points[point]}'}")

    now = assert_whole(project, scene.before, scene.clean)
    if scene.command == RELEASE:
        assert now in (scene.before["history"], scene.clean["history"])
        if now == scene.before["history"]:
            project.crisp(*RELEASE)
    project.crisp(*RUN, status=scene.status)
    assert answers(project) == scene.clean
    project.crisp("verify", "--rebuild")
    assert [run for run in runs_of(project) if not run.is_finished] == []
    assert [path for path in project.root.rglob("*") if path.suffix in (".pending", ".partial", ".begun")] == []
    shutil.rmtree(project.root)

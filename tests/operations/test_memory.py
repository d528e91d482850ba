"""A load keeps to little memory by default, and takes more when it cannot do with that."""

import duckdb
import pytest

from crisp_assets.conform import pending
from crisp_assets.warehouse.engine import Engine
from tests.graph.graph import copy_of
from tests.operations.faults import history
from tests.operations.small import land, small

CHECKS = "rule_id,runs_on,feed,table,kind,condition,on_failure\nNOT_SEVEN,conform,,member,condition,fee <> 7,hold\n"


def members(day):
    return "".join(f"M{n},Member {n},{1 + n % 1000 + day * (n % 3)}\n" for n in range(day * 100, 20_000))


@pytest.mark.parametrize("megabytes", [1, 3])
def test_a_load_that_outgrows_its_first_bound_gives_the_same_history(project, tmp_path, monkeypatch, megabytes):
    small(project).write("rules_data/integrity_check.csv", CHECKS)
    roomy, bind, bounds = copy_of(project, tmp_path), Engine._bind_memory, []
    for day in (1, 2):
        land(roomy, day, members(day))
        land(project, day, members(day))
        expected = roomy.load()["NORTH"].counts
        with monkeypatch.context() as patch:
            patch.setattr(pending, "_THREAD_BYTES", megabytes << 20)
            patch.setattr(pending, "_COLUMN_BYTES", 0)
            patch.setattr(Engine, "_bind_memory", lambda engine: (bounds.append(engine._bounds[0]), bind(engine)))
            assert project.load()["NORTH"].counts == expected
    assert max(bounds) >= 4 * min(bounds)
    assert history(project) == history(roomy)
    project.crisp("verify", "--rebuild")


def test_a_load_never_takes_more_than_the_memory_that_was_set(project):
    small(project).load()
    land(project, 1, members(1))
    project.write("operations.yaml", "memory: 4 MiB")
    with pytest.raises(duckdb.OutOfMemoryException):
        project.load()
    project.write("operations.yaml", "")
    assert project.load()["NORTH"].counts.new == 19_900

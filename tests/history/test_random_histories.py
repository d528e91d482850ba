"""Random histories, landed as CSV files, against the plain statement of the definition.

CRISP_HISTORY_SCALE multiplies the number of histories, and CRISP_HISTORY_SEED picks others. CRISP_HISTORY_ENGINE=spark
puts them all on Spark.
"""

import os
import tempfile
from collections import Counter
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path
from random import Random

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from tests.harness import Project
from tests.history.definition import Rules
from tests.history.driver import Driver, digest
from tests.history.generated import Source, entities_of

SCALE = int(os.environ.get("CRISP_HISTORY_SCALE", "1"))
SEED = int(os.environ.get("CRISP_HISTORY_SEED", "0"))
ALL_ON_SPARK = os.environ.get("CRISP_HISTORY_ENGINE") == "spark"
FIRST_RULES = Rules({"p": "P", "q": "Q"}, 1)
OTHER_RULES = [Rules({"p": "P", "q": "R", "u": "Q"}, 2), Rules({"p": "R"}, 1), Rules({"p": "P", "q": "Q"}, 3)]


@pytest.mark.parametrize(
    ("tables", "deliveries", "on_spark"),
    [
        pytest.param(("mixed", "patch"), 3, False, id="quick"),
        pytest.param(("mixed", "patch"), 3, True, id="quick on spark", marks=pytest.mark.slow),
        pytest.param(("plain", "scoped", "upsert", "patch"), 4, False, id="rivals", marks=pytest.mark.slow),
        pytest.param(("mixed", "keyless", "seen", "append", "payments"), 4, False, id="others", marks=pytest.mark.slow),
    ],
)
# Each attempt at shrinking would cost many loads, so a failure names the facts that differ instead.
@seed(SEED)
@settings(
    max_examples=SCALE, deadline=None, database=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
@given(
    number=st.integers(0, 2**32),
    rules=st.sampled_from([*OTHER_RULES, FIRST_RULES]),
    release_after=st.sampled_from([1, 0, 2]),
    rollback_after=st.sampled_from([3, 2, None]),
)
def test_random_histories_answer_as_the_definition_does(
    request, tables, deliveries, on_spark, number, rules, release_after, rollback_after
):
    engine = request.getfixturevalue("spark") if on_spark or ALL_ON_SPARK else ""
    with tempfile.TemporaryDirectory() as folder:
        random = Random(f"{SEED}/{number}")
        play(Path(folder), engine, random, tables, deliveries, rules, release_after, rollback_after)


def play(folder, engine, random, tables, deliveries, rules, release_after, rollback_after):
    entities = sorted(entities_of(tables))
    strict = set(random.sample(entities, len(entities) // 2))
    sources = [Source(name, random) for name in tables]
    arrivals = {source: in_any_order(source.files(), deliveries, random) for source in sources}
    with Driver(Project(folder / "first", engine), tables, FIRST_RULES, strict) as driver:
        watch = Watch(driver)
        for delivery in range(deliveries):
            for source in sources:
                change_mind(driver, source, random)
                for file in arrivals[source][delivery]:
                    driver.land(file)
            if delivery >= 2:  # each waived row that comes again costs another load
                decide_on_holds(driver, random)
            driver.load()
            watch.check()
            if delivery == release_after:
                driver.release(rules, set(entities) - strict)
                watch.check()
            if delivery == rollback_after:
                driver.rollback(1)
                watch.check()
        watch.check_the_past()
        assert_ties(driver.reconciled())

        for path in folder.glob("first/landing/*/*.csv"):
            path.touch()
        assert driver.load().load_id is None
        assert driver.stored() == watch.stored

        # Always on DuckDB, so this also compares the engines.
        with Driver(Project(folder / "second"), tables, *driver.releases[-1]) as second:
            second.waivers = driver.waivers
            extracts = driver.list_extracts()  # a held row may fall back to any version, so each is loaded in turn
            for depth in reversed(range(max(map(len, extracts)))):
                for versions in (versions for versions in extracts if depth < len(versions)):
                    for file in (f for f in versions[depth] if not any(f in older for older in versions[depth + 1 :])):
                        second.land(without_discarded_deletes(file, driver.waivers))
                second.load()
            assert_same(second.present_versions(), driver.present_versions(), "versions, in another order of arrival")
        with driver.closed() as project:
            project.crisp("verify", "--rebuild")


def without_discarded_deletes(file, waivers):
    """A delete is only held beside a rival. If that has since been withdrawn, there is no hold to discard again."""
    rows = (row for row in file.rows if row.fault or not row.deleted or waivers.get(row.tag) != "discard")
    return replace(file, rows=tuple(rows))


def in_any_order(files, deliveries, random):
    random.shuffle(files)
    cuts = [0, *sorted(random.sample(range(1, len(files)), deliveries - 1)), len(files)]
    return [files[start:end] for start, end in pairwise(cuts)]


def change_mind(driver, source, random):
    """Perhaps resends a file, and perhaps retracts one or its extract."""
    files = driver.in_force(source.name)
    random.shuffle(files)
    if files and random.random() < 0.35:
        driver.retract(files.pop(), whole_extract=random.random() < 0.5)
        files = [file for file in files if driver.versions[file.name]]
    files.sort(key=lambda file: len(driver.versions[file.name]) > 1 and random.random() < 0.5)
    if files and random.random() < 0.8:
        file = source.resent(files.pop(), driver.waivers)
        if (file.name, digest(file)) not in driver.landed:
            driver.land(file)


def decide_on_holds(driver, random):
    # The rivals of a delete in a replaced file are not tried again.
    in_force = {row for file in driver.in_force() for row in file.rows}
    for _, row, loadable in driver.held():
        if row.tag not in driver.waivers and (row.fault or row in in_force) and random.random() < 0.25:
            can_load = loadable and row.fault in ("unreadable", "checked")
            driver.waivers[row.tag] = "load" if can_load and random.random() < 0.5 else "discard"


class Watch:
    """What must be true after every load."""

    def __init__(self, driver):
        self.driver, self.past, self.stored, self.ever_strict = driver, {}, {}, set()

    def check(self):
        driver = self.driver
        expected = self.past[driver.now()] = driver.expected()
        assert_same(driver.answers(), expected, "present answers")

        before, self.stored, strict = self.stored, driver.stored(), driver.releases[-1][1]
        for (entity, number), (values, close) in before.items():
            assert self.stored[entity, number][0] == values
            if entity in strict or close != [None, None]:
                assert self.stored[entity, number][1] == close
        assert all(
            close == [None, None] for row, (_, close) in self.stored.items() if row[0] in strict and row not in before
        )

        versions = driver.present_versions()
        ends = {(*version[:-2], version[-1]) for version in versions}
        assert not [version for version in versions if version[:-1] in ends], "an unchanged fact got a new version"

    def check_the_past(self):
        for warehouse_at, expected in self.past.items():
            assert_same(self.driver.answers(warehouse_at), expected, f"answers at warehouse time {warehouse_at}")


def assert_ties(lines):
    signs = {"landed": 1, "kept": 1, "held": -1, "discarded": -1, "repeated": -1, "conform": -1}
    assert {"landed", "conform"} <= {line for line, *_ in lines} <= {*signs, "unmapped"}, lines
    assert sum(signs.get(line, 0) * rows for line, rows, _ in lines) == 0, lines
    assert sum(signs.get(line, 0) * (amount or 0) for line, _, amount in lines) == 0, lines


def assert_same(found, expected, what):
    def some(rows):
        lines = sorted(" ".join(map(str, row)) for row in rows)
        return "\n".join(line for _, own in groupby(lines, lambda line: line.split()[0]) for line in list(own)[:5])

    if found != expected:
        entities = dict(Counter(row[0] for row in (found - expected) + (expected - found)))
        raise AssertionError(
            f"The {what} differ in {entities}.\nExtra:\n{some(found - expected)}\nMissing:\n{some(expected - found)}"
        )
    assert found

"""Checks on rows that share a join value, whose partners are aggregated before the join."""

import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from crisp_assets.programme.rules import Check
from crisp_assets.programme.types import INTEGER, TEXT
from crisp_assets.silver import integrity, partners
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import inline_table, render
from crisp_assets.warehouse.storage import AFTER_TIME
from tests.harness import Project
from tests.silver.loading import held
from tests.silver.test_checks import FAILURES, KINDS, one_failure_of_each_kind, programme

TYPES = {"ref": TEXT, "amount": INTEGER, "source_system": TEXT}
COLUMNS = {"_row_id": "BIGINT", "_identity": "VARCHAR", "ref": "VARCHAR", "amount": "BIGINT"}
COLUMNS |= {"source_system": "VARCHAR"} | dict.fromkeys(("valid_from", "valid_to", "_since", "_until"), "TIMESTAMPTZ")
PARTNER = {"other_table": "other", "join_on": [("ref", "ref")]}
CELLS = {
    "unique": {"column": ["ref"]},
    "references": PARTNER,
    "agrees": PARTNER | {"column": ["amount"], "other_column": "amount"},
    "sums_to": PARTNER | {"column": ["amount"], "other_column": "amount"},
}


def make_check(kind):
    return Check(file="", line=1, rule_id="RULE", table="own", kind=kind, **CELLS[kind])


def generate_versions(generator, fact_count):
    """Each fact has up to two system periods, and in each up to two valid periods."""

    def generate_periods(is_start_open):
        day = generator.randrange(40)
        edges = [day := day + generator.randrange(1, 5) for _ in range(generator.choice((2, 2, 3)))]
        instants = [datetime(2025, 1, 1, tzinfo=UTC) + timedelta(edge) for edge in edges]
        instants[0] = None if is_start_open and generator.random() < 0.05 else instants[0]
        instants[-1] = None if generator.random() < 0.1 else instants[-1]
        return list(pairwise(instants))

    for fact in range(fact_count):
        values = [generator.choice(["A", " A", "A", "B", "B", f"rare{fact % 9}", None])]
        values += [generator.choice([1, 1, 1, 2, None]), generator.choice("SSST")]
        for index, system_period in enumerate(generate_periods(False)):
            for valid_period in generate_periods(True):
                yield [2 * fact + index, str(fact), *values, *valid_period, *system_period]


@pytest.mark.parametrize("by_period", [False, True])
@pytest.mark.parametrize("kind", CELLS)
def test_aggregated_partners_give_the_result_of_the_plain_join(monkeypatch, kind, by_period):
    engine, generator = Engine(), random.Random(kind)
    own, other = (
        engine.temp("rows", t"FROM {inline_table(COLUMNS, generate_versions(generator, fact_count))}")
        for fact_count in (150, 60)
    )
    subject = t"(SELECT *, CASE WHEN _row_id % 5 = 0 THEN {AFTER_TIME} ELSE _since END AS _at FROM {own})"

    def get_failures(skew_row_count):
        monkeypatch.setattr(partners, "SKEW_ROW_COUNT", skew_row_count)
        partner_rows = own if kind == "unique" else other
        query = integrity.failing(engine, make_check(kind), subject, partner_rows, TYPES, TYPES, by_period)
        assert ("_probe" in render(query)) == (skew_row_count < 1000)
        return set(engine.rows(t"SELECT _row_id, compared FROM {query}"))

    expected = get_failures(1000)
    assert 0 < len({row_id for row_id, _ in expected}) < engine.value(t"SELECT count(DISTINCT _row_id) FROM {own}")
    assert get_failures(10) == expected


@pytest.mark.parametrize(
    ("runs_on", "on_spark"),
    [("silver", False), ("conform", False), pytest.param("conform", True, marks=pytest.mark.slow)],
)
def test_each_kind_holds_the_same_rows_in_skewed_groups(tmp_path, request, monkeypatch, runs_on, on_spark):
    monkeypatch.setattr(partners, "SKEW_ROW_COUNT", 0)
    project = Project(tmp_path, request.getfixturevalue("spark") if on_spark else "")
    programme(project, runs_on, KINDS)
    one_failure_of_each_kind(project)
    project.load()
    assert held(project, "rule_id, id") == FAILURES
    assert held(project, "compared", "rule_id = 'SUMS'") == [("total: 10.02; sum of line.total: 10.00",)]


def test_a_row_in_a_skewed_group_is_joined_to_at_most_two_rows():
    engine, row_count = Engine(), 2000
    rows = t"""(
        SELECT range AS _row_id, range AS _identity, range AS _value, 'TBA' AS ref, to_timestamp(range) AS _since,
            _since AS _at, CAST(NULL AS TIMESTAMPTZ) AS _until, _since AS _low, {AFTER_TIME} AS _high
        FROM range({row_count})
    )"""
    subject, other, condition = partners.plan_join(engine, rows, rows, ["ref"], "extremes")
    assert engine.count(t"{subject} AS s JOIN {other} AS o ON {condition}") == 2 * row_count

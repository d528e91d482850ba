from datetime import UTC, datetime
from itertools import combinations, product

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crisp_assets.programme.readers.windows import clashes
from crisp_assets.programme.rules import Dated

STAGES, ORDER = "lifecycle_rule.csv", "apply_order.csv"


def stages(rules, columns, *rows):
    lines = (f"R{n},money_movement,stage,{row}" for n, row in enumerate(rows, 1))
    return rules.write(STAGES, "\n".join([f"rule_id,entity,target,{columns},outcome", *lines]))


def test_conditions_and_outcomes_have_one_spelling(rules):
    rules.add("model.yaml", "      paid_on: date", "      at: timestamp", "      final: boolean", "      note: text")
    rules.edit("measure_eligibility_rule.csv", ",true", ",TRUE").edit("measure_eligibility_rule.csv", ",false", ",0")
    stages(
        rules,
        "amount,paid_on,at,final,event_native,source_system,note,comment",
        "1.5,31/01/2025,2025-06-01 12:00,Yes, Bnd ,PRIMARY_PAS,Urgent,free text,CASH",
    )
    *_, stage, written, otherwise = rules.load().decisions
    assert stage.conditions == {
        "amount": "1.50",
        "paid_on": "2025-01-31",
        "at": "2025-06-01T11:00:00+00:00",
        "final": "true",
        "event_native": "bnd",
        "source_system": "PRIMARY_PAS",
        "note": "urgent",
    }
    assert (written.outcome, otherwise.outcome, otherwise.conditions) == ("true", "false", {})


@pytest.mark.parametrize(
    ("columns", "rows", "expected"),
    [
        ("event", ["BND,CASH"], "2: 'BND' is not in the catalogue of MONEY_EVENT. Did you mean 'BIND'?"),
        ("event", ["BIND,CASHED"], "2: 'CASHED' is not in the catalogue of LIFECYCLE_STAGE"),
        ("source_system", ["PAS,CASH"], "2: 'PAS' is not in the catalogue of source_system"),
        ("amount", ["1.005,CASH"], "2: amount: '1.005' does not fit decimal(18,2)"),
        ("country", ["GB,CASH"], "2: 'country' is not a column of money_movement"),
        ("stage", ["CASH,CASH"], "2: R1 matches on stage, which its own pass stamps"),
        ("event", [",CASH", ",TECHNICAL_DEBT"], "3: R2 (TECHNICAL_DEBT) could tie with R1 (CASH) on line 2"),
        ("amount", ["1,CASH", "1.0,TECHNICAL_DEBT"], "3: R2 (TECHNICAL_DEBT) could tie"),
        ("policy_id", ["p1,CASH", "P1,TECHNICAL_DEBT"], "3: R2 (TECHNICAL_DEBT) could tie"),
        ("event,movement_type", ["BIND,,CASH", ",PREMIUM,TECHNICAL_DEBT"], "3: R2 (TECHNICAL_DEBT) could tie"),
    ],
)
def test_a_faulty_decision_is_refused(rules, columns, rows, expected):
    assert stages(rules, columns, *rows).problem().startswith(f"{STAGES}:{expected}")


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        ("event,movement_type", ["BIND,,CASH", ",PREMIUM,CASH"]),
        ("event,movement_type", ["BIND,,CASH", "BIND,PREMIUM,TECHNICAL_DEBT"]),
        ("event,movement_type,amount", ["BIND,PREMIUM,,CASH", "BANK_RECEIPT,,1,TECHNICAL_DEBT"]),
        ("applies_from,applies_until", [",2025-01-01,CASH", "2025-01-01,,TECHNICAL_DEBT"]),
    ],
)
def test_rows_that_cannot_tie_are_accepted(rules, columns, rows):
    assert [d.rule_id for d in stages(rules, columns, *rows).load().decisions if d.file == STAGES] == ["R1", "R2"]


def test_text_is_put_in_lower_case_as_sql_does_it(rules):
    text = "ΟΔΟΣ İZMİR Straße"
    (row,) = (d for d in stages(rules, "policy_id", f"{text},CASH").load().decisions if d.file == STAGES)
    assert [(row.conditions["policy_id"],)] == duckdb.sql("SELECT lower(?)", params=[text]).fetchall()


def test_a_target_belongs_to_its_files_family(rules):
    problem = rules.add(STAGES, "X,money_movement,in_gwp,,,true").problem()
    assert "Move the row to measure_eligibility_rule.csv" in problem


def test_a_rule_id_is_used_once(rules):
    problem = rules.edit(STAGES, "STAGE_RECEIVED", "stage_written").problem()
    assert problem == f"{STAGES}:3: the rule_id 'stage_written' is already used at {STAGES}:2"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("10,feed", "25,feed", f"{ORDER}:2: a FEED_TO_CANON pass must be enabled and come first"),
        ("CANON,true", "CANON,FALSE", f"{ORDER}:2: a FEED_TO_CANON pass must be enabled"),
        ("40,life", "60,life", f"{ORDER}:6: measure_eligibility must come after lifecycle, which stamps the stage"),
        ("40,life", "30,life", f"{ORDER}:5: the apply_sequence '30' is already used"),
        ("40,lifecycle", "40,financial_sign", f"{ORDER}:5: the pass_name 'financial_sign' is already used"),
        ("40,life", "35,again,LIFECYCLE,true\n40,life", f"{ORDER}:6: the enabled spec_kind 'LIFECYCLE' is already"),
        ("LIFECYCLE,true", "LIFECYCLES,true", f"{ORDER}:5: spec_kind: 'LIFECYCLES' is not allowed. Did you mean"),
        ("40,lifecycle,LIFECYCLE,true\n", "", "model.yaml:45: money_movement.stage is stamped by LIFECYCLE"),
    ],
)
def test_a_faulty_apply_order_is_refused(rules, old, new, expected):
    assert rules.edit(ORDER, old, new).problem().startswith(expected)


def test_passes_run_by_sequence_and_may_be_disabled(rules):
    rules.edit(ORDER, "LIFECYCLE,true", "LIFECYCLE,FALSE").edit(ORDER, "30,", "100.0,")
    assert [p.apply_sequence for p in rules.load().passes] == [10, 20, 50, 100]


WINDOWS = st.lists(st.tuples(st.integers(1, 9), st.integers(1, 4), st.sampled_from("abc")), max_size=6)


@given(st.lists(WINDOWS, min_size=1, max_size=2))
def test_the_sweep_finds_a_clash_exactly_when_comparing_all_pairs_does(windows):
    def day(n):
        return datetime(2025, 1, n, tzinfo=UTC)

    sides = [
        [
            Dated(file=outcome, line=1, applies_from=day(start), applies_until=day(start + n))
            for start, n, outcome in side
        ]
        for side in windows
    ]
    pairs = product(*sides) if len(sides) == 2 else combinations(sides[0], 2)
    real = [
        {id(a), id(b)}
        for a, b in pairs
        if a.file != b.file and a.applies_from < b.applies_until and b.applies_from < a.applies_until
    ]
    found = [{id(a), id(b)} for a, b in clashes(lambda row: row.file, *sides)]
    assert bool(found) == bool(real)
    assert all(pair in real for pair in found)

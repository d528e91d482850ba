import pytest

from crisp_assets.errors import CrispError
from crisp_assets.governance.releasing import release
from tests.silver.loading import csv, held, waive

MODEL = """
entities:
  policy:
    key: [id]
    columns: {id: text, customer: text, town: text, total: "decimal(18,2)", ref: text}
  customer:
    key: [customer]
    columns: {customer: text, town: text}
  line:
    key: [line]
    columns: {line: text, id: text, total: "decimal(18,2)"}
"""
POLICY = """
  policy:
    files: policy_*.csv
    extract: %s
    key: [id]
    types: {total: "decimal(18,2)"}
    conform: [{entity: policy, columns: {id: id, customer: customer, town: town, total: total, ref: ref}}]
"""
CUSTOMER = """
  customer:
    files: customer_*.csv
    extract: snapshot
    key: [customer]
    conform: [{entity: customer, columns: {customer: customer, town: town}}]
"""
LINE = """
  line:
    files: line_*.csv
    extract: upsert
    key: [line]
    types: {total: "decimal(18,2)"}
    conform: [{entity: line, columns: {line: line, id: id, total: total}}]
"""
KINDS = {
    "AGREES": "agrees,town,customer,customer,,,",
    "SUMS": "sums_to,total,line,id,0.01,,",
    "REFERS": "references,customer,customer,,,,",
    "UNIQUE": "unique,ref,,,,,",
    "POSITIVE": "condition,,,,,total > 0,",
    "QUERY": "sql,,,,,,SELECT p.id FROM policy p JOIN customer c ON p.customer = c.customer WHERE c.town = 'Atlantis'",
}
STAGES = ["silver", "adaptor", "conform"]


def programme(project, runs_on, kinds, on_failure="hold", extract="upsert", feeds=None, sources=None):
    feed = "" if runs_on == "conform" else "f"
    checks = csv(
        *(f"{name},{runs_on},{feed},policy,{on_failure},{KINDS[name]}" for name in kinds),
        header="rule_id,runs_on,feed,table,on_failure,kind,column,other_table,join_on,tolerance,condition,sql",
    )
    feeds = feeds or {"f": "tables:" + POLICY % extract + CUSTOMER + LINE}
    project.rules(MODEL, feeds, sources=sources, integrity_check=checks)


def policies(project, day, *rows):
    project.land(f"f/policy_2025-{day}.csv", csv(*rows, header="id,customer,town,total,ref"))


def customers(project, day, *rows, feed="f"):
    project.land(f"{feed}/customer_2025-{day}.csv", csv(*rows, header="customer,town"))


def loaded(project):
    return dict(project.sql("SELECT id, CAST(total AS DOUBLE) FROM span.policy"))


def one_failure_of_each_kind(project):
    customers(project, "01-31", "C1,Leeds", "C2,Atlantis")
    policies(
        project,
        "01-31",
        *("good,C1,Leeds,10,r1", "near,C1, Leeds ,10.01,r2", "blank,,,10,", "town,C1,York,10,r3"),
        *("sum,C1,Leeds,10.02,r4", "orphan,C9,Hull,10,r5", "twin1,C1,Leeds,10,r6", "twin2,C1,Leeds,10,r6"),
        *("negative,C1,Leeds,-10,r7", "sunk,C2,Atlantis,10,r8"),
    )
    ids = ["good", "near", "blank", "town", "sum", "orphan", "twin1", "twin2", "sunk"]
    lines = [f"{id}{n},{id},5" for id in ids for n in (1, 2)]
    project.land("f/line_2025-01-31.csv", csv(*lines, "n,negative,-10", header="line,id,total"))


FAILURES = [
    ("AGREES", "town"),
    ("POSITIVE", "negative"),
    ("QUERY", "sunk"),
    ("REFERS", "orphan"),
    ("SUMS", "sum"),
    ("UNIQUE", "twin1"),
    ("UNIQUE", "twin2"),
]


def by_stage(quick):
    return [stage if stage in quick else pytest.param(stage, marks=pytest.mark.slow) for stage in STAGES]


@pytest.mark.parametrize("runs_on", by_stage(["silver", "conform"]))
def test_each_kind_holds_its_failing_rows_and_the_rest_load(project, runs_on):
    programme(project, runs_on, KINDS)
    one_failure_of_each_kind(project)
    counts = project.load()["SRC"].counts
    assert held(project, "rule_id, id") == FAILURES
    assert loaded(project) == {"good": 10, "near": 10.01, "blank": 10}
    assert counts.held == 7
    assert held(project, "compared", "rule_id IN ('AGREES', 'SUMS')") == [
        ("total: 10.02; sum of line.total: 10.00",),
        ("town: York; customer.town: Leeds",),
    ]


@pytest.mark.parametrize("runs_on", by_stage(["silver"]))
def test_each_kind_only_reports_under_warn_until_the_rows_are_put_right(project, runs_on):
    programme(project, runs_on, KINDS, "warn")
    one_failure_of_each_kind(project)
    project.load()
    assert held(project, "rule_id, id", "state = 'reported'") == FAILURES
    assert (len(loaded(project)), held(project)) == (10, [])

    customers(project, "02-28", "C1,Leeds", "C2,Bath", "C9,Hull")
    policies(project, "02-28", "town,C1,Leeds,10,r3", "twin2,C1,Leeds,10,r9", "sunk,C2,Bath,10,r8")
    project.land("f/line_2025-02-28.csv", csv("sum3,sum,0.02", header="line,id,total"))
    project.load()
    assert held(project, "rule_id, id", "true") == [("POSITIVE", "negative")]


@pytest.mark.slow
@pytest.mark.parametrize("runs_on", STAGES)
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_can_stop_the_load_until_its_rows_are_waived(project, runs_on, kind):
    programme(project, runs_on, [kind], "stop")
    one_failure_of_each_kind(project)
    with pytest.raises(CrispError, match=f"{kind} stopped the load of SRC"):
        project.load()
    assert project.sql("SELECT count(*) FROM span.customer") == [(0,)]
    waive(project, "--discard")
    assert len(loaded(project)) == 10 - sum(rule == kind for rule, _ in FAILURES)


@pytest.mark.parametrize("runs_on", by_stage(["conform"]))
def test_a_stopped_load_goes_on_when_the_partner_arrives(project, runs_on):
    programme(project, runs_on, ["REFERS"], "stop")
    policies(project, "01-31", "P1,C1,,10,", "P2,,,20,")
    for _ in range(2):
        with pytest.raises(CrispError, match="REFERS stopped"):
            project.load()
    assert loaded(project) == {}
    customers(project, "02-28", "C1,Leeds")
    project.load()
    assert (loaded(project), held(project)) == ({"P1": 10, "P2": 20}, [])


@pytest.mark.parametrize("runs_on", by_stage(["silver"]))
def test_a_late_row_is_compared_as_of_its_own_time(project, runs_on):
    programme(project, runs_on, ["AGREES"])
    customers(project, "01-01", "C1,Leeds")
    customers(project, "03-01", "C1,York")
    project.load()
    policies(project, "02-01", "then,C1,Leeds,10,", "now,C1,York,20,")
    project.load()
    assert loaded(project) == {"then": 10}
    assert held(project, "id, state", "true") == [("now", "open"), ("then", "reported")]


@pytest.mark.parametrize("runs_on", by_stage(["silver"]))
def test_a_hold_is_retried_and_once_accepted_stays_accepted_through_a_resend(project, runs_on):
    programme(project, runs_on, ["REFERS"])
    policies(project, "01-31", "late,C1,,10,", "waived,C8,,20,", "discarded,C9,,30,", "other,,,40,")
    project.load()
    assert loaded(project) == {"other": 40}
    customers(project, "02-28", "C1,Leeds")
    project.load()
    assert project.sql("SELECT CAST(system_from AS DATE)::TEXT FROM span.policy WHERE id = 'late'") == [("2025-01-31",)]
    waive(project, "--load", "id = 'waived'")
    waive(project, "--discard")

    policies(project, "01-31", "other,,,41,", "late,C1,,10,", "waived,C8,,20,", "discarded,C9,,30,", "new,C7,,50,")
    project.load()
    assert loaded(project) == {"late": 10, "waived": 20, "other": 41}
    assert held(project, "id, state", "state IN ('open', 'reported')") == [("new", "open")]

    customers(project, "03-31", "C2,York")
    project.load()
    assert loaded(project) == {"late": 10, "waived": 20, "other": 41}
    assert held(project, "id", "state = 'reported'") == [("late",)]


@pytest.mark.parametrize("runs_on", by_stage(["conform"]))
def test_a_held_row_closes_nothing_and_a_later_statement_supersedes_it(project, runs_on):
    programme(project, runs_on, ["POSITIVE"], extract="snapshot")
    policies(project, "01-31", "P1,,,10,", "P2,,,20,")
    project.load()
    policies(project, "02-28", "P1,,,-1,", "P2,,,21,")
    project.load()
    assert loaded(project) == {"P1": 10, "P2": 21}
    assert project.sql("SELECT system_to FROM sp_core_conform.policy WHERE id = 'P1'") == [(None,)]
    policies(project, "03-31", "P1,,,12,", "P2,,,21,")
    project.load()
    assert loaded(project) == {"P1": 12, "P2": 21}
    assert held(project, "id, state", "true") == [("P1", "superseded")]


@pytest.mark.parametrize("runs_on", by_stage(["silver"]))
def test_a_row_waived_for_an_unreadable_value_still_meets_the_checks(project, runs_on):
    programme(project, runs_on, ["REFERS"])
    policies(project, "01-31", "P1,C9,,lots,", "P2,,,lots,")
    project.load()
    assert "still held, by REFERS: hold 3" in waive(project, "--load").out
    assert (loaded(project), held(project, "rule_id, id")) == ({"P2": None}, [("REFERS", "P1")])


@pytest.mark.parametrize("runs_on", by_stage(["conform"]))
def test_a_row_that_was_held_with_another_still_meets_the_checks(project, runs_on):
    programme(project, runs_on, ["REFERS"])
    policies(project, "01-31", "P1,C9,,lots,", "P1,C9,,10,")
    project.load()
    waive(project, "--discard", "total = 'lots'")
    assert (loaded(project), held(project, "rule_id, total")) == ({}, [("REFERS", "10")])


@pytest.mark.parametrize("runs_on", by_stage(["silver"]))
def test_a_release_frees_rows_into_the_checks_and_a_new_check_only_reports(project, runs_on):
    programme(project, runs_on, [])
    policies(project, "01-31", "old,C9,,10,", 'orphan,C9,,"1,234",', 'good,,,"2,000",')
    project.load()
    assert loaded(project) == {"old": 10}
    programme(project, runs_on, ["REFERS"])
    project.edit("feeds/f.yaml", "tables:", 'decimal: "."\ntables:')
    release(project.home, "settle the decimal mark")
    assert loaded(project) == {"old": 10, "good": 2000}
    assert held(project, "id, state", "rule_id = 'REFERS'") == [("old", "reported"), ("orphan", "open")]


def two_sources(project):
    feeds = {"f": "tables:" + POLICY % "upsert", "g": "tables:" + CUSTOMER}
    programme(project, "conform", ["REFERS"], feeds=feeds, sources={"g": "CRM"})
    policies(project, "01-31", "P1,C1,,10,", "P2,C2,,20,")


def test_a_reference_on_conform_is_retried_when_another_source_loads_the_partner(project):
    two_sources(project)
    project.load()
    assert loaded(project) == {}
    customers(project, "02-28", "C1,Leeds", feed="g")
    project.load()
    project.load()
    assert (loaded(project), held(project, "id")) == ({"P1": 10}, [("P2",)])


def test_a_decision_on_one_source_frees_the_rows_of_another(project):
    two_sources(project)
    customers(project, "01-31", "C1,Leeds", feed="g")
    customers(project, "02-28", "C2,York", feed="g")
    policies(project, "03-31", "P3,C1,,30,")
    project.load()
    project.load()
    assert held(project, "id") == [("P3",)]
    project.crisp("retract", "customer_2025-02-28.csv")
    assert loaded(project) == {"P1": 10, "P2": 20, "P3": 30}
    assert held(project, "id, state", "state <> 'passed'") == [("P2", "reported")]


@pytest.mark.slow
def test_one_run_settles_a_reference_to_a_source_that_loads_later(project):
    two_sources(project)
    customers(project, "01-31", "C1,Leeds", "C2,York", feed="g")
    project.crisp("run")
    assert loaded(project) == {"P1": 10, "P2": 20}


def test_a_check_on_conform_reads_codes_and_signed_amounts(project):
    model = """
        entities:
          money:
            key: [id]
            columns:
              id: text
              kind: {vocabulary: KIND}
              amount: decimal(18,2)
              signed: {rule: FINANCIAL_SIGN, of: amount}
    """
    feed = """
        tables:
          money:
            files: "*.csv"
            extract: upsert
            key: id
            conform: [{entity: money, columns: {id: id, kind: kind, amount: amount}}]
    """
    project.rules(
        model,
        {"f": feed},
        vocabulary="CATALOGUE,KIND,,CLAIM MAP,KIND,c,CLAIM CATALOGUE,KIND,,FEE MAP,KIND,f,FEE",
        financial_sign_rule="rule_id,entity,target,outcome\nOUT,money,signed,-1\n",
        integrity_check=csv(
            "PAID,conform,money,condition,signed < 0,kind = 'CLAIM'",
            header="rule_id,runs_on,entity,kind,condition,where",
        ),
    )
    project.land("f/2025-01-31.csv", csv("1,c,5", "2,c,-5", "3,f,-5", header="id,kind,amount"))
    project.load()
    assert project.sql("SELECT id, signed FROM span.money ORDER BY id") == [("1", -5), ("3", 5)]
    assert held(project, "id, compared") == [("2", "signed: 5.00")]

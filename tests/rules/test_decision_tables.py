import pytest

from tests.harness import Project

MODEL = """
entities:
  money:
    key: [id]
    columns:
      id: text
      kind: {vocabulary: KIND}
      event: {vocabulary: EVENT}
      channel: text
      amount: decimal(18,2)
      signed: {rule: FINANCIAL_SIGN, of: amount}
      stage: {rule: LIFECYCLE, vocabulary: STAGE}
      counts: {rule: MEASURE_ELIGIBILITY, type: boolean}
"""
FEED = """
tables:
  money:
    files: money_*.csv
    extract: upsert
    key: [id]
    types: {amount: "decimal(18,2)"}
    conform: [{entity: money, columns: {id: id, kind: kind, event: event, channel: channel, amount: amount}}]
"""
CODES = {"KIND": ("SALE", "REFUND", "FEE", "GIFT"), "EVENT": ("BOOK", "BANK", "NOTE")}
VOCABULARY = " ".join(
    f"CATALOGUE,{name},,{code} MAP,{name},{code},{code}" for name, codes in CODES.items() for code in codes
)
TABLES = {
    "financial_sign_rule": """
        rule_id,entity,target,kind,channel,outcome,applies_from,applies_until
        S1,money,signed,SALE,,1,,
        S2,money,signed,SALE,Reversal,-1,,
        S3,money,signed,REFUND,,-1,,
        S4,money,signed,FEE,,1,,2025-02-01
        S5,money,signed,FEE,,-1,2025-02-01,
    """,
    "lifecycle_rule": """
        rule_id,entity,target,kind,event,outcome
        L1,money,stage,,BOOK,OWED
        L2,money,stage,,BANK,CASH
        L3,money,stage,GIFT,BOOK,CASH
    """,
    "measure_eligibility_rule": """
        rule_id,entity,target,kind,stage,outcome
        E1,money,counts,,,false
        E2,money,counts,SALE,OWED,true
        E3,money,counts,FEE,OWED,false
    """,
}
# Each case is a row's kind, event, channel and amount, then its signed amount, stage and eligibility.
DECIDED = {
    "each family stamps its column": ("SALE,BOOK,,10", "10.00", "OWED", True),
    "a sign of -1 negates": ("REFUND,BANK,,10", "-10.00", "CASH", False),
    "a sign multiplies a negative amount": ("REFUND,BANK,,-10", "10.00", "CASH", False),
    "a null amount has no signed amount": ("SALE,BOOK,,", None, "OWED", True),
    "the row that matches on most columns wins": ("SALE,BOOK,Reversal,10", "-10.00", "OWED", True),
    "text matches in any case and without outer spaces": ('SALE,BOOK," REVERSAL ",10', "-10.00", "OWED", True),
    "a pass reads what an earlier pass stamped": ("SALE,BANK,,10", "10.00", "CASH", False),
    "a row that nothing matches stamps null": ("GIFT,BOOK,,10", None, "CASH", False),
}
UNKNOWN = {
    "a catch-all does not make unknown false": ("???,BOOK,,10", None, None, None),
    "it spreads through a later pass": ("SALE,???,,10", "10.00", None, None),
    "so does the lack of a matching row": ("SALE,NOTE,,10", "10.00", None, None),
    "not where the known columns rule the other rows out": ("???,BANK,,10", None, "CASH", False),
    "not where every possible row gives one outcome": ("FEE,???,,10", "10.00", None, False),
    "a null native is not unknown": (",BOOK,,10", None, "OWED", False),
}


def programme(project):
    project.rules(
        MODEL, {"books": FEED}, vocabulary=f"{VOCABULARY} CATALOGUE,STAGE,,OWED CATALOGUE,STAGE,,CASH", **TABLES
    )
    rows = "".join(f"{name},{case[0]}\n" for name, case in (DECIDED | UNKNOWN).items())
    project.land("books/money_2025-01-31.csv", f"id,kind,event,channel,amount\n{rows}January,FEE,BANK,,10\n")
    project.land("books/money_2025-02-01.csv", "id,kind,event,channel,amount\nFebruary,FEE,BANK,,10\n")
    return project


def stamps_of(project):
    project.load()
    return {row[0]: row[1:] for row in project.rows("money", "id signed stage counts")}


@pytest.fixture(scope="module")
def stamps(tmp_path_factory):
    return stamps_of(programme(Project(tmp_path_factory.mktemp("decisions"))))


@pytest.mark.parametrize("case", DECIDED)
def test_decision_tables_stamp_a_row(stamps, case):
    assert stamps[case] == DECIDED[case][1:]


@pytest.mark.parametrize("case", UNKNOWN)
def test_unknown_spreads_to_what_could_depend_on_it(stamps, case):
    assert stamps[case] == UNKNOWN[case][1:]


def test_a_decision_row_applies_within_its_window(stamps):
    assert (stamps["January"][0], stamps["February"][0]) == ("10.00", "-10.00")


def test_a_disabled_pass_leaves_its_column_null(project):
    programme(project).edit("apply_order.csv", "FINANCIAL_SIGN,true", "FINANCIAL_SIGN,false")
    assert stamps_of(project)["each family stamps its column"] == (None, "OWED", True)

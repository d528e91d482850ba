"""The starter's feeds, on files that are less tidy than its samples."""

import pytest

from tests.harness import Project
from tests.starter.conftest import FIRST, LEDGER, RESERVE

POLICY = FIRST["policy_admin/policy_2025-04-30"].splitlines()[0]
FILES = {
    "policy_admin/customer": FIRST["policy_admin/customer_2025-04-30"].rstrip(" "),
    # P1's first term has been overwritten by its renewal, and P2 has a row for each.
    "policy_admin/policy": f"""
        {POLICY}
        P1 , C1 ,, BA ,PBR,CAR,LIVE,01/01/2025,31/12/2025,STG,,,,
        P2,C2,,,,HOME,LIVE,01/01/2024,31/12/2024,STG,,,,
        P2,C2,,,,HOME,LIVE,01/01/2025,31/12/2025,STG,,,,
    """,
    "policy_admin/ledger": f"""
        {LEDGER}
        T0,P1,NB,BKD,01/01/2024,,01/01/2024,31/12/2024,STG,1.00
        T1, P1 ,RNL,BKD,20/12/2024,,01/01/2025,31/12/2025,STG,365.00
        T2,P2,NB,BKD,01/01/2024,,01/01/2024,31/12/2024,STG,500.00
        T3,P2,RNL,BKD,20/12/2024,,01/01/2025,31/12/2025,STG,730.00
    """,
    "claims_admin/company": "id,name,reg,country\n901,ACME BROKERS LIMITED,04471928,GB\n",
    "claims_admin/claim": """
        id,policy,book,notified_by,loss_date,reported_on,status,updated_at,op
        L1, P1 ,Direct , 901,2025-01-20,2025-01-22,NOTIFIED,2025-01-22 09:00,I
        L2,P2,DIRECT,,2024-12-31,2025-01-22,NOTIFIED,2025-01-22 09:00,I
    """,
    "claims_admin/reserve": f"""
        {RESERVE}
        R1,L1 ,IND,2025-01-22 09:00,GBP,300,2025-01-22 09:00,I
        R2,L2,IND,2025-01-22 09:00,GBP,50,2025-01-22 09:00,I
        R3,L2,IND,2025-01-23 09:00,GBP,5000,2025-01-23 09:00,I
        R3,L2,IND,2025-01-23 09:00,GBP,5000,2025-01-24 09:00,Delete
    """,
    "claims_admin/payment": """
        id,claim,type,paid_at,currency,amount,updated_at,op
        M1, L1,PAID,2025-02-01 09:00,GBP,20,2025-02-01 09:00,I
        M2,L1,PAID,2025-02-01 09:00,GBP,2000,2025-02-01 09:00,I
        M2,L1,PAID,2025-02-01 09:00,GBP,2000,2025-02-02 09:00, d
    """,
}


@pytest.fixture(scope="module")
def untidy(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("untidy"))
    project.crisp("init", project.root)
    for name, text in FILES.items():
        project.land(f"{name}_2025-04-30.csv", text.rstrip(" "))
    project.load()
    return project


def test_padding_and_case_lose_no_reference_or_deletion_and_each_term_has_its_own_money(untidy):
    assert untidy.rows("loss_ratio", "underwriting_year line_of_business earned incurred") == [
        (2024, "PROPERTY", "500.00", "50.00"),
        (2025, "MOTOR", "120.00", "320.00"),  # 120 days
        (2025, "PROPERTY", "240.00", "0.00"),
        (None, None, "1.00", "0.00"),  # T0, whose term was overwritten
    ]
    assert sorted(untidy.rows("party_360", "name policies claims_notified")) == [
        ("Acme Brokers Ltd", 1, 1),
        ("First Insured", 1, 0),
        ("Second Holder", 1, 0),
    ]


def test_premium_from_a_term_that_the_source_overwrote_is_reported(untidy):
    reported = [(row["rule_id"], next(iter(row["row"].values()))) for row in untidy.json("held", "--all")]
    assert reported == [("PREMIUM_HAS_TERM", "T0")]

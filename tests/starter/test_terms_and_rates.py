"""Renewals and missing exchange rates. Each expected figure is computed from the rows here."""

import stat
from datetime import date

import pytest
import xlsxwriter

from crisp_assets.publish.measures import NONADDITIVE, compute_totals
from crisp_assets.publish.sources import left_out
from crisp_assets.warehouse.database import open_warehouse
from tests.harness import Project
from tests.report.test_report import cards, report
from tests.starter.conftest import COLUMNS, FIRST, LEDGER, RESERVE, RISK

POLICY = FIRST["policy_admin/policy_2025-04-30"].splitlines()[0]
FILES = {
    "policy_admin/customer": """
        Customer No,Kind,Name,DOB,Company No,Postcode,Country
        C1,P,Ann Lee,15/09/1983,,ZZ9 9ZZ,UK
        C2,P,Bob Ray,16/09/1961,,AA8 8AA,UK
        C3,P,Cy Moss,17/10/1950,,BB7 7BB,UK
        BA,C,Acme Brokers Ltd,,04471928,,
    """,
    # P renews with another insured and the same broker. Q was cancelled, and is reissued in a row that has not arrived.
    "policy_admin/policy": f"""
        {POLICY}
        P,C1,,BA,PBR,CAR,EXP,01/03/2024,28/02/2025,STG,,,,
        P,C2,,BA,PBR,CAR,LIVE,01/03/2025,28/02/2026,STG,,,,
        Q,C3,,,,HOME,CANC,01/01/2023,30/06/2023,STG,,,,
    """,
    "policy_admin/ledger": f"""
        {LEDGER}
        1,P,NB,BKD,01/03/2024,,01/03/2024,28/02/2025,STG,365
        2,P,RNL,BKD,15/02/2025,,01/03/2025,28/02/2026,STG,730
        3,Q,NB,BKD,01/01/2023,,01/01/2023,31/12/2023,STG,100
        4,Q,RP,BKD,01/07/2023,,01/07/2023,31/12/2023,STG,40
        5,Q,RNL,BKD,01/01/2024,,01/01/2024,31/12/2024,STG,7
    """,
    "policy_admin/rate": "Currency,Month,Rate\nEUR,01/05/2025,0.8\nEUR,01/07/2025,0.9\n",
    "claims_admin/claim": """
        id,policy,book,notified_by,loss_date,reported_on,status,updated_at,op
        L1,P,DIRECT,,2025-05-10,2025-05-11,NOTIFIED,2025-05-11 09:00,I
        L2,P,DIRECT,,2025-02-28,2025-05-11,SETTLED,2025-05-11 09:00,I
        L3,Q,DIRECT,,2024-02-01,2024-02-02,NOTIFIED,2024-02-02 09:00,I
    """,
    # June has no rate.
    "claims_admin/reserve": f"""
        {RESERVE}
        R1,L1,IND,2025-05-11 09:00,EUR,100,2025-05-11 09:00,I
        R2,L1,IND,2025-06-11 09:00,EUR,200,2025-06-11 09:00,I
        R3,L1,IND,2025-07-11 09:00,EUR,300,2025-07-11 09:00,I
        R4,L2,IND,2025-05-11 09:00,EUR,50,2025-05-11 09:00,I
        R5,L2,IND,2025-06-11 09:00,EUR,0,2025-06-11 09:00,I
    """,
    "claims_admin/payment": """
        id,claim,type,paid_at,currency,amount,updated_at,op
        M1,L1,PAID,2025-05-20 09:00,EUR,10,2025-05-20 09:00,I
    """,
}
# By month: certificate, transaction, type, insured, company number, inception, expiry and premium.
# X2 expires on its renewal day.
WORKBOOKS = {
    date(2024, 1, 1): [
        ("X1", 1, "New", "Quay Traders", "IE1", date(2024, 1, 1), date(2024, 12, 31), 366),
        ("X2", 1, "New", "Old Mill", "IE2", date(2024, 1, 1), date(2025, 1, 1), 1000),
    ],
    date(2025, 1, 1): [
        ("X1", 2, "Renewal", "Quay Traders", "IE1", date(2025, 1, 1), date(2025, 12, 31), 730),
        ("X2", 7, " renewal", "New Forge", "IE3", date(2025, 1, 1), date(2026, 1, 1), 2000),
    ],
}


def write_workbooks(project, workbooks):
    for month, rows in workbooks.items():
        path = project.home.landing / f"bordereaux/premium_{month.replace(day=28)}.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as workbook:
            sheet = workbook.add_worksheet()
            sheet.write_row(0, 0, [*RISK, *COLUMNS])
            for index, (certificate, number, kind, insured, company, inception, expiry, premium) in enumerate(rows, 1):
                risk = RISK | {"Certificate": certificate, "Insured": insured, "Company No": company}
                risk |= {"Currency": "GBP", "Inception": inception, "Expiry": expiry}
                booking = [month, number, kind, inception, month, None, premium, 0, 0, 0]
                sheet.write_row(index, 0, [*risk.values(), *booking])


@pytest.fixture(scope="module")
def renewed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("renewed"))
    project.crisp("init", project.root)
    for name, text in FILES.items():
        project.land(f"{name}_2025-07-31.csv", text.rstrip(" "))
    write_workbooks(project, WORKBOOKS)
    project.load()
    return project


def test_premium_goes_to_its_own_term_or_to_none(renewed):
    assert renewed.rows("earned_premium", "underwriting_month line_of_business written") == [
        ("2023-01-01", "PROPERTY", "60.00"),  # 100, less the return for the days after the cancellation
        ("2024-01-01", "PROPERTY", "1366.00"),
        ("2024-03-01", "MOTOR", "365.00"),
        ("2025-01-01", "PROPERTY", "2730.00"),
        ("2025-03-01", "MOTOR", "730.00"),
        (None, None, "7.00"),
    ]


def test_a_renewed_certificate_is_in_force(renewed):
    options = ("--valid-at", "2025-06-01", "--where", "source_system = 'COVERHOLDER'")
    assert renewed.rows("policy", "policy_id inception", *options) == [("X1", "2025-01-01"), ("X2", "2025-01-01")]


def test_a_party_has_only_the_money_and_claims_of_its_own_terms(renewed):
    assert sorted(renewed.rows("party_360", "name policies claims written_reporting incurred_reporting")) == [
        ("Acme Brokers Ltd", 1, 2, "1095.00", "278.00"),
        ("Ann Lee", 1, 1, "365.00", "0.00"),  # L2, on the last day of her term
        ("Bob Ray", 1, 1, "730.00", "278.00"),  # 300 * 0.9 + 10 * 0.8
        ("Cy Moss", 1, 0, "60.00", "0.00"),
        ("New Forge", 1, 0, "2000.00", "0.00"),
        ("Old Mill", 1, 0, "1000.00", "0.00"),
        ("Quay Traders", 1, 0, "1096.00", "0.00"),
    ]


def test_each_term_of_a_certificate_has_its_own_insured_whatever_its_transaction_types(project):
    project.crisp("init", project.root)
    first_term, second_term = ((date(year, 1, 1), date(year, 12, 31)) for year in (2024, 2025))
    workbooks = {
        date(2024, 1, 1): [
            ("X2", 1, "New", "Gamma", "IE1", *first_term, 1000),
            ("X3", 1, "New", "Old Mill", "IE3", *first_term, 300),
        ],
        date(2025, 1, 1): [
            ("X2", 1, "Renewal", "Delta", "IE2", *second_term, 2000),
            ("X3", 1, "New", "New Forge", "IE4", *second_term, 400),
        ],
        date(2025, 2, 1): [("X2", 1, "Additional", "Delta", "IE2", *second_term, 50)],
    }
    write_workbooks(project, workbooks)
    project.load()
    assert sorted(project.rows("party_360", "name policies written_reporting")) == [
        ("Delta", 1, "2050.00"),
        ("Gamma", 1, "1000.00"),
        ("New Forge", 1, "400.00"),
        ("Old Mill", 1, "300.00"),
    ]


def test_money_outside_every_known_term_is_reported(renewed):
    reported = {(row["rule_id"], next(iter(row["row"].values()))) for row in renewed.json("held", "--all")}
    assert {entry for entry in reported if entry[0].endswith("_TERM")} == {
        ("PREMIUM_HAS_TERM", "5"),
        ("CLAIM_HAS_TERM", "L3"),
    }


def test_a_missing_rate_nulls_only_the_figures_that_need_it(renewed):
    columns, euros = "paid_reporting outstanding_reporting incurred_reporting", ("--where", "currency = 'EUR'")
    settled = ("0.00", "0.00", "0.00")  # a balance of zero needs no rate
    assert renewed.rows("claims_position", columns, *euros) == [("8.00", "270.00", "278.00"), settled]
    in_june = ("--valid-at", "2025-06-30")
    assert renewed.rows("claims_position", columns, *euros, *in_june) == [("8.00", None, None), settled]
    assert renewed.rows("loss_ratio", "incurred_reporting", *euros) == [("0.00",), ("278.00",)]
    assert renewed.rows("loss_ratio", "incurred_reporting", *euros, *in_june) == [("0.00",), (None,)]
    may = ("--where", "origin_month = '2025-05-01'")
    expected = [("8.00", "88.00"), ("8.00", None), ("8.00", "278.00")]
    assert renewed.rows("loss_triangle", "paid_reporting incurred_reporting", *may) == expected


def test_money_with_no_rate_is_left_out(renewed):
    [line] = [row for row in renewed.json("reconcile", status=3) if row["line"] not in ("landed", "conform")]
    expected = ("CLAIMS_SYSTEM", "money_ledger", "EUR", "unconverted", "amount_reporting", 1, "-100.00")
    assert tuple(line.values()) == expected  # June's increase from 100 to 200, as money out
    renewed.crisp("reconcile", "--source", "POLICY_SYSTEM", status=0)
    with open_warehouse(renewed.home) as warehouse:
        assert left_out(warehouse, "loss_triangle") == [
            "CLAIMS_SYSTEM: -100.00 EUR in 1 money_ledger row is unconverted (amount_reporting)"
        ]
        assert left_out(warehouse, "policy_terms") == []


def test_a_plan_does_not_sum_the_money_of_parties(renewed):
    with open_warehouse(renewed.home) as warehouse:
        totals = {measure: total for (_, measure), total in compute_totals(warehouse, "party_360").items()}
    omitted = dict.fromkeys(["policies", "claims", "written_reporting", "incurred_reporting"], NONADDITIVE)
    assert totals == {"rows": 7, "claims_notified": 0, **omitted}


def test_the_report_withholds_the_ratio_that_the_mart_withholds(renewed):
    page = report(renewed)
    [(_, rows, labels)] = [card for card in cards(page) if card[0] == "Loss ratio"]
    assert rows[-1] == ("", "", "")  # 7.00 is earned on an unknown term, with no known claim
    assert labels.count("?") == 1
    assert "is unconverted" in page


def test_files_with_personal_values_are_private(renewed):
    with open_warehouse(renewed.home) as warehouse:
        left_out(warehouse)
    paths = [renewed.home.landing, renewed.home.warehouse / "publish/money_ledger.parquet"]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600]

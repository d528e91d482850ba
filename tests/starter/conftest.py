"""A book small enough to work out on paper, landed through the starter's own feeds."""

from datetime import date

import pytest
import xlsxwriter

import crisp_assets
from tests.harness import Project

LEDGER = "Txn No,Policy No,Type,Event,Booked,Due,Cover From,Cover To,Currency,Amount"
RESERVE = "id,claim,type,set_at,currency,balance,updated_at,op"
FIRST = {
    "policy_admin/customer_2025-04-30": """
        Customer No,Kind,Name,DOB,Company No,Postcode,Country
        C1,P,First Insured,01/02/1970,,AB1 2CD,UK
        C2,P,Second Holder,03/04/1981,,EF3 4GH,UK
        BA,C,Acme Brokers Ltd,,04471928,,
    """,
    "policy_admin/policy_2025-04-30": (
        "Policy No,Customer No,Insured DOB,Broker No,Broker Role,Product,Status,Inception,Expiry,Currency,"
        "Risk Address,Risk Postcode,Risk Country,Sum Insured\n"
        "P1,C1,01/02/1970,BA,PBR,CAR,LIVE,01/01/2025,31/12/2025,STG,,,,\n"
        "P2,C2,03/04/1981,BA,PBR,HOME,LIVE,01/02/2025,31/01/2026,STG,1 Road,EF3 4GH,UK,90000\n"
    ),
    "policy_admin/cover_2025-04-30": """
        Policy No,Section,Effective,Until,Limit,Excess
        P2,BLD,01/02/2025,14/03/2025,100000,250
        P2,BLD,15/03/2025,31/01/2026,90000,250
    """,
    "policy_admin/ledger_2025-04-30": f"""
        {LEDGER}
        T1,P1,NB,BKD,01/01/2025,31/01/2025,01/01/2025,31/12/2025,STG,730.00
        T2,P1,IPT,BKD,01/01/2025,31/01/2025,,,STG,87.60
        T3,P1,PAID,BNK,10/02/2025,,,,STG,500.00
        T4,P1,AP,BKD,01/03/2025,31/03/2025,01/03/2025,31/12/2025,STG,100.00
        T5,P2,NB,BKD,01/02/2025,03/03/2025,01/02/2025,31/01/2026,STG,1000.00
        T6,P2,RP,BKD,15/03/2025,,15/03/2025,31/01/2026,STG,50.00
        T7,,PAID,BNK,20/03/2025,,,,STG,25.00
        T8,P2,PAID,BNK,10/03/2025,,,,STG,1000.00
        T9,P9,NB,BKD,31/03/2025,30/04/2025,01/05/2025,31/05/2025,STG,31.00
    """,
    "policy_admin/rate_2025-01-01": """
        Currency,Month,Rate
        EUR,01/01/2025,0.80
        EUR,01/02/2025,0.90
        EUR,01/03/2025,0.85
    """,
    "claims_admin/company_2025-01-01": "id,name,reg,country\n901,ACME BROKERS LIMITED,04471928,GB\n",
    "claims_admin/claim_2025-04-30": """
        id,policy,book,notified_by,loss_date,reported_on,status,updated_at,op
        L1,P1,DIRECT,901,2025-01-20,2025-01-22,NOTIFIED,2025-01-22 09:00,I
        L2,P1,BINDER,,2025-02-10,2025-02-11,NOTIFIED,2025-02-11 09:00,I
        L3,P7,DIRECT,,2025-03-01,2025-03-02,NOTIFIED,2025-03-02 09:00,I
        L4,P2,DIRECT,,2025-03-05,2025-03-06,NOTIFIED,2025-03-06 09:00,I
    """,
    "claims_admin/reserve_2025-04-30": f"""
        {RESERVE}
        R1,L1,IND,2025-01-22 09:00,GBP,300,2025-01-22 09:00,I
        R2,L1,FEES,2025-01-22 09:00,GBP,40,2025-01-22 09:00,I
        R4,L1,IND,2025-03-05 09:00,GBP,900,2025-03-05 09:00,I
        R3,L1,IND,2025-03-05 15:00,GBP,500,2025-03-05 09:00,I
        R5,L1,IND,2025-03-31 23:30,GBP,300,2025-03-31 23:30,I
        R6,L2,IND,2025-02-11 09:00,EUR,100,2025-02-11 09:00,I
        R7,L2,IND,2025-03-10 09:00,EUR,200,2025-03-10 09:00,I
        R8,L3,IND,2025-03-02 09:00,GBP,70,2025-03-02 09:00,I
    """,
    "claims_admin/payment_2025-04-30": """
        id,claim,type,paid_at,currency,amount,updated_at,op
        M1,L1,PAID,2025-03-31 23:30,GBP,200,2025-03-31 23:30,I
        M2,L1,RECOVERED,2025-04-10 09:00,GBP,30,2025-04-10 09:00,I
        M3,L1,FEES,2025-03-20 09:00,EUR,10,2025-03-20 09:00,I
        M4,L9,PAID,2025-03-03 09:00,GBP,15,2025-03-03 09:00,I
    """,
}
# After the close: a reserve is corrected, and money comes with no rate, an unknown currency or no period.
SECOND = {
    "claims_admin/reserve_2025-05-31": f"{RESERVE}\nR1,L1,IND,2025-01-22 09:00,GBP,350,2025-05-15 09:00,U\n",
    "policy_admin/ledger_2025-05-31": f"""
        {LEDGER}
        U1,P1,AP,BKD,31/03/2025,,01/04/2025,31/12/2025,EUR,20.00
        U2,P1,AP,BKD,01/04/2025,,01/04/2025,31/12/2025,EUR,10.00
        U3,P2,AP,BKD,01/05/2025,,,,GROAT,1.00
        U4,P2,AP,BKD,01/05/2025,,01/05/2025,01/05/2025,DUCAT,2.00
    """,
}
RISK = {
    "Certificate": "P1",  # the policy system has a P1 too
    "Insured": "Quay Traders",
    "Company No": "IE552",
    "Address": "2 Quay",
    "Postcode": "D01",
    "Country": "Ireland",
    "Class": "Commercial Property",
    "Perils": "Fire; Flood",
    "Sum Insured": 50_000,
    "Currency": "EUR",
    "Inception": date(2025, 1, 15),
    "Expiry": date(2026, 1, 14),
}
COLUMNS = [
    "Month",
    "Transaction",
    "Type",
    "Effective",
    "Booked",
    "Paid",
    "Gross Premium",
    "Tax",
    "Commission",
    "Remitted",
]
WORKBOOKS = {
    "2025-01-31": [date(2025, 1, 1), 1, "New", *[date(2025, 1, 15)] * 2, None, 1000, 50, 200, 0],
    "2025-02-28": [date(2025, 2, 1), 2, "Return", *[date(2025, 2, 10)] * 2, date(2025, 2, 28), -100, -5, -20, 400],
}


@pytest.fixture(scope="package")
def starter(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("starter"))
    project.crisp("init", project.root)
    for day, row in WORKBOOKS.items():
        path = project.home.landing / f"bordereaux/premium_{day}.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as workbook:
            sheet = workbook.add_worksheet()
            sheet.write_row(0, 0, [*RISK, *COLUMNS])
            sheet.write_row(1, 0, [*RISK.values(), *row])
    for files, mark in ((FIRST, "close"), (SECOND, "later")):
        for name, text in files.items():
            project.land(f"{name}.csv", text.rstrip(" "))
        project.load()
        project.crisp("mark", mark)
    return project


@pytest.fixture
def ask(starter):
    """The named columns as lines of text, with - for a null. By default as at the close."""

    def ask(mart, columns, **options):
        frame = crisp_assets.open(starter.root).query(mart, **{"warehouse_at": "close"} | options)[columns.split()]
        return [" ".join(map(str, row)) for row in frame.astype(object).fillna("-").itertuples(index=False)]

    return ask

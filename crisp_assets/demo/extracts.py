"""What the starter's three feeds send about the generated book at each month end, with the mistakes of the story."""

import csv
import io
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal

import xlsxwriter

from crisp_assets.demo.book import BROKERS, COMMISSION_RATE, EURO_RATES, MONTH_ENDS, TAX_RATE, Policy

type Rows = Iterator[list[object]]

# The first premium is keyed ten times too high until April, and the second is booked on a day that does not exist.
CORRECTED, HELD = "P0001", "P0002"
CORRECTED_IN = MONTH_ENDS[3]


def workbook_of(end: date) -> str:
    return f"landing/bordereaux/premium_{end}.xlsx"


def month_end(book: list[Policy], end: date) -> dict[str, bytes]:
    """Each file's content, by its path in the programme."""
    book = [policy for policy in book if policy.inception <= end]
    direct = [policy for policy in book if not policy.binder]
    tables = {
        "policy_admin/customer": _customers(direct),
        "policy_admin/policy": _policies(direct),
        "policy_admin/cover": _covers(direct),
        "policy_admin/ledger": _ledger(direct, end),
        "policy_admin/rate": _rates(end),
        "claims_admin/claim": _claims(book, end),
        "claims_admin/reserve": _reserves(book, end),
        "claims_admin/payment": _payments(book, end),
    }
    if end == MONTH_ENDS[0]:
        tables["claims_admin/company"] = _companies()
    files = {f"landing/{table}_{end}.csv": _csv(rows) for table, rows in tables.items()}
    return files | {workbook_of(end): _workbook(_bordereau([policy for policy in book if policy.binder], end), end)}


def _csv(rows: Rows) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _workbook(rows: Rows, end: date) -> bytes:
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, "default_date_format": "dd/mm/yyyy"}) as workbook:
        workbook.set_properties({"created": datetime(end.year, end.month, end.day)})
        sheet = workbook.add_worksheet("Premium")
        sheet.write_string(0, 0, f"Generated premium bordereau for {end:%B %Y}")
        for line, row in enumerate(rows, 2):
            sheet.write_row(line, 0, row)
    return content.getvalue()


def _dmy(day: date) -> str:
    return f"{day:%d/%m/%Y}"


def _in_month(day: date, end: date) -> bool:
    return day.month == end.month and day.year == end.year


def _registration(broker: str) -> str:
    return f"GEN{BROKERS.index(broker) + 1:05}"


def _customers(book: list[Policy]) -> Rows:
    yield ["Customer No", "Kind", "Name", "DOB", "Company No", "Postcode", "Country"]
    for broker in BROKERS:
        yield [f"B{broker}", "C", f"Generated Broker {broker} Ltd", None, _registration(broker), None, "UK"]
    for policy in book:
        yield [f"C{policy.number:04}", "P", policy.name, _dmy(policy.born), None, policy.postcode, policy.country]


def _policies(book: list[Policy]) -> Rows:
    yield [
        *("Policy No", "Customer No", "Insured DOB", "Broker No", "Broker Role"),
        *("Product", "Status", "Inception", "Expiry", "Currency"),
        *("Risk Address", "Risk Postcode", "Risk Country", "Sum Insured"),
    ]
    for policy in book:
        home = [f"{policy.number} Generated Road", policy.postcode, policy.country, policy.limit]
        yield [
            *(policy.reference, f"C{policy.number:04}", _dmy(policy.born)),
            *([f"B{policy.broker}", "PBR"] if policy.broker else [None] * 2),
            *(policy.product, "LIVE", _dmy(policy.inception), _dmy(policy.expiry), "STG"),
            *(home if policy.product == "HOME" else [None] * 4),
        ]


def _covers(book: list[Policy]) -> Rows:
    yield ["Policy No", "Section", "Effective", "Until", "Limit", "Excess"]
    for policy in book:
        section = "BLD" if policy.product == "HOME" else "OD"
        yield [policy.reference, section, _dmy(policy.inception), _dmy(policy.expiry), policy.limit, 250]


def _ledger(book: list[Policy], end: date) -> Rows:
    yield ["Txn No", "Policy No", "Type", "Event", "Booked", "Due", "Cover From", "Cover To", "Currency", "Amount"]
    for policy in book:
        number, premium = policy.reference, policy.postings[0]
        tax = premium.share(TAX_RATE)
        lines = [(posting.code, "BKD", posting.day, posting.amount) for posting in policy.postings]
        lines += [("IPT", "BKD", premium.day, tax), ("PAID", "BNK", policy.paid_on, premium.amount + tax)]
        for line, (code, event, day, amount) in enumerate(lines, 1):
            miskeyed = (number, code) == (CORRECTED, "NB")
            if _in_month(day, end) or (miskeyed and end == CORRECTED_IN):
                booked = "32/01/2025" if (number, code) == (HELD, "NB") else _dmy(day)
                terms = [_dmy(day + timedelta(30)), _dmy(day), _dmy(policy.expiry)] if event == "BKD" else [None] * 3
                keyed = amount * (10 if miskeyed and end < CORRECTED_IN else 1)
                yield [f"{number}-{line}", number, code, event, booked, *terms, "STG", keyed]


def _rates(end: date) -> Rows:
    yield ["Currency", "Month", "Rate"]
    yield ["EUR", _dmy(end.replace(day=1)), EURO_RATES[end]]


def _bordereau(book: list[Policy], end: date) -> Rows:
    yield [
        *("Certificate", "Month", "Transaction", "Type", "Insured", "Company No", "Address", "Postcode", "Country"),
        *("Class", "Perils", "Sum Insured", "Inception", "Expiry", "Effective", "Booked", "Paid", "Currency"),
        *("Gross Premium", "Tax", "Commission", "Remitted"),
    ]
    totals = [Decimal(0)] * 4
    for policy in book:
        for transaction, posting in enumerate(policy.postings, 1):
            if _in_month(posting.day, end):
                kind = {"NB": "New", "RP": "Return"}.get(posting.code, "Additional")
                tax, commission = posting.share(TAX_RATE), posting.share(COMMISSION_RATE)
                paid = end if policy.paid_on <= policy.inception + timedelta(45) else None
                amounts = [posting.signed, tax, commission, (posting.signed + tax - commission) * bool(paid)]
                totals = [total + amount for total, amount in zip(totals, amounts, strict=True)]
                perils = "Fire; Flood" if policy.product == "Commercial Property" else "Third Party"
                yield [
                    *(policy.reference, end.replace(day=1), transaction, kind, policy.name, f"GEN9{policy.number:07}"),
                    *(f"{policy.number} Generated Quay", policy.postcode, policy.country, policy.product, perils),
                    *(policy.limit, policy.inception, policy.expiry, posting.day, posting.day, paid, "EUR", *amounts),
                ]
    if any(totals):
        yield ["Total", *[None] * 17, *totals]


def _companies() -> Rows:
    yield ["id", "name", "reg", "country"]
    for broker in BROKERS:
        yield [_company_id(broker), f"GENERATED BROKER {broker} LIMITED", _registration(broker), "GB"]


def _company_id(broker: str) -> int:
    return 901 + BROKERS.index(broker)


def _claims(book: list[Policy], end: date) -> Rows:
    yield ["id", "policy", "book", "notified_by", "loss_date", "reported_on", "status", "updated_at", "op"]
    for policy in book:
        if claim := policy.claim:
            about = [f"L{policy.number:04}", policy.reference, "BINDER" if policy.binder else "DIRECT"]
            notice = [policy.broker and _company_id(policy.broker), claim.loss_date, claim.notified]
            for day, status, op in ((claim.notified, "NOTIFIED", "I"), (claim.settled, "SETTLED", "U")):
                if _in_month(day, end):
                    yield [*about, *notice, status, f"{day} 09:00", op]


def _reserves(book: list[Policy], end: date) -> Rows:
    yield ["id", "claim", "type", "set_at", "currency", "balance", "updated_at", "op"]
    for policy in book:
        if claim := policy.claim:
            balances = ((claim.notified, claim.estimate), (claim.reviewed, claim.paid), (claim.settled, 0))
            for line, (day, balance) in enumerate(balances, 1):
                if _in_month(day, end):
                    claim_id, time = f"L{policy.number:04}", f"{day} 09:00"
                    yield [f"{claim_id}-R{line}", claim_id, "IND", time, policy.currency, balance, time, "I"]


def _payments(book: list[Policy], end: date) -> Rows:
    yield ["id", "claim", "type", "paid_at", "currency", "amount", "updated_at", "op"]
    for policy in book:
        if (claim := policy.claim) and _in_month(claim.settled, end):
            claim_id, time = f"L{policy.number:04}", f"{claim.settled} 09:00"
            for line, (code, amount) in enumerate((("PAID", claim.paid), ("RECOVERED", claim.recovered)), 1):
                if amount:
                    yield [f"{claim_id}-{line}", claim_id, code, time, policy.currency, amount, time, "I"]

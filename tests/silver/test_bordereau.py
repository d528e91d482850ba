from datetime import date

import openpyxl

from tests.silver.loading import held

MODEL = """
entities:
  written:
    key: [coverholder, month, certificate]
    columns: {coverholder: text, month: date, certificate: text, premium: "decimal(18,2)"}
"""
FEED = """
tables:
  bordereau:
    files: "*.xlsx"
    extract: snapshot
    key: [coverholder, month, certificate_no]
    scope: [coverholder, month]
    types: {month: date, gross_premium: "decimal(18,2)"}
    conform:
      - entity: written
        columns: {coverholder: coverholder, month: month, certificate: certificate_no, premium: gross_premium}
"""


def send(project, name, coverholder, month, premiums):
    book = openpyxl.Workbook()
    for row in (
        ["Premium bordereau"],
        ["Prepared by", coverholder],
        [],
        ["Coverholder", "Month", "Certificate No", "Gross Premium"],
        *([coverholder, date(2025, month, 1), certificate, premium] for certificate, premium in premiums.items()),
        ["Total", None, None, sum(premiums.values())],
    ):
        book.active.append(row)
    book.save(project.land(f"f/{name}.xlsx", ""))


def written(project):
    return project.sql("SELECT coverholder, month(month), certificate, premium::DOUBLE FROM span.written ORDER BY ALL")


def test_a_workbook_resubmitted_for_one_month_replaces_that_month_only(project):
    project.rules(MODEL, {"f": FEED})
    send(project, "acme_2025-02-05", "Acme", 1, {"001": 100.1, "002": 200.2, "003": 0.3})
    send(project, "birch_2025-02-05", "Birch", 1, {"001": 50, "002": 60})
    send(project, "acme_2025-03-05", "Acme", 2, {"001": 10, "004": 40})
    counts = project.load()["SRC"].counts
    assert (counts.read, counts.loaded, counts.filtered) == (10, 7, 3)
    others = [("Acme", 2, "001", 10), ("Acme", 2, "004", 40), ("Birch", 1, "001", 50), ("Birch", 1, "002", 60)]

    send(project, "acme_january_again_2025-03-20", "Acme", 1, {"001": 100.1, "002": 250, "005": 5})
    counts = project.load()["SRC"].counts
    assert (counts.new, counts.corrected, counts.retired, counts.unchanged) == (1, 1, 1, 1)
    assert written(project) == [("Acme", 1, "001", 100.1), ("Acme", 1, "002", 250), ("Acme", 1, "005", 5), *others]
    before = project.rows("written", "certificate premium", "--system-at", "2025-03-19")
    assert before[:3] == [("001", "100.10"), ("002", "200.20"), ("003", "0.30")]

    send(project, "acme_january_again_2025-03-20", "Acme", 1, {"001": 1, "002": 2})
    project.load()
    assert (written(project), held(project)) == ([("Acme", 1, "001", 1), ("Acme", 1, "002", 2), *others], [])

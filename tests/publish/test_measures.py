"""Plans, diffs and charts sum only additive measures, and never across currencies."""

from decimal import Decimal

import pytest

from crisp_assets.publish.measures import NONADDITIVE, compute_totals
from crisp_assets.warehouse.database import open_warehouse
from tests.books import books, send
from tests.harness import Project

BY_KIND = "FROM span.txn GROUP BY kind"
PIVOT = "PIVOT (SELECT id, kind, amount FROM span.txn) ON kind IN ('PREMIUM', 'CLAIM')"
# Each mart's SQL and expected totals. The rows are premiums of 100 and 20 GBP, and claims of 5 GBP and 8 EUR.
MARTS = {
    "aggregates": (
        f"""SELECT kind, sum(amount) AS total, count(*) AS n, avg(amount) AS mean, max(amount) AS top,
            count(DISTINCT book) AS books, sum(signed) / sum(amount) AS ratio, sum(sum(amount)) OVER () AS running
            {BY_KIND}""",
        {"total": 133, "n": 4},
    ),
    "linear": (
        f"""SELECT kind, round(sum(amount) / 2, 1) AS half, sum(amount) + 1 AS shifted,
            coalesce(sum(amount) FILTER (book = 'GBP'), 0) - 2 * count(*) AS net,
            CASE WHEN count(*) > 0 THEN -sum(amount)::int END AS negated {BY_KIND}""",
        {"half": 66.5, "net": 117, "negated": -133},
    ),
    "through_cte": (
        f"WITH inner_rows AS (SELECT kind, sum(amount) AS Total, avg(amount) AS mean {BY_KIND}) FROM inner_rows",
        {"Total": 133},
    ),
    "through_mart": ("SELECT kind, total, mean FROM aggregates", {"total": 133}),
    "mixed_union": (
        f"SELECT kind, sum(amount) AS a, sum(amount) AS b {BY_KIND} UNION ALL SELECT 'x', sum(amount), avg(amount) "
        "FROM span.txn WHERE id = '1'",
        {"a": 233},
    ),
    "joined": (
        f"FROM (SELECT kind, sum(amount) AS a {BY_KIND}) "
        f"FULL JOIN (SELECT kind, avg(amount) AS b {BY_KIND}) USING (kind)",
        {"a": 133},
    ),
    "recursive": (
        """WITH RECURSIVE r AS (SELECT id, amount, 0 AS n FROM span.txn
            UNION ALL SELECT id, amount, n + 1 FROM r WHERE n < 1)
        SELECT id, n, amount / n AS ratio, amount FROM r""",
        {"amount": 266},
    ),
    "long_chain": (
        f"WITH c0 AS (SELECT kind, sum(amount)::double AS a {BY_KIND}), "
        + ", ".join(f"c{n + 1} AS (SELECT kind, (a + a) / 2 AS a FROM c{n})" for n in range(30))
        + " FROM c30",
        {"a": 133},
    ),
    "subtotals": ("SELECT kind, sum(amount) AS total FROM span.txn GROUP BY ROLLUP (kind)", {}),
    "one_row": ("SELECT max(amount) AS top FROM span.txn", {"top": 100}),
    "declared": (f"-- measures: top\nSELECT kind, max(amount) AS top {BY_KIND}", {"top": 108}),
    "declared_nonadditive": (
        f"-- nonadditive: total\nSELECT kind, sum(amount) AS total, count(*) AS n {BY_KIND}",
        {"n": 4},
    ),
    "currencies": (
        "SELECT id, book AS ccy, signed, amount / 100 AS hundreds, 1 / amount AS inverse FROM span.txn",
        {"signed EUR": -8, "signed GBP": 115, "hundreds EUR": 0.08, "hundreds GBP": 1.25},
    ),
    "inherited_currencies": (
        "SELECT ccy, sum(signed) AS net FROM currencies GROUP BY ALL",
        {"net EUR": -8, "net GBP": 115},
    ),
    "empty_per": ("-- per:\nSELECT book, count(*) AS n FROM span.txn GROUP BY ALL", {"n": 4}),
    "unconverted": ("SELECT id, if(book = 'GBP', amount, NULL) AS a_reporting FROM span.txn", {"a_reporting": None}),
    "pivot_sum": (f"{PIVOT} USING sum(amount) GROUP BY id ORDER BY id DESC LIMIT 9", {"PREMIUM": 120, "CLAIM": 13}),
    "pivot_average": (f"WITH unused AS (SELECT 1) {PIVOT} USING avg(amount) ORDER BY id", {}),
    "pivot_standard": (
        "FROM (SELECT id, kind, amount FROM span.txn) PIVOT (sum(amount) FOR kind IN ('CLAIM'))",
        {"CLAIM": 13},
    ),
    "unpivoted": ("UNPIVOT (SELECT id, amount, signed FROM span.txn) ON amount, signed", {"value": 240}),
    "unpivoted_average": (f"UNPIVOT (SELECT kind, sum(amount) AS a, avg(amount) AS b {BY_KIND}) ON a, b", {}),
    "unpivoted_standard": (
        f"WITH t AS (SELECT kind, avg(amount) AS b {BY_KIND}) FROM t UNPIVOT (v FOR k IN (b))",
        {},
    ),
    "unpivoted_mart": ("UNPIVOT (SELECT kind, mean FROM aggregates) ON mean", {}),
    "constants": ("VALUES ('a', 1.5), ('b', 2.5)", {"col1": 4}),
    "plain_decimal": ("-- chart: bars of fee by kind\nSELECT id, kind, fee FROM span.txn", {"fee": 13.3}),
    "columns_sum": (f"SELECT kind, sum(COLUMNS('^(amount|fee)$')) {BY_KIND}", {"amount": 133, "fee": 13.3}),
    "columns_average": (f"SELECT kind, avg(COLUMNS('^(amount|fee)$')) {BY_KIND}", {}),
    "bracketed": (f"((SELECT kind, sum(amount) AS a, avg(amount) AS b {BY_KIND} ORDER BY a))", {"a": 133}),
    "constant_row": ("SELECT id, amount FROM span.txn UNION ALL SELECT 'z', 1", {"amount": 134}),
    "scaled": (
        "SELECT kind, sum(amount) / (1000) AS a, sum(amount) / 1000::decimal AS b, sum(fee) / pow(10, 3) AS c "
        + BY_KIND,
        {"a": 0.133, "b": 0.133, "c": 0.0133},
    ),
    "row_functions": (
        "SELECT id, abs(signed) AS a, amount + 1.5 AS b, amount * fee AS c, fee / amount AS ratio FROM span.txn",
        {"a": 133, "b": 139, "c": 1048.9},
    ),
    "products": (
        f"""SELECT kind, sum(amount) * (1.0 / count(*)) AS mean, sum(amount) * sum(amount) AS square,
            sqrt(sum(amount)) AS root, avg(amount) * count(*) AS a, sum(amount) * max(fee) AS b,
            greatest(sum(signed), 0) AS c, 100 * sum(fee) / nullif(sum(amount), 0) AS percentage,
            sum(amount) / (SELECT sum(amount) FROM span.txn) AS share, (SELECT sum(amount) FROM span.txn) AS repeated
            {BY_KIND}""",
        {"a": 133, "b": 1210.4, "c": 120},
    ),
    "total_on_detail": (
        f"WITH t AS (SELECT kind, sum(amount) AS total {BY_KIND}) "
        "SELECT id, amount, total FROM span.txn JOIN t USING (kind)",
        {"amount": 133},
    ),
    "total_on_detail_cte": (
        "WITH d AS (SELECT id, amount FROM span.txn), t AS (SELECT sum(amount) AS total FROM d) FROM d, t",
        {"amount": 133},
    ),
    "total_joined_on_key": (
        "SELECT id, total FROM span.txn JOIN (SELECT id, sum(amount) AS total FROM span.txn GROUP BY id) USING (id)",
        {"total": 133},
    ),
    "total_row": (f"SELECT kind, sum(amount) AS a {BY_KIND} UNION ALL SELECT 'TOTAL', sum(amount) FROM span.txn", {}),
    "total_row_of_cte": (
        "WITH t AS (SELECT kind, sum(amount) AS a FROM span.txn GROUP BY ALL) "
        "FROM t UNION ALL SELECT 'TOTAL', sum(x.a) FROM t AS x",
        {},
    ),
    "disjoint_union": (
        "SELECT 'in' AS side, sum(amount) AS a FROM span.txn WHERE signed > 0 "
        "UNION ALL SELECT 'out', sum(amount) FROM span.txn WHERE signed < 0",
        {"a": 133},
    ),
    "charted_distinct": (f"-- chart: waterfall of n\nSELECT kind, count(DISTINCT id) AS n {BY_KIND}", {"n": 4}),
    "charted_by_every_key": (f"-- chart: bars of n by kind\nSELECT kind, count(DISTINCT book) AS n {BY_KIND}", {}),
    "charted_quotient": ("-- chart: bars of a by kind\nSELECT id, kind, amount / fee AS a FROM span.txn", {"a": 40}),
    "charted_integer": ("-- chart: bars of n by kind\nSELECT id, kind, amount::int AS n FROM span.txn", {"n": 133}),
    "charted": (
        f"-- chart: waterfall of mean\n-- chart: bars of mean by kind\nSELECT kind, avg(amount) AS mean {BY_KIND}",
        {},
    ),
}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    project = books(Project(tmp_path_factory.mktemp("measures")))
    project.edit("model.yaml", "amount: decimal(9,2)", 'amount: {type: "decimal(9,2)", currency: book}')
    project.edit("model.yaml", "book: text", 'book: text\n      fee: "decimal(9,2)"')
    project.edit("feeds/a.yaml", "amount: amount}", "amount: amount, fee: amount * 0.1}")
    for name, (sql, _) in MARTS.items():
        project.write(f"rules_data/marts/{name}.sql", sql)
    send(project, "a", "01-31", "1,GBP,P,100,", "2,GBP,P,20,", "3,GBP,C,5,", "4,EUR,C,8,")
    project.load()
    return project


@pytest.mark.parametrize("name", MARTS)
def test_totals_include_only_additive_measures(loaded, name):
    with open_warehouse(loaded.home) as warehouse:
        totals = compute_totals(warehouse, name)
    actual = {label: float(total) if isinstance(total, Decimal) else total for (_, label), total in totals.items()}
    actual = {label: total for label, total in actual.items() if label != "rows" and total != NONADDITIVE}
    assert actual == pytest.approx(MARTS[name][1])


def test_a_diff_explains_a_nonadditive_measure_by_key_and_omits_it_from_a_total(loaded):
    diff = ("diff", "through_mart", "--from", "2020-01-01")
    by_key = [(row["kind"], row["mean"]) for row in loaded.json(*diff) if row["cause"] == "closing"]
    assert by_key == [("CLAIM", 6.5), ("PREMIUM", 60)]
    assert loaded.json(*diff, "--total")[-1] == {"cause": "closing", "total": "133.00"}
    assert "no additive measure" in loaded.crisp("diff", "charted", "--from", "2020-01-01", "--total", status=2).err


def test_a_chart_does_not_sum_a_nonadditive_measure(loaded, tmp_path):
    loaded.crisp("report", "--since", "2020-01-01", "--output", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count("it would sum mean, which is not additive") == page.count("is omitted") == 1
    assert '<td>PREMIUM</td><td class="number">12.00</td>' in page  # plain_decimal
    assert '<td>CLAIM</td><td class="number">6.5</td>' in page


def test_a_top_level_pivot_keeps_its_order(loaded):
    expected = [("4", None, "8.00"), ("3", None, "5.00"), ("2", "20.00", None), ("1", "100.00", None)]
    assert loaded.rows("pivot_sum", "id PREMIUM CLAIM") == expected


def test_a_pivot_mart_with_no_list_of_values_is_reported_by_file(project):
    books(project).write("rules_data/marts/wide.sql", "PIVOT span.txn ON kind USING sum(amount)")
    assert "marts/wide.sql:1: the mart: Parser Error: PIVOT" in project.crisp("rules", "check", status=2).err


def test_a_plan_totals_additive_measures_and_names_the_others(project):
    send(books(project), "a", "01-31", "1,x,P,100,", "2,y,P,20,")
    project.load()
    project.write("rules_data/marts/m.sql", "SELECT book, sum(amount) AS a, avg(amount) AS b FROM span.txn GROUP BY 1")
    rows = [row for row in project.json("rules", "plan") if row["mart"] == "m"]
    expected = [("marts", "rows", "2"), ("marts", "a", "120.00"), ("nonadditive", "b", None)]
    assert [(row["section"], row["measure"], row["after"]) for row in rows] == expected
    assert "Not totalled, because not additive: m.b." in project.crisp("rules", "plan").out


def test_a_diff_names_the_measures_that_its_total_omits(loaded):
    diff = ("diff", "through_mart", "--from", "2020-01-01")
    assert loaded.crisp(*diff, "--total").err == "Not totalled, because not additive: mean.\n"
    assert loaded.crisp(*diff).err == ""

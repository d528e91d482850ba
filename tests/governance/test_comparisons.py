"""Rules that order untyped source columns are refused, since those would be ordered as text."""

import re

import pytest

from crisp_assets.governance.comparisons import check_comparisons
from crisp_assets.programme.load import load_programme
from tests.silver.loading import csv

MODEL = "entities: {item: {key: [id], columns: {id: text, large: boolean}}}"
FEED = """
tables:
  claim:
    files: "*.csv"
    extract: snapshot
    key: id
    types: {code: text, amount: integer}
    deleted: false
    conform:
      - entity: item
        where: true
        columns:
          id: id
          large: true
  limits: {files: "*.tsv", extract: snapshot, key: id, types: {paid: integer}}
"""


def find_refused_columns(project, kind, text):
    checks = f'rule_id,feed,table,kind,{kind}\nORDERED,f,claim,{kind},"{text}"'
    project.rules(MODEL, {"f": FEED}, integrity_check=checks)
    problems = check_comparisons(load_programme(project.home.rules_data))
    return " ".join(name for problem in problems for name in re.findall(r"claim\.(\w+)", problem.message))


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("paid >= threshold", "paid threshold"),
        ("paid NOT BETWEEN low AND high", "high low paid"),
        ("greatest(paid, threshold, '') = paid", "paid threshold"),
        ("list_max([paid, threshold]) = paid", "paid threshold"),
        ("paid > '900'", "paid"),
        ("paid > 900", "paid"),
        ("'2025-01-31' <= due", "due"),
        ("due < 'Jan 31 2025'", "due"),
        ("coalesce(nullif(trim(paid), missing), '0') < (threshold.replace(',', ''))", "paid threshold"),
        ("CASE WHEN kind = 'A' THEN paid ELSE if(kind = 'B', fee, '0') END > '5'", "fee paid"),
        ("(amount, paid) < (amount, threshold)", "paid threshold"),
        ("paid = threshold OR paid <> '900'", ""),
        ("code > '900' AND code < paid AND _file > paid AND amount > 0", ""),
        ("surname BETWEEN 'A' AND 'M' AND surname > ''", ""),
        ("CAST(paid AS INTEGER) > threshold::INTEGER AND paid::TEXT > threshold", ""),
        ("length(paid) > length(threshold) AND strptime(due, '%d/%m/%Y') > '2025-01-31'", ""),
        ("CASE WHEN kind = 'A' THEN amount END > 5", ""),
    ],
)
def test_the_untyped_columns_that_an_expression_orders_are_named(project, condition, expected):
    assert find_refused_columns(project, "condition", condition) == expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT a.id FROM claim a JOIN claim b ON a.Due < b.due", "due"),
        ("WITH c(id, p) AS (SELECT id, trim(paid) FROM claim) SELECT id FROM (FROM c) WHERE p > '9'", "paid"),
        ("SELECT id, paid AS p FROM claim WHERE p > '9'", "paid"),
        ("SELECT id FROM claim c WHERE EXISTS (FROM limits l WHERE l.id = c.id AND c.paid > '9')", "paid"),
        ("SELECT id FROM claim WHERE paid > ALL (SELECT fee FROM claim)", "fee paid"),
        ("FROM (SELECT id, code FROM claim UNION ALL SELECT id, paid FROM claim) WHERE code > '9'", "paid"),
        ("SELECT id FROM claim WHERE paid = (SELECT max(paid) FROM claim)", "paid"),
        ("SELECT arg_max(id, due) AS id FROM claim", "due"),
        ("SELECT id FROM claim QUALIFY row_number() OVER (PARTITION BY kind ORDER BY due) > 1", "due"),
        ("SELECT id, paid AS p FROM claim ORDER BY p LIMIT 1", "paid"),
        ("SELECT DISTINCT ON (kind) id FROM claim ORDER BY due", "due"),
        ("SELECT DISTINCT id FROM claim GROUP BY id HAVING count(paid) > 1 ORDER BY id", ""),
        ("SELECT c.id FROM claim c JOIN limits l USING (id) WHERE l.paid > 9 AND c.paid <> ''", ""),
        ("WITH c AS (SELECT id, paid::INTEGER AS paid FROM claim) FROM c WHERE paid > 9", ""),
        ("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n WHERE i < 0) SELECT id FROM claim, n", ""),
        ("PIVOT claim ON code IN ('A') USING sum(amount) GROUP BY id", ""),
    ],
)
def test_columns_are_followed_through_a_query(project, query, expected):
    assert find_refused_columns(project, "sql", query) == expected


def test_rules_check_names_each_line_and_types(project):
    checks = "rule_id,feed,table,kind,column,where\nSINGLE,f,claim,unique,code,paid < threshold"
    project.rules(MODEL, {"f": re.sub("true|false", "paid < threshold", FEED)}, integrity_check=checks)
    message = project.crisp("rules", "check", status=2).err
    lines = re.findall(r"(\S+): claim.paid and claim.threshold .*`types`", message)
    assert lines == ["feeds/f.yaml:7", "feeds/f.yaml:10", "feeds/f.yaml:13", "integrity_check.csv:2"]


@pytest.mark.parametrize(("data_type", "expected"), [("integer", "P1"), ("text", "P2")])
def test_typed_columns_are_ordered_as_declared(project, data_type, expected):
    project.rules(MODEL, {"f": FEED.replace("where: true", "where: paid >= threshold")})
    project.edit("feeds/f.yaml", "code: text, amount: integer", f"paid: {data_type}, threshold: {data_type}")
    project.land("f/2025-01-31.csv", csv("P1,10000,900", "P2,900,10000", header="Id,Paid,Threshold"))
    project.load()
    assert project.sql("SELECT id FROM span.item") == [(expected,)]

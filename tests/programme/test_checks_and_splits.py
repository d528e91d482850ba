import csv
import io

import pytest

CHECKS, SPLITS = "integrity_check.csv", "grain_expansion.csv"


def write_row(rules, file, row):
    text = io.StringIO()
    csv.writer(text).writerows([row.keys(), row.values()])
    return rules.write(file, text.getvalue())


def check(rules, **cells):
    return write_row(rules, CHECKS, {"rule_id": "C", "feed": "pas_uk", "table": "policy"} | cells)


def split(rules, **cells):
    month = {"unit": "month", "from_column": "inception", "through_column": "expiry"}
    return write_row(rules, SPLITS, {"rule_id": "COVER_BY_MONTH", "feed": "pas_uk", "table": "policy"} | month | cells)


def new_columns(before, after):
    old = {(table.name, name) for table in before.tables() for name in table.columns}
    return sorted(f"{t.name}.{name}" for t in after.tables() for name in t.columns if (t.name, name) not in old)


@pytest.mark.parametrize(
    "cells",
    [
        {"join_on": "Customer No=client; branch"},
        {"join_on": "customer_no = client, branch=branch"},
        {"join_on": "customer_no=client AND branch"},
        {"column": "customer_no", "other_column": "client", "join_on": "branch"},
        {"column": "customer_no;branch", "other_column": "client;branch"},
    ],
)
def test_a_reference_is_a_join_however_it_is_written(rules, cells):
    before = rules.load()
    programme = check(rules, kind="references", other_table="customer", **cells).load()
    (found,) = programme.checks
    assert (found.join_on, found.column, found.other_column, found.reads) == (
        [("customer_no", "client"), ("branch", "branch")],
        [],
        None,
        {"customer"},
    )
    assert new_columns(before, programme) == ["customer.branch", "customer.client", "policy.branch"]


@pytest.mark.parametrize(
    ("sql", "reads", "columns"),
    [
        ("SELECT policy_no FROM policy WHERE tax < 0;", set(), ["policy.tax"]),
        ("SELECT p.policy_no FROM policy p JOIN ledger USING (ref) WHERE premium > ledger.net", {"ledger"},
         ["ledger.net", "ledger.ref", "policy.ref"]),
        ("SELECT policy_no FROM policy p ANTI JOIN ledger l ON l.ref = p.policy_no", {"ledger"}, ["ledger.ref"]),
        ("SELECT policy_no FROM policy WHERE broker_no NOT IN (SELECT broker_no FROM customer)", {"customer"},
         ["customer.broker_no"]),
        ("SELECT policy_no FROM policy p WHERE EXISTS (SELECT 1 FROM ledger WHERE ref = p.slip)", {"ledger"},
         ["ledger.ref", "policy.slip"]),
        ("WITH l AS (SELECT * FROM ledger) SELECT policy_no, max(net) AS n FROM l GROUP BY 1 HAVING n > 1", {"ledger"},
         ["ledger.net"]),
        ("WITH l AS (SELECT ref AS r FROM ledger) SELECT policy_no FROM policy JOIN l ON r = slip", {"ledger"},
         ["ledger.ref", "policy.slip"]),
    ],
)  # fmt: skip
def test_the_columns_that_a_query_reads_are_needed(rules, sql, reads, columns):
    before = rules.load()
    programme = check(rules, kind="sql", sql=sql).load()
    assert (programme.checks[0].reads, programme.checks[0].sql) == (reads, sql.rstrip(";"))
    assert new_columns(before, programme) == columns


def test_a_check_on_conform_names_entities(rules):
    row = {"rule_id": "C", "runs_on": "Conform", "entity": "money_movement", "kind": "references"}
    (found,) = write_row(rules, CHECKS, row | {"column": "policy_id", "other_entity": "policy"}).load().checks
    assert (found.feed, found.table, found.other_table) == (None, "money_movement", "policy")


CONFORM = {"runs_on": "conform", "feed": ""}
LEDGER = {"other_table": "ledger", "join_on": "policy_no"}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"kind": "uniq"}, "Did you mean 'unique'?"),
        ({"kind": "unique"}, "needs column"),
        ({"kind": "unique", "column": "a", "condition": "a > 1"}, "does not use condition"),
        ({"kind": "unique", "column": "a", "feed": ""}, "needs a feed"),
        ({"kind": "unique", "column": "a", "feed": "pas"}, "Did you mean 'pas_uk'?"),
        ({"kind": "unique", "column": "a", "table": "policies"}, "Did you mean 'policy'?"),
        ({"kind": "unique", "column": "a", "rule_id": "cover_by_month"}, "already used at grain_expansion.csv:2"),
        ({"kind": "unique", "column": "a", "runs_on": "conform"}, "takes no feed"),
        ({"kind": "references", "other_table": "ledger"}, "needs join_on"),
        ({"kind": "references", "other_table": "ledger", "join_on": "a >= b"}, "must be this_column=other_column"),
        ({"kind": "agrees", "column": "inception", "other_column": "start", **LEDGER}, "give them one type"),
        ({"kind": "agrees", "column": "ref", "tolerance": "1", **LEDGER}, "does not use tolerance"),
        ({"kind": "sums_to", "column": "premium", "other_column": "net", **LEDGER}, "make each a decimal or integer"),
        ({"kind": "sums_to", "column": "premium", "tolerance": "-1", **LEDGER}, "negative"),
        ({"kind": "condition", "condition": "random() > 0"}, "not repeatable"),
        ({"kind": "condition", "condition": "limit_amont > 0", **CONFORM}, "Did you mean 'limit_amount'?"),
        ({"kind": "sql", "sql": "SELECT * FROM payment"}, "'payment' is not a table of pas_uk"),
        ({"kind": "sql", "sql": "SELECT * FROM span.policy", **CONFORM}, "Did you mean 'policy'?"),
        ({"kind": "sql", "sql": "SELECT * FROM read_csv('x.csv')"}, "reads from outside"),
        ({"kind": "sql", "sql": "SELECT ref FROM policy, ledger"}, "could be a column of ledger or policy"),
        ({"kind": "sql", "sql": "WITH l AS (selct a UNION SELECT 1) FROM l"}, "a SELECT is missing or misspelt"),
        ({"kind": "sql", "sql": "SELECT PolicyNo FROM policy"}, "Write PolicyNo as policy_no"),
    ],
)
def test_a_faulty_check_is_refused(rules, cells, expected):
    problem = check(rules, **cells).problem()
    assert problem.startswith(f"{CHECKS}:2:")
    assert expected in problem


def test_the_ends_of_a_period_are_dates_unless_typed(rules):
    split(rules, from_column="Broker No", through_column="", to_column="Until", apportion="premium, limit")
    programme = rules.load()
    columns = programme.feeds["pas_uk"].tables["policy"].columns
    assert [str(columns[name]) for name in ("broker_no", "until")] == ["date", "date"]
    assert programme.splits["COVER_BY_MONTH"].apportion == ["premium", "limit"]


def test_a_list_is_shared_equally(rules):
    rules.widen(SPLITS, "list_column", "separator").add(SPLITS, "PERILS,,pas_uk,policy,list,,,premium,,Perils,space")
    perils = rules.load().splits["PERILS"]
    assert (perils.list_column, perils.separator, perils.basis) == ("perils", " ", "equal")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"unit": "months"}, "Did you mean 'month'?"),
        ({"to_column": "expiry"}, "one of through_column (included) and to_column (excluded)"),
        ({"list_column": "perils"}, "does not use list_column"),
        ({"from_column": "premium"}, "must be a date"),
        ({"apportion": "tax"}, "to apportion tax, make it a decimal or integer"),
    ],
)
def test_a_faulty_split_is_refused(rules, cells, expected):
    problem = split(rules, **cells).problem()
    assert problem.startswith(f"{SPLITS}:2:")
    assert expected in problem


def test_a_patch_cannot_be_split(rules):
    rules.edit("feeds/pas_uk.yaml", "snapshot\n    key: [policy_no]", "patch\n    key: [policy_no]")
    assert rules.problem() == f"{SPLITS}:2: pas_uk.policy is a patch, which cannot be split"

import pytest


@pytest.mark.parametrize(
    ("sql", "entities", "marts"),
    [
        ("FROM SPAN.Policy, span.party_timeline, span.as_of", {"policy", "party"}, set()),
        ("SELECT * FROM gwp UNION ALL BY NAME SELECT * FROM publish.gwp", set(), {"gwp"}),
        ("WITH gwp AS (FROM span.policy) SELECT * FROM gwp", {"policy"}, set()),
        ("WITH gwp AS (FROM gwp) SELECT * FROM gwp", set(), {"gwp"}),
        ("WITH RECURSIVE today(n) AS (SELECT 1 UNION SELECT n + 1 FROM today WHERE n < 3) FROM today", set(), set()),
        ("FROM range(3), generate_series(1, 2), unnest([1]), (VALUES (1)) v(a), LATERAL (SELECT 1)", set(), set()),
        ("SELECT (SELECT max(limit_amount) FROM span.policy), 'now(); current_date'", {"policy"}, set()),
        ("PIVOT span.party ON country IN ('GB') USING count(*) GROUP BY party_kind", {"party"}, set()),
        ("SELECT * EXCLUDE (name) FROM span.party ASOF JOIN span.policy USING (valid_from) QUALIFY rank() OVER () = 1",
         {"party", "policy"}, set()),
    ],
)  # fmt: skip
def test_a_mart_knows_what_it_reads(rules, sql, entities, marts):
    mart = rules.write("marts/report.sql", sql).load().marts["report"]
    assert (mart.entities, mart.marts) == (entities, marts)


def test_marts_come_after_those_that_they_read(rules):
    rules.write("marts/a.sql", "FROM b").write("marts/b.sql", "-- Two\n-- lines.\nFROM gwp; -- done\n")
    marts = rules.load().marts
    assert list(marts) == ["gwp", "b", "a"]
    assert (marts["b"].description, marts["b"].sql) == ("Two\nlines.", "-- Two\n-- lines.\nFROM gwp")


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("FROM policy", "Did you mean 'span.policy'?"),
        ("FROM span.polcy", "Did you mean 'span.policy'?"),
        ("FROM sp_core_conform.policy", "reads only Span and other marts"),
        ("FROM other.span.policy", "reads only Span and other marts"),
        ("FROM 'rates.csv'", "reads only Span and other marts"),
        ("FROM (WITH t AS (SELECT 1) FROM t) a, t", "not 't'"),
        ("FROM read_parquet('x')", "reads from outside"),
        ("FROM span.policy, LATERAL read_csv('x')", "reads from outside"),
        ("FROM query_table('sp_core_conform.policy')", "reads from outside"),
        ("FROM span.policy_at(valid_at := '2025-01-01')", "fixes its own times. Read span.policy"),
        ("SELECT now()", "now() is not repeatable"),
        ("FROM span.policy WHERE valid_to > current_date", "current_date is not repeatable"),
        ("FROM span.policy USING SAMPLE 5", "a sample is not repeatable"),
        ("SELECT 1; SELECT 2", "more than one statement"),
        ("CREATE VIEW v AS SELECT 1", "write one SELECT"),
        ("WITH t AS (SELECT 1) DELETE FROM gwp", "write one SELECT"),
        ("SELECT 1 FROM span.policy WHERE )", "cannot be read near"),
    ],
)
def test_a_mart_that_reads_past_span_or_is_not_one_repeatable_query_is_refused(rules, sql, expected):
    problem = rules.write("marts/report.sql", f"-- A report.\n{sql}").problem()
    assert problem.startswith("marts/report.sql:2:")
    assert expected in problem


def test_a_cycle_is_refused(rules):
    rules.write("marts/a.sql", "FROM b").write("marts/b.sql", "FROM c").write("marts/c.sql", "FROM a")
    assert rules.problem() == "marts/a.sql:1: the mart depends on itself: a reads b reads c reads a"


def test_a_mart_cannot_take_an_entitys_name(rules):
    assert "name of an entity" in rules.write("marts/policy.sql", "FROM span.policy").problem()

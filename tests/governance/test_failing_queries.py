"""Marts and checks that bind, but fail on the data."""

import pytest

from crisp_assets.errors import CrispError
from tests.payments import MODEL, amounts, feed, mart, release, send

BAD_MEASURE = "SELECT sum(CAST(id AS INTEGER)) AS total FROM span.pay"
BAD_KEY = "SELECT CAST(id AS INTEGER) AS number, amount FROM span.pay"
BAD_CHECKS = {
    "silver": "rule_id,feed,table,kind,sql\nBIG,f,pay,sql,SELECT id FROM pay WHERE CAST(id AS INTEGER) > 5\n",
    "conform": "rule_id,runs_on,table,kind,sql\nBIG,conform,pay,sql,SELECT id FROM pay WHERE CAST(id AS INTEGER) > 5\n",
}


def test_a_released_mart_that_fails_on_the_data_can_be_fixed_by_a_release(project):
    mart(project.rules(MODEL, {"f": feed()}), BAD_MEASURE)
    send(project, "01-31", "id,amount a,1")
    project.crisp("mark", "then")
    mart(project)
    release(project)
    assert project.rows("m", "total") == [("1.00",)]
    assert "marts/m.sql of release 1 fails on the data" in project.crisp("diff", "m", "--from", "then", status=1).err


@pytest.mark.parametrize("sql", [BAD_MEASURE, BAD_KEY])
def test_a_new_mart_that_fails_on_the_data_is_named_and_not_released(project, sql):
    send(project.rules(MODEL, {"f": feed()}), "01-31", "id,amount a,1")
    mart(project, sql)
    assert "marts/m.sql fails on the data" in release(project, status=1).err
    assert len(project.json("rules", "log")) == 1


@pytest.mark.parametrize("runs_on", BAD_CHECKS)
def test_a_sql_check_that_fails_on_the_data_can_be_removed_by_a_release(project, runs_on):
    project.rules(MODEL, {"f": feed()}, integrity_check=BAD_CHECKS[runs_on])
    with pytest.raises(CrispError, match=r"The check BIG \(integrity_check.csv:2\) fails on the data"):
        send(project, "01-31", "id,amount a,1")
    (project.root / "rules_data/integrity_check.csv").unlink()
    release(project)
    assert amounts(project) == ["1.00"]

"""The expected figures are those published in Loss Data Analytics, or counted from the files with `csv`."""

import csv
import os
import shutil
from collections import Counter, defaultdict
from decimal import Decimal
from pathlib import Path

import pytest

from tests.harness import Project
from tests.silver.loading import held

REAL = Path(os.environ.get("CRISP_REAL_DATA", ""))
FILES = ("lgpif_policy_years.csv", "lgpif_claims.csv")
pytestmark = pytest.mark.skipif(not (REAL / FILES[0]).exists(), reason="CRISP_REAL_DATA does not have these files")


@pytest.fixture(scope="module")
def fund(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("wisconsin"))
    shutil.copytree(Path(__file__).parent / "wisconsin", project.home.rules_data)
    for name in FILES:
        shutil.copyfile(REAL / name, project.land(f"lgpif/{name}", ""))
    project.load()
    return project


def records(name):
    with (REAL / name).open(newline="") as file:
        return list(csv.DictReader(file))


def test_the_report_has_the_published_counts(fund):
    years, holders, premium, claims, incurred = zip(
        *fund.rows("experience", "year policyholders premium claims incurred"), strict=True
    )
    assert (years, holders) == ((2006, 2007, 2008, 2009, 2010), (1154, 1138, 1125, 1112, 1110))
    assert (claims[-1], sum(claims)) == (1377, 6258)
    assert (sum(map(Decimal, premium)), sum(map(Decimal, incurred))) == (83_434_812, Decimal("97536585.35"))


def test_every_repeated_claim_is_kept(fund):
    given = Counter((row["PolicyNum"], int(row["Year"]), Decimal(row["Claim"])) for row in records(FILES[1]))
    assert Counter(fund.sql("SELECT policy_id, year, amount FROM span.claim")) == given


def test_the_break_between_header_and_lines_is_found(fund):
    claims = defaultdict(list)
    for row in records(FILES[1]):
        claims[row["PolicyNum"], row["Year"]].append(Decimal(row["Claim"]))
    expected, extra_claims, extra_amount = [], 0, 0
    for row in records(FILES[0]):
        lines = claims.pop(key := (row["PolicyNum"], row["Year"]), [])
        expected += [("CLAIMS_ADD_UP", *key)] * (Decimal(row["y"]) != sum(lines))
        expected += [("CLAIMS_COUNTED", *key)] * (int(row["Freq"]) != len(lines))
        extra_claims += len(lines) - int(row["Freq"])
        extra_amount += sum(lines) - Decimal(row["y"])
    ((orphan, (amount,)),) = claims.items()
    assert (abs(extra_claims + 1), abs(extra_amount + amount)) == (3, Decimal("53484.17"))
    found = held(fund, "rule_id, policy_num, year", "state = 'reported'")
    assert found == sorted([*expected, ("CLAIM_HAS_POLICY", *orphan)])

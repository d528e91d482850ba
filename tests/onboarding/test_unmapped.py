import pytest

from tests.harness import Project
from tests.silver.loading import csv

MODEL = """
entities:
  money:
    key: [id]
    columns: {id: text, kind: {vocabulary: KIND}, amount: "decimal(18,2)"}
"""
FEED = """
tables:
  money:
    files: "*.csv"
    extract: upsert
    key: id
    conform: [{entity: money, columns: {id: id, kind: kind, amount: amount}}]
"""
MAP = """Codes for the test
Core Code;Row Kind;Spec Type;Spec Entity;Native Value;Note
SRC;CATALOGUE;source_system;;;
SRC;MAP;source_system;;f;
UTC;CATALOGUE;source_temporal_timezone;;;
UTC;MAP;source_temporal_timezone;;f;
CLAIM_PAID;CATALOGUE;;KIND;;
PREMIUM;CATALOGUE;;KIND;;
FEE;CATALOGUE;;KIND;;
TAX;CATALOGUE;;KIND;;
PREMIUM;MAP;;KIND;prem;
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("unmapped")).rules(MODEL, {"f": FEED}, source_value_map=MAP)
    rows = ["1,prem,1", "2,Premum,10", "3, premum ,20.5", "4,Claim Paid,7", "5,,9", '6,"a;b",1']
    project.land("f/2025-01-31.csv", csv(*rows, header="id,kind,amount"))
    project.load()
    return project


def test_natives_are_listed_with_rows_amounts_and_nearest_codes(project):
    found = [(r["native"], r["rows"], r["amount"], r["nearest_codes"]) for r in project.json("rules", "unmapped")]
    assert found == [
        ("Premum", 2, "30.50", "PREMIUM"),
        ("Claim Paid", 1, "7.00", "CLAIM_PAID"),
        ("a;b", 1, "1.00", None),
    ]
    assert project.sql("SELECT count(kind) FROM span.money") == [(1,)]


def test_as_csv_they_paste_into_the_users_own_file(project):
    assert project.crisp("rules", "unmapped", "--format", "csv").out.splitlines() == [
        MAP.splitlines()[1],
        "CLAIM_PAID;MAP;;KIND;Claim Paid;nearest: CLAIM_PAID",
        ";MAP;;KIND;Premum;nearest: PREMIUM",
        ';MAP;;KIND;"a;b";',
    ]
    rows = project.crisp("rules", "unmapped", "--format", "csv", "--no-header").out
    project.write("rules_data/source_value_map.csv", MAP + rows)
    assert "core_code must not be blank" in project.crisp("rules", "check", status=2).err
    project.write("rules_data/source_value_map.csv", MAP + rows.replace("\n;", "\nFEE;"))
    project.crisp("rules", "check")


def test_a_native_of_an_earlier_version_is_listed_and_one_like_a_formula_pastes(tmp_path):
    project = Project(tmp_path).rules(MODEL, {"f": FEED}, source_value_map=MAP)
    project.land("f/2025-01-31.csv", csv("1,@q,1", header="id,kind,amount"))
    project.land("f/2025-02-28.csv", csv("1,prem,1", header="id,kind,amount"))
    project.load()
    assert [(r["native"], r["rows"], r["earlier_rows"]) for r in project.json("rules", "unmapped")] == [("@q", 0, 1)]
    row = project.crisp("rules", "unmapped", "--format", "csv", "--no-header").out
    project.write("rules_data/source_value_map.csv", f"{MAP}FEE{row}")
    project.crisp("rules", "release", "--yes", "--reason", "a map")
    assert project.rows("money", "kind", "--system-at", "2025-02-01") == [("FEE",)]

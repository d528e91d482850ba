"""Review, decisions, explanations and the checks."""

import dagster as dg
import pytest

from crisp_assets.audit.status import source_checks
from crisp_assets.defs.checks import results
from crisp_assets.warehouse.database import open_warehouse

FILE = "rules_data/identity_decision.csv"


def checks(project):
    with open_warehouse(project.home) as warehouse:
        found = results("identity", source_checks(warehouse.programme), warehouse, "SRC")
    return {result.check_name: result for result in found}


def test_the_review_sheet_with_decisions_filled_in_is_the_decision_file(companies):
    companies.load(**{"-a": "Orwin Optics", "007": "Orwin Fine Optics", "c": "Tamsin Ltd", "d": "Tamsin GmbH"})
    companies.load(e="Pemberly Foods", f="Pemberly Frozen Foods")
    header, *rows = companies.project.crisp("identity", "review", "--format", "csv").out.splitlines()
    assert "name: Orwin Optics,name: Orwin Fine Optics,name more words +" in rows[0]
    filled = [rows[0].replace(",,", ",Same,", 1), rows[1].replace(",,", ",different,", 1), rows[2]]
    companies.project.write(FILE, "\n".join([header, *filled]))
    assert companies.linked() == []
    assert companies.release() == ["-a 007"]
    assert companies.doubtful() == ["e f"]


def test_decisions_beat_scores_and_identifiers_until_they_are_withdrawn(companies):
    found = companies.load(a="Orwin Optics||R1", b="Orwin Optics||R1", c="Tamsin||R2", d="Pemberly||R3")
    assert found == ["a b"]
    assert companies.decide("a different b", "c same d").release() == ["c d"]
    assert "identity_decision.csv:2 says that SRC:a and SRC:b are different" in companies.explain("b", "a")
    assert "SRC:c is linked to SRC:d by identity_decision.csv:3" in companies.explain("c", "d")
    assert companies.decide().release() == ["a b"]


def test_a_later_party_does_not_bridge_two_that_a_steward_has_parted(companies):
    companies.decide("a different b").load(a="Orwin Optics|1 Mill Lane", b="Orwin Optics|9 Quay Street")
    assert companies.load(c="Orwin Optics Ltd|9 Quay St") == ["b c"]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["a same b", "b different a"], "3: these parties are different here, but line 2 makes them the same"),
        (["b different d", "a same b", "b same c", "d same c"], "2: these parties are different here, but lines 4, 5"),
        (["a same a"], "2: both sides are one party"),
        (["a maybe b"], "2: decision: 'maybe' is not allowed"),
        (["1.23E+11 same b"], "2: left_key: '1.23E+11' is a number that a spreadsheet has rounded"),
    ],
)
def test_faulty_and_contradictory_decisions_are_refused_by_line(companies, rows, expected):
    refusal = companies.decide(*rows).project.crisp("rules", "check", status=2)
    assert f"identity_decision.csv:{expected}" in refusal.err


def test_a_decision_names_a_key_of_several_columns_as_the_review_does(companies):
    companies.project.edit("model.yaml", "key: [id]", "key: [id, street]")
    companies.load(a='Orwin Optics|Zoë "1"', b="Orwin Fine Optics|2")
    sheet = companies.project.crisp("identity", "review", "--format", "csv").out
    companies.project.write(FILE, sheet.replace('",,', '",same,'))
    assert companies.release() == ["a b"]


def test_a_decision_on_an_unknown_party_warns_until_the_party_arrives(companies):
    companies.decide("a same b").load(a="Orwin Optics")
    assert "identity_decision.csv:2 names a party" in checks(companies.project)["decisions_apply"].description
    assert companies.load(b="Tamsin") == ["a b"]
    assert checks(companies.project)["decisions_apply"].passed


def test_a_plan_counts_the_parties_that_move_and_names_a_key_that_lost_its_zeros(companies):
    companies.load(**{"a": "Orwin Optics", "b": "Tamsin", "007": "Pemberly"})
    plan = companies.decide("a same b", "7 same a").project.crisp("rules", "plan").out
    assert "Parties that get a new identity_id: 1\n" in plan
    assert "identity_decision.csv:3 names a party that its source has never had" in plan
    assert companies.linked() == []


def test_a_large_cluster_warns_by_its_id_and_shows_no_values(companies):
    companies.load(**{f"p{n}": "Orwin Optics" for n in range(50)})
    assert checks(companies.project)["clusters_plausible"].passed
    companies.load(last="Orwin Optics")
    result = checks(companies.project)["clusters_plausible"]
    assert (result.passed, result.severity) == (False, dg.AssetCheckSeverity.WARN)
    assert "party identity 1 has 51 parties" in result.description
    assert "orwin" not in repr(result).lower()
    companies.project.edit("identity.yaml", "{'entity'", "{max_cluster: 60, 'entity'")
    companies.release()
    assert checks(companies.project)["clusters_plausible"].passed


def test_explain_follows_a_chain_of_links(companies):
    companies.load(a="Old Name||R1", b="Orwin Optics||R1", c="Orwin Optics Ltd")
    lines = companies.explain("src:a", "c").splitlines()
    assert lines[0] == "SRC:a and SRC:c are one."
    assert lines[3] == "SRC:a is linked to SRC:b by an equal identifier."
    assert lines[4].startswith("SRC:b is linked to SRC:c by a score of +")
    assert "There is no party 'z'" in companies.project.crisp("identity", "explain", "party", "a", "z", status=2).err


def test_a_retired_id_resolves_through_later_merges_and_a_split_is_recorded(companies):
    companies.load(a="Orwin Optics", b="Tamsin Tyres", c="Pemberly Foods")
    companies.load(c="Tamsin Tyres")
    companies.load(a="Tamsin Tyres")
    current = "SELECT identity_id, current_id FROM sp_core_identity.current_id ORDER BY 1"
    assert companies.project.sql(current) == [(1, 1), (2, 1), (3, 1)]
    assert companies.explain("--id", "3").startswith("Identity 3 is retired. It is now identity 1.")
    companies.load(b="Quantock Mills")
    assert companies.project.sql("SELECT from_id, to_id FROM sp_core_identity.split") == [(1, 4)]


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE sp_core_identity.membership SET identity_id = 9 WHERE party_key = 'a'",
        "UPDATE sp_core_identity.membership SET warehouse_to = NULL",
        "DELETE FROM sp_core_identity.merge",
        "DELETE FROM sp_core_identity.run",
    ],
)
def test_verify_finds_an_edit_to_the_history_of_ids(book, edit):
    parties = book({}, ["reg"])
    parties.load(a="R1", b="R2")
    parties.load(b="R1")
    parties.project.crisp("verify")
    parties.project.sql(edit)
    assert "not as it wrote them" in parties.project.crisp("verify", status=1).text

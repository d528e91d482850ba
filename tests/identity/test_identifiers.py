from collections import defaultdict

import pytest

from crisp_assets.identity.clustering import MOST_SHARING

MODEL = "entities: {firm: {key: [id], columns: {id: text, kind: text, reg: text, tax: text}}}"
FEED = """
tables:
  firm:
    files: firm_*.csv
    extract: upsert
    key: [id]
    deleted: kind = 'gone'
    conform: [{entity: firm, columns: {id: id, kind: kind, reg: reg, tax: tax}}]
"""


class Firms:
    """Two source systems whose parties are given as `id="reg,tax"`."""

    def __init__(self, project):
        self.project, self.day = project, 0
        project.rules(MODEL, {"one": FEED, "two": FEED}, sources={"one": "ONE", "two": "TWO"})
        project.write("rules_data/identity.yaml", "[{entity: firm, where: kind = 'org', identifiers: [reg, tax]}]")

    def land(self, feed="one", kind="org", **parties):
        self.day += 1
        rows = "".join(f"{name},{kind},{values}\n" for name, values in parties.items())
        self.project.land(f"{feed}/firm_2025-01-{self.day:02}.csv", f"id,kind,reg,tax\n{rows}")
        return self

    def load(self, **parties):
        if parties:
            self.land(**parties)
        self.project.load()
        return self.ids()

    def ids(self, *options):
        return dict(self.project.rows("firm", "id identity_id", *options))


def linked(ids):
    assert None not in ids.values()
    groups = defaultdict(list)
    for name, identity in sorted(ids.items()):
        groups[identity].append(name)
    return sorted(" ".join(names) for names in groups.values() if len(names) > 1)


@pytest.fixture
def firms(project):
    return Firms(project)


def test_equal_identifiers_match_within_and_across_sources_however_they_are_typed(firms):
    firms.land(a="SC 123-456,", b="sc123456,", other="SC123457,", crossed=",SC123456")
    firms.land("two", c="SC123456,").land("two", kind="person", outside_where="SC123456,")
    assert linked(firms.load()) == ["a b c"]


def test_one_key_in_two_sources_is_two_parties(firms):
    firms.land(a="R1,").land("two", a="R2,").load()
    assert len(set(firms.project.rows("firm", "identity_id"))) == 2


def test_placeholders_are_neither_evidence_nor_a_conflict(firms):
    placeholders = ["", "N/A", "n.a.", "000000", "99999999", "-", "Unknown", "TBC", "XXXX"]
    parties = {f"p{n}{twin}": f"{value}," for n, value in enumerate(placeholders) for twin in "ab"}
    assert linked(firms.load(**parties, a="N/A,T1", b="R1,T1")) == ["a b"]


def test_a_value_that_very_many_parties_share_is_no_evidence(firms):
    assert linked(firms.load(**{f"p{n}": "R1," for n in range(MOST_SHARING + 1)})) == []


def test_matches_chain_through_different_identifiers(firms):
    assert linked(firms.load(a="R1,", b="R1,T1", c=",T1")) == ["a b c"]


def test_conflicting_identifiers_forbid_a_match_even_through_a_chain(firms):
    ids = firms.load(a="R1,T1", b="R1,T2", c="R2,", d="R2,T3", e="R3,T3", f="R3,", g="R4,T4", h="R4,", i="R4,T5")
    assert linked(ids) == ["c d", "e f"]


def test_parties_that_agree_on_everything_match_though_a_third_conflicts(firms):
    assert linked(firms.load(a="R1,T1", b="R1,T1", c="R1,T2", d="R2,T3", e="R2,T3", f="R3,T3")) == ["a b", "d e"]


def test_parties_that_agree_on_everything_match_though_each_identifier_is_contested(firms):
    assert linked(firms.load(a="R1,T1", b="R1,T1", c="R1,T2", d="R2,T1")) == ["a b"]


def test_ids_hold_still_when_parties_are_added(firms):
    before = firms.load(m="R1,", n="R2,")
    after = firms.load(a="R2,", b="R3,")
    assert after == before | {"a": before["n"], "b": after["b"]}
    assert after["b"] not in before.values()


def test_the_oldest_id_survives_a_merge_and_earlier_warehouse_times_keep_their_answer(firms):
    firms.load(z="R1,")
    before = firms.load(a=",T1", b=",T1")
    firms.project.crisp("mark", "apart")
    stored = firms.project.sql("FROM sp_core_conform.firm ORDER BY assertion_id")
    assert firms.load(bridge="R1,T1") == dict.fromkeys(["a", "b", "bridge", "z"], before["z"])
    assert firms.ids("--warehouse-at", "apart") == before
    assert firms.project.sql("SELECT retired_id, surviving_id FROM sp_core_identity.merge") == [
        (before["a"], before["z"])
    ]
    assert firms.project.sql("FROM sp_core_conform.firm WHERE id <> 'bridge' ORDER BY assertion_id") == stored


def test_the_largest_part_keeps_the_id_in_a_split_and_no_id_is_used_again(firms):
    first = firms.load(a="R1,", b="R1,", c="R2,")
    merged = firms.load(c="R1,")
    firms.project.crisp("mark", "merged")
    split = firms.load(a="R9,")
    assert split["b"] == split["c"] == first["a"]
    assert split["a"] not in first.values()
    assert firms.ids("--warehouse-at", "merged") == merged


def test_a_retired_party_loses_its_links_and_the_party_that_remains_keeps_the_id(firms):
    before = firms.load(a="R1,", b="R1,", c="R2,", d="R2,T1", e=",T1")
    after = firms.load(kind="gone", a=",", d=",")
    assert after["b"] == before["b"]
    assert linked(after) == []

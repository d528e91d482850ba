"""Enough generated parties to train on."""

import json
import random
import subprocess
import sys

import duckdb
import pytest

from crisp_assets.identity.ceilings import FEW_HOUSEHOLDS
from crisp_assets.identity.clustering import _connected
from crisp_assets.identity.membership import rescore_people
from crisp_assets.warehouse.database import open_warehouse
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import inline_table
from tests.harness import Project
from tests.identity.generated import FIRM, PERSON, firms, people
from tests.identity.labelled import labelled, land, resolved, scores

WEIGHTS = "SELECT version, weights FROM sp_core_identity.weights ORDER BY version"
IDS = "SELECT id, identity_id FROM span.party"


def assert_accuracy(project, query):
    """No pair is merged falsely, and true pairs are merged, or in review if the given name or date is ambiguous."""
    assert scores(labelled(project, query))[0] == 1
    ids = dict(project.sql(IDS))
    pairs = duckdb.sql(f"""
        SELECT copy.id::VARCHAR, label::VARCHAR, copy.given = original.given AND copy.born NOTNULL
        FROM ({query}) AS copy JOIN ({query}) AS original USING (label) WHERE copy.id <> label AND original.id = label
    """).fetchall()
    review_pairs = [{ids[row["left_key"]], ids[row["right_key"]]} for row in project.json("identity", "review")]
    merged = [ids[key] == ids[label] for key, label, is_unambiguous in pairs if is_unambiguous]
    found = [ids[key] == ids[label] or {ids[key], ids[label]} in review_pairs for key, label, _ in pairs]
    assert sum(merged) > 0.97 * len(merged)
    assert sum(found) > 0.97 * len(found)


@pytest.fixture
def trained(project):
    resolved(project, people(1000), PERSON)
    return project


def test_a_day_compares_only_what_changed_and_moves_no_id_and_no_weight(trained):
    weights, ids = trained.sql(WEIGHTS), set(trained.sql(IDS))
    land(trained, f"SELECT * EXCLUDE (label) FROM ({people(1050)}) WHERE id >= 1000", day=2)
    trained.load()
    first, second = trained.sql("SELECT pairs_compared FROM sp_core_identity.run ORDER BY warehouse_time")
    assert 0 < second[0] < first[0] / 5
    assert ids <= set(trained.sql(IDS))
    assert [version for version, _ in weights] == [1]
    assert trained.sql(WEIGHTS) == weights
    assert_accuracy(trained, people(1050))
    assert trained.sql("FROM duckdb_tables() WHERE table_name ILIKE '%splink%' OR temporary") == []


def test_training_again_is_asked_for_and_gives_the_same_weights_from_the_same_parties(trained):
    (_, weights), ids = trained.sql(WEIGHTS)[0], set(trained.sql(IDS))
    assert "would change identity_id: 0" in trained.crisp("identity", "train", "--dry-run").out
    assert len(trained.sql(WEIGHTS)) == 1
    assert "party, rule 1: weights version 2" in trained.crisp("identity", "train").out
    assert trained.sql(WEIGHTS)[1] == (2, weights.replace('"version": 1', '"version": 2'))
    assert set(trained.sql(IDS)) == ids


def test_a_few_parties_keep_the_built_in_weights(people):
    people.load(a="Ann|Lee|1970-02-03", b="Ann|Lee|1970-02-03")
    assert "keeps the built-in weights" in people.project.crisp("identity", "train").out
    assert (people.project.sql(WEIGHTS), people.linked()) == ([], ["a b"])


def test_a_book_of_households_merges_nobody_and_is_not_trained_on_until_second_records_come(project):
    found = resolved(project, f"FROM ({people(2000)}) WHERE id = label", PERSON)
    assert len({identity for _, identity in found}) == len(found)
    assert project.sql(WEIGHTS) == []
    land(project, f"SELECT * EXCLUDE (label) FROM ({people(2000)}) WHERE id <> label", day=2)
    project.load()
    assert len(project.sql(WEIGHTS)) == 1
    assert_accuracy(project, people(2000))


@pytest.mark.parametrize(("sisters", "merged"), [(0, True), (60, False)])
def test_a_word_is_taken_as_left_out_at_one_address_unless_sister_companies_are_common(project, sisters, merged):
    def renamed(first_id, label, word, count):
        return f"""(
            SELECT id + {first_id}, {label}, regexp_replace(name, {r"' \w+ Ltd'"}, '{word} Ltd'), street, postcode
            FROM ({firms(1500)}) WHERE id = label ORDER BY id LIMIT {count} OFFSET {first_id // 100}
        )"""

    parts = [firms(1500), renamed(10_000, "label", "", 40), renamed(20_000, "-id", " Holdings", sisters)]
    precision, _, _ = scores(resolved(project, " UNION ALL ".join(parts), FIRM))
    shortened = project.sql("""
        SELECT count(*) FROM span.party AS short JOIN span.party AS whole USING (identity_id)
        WHERE short.id::INT = whole.id::INT + 10000
    """)
    assert (precision, shortened) == (1, [(40 * merged,)])


def load_with_training(project, records, compare):
    """Loads `records`, each `id|given|family|born|code|email` with generated people among whom none are relatives."""
    values = ", ".join(str(tuple(record.split("|"))) for record in records)
    query = f"""
        SELECT * REPLACE (id::VARCHAR AS id) FROM ({people(1000)}) WHERE label % 5 <> 2 UNION ALL BY NAME
        SELECT *, '1 ' || family || ' Road' AS street, upper(family) AS postcode
        FROM (VALUES {values}) AS records(id, given, family, born, code, email)
    """
    resolved(project, query, compare)
    ((_, weights),) = project.sql(WEIGHTS)
    assert json.loads(weights)["household_odds"] >= FEW_HOUSEHOLDS
    assert json.loads(weights)["few_namesakes"]
    return dict(project.sql(IDS))


def test_training_does_not_merge_twins_or_a_parent_and_child(project):
    records = [
        "a1|Jayden|Marlowe|2002-05-13||", "a2|Kayden|Marlowe|2002-05-13||",
        "b1|Daniel|Pell|2002-07-14||", "b2|Danielle|Pell|2002-07-14||", "b3|D|Pell|2002-07-14||",
        "c1|Mia|Quill|2003-06-15||", "c2|Mya|Quill|2003-06-15||",
        "d1|Tim|Brack|1994-02-16||", "d2|Tom|Brack|1994-02-16||",
        "e1|John|Okafor|1950-06-12||", "e2|John|Okafor|||",
        "f1|Ned|Vole|1950-06-14||", "f2|Ned|Vole|1980-06-14||",
    ]  # fmt: skip
    ids = load_with_training(project, records, PERSON)
    review_pairs = {(row["left_key"], row["right_key"]) for row in project.json("identity", "review")}
    for group in "abcdef":
        assert ids[f"{group}1"] != ids[f"{group}2"]
        assert (f"{group}1", f"{group}2") in review_pairs


def test_a_code_or_email_with_both_given_names_merges_them_after_training(project):
    records = [
        "a1|Jayden|Marlowe|2002-05-13|L480211|", "a2|Jaydne|Marlowe|2002-05-13|L480211|",
        "a3|Jayden|Marlowe|2002-05-13||",
        "b1|Maria|Pell|2002-07-14||mp@example.com", "b2|Mraia|Pell|2002-07-14||mp@example.com",
        "b3|Maria|Pell|2002-07-14||",
        "c1|Mia|Quill|2003-06-15|M302846|", "c2|Mya|Quill|2003-06-15|M302847|",
    ]  # fmt: skip
    ids = load_with_training(project, records, PERSON | {"code": "code", "email": "email"})
    assert ids["a1"] == ids["a2"] == ids["a3"]
    assert ids["b1"] == ids["b2"] == ids["b3"]
    assert ids["c1"] != ids["c2"]


def test_rescoring_replaces_stored_scores_and_keeps_past_ids(people):
    rest = "|Marlowe|2002-05-12|10 High Street|AB1 2CD"
    people.load(a="Jayden" + rest, b="Kayden" + rest)
    people.project.sql("UPDATE sp_core_identity.pair SET score = 9.5, apart = false")  # as an earlier version had it
    assert people.load(c="Ann|Lee") == ["a b"]
    people.project.crisp("mark", "before")
    with open_warehouse(people.project.home) as warehouse:
        assert rescore_people(warehouse) == 1
    assert (people.linked(), people.doubtful()) == ([], ["a b"])
    past_ids = dict(people.project.rows("party", "id identity_id", "--warehouse-at", "before"))
    assert past_ids["a"] == past_ids["b"]
    people.project.crisp("verify")


@pytest.mark.slow
def test_a_daily_run_does_not_import_splink(trained):
    land(trained, f"SELECT * EXCLUDE (label) FROM ({people(1010)}) WHERE id >= 1000", day=2)
    script = f"import sys, {Project.__module__} as h; h.Project(sys.argv[1]).load(); print('splink' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, trained.root], text=True) == "False\n"
    assert len(trained.sql(IDS)) == 1010


def test_connected_groups_agree_with_a_plain_reference():
    chance = random.Random(1)
    chain = chance.sample(range(1000, 1200), 200)
    edges = [chance.sample(range(400), 2) for _ in range(200)] + [chain[n : n + 2] for n in range(199)]
    groups = {party: {party} for edge in edges for party in edge}
    for one, other in edges:
        union = groups[one] | groups[other]
        groups |= dict.fromkeys(union, union)
    engine = Engine()
    listed = inline_table({"one": "BIGINT", "other": "BIGINT"}, ((max(edge), min(edge)) for edge in edges))
    found = engine.rows(t"FROM {_connected(engine, t'FROM {listed}')}")
    assert dict(found) == {party: min(group) for party, group in groups.items()}

import pickle
import re
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from crisp_assets.errors import UsageError
from crisp_assets.programme.load import load_programme
from crisp_assets.programme.problems import InvalidRules

FILES = [
    "model.yaml",
    "identity.yaml",
    "feeds/pas_uk.yaml",
    "marts/gwp.sql",
    "apply_order.csv",
    "source_value_map.csv",
    "lifecycle_rule.csv",
    "grain_expansion.csv",
    "integrity_check.csv",
]


def test_the_example_loads(rules):
    programme = rules.load()
    assert programme.source_of == {"pas_uk": "PRIMARY_PAS", "claims_feed": "CLAIMS_PAS"}
    assert programme.zone_of == {"pas_uk": "Europe/London", "claims_feed": "UTC"}
    assert [p.apply_sequence for p in programme.passes] == [10, 20, 30, 40, 50]
    assert {name: str(kind) for name, kind in programme.feeds["pas_uk"].tables["policy"].columns.items()} == {
        "policy_no": "text",
        "inception": "date",
        "expiry": "date",
        "limit": "decimal(18,2)",
        "premium": "decimal(18,2)",
        "insured_dob": "date",
        "customer_no": "text",
        "broker_no": "text",
        "broker_role": "text",
    }
    assert str(programme.entities["money_movement"].columns["signed_amount"].type) == "decimal(18,2)"
    assert [programme.entities[e].immutability for e in ("party", "money_movement")] == [
        "interval_close",
        "strict_tombstone",
    ]


def test_every_problem_is_listed_at_once_by_file_and_line(rules):
    rules.edit("model.yaml", "month: date", "month: daet")
    rules.edit("feeds/pas_uk.yaml", "birth_date: dob", "birthdate: dob")
    rules.edit("source_value_map.csv", "UK,GB", "UK,GBB")
    rules.edit("marts/gwp.sql", "span.money_movement", "sp_core_conform.money_movement")
    with pytest.raises(UsageError) as raised:
        rules.load()
    assert str(raised.value).splitlines() == [
        "rules_data has 4 problems:",
        "feeds/pas_uk.yaml:16: 'birthdate' is not a column of party. Did you mean 'birth_date'?",
        "marts/gwp.sql:3: a mart reads only Span and other marts, not 'sp_core_conform.money_movement'. "
        "Did you mean 'span.money_movement'?",
        "model.yaml:32: month: 'daet' is not a type. Did you mean 'date'?",
        "source_value_map.csv:13: 'GBB' is not in the catalogue of COUNTRY. Did you mean 'GB'?",
    ]
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_a_small_programme_needs_four_files_and_no_sql_parser_or_database(tmp_path):
    (tmp_path / "feeds").mkdir()
    for name, text in {
        "model.yml": "entities: {claim: {key: id, columns: {id: text}}}",
        "feeds/tpa.yml": "tables: {claim: {files: '*.csv', extract: append, conform: [{entity: claim, columns: {id: Claim No}}]}}",  # noqa: E501
        "apply_order.csv": "apply_sequence,pass_name,spec_kind\n1,canon,FEED_TO_CANON",
        "source_value_map.csv": "row_kind,spec_type,native_value,core_code\n"
        "CATALOGUE,source_system,,TPA\nMAP,source_system,tpa,TPA\n"
        "CATALOGUE,source_temporal_timezone,,UTC\nMAP,source_temporal_timezone,tpa,UTC",
    }.items():
        (tmp_path / name).write_text(text)
    script = (
        "import sys, pathlib; from crisp_assets.programme.load import load_programme;"
        "print(*load_programme(pathlib.Path(sys.argv[1])).tables()[0].columns, *{'sqlglot', 'duckdb'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "claim_no\n"


def test_a_missing_folder_is_a_usage_error(tmp_path):
    with pytest.raises(UsageError, match="crisp init"):
        load_programme(tmp_path / "rules_data")


def test_a_missing_model_is_reported_once(rules):
    assert rules.remove("model.yaml").problem().startswith("model.yaml:1: the file is missing")


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("lifecycle_rules.csv", "lifecycle_rule.csv"),
        ("Lifecycle Rule.csv", "lifecycle_rule.csv"),
        ("conform_rule_lifecycle_rule.csv", "lifecycle_rule.csv"),
        ("lifecycle_rule.xlsx", "lifecycle_rule.csv"),
        ("lifecycle_rule.csv.txt", "lifecycle_rule.csv"),
        ("feeds/other.yaml.txt", "other.yaml"),
        ("marts/loss.SQL", "loss.sql"),
    ],
)
def test_a_misnamed_file_is_reported(rules, name, meant):
    problem = rules.remove("lifecycle_rule.csv").write(name, "x").problem()
    assert problem.startswith(f"{name}:1:")
    assert f"Did you mean '{meant}'?" in problem


def test_notes_lock_files_and_a_workbook_beside_its_csv_are_left_alone(rules):
    for name in ("README.md", "~$lifecycle_rule.csv", "lifecycle_rule.xlsx", "feeds/.DS_Store", "marts/gwp.sql.bak"):
        rules.write(name, "x")
    assert len(rules.load().decisions) == 7


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("content", [b"PK\x03\x04\x14\x00", bytes(range(128))])
def test_a_file_that_is_not_text_is_one_problem(rules, file, content):
    assert rules.write(file, content).problem().startswith(f"{file}:1:")


PIECES = [
    *"\n\t ,;:-[]{}()\"'*&!#%|=.0\x00\ufeff\u2028",
    "null",
    "- ",
    ": ",
    "<<",
    "now()",
    "1e999",
    "9" * 50,
    "select ",
]


@settings(max_examples=150, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(FILES), st.data())
def test_damage_gives_a_programme_or_problems_and_never_a_traceback(rules, file, data):
    original = rules.read(file)
    words = re.findall(r"\w+|\s+|.", original)
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, len(words)))
        words[at : at + data.draw(st.integers(0, 4))] = [data.draw(st.sampled_from(PIECES + words))]
    try:
        with suppress(InvalidRules):
            assert rules.write(file, "".join(words)).load().passes[0].spec_kind == "FEED_TO_CANON"
    finally:
        rules.write(file, original)

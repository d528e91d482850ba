import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from crisp_assets.programme.schemas import json_schemas

PUBLISHED = Path(__file__).parents[2] / "docs" / "schemas"


def errors(name, text):
    schema = json_schemas()[name]
    Draft202012Validator.check_schema(schema)
    return [error.message for error in Draft202012Validator(schema).iter_errors(yaml.safe_load(text))]


def test_the_published_schemas_are_current():
    published = {path.stem: json.loads(path.read_text()) for path in PUBLISHED.glob("*.json")}
    assert published == json_schemas(), "run: python -m crisp_assets.programme.schemas docs/schemas"


@pytest.mark.parametrize(
    ("name", "file", "old", "new"),
    [
        ("model", "model.yaml", "month: date", "month: daet"),
        ("model", "model.yaml", "key: [party_id]", "key: [party_id]\n    name: party"),
        ("feed", "feeds/pas_uk.yaml", "extract: upsert", "extract: merge"),
        ("feed", "feeds/claims_feed.yaml", "key: [id]", "columns: {}"),
        ("identity", "identity.yaml", "organisation_name", "company"),
    ],
)
def test_a_schema_accepts_the_example_and_catches_a_slip_in_it(rules, name, file, old, new):
    assert errors(name, rules.read(file)) == []
    assert len(errors(name, rules.edit(file, old, new).read(file))) == 1

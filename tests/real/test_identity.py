"""Default settings on labelled sets. The labels only score the result; `pytest -s` prints the scores."""

import os
from collections import Counter
from pathlib import Path

import pytest

from tests.identity.labelled import resolved, scores

REAL = Path(os.environ.get("CRISP_REAL_DATA", ""))
pytestmark = pytest.mark.skipif(
    not (REAL / "er_org_patstat.csv").exists(), reason="CRISP_REAL_DATA does not have these files"
)

NAME = {"name": "organisation_name"}
FEBRL = {
    "given_name": "given_name",
    "surname": "family_name",
    **dict.fromkeys(("street_number", "address_1", "address_2", "suburb"), "address"),
    "postcode": "postcode",
    "state": "code",
    "date_of_birth": "date",
    "soc_sec_id": "code",
}


def measured(project, file, columns, compare):
    rows = f"SELECT {columns} FROM read_csv('{REAL / file}', all_varchar = true, normalize_names = true)"
    parties = resolved(project, rows, compare)
    print(file, "precision {:.3f}, recall {:.3f}, F1 {:.3f}".format(*scores(parties)))
    return parties


def test_generated_people_are_matched(project):
    columns = "rec_id AS id, split_part(rec_id, '-', 2) AS label, *"
    precision, _, f1 = scores(measured(project, "er_person_febrl3.csv", columns, FEBRL))
    assert precision >= 0.999
    assert f1 >= 0.97


def test_people_with_no_address_are_matched(project):
    compare = {"first_name": "given_name", "surname": "family_name", "dob": "date", "city": "text", "email": "email"}
    parties = measured(project, "er_person_fake_1000.csv", "unique_id AS id, _cluster AS label, *", compare)
    precision, _, f1 = scores(parties)
    assert precision >= 0.999
    assert f1 >= 0.84


def test_patent_applicants_are_matched_on_the_name_alone(project):
    columns = "person_id AS id, leuven_id AS label, person_name AS name"
    precision, _, f1 = scores(measured(project, "er_org_patstat.csv", columns, NAME))
    assert precision >= 0.95
    assert f1 >= 0.88


def test_insurers_with_like_names_do_not_collapse(project):
    parties = measured(project, "er_org_insurers_naic.csv", "record_id AS id, naic AS label, _name AS name", NAME)
    assert max(Counter(identity for _, identity in parties).values()) == 2
    codes = Counter(identity for _, identity in set(parties))
    assert sum(count > 1 for count in codes.values()) <= 5

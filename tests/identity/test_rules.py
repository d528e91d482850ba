"""Several rules for one entity, and `cluster_eligibility`."""

import pytest

MAP = "source_value_map.csv"
RULES = """
    - {entity: party, where: party_kind = 'ORGANISATION', identifiers: registration_no,
       compare: {name: organisation_name}}
    - {entity: party, where: party_kind = 'PERSON', compare: {name: person_name, birth_date: date}}
"""
CUSTOMERS = """
    Customer No,Kind,Name,DOB,Company No,Country
    C1,P,Ann Thackeray,03/04/1980,,UK
    C2,P,"Thackeray, Ann",03/04/1980,,UK
    B1,C,Example Broking Ltd,,00123456,UK
    B2,C,Example Broking,,,UK
    B3,C,Ann Thackeray,03/04/1980,,UK
"""


@pytest.fixture
def mixed(project):
    project.example().write("rules_data/identity.yaml", RULES)
    project.land("pas_uk/customer_2025-01-31.csv", CUSTOMERS)
    project.land("claims_feed/company_2025-01-31.csv", "id,company,reg,country\n77,Renamed Ltd,00123456,UK\n")
    return project


def linked(project):
    groups = """
        SELECT string_agg(party_id, ' ' ORDER BY party_id) FROM span.party GROUP BY identity_id HAVING count(*) > 1
    """
    return sorted(group for (group,) in project.sql(groups))


def allow(project, *rows):
    path = project.home.rules_data / MAP
    rows = ("CATALOGUE,,,ELIGIBLE", "CATALOGUE,,,INELIGIBLE", *rows)
    lines = [f"{kind},cluster_eligibility,,{rest}" for kind, rest in (row.split(",", 1) for row in rows)]
    path.write_text(path.read_text() + "\n".join([*lines, ""]))


def test_people_and_organisations_of_one_entity_each_follow_their_rule(mixed):
    mixed.load()
    assert linked(mixed) == ["77 B1 B2", "C1 C2"]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["MAP,,p,INELIGIBLE"], ["77 B1 B2"]),
        (["MAP,,C,ELIGIBLE"], ["77 B1 B2"]),
        (["MAP,,pas_uk,INELIGIBLE"], ["77 B1"]),
        (["MAP,,P,INELIGIBLE", "MAP,PRIMARY_PAS,P,ELIGIBLE"], ["77 B1 B2", "C1 C2"]),
    ],
)
def test_eligibility_keeps_natives_out_of_name_matching_but_identifiers_still_count(mixed, rows, expected):
    mixed.load()
    allow(mixed, *rows)
    mixed.crisp("rules", "release", "--yes")
    assert linked(mixed) == expected


def test_an_eligibility_code_with_no_meaning_is_refused(mixed):
    allow(mixed, "CATALOGUE,,,SKIP")
    assert "'SKIP' is not a code of cluster_eligibility" in mixed.crisp("rules", "check", status=2).err


def test_a_plan_keeps_nothing_and_a_rollback_brings_the_links_back(mixed):
    mixed.load()
    state = "SELECT (FROM sp_core_identity.pair SELECT count(*)), list_sort(list(table_name)) FROM duckdb_tables()"
    before = mixed.sql(state)
    mixed.edit("identity.yaml", "name: person_name, birth_date: date", "name: person_name")
    mixed.crisp("rules", "plan")
    assert (mixed.sql(state), linked(mixed)) == (before, ["77 B1 B2", "C1 C2"])
    mixed.crisp("rules", "release", "--yes")
    assert linked(mixed) == ["77 B1 B2"]
    mixed.crisp("rules", "rollback", "--yes")
    assert linked(mixed) == ["77 B1 B2", "C1 C2"]

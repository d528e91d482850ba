import pytest

MAP = "source_value_map.csv"
UK_ZONE = "MAP,source_temporal_timezone,,,pas_uk,Europe/London\n"


@pytest.fixture
def wide(rules):
    return rules.widen(MAP, "scope_feed", "applies_from", "applies_until").add(MAP, "CATALOGUE,COUNTRY,,,,UA")


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("MAP,COUNTRY,PARTY_KIND,,x,GB", "name the vocabulary in exactly one"),
        ("MAP,COUNTY,,,x,GB", "Did you mean 'COUNTRY'?"),
        ("MAP,COUNTRY,,,x,gb", "'gb' is not in the catalogue of COUNTRY. Did you mean 'GB'?"),
        ("MAP,COUNTRY,,,,GB", "needs a native_value"),
        ("CATALOGUE,COUNTRY,,,France,FR", "Is this a MAP row?"),
        ("MAP,COUNTRY,,, uk ,UA", "'uk' maps to UA here and to GB on line 13"),
        ("MAP,COUNTRY,,,UK,UA,,2025-01-01", "maps to UA here and to GB on line 13"),
        ("MAP,COUNTRY,,PRIMARY,x,GB", "Did you mean 'PRIMARY_PAS'?"),
        ("MAP,COUNTRY,,,x,GB,pas_gb", "Did you mean 'pas_uk'?"),
        ("MAP,COUNTRY,,CLAIMS_PAS,x,GB,pas_uk", "belongs to PRIMARY_PAS"),
        ("MAP,COUNTRY,,,x,GB,,2025-02-01,2025-02-01", "applies_until must be after"),
        ("MAP,COUNTRY,,,x,GB,,03/04/2025", "applies_from: '03/04/2025' has two readings"),
        ("MAP,source_system,,,PAS_UK,CLAIMS_PAS", "maps to CLAIMS_PAS here and to PRIMARY_PAS"),
        ("MAP,source_system,,,claim_feed,CLAIMS_PAS", "Did you mean 'claims_feed'?"),
        ("MAP,source_system,,,pas_uk,PRIMARY_PAS,,2025-01-01", "holds for all time"),
        ("MAP,source_temporal_timezone,,,,UTC,pas_uk", "pas_uk is in UTC here and Europe/London on line 8"),
        ("CATALOGUE,source_temporal_timezone,,,,BST", "'BST' is not an IANA time zone"),
        ("CATALOGUE,source_system,,,,primary-pas", "already used"),
        ("CATALOGUE,source_system,,,,A/B", "may hold only"),
    ],
)
def test_a_faulty_row_is_refused(wide, row, expected):
    problem = wide.add(MAP, row).problem()
    assert problem.startswith(f"{MAP}:35:")
    assert expected in problem


def test_a_native_may_mean_another_code_in_another_scope_or_window(wide):
    wide.add(
        MAP,
        "MAP,COUNTRY,,CLAIMS_PAS,UK,UA",
        "MAP,COUNTRY,,,UK,GB,claims_feed,,2025-06-01",
        "MAP,COUNTRY,,,UK,UA,claims_feed,2025-06-01,31/12/9999",
    )
    *_, before, after = wide.load().vocabulary
    assert before.applies_until.isoformat() == after.applies_from.isoformat() == "2025-06-01T00:00:00+01:00"
    assert after.applies_until is None


@pytest.mark.parametrize(
    "row",
    [
        "MAP,source_temporal_timezone,,,PAS_UK,Europe/London",
        "MAP,source_temporal_timezone,,,PRIMARY_PAS,Europe/London",
        "MAP,source_temporal_timezone,,PRIMARY_PAS,,Europe/London",
        "MAP,source_temporal_timezone,,,,Europe/London,pas_uk",
        UK_ZONE + "MAP,source_temporal_timezone,,,PRIMARY_PAS,UTC",
    ],
)
def test_a_zone_is_given_for_the_feed_or_else_its_source(wide, row):
    assert wide.edit(MAP, UK_ZONE, "").add(MAP, row).load().zone_of["pas_uk"] == "Europe/London"


@pytest.mark.parametrize(
    ("row", "expected"), [(UK_ZONE, "time zone"), ("MAP,source_system,,,pas_uk,PRIMARY_PAS\n", "source system")]
)
def test_every_feed_needs_a_source_and_a_zone(rules, row, expected):
    assert rules.edit(MAP, row, "").problem().startswith(f"feeds/pas_uk.yaml:1: the feed has no {expected}")


def test_cluster_eligibility_is_a_vocabulary_and_a_repeated_code_counts_once(rules):
    rules.add(MAP, *["CATALOGUE,cluster_eligibility,,,,ELIGIBLE"] * 2, "MAP,cluster_eligibility,,,C,ELIGIBLE")
    assert rules.load().catalogue["cluster_eligibility"] == ["ELIGIBLE"]


def test_thousands_of_faulty_rows_are_all_listed(rules):
    rules.add(MAP, *(f"CATALOGUE,COUNTRY,,,,C{n}\nMAP,COUNTRY,,,n{n},X{n}" for n in range(3000)))
    assert len(rules.problems()) == 3000

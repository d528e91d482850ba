import pytest

from tests.harness import Project

MODEL = """
timezone: America/New_York
entities:
  item: {key: [id], columns: {id: text, colour: {vocabulary: COLOUR}, finish: {vocabulary: FINISH}}}
"""
FEED = """
tables:
  item:
    files: item_*.csv
    extract: upsert
    key: [id]
    system_time: at
    conform: [{entity: item, columns: {id: id, colour: colour, finish: finish}}]
"""
MAP = """
row_kind,spec_type,spec_entity,scope_source_system,scope_feed,native_value,core_code,applies_from,applies_until
CATALOGUE,source_system,,,,,ONE
CATALOGUE,source_system,,,,,TWO
MAP,source_system,,,,a,ONE
MAP,source_system,,,,b,ONE
MAP,source_system,,,,c,TWO
CATALOGUE,source_temporal_timezone,,,,,UTC
MAP,source_temporal_timezone,,,,ONE,UTC
MAP,source_temporal_timezone,,,,TWO,UTC
CATALOGUE,COLOUR,,,,,RED
CATALOGUE,COLOUR,,,,,ROSE
CATALOGUE,COLOUR,,,,,RUST
MAP,COLOUR,,,,R,RED
MAP,COLOUR,,ONE,,R,ROSE
MAP,COLOUR,,,a,R,RUST
MAP,COLOUR,,,,Écarlate vif,RED
MAP,COLOUR,,TWO,,theirs,RED
MAP,COLOUR,,,,07,RED
MAP,COLOUR,,,,X,RED,,2025-02-01
MAP,COLOUR,,,,X,ROSE,2025-02-01,2025-03-01
CATALOGUE,,FINISH,,,,ROUGH
MAP,,FINISH,,,R,ROUGH
"""
ROWS = """
id,colour,finish,at
a,R,R,2025-01-01 12:00
lower,r,,2025-01-01 12:00
padded,"  éCARLATE VIF\N{NO-BREAK SPACE}",,2025-01-01 12:00
inner,Écarlate  vif,,2025-01-01 12:00
foreign,theirs,,2025-01-01 12:00
zero,07,,2025-01-01 12:00
no_zero,7,,2025-01-01 12:00
blank,,,2025-01-01 12:00
before,X,,2025-02-01 04:59:59
at,X,,2025-02-01 05:00:00
after,X,,2025-03-01 05:00:00
twice,X,,2025-01-10 00:00
twice,X,R,2025-02-10 00:00
"""


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("map")).rules(MODEL, dict.fromkeys("abc", FEED), source_value_map=MAP)
    project.land("a/item_2025-04-01.csv", ROWS)
    for feed in "bc":
        project.land(f"{feed}/item_2025-04-01.csv", f"id,colour,finish,at\n{feed},R,,2025-01-01 12:00\n")
    project.load()
    return project


@pytest.fixture(scope="module")
def colour(loaded):
    return dict(loaded.rows("item", "id colour"))


def test_a_feed_is_mapped_to_its_source_system(loaded):
    assert loaded.rows("item", "id source_system", "--where", "length(id) = 1") == [
        ("a", "ONE"),
        ("b", "ONE"),
        ("c", "TWO"),
    ]


def test_a_row_for_the_feed_beats_one_for_the_source_system_which_beats_one_for_all(colour):
    assert [colour[feed] for feed in "abc"] == ["RUST", "ROSE", "RED"]


def test_a_row_for_another_source_system_does_not_apply(colour):
    assert colour["foreign"] is None


def test_one_native_has_a_code_in_each_vocabulary(loaded):
    assert loaded.rows("item", "colour finish", "--where", "id = 'a'") == [("RUST", "ROUGH")]


def test_natives_match_in_any_case_and_without_outer_spaces_and_in_no_other_way(colour):
    assert [colour[name] for name in ("lower", "padded", "zero")] == ["RUST", "RED", "RED"]
    assert [colour[name] for name in ("inner", "no_zero", "blank")] == [None, None, None]


def test_the_native_stays_on_the_row_as_it_came(loaded):
    assert loaded.rows("item", "colour_native", "--where", "id IN ('lower', 'padded')") == [
        ("r",),
        ("  éCARLATE VIF\N{NO-BREAK SPACE}",),
    ]


def test_a_window_is_half_open_and_turns_at_midnight_in_the_models_zone(colour):
    assert [colour[name] for name in ("before", "at", "after")] == ["RED", "ROSE", None]


def test_each_version_is_stamped_by_its_own_system_time(loaded, colour):
    assert loaded.rows("item", "colour", "--where", "id = 'twice'", "--system-at", "2025-02-05") == [("RED",)]
    assert colour["twice"] == "ROSE"

import pytest

from tests.harness import Project

MODEL = "entities: {event: {key: [id], columns: {id: text, happened: timestamp}}}"
FEED = """
tables:
  event:
    files: event_*.csv
    extract: snapshot
    key: [id]
    types: {happened: timestamp, day: date}
    conform: [{entity: event, valid_from: day, valid_through: day, columns: {id: id, happened: happened}}]
"""
MAP = """
row_kind,spec_type,native_value,core_code
CATALOGUE,source_system,,SRC
MAP,source_system,london,SRC
MAP,source_system,tokyo,SRC
CATALOGUE,source_temporal_timezone,,Europe/London
CATALOGUE,source_temporal_timezone,,Asia/Tokyo
MAP,source_temporal_timezone,SRC,Europe/London
MAP,source_temporal_timezone,tokyo,Asia/Tokyo
"""
LONDON = """
id,happened,day
winter,2025-01-15 12:00,
summer,2025-07-15 12:00,
repeated,2025-10-26 01:30,2025-10-26
skipped,2025-03-30 01:30,2025-03-30
offset,2025-07-15T12:00:00-04:00,
"""


def programme(project, vocabulary=MAP):
    project.rules(MODEL, {"london": FEED, "tokyo": FEED}, source_value_map=vocabulary)
    project.land("london/event_2025-11-01.csv", LONDON)
    project.land("tokyo/event_2025-11-01.csv", "id,happened,day\ntokyo,2025-07-15 12:00,2025-07-15\n")
    return project


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    project = programme(Project(tmp_path_factory.mktemp("zones")))
    project.load()
    return {row["id"]: row for row in project.json("query", "event")}


@pytest.mark.parametrize(
    ("event", "instant"),
    [
        ("winter", "2025-01-15T12:00:00Z"),
        ("summer", "2025-07-15T11:00:00Z"),
        ("repeated", "2025-10-26T00:30:00Z"),
        ("skipped", "2025-03-30T01:30:00Z"),
        ("offset", "2025-07-15T16:00:00Z"),
        ("tokyo", "2025-07-15T03:00:00Z"),
    ],
)
def test_a_time_is_lifted_by_its_feeds_zone_or_else_its_source_systems(events, event, instant):
    assert events[event]["happened"] == instant


def test_the_day_of_a_clock_change_is_23_or_25_hours_long(events):
    assert [(events[day]["valid_from"], events[day]["valid_to"]) for day in ("skipped", "repeated")] == [
        ("2025-03-30T00:00:00Z", "2025-03-30T23:00:00Z"),
        ("2025-10-25T23:00:00Z", "2025-10-27T00:00:00Z"),
    ]


def test_the_date_of_an_extract_is_midnight_in_its_feeds_zone(events):
    assert events["tokyo"]["system_from"] == "2025-10-31T15:00:00Z"
    assert events["winter"]["system_from"] == "2025-11-01T00:00:00Z"


def test_a_feed_with_no_zone_does_not_load(project):
    programme(project, MAP.replace("MAP,source_temporal_timezone,SRC,Europe/London\n", ""))
    error = project.crisp("run", status=2).err
    assert "london" in error
    assert "source_temporal_timezone" in error
    assert not project.home.database.exists()

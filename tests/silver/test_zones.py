from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb
import pytest

from crisp_assets.warehouse.sql import render
from crisp_assets.warehouse.zones import lift

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
STEP = timedelta(minutes=15)


def around_clock_changes(zone, year):
    noons = [datetime(year, 1, 1, 12) + timedelta(days=day) for day in range(365)]
    changed = [noon for noon in noons[1:] if zone.utcoffset(noon) != zone.utcoffset(noon - timedelta(days=1))]
    return noons[::30] + [noon + STEP * step for noon in changed for step in range(-200, 200)]


@pytest.mark.parametrize(
    "name",
    [
        "UTC",
        "Europe/London",
        "Europe/Dublin",
        "America/New_York",
        "America/Sao_Paulo",
        "America/Havana",
        "Australia/Lord_Howe",
        "Asia/Kolkata",
        "Pacific/Apia",
        "Antarctica/Troll",
    ],
)
def test_lifting_agrees_with_zoneinfo_whatever_the_sessions_zone(name):
    zone = ZoneInfo(name)
    times = [
        time for year in (1500, 1971, 1996, 2011, 2018, 2025, 2100, 9998) for time in around_clock_changes(zone, year)
    ]
    listed = ",".join(map(str, times))
    query = t"SELECT epoch_us({lift(t'CAST(x AS TIMESTAMP)', name)}) FROM unnest(string_split({listed}, ',')) AS _(x)"
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'America/Los_Angeles'").fetchall()
        lifted = [EPOCH + timedelta(microseconds=us) for (us,) in connection.execute(render(query)).fetchall()]
    # With fold=0, zoneinfo takes the earlier of a repeated time and moves a skipped one forward.
    assert lifted == [time.replace(tzinfo=zone).astimezone(UTC) for time in times]


@pytest.mark.parametrize("name", ["UTC", "Europe/London"])
@pytest.mark.parametrize("local", [None, "infinity", "-infinity"])
def test_an_open_end_stays_open(name, local):
    query = t"SELECT CAST({lift(t'CAST({local} AS TIMESTAMP)', name)} AS VARCHAR)"
    with duckdb.connect() as connection:
        assert connection.execute(render(query)).fetchall() == [(local,)]

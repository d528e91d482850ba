"""operations.yaml."""

from datetime import UTC, datetime

import pytest
import yaml
from jsonschema import Draft202012Validator

from crisp_assets.defs.factory import valid_operations
from crisp_assets.errors import UsageError
from crisp_assets.programme.operations import Period, read_operations
from crisp_assets.programme.schemas import json_schemas
from tests.harness import EXAMPLE
from tests.operations.small import small

MISTAKES = {
    "threads: 2\nshedules:\n  NORTH: 0 6 * * *": "operations.yaml:2: 'shedules' is not a setting",
    "schedules:\n  NORHT: 0 6 * * *": "operations.yaml:2: 'NORHT' is not a source system. Did you mean 'NORTH'?",
    "schedules:\n  NORTH: 6am": "operations.yaml:2: '6am' is not a cron schedule",
    "schedules:\n  NORTH: */5 * * * *": "operations.yaml:2: this is not valid YAML.*double quotes",
    "schedules:\n  NORTH:\n    cron: 0 6 * * *\n    timezone: Europe/Londn": ":4: .*Did you mean 'Europe/London'",
    "schedules:\n  NORTH:\n    timezone: UTC": "a schedule needs `cron`",
    "backfill: {cron: 0 6 * * *, timezone: BST}": "'BST' is not an IANA zone, such as Europe/London$",
    "alerts:\n  hooks: json://127.0.0.1/SECRET, json://127.0.0.1/b": "operations.yaml:2: hooks: it has several URLs",
    "backfill: 0 0 30 2 *": "is not a cron schedule",
    "watch_landing: [NORTH, WEST]": "'WEST' is not a source system",
    "late_after: {north: 26}": "'26' is not a length of time",
    "late_after: {north: 1 m}": "is not a length of time",
    "late_after: {north: 0 days}": "more than nothing",
    "late_after: {north.membr: 1 day}": "Did you mean 'north.member'",
    "keep_runs: 99999999999 days": "at most 100 years",
    "memory: 4": "'4' is not a size",
    "threads: 0": "threads must be greater than 0",
    "ui_url: crisp.example.com": "is not an address",
    "alerts: json://user:SECRET@127.0.0.1": "alerts must be `name: value` pairs",
    "alerts:\n  - json://user:SECRET@127.0.0.1": "alerts must be `name: value` pairs",
    "alerts:\n  hook: https://127.0.0.1/SECRET": "operations.yaml:2: hook: .*jsons://",
}


@pytest.mark.parametrize(("text", "message"), MISTAKES.items())
def test_a_mistake_is_reported_with_its_line_and_no_secret(project, text, message):
    with pytest.raises(UsageError, match=message) as raised:
        valid_operations(small(project, text).home, destinations=True)
    assert "SECRET" not in str(raised.value)


def test_a_mistake_stops_a_first_run_before_it_makes_anything(project):
    assert "operations.yaml has 1 problem" in small(project, "backfill: weekly").crisp("run", status=2).err
    assert not project.home.database.exists()


def test_a_misnamed_file_is_not_passed_over(project):
    (small(project).root / "operations.yaml").rename(project.root / "operation.yaml")
    assert "Did you mean 'operations.yaml'" in project.crisp("run", status=2).err


def test_it_may_name_a_source_that_the_next_release_will_have(project):
    small(project).load()
    project.edit("source_value_map.csv", "core_code\n", "core_code\nCATALOGUE,source_system,,WEST\n")
    project.write("operations.yaml", "schedules: {WEST: 0 6 * * *}")
    assert list(valid_operations(project.home).schedules) == ["WEST"]


@pytest.mark.parametrize(
    ("text", "meant"), [("true", True), ("No", False), ("NORTH", ["NORTH"]), ("[NORTH]", ["NORTH"])]
)
def test_watch_landing_is_a_switch_or_a_list(project, text, meant):
    assert read_operations(small(project, f"watch_landing: {text}").root).watch_landing == meant


@pytest.mark.parametrize(
    ("period", "start", "due"),
    [
        ("26h", "2025-01-03 06:00", "2025-01-04 08:00"),
        ("1.5 Weekdays", "2025-01-03 06:00", "2025-01-06 18:00"),  # from a Friday
        ("1 weekday", "2025-01-04 06:00", "2025-01-07 00:00"),
        ("1 weekday", "2025-03-28 06:00", "2025-03-31 05:00"),  # the clocks go forward
    ],
)
def test_a_period_of_weekdays_skips_the_weekend_of_the_feeds_zone(period, start, due):
    start, due = (datetime.fromisoformat(time).replace(tzinfo=UTC) for time in (start, due))
    assert Period.parse(period).after(start, "Europe/London") == due


def test_the_manuals_file_is_valid_for_the_example_and_for_an_editor(project):
    text = (EXAMPLE.parents[1] / "docs/operations.md").read_text().split("```yaml\n")[1].split("```")[0]
    project.example().write("operations.yaml", text)
    operations = valid_operations(project.home, destinations=True)
    assert operations.model_fields_set == type(operations).model_fields.keys()
    Draft202012Validator(json_schemas()["operations"]).validate(yaml.safe_load(text))

"""The right answers of the example programme, through the real commands, on each engine."""

from types import SimpleNamespace

import pytest

from tests.harness import Project


@pytest.fixture(scope="module")
def example(tmp_path_factory, engine):
    """Delivers and runs three times, and keeps what the commands gave after each."""
    project = Project(tmp_path_factory.mktemp("example"), engine).example()
    asked = {1: ("policy", "cover_month", "party_role", "party", "money_movement")}
    asked |= {2: ("cover_month", "money_movement", "gwp"), 3: ("policy",)}
    after = {}
    for number, names in asked.items():
        project.deliver(number)
        run = project.crisp("run", status=None)
        project.crisp("mark", f"d{number}")
        after[number] = SimpleNamespace(run=run, held=project.json("held"))
        vars(after[number]).update({name: project.json("query", name) for name in names})
        if number == 2:
            after[2].holds = project.json("held", "--all")
            after[2].gwp_on_1_february = project.rows("gwp", "gwp", "--system-at", "2025-02-01")
            after[2].gwp_at_d1 = project.rows("gwp", "gwp", "--warehouse-at", "d1")
    return SimpleNamespace(project=project, after=after)


def pick(rows, columns):
    return [tuple(row[column] for column in columns.split()) for row in rows]


def test_a_policy_whose_birthday_disagrees_is_held_and_reaches_no_entity(example):
    first = example.after[1]
    assert first.run.status == 3
    assert pick(first.held, "rule_id file line") == [("BIRTHDAYS_AGREE", "policy_2025-01-31.csv", 3)]
    assert {row["policy_id"] for row in (*first.policy, *first.cover_month, *first.party_role)} == {"P1"}


def test_a_run_prints_a_summary_for_each_source_and_no_debug_log(example):
    run = example.after[1].run
    assert "PRIMARY_PAS: read 7, unchanged 0, new 11, corrected 0, retired 0, held 1, unmapped 0" in run.out
    assert "CLAIMS_PAS: read 2, unchanged 0, new 2, corrected 0, retired 0, held 0, unmapped 0" in run.out
    assert "DEBUG" not in run.text
    assert run.err == ""


def test_a_policy_ends_at_london_midnight_in_summer_time(example):
    assert pick(example.after[1].policy, "policy_id limit_amount valid_from valid_to") == [
        ("P1", "100.00", "2025-01-01T00:00:00Z", "2025-03-31T23:00:00Z")
    ]


def test_premium_is_split_by_days_with_the_remainder_on_the_last_month(example):
    assert pick(example.after[1].cover_month, "policy_id month premium") == [
        ("P1", "2025-01-01", "34.44"),
        ("P1", "2025-02-01", "31.11"),
        ("P1", "2025-03-01", "34.45"),
    ]


def test_roles_are_stamped_and_keep_their_native(example):
    assert pick(example.after[1].party_role, "party_id role role_native") == [
        ("B1", "PRODUCING_BROKER", "PBR"),
        ("C1", "NAMED_INSURED", "NINS"),
    ]


def test_one_broker_in_two_systems_has_one_identity(example):
    parties = example.after[1].party
    assert pick(parties, "party_id country registration_no") == [
        ("77", "GB", "00123456"),
        ("B1", "GB", "00123456"),
        ("C1", "GB", None),
        ("C2", "GB", None),
    ]
    ids = dict(pick(parties, "party_id identity_id"))
    assert ids["77"] == ids["B1"]
    assert len({ids["B1"], ids["C1"], ids["C2"]} - {None}) == 3


def test_money_is_signed_staged_and_made_eligible(example):
    assert pick(example.after[1].money_movement, "source_system movement_id amount signed_amount stage in_gwp") == [
        ("CLAIMS_PAS", "T1", "500.00", "-500.00", "CASH", False),
        ("PRIMARY_PAS", "T1", "100.00", "100.00", "TECHNICAL_DEBT", True),
        ("PRIMARY_PAS", "T2", "100.00", "100.00", "CASH", False),
    ]


def test_a_later_extract_supersedes_the_hold(example):
    second = example.after[2]
    assert second.run.status == 0
    assert second.held == []
    assert pick(second.holds, "rule_id state") == [("BIRTHDAYS_AGREE", "superseded")]


def test_a_shortened_cover_retires_its_last_month(example):
    assert pick(example.after[2].cover_month, "policy_id month premium") == [
        ("P1", "2025-01-01", "31.00"),
        ("P1", "2025-02-01", "28.00"),
        ("P2", "2025-02-01", "40.00"),
    ]


def test_a_native_is_mapped_for_its_own_source_at_the_rows_own_time(example):
    movements = pick(example.after[2].money_movement, "movement_id movement_type_native movement_type system_from")
    assert movements[-1] == ("T3", "PAID", "PREMIUM", "2025-03-31T11:00:00Z")


def test_a_mart_gives_the_restated_figure_or_the_earlier_one(example):
    second = example.after[2]
    assert pick(second.gwp, "gwp") == [("59.00",)]
    assert second.gwp_on_1_february == second.gwp_at_d1 == [("100.00",)]


def test_a_late_extract_does_not_become_current(example):
    assert example.after[3].run.status == 0
    assert pick(example.after[3].policy, "policy_id limit_amount system_from") == [
        ("P1", "120.00", "2025-03-30T23:00:00Z"),
        ("P2", "250.00", "2025-02-28T00:00:00Z"),
    ]


@pytest.mark.parametrize(
    ("options", "limits"),
    [
        ("--system-at 2025-03-15", [("P1", "110.00"), ("P2", "250.00")]),
        ("--system-at 2025-03-15 --warehouse-at d2", [("P1", "100.00")]),
        ("--system-at 2025-02-15", [("P1", "100.00")]),
        ("--warehouse-at d1", [("P1", "100.00")]),
    ],
)
def test_a_late_extract_changes_what_was_believed_and_not_what_was_reported(example, options, limits):
    assert example.project.rows("policy", "policy_id limit_amount", *options.split()) == limits

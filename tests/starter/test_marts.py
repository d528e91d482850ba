"""Each figure is worked out from the rows in conftest.py, and none is copied from the marts."""

from datetime import date, timedelta
from decimal import Decimal

import duckdb
import pytest

import crisp_assets


def test_written_premium_has_additional_and_return_premium_but_no_tax_commission_or_cash(ask):
    assert ask("written_premium", "month source_system currency written_premium written_reporting") == [
        "2025-01-01 COVERHOLDER EUR 1000.00 800.00",
        "2025-01-01 POLICY_SYSTEM GBP 730.00 730.00",
        "2025-02-01 COVERHOLDER EUR -100.00 -90.00",  # sent as a negative, and not negated again
        "2025-02-01 POLICY_SYSTEM GBP 1000.00 1000.00",
        "2025-03-01 POLICY_SYSTEM GBP 81.00 81.00",  # 100 - 50, and 31 whose policy has not arrived
    ]


def test_valid_time_leaves_out_what_was_booked_after_that_day(ask):
    march = {"where": "month = '2025-03-01'"}
    assert ask("written_premium", "written_premium", valid_at="2025-03-14", **march) == ["100.00"]
    assert ask("written_premium", "written_premium", valid_at="2025-03-15", **march) == ["50.00"]


def test_each_transaction_earns_by_day_over_its_own_period(ask):
    columns = "underwriting_month line_of_business currency written earned unearned earned_reporting"
    assert ask("earned_premium", columns) == [  # through 30 April
        "2025-01-01 MOTOR GBP 830.00 259.93 570.07 259.93",  # 730 * 120/365 + 100 * 61/306
        "2025-01-01 PROPERTY EUR 900.00 266.81 633.19 211.09",  # 1000 * 106/365 - 100 * 80/339; at 0.80 and 0.90
        "2025-02-01 PROPERTY GBP 950.00 236.56 713.44 236.56",  # 1000 * 89/365 - 50 * 47/323
        "- - GBP 31.00 0.00 31.00 0.00",
    ]


def test_premium_is_earned_from_its_first_day_and_whole_on_its_last(ask):
    motor = {"where": "line_of_business = 'MOTOR'"}
    assert ask("earned_premium", "earned unearned", valid_at="2025-01-01", **motor) == ["2.00 728.00"]
    assert ask("earned_premium", "earned unearned", valid_at="2025-12-30", **motor) == ["827.67 2.33"]
    for day in (date(2025, 12, 31), date(2025, 12, 31) + timedelta(500)):
        assert ask("earned_premium", "earned unearned", valid_at=day, **motor) == ["830.00 0.00"]


def test_outstanding_is_the_latest_balance_of_each_reserve(ask):
    assert ask(
        "claims_position", "claim_id status currency paid recoveries outstanding incurred incurred_reporting"
    ) == [
        "L1 OPEN EUR 10.00 0.00 0.00 10.00 8.50",
        "L1 OPEN GBP 200.00 30.00 340.00 510.00 510.00",  # indemnity is 300, and fees 40
        "L2 OPEN EUR 0.00 0.00 200.00 200.00 170.00",  # the latest balance, at March's rate
        "L3 OPEN GBP 0.00 0.00 70.00 70.00 70.00",
        "L4 OPEN - 0.00 0.00 0.00 0.00 0.00",
        "L9 - GBP 15.00 0.00 0.00 15.00 15.00",
    ]


def test_a_payment_late_on_31_march_in_utc_is_aprils_business(ask):
    first = {"where": "claim_id = 'L1' AND currency = 'GBP'"}
    assert ask("claims_position", "paid outstanding", valid_at="2025-03-31", **first) == ["0.00 540.00"]
    assert ask("claims_position", "paid outstanding", valid_at="2025-04-01", **first) == ["200.00 340.00"]


def test_the_loss_ratio_sets_one_systems_claims_against_the_premium_of_two_others(ask):
    assert ask("loss_ratio", "underwriting_year line_of_business currency earned incurred loss_ratio") == [
        "2025 MOTOR EUR 0.00 10.00 -",
        "2025 MOTOR GBP 259.93 510.00 1.9621",
        "2025 PROPERTY EUR 266.81 200.00 0.7496",  # the coverholder's P1, and not the policy system's
        "2025 PROPERTY GBP 236.56 0.00 0.0000",
        "- - GBP 0.00 85.00 -",
    ]


def test_claims_and_premium_whose_policies_have_not_arrived_give_no_ratio(ask):
    orphans = {"where": "underwriting_year IS NULL", "valid_at": "2025-05-31"}
    assert ask("loss_ratio", "earned incurred loss_ratio", **orphans) == ["31.00 85.00 -"]


TRIANGLE, POUNDS = "origin_month development_month paid incurred", {"where": "currency = 'GBP'"}


def test_the_triangle_carries_quiet_months_forward_and_has_no_future(ask):
    assert ask("loss_triangle", TRIANGLE, **POUNDS) == [
        "2025-01-01 0 0.00 340.00",
        "2025-01-01 1 0.00 340.00",
        "2025-01-01 2 0.00 540.00",
        "2025-01-01 3 170.00 510.00",
        "2025-03-01 0 0.00 70.00",
        "2025-03-01 1 0.00 70.00",
        "- - 15.00 15.00",
    ]
    assert ask("loss_triangle", TRIANGLE, valid_at="2030-01-01") == ask("loss_triangle", TRIANGLE)


def test_an_earlier_triangle_is_as_then_reported(ask):
    def incurred(**as_of):
        return ask("loss_triangle", "incurred", where="currency = 'GBP' AND origin_month = '2025-01-01'", **as_of)

    assert incurred(warehouse_at=None) == ["390.00", "390.00", "540.00", "510.00", "510.00"]
    assert incurred(warehouse_at=None, valid_at="2025-02-28") == ["390.00", "390.00"]
    assert incurred(warehouse_at=None, system_at="2025-02-28") == ["340.00", "340.00"]


def test_cash_settles_the_oldest_debt_and_the_rest_is_apart(ask):
    assert ask("aged_debt", "band source_system currency debt unallocated_cash debt_reporting") == [  # on 30 April
        "1 not overdue POLICY_SYSTEM GBP 31.00 0.00 31.00",  # due that day
        "2 up to 30 days POLICY_SYSTEM GBP 100.00 0.00 100.00",  # 30 days
        "3 31 to 60 days COVERHOLDER EUR 365.00 0.00 294.00",  # 1000 + 50 - 200 - 100 - 5 - 400 + 20; 20 at 0.90
        "4 61 to 90 days POLICY_SYSTEM GBP 317.60 0.00 317.60",  # 730 + 87.60 - 500, for 89 days
        "6 credit POLICY_SYSTEM GBP -50.00 0.00 -50.00",  # returned after the policy was paid in full
        "7 unallocated cash POLICY_SYSTEM GBP 0.00 25.00 0.00",
    ]


def test_a_broker_in_two_systems_is_one_party_with_the_best_of_each(ask):
    broker = {"where": "registration_no = '04471928'"}
    assert ask("party_360", "name name_source country country_source postcode_source", **broker) == [
        "Acme Brokers Ltd POLICY_SYSTEM GB CLAIMS_SYSTEM -"
    ]
    assert sorted(ask("party_360", "name policies claims claims_notified written_reporting incurred_reporting")) == [
        "Acme Brokers Ltd 2 2 1 1780.00 518.50",
        "First Insured 1 1 0 830.00 518.50",
        "Quay Traders 1 1 0 710.00 170.00",
        "Second Holder 1 1 0 950.00 0.00",
    ]


def test_a_missing_rate_gives_no_total_and_not_a_smaller_one(ask):
    now = {"warehouse_at": None, "where": "line_of_business = 'MOTOR' AND currency = 'EUR'"}
    assert ask("earned_premium", "written written_reporting unearned_reporting", **now) == ["30.00 - -"]
    assert ask("earned_premium", "written written_reporting", valid_at="2025-03-31", **now) == ["20.00 17.00"]
    assert ask("loss_ratio", "earned_reporting incurred_reporting", **now) == ["- 8.50"]
    now["where"] = "name = 'First Insured'"
    assert ask("party_360", "written_reporting incurred_reporting", **now) == ["- 518.50"]


def test_unmapped_currencies_are_not_added_together(ask):
    may = ask("written_premium", "currency written_premium written_reporting", warehouse_at=None)[-2:]
    assert may == ["DUCAT 2.00 -", "GROAT 1.00 -"]


def test_orphans_and_missing_rates_are_reported_by_line_and_nothing_is_held(starter):
    assert {
        (row["rule_id"], row["state"], next(iter(row["row"].values()))) for row in starter.json("held", "--all")
    } == {
        ("MONEY_HAS_OWN_POLICY", "reported", "T9"),
        ("CLAIM_HAS_POLICY", "reported", "L3"),
        ("MONEY_HAS_CLAIM", "reported", "M4"),
        ("MONEY_HAS_RATE", "reported", "U2"),
        ("PREMIUM_HAS_PERIOD", "reported", "U3"),
    }


def test_a_diff_keeps_currencies_apart_and_an_unknown_total_unknown(starter):
    rows = starter.json(
        "diff", "written_premium", "--from", "close", "--total", "--where", "currency IN ('EUR', 'GBP')"
    )
    assert [tuple(row.values()) for row in rows] == [
        ("EUR", "opening", "900.00", "710.00"),
        ("EUR", "new business", "30.00", None),
        ("EUR", "closing", "930.00", None),
        ("GBP", "opening", "1811.00", "1811.00"),
        ("GBP", "closing", "1811.00", "1811.00"),
    ]


def test_premium_earned_since_a_close_is_put_down_to_time_and_not_to_a_load(starter):
    motor = "line_of_business = 'MOTOR' AND currency = 'GBP'"
    rows = starter.json("diff", "earned_premium", "--from", "close", "--where", motor)
    assert [(row["cause"], row["earned"]) for row in rows] == [
        ("opening", "259.93"),
        ("passage of time", "72.14"),
        ("closing", "332.07"),  # 730 * 151/365 + 100 * 92/306
    ]


def test_no_mart_has_a_float(starter):
    reader = crisp_assets.open(starter.root)
    kinds = reader.query(sql="SELECT DISTINCT data_type FROM duckdb_columns() WHERE schema_name = 'publish'")
    assert "DECIMAL(38,2)" in set(kinds.data_type)
    assert not {"DOUBLE", "FLOAT"} & set(kinds.data_type)
    assert reader.query("loss_ratio", warehouse_at="close").earned.sum() == Decimal("763.30")


@pytest.mark.parametrize("zone", ["UTC", "America/Los_Angeles"])
def test_a_client_in_another_zone_gets_the_same_day(starter, zone):
    with duckdb.connect(starter.home.database, read_only=True) as client:
        client.execute(f"SET TimeZone = '{zone}'")
        earned = "SELECT earned FROM publish.earned_premium WHERE line_of_business = 'MOTOR' AND currency = 'GBP'"
        assert client.sql(earned).fetchall() == [(Decimal("332.07"),)]


def test_a_system_time_in_the_future_gives_no_future_cells(ask):
    months = ask("loss_triangle", "development_month", system_at="9999-01-01", where="origin_month = '2025-01-01'")
    today = date.today()
    assert 3 < max(map(int, months)) <= (today.year - 2025) * 12 + today.month

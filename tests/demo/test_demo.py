import shlex
from collections import Counter
from contextlib import chdir
from datetime import timedelta
from decimal import ROUND_HALF_UP, Decimal
from functools import cache
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

import crisp_assets
from crisp_assets.demo import folder
from crisp_assets.demo.book import MONTH_ENDS, PENNY, generate
from crisp_assets.demo.extracts import HELD, month_end
from crisp_assets.demo.story import NEXT
from tests.harness import Project

BOOK, END = generate(), MONTH_ENDS[-1]


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    @cache
    def on(engine):
        project = Project(tmp_path_factory.mktemp("demo") / "crisp-demo")
        if engine:  # a demo keeps the operations.yaml of the one that it replaces
            folder.start_afresh(project.home)
            project.write("operations.yaml", engine)
        with chdir(project.root.parent):
            return SimpleNamespace(project=project, out=project.crisp("demo").out)

    return on


@pytest.fixture(scope="module")
def demo(demos, engine):
    return demos(engine)


def written(sign, until):
    """Written premium by month and currency, from the book and not from the extracts."""
    totals = Counter()
    for policy in BOOK:
        for posting in policy.postings:
            if posting.day <= until and (policy.reference, posting.code) != (HELD, "NB"):
                totals[f"{posting.day:%Y-%m}-01", policy.currency] += sign(policy, posting) * posting.amount
    return totals


def figures(project, mart, columns, *options):
    return {tuple(key): Decimal(figure) for *key, figure in project.rows(mart, columns, *options)}


@pytest.mark.slow
def test_written_premium_is_restated_to_that_of_the_book(demo):
    restated = written(lambda _, posting: -1 if posting.code == "RP" else 1, END)
    assert figures(demo.project, "written_premium", "month currency written_premium") == restated
    assert f"{restated['2025-01-01', 'GBP']}" in demo.out


@pytest.mark.slow
def test_the_close_keeps_the_miskeyed_premium_and_the_wrong_map_row_and_lacks_the_late_file(demo):
    reported = written(lambda policy, posting: -1 if policy.binder and posting.code == "RP" else 1, MONTH_ENDS[2])
    reported["2025-01-01", "GBP"] += 9 * BOOK[0].postings[0].amount
    del reported["2025-02-01", "EUR"]
    columns = "month currency written_premium"
    assert figures(demo.project, "written_premium", columns, "--warehouse-at", "q1-close") == reported
    assert f"{reported['2025-01-01', 'GBP']}" in demo.out


@pytest.mark.slow
def test_the_story_is_told(demo):
    for told in ("source correction", "late extract", "rule release", "is held", "is unmapped (movement_type MTA)"):
        assert told in demo.out
    assert "GENERATED BROKER A LIMITED / Generated Broker A Ltd  CLAIMS_SYSTEM, POLICY_SYSTEM" in demo.out
    assert [hold["row"]["txn_no"] for hold in demo.project.json("held", "--all")] == [f"{HELD}-1"]


@pytest.mark.slow
def test_the_loss_ratio_is_that_of_the_book_earned_one_day_at_a_time(demo):
    earned, incurred = Counter(), Counter()
    for policy in BOOK:
        for posting in policy.postings:
            if posting.day <= END and (policy.reference, posting.code) != (HELD, "NB"):
                days = [posting.day + timedelta(n) for n in range(366) if posting.day + timedelta(n) <= policy.expiry]
                share = posting.signed * sum(day <= END for day in days) / len(days)
                earned[policy.currency] += share.quantize(PENNY, ROUND_HALF_UP)
        if (claim := policy.claim) and claim.notified <= END:
            recovered = claim.recovered if claim.recovered and claim.settled <= END else 0
            incurred[policy.currency] += (claim.paid if claim.reviewed <= END else claim.estimate) - recovered
    totals = crisp_assets.open(demo.project.root).query("loss_ratio").groupby("currency")[["earned", "incurred"]].sum()
    assert totals.to_dict() == {"earned": earned, "incurred": incurred}


@pytest.mark.slow
def test_only_the_brokers_are_merged(demo):
    assert len(demo.project.json("query", "party_360")) == len(BOOK) + 3


@pytest.mark.slow
def test_every_published_mart_is_the_same_on_both_engines(demos, spark):
    def marts(project):
        paths = (project.home.warehouse / "publish").glob("*.parquet")
        tables = {path.stem: pq.read_table(path) for path in paths}
        # An identity's id is opaque, and depends on which source was loaded first.
        tables = {name: t.drop_columns({"identity_id"} & set(t.column_names)) for name, t in tables.items()}
        return {name: (table.schema.types, Counter(map(repr, table.to_pylist()))) for name, table in tables.items()}

    expected = marts(demos("").project)
    assert marts(demos(spark).project) == expected
    assert len(expected) == len(list((demos("").project.root / "rules_data/marts").glob("*.sql")))
    assert all(rows for _, rows in expected.values())


def test_the_book_has_the_size_that_is_asked_for():
    files = month_end(generate(1_000), END)
    assert files[f"landing/policy_admin/policy_{END}.csv"].count(b"\n") == 1 + 900  # the rest are the coverholder's


@pytest.mark.slow
@pytest.mark.parametrize("command", [command for command in NEXT if command != "ui"])
def test_what_the_demo_suggests_next_works(demo, command):
    assert f"crisp {command}" in demo.out
    with chdir(demo.project.root):
        assert "(0 rows)" not in demo.project.crisp(*shlex.split(command)).out


def test_the_same_extracts_are_generated_every_time():
    assert month_end(generate(), END) == month_end(BOOK, END)


def test_a_second_demo_replaces_only_what_the_first_made(project):
    folder.start_afresh(project.home)
    folder.write(project.home, month_end(BOOK, END))
    project.write("warehouse/crisp.duckdb", "old")
    notes = project.write("notes.txt", "mine")
    folder.start_afresh(project.home)
    assert not project.home.warehouse.exists()
    assert not list(project.home.landing.rglob("*.csv"))
    assert notes.read_text() == "mine"


@pytest.mark.parametrize("name", ["rules_data/model.yaml", "landing/policy_admin/mine.csv"])
def test_a_demo_that_was_edited_is_not_replaced(project, name):
    folder.start_afresh(project.home)
    mine = project.write(name, "mine")
    assert f"{name} was added or edited" in project.crisp("demo", project.root, status=2).err
    assert mine.read_text() == "mine"


def test_a_folder_that_no_demo_made_is_left_alone(project):
    mine = project.write("warehouse/stock.txt", "mine")
    assert "no demo made it" in project.crisp("demo", project.root, status=2).err
    assert list(project.root.rglob("*")) == [mine.parent, mine]

import json
import re
import shutil
from datetime import date
from decimal import Decimal

import jsonschema
import openpyxl
import pytest
import yaml

from tests.silver.loading import csv, held


def draft(project, files, *options):
    """The drafted feed, and what was said beside it."""
    for name, text in files.items():
        project.land(f"new/{name}", text)
    project.home.rules_data.mkdir(exist_ok=True)
    result = project.crisp("feed", "draft", project.home.landing / "new", *options)
    return yaml.safe_load(result.out), result


def follow_advice(project, result):
    project.write("rules_data/feeds/new.yaml", result.out)
    for name, text in re.findall(r"^Add to rules_data/([\w.]+),.*\n((?:.+\n)+)", result.err, re.MULTILINE):
        path = project.home.rules_data / name
        path.write_text((path.read_text() if path.exists() else "entities:\n" * (name == "model.yaml")) + text)
    if not (project.home.rules_data / "apply_order.csv").exists():
        project.write("rules_data/apply_order.csv", "apply_sequence,pass_name,spec_kind\n1,canon,FEED_TO_CANON\n")
    project.load()
    assert held(project) == []


def test_a_draft_for_the_example_maps_to_its_model_and_loads(project):
    project.example()
    for number in (1, 2, 3):
        project.deliver(number)
    (project.home.landing / "pas_uk").rename(project.home.landing / "new")
    shutil.rmtree(project.home.landing / "claims_feed")
    feed, result = draft(project, {})
    jsonschema.validate(feed, json.loads(project.crisp("schema", "feed").out))
    assert {name: (t["files"], t["extract"], t["key"]) for name, t in feed["tables"].items()} == {
        "customer": ("customer_*.csv", "snapshot", ["customer_no"]),
        "ledger": ("ledger_*.csv", "upsert", ["txn_no"]),
        "policy": ("policy_*.csv", "snapshot", ["policy_no"]),
    }
    assert (feed["date_order"], feed["tables"]["ledger"]["system_time"]) == ("DMY", "updated_at")
    assert "CATALOGUE,source_system,,,,NEW\nMAP,source_system,,,new,NEW\nMAP,source_temporal_timezone," in result.err
    follow_advice(project, result)
    assert project.sql("SELECT count(party_id), count(name), count(birth_date) > 0 FROM span.party") == [(3, 3, True)]
    assert project.sql("SELECT count(limit_amount), count(valid_to) FROM span.policy") == [(2, 2)]


def test_with_no_model_it_suggests_an_entity_that_keeps_every_value(project):
    header = "Branch;Claim No;Betrag;Rate;Loss Date;Seen At;Open;Sex;2025;Load ID;Null"
    rows = ["007;1;1.234,50;0,125;25.04.2025;2025-04-25 10:00;yes;F;3;x;a", "12;2;-5;1;03.04.2025;;no;F;4;y;b"]
    feed, result = draft(project, {"claims 2025-04-30.csv": csv(*rows, header=header)})
    assert (feed["decimal"], feed["date_order"]) == (",", "DMY")
    assert feed["tables"]["claims"]["types"] == {
        "betrag": "decimal(18,2)",
        "rate": "decimal(18,4)",
        "loss_date": "date",
        "seen_at": "timestamp",
        "open": "boolean",
        "2025": "integer",
    }
    follow_advice(project, result)
    assert project.sql('SELECT branch, betrag, loss_date, given_2025, "null" FROM span.claims ORDER BY claim_no') == [
        ("007", Decimal("1234.50"), date(2025, 4, 25), 3, "a"),
        ("12", -5, date(2025, 4, 3), 4, "b"),
    ]


def test_what_the_samples_cannot_settle_is_said_and_not_guessed(project):
    rows = ['a,"1,234",03/04/2025,1', 'b,"2,000",05/06/2025,2', "c,7,01/02/2025,many"]
    feed, result = draft(project, {"fees.csv": csv(*rows, header="id,fee,due,days")})
    assert list(feed) == ["tables"]
    assert feed["tables"]["fees"]["types"] == {"fee": "decimal(18,2)", "due": "date"}
    assert feed["tables"]["fees"]["time_from"] == "arrival"
    for doubt in ("1.234 have two readings", "03/04/2025 have two", "cannot show its kind", "but not at line 4"):
        assert doubt in result.err
        assert doubt in result.out


def test_a_point_that_could_group_thousands_is_questioned(project):
    feed, result = draft(project, {"a.csv": csv("a,1.234", "b,12.000", header="id,Größe")})
    assert "decimal" not in feed
    assert "1.234 have two readings" in result.err
    assert "grosse: decimal(18,4)" in result.err


def test_it_proposes_the_settings_that_end_each_stop(project):
    header = "Claim No,Insured,Paid To Date,Loss,Loss Date,Updated At,Share,Fee"
    rows = [
        'C1,"The \\"Bell\\" Inn",45000,41000,45688,1738231200000,12.5%,-',
        "C2,Müller,46000,42000,45689,1738231300000,100%,5.50",
        "C3,\\N,47000,43000,0000-00-00,1738231400000,7%,1.00",
        "TRL,3,138000,126000,,,,6.50",
    ]
    project.land("new/claims_2025-01-31.csv", "").write_bytes(csv(*rows, header=header).encode("cp1252"))
    feed, result = draft(project, {})
    jsonschema.validate(feed, json.loads(project.crisp("schema", "feed").out))
    table = feed["tables"]["claims"]
    assert (table["layout"]["escape"], table["null_values"]) == ("\\", ["\\N", "0000-00-00", "-"])
    assert table["formats"] == {"loss_date": "excel_serial", "updated_at": "epoch_ms", "share": "percent"}
    assert [table["types"][name] for name in ("paid_to_date", "loss", "fee")] == ["decimal(18,2)"] * 3
    summed = {name: name for name in ("paid_to_date", "loss", "fee")}
    assert table["control_totals"] == [{"where": "claim_no = 'TRL'", "count": "insured", "sum": summed}]
    follow_advice(project, result)
    assert project.sql("SELECT insured, loss_date, share, fee FROM span.claims ORDER BY claim_no") == [
        ('The "Bell" Inn', date(2025, 1, 31), Decimal("0.125"), None),
        ("Müller", date(2025, 2, 1), 1, Decimal("5.50")),
        (None, None, Decimal("0.07"), 1),
    ]


def test_it_proposes_no_setting_that_would_hide_a_fault(project):
    rows = ["P1,A,12000,£10.00", "P2,B,25000,€25.00", "P3,C,9500,$7.00", "Total January,,46500,"]
    feed, _ = draft(project, {"a_2025-01-31.csv": csv(*rows, header="ref,name,total_due,paid")})
    assert feed["tables"]["a"]["types"] == {"total_due": "integer", "paid": "decimal(18,2)"}
    assert not {"formats", "control_totals", "layout"} & feed["tables"]["a"].keys()


def test_files_are_grouped_into_tables_that_do_not_take_each_others_files(project):
    policy, line, payment = csv("1,5"), csv("1,1,x", "1,2,x", header="id,line,peril"), "payee,paid\n"
    feed, result = draft(
        project,
        {
            "policy_2025-01-31.csv": policy,
            "policy_2025-02-28.csv": csv("1,5,x", header="id,amount,note"),
            "policy_lines_2025-01-31.csv": line,
            "pay_north_31012025.csv": payment + "a,1\na,1\n",
            "pay_south_28022025.csv": payment + "b,2\n",
            "risks Jan 2025.csv": csv("1", header="risk_id"),
            "risks Feb 2025.csv": csv("2", header="risk_id"),
        },
    )
    settings = ("files", "time_from", "extract", "key", "optional")
    assert {name: tuple(map(table.get, settings)) for name, table in feed["tables"].items()} == {
        "pay": ("pay_*.csv", "%d%m%Y", "append", None, None),
        "policy": ("policy_[0-9]*.csv", None, "snapshot", ["id"], ["note"]),
        "policy_lines": ("policy_lines_*.csv", None, "snapshot", ["id", "line"], None),
        "risks": ("risks *.csv", "%b %Y", "upsert", ["risk_id"], None),
    }
    follow_advice(project, result)
    assert project.sql("SELECT payee, paid FROM span.pay ORDER BY 1") == [("a", 1), ("a", 1), ("b", 2)]


def test_a_workbook_with_titles_and_a_total_is_drafted_and_a_table_like_no_entity_ends_in_silver(project):
    book = openpyxl.Workbook()
    rows = [["A1", date(2025, 1, 1), 1.5], ["A2", date(2025, 1, 2), 2.25], ["A3", date(2025, 1, 3), 1]]
    for row in (["Survey"], [], ["Site", "Visited", "Hours"], *rows, ["Total", None, 4.75]):
        book.active.append(row)
    book.save(project.example().land("new/visits_2025-01-31.xlsx", ""))
    feed, result = draft(project, {})
    assert feed["tables"]["visits"]["types"] == {"visited": "date", "hours": "decimal(18,2)"}
    assert "conform" not in feed["tables"]["visits"]
    assert "No entity is close" in result.err
    result.out = re.sub(r"(?m)^    # (?=conform:|  )", "    ", result.out)
    follow_advice(project, result)
    assert project.sql("SELECT count(*), sum(hours) FROM span.visits") == [(3, 4.75)]


def test_a_draft_needs_no_programme_and_never_overwrites(project, monkeypatch):
    from click.testing import CliRunner

    from crisp_assets.cli import main

    monkeypatch.chdir(project.write("a_2025-01-31.csv", csv("1,2")).parent)
    monkeypatch.delenv("CRISP_PROGRAMME", raising=False)
    first, second = (CliRunner().invoke(main, "feed draft a_2025-01-31.csv --output feeds/mga.yaml") for _ in "12")
    assert (first.exit_code, second.exit_code) == (0, 2)
    assert "MAP,source_system,,,mga,MGA" in first.stderr
    assert yaml.safe_load((project.root / "feeds/mga.yaml").read_text())["tables"]["a"]["key"] == ["id"]


@pytest.mark.parametrize(("text", "why"), [("", "it is empty"), ("<html><table>", "the file is HTML")])
def test_a_sample_that_cannot_be_read_is_named(project, text, why):
    path = project.example().land("new/bad.csv", text)
    assert f"bad.csv: {why}" in project.crisp("feed", "draft", path, status=1).err

"""Alerts, against real servers and with no daemon."""

import re
import socket
import ssl
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from aiosmtpd.smtp import AuthResult
from apprise.plugins.slack import NotifySlack

from crisp_assets.operations.alerts import Findings, record, undelivered
from crisp_assets.operations.board import Problem
from crisp_assets.operations.running import as_command, record_disk
from crisp_assets.warehouse import ledger
from tests.operations.receivers import webhook_server
from tests.operations.small import BAD, GOOD, checks_of, land, launch, runs_of, small


def run(project, status):
    return project.crisp("run", "--source", "NORTH", status=status)


def test_a_problem_is_told_once_by_mail_and_webhook_with_a_link_and_so_is_its_recovery(project, webhook, mailbox):
    small(project, f"ui_url: https://crisp.example.com/\nalerts:\n  hook: {webhook.url}\n  mail: {mailbox.url}\n")
    land(project, 1, BAD + "M3,Thistlewick,ten\n")
    with mailbox.up():
        run(project, 3)
        assert webhook.titles() == ["NORTH: rows_readable, FEE_POSITIVE failed"]
        (mail,) = mailbox.received
        assert (mail["To"], mail["Subject"]) == ("ops@example.com", webhook.received[0]["title"])
        for text in (webhook.received[0]["message"], mail.get_body(("plain",)).get_content()):
            assert "FEE_POSITIVE holds 1 row" in text
            assert "hold 2 at north/member_2025-01-01.csv:3 (id 'M2')" in text
            assert "crisp held" in text
            assert f"https://crisp.example.com/runs/{runs_of(project)[0].run_id}" in text

        land(project, 2, "M0,Oddfellow,5\nM3,Thistlewick,ten\n" + BAD.replace("Marrowbone", "Marrow-Bone"))
        run(project, 3)
        assert len(webhook.received) == len(mailbox.received) == 1

        land(project, 3, GOOD + "M3,Thistlewick,10\n")
        run(project, 0)
    assert webhook.titles()[1:] == ["NORTH: recovered"]
    assert (webhook.received[1]["type"], len(mailbox.received)) == ("success", 2)


@pytest.mark.slow
def test_a_destination_that_is_down_fails_no_load_and_later_gets_every_alert_in_order(project, webhook, mailbox):
    small(project, f"alerts:\n  mail: {mailbox.url}\n  hook: {webhook.url}\n")
    land(project, 1, BAD)
    assert "Alerts to mail are kept for later (1 waiting)" in run(project, 3).err
    assert "1 alert has not reached mail" in project.crisp("status", status=3).out
    webhook.status = 503
    land(project, 2, GOOD)
    assert "Alerts to hook are kept for later (1 waiting)" in run(project, 0).err
    webhook.status = 200
    with mailbox.up():
        for _ in range(2):
            project.crisp("alerts", "test")
    told = ["NORTH: FEE_POSITIVE failed", "NORTH: recovered"]
    assert [title for title in webhook.titles() if title != "a test"] == told
    assert [mail["Subject"].removeprefix("[programme] ") for mail in mailbox.received] == ["a test", *told, "a test"]


@pytest.mark.slow
def test_a_failed_run_a_guarded_extract_and_unreleased_edits_each_alert(project, webhook):
    small(project, f"alerts: {{hook: '{webhook.url}'}}").edit("integrity_check.csv", ",hold", ",stop")
    project.load()
    project.write("rules_data/marts/more.sql", "SELECT 1 AS one")
    land(project, 1, BAD)
    land(project, 1, "", "south")
    project.crisp("run", status=1)
    assert sorted(webhook.titles()) == [
        "NORTH: FEE_POSITIVE, run failed",
        "SOUTH: extracts_admitted failed",
        "the rules: rules_released failed",
    ]
    assert "FEE_POSITIVE stopped the load of NORTH" in str(webhook.received)


def test_a_run_of_some_assets_claims_no_recovery_of_what_it_did_not_reach(project, webhook):
    small(project, f"alerts: {{hook: '{webhook.url}'}}").edit("integrity_check.csv", ",hold", ",stop")
    land(project, 1, BAD)
    assert not launch(project, "load_source", "NORTH").success
    result = launch(project, "load_source", "NORTH", ["span", "publish"])
    assert "NORTH: FEE_POSITIVE, run failed" in checks_of(result)["all_sources_pass", None].description
    assert webhook.titles() == ["NORTH: FEE_POSITIVE, run failed"]


@pytest.mark.slow
def test_a_late_feed_alerts_until_a_newer_extract_comes(project, webhook, monkeypatch):
    small(project, f"late_after: {{north: 26 hours}}\nalerts: {{hook: '{webhook.url}'}}")
    land(project, 2, GOOD)
    project.load()
    project.crisp("status")
    later = ledger.now() + timedelta(hours=27)
    monkeypatch.setattr(ledger, "now", lambda: later)
    land(project, 1, GOOD)
    land(project, 2, BAD.replace("-", "1"))
    assert "north is late: an extract was due by" in run(project, 3).out
    land(project, 3, GOOD)
    run(project, 0)
    assert webhook.titles() == ["NORTH: feeds_fresh failed", "NORTH: recovered"]


def tell(project, text="one row"):
    said = []
    record(project.home, {"NORTH": Findings({"CHECK": Problem.of(text)})}, "abc", said.append)
    return said


def test_a_problem_is_told_when_a_destination_is_first_given_and_again_when_it_changes(project, webhook):
    tell(small(project))
    project.write("operations.yaml", f"alerts: {{hook: '{webhook.url}'}}")
    for text in ("one row", "one row", "two rows"):
        tell(project, text)
    assert [message["message"].splitlines()[1] for message in webhook.received] == ["one row", "two rows"]


def test_an_oversized_alert_is_truncated_and_keeps_its_next_step_and_link(project, webhook):
    small(project, f"alerts: {{hook: '{webhook.url}'}}")
    assert tell(project, "\n".join(["x" * 200_000, *["a row"] * 10_000, "Run `crisp held`."])) == []
    (message,) = webhook.received
    assert len(message["message"]) <= 16_000
    assert re.search(r"x\na row\n.*Run `crisp held`.\n\nSeen at .*/runs/abc$", message["message"], re.DOTALL)


@pytest.mark.parametrize(
    ("rejected_text", "expected_title"), [("forbidden", "NORTH: CHECK failed"), ("CHECK", "crisp has an alert")]
)
def test_a_rejected_alert_is_sent_in_a_short_form_and_blocks_no_later_one(
    project, webhook, rejected_text, expected_title
):
    small(project, f"alerts: {{hook: '{webhook.url}'}}")
    webhook.rejected_text = rejected_text
    assert "was sent a short form" in tell(project, "a forbidden word")[0]
    record(project.home, {"SOUTH": Findings({"OTHER": Problem.of("one row")})}, None, print)
    assert webhook.titles() == [expected_title, "SOUTH: OTHER failed"]
    assert undelivered(project.home) == []


@pytest.mark.parametrize("status", [429, 500])
def test_an_outage_keeps_the_full_alert(project, webhook, status):
    webhook.status = status
    assert "kept for later" in tell(small(project, f"alerts: {{hook: '{webhook.url}'}}"))[0]
    webhook.status = 200
    project.crisp("alerts", "test")
    assert webhook.titles() == ["a test", "NORTH: CHECK failed"]
    assert "one row" in webhook.received[1]["message"]


def test_the_test_command_fails_while_an_alert_is_undelivered(project, webhook):
    small(project, f"alerts: {{hook: '{webhook.url}'}}")
    webhook.rejected_text = "failure"  # the type of every form of the alert
    tell(project)
    assert "hook: sent\nAlerts to hook are kept for later" in project.crisp("alerts", "test", status=1).out


@pytest.mark.parametrize("url", ["mmost://{}/3ccdd113474722377935511fc85d3dd4", "rocket://webhook/token@{}"])
def test_source_text_is_not_markup_in_a_chat_service(project, webhook, url):
    small(project, f"alerts: {{chat: '{url.format(f'127.0.0.1:{webhook.server_port}')}'}}")
    markup = ["@channel", "<!here>", "<users/all>", "&#64;all", "[a](b)", "http://x.invalid", "www.x.invalid", "\x1b"]
    assert tell(project, " ".join(markup)) == []
    text = webhook.received[0]["text"].replace("\\", "")  # without Markdown's escapes
    assert [each for each in markup if each in text] == []
    assert "@channel" in text.replace("\u200b", "")
    assert text.endswith("http://127.0.0.1:3000/runs/abc")


@pytest.mark.filterwarnings("ignore:Requiring AUTH")
def test_a_secret_comes_from_the_environment_and_is_in_no_output(project, mailbox, monkeypatch):
    url = mailbox.url.replace("//", "//crisp:${SMTP_PASSWORD}@") + "&mode=insecure"
    small(project, f"alerts:\n  mail: {url}\n")
    assert "SMTP_PASSWORD is not set" in project.crisp("alerts", "test", status=1).out

    def login(server, session, envelope, mechanism, given):
        return AuthResult(success=given.password == b"p@ss/w:rd#1 %41", handled=False)

    with mailbox.up(authenticator=login, auth_required=True, auth_require_tls=False):
        monkeypatch.setenv("SMTP_PASSWORD", "hunter2")
        assert "hunter2" not in project.crisp("alerts", "test", status=1).text + str(tell(project))
        monkeypatch.setenv("SMTP_PASSWORD", "p@ss/w:rd#1 %41")
        assert project.crisp("alerts", "test").out == "mail: sent\n"
    assert len(mailbox.received) == 2


def test_slack_takes_its_own_webhook_url_and_a_key_mentions_nobody(project, webhook, monkeypatch):
    monkeypatch.setattr(NotifySlack, "webhook_url", f"http://127.0.0.1:{webhook.server_port}")
    monkeypatch.setenv("SLACK", "https://hooks.slack.com/services/T000/B000/XXXX")
    assert tell(small(project, "alerts:\n  slack: ${SLACK}\n"), "id '<!channel>'") == []
    (message,) = webhook.received
    assert message["path"] == "/T000/B000/XXXX"
    assert "&lt;!channel&gt;" in str(message).replace(r"\u200b", "")


def test_teams_gets_a_card(project, tmp_path):
    pem, tls = tmp_path / "server.pem", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=127.0.0.1"
    subprocess.run([*request.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    tls.load_cert_chain(pem)
    with webhook_server(tls) as teams, pytest.warns(match="Unverified HTTPS"):
        url = f"workflows://127.0.0.1:{teams.server_port}/flow/signature?verify=no"
        assert tell(small(project, f"alerts:\n  teams: {url}\n")) == []
    card = teams.received[0]["attachments"][0]["content"]
    assert card["type"] == "AdaptiveCard"
    assert "NORTH: CHECK failed" in str(card)


@pytest.mark.slow
def test_a_destination_that_hangs_is_waited_for_once(project):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        small(project, f"alerts:\n  hook: json://127.0.0.1:{silent.getsockname()[1]}/\n")
        assert "kept for later" in tell(project)[0]
        assert tell(project, "two rows") == []
    assert undelivered(project.home)[0].startswith("2 alerts have not reached hook")


def test_a_full_disk_is_told_with_no_run_and_so_is_the_room_made(project, webhook):
    small(project, f"alerts: {{hook: '{webhook.url}'}}")
    for full in (False, True, True, False):
        record_disk(project.home, full, print)
    assert webhook.titles() == ["the disk: free_space failed", "the disk: recovered"]


def test_room_made_is_told_though_the_full_disk_could_not_be_noted(project, webhook):
    record_disk(small(project, f"alerts: {{hook: '{webhook.url}'}}").home, True, print)
    (project.home.warehouse / "alerts.json").unlink()
    record_disk(project.home, False, print, was_full=True)
    assert webhook.titles() == ["the disk: free_space failed", "the disk: recovered"]


def test_a_command_closes_the_full_disk_that_a_stopped_ui_left_open(project, webhook):
    record_disk(small(project, f"alerts: {{hook: '{webhook.url}'}}").home, True, print)
    with as_command(project.home, print):
        pass
    assert webhook.titles() == ["the disk: free_space failed", "the disk: recovered"]


@pytest.mark.slow
def test_a_run_with_nothing_to_tell_imports_nothing_that_only_alerts_or_the_ui_use(project, webhook):
    small(project, f"backfill: 0 2 * * 0\nalerts: {{hook: '{webhook.url}'}}")
    command = [sys.executable, "-X", "importtime", Path(sys.executable).with_name("crisp"), "run", "--source", "NORTH"]
    imports = subprocess.run(command, cwd=project.root, check=True, capture_output=True, text=True).stderr
    assert "crisp_assets.defs.assets" in imports
    assert re.findall(r"apprise|crisp_assets\.defs\.(?:automation|jobs|columns)", imports) == []


def test_the_test_command_says_what_to_write(project):
    assert "List them under `alerts`" in small(project).crisp("alerts", "test", status=2).err
    project.write("operations.yaml", "alerts:\n  hook: https://127.0.0.1/secret\n")
    out = project.crisp("alerts", "test", status=1).out
    assert "jsons://" in out
    assert "secret" not in out

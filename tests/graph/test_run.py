import dagster as dg
import pytest

from crisp_assets.defs.history import own_instance
from tests.harness import Project


def instance_of(project):
    return dg.DagsterInstance.from_config(str(project.home.warehouse / "dagster"))


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("ran")).example()
    project.deliver(1)
    project.crisp("run", status=3)
    return project


def test_a_run_for_each_source_and_one_for_the_marts_are_in_the_instance(ran):
    with instance_of(ran) as instance:
        runs = [(run.job_name, run.tags.get("dagster/partition"), run.is_success) for run in instance.get_runs()]
        assert instance.get_materialized_partitions(dg.AssetKey("publish")) == {"PRIMARY_PAS", "CLAIMS_PAS"}
    assert runs[::-1] == [
        ("load_source", "PRIMARY_PAS", True),
        ("load_source", "CLAIMS_PAS", True),
        ("publish_marts", None, True),
    ]


def test_an_integrity_check_has_a_result_for_each_partition_that_quotes_no_value(ran):
    with instance_of(ran) as instance:
        results = {
            check.partition: check
            for run in instance.get_runs()
            for event in instance.all_logs(run.run_id, of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION)
            if (check := event.dagster_event.event_specific_data).check_name == "BIRTHDAYS_AGREE"
        }
    assert {source: check.passed for source, check in results.items()} == {"PRIMARY_PAS": False, "CLAIMS_PAS": True}
    assert "policy_2025-01-31.csv:3" in results["PRIMARY_PAS"].description
    assert "1957" not in repr(results["PRIMARY_PAS"])


def test_dagsters_settings_hold_in_a_folder_with_brackets_or_the_ui_does_not_start(tmp_path):
    project = Project(tmp_path / "copy [1]").example()
    with own_instance(project.home) as instance:
        assert not instance.telemetry_enabled
        assert instance.run_monitoring_enabled
    assert "Rename the folder" in project.crisp("ui", status=2).err


def test_telemetry_is_off(ran):
    with instance_of(ran) as instance:
        assert not instance.telemetry_enabled
    assert not list(ran.root.rglob(".telemetry"))


def test_marts_are_published_as_parquet(ran):
    path = ran.home.warehouse / "publish" / "gwp.parquet"
    assert ran.sql(f"SELECT source_system, CAST(gwp AS VARCHAR) FROM '{path}'") == [("PRIMARY_PAS", "100.00")]


def test_a_source_that_fails_gives_status_1_and_does_not_stop_the_others(project):
    project.example().edit("integrity_check.csv", ",hold", ",stop")
    project.deliver(1)
    result = project.crisp("run", status=1)
    assert "Error: PRIMARY_PAS: BIRTHDAYS_AGREE stopped the load" in result.err
    assert "Traceback" not in result.text
    assert project.rows("party", "source_system party_id") == [("CLAIMS_PAS", "77")]


def test_a_refused_file_gives_status_1_and_the_rest_loads(project):
    project.example().deliver(1)
    project.land("claims_feed/payment_2025-01-31.csv", "id,policy,status\nT1,P1,PAID\n")
    result = project.crisp("run", "--source", "CLAIMS_PAS", status=1)
    assert "payment_2025-01-31.csv" in result.out
    assert "amount" in result.out
    assert project.rows("party", "party_id") == [("77",)]


def test_an_unmapped_native_loads_and_gives_status_3(project):
    project.example().land("claims_feed/payment_2025-01-31.csv", "id,policy,status,amount\nT1,P1,VOID,5.00\n")
    result = project.crisp("run", "--source", "CLAIMS_PAS", "--quiet", status=3)
    assert result.out.startswith("CLAIMS_PAS: read 1, unchanged 0, new 1, corrected 0, retired 0, held 0, unmapped 1")
    assert "'VOID'" in result.out
    assert project.rows("money_movement", "amount signed_amount") == [("5.00", None)]


@pytest.mark.parametrize("command", ["run", "ui"])
def test_a_mistake_in_the_rules_gives_status_2_with_file_line_and_nearest_name(project, command):
    project.example().edit("financial_sign_rule.csv", "CLAIM_PAYMENT,-1", "CLAIM_PAYMNT,-1")
    result = project.crisp(command, status=2)
    assert "financial_sign_rule.csv:3" in result.err
    assert "Did you mean 'CLAIM_PAYMENT'" in result.err
    assert not project.home.database.exists()


def test_an_unknown_source_gives_status_2_and_lists_the_catalogue(project):
    assert "PRIMARY_PAS, CLAIMS_PAS" in project.example().crisp("run", "--source", "PAS", status=2).err


def test_a_folder_that_is_no_programme_gives_status_2(project):
    assert "crisp init" in project.crisp("run", status=2).err

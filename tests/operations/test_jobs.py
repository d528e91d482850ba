"""What an operator sees and does in the UI, run in this process."""

import re

import dagster as dg
import pytest

from crisp_assets.defs.factory import build_definitions
from tests.graph.graph import failure
from tests.operations.small import BAD, FEED, GOOD, checks_of, land, launch, small


def said(result):
    (event,) = (event for event in result.all_events if event.is_successful_output)
    return event.step_output_data.metadata["result"].value


def test_a_failed_check_gives_rule_count_keys_holds_and_next_step_and_another_source_does_not_hide_it(project):
    land(small(project), 1, BAD)
    land(project, 1, GOOD, "south")
    check = checks_of(launch(project, "load_source", "NORTH"))["FEE_POSITIVE", "NORTH"]
    assert re.fullmatch(
        r"    FEE_POSITIVE holds 1 row: .*; hold 1 at .*csv:3 \(id 'M2'\)\n\nSee the rows with `crisp held`.",
        check.description,
    )
    assert (check.metadata["failing"].value, check.metadata["hold_ids"].value) == (1, "1")

    later = launch(project, "load_source", "SOUTH")
    assert checks_of(later)["FEE_POSITIVE", "SOUTH"].passed
    assert checks_of(later)["all_sources_pass", None].description.startswith("    NORTH: FEE_POSITIVE failed")
    for event in later.get_asset_materialization_events():
        metadata = event.step_materialization_data.materialization.metadata
        assert (metadata["release"].value, metadata["extracts"].value) == (1, "E2 south/member_2025-01-01.csv")

    assert "new 1" in said(launch(project, "waive", hold_ids=[1], action="load", reason="a refund", by="An Operator"))
    assert project.json("held", "--all")[0]["waived_by"] == "An Operator (in the UI): a refund"
    again = checks_of(launch(project, "check_sources"))
    assert again["FEE_POSITIVE", "NORTH"].passed
    assert again["all_sources_pass", None].passed

    undone = said(launch(project, "waive", hold_ids=[1], action="undo", reason="no refund", by="An Operator"))
    assert "(id 'M2'): the row is held again" in undone
    assert project.json("held")[0]["waived_by"] == "undone by An Operator (in the UI): no refund"


def test_accept_retract_mark_and_verify(project):
    land(small(project), 1, GOOD)
    land(project, 2, "")
    project.load()
    signed = {"by": "An Operator", "reason": "it is right"}
    assert launch(project, "mark", name="close", by="An Operator").success
    assert "retired 2" in said(launch(project, "accept", id="E2", **signed))
    assert project.rows("fees", "fees") == []
    assert project.rows("fees", "fees", "--warehouse-at", "close") == [("30.00",)]
    assert launch(project, "retract", id="E2", **signed).success
    assert project.rows("fees", "fees") == [("30.00",)]
    assert said(launch(project, "verify", rebuild=True)) == "The history is sound."
    project.sql("UPDATE sp_core_conform.member SET fee = 0")
    assert "digest" in failure(launch(project, "verify"))


def test_a_release_is_of_the_plan_that_was_seen_and_can_be_rolled_back(project):
    land(small(project), 1, GOOD)
    project.load()
    signed = {"by": "An Operator", "reason": "doubled"}
    project.edit("feeds/north.yaml", "fee: fee}", "fee: fee * 2}")
    plan = said(launch(project, "rules_plan"))
    assert "| fees | fees | 30.00 | 60.00 | 30.00 |" in plan
    assert "changed after the plan" in failure(launch(project, "rules_release", plan="0" * 64, **signed))
    assert launch(project, "rules_release", plan=plan.split()[-1], **signed).success
    assert project.rows("fees", "fees") == [("60.00",)]
    assert launch(project, "rules_release", rollback_to=1, **signed).success
    assert project.rows("fees", "fees") == [("30.00",)]


def test_wrong_config_is_refused_and_alerts_nobody(project, webhook):
    small(project, f"alerts: {{hook: '{webhook.url}'}}").load()
    assert "no extract or file 'E9'" in failure(launch(project, "accept", id="E9", by="An Operator", reason="why not"))
    assert "Fill in `reason`" in failure(launch(project, "retract", id="E1", by="An Operator", reason=" "))
    with pytest.raises(dg.DagsterInvalidConfigError, match="action"):
        launch(project, "waive", hold_ids=[1], action="keep", by="An Operator", reason="why not")
    assert "Choose one partition" in failure(launch(project, "load_source"))
    assert webhook.titles() == ["the job load_source: run failed"]


def test_personal_values_are_in_no_event_output_or_alert(project, webhook):
    small(project, f"alerts: {{hook: '{webhook.url}'}}", FEED.replace("key: [id]", "key: [id, name]"))
    project.edit("model.yaml", "fee: decimal", "family: {vocabulary: FAMILY}\n      fee: decimal")
    project.edit("model.yaml", "fee: decimal(18,2)", "fee: {type: 'decimal(18,2)', personal: true}")
    project.edit("feeds/north.yaml", "fee: fee}", "fee: fee, family: name}")
    project.edit("source_value_map.csv", "core_code\n", "core_code\nCATALOGUE,FAMILY,,ANY\n")
    project.edit("apply_order.csv", "CANON\n", "CANON\n2,map,SOURCE_VALUE_MAP\n")
    project.write("rules_data/marts/broken.sql", "SELECT CAST(name AS INTEGER) AS number FROM span.member")
    land(project, 1, BAD + "Thistlewick,M3,5,5\n")
    output = project.crisp("run", status=1).text
    assert all(part in output for part in ("id 'M2'", "MALFORMED_ROW", "unmapped natives", "last_error.txt"))
    assert "Quillfeather" in (project.home.warehouse / "last_error.txt").read_text()
    stored = [path.read_bytes() for path in (project.home.warehouse / "dagster").rglob("*") if path.is_file()]
    everything = output + str(webhook.received) + b"".join(stored).decode("latin-1")
    assert everything.count("FEE_POSITIVE holds") >= 3
    assert re.findall("(?i)quillfeather|marrowbone|thistlewick|-20\\.00", everything) == []


def test_the_error_log_keeps_every_withheld_error(project):
    land(small(project), 1, "M1,Quillfeather,10\n")
    for mart, kind in (("first", "INTEGER"), ("second", "DATE")):
        project.write(f"rules_data/marts/{mart}.sql", f"SELECT CAST(name AS {kind}) AS value FROM span.member")
    project.load()
    launch(project, "publish_marts")
    _, *entries = re.split(
        r"(?m)^--- .* UTC, Dagster run \w+, for the marts$", (project.home.warehouse / "last_error.txt").read_text()
    )
    assert ["Quillfeather" in entry for entry in entries] == [True, True]


def test_assets_have_descriptions_column_schemas_and_lineage_back_to_the_source(project):
    specs = {
        spec.key.to_user_string(): spec for spec in build_definitions(project.example().root).resolve_all_asset_specs()
    }
    columns = {key: {c.name: c for c in spec.metadata["dagster/column_schema"].columns} for key, spec in specs.items()}
    assert all(spec.description and columns[key] for key, spec in specs.items())
    assert columns["marts/gwp"]["gwp"].type == "DECIMAL(38,2)"
    personal = {name for name, column in columns["silver"].items() if "personal" in column.tags}
    assert personal == {f"pas_uk.{name}" for name in ("customer.name", "customer.dob", "policy.insured_dob")} | {
        "claims_feed.company.company"
    }

    def origins(asset, column):
        assert column in columns[asset]
        if asset == "silver":
            return {column}
        deps = specs[asset].metadata["dagster/column_lineage"].deps_by_column[column]
        return set().union(*(origins(dep.asset_key.to_user_string(), dep.column_name) for dep in deps))

    assert origins("marts/gwp", "gwp") == {
        "pas_uk.ledger.amount",
        "pas_uk.ledger.type",
        "claims_feed.payment.amount",
        "claims_feed.payment.status",
    }


def test_a_runs_config_cannot_name_another_programme(project):
    job = build_definitions(small(project).root).resolve_job_def("verify")
    saved = {"resources": {"crisp": {"config": {"database": "original/warehouse/crisp.duckdb"}}}}
    assert dg.validate_run_config(job, saved)["resources"]["crisp"]["config"]["database"] == str(project.home.database)


def test_an_existing_project_includes_a_programme_beside_its_own_assets_and_executor(project):
    @dg.asset(deps=[["marts", "fees"]])
    def dashboard():
        pass

    land(small(project), 1, GOOD)
    own = dg.Definitions(assets=[dashboard], executor=dg.multiprocess_executor)
    merged = dg.Definitions.merge(own, build_definitions(project.root))
    dg.Definitions.validate_loadable(merged)
    assert merged.resolve_job_def("load_source").executor_def.name == "in_process"
    assert merged.resolve_job_def("load_source").execute_in_process(partition_key="NORTH").success
    assert project.rows("fees", "fees") == [("30.00",)]
    assert not (project.home.warehouse / "dagster").exists()

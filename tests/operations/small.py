"""A small programme of two sources, and its Dagster instance."""

import dagster as dg

from crisp_assets.defs.factory import build_definitions
from crisp_assets.defs.history import own_instance

MODEL = """
entities:
  member:
    key: [member_id]
    columns:
      member_id: text
      name: {type: text, personal: true}
      fee: decimal(18,2)
"""
FEED = """
tables:
  member:
    files: member_*.csv
    extract: snapshot
    key: [id]
    types: {fee: "decimal(18,2)"}
    conform:
      - entity: member
        columns: {member_id: id, name: name, fee: fee}
"""
CHECKS = (
    "rule_id,runs_on,feed,table,kind,condition,on_failure\nFEE_POSITIVE,silver,north,member,condition,fee > 0,hold\n"
)
GOOD, BAD = "M1,Quillfeather,10\nM2,Marrowbone,20\n", "M1,Quillfeather,10\nM2,Marrowbone,-20\n"


def small(project, operations="", feed=FEED):
    project.rules(
        MODEL,
        {"north": feed, "south": feed},
        "Europe/London",
        {"north": "NORTH", "south": "SOUTH"},
        integrity_check=CHECKS,
    )
    project.write("rules_data/apply_order.csv", "apply_sequence,pass_name,spec_kind\n1,feed_to_canon,FEED_TO_CANON\n")
    project.write("rules_data/marts/fees.sql", "SELECT source_system, sum(fee) AS fees FROM span.member GROUP BY 1")
    project.write("operations.yaml", project.engine + operations)
    return project


def identified(project, operations="threads: 1"):
    small(project, operations).write("rules_data/identity.yaml", "- {entity: member, identifiers: [member_id]}")
    return project


def land(project, day, rows, feed="north"):
    return project.land(f"{feed}/member_2025-01-{day:02}.csv", f"id,name,fee\n{rows}")


def launch(project, job, source=None, assets=None, **config):
    """As the UI would, but in this process."""
    run_config = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    with own_instance(project.home) as instance:
        return (
            build_definitions(project.root)
            .resolve_job_def(job)
            .execute_in_process(
                run_config | ({"ops": {f"crisp_{job}": {"config": config}}} if config else {}),
                instance,
                source,
                raise_on_error=False,
                asset_selection=assets and [dg.AssetKey.from_user_string(asset) for asset in assets],
            )
        )


def checks_of(result):
    return {(check.check_name, check.partition): check for check in result.get_asset_check_evaluations()}


def runs_of(project):
    with own_instance(project.home) as instance:
        return instance.get_runs()[::-1]

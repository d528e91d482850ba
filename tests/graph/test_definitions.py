import ast
from itertools import pairwise
from pathlib import Path

import dagster as dg
import pytest

import crisp_assets
from crisp_assets.defs.factory import build_definitions
from crisp_assets.programme.load import load_programme
from crisp_assets.programme.shipped import shipped
from tests.graph.graph import PASSES
from tests.harness import EXAMPLE


def graph_of(project):
    definitions = build_definitions(project.root)
    dg.Definitions.validate_loadable(definitions)
    return {node.key.to_user_string(): node for node in definitions.resolve_asset_graph().asset_nodes}


def parents(project):
    return {name: {key.to_user_string() for key in node.parent_keys} for name, node in graph_of(project).items()}


def chain(*passes):
    names = ["silver", "conform", *passes, "load_ready", "identity", "span", "publish", "marts/gwp"]
    return {"silver": set()} | {later: {earlier} for earlier, later in pairwise(names)}


def test_each_stage_and_pass_is_an_asset_that_depends_on_the_one_before(project):
    assert parents(project.example()) == chain(*PASSES)
    assert not project.home.database.exists()


def test_stages_are_partitioned_by_the_catalogue_of_source_systems_and_marts_are_not(project):
    graph = graph_of(project.example())
    assert graph.pop("marts/gwp").partitions_def is None
    assert {tuple(node.partitions_def.get_partition_keys()) for node in graph.values()} == {
        ("PRIMARY_PAS", "CLAIMS_PAS")
    }


def test_a_disabled_pass_has_no_asset(project):
    project.example().edit("apply_order.csv", "FINANCIAL_SIGN,true", "FINANCIAL_SIGN,false")
    assert parents(project) == chain(*PASSES[:2], *PASSES[3:])


def test_passes_follow_apply_sequence_and_not_the_order_of_lines(project):
    project.example().edit("apply_order.csv", "30,financial_sign", "100,financial_sign")
    assert parents(project) == chain(*PASSES[:2], *PASSES[3:], PASSES[2])


def test_a_mart_depends_on_the_marts_that_it_reads(project):
    project.example().write("rules_data/marts/total.sql", "SELECT sum(gwp) AS gwp FROM gwp")
    assert parents(project)["marts/total"] == {"publish", "marts/gwp"}


def test_each_integrity_rule_is_a_check_on_the_asset_where_it_runs(project):
    project.example().write(
        "rules_data/integrity_check.csv",
        """
        rule_id,runs_on,feed,table,kind,column,on_failure
        ONE_NAME,silver,pas_uk,customer,unique,name,warn
        ONE_CUSTOMER,adaptor,pas_uk,policy,unique,customer_no,hold
        ONE_NUMBER,conform,,party,unique,registration_no,warn
        """,
    )
    checks = {key.name: name for name, node in graph_of(project).items() for key in node.check_keys}
    assert {name: asset for name, asset in checks.items() if name.isupper() or "pandera" in name} == {
        "ONE_NAME": "silver",
        "ONE_CUSTOMER": "conform",
        "ONE_NUMBER": "load_ready",
        "pandera_schemas": "load_ready",
    }


def test_the_graph_is_that_of_the_release_and_not_of_unreleased_edits(derived):
    derived.edit("apply_order.csv", "FINANCIAL_SIGN,true", "FINANCIAL_SIGN,false")
    assert parents(derived) == chain(*PASSES)


@pytest.mark.parametrize("folder", [shipped("rules_data"), EXAMPLE / "rules_data"], ids=["starter", "example"])
def test_the_engine_names_no_entity_feed_or_code_of_a_programme(folder):
    programme = load_programme(folder)
    public = ("source_temporal_timezone", "COUNTRY")  # two capitals are also a legal form, such as SA
    codes = {code for name, codes in programme.catalogue.items() if name not in public for code in codes}
    names = {*programme.entities, *programme.feeds, *programme.marts, *codes}
    names -= {"TRY", "location"}  # also a word of SQL, and a setting of the engine
    package = Path(crisp_assets.__file__).parent
    synonyms = package / "onboarding" / "words.py"  # English words that `feed draft` looks for in any headers
    found = [
        (path.name, node.value)
        for path in package.rglob("*.py")
        if path.parent != package / "demo" and path != synonyms
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        if node.value in names or any(name in node.value for name in names if "_" in name)
    ]
    assert found == []

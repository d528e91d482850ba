from crisp_assets.defs.factory import build_definitions
from crisp_assets.governance.reserved_names import RESERVED_NAMES
from crisp_assets.operations.board import RUN
from tests.operations.small import identified, small


def test_rules_check_refuses_the_name_of_a_built_in_check(project):
    small(project).edit("integrity_check.csv", "FEE_POSITIVE", "rows_readable")
    error = project.crisp("rules", "check", status=2).text
    assert "integrity_check.csv:2: rule_id rows_readable is the name of a built-in check" in error


def test_every_built_in_check_of_the_graph_is_reserved(project):
    graph = build_definitions(identified(project).root).resolve_asset_graph()
    assert {key.name for key in graph.asset_check_keys} - {"FEE_POSITIVE"} == RESERVED_NAMES - {RUN}

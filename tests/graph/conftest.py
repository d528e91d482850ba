import pytest

from crisp_assets.conform import stages
from crisp_assets.warehouse.database import open_warehouse
from tests.graph.graph import SOURCE, copy_of, materialise
from tests.harness import Project


@pytest.fixture(scope="session")
def derived_once(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("derived")).example()
    project.deliver(1)
    assert materialise(project, "silver", "conform").success
    return project


@pytest.fixture(scope="session")
def stamped_once(derived_once, tmp_path_factory):
    project = copy_of(derived_once, tmp_path_factory.mktemp("stamped"))
    with open_warehouse(project.home) as warehouse:
        for rule_pass in warehouse.programme.passes:
            stages.run_pass(warehouse, SOURCE, rule_pass.pass_name)
    return project


@pytest.fixture
def derived(derived_once, tmp_path):
    """The example's first delivery as a pending load that no pass has stamped."""
    return copy_of(derived_once, tmp_path)


@pytest.fixture
def stamped(stamped_once, tmp_path):
    """The same, ready for `load_ready`."""
    return copy_of(stamped_once, tmp_path)

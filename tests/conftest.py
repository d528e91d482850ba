from contextlib import closing

import pytest

from crisp_assets.warehouse.spark import local_cluster
from tests.harness import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "programme")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """The line of operations.yaml for a Sail cluster on loopback, which the tests of this process share."""
    with closing(local_cluster.start(tmp_path_factory.mktemp("sail"))) as cluster:
        yield f"engine: {{kind: spark, remote: '{cluster.remote}'}}\n"


@pytest.fixture(scope="module", params=["duckdb", pytest.param("spark", marks=pytest.mark.slow)])
def engine(request):
    return request.getfixturevalue("spark") if request.param == "spark" else ""

import pytest

from tests.harness import Project
from tests.operations.small import small


@pytest.fixture
def lake(tmp_path, spark):
    """The small programme on Spark, in a folder whose name is no safe pattern, URL or literal."""
    return small(Project(tmp_path / "it's [a] 100% é", spark.replace("}", f", location: {tmp_path / 'lake'}}}")))

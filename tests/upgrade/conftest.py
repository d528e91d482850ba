"""Warehouses that the released commit writes, by running its own code from git."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

RELEASED_COMMIT = "e79e205"


@pytest.fixture(scope="session")
def run_released(tmp_path_factory):
    """Return a function that runs Python statements on a `project` with the released code, and returns their output."""
    directory = tmp_path_factory.mktemp("released")
    archived = subprocess.run(["git", "archive", RELEASED_COMMIT], cwd=Path(__file__).parents[2], capture_output=True)
    if archived.returncode and not os.environ.get("CI"):
        pytest.skip(f"this copy has no commit {RELEASED_COMMIT}")
    with tarfile.open(fileobj=io.BytesIO(archived.stdout)) as archive:
        archive.extractall(directory)

    def run_statements(project, statements="project.load()"):
        script = f"""
import crisp_assets, json, sys
assert crisp_assets.__file__.startswith({str(directory)!r})
from tests.harness import Project
project = Project(sys.argv[1])
{statements}"""
        environment = os.environ | {"PYTHONPATH": str(directory)}
        return subprocess.check_output([sys.executable, "-c", script, project.root], cwd=directory, env=environment)

    return run_statements

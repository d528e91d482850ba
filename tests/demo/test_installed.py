"""crisp as users install it, run outside the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.graph.serving import serving

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(requirement, folder):
    run("uv", "venv", "--python", sys.executable, "env", cwd=folder)
    run("uv", "pip", "install", "--python", "env", requirement, cwd=folder)
    return folder / "env" / "bin" / "crisp"


def demo(crisp, folder):
    assert "Try these next" in run(crisp, "demo", cwd=folder)
    published = sorted(path.stem for path in (folder / "crisp-demo" / "warehouse" / "publish").glob("*.parquet"))
    assert published == sorted(path.stem for path in (CHECKOUT / "rules_data" / "marts").iterdir())
    return run(crisp, "query", "written_premium", cwd=folder / "crisp-demo")


def test_a_wheel_runs_the_demo_and_serves_its_graph(tmp_path):
    run("uv", "build", "--out-dir", tmp_path / "dist", cwd=CHECKOUT)  # the wheel is built from the source distribution
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    crisp = install(wheel, tmp_path)
    assert "(12 rows)" in demo(crisp, tmp_path)
    with serving(crisp, "crisp-demo", tmp_path) as server:
        assert {"silver", "marts/written_premium"} <= server.assets()


def test_an_install_from_git_runs_the_demo_twice_with_the_same_result(tmp_path):
    crisp = install(f"git+{CHECKOUT.as_uri()}", tmp_path)
    assert demo(crisp, tmp_path) == demo(crisp, tmp_path)

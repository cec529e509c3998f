"""The wheel works outside the checkout, and holds only the product."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT


@pytest.mark.slow
def test_a_wheel_runs_trained_agents_outside_the_checkout(tmp_path):
    source = tmp_path / "source"
    site = tmp_path / "site-packages"
    for package in ("bench", "problems", "rl", "solvers"):
        shutil.copytree(
            ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, source], check=True)
    subprocess.run(
        [*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], check=True
    )
    assert not (site / "bench" / "perf").exists()
    script = (
        "import bench;"
        "rows = bench.run('mdrs', scenario='paper', solvers=['qmix-attn'], instances=1);"
        "print(bench.__file__, rows['status'][0])"
    )
    env = os.environ | {"PYTHONPATH": str(site)}
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=env, text=True
    )
    assert output.split() == [str(site / "bench" / "__init__.py"), "ok"]

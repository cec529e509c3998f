"""The provenance of a run: its commit, library versions and machine."""

import json
import platform
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution, version
from pathlib import Path
from typing import Any

from bench.storage.machine import get_cpu_name

SINGLE_THREAD_ENVIRONMENT = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA", "RAYON")
} | {"VECLIB_MAXIMUM_THREADS": "1"}
"""The environment variables that limit each numerical library to one thread."""

NUMERICAL_LIBRARIES = (
    "clarabel",
    "cvxpy",
    "highspy",
    "numba",
    "numpy",
    "pyomo",
    "pyscipopt",
    "scipy",
    "torch",
)


@cache
def get_library_version(name: str) -> str:
    """Return the version of the installed distribution `name`, or "absent"."""
    try:
        return version(name)
    except PackageNotFoundError:
        return "absent"


def get_commit() -> str | None:
    """Return the checkout's commit, marked if it is dirty, or the one that pip installed from."""
    root = Path(__file__).parents[2]
    if (root / ".git").exists():
        command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40"]
        with suppress(OSError):
            return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    with suppress(PackageNotFoundError):
        origin = json.loads(distribution("uav-optbench").read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")
    return None


def collect_provenance() -> dict[str, Any]:
    """Return the time, the software versions and the machine, for a run's manifest."""
    return {
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": get_commit(),
        "python": platform.python_version(),
        "versions": {
            name: get_library_version(name) for name in ("uav-optbench", *NUMERICAL_LIBRARIES)
        },
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": get_cpu_name(),
        "threads_per_cell": 1,
    }

"""The processor's name, and the cores and memory available within a container or a SLURM job."""

import os
import platform
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

CPU_INFO_FILE = Path("/proc/cpuinfo")
PROCESS_CGROUPS_FILE = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")

WORKER_MEMORY_FRACTION = 0.8
"""The fraction of the available memory that all workers together may use by default."""


@cache
def get_cpu_name() -> str:
    """Return a name that identifies the processor's model."""
    cpu_info = CPU_INFO_FILE.read_text() if CPU_INFO_FILE.exists() else ""
    # ARM reports the implementer and the core design as numbers. Its model names are ambiguous.
    arm_ids = sorted({*re.findall(r"^CPU (?:implementer|part)\s*: (\w+)", cpu_info, re.MULTILINE)})
    model_match = re.search(r"^model name\s*: (.+)", cpu_info, re.MULTILINE)
    if model_match and not arm_ids:
        return model_match[1].strip()
    from llvmlite.binding import get_host_cpu_name

    return " ".join([platform.machine(), get_host_cpu_name(), *arm_ids])


def count_available_cores() -> int:
    """Return the number of cores that the affinity mask, the container and SLURM allow."""
    from joblib import cpu_count  # it reads the affinity mask and a container's quota

    return min(cpu_count(), _count_slurm_cores() or cpu_count())


def get_available_memory_bytes() -> int:
    """Return the minimum of the physical memory and the limits of SLURM and of control groups."""
    all_cores_mb = _read_slurm_variable("MEM_PER_CPU") * _count_slurm_cores()
    slurm_bytes = (_read_slurm_variable("MEM_PER_NODE") or all_cores_mb) * 2**20
    return min(filter(None, [psutil.virtual_memory().total, slurm_bytes, *_iter_cgroup_limits()]))


def compute_memory_limit_bytes(limit_gb: float | None, worker_count: int) -> float:
    """Return one worker's memory limit: `limit_gb` if set, or an equal part of the default."""
    if limit_gb:
        return limit_gb * 1e9
    return WORKER_MEMORY_FRACTION * get_available_memory_bytes() / worker_count


def _read_slurm_variable(name: str) -> int:
    """Return the environment variable SLURM_`name`, or 0 if it is unset or not an integer."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdigit() else 0


def _count_slurm_cores() -> int:
    """Return the number of cores of this SLURM task, or 0 outside a SLURM job."""
    return _read_slurm_variable("CPUS_PER_TASK") or _read_slurm_variable("CPUS_ON_NODE")


def _iter_cgroup_limits() -> Iterator[int]:
    """Yield the memory limits, in bytes, of this process's control groups and their ancestors."""
    if not PROCESS_CGROUPS_FILE.exists():
        return
    for line in PROCESS_CGROUPS_FILE.read_text().splitlines():
        process_group = Path(line.split(":", 2)[2].lstrip("/"))
        for group in (process_group, *process_group.parents):
            version_1_file = CGROUP_ROOT / "memory" / group / "memory.limit_in_bytes"
            version_2_file = CGROUP_ROOT / group / "memory.max"
            for limit_file in (version_2_file, version_1_file):
                with suppress(OSError, ValueError):  # the file is absent, or contains "max"
                    yield int(limit_file.read_text())

"""The speed of the harness, through the command line. It needs two idle cores."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress

import psutil


def measure_command(arguments: str, until_line: str = "", cache: str = "") -> tuple[float, float]:
    """Run a command, and return its wall time in seconds and its peak memory in MB, workers
    excluded.

    With `until_line`, it is stopped at the first line of standard error that starts with that text.
    `cache` replaces the kernel cache directory.
    """
    with tempfile.TemporaryDirectory() as directory:
        start_time = time.perf_counter()
        peak_memory = 0
        process = psutil.Popen(
            [sys.executable, "-m", "bench", *arguments.split()],
            cwd=directory,
            env=os.environ | ({"XDG_CACHE_HOME": cache} if cache else {}),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE if until_line else subprocess.DEVNULL,
            text=True,
        )
        if until_line:
            next(line for line in process.stderr if line.startswith(until_line))
            process.kill()
        while process.poll() is None:
            with suppress(psutil.Error):
                peak_memory = max(peak_memory, process.memory_info().rss)
            time.sleep(0.01)
        if process.returncode and not until_line:
            raise RuntimeError(f"`{arguments}` ended with code {process.returncode}.")
        return time.perf_counter() - start_time, peak_memory / 1e6


def run_study() -> Iterator[str]:
    """Yield the start-up times, the cost of a cell and the speed-up of two jobs."""
    for arguments in ("--help", "list"):
        yield f"{arguments}: {min(measure_command(arguments)[0] for _ in range(3)):.2f} s"
    measure_command("run --problem mdrs --solver random --solver search --instances 1")
    yield f"main job, first result: {measure_command('run --problem mdrs', '1/')[0]:.1f} s"
    with tempfile.TemporaryDirectory() as cache:
        yield (
            "the same from a cold cache: "
            f"{measure_command('run --problem mdrs', '1/', cache)[0]:.1f} s"
        )
    for cells in (1000, 10_000):
        seconds, peak_memory = measure_command(
            f"run --problem mdrs --solver random --instances {cells}"
        )
        yield f"{cells:,} cells of random: {seconds:.1f} s, {peak_memory:.0f} MB"
    one_job_s, two_jobs_s = (
        measure_command(
            f"run --problem mdrs --solver search:moves=100000 --instances 100 --jobs {n}"
        )[0]
        for n in (1, 2)
    )
    yield (
        f"100 cells of search: {one_job_s:.1f} s with one job, {two_jobs_s:.1f} s with two: "
        f"{one_job_s / two_jobs_s:.2f}×"
    )

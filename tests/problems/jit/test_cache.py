"""The disk cache of kernels, across processes."""

import os
import subprocess
import sys

import pytest

CALLEE = """
from problems.jit.decorators import njit_cached
@njit_cached
def inner():
    return {}
"""
CALLER = """
from problems.jit.decorators import njit_cached
from callee import inner
@njit_cached
def outer():
    return inner()
"""


def run_kernel(directory, expression, name="outer", **variables):
    """Return the result of kernel `name` in a new process, and its number of cache hits.

    `inner` returns `expression`, and `variables` are added to the environment.
    """
    (directory / "caller.py").write_text(CALLER)
    (directory / "callee.py").write_text(CALLEE.format(expression))
    script = f"from caller import {name}; print({name}(), len({name}.stats.cache_hits))"
    environment = os.environ | {"XDG_CACHE_HOME": str(directory / "cache")} | variables
    command = [sys.executable, "-Bc", script]
    output = subprocess.check_output(command, cwd=directory, env=environment)
    return tuple(map(int, output.split()))


def test_cache_is_reused_until_callee_code_changes(tmp_path):
    assert run_kernel(tmp_path, 1) == (1, 0)
    assert run_kernel(tmp_path, '1  # a comment\n"""A docstring."""') == (1, 1)
    assert run_kernel(tmp_path, 2) == (2, 0)


@pytest.mark.slow
def test_python_can_call_kernel_cached_only_as_callee(tmp_path):
    """Its bare variant is in the cache by then, and calling that from Python would crash."""
    run_kernel(tmp_path, 7)
    assert run_kernel(tmp_path, 7, "inner") == (7, 0)
    assert run_kernel(tmp_path, 7, "inner") == (7, 1)


@pytest.mark.slow
def test_corrupt_file_is_replaced_and_processors_have_separate_files(tmp_path):
    run_kernel(tmp_path, 1)
    for path in tmp_path.glob("cache/*/*/*"):
        path.write_bytes(path.read_bytes()[:100])
    assert run_kernel(tmp_path, 1) == (1, 0)
    assert run_kernel(tmp_path, 1, NUMBA_CPU_NAME="generic") == (1, 0)
    assert run_kernel(tmp_path, 1) == (1, 1)


@pytest.mark.slow
def test_kernels_are_recompiled_without_writable_cache(tmp_path):
    (tmp_path / "cache").write_text("a file, so that no directory can be created in it")
    assert run_kernel(tmp_path, 1) == (1, 0)
    assert run_kernel(tmp_path, 2) == (2, 0)
    assert not (tmp_path / "__pycache__").exists()

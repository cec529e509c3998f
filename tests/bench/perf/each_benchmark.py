"""Every asv benchmark once, for `make perf-quick`; the file's name keeps it out of `make test`.

asv itself starts a process for each case, and those starts take far longer than the work.
"""

import os
import re
import sys
from itertools import product
from unittest import mock

import pytest
from asv_runner.discovery import disc_benchmarks

from tests.helpers import ROOT

SUITE = ROOT / "bench" / "perf" / "suite"

with mock.patch.object(sys, "path", [str(SUITE.parent), *sys.path]):  # as asv imports it
    BENCHMARKS = list(disc_benchmarks(str(SUITE)))
CASES = [
    pytest.param(benchmark, param_index, id=f"{benchmark.name}({', '.join(values)})")
    for benchmark in BENCHMARKS
    if not benchmark.name.endswith("peakmem_work")  # it does the same work as its timed twin
    for param_index, values in enumerate(product(*benchmark.params))
]
SELECTED_CASES = [case for case in CASES if re.search(os.environ.get("BENCH", ""), str(case.id))]
assert SELECTED_CASES, "BENCH matches no benchmark"


@pytest.mark.parametrize(("benchmark", "param_index"), SELECTED_CASES)
def test_benchmark_runs(benchmark, param_index):
    benchmark.set_param_idx(param_index)
    assert not benchmark.do_setup(), "its setup skipped it"
    try:
        result = benchmark.func(*benchmark._build_params())
    finally:
        benchmark.do_teardown()
    assert benchmark.type != "track" or result > 0

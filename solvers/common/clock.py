"""`time.monotonic()` for compiled code, so that a kernel can check its own deadline."""

import math
import sys
import time
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from problems.jit.decorators import njit_no_refcount

# The clock behind time.monotonic() on each system.
_CLOCK = getattr(time, "CLOCK_UPTIME_RAW" if sys.platform == "darwin" else "CLOCK_MONOTONIC")


@intrinsic
def _call_clock_gettime(_typing_context: Any) -> Any:
    # Calling the C library by name keeps callers cacheable; a ctypes pointer would not.
    def generate(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        int32 = ir.IntType(32)
        int64 = ir.IntType(64)
        double = ir.DoubleType()
        timespec = cgutils.alloca_once(builder, ir.LiteralStructType([int64, int64]))
        signature = ir.FunctionType(int32, [int32, timespec.type])
        function = cgutils.get_or_insert_function(builder.module, signature, "clock_gettime")
        builder.call(function, [int32(_CLOCK), timespec])
        seconds, nanoseconds = (
            builder.sitofp(builder.extract_value(builder.load(timespec), field_index), double)
            for field_index in (0, 1)
        )
        return builder.fadd(seconds, builder.fmul(nanoseconds, double(1e-9)))

    return types.float64(), generate


@njit_no_refcount
def read_clock() -> float:
    """Return `time.monotonic()` in seconds. A call takes about 25 ns, so call it every few dozen
    moves."""
    return _call_clock_gettime()


@njit_no_refcount
def compute_budget_fraction(
    work_count: int, work_limit: int, start_time: float, deadline: float
) -> float:
    """Return the fraction of a search's budget that is used.

    It is measured in time if `deadline` is finite, and otherwise as `work_count` over `work_limit`.
    """
    if deadline == math.inf:
        return work_count / max(work_limit, 1) if work_count < work_limit else 1.0
    return (read_clock() - start_time) / (deadline - start_time) if deadline > start_time else 1.0

"""The decorators that compile every kernel: Numba, with a disk cache that cannot go stale."""

from collections.abc import Callable
from typing import Any

import numba

from problems.jit.cache import KernelCache


def njit_cached[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use, and cache the machine code for later processes.

    Do not use comprehensions in a kernel that fills a named tuple's arrays: with one present,
    Numba 0.68 can eliminate those writes as dead code.
    """
    return _make_kernel(function, _nrt=True)


def njit_no_refcount[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` without reference counting, which can cost more than a short body.

    It must not return an array, which would be freed twice, nor create one, as even `.max()` does.
    """
    return _make_kernel(function, _nrt=False)


def njit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile as `njit_no_refcount` does, and inline into callers: for bodies of inner loops."""
    return _make_kernel(function, _nrt=False, forceinline=True)


def njit_inline_fma[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile as `njit_inline` does, with fused multiply-add, which can change the last bit."""
    return _make_kernel(function, _nrt=False, forceinline=True, fastmath={"contract"})


def njit_fastmath[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile as `njit_no_refcount` does, and let sums be reordered into vector instructions."""
    return _make_kernel(function, _nrt=False, fastmath=True)


def _make_kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Return a dispatcher that Python calls through a wrapper, and other kernels call directly.

    The wrapper unboxes Python objects. For large named tuples it is slow to compile, and most
    kernels never need it.
    """
    if numba.config.DISABLE_JIT:
        return function
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True}
    wrapped = numba.njit(**options)(function)
    bare = numba.njit(no_cpython_wrapper=True, **options)(function)
    wrapped._cache = KernelCache(function, "wrapped")
    bare._cache = KernelCache(function, "bare")
    wrapped.get_call_template = bare.get_call_template
    wrapped.get_overload = bare.get_overload
    return wrapped

"""Timing that excludes compilation."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from numba.core.event import Listener, install_listener


class Stopwatch(Listener):
    """Measures the time since its creation, and can pause while Numba compiles or loads a kernel.

    `read_time` returns seconds. `on_pause` and `on_resume` are called at each end of a pause.
    """

    def __init__(
        self,
        read_time: Callable[[], float] = time.monotonic,
        on_pause: Callable[[], None] = lambda: None,
        on_resume: Callable[[], None] = lambda: None,
    ) -> None:
        self._read_time = read_time
        self._on_pause = on_pause
        self._on_resume = on_resume
        self._start_time = read_time()
        self._pause_start_time = self._start_time
        self._lock_depth = 0
        self.paused_s = 0.0

    def exclude_compilation(self) -> AbstractContextManager[Any]:
        """Return a context in which the stopwatch pauses while Numba holds its compiler lock."""
        return install_listener("numba:compiler_lock", self)

    def get_elapsed_s(self) -> float:
        """Return the seconds since creation, less those of completed pauses."""
        return self._read_time() - self._start_time - self.paused_s

    def on_start(self, event: Any) -> None:
        """Pause when Numba first acquires its re-entrant compiler lock."""
        self._lock_depth += 1
        if self._lock_depth == 1:
            self._pause_start_time = self._read_time()
            self._on_pause()

    def on_end(self, event: Any) -> None:
        """Resume when Numba has fully released the lock."""
        self._lock_depth -= 1
        if self._lock_depth == 0:
            self.paused_s += self._read_time() - self._pause_start_time
            self._on_resume()

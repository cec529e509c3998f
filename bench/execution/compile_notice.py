"""Notifying the user that a first run is slow because Numba compiles kernels."""

import logging
from collections.abc import Callable
from typing import Any

from numba.core.event import Listener

logger = logging.getLogger("bench")


def log_compile_notice() -> None:
    """Log that kernels are being compiled."""
    logger.info("Compiling kernels. This happens once, and is not counted as solving.")


class CompileNotice(Listener):
    """Calls `notify` at the first "numba:compile" event. Loading from the cache raises none."""

    def __init__(self, notify: Callable[[], None] = log_compile_notice) -> None:
        self._notify = notify
        self._has_notified = False

    def on_start(self, event: Any) -> None:
        """Notify, if this is the first compilation."""
        if not self._has_notified:
            self._notify()
            self._has_notified = True

    def on_end(self, event: Any) -> None:
        """Do nothing. `Listener` requires this method."""

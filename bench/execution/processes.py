"""A worker's process control: it ends with its supervisor, and runs each plug-in job in a fork."""

import os
import signal
import traceback
from collections.abc import Callable

CLEANUP_SIGNAL = signal.SIGUSR2
"""Terminates the processes that a job left. That is its default action, and few handle it."""

FORK_SUCCESS_CODE = 86
"""The exit code of a fork that completed. A solver that exits is unlikely to use it."""


def start_watchdog(channel_descriptor: int, watchdog_descriptor: int) -> None:
    """Fork a process that kills this process group when the pipe `watchdog_descriptor` closes.

    The supervisor holds the pipe's write end. A thread could not do this, since native code that
    hangs may never release the GIL.
    """
    if os.fork() == 0:
        os.close(channel_descriptor)
        signal.signal(CLEANUP_SIGNAL, signal.SIG_IGN)
        os.read(watchdog_descriptor, 1)
        os.killpg(0, signal.SIGKILL)
    os.close(watchdog_descriptor)


def run_in_fork(function: Callable[[], None]) -> None:
    """Call `function` in a child process, so that no thread, process or state outlives it.

    If the child dies, this process ends with the same signal or exit code, which the supervisor
    reports.
    """
    signal.signal(CLEANUP_SIGNAL, signal.SIG_IGN)
    child_pid = os.fork()
    if child_pid == 0:
        exit_code = 1
        try:
            signal.signal(CLEANUP_SIGNAL, signal.SIG_DFL)
            function()
            exit_code = FORK_SUCCESS_CODE
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(exit_code)
    exit_code = os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])
    if exit_code < 0:
        os.kill(os.getpid(), -exit_code)
    if exit_code != FORK_SUCCESS_CODE:
        os._exit(exit_code)
    os.killpg(0, CLEANUP_SIGNAL)

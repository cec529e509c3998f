"""A plug-in whose solvers simulate each fault that the harness must isolate."""

import ctypes
import os
import subprocess
import sys
import threading
import time
from functools import cache
from pathlib import Path

import numpy as np

from problems.settings import Settings
from solvers.entry import Solver

TIME_LIMIT_S = 1.0
"""The limit under which the tests run the solvers that exceed one."""
COMPILE_DURATION_S = 1.5 * TIME_LIMIT_S
FAULT_STEP = 2


class Options(Settings):
    """The fault to simulate."""

    fault: str = "none"
    pid_file: str = ""
    """A file to which the policy appends its process id and that of a child process."""


def wait_in_native_code():
    ctypes.PyDLL(None).sleep(600)  # PyDLL does not release the GIL


def build_full_power_action(link_count):
    return np.tile([9, 0, 0], (link_count, 1))


def run_busy_loop():
    while True:
        sum(range(1000))


class FaultyPolicy:
    """Transmits at full power, and simulates its fault at FAULT_STEP."""

    episode_count = 0

    def __init__(self, options, context):
        self.options = options
        self.context = context

    def act(self, observation, deadline):
        action = build_full_power_action(len(observation.queue))
        if observation.slot != FAULT_STEP:
            return action
        if self.options.pid_file:
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            with Path(self.options.pid_file).open("a") as file:
                print(os.getpid(), child.pid, file=file)
        FaultyPolicy.episode_count += 1
        match self.options.fault:
            case "class-state":
                return action * (FaultyPolicy.episode_count == 1)
            case "start-thread":
                threading.Thread(target=run_busy_loop, daemon=True).start()
            case "count-threads":
                assert threading.active_count() == 1
            case "highs":
                import highspy

                highs = highspy.Highs()
                highs.silent()
                highs.setOptionValue("threads", 2)
                highs.addVar(0, 1)
                assert highs.run() == highspy.HighsStatus.kOk
            case "hang":
                self.context.report(action)
                wait_in_native_code()
            case "late":
                time.sleep(1.1 * TIME_LIMIT_S)
            case "crash":
                raise ZeroDivisionError("by design")
            case "segfault":
                ctypes.string_at(0)
            case "exit":
                os._exit(7)
            case "nan":
                return action * np.nan
            case "shape":
                return action[1:]
            case "write":
                observation.radio.power_w[:] = 0
            case "memory":
                self.allocation = np.ones(300_000_000)  # 2.4 GB
                time.sleep(30)
            case "torch-threads":
                import torch

                assert torch.get_num_threads() == 1
                print("solvers may print")
        return action


class FaultyPlanner:
    """Reports a poor, a good and a worse solution and a bound, and simulates its fault."""

    def __init__(self, options, context):
        self.fault = options.fault
        self.context = context

    def plan(self, instance, deadline):
        full_power = build_full_power_action(instance.params.links)
        idle = np.zeros_like(full_power)
        slot_count = instance.params.slots
        if self.fault == "hang-before-report":
            wait_in_native_code()
        self.context.report([full_power] + [idle] * (slot_count - 1))
        self.context.report([full_power] * slot_count)
        self.context.report([idle] * slot_count)
        self.context.report_bound(1.0 if self.fault == "bound" else 1e6)
        if self.fault == "hang":
            wait_in_native_code()
        if self.fault == "write":
            instance.fading[:] = 1
        return [full_power] * slot_count


class CompilingPolicy:
    """Calls a kernel whose compilation takes longer than TIME_LIMIT_S."""

    def __init__(self, options, context):
        pass

    def act(self, observation, deadline):
        return build_slow_compiling_kernel()(len(observation.queue))


@cache
def build_slow_compiling_kernel():
    """Return a kernel that makes an idle action, and sleeps for COMPILE_DURATION_S to compile."""
    import numba
    from numba.extending import overload

    def mark_delay():
        pass

    @overload(mark_delay)
    def compile_delay():
        time.sleep(COMPILE_DURATION_S)
        return lambda: None

    @numba.njit
    def build_idle_action(link_count):
        mark_delay()
        return np.zeros((link_count, 3), np.int64)

    return build_idle_action


SOLVERS = [
    Solver("policy", "mdrs", "central", FaultyPolicy, Options, default=False),
    Solver("planner", "mdrs", "clairvoyant", FaultyPlanner, Options, default=False),
    Solver("compiling", "mdrs", "central", CompilingPolicy, default=False),
]

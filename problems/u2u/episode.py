"""One `u2u` episode, simulated slot by slot."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.batches import ActionRanges, BoxedState, box_state
from problems.fairness import compute_jain_index
from problems.jit.decorators import njit_cached
from problems.protocol import Information
from problems.u2u.dynamics import compute_slot_rates, update_payloads
from problems.u2u.gains import (
    Constants,
    Gains,
    Paths,
    allocate_gains,
    build_constants,
    build_paths,
    fill_gains,
)
from problems.u2u.instance import Instance
from problems.u2u.observation import (
    LocalObservation,
    Slot,
    allocate_observation,
    compute_interference,
    fill_observation,
    find_nearest_links,
)
from problems.u2u.scenario import Scenario


def build_constant_action(constants: Constants, link_count: int) -> Ints:
    """Return the action [links, 2] with every link on channel 0 at the lowest power."""
    return np.tile([0, constants.power_w.argmin()], (link_count, 1))


def build_action_ranges(params: Scenario, *batch_shape: int) -> ActionRanges:
    """Return the validator of actions [*batch_shape, links, 2]."""
    assert params.links
    return ActionRanges(
        (*batch_shape, params.links),
        channel=(0, params.uplinks - 1),
        level=(0, len(params.u2u_power_dbm) - 1),
    )


def get_action_limits(params: Scenario) -> tuple[Ints, Ints]:
    """Return the inclusive lower and upper limits of an action, each [links, 2]."""
    return build_action_ranges(params).get_limits()


class _State(NamedTuple):
    """The arrays that an episode's kernels read and write."""

    constants: Constants
    paths: Paths
    fading: tuple
    carried: Floats
    interference: Floats
    history: tuple
    """By slot: the actions, the links' rates and the uplinks' rates."""


@njit_cached
def _wrap_state(state: _State) -> list[_State]:
    return box_state(state)


@njit_cached
def _fill_gains_boxed(boxed_state: list[_State], slot: int, gains: tuple) -> None:
    constants, paths, (fading_u2u, fading_u2b), _, _, _ = boxed_state[0]
    fill_gains(constants, paths, fading_u2u[slot], fading_u2b[slot], Gains(*gains))


@njit_cached
def _apply_action(boxed_state: list[_State], slot: int, gains: tuple, action: Ints) -> float:
    """Record the rates and interference under `action` [links, 2]; return the slot's reward."""
    constants, _, _, carried, interference, (_, u2u_rates, u2b_rates) = boxed_state[0]
    compute_slot_rates(constants, Gains(*gains), action, u2u_rates[slot], u2b_rates[slot])
    compute_interference(constants, Gains(*gains), action, interference)
    return update_payloads(constants, slot, u2u_rates[slot], u2b_rates[slot], carried)


@njit_cached
def _fill_observation_boxed(
    boxed_state: list[_State],
    slot: int,
    gains: tuple,
    direct_gain: Floats,
    nearest_links: Ints,
    out: tuple,
) -> None:
    constants, _, _, carried, interference, (actions, _, _) = boxed_state[0]
    fill_observation(
        constants,
        Gains(*gains),
        direct_gain,
        carried,
        slot,
        interference,
        actions[slot - 1],
        nearest_links,
        LocalObservation(*out),
    )


class Episode(BoxedState):
    """The simulator of one episode.

    Kernels receive unnamed tuples, which Numba dispatches several times faster than named ones.
    """

    _box_kernel = _wrap_state

    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self.rules = build_constants(instance.params)
        self.paths = build_paths(instance.params, instance.positions, instance.links)
        self.steps, channel_count, _ = instance.fading_u2b.shape
        link_count = len(instance.links)
        self.slot = 0
        self.reward = 0.0
        self.carried = np.zeros(link_count)
        self.rewards = np.zeros(self.steps)
        self.u2u_rates = np.zeros((self.steps, link_count))
        self.u2b_rates = np.zeros((self.steps, channel_count))
        self.actions = np.zeros((self.steps, link_count, 2), np.int64)
        self.interference = np.ones((channel_count, link_count))
        fading = (instance.fading_u2u, instance.fading_u2b)
        history = (self.actions, self.u2u_rates, self.u2b_rates)
        self._arrays = _State(
            self.rules, self.paths, fading, self.carried, self.interference, history
        )
        self._ranges = build_action_ranges(instance.params)
        self._start_slot()

    def _start_slot(self) -> None:
        self.gains = allocate_gains(*self.interference.shape)
        _fill_gains_boxed(self._state, self.slot, self.gains[:])

    @cached_property
    def _nearest_links(self) -> Ints:
        return find_nearest_links(self.instance.positions, self.instance.links)

    def observe_central(self) -> Slot:
        """Return the `central` observation of the current slot."""
        # Copied: a view would expose the later slots through its base.
        fading = (array[min(self.slot, self.steps - 1)].copy() for array in self._arrays.fading)
        return Slot(self.rules, self.paths, self.gains, self.carried.copy(), self.slot, *fading)

    def observe(self, information: Information) -> Slot | LocalObservation:
        """Return the observation of the current slot for the class `information`."""
        if information != "local":
            return self.observe_central()
        observation = allocate_observation(*self.interference.shape)
        direct_gain = self.gains.cross.diagonal(0, 1, 2).copy()
        _fill_observation_boxed(
            self._state, self.slot, self.gains[:], direct_gain, self._nearest_links, observation[:]
        )
        return observation

    def step(self, action: Any) -> Ints:
        """Apply `action` [links, 2], begin the next slot and return the validated action."""
        validated = self._ranges.validate_action(action)
        self.actions[self.slot] = validated
        self.reward = _apply_action(self._state, self.slot, self.gains[:], validated)
        self.rewards[self.slot] = self.reward
        self.slot += 1
        if self.slot < self.steps:
            self._start_slot()
        return validated

    def idle_action(self) -> Ints:
        """Return the action [links, 2] with every link on channel 0 at the lowest power."""
        return build_constant_action(self.rules, len(self.carried))

    def restarts_policy(self) -> bool:
        """Return False: one policy runs the whole episode."""
        return False

    def score(self) -> dict[str, float]:
        """Return the objective and the metrics of the completed episode."""
        rates = self.u2u_rates
        payload = self.rules.payload
        is_undelivered = rates.cumsum(axis=0)[:-1] < payload
        undelivered_rates = np.concatenate([rates[0], rates[1:][is_undelivered]])
        return {
            "objective": float(self.rewards.sum()),
            "fairness": compute_jain_index(self.carried),
            "u2b_rate": float(self.u2b_rates.sum() / self.steps),
            "u2u_rate": float(self.u2u_rates.sum() / self.steps),
            "success": float((self.carried >= payload).mean()),
            "outage_share": float((undelivered_rates < payload / self.steps).mean()),
        }

    def trace(self) -> dict[str, Floats]:
        """Return the reward, sum rates, delivered fraction and power usage, each [slots]."""
        power_w = self.rules.power_w[self.actions[..., 1]]
        return {
            "objective": self.rewards,
            "u2b_rate": self.u2b_rates.sum(axis=1),
            "u2u_rate": self.u2u_rates.sum(axis=1),
            "success": (self.u2u_rates.cumsum(axis=0) >= self.rules.payload).mean(axis=1),
            "highest_power_share": (power_w == self.rules.power_w.max()).mean(axis=1),
            "lowest_power_share": (power_w == self.rules.power_w.min()).mean(axis=1),
        }

"""A batch of `u2u` episodes in lockstep, for training. It loops over the kernels of `Episode`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Floats32, Ints
from problems.batches import SlotBatch, box_state, stack_by_episode, stack_by_slot
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.u2u.dynamics import CHANNEL, compute_slot_rates, update_payloads
from problems.u2u.episode import build_action_ranges
from problems.u2u.gains import (
    Constants,
    Gains,
    Paths,
    allocate_gains,
    build_constants,
    build_paths,
    fill_base_gains,
    fill_cross_gain_row,
    fill_direct_gains,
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


class _State(NamedTuple):
    """The arrays of a batch. All but `fading`, `rates` and `gains.cross` are indexed by episode."""

    constants: Constants
    paths: Paths
    fading: tuple
    """fading_u2u and fading_u2b, by slot and episode."""
    gains: Gains
    """All episodes reuse one `cross`, which then stays in the processor's cache."""
    direct_gain: Floats
    carried: Floats
    interference: Floats
    previous_action: Ints
    nearest_links: Ints
    rates: tuple
    """Scratch space for one episode's link rates and uplink rates."""


@njit_inline
def _get_episode_gains(gains: Gains, episode: int) -> Gains:
    """Return a view of one episode's gains. A `cross` of length 1 is shared by all episodes."""
    cross = gains.cross[min(episode, len(gains.cross) - 1)]
    return Gains(cross, gains.floor[episode], gains.to_base[episode], gains.uplink[episode])


@njit_inline
def _start_slot(state: _State, episode: int, slot: int) -> None:
    """Fill the episode's gains for `slot`, except `cross`, unless the episode has ended."""
    links, air, ground = state.paths
    fading_u2u, fading_u2b = state.fading
    if slot < len(fading_u2u):
        gains = _get_episode_gains(state.gains, episode)
        paths = Paths(links[episode], air[episode], ground[episode])
        fill_direct_gains(paths, fading_u2u[slot, episode], state.direct_gain[episode])
        fill_base_gains(
            state.constants, paths, fading_u2u[slot, episode], fading_u2b[slot, episode], gains
        )


@njit_no_refcount
def _apply_actions(state: _State, slot: int, actions: Ints, rewards: Floats) -> None:
    """Apply `actions` [episodes, links, 2], write `rewards` [episodes] and begin the next slot."""
    constants = state.constants
    links, air, ground = state.paths
    u2u_rates, u2b_rates = state.rates
    for episode in range(len(actions)):
        gains = _get_episode_gains(state.gains, episode)
        paths = Paths(links[episode], air[episode], ground[episode])
        for link in range(len(u2u_rates)):
            channel = actions[episode, link, CHANNEL]
            state.previous_action[episode, link, CHANNEL] = channel
            fill_cross_gain_row(paths, state.fading[0][slot, episode], link, channel, gains.cross)
        compute_slot_rates(constants, gains, actions[episode], u2u_rates, u2b_rates)
        compute_interference(constants, gains, actions[episode], state.interference[episode])
        carried = state.carried[episode]
        rewards[episode] = update_payloads(constants, slot, u2u_rates, u2b_rates, carried)
        _start_slot(state, episode, slot + 1)


@njit_no_refcount
def _fill_observations(state: _State, slot: int, channels: Floats32, left: Floats32) -> None:
    """Fill the two fields of a `LocalObservation` with a leading episode axis."""
    for episode in range(len(state.carried)):
        fill_observation(
            state.constants,
            _get_episode_gains(state.gains, episode),
            state.direct_gain[episode],
            state.carried[episode],
            slot,
            state.interference[episode],
            state.previous_action[episode],
            state.nearest_links[episode],
            LocalObservation(channels[episode], left[episode]),
        )


@njit_no_refcount
def _fill_batch_gains(state: _State, slot: int, out: Gains) -> None:
    """Write every episode's gains in `slot`, with `cross` on all channels, into `out`."""
    links, air, ground = state.paths
    fading_u2u, fading_u2b = state.fading
    for episode in range(len(links)):
        paths = Paths(links[episode], air[episode], ground[episode])
        gains = _get_episode_gains(out, episode)
        fill_gains(
            state.constants, paths, fading_u2u[slot, episode], fading_u2b[slot, episode], gains
        )


@njit_cached
def _wrap_state(state: _State) -> list[_State]:
    return box_state(state)


@njit_cached
def _start_first_slot(boxed_state: list[_State]) -> None:
    for episode in range(len(boxed_state[0].carried)):
        _start_slot(boxed_state[0], episode, 0)


@njit_cached
def _apply_actions_boxed(
    boxed_state: list[_State], slot: int, actions: Ints, rewards: Floats
) -> None:
    _apply_actions(boxed_state[0], slot, actions, rewards)


@njit_cached
def _fill_observations_boxed(
    boxed_state: list[_State], slot: int, channels: Floats32, left: Floats32
) -> None:
    _fill_observations(boxed_state[0], slot, channels, left)


@njit_cached
def _fill_batch_gains_boxed(boxed_state: list[_State], slot: int, out: Gains) -> None:
    _fill_batch_gains(boxed_state[0], slot, out)


class Batch(SlotBatch):
    """One episode for each instance, all at the same slot. The instances share their parameters."""

    _box_kernel = _wrap_state
    _step_kernel = _apply_actions_boxed

    def __init__(self, instances: Sequence[Instance]) -> None:
        super().__init__(instances)
        params = self.params
        self.rules = build_constants(params)
        positions, links = stack_by_episode(instances, "positions", "links")
        self._shape = (len(instances), params.uplinks, params.links)
        self.carried = np.zeros(links.shape[:2])
        gains = allocate_gains(*self._shape)
        # Only the channels in use are filled; the others are multiplied by 0.
        gains = gains._replace(cross=np.zeros_like(gains.cross[:1]))
        self._arrays = _State(
            self.rules,
            build_paths(params, positions, links),
            stack_by_slot(instances, "fading_u2u", "fading_u2b"),
            gains,
            np.empty(self._shape),
            self.carried,
            np.ones(self._shape),
            np.zeros_like(links),
            find_nearest_links(positions, links),
            (np.empty(params.links), np.empty(params.uplinks)),
        )
        self._ranges = build_action_ranges(params, len(instances))
        _start_first_slot(self._state)

    def observe_agents(self) -> LocalObservation:
        """Return the `local` observation, with a leading episode axis."""
        observation = allocate_observation(*self._shape)
        _fill_observations_boxed(self._state, self.slot, *observation)
        return observation

    def observe_central(self) -> Slot:
        """Return the `central` observation, with a leading episode axis on its arrays."""
        observed_slot = min(self.slot, self.steps - 1)
        gains = allocate_gains(*self._shape)
        _fill_batch_gains_boxed(self._state, observed_slot, gains)
        fading = (array[observed_slot].copy() for array in self._arrays.fading)
        return Slot(self.rules, self._arrays.paths, gains, self.carried.copy(), self.slot, *fading)

"""A batch of `mdrs` frames in lockstep, for training. It loops over the kernels of `Episode`."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.batches import SlotBatch, box_state, stack_by_episode, stack_by_slot
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.mdrs.channel import Channel, allocate_channel, fill_channel, get_stacked_channel
from problems.mdrs.dynamics import admit_arrivals, serve_queues, transmit_packets
from problems.mdrs.episode import build_action_ranges
from problems.mdrs.instance import Instance
from problems.mdrs.observation import LocalObservation, Slot, allocate_observation, fill_observation
from problems.mdrs.radio import Radio, build_radio


class _State(NamedTuple):
    """The arrays of a batch. `channel` and the packet counts have a leading episode axis."""

    radio: Radio
    instance_arrays: tuple
    """tx, rx, jammer, fading and arrivals: jammer by episode, the others by slot and episode."""
    channel: Channel
    queue: Ints
    total: Ints
    sent: Ints


@njit_inline
def _start_slot(state: _State, episode: int, slot: int) -> None:
    """Fill the episode's channel for `slot` and admit its arrivals, unless the frame has ended."""
    tx, rx, jammer, fading, arrivals = state.instance_arrays
    if slot < len(arrivals):
        channel = get_stacked_channel(state.channel, episode)
        slot_tx = tx[slot, episode]
        slot_rx = rx[slot, episode]
        slot_fading = fading[slot, episode]
        fill_channel(state.radio, slot, slot_tx, slot_rx, jammer[episode], slot_fading, channel)
        admit_arrivals(state.radio, arrivals[slot, episode], state.queue[episode])


@njit_no_refcount
def _apply_actions(state: _State, slot: int, actions: Ints, rewards: Floats) -> None:
    """Apply `actions` [episodes, links, 3], write `rewards` [episodes] and begin the next slot."""
    radio, _, channels, queue, total, sent = state
    for episode in range(len(queue)):
        channel = get_stacked_channel(channels, episode)
        transmit_packets(radio, channel, queue[episode], actions[episode], sent[episode])
        rewards[episode] = serve_queues(radio, sent[episode], queue[episode], total[episode])
        _start_slot(state, episode, slot + 1)


@njit_no_refcount
def _fill_observations(state: _State, slot: int, out: tuple) -> None:
    """Fill `out`, the fields of a `LocalObservation` with a leading episode axis."""
    radio, _, channels, queue, total, _ = state
    for episode in range(len(queue)):
        observation = LocalObservation(
            out[0][episode],
            out[1][episode],
            out[2][episode],
            out[3][episode],
            out[4][episode],
            out[5][episode],
            out[6][episode],
        )
        channel = get_stacked_channel(channels, episode)
        fill_observation(radio, channel, queue[episode], total[episode], slot, observation)


@njit_cached
def _wrap_state(state: _State) -> list[_State]:
    return box_state(state)


@njit_cached
def _start_first_slot(boxed_state: list[_State]) -> None:
    for episode in range(len(boxed_state[0].queue)):
        _start_slot(boxed_state[0], episode, 0)


@njit_cached
def _apply_actions_boxed(
    boxed_state: list[_State], slot: int, actions: Ints, rewards: Floats
) -> None:
    _apply_actions(boxed_state[0], slot, actions, rewards)


@njit_cached
def _fill_observations_boxed(boxed_state: list[_State], slot: int, *out: np.ndarray) -> None:
    _fill_observations(boxed_state[0], slot, out)


class Batch(SlotBatch):
    """One frame for each instance, all at the same slot. The instances share their parameters."""

    _box_kernel = _wrap_state
    _step_kernel = _apply_actions_boxed

    def __init__(self, instances: Sequence[Instance]) -> None:
        super().__init__(instances)
        params = self.params
        self.radio = build_radio(params)
        episode_count = len(instances)
        self.queue, self.total, sent = np.zeros((3, episode_count, params.links), np.int64)
        template: Any = allocate_channel(self.radio, params.links)
        self.channel = Channel(
            *(np.empty((episode_count, *field.shape), field.dtype) for field in template)
        )
        tx, rx, fading, arrivals = stack_by_slot(instances, "tx", "rx", "fading", "arrivals")
        (jammer,) = stack_by_episode(instances, "jammer")
        arrays = (tx, rx, jammer, fading, arrivals)
        self._arrays = _State(self.radio, arrays, self.channel, self.queue, self.total, sent)
        self._ranges = build_action_ranges(params, episode_count)
        _start_first_slot(self._state)

    def observe_agents(self) -> LocalObservation:
        """Return the `local` observation, with a leading episode axis."""
        observation = allocate_observation(*self.queue.shape)
        _fill_observations_boxed(self._state, self.slot, *observation)
        return observation

    def observe_central(self) -> Slot:
        """Return the `central` observation, with a leading episode axis on its arrays."""
        observed_slot = min(self.slot, self.steps - 1)
        tx, rx, jammer, fading, _ = self._arrays.instance_arrays
        return Slot(
            self.radio,
            deepcopy(self.channel),
            self.queue.copy(),
            self.total.copy(),
            self.slot,
            self.steps,
            tx[observed_slot].copy(),
            rx[observed_slot].copy(),
            jammer,
            fading[observed_slot].copy(),
        )

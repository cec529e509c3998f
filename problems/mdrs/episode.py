"""One `mdrs` frame, simulated slot by slot."""

from typing import Any, NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.batches import ActionRanges, BoxedState, box_state
from problems.fairness import compute_jain_index
from problems.jit.decorators import njit_cached
from problems.mdrs.channel import Channel, allocate_channel, fill_channel
from problems.mdrs.delays import compute_delay_metrics
from problems.mdrs.dynamics import LEVEL, admit_arrivals, serve_queues, transmit_packets
from problems.mdrs.instance import Instance
from problems.mdrs.observation import LocalObservation, Slot, allocate_observation, fill_observation
from problems.mdrs.radio import Radio, build_radio
from problems.mdrs.scenario import Scenario
from problems.protocol import Information


def build_channel(instance: Instance, slot: int) -> Channel:
    """Return the channel of `instance` in `slot`."""
    radio = build_radio(instance.params)
    tx = instance.tx[slot]
    rx = instance.rx[slot]
    channel = allocate_channel(radio, instance.params.links)
    fill_channel(radio, slot, tx, rx, instance.jammer, instance.fading[slot], channel)
    return channel


class _State(NamedTuple):
    """The arrays that an episode's kernels read and write."""

    radio: Radio
    instance_arrays: tuple
    """The instance's tx, rx, jammer, fading and arrivals."""
    queue: Ints
    total: Ints
    history: tuple
    """[slots, links] packets admitted, packets sent and power levels."""


@njit_cached
def _wrap_state(state: _State) -> list[_State]:
    return box_state(state)


@njit_cached
def _prepare_slot(boxed_state: list[_State], slot: int, channel: tuple) -> None:
    """Fill `channel` for `slot`, admit the slot's arrivals and record their number."""
    radio, (tx, rx, jammer, fading, arrivals), queue, _, (admitted, _, _) = boxed_state[0]
    fill_channel(radio, slot, tx[slot], rx[slot], jammer, fading[slot], Channel(*channel))
    for link in range(len(queue)):
        admitted[slot, link] = -queue[link]
    admit_arrivals(radio, arrivals[slot], queue)
    for link in range(len(queue)):
        admitted[slot, link] += queue[link]


@njit_cached
def _apply_action(boxed_state: list[_State], slot: int, channel: tuple, action: Ints) -> float:
    """Transmit under `action` [links, 3], record the outcome and return the slot's reward."""
    radio, _, queue, total, (_, sent, levels) = boxed_state[0]
    for link in range(len(queue)):
        levels[slot, link] = action[link, LEVEL]
    transmit_packets(radio, Channel(*channel), queue, action, sent[slot])
    return serve_queues(radio, sent[slot], queue, total)


@njit_cached
def _fill_observation_boxed(
    boxed_state: list[_State], slot: int, channel: tuple, out: tuple
) -> None:
    radio, _, queue, total, _ = boxed_state[0]
    fill_observation(radio, Channel(*channel), queue, total, slot, LocalObservation(*out))


def build_action_ranges(params: Scenario, *batch_shape: int) -> ActionRanges:
    """Return the validator of actions [*batch_shape, links, 3]."""
    step_range = (-params.beam_steps, params.beam_steps)
    return ActionRanges(
        (*batch_shape, params.links),
        level=(0, params.power_levels),
        tx_step=step_range,
        rx_step=step_range,
    )


def get_action_limits(params: Scenario) -> tuple[Ints, Ints]:
    """Return the inclusive lower and upper limits of an action, each [links, 3]."""
    return build_action_ranges(params).get_limits()


class Episode(BoxedState):
    """The simulator of one frame.

    Kernels receive unnamed tuples, which Numba dispatches several times faster than named ones.
    """

    _box_kernel = _wrap_state

    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self.radio = build_radio(instance.params)
        self.steps, link_count = instance.arrivals.shape
        self.slot = 0
        self.reward = 0.0
        self.rewards = np.zeros(self.steps)
        self.queue, self.total = np.zeros((2, link_count), np.int64)
        history = tuple(np.zeros((3, self.steps, link_count), np.int64))
        self.admitted, self.sent, self._levels = history
        arrays = (instance.tx, instance.rx, instance.jammer, instance.fading, instance.arrivals)
        self._arrays = _State(self.radio, arrays, self.queue, self.total, history)
        self._ranges = build_action_ranges(instance.params)
        self._start_slot()

    def _start_slot(self) -> None:
        self.channel = allocate_channel(self.radio, len(self.queue))
        _prepare_slot(self._state, self.slot, self.channel[:])

    def observe_central(self) -> Slot:
        """Return the `central` observation of the current slot."""
        observed_slot = min(self.slot, self.steps - 1)  # environments also observe after the end
        # Arrays are copied: a view would expose the later slots through its base.
        return Slot(
            self.radio,
            self.channel,
            self.queue.copy(),
            self.total.copy(),
            self.slot,
            self.steps,
            self.instance.tx[observed_slot].copy(),
            self.instance.rx[observed_slot].copy(),
            self.instance.jammer,
            self.instance.fading[observed_slot].copy(),
        )

    def observe(self, information: Information) -> Slot | LocalObservation:
        """Return the observation of the current slot for the class `information`."""
        if information == "central":
            return self.observe_central()
        observation = allocate_observation(len(self.queue))
        _fill_observation_boxed(self._state, self.slot, self.channel[:], observation[:])
        return observation

    def step(self, action: Any) -> Ints:
        """Apply `action` [links, 3], begin the next slot and return the validated action."""
        if self.slot == self.steps:
            raise RuntimeError(f"The episode has ended: slot = {self.slot} of {self.steps}.")
        validated = self._ranges.validate_action(action)
        self.reward = _apply_action(self._state, self.slot, self.channel[:], validated)
        self.rewards[self.slot] = self.reward
        self.slot += 1
        if self.slot < self.steps:
            self._start_slot()
        return validated

    def idle_action(self) -> Ints:
        """Return the action [links, 3] in which no link transmits."""
        return np.zeros((len(self.queue), 3), np.int64)

    def restarts_policy(self) -> bool:
        """Return False: one policy runs the whole frame."""
        return False

    def score(self) -> dict[str, float]:
        """Return the objective and the metrics of the completed frame."""
        backlog = (self.admitted - self.sent).cumsum(axis=0) + self.sent
        is_attempt = (self._levels > 0) & (backlog > 0)
        is_outage = self.sent[is_attempt] == 0
        power_w = self.radio.power_w[self._levels].sum()
        return {
            "objective": float(self.rewards.sum()),
            "fairness": compute_jain_index(self.total),
            "packets": int(self.total.sum()),
            "dropped": int((self.instance.arrivals - self.admitted).sum()),
            **compute_delay_metrics(self.admitted, self.sent),
            "outage_share": float(is_outage.mean()) if is_attempt.any() else 0.0,
            "energy_j": float(power_w * self.instance.params.slot_ms / 1000),
        }

    def trace(self) -> dict[str, Floats | Ints]:
        """Return the reward, the cumulative fairness and the packets sent, each [slots]."""
        return {
            "objective": self.rewards,
            "fairness": np.array([compute_jain_index(total) for total in self.sent.cumsum(axis=0)]),
            "packets": self.sent.sum(axis=1),
        }

"""The baseline for `mdrs`: its rules and observations in NumPy, vectorised over the episodes."""

from collections.abc import Sequence

import numpy as np

from problems.arrays import Floats, Ints
from problems.batches import stack_by_episode
from problems.errors import InputError
from problems.mdrs.channel import EDGE_TOLERANCE_DEG
from problems.mdrs.instance import Instance
from problems.mdrs.radio import FLAT, build_radio


def _wrap_degrees(degrees: Floats) -> Floats:
    """Return `degrees` wrapped to ±180."""
    return degrees - 360 * np.rint(degrees / 360)


class Batch:
    """A NumPy counterpart of `problems.mdrs.batch.Batch`."""

    def __init__(self, instances: Sequence[Instance]) -> None:
        self.params = instances[0].params
        self.radio = build_radio(instances[0].params)
        is_flat = self.radio.antenna == FLAT and all(
            len(instance.jammer) == 2 for instance in instances
        )
        if not (is_flat and self.radio.beam_steps and self.radio.weighs_fairness):
            raise InputError("This baseline takes only P2 with steered flat lobes in one plane.")
        self.arrays = stack_by_episode(instances, "tx", "rx", "jammer", "fading", "arrivals")
        self.queue, self.total = np.zeros((2, len(instances), self.params.links), np.int64)
        self.slot = 0
        self.link_indices = np.arange(self.params.links)
        self.half_beamwidth = self.radio.beamwidth_deg / 2 + EDGE_TOLERANCE_DEG
        self.step_deg = self.radio.beamwidth_deg / (2 * self.radio.beam_steps)
        self.steps = np.array(
            sorted(range(-self.radio.beam_steps, self.radio.beam_steps + 1), key=abs)
        )
        self._start_slot()

    def __len__(self) -> int:
        return len(self.queue)

    def _start_slot(self) -> None:
        """Compute the slot's gains and bearings, and admit its arrivals."""
        radio = self.radio
        (tx, rx, jammer, fading, arrivals) = self.arrays
        sources = np.concatenate([tx[:, self.slot], jammer[:, None]], axis=1)
        dx, dy = (rx[:, self.slot, None, :, axis] - sources[:, :, None, axis] for axis in (0, 1))
        self.gain = radio.gain_at_1m * fading[:, self.slot] / np.maximum(dx * dx + dy * dy, 1)
        bearing = np.degrees(np.arctan2(dy, dx))
        boresight = bearing[:, self.link_indices, self.link_indices]
        self.tx_offset = _wrap_degrees(bearing[:, :-1] - boresight[:, :, None])
        self.rx_offset = _wrap_degrees(bearing - boresight[:, None])
        sweep = _wrap_degrees(bearing[:, -1] - radio.jammer_beamwidth_deg * (self.slot + 1))
        inside = np.abs(sweep) <= radio.jammer_beamwidth_deg / 2 + EDGE_TOLERANCE_DEG
        self.gain[:, -1] *= np.where(inside, radio.jammer_main_w, radio.jammer_side_w)
        self.queue = np.minimum(self.queue + arrivals[:, self.slot], radio.buffer)

    def _get_lobe_gain(self, offset: Floats) -> Floats:
        """Return the linear antenna gain at `offset` degrees from the boresight."""
        return np.where(
            np.abs(offset) <= self.half_beamwidth, self.radio.main_gain, self.radio.side_gain
        )

    def observe_agents(self) -> tuple[np.ndarray, ...]:
        """Return the fields of the local observation, with a leading episode axis."""
        gain = self.gain[:, :-1]
        others = self.link_indices[:, None] != self.link_indices
        min_offset = np.minimum(np.abs(self.tx_offset), np.abs(self.rx_offset[:, :-1]))
        min_offset = np.minimum(min_offset, min_offset.transpose(0, 2, 1))
        is_visible = (min_offset <= self.half_beamwidth) & others
        is_reachable = min_offset <= 2 * self.half_beamwidth
        received = self.gain * self._get_lobe_gain(self.rx_offset)
        features = np.empty((*gain.shape, 7), np.float32)
        features[..., 1] = 10 * np.log10(gain, dtype=np.float32)
        features[..., 3] = np.abs(self.tx_offset) <= self.half_beamwidth
        features[..., 0] = features[..., 1].transpose(0, 2, 1)
        features[..., 2] = features[..., 3].transpose(0, 2, 1)
        features[..., 4] = self.total[:, None]
        features[..., 5] = self.queue[:, None]
        features[..., 6] = 10 * np.log10(received[:, None, -1])
        features *= is_reachable[..., None]
        covers = (
            np.abs(self.tx_offset[:, :, None] - self.step_deg * self.steps[:, None])
            <= self.half_beamwidth
        )
        leakage = np.einsum("bisj,bij->bis", covers, received[:, :-1] * is_visible)
        tx_step = self.steps[leakage.argmin(axis=-1)]
        near = is_reachable & others
        bearings = np.empty((*gain.shape, 4), np.float32)
        bearings[..., 0] = self.tx_offset
        bearings[..., 3] = self.rx_offset[:, :-1]
        bearings[..., 1] = bearings[..., 3].transpose(0, 2, 1)
        bearings[..., 2] = bearings[..., 0].transpose(0, 2, 1)
        bearings *= near[..., None]
        slot = np.full_like(tx_step, self.slot)
        return features, is_visible, near, tx_step, slot, bearings, self.rx_offset[:, -1]

    def step(self, actions: Ints) -> Floats:
        """Apply `actions` [episodes, links, 3] and return the rewards [episodes]."""
        received = self.gain * self._get_lobe_gain(
            self.rx_offset - self.step_deg * actions[:, None, :, 2]
        )
        lobe = self._get_lobe_gain(self.tx_offset - self.step_deg * actions[:, :, None, 1])
        received[:, :-1] *= lobe * self.radio.power_w[actions[:, :, None, 0]]
        signal = received[:, self.link_indices, self.link_indices]
        received[:, self.link_indices, self.link_indices] = 0
        capacity = (
            self.radio.sinr_thresholds.searchsorted(signal / (1 + received.sum(1)), "right") - 1
        )
        sent = np.minimum(capacity, self.queue)
        self.queue -= sent
        self.total += sent
        squares = np.maximum(len(self.link_indices) * (self.total**2).sum(1), 1)
        rewards = self.total.sum(1) ** 2 / squares * sent.sum(1)
        self.slot += 1
        if self.slot < self.params.slots:
            self._start_slot()
        return rewards

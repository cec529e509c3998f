"""The `central` and `local` observations of a slot."""

import math
from typing import NamedTuple

import numpy as np

from problems.arrays import Bools, Floats, Floats32, Ints
from problems.jit.decorators import njit_inline, njit_no_refcount
from problems.mdrs.antenna import compute_rx_gain, compute_tx_gain
from problems.mdrs.channel import RX_END, TX_END, Channel
from problems.mdrs.radio import FLAT, Radio

FEATURES = ("gain_in_db", "gain_out_db", "lobe_in", "lobe_out", "total", "queue", "jamming_db")
"""The paper's (28), for observer i and link j, with all lobes centred.

The gains are from j's sender to i's receiver and from i's sender to j's receiver, over noise, per
watt. The lobes are 1 if that sender's main lobe covers that receiver. The rest are j's own: its
packets so far, its queue, and the jamming over noise at its receiver.
"""


class Slot(NamedTuple):
    """The `central` observation."""

    radio: Radio
    channel: Channel
    queue: Ints
    """[links] with this slot's arrivals."""
    total: Ints
    """[links] packets sent before this slot."""
    slot: int
    slots: int
    tx: Floats
    """[links, 2 or 3] sender positions in metres; `rx` has the receivers'."""
    rx: Floats
    jammer: Floats
    fading: Floats
    """[links + 1, links] the part of `channel.gain` that is fading."""


class LocalObservation(NamedTuple):
    """The `local` observation. Row i is link i's, and is zero for links that it cannot see."""

    features: Floats32
    """[links, links, 7] FEATURES of the link itself and of each `near` link."""
    seen: Bools
    """[links, links] the paper's neighbours: a centred lobe of either link covers the other."""
    near: Bools
    """[links, links] neighbours that some lobe step of either link covers; a superset of `seen`."""
    tx_step: Ints
    """[links] the transmit step by the paper's (22), over the `seen` links."""
    slot: Ints
    """[links] the slot's index."""
    bearings_deg: Floats32
    """[links, links, 4] azimuths, anticlockwise, which the paper's features leave out. For `near`
    links: the other's opposite end as seen from the observer's sender and receiver, then the
    observer's opposite end from the other's sender and receiver, each measured from that antenna's
    partner."""
    jammer_bearing_deg: Floats32
    """[links] the jammer's azimuth at the receiver, measured from its partner."""


def allocate_observation(*shape: int) -> LocalObservation:
    """Return an uninitialised observation for `shape` = (links,) or (episodes, links)."""
    pair_shape = (*shape, shape[-1])
    return LocalObservation(
        np.empty((*pair_shape, len(FEATURES)), np.float32),
        np.empty(pair_shape, np.bool_),
        np.empty(pair_shape, np.bool_),
        np.empty(shape, np.int64),
        np.empty(shape, np.int64),
        np.empty((*pair_shape, 4), np.float32),
        np.empty(shape, np.float32),
    )


@njit_inline
def _convert_to_db(ratio: float) -> float:
    """Return `ratio` in dB, clipped to ±300 dB and at single precision."""
    return 10 / math.log(10) * math.log(np.float32(min(max(ratio, 1e-30), 1e30)))


@njit_inline
def _find_min_leakage_step(radio: Radio, channel: Channel, seen: Bools, link: int) -> int:
    """Return the transmit step of `link` that leaks least to its `seen` links: the paper's (22)."""
    gain = channel.gain
    beam_steps = radio.beam_steps
    leaking_steps = 0
    for other in range(len(seen)):
        is_affected = seen[link, other] & (gain[link, other] > 0)
        leaking_steps |= channel.tx_cover[link, other] * is_affected
    # A flat lobe that covers no neighbour is optimal, so the sums can be skipped.
    has_leak_free_step = radio.antenna == FLAT and leaking_steps != (2 << 2 * beam_steps) - 1
    min_leakage = np.inf
    best_step = 0
    for rank in range(2 * beam_steps + 1):
        # The order is 0, -1, 1, ..., so a tie goes to the smallest rotation.
        step = (rank + 1) // 2 * (-1 if rank % 2 else 1)
        if has_leak_free_step:
            if not leaking_steps >> (step + beam_steps) & 1:
                return step
            continue
        leakage = 0.0
        for other in range(len(seen)):
            if seen[link, other]:
                excess_gain = compute_tx_gain(radio, channel, link, other, step) - radio.side_gain
                rx_gain = compute_rx_gain(radio, channel, link, other, 0)
                leakage += excess_gain * gain[link, other] * rx_gain
        if leakage < min_leakage:
            min_leakage = leakage
            best_step = step
    return best_step


@njit_inline
def _write_neighbour_features(
    channel: Channel,
    queue: Ints,
    total: Ints,
    centre_bit: int,
    observer: int,
    neighbour: int,
    out: LocalObservation,
) -> None:
    """Write the features of link `neighbour` into row `observer` of `out`.

    Values that both links observe also go into row `neighbour`, whose jamming must be filled.
    """
    features = out.features
    bearings = out.bearings_deg
    tx_bearing = channel.offset_deg[TX_END, observer, neighbour]
    bearings[observer, neighbour, 0] = bearings[neighbour, observer, 2] = tx_bearing
    rx_bearing = channel.offset_deg[RX_END, neighbour, observer]
    bearings[observer, neighbour, 1] = bearings[neighbour, observer, 3] = rx_bearing
    gain_db = _convert_to_db(channel.gain[neighbour, observer])
    features[observer, neighbour, 0] = features[neighbour, observer, 1] = gain_db
    is_covered = channel.tx_cover[neighbour, observer] >> centre_bit & 1
    features[observer, neighbour, 2] = features[neighbour, observer, 3] = is_covered
    features[observer, neighbour, 4] = total[neighbour]
    features[observer, neighbour, 5] = queue[neighbour]
    features[observer, neighbour, 6] = features[neighbour, neighbour, 6]


@njit_no_refcount
def fill_observation(
    radio: Radio, channel: Channel, queue: Ints, total: Ints, slot: int, out: LocalObservation
) -> None:
    """Write the `local` observation of `slot`. `queue` and `total` are packet counts [links]."""
    gain, tx_cover, rx_cover, _, _ = channel
    features, seen, near, tx_step, slots = out[:5]
    link_count = len(queue)
    centre_bit = radio.beam_steps
    features.fill(0)
    out.bearings_deg.fill(0)
    slots.fill(slot)
    for link in range(link_count):
        jamming = gain[link_count, link] * compute_rx_gain(radio, channel, link_count, link, 0)
        features[link, link, 6] = _convert_to_db(jamming)
        out.jammer_bearing_deg[link] = channel.offset_deg[RX_END, link_count, link]
    for link in range(link_count):
        for other in range(link + 1):  # the relations are symmetric, so each pair is visited once
            cover = tx_cover[other, link] | rx_cover[other, link]
            cover |= tx_cover[link, other] | rx_cover[link, other]
            seen[other, link] = seen[link, other] = (other != link) & (cover >> centre_bit & 1)
            near[other, link] = near[link, other] = (other != link) & (cover != 0)
            if cover:
                _write_neighbour_features(channel, queue, total, centre_bit, other, link, out)
                if other != link:
                    _write_neighbour_features(channel, queue, total, centre_bit, link, other, out)
    for link in range(link_count):
        tx_step[link] = _find_min_leakage_step(radio, channel, seen, link)

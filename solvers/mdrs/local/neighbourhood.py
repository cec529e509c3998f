"""The gains that a link can derive from its own row of the local observation."""

from typing import NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.mdrs.antenna import compute_off_axis_gain, get_flat_gain
from problems.mdrs.channel import RX_END, TX_END, compute_covering_steps
from problems.mdrs.observation import FEATURES, LocalObservation
from problems.mdrs.radio import FLAT, Radio

GAIN_IN, GAIN_OUT, TOTAL, QUEUE, JAMMING = map(
    FEATURES.index, ("gain_in_db", "gain_out_db", "total", "queue", "jamming_db")
)
NEIGHBOUR_TX = 2
"""Columns of `bearings_deg`: the observer's bearing from the neighbour's sender and receiver."""
NEIGHBOUR_RX = 3
"""In `bearings_deg`: where the observer lies from the other link's sender and receiver."""


class Neighbourhoods(NamedTuple):
    """The gains between each link and its near links, over the noise and per watt.

    A pair is a link and one neighbour. An antenna is the link's TX_END or RX_END. A step index is
    step + beam_steps.
    """

    pair_offsets: Ints
    """[links + 1] the pairs of link i run from entry i up to entry i + 1."""
    neighbour: Ints
    """[pairs] the index of the neighbour."""
    path: Floats
    """[pairs, antenna] between that antenna and the neighbour's opposite end, without antenna
    gains."""
    lobe: Floats
    """[pairs, antenna, step_index] that antenna's gain along the path."""
    neighbour_lobe: Floats
    """[pairs, antenna, step_index] the gain of the neighbour's antenna at the path's far end."""
    direct_path: Floats
    """[links] from a link's sender to its receiver."""
    partner_gain: Floats
    """[step_index] any antenna's gain toward its partner."""
    jamming: Floats
    """[links, step_index] over the noise."""


@njit_no_refcount
def fill_gains_toward(radio: Radio, bearing_deg: float, out: Floats) -> None:
    """Write into `out` [step_index] the antenna's gain toward `bearing_deg` from the partner,
    assuming that all UAVs are at one height."""
    width = radio.beamwidth_deg
    max_step = radio.beam_steps
    cover = compute_covering_steps(bearing_deg, width, max_step)
    for step in range(-max_step, max_step + 1):
        if radio.antenna == FLAT:
            out[step + max_step] = get_flat_gain(radio, cover, step)
        else:
            angle = abs(bearing_deg - step * width / (2 * max(max_step, 1)))
            out[step + max_step] = compute_off_axis_gain(radio, min(angle, 360 - angle))


@njit_inline
def compute_path_gain(observation: LocalObservation, link: int, other: int, antenna: int) -> float:
    """Return the linear path gain between the link's `antenna` and the opposite end of `other`."""
    return 10 ** (
        observation.features[link, other, GAIN_OUT if antenna == TX_END else GAIN_IN] / 10
    )


@njit_no_refcount
def fill_lobes(
    radio: Radio,
    observation: LocalObservation,
    link: int,
    other: int,
    antenna: int,
    lobe: Floats,
    neighbour_lobe: Floats,
) -> None:
    """Write the antenna gains along one interference path between `link` and `other`, one for each
    lobe step.

    `lobe` gets those of `link`'s `antenna` (TX_END or RX_END), and `neighbour_lobe` those of
    `other`'s antenna at the path's far end: its receiver if `antenna` is TX_END, and otherwise its
    sender.
    """
    fill_gains_toward(radio, observation.bearings_deg[link, other, antenna], lobe)
    fill_gains_toward(
        radio, observation.bearings_deg[link, other, NEIGHBOUR_RX - antenna], neighbour_lobe
    )


@njit_no_refcount
def compute_incident_jamming(
    radio: Radio, observation: LocalObservation, link: int, lobe: Floats
) -> float:
    """Return the jamming over the noise before the link's receive antenna, and write that antenna's
    gains toward the jammer into `lobe` [step_index]."""
    fill_gains_toward(radio, observation.jammer_bearing_deg[link], lobe)
    return 10 ** (observation.features[link, link, JAMMING] / 10) / lobe[radio.beam_steps]


@njit_cached
def build_neighbourhoods(radio: Radio, observation: LocalObservation) -> Neighbourhoods:
    """Return the neighbourhoods of all links, each from its own row of `observation`."""
    link_count = len(observation.slot)
    step_count = 2 * radio.beam_steps + 1
    pair_count = observation.near.sum()
    pair_offsets = np.zeros(link_count + 1, np.int64)
    neighbours = np.empty(pair_count, np.int64)
    lobe = np.empty((pair_count, 2, step_count))
    neighbour_lobe = np.empty((pair_count, 2, step_count))
    path = np.empty((pair_count, 2))
    direct_path = np.empty(link_count)
    partner_gain = np.empty(step_count)
    jamming = np.empty((link_count, step_count))
    fill_gains_toward(radio, 0.0, partner_gain)
    pair = 0
    for link in range(link_count):
        direct_path[link] = compute_path_gain(observation, link, link, RX_END)
        incident_jamming = compute_incident_jamming(radio, observation, link, jamming[link])
        for step_index in range(step_count):
            jamming[link, step_index] *= incident_jamming
        for other in range(link_count):
            if observation.near[link, other]:
                for end in range(2):
                    path[pair, end] = compute_path_gain(observation, link, other, end)
                    fill_lobes(
                        radio,
                        observation,
                        link,
                        other,
                        end,
                        lobe[pair, end],
                        neighbour_lobe[pair, end],
                    )
                neighbours[pair] = other
                pair += 1
        pair_offsets[link + 1] = pair
    return Neighbourhoods(
        pair_offsets, neighbours, path, lobe, neighbour_lobe, direct_path, partner_gain, jamming
    )


def compute_mean_side_gain(radio: Radio) -> float:
    """Return an antenna's mean gain toward a link that is not near: over a beamwidth off its
    partner."""
    if radio.antenna == FLAT:
        return radio.side_gain
    angles = np.linspace(min(radio.beamwidth_deg, 180), 180, 33)
    return float(np.mean([compute_off_axis_gain(radio, angle) for angle in angles]))

"""Antenna gains, normalised for use as features."""

import math

import numpy as np

from problems.arrays import Floats
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.mdrs.antenna import compute_rx_gain, compute_tx_gain
from problems.mdrs.channel import RX_END, TX_END, Channel, get_stacked_channel
from problems.mdrs.radio import Radio


@njit_inline
def normalise_lobe_gain(radio: Radio, gain: float) -> float:
    """Map the linear `gain` to [0, 1] in dB, from the antenna's lowest gain to its highest. Flat
    lobes give 0 or 1."""
    if not radio.side_gain < gain < radio.main_gain:
        return 1.0 * (gain > radio.side_gain)
    return math.log(gain / radio.side_gain) / math.log(radio.main_gain / radio.side_gain)


@njit_cached
def compute_centred_lobe_features(radio: Radio, channels: Channel) -> Floats:
    """Return the normalised gains of centred lobes, [TX_END or RX_END, episode, source,
    receiver]. The jammer's TX_END row is zero."""
    episode_count, source_count, link_count = channels.gain.shape
    features = np.zeros((2, episode_count, source_count, link_count))
    _fill_lobe_features(radio, channels, features)
    return features


@njit_no_refcount
def _fill_lobe_features(radio: Radio, channels: Channel, out: Floats) -> None:
    """Write the result of `compute_centred_lobe_features` into `out`."""
    episode_count, source_count, link_count = channels.gain.shape
    for episode in range(episode_count):
        channel = get_stacked_channel(channels, episode)
        for source in range(source_count):
            for link in range(link_count):
                gain = compute_rx_gain(radio, channel, source, link, 0)
                out[RX_END, episode, source, link] = normalise_lobe_gain(radio, gain)
                if source < link_count:
                    gain = compute_tx_gain(radio, channel, source, link, 0)
                    out[TX_END, episode, source, link] = normalise_lobe_gain(radio, gain)

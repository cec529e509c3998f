"""Each link's values in each slot of an `mdrs` solution."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from problems.arrays import Ints
from problems.mdrs.dynamics import LEVEL, RX_STEP, TX_STEP, compute_sinr
from problems.mdrs.episode import Episode
from problems.mdrs.instance import Instance


def iter_trace_steps(instance: Instance, actions: list[Ints]) -> Iterator[dict[str, Any]]:
    """Replay `actions`, and yield each slot's trace columns, each [links]."""
    episode = Episode(instance)
    params = instance.params
    radio = episode.radio
    links = np.arange(params.links)
    for slot, action in enumerate(actions):
        is_silent = action[:, LEVEL] == 0
        power_w = np.where(is_silent, np.nan, radio.power_w[action[:, LEVEL]])
        sinrs = [compute_sinr(radio, episode.channel, action, link) for link in range(params.links)]
        sinr = np.where(is_silent, np.nan, sinrs)
        backlog = episode.queue.copy()
        episode.step(action)
        with np.errstate(divide="ignore"):  # a file may give a fading of 0
            sinr_db = 10 * np.log10(sinr)
        yield {
            "link": links,
            "level": action[:, LEVEL],
            "tx_step": action[:, TX_STEP],
            "rx_step": action[:, RX_STEP],
            "power_dbm": 10 * np.log10(power_w) + 30,
            "sinr_db": sinr_db,
            "rate_mbps": np.where(is_silent, 0, params.bandwidth_mhz * np.log2(1 + sinr)),
            "arrivals": instance.arrivals[slot],
            "dropped": instance.arrivals[slot] - episode.admitted[slot],
            "sent": episode.sent[slot],
            "queue": backlog - episode.sent[slot],
        }

"""Each link's values in each slot of a `u2u` solution."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from problems.arrays import Ints
from problems.u2u.episode import Episode
from problems.u2u.instance import Instance


def iter_trace_steps(instance: Instance, actions: list[Ints]) -> Iterator[dict[str, Any]]:
    """Replay `actions`, and yield each slot's trace columns, each [links]."""
    episode = Episode(instance)
    links = np.arange(len(instance.links))
    for slot, action in enumerate(actions):
        channel, level = action.T
        signal = episode.rules.power_w[level] * episode.gains.cross[channel, links, links]
        episode.step(action)
        with np.errstate(divide="ignore"):  # a file may give a fading of 0
            sinr_db = 10 * np.log10(signal / episode.interference[channel, links])
        yield {
            "link": links,
            "channel": channel,
            "level": level,
            "power_dbm": np.array(instance.params.u2u_power_dbm, float)[level],
            "sinr_db": sinr_db,
            "rate": episode.u2u_rates[slot],
            "remaining": np.maximum(episode.rules.payload - episode.carried, 0),
            "delivered": episode.carried >= episode.rules.payload,
            "uplink_rate": episode.u2b_rates[slot, channel],
        }

"""The optimum of a small `taskmap` episode, by enumeration."""

import copy
import itertools
import math

MUTABLE_STATE_FIELDS = ("node", "used", "running", "offers", "ledger")


def compute_optimum(episode):
    """Return the minimum cost of `episode`, over every remaining placement and rejection."""
    if episode.window == episode.steps:
        return episode.score()["objective"]
    offers = episode.observe().offers
    nodes = range(len(episode.instance.nodes))
    choices = [
        [None, *itertools.product(nodes, repeat=len(request.tasks))] for request in offers.values()
    ]
    optimum = math.inf
    for choice in itertools.product(*choices):
        branch = copy.copy(episode)
        copies = {
            name: getattr(episode.cluster_state, name).copy() for name in MUTABLE_STATE_FIELDS
        }
        branch.cluster_state = episode.cluster_state._replace(**copies)
        branch.step(dict(zip(offers, choice, strict=True)))
        optimum = min(optimum, compute_optimum(branch))
    return optimum

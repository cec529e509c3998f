"""`taskmap` instances with features that the generator never produces."""

from dataclasses import replace

import numpy as np


def make_edge_case_instance(instance, seed):
    """Add self-loops, parallel and opposite edges, placement costs and asymmetric link costs.

    The link costs get a non-zero diagonal, and the order of the requests is reversed.
    """
    rng = np.random.default_rng(seed)
    node_count = len(instance.nodes)
    requests = [
        request._replace(
            edges=rng.integers(len(request.tasks), size=(6, 2)),
            bandwidth=rng.integers(0, 9, 6).astype(float),
            placement_cost=rng.uniform(0, 9, (len(request.tasks), node_count))
            if index % 2 == 0
            else None,
        )
        for index, request in enumerate(instance.requests)
    ]
    link_cost = instance.link_cost + rng.integers(0, 3, (node_count, node_count)) / 2
    return replace(instance, requests=requests[::-1], link_cost=link_cost)

"""How fast the step objective discounts the imbalance of later windows.

Only requests that arrive and are accepted can reduce an imbalance. If each removes a fixed
fraction of it, Poisson arrivals make it decay by a factor that is exponential in their rate.
"""

import math

import numpy as np

from problems.taskmap.observation import Window
from problems.taskmap.scenario import Scenario

SATURATION_RATE = 0.3
"""Accepted arrivals per window, above which a faster decay gained nothing on validation
instances. The options `persistence` and `horizon` apply unchanged from this rate on."""

TUNED_OUTAGE_PROBABILITY = 0.01
"""The outages that the defaults of `persistence` and `horizon` already account for."""

MIN_COST_RATIO = 0.2
"""The accepted fraction of requests is taken to rise linearly from 0 to 1 as the ratio of their
failure cost to their imbalance cost rises from this value to 1. Tuned on validation instances."""


def compute_relative_rate(observation: Window, params: Scenario) -> float:
    """Return the expected rate of accepted requests, in units of SATURATION_RATE.

    Arrivals count for at most 1. Evictions beyond those of the default scenario add to that, since
    an evicted request is offered again.
    """
    requests = list(observation.offers.values())
    requests += (running.request for running in observation.running.values())
    arrival_rate = params.request_rate if params.requests is None else params.requests
    task_count = sum(params.tasks) / 2
    duration = sum(params.duration) / 2
    if not arrival_rate:  # The requests come from a file, so the current ones are the only sample.
        arrival_rate = sum(1 / request.duration for request in requests)  # Little's law
        task_count = sum(len(request.tasks) for request in requests) / len(requests)
        duration = len(requests) / arrival_rate
    weights = observation.weights
    resource_weights = np.array([weights.cpu, 1 - weights.cpu])
    loads = np.concatenate([request.tasks for request in requests]) @ resource_weights
    sizes = observation.capacity @ resource_weights
    node_count = len(sizes)
    task_utilisation = loads.sum() / len(loads) * node_count / sizes.sum()
    # The root mean square deviation that a request's tasks leave on uniformly random empty nodes.
    deviation = task_utilisation * math.sqrt(task_count * (node_count - 1)) / node_count
    imbalance_cost = weights.balance * deviation * duration
    failure_cost = weights.failure * task_count
    cost_ratio = failure_cost / imbalance_cost if failure_cost < imbalance_cost else 1.0
    accepted_fraction = max(cost_ratio - MIN_COST_RATIO, 0.0) / (1 - MIN_COST_RATIO)
    accepted_rate = min(arrival_rate * accepted_fraction, SATURATION_RATE)
    outage_probability = max(params.outage_probability - TUNED_OUTAGE_PROBABILITY, 0.0)
    accepted_rate += outage_probability * min(task_count, node_count) * accepted_fraction
    return accepted_rate / SATURATION_RATE

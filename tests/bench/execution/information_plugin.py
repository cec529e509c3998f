"""A plug-in with solvers that conform to their information class, and solvers that violate it."""

import random

import numpy as np

from solvers.entry import Solver


def make_solver(name, information, choose_levels):
    """Return an mdrs entry whose power levels are `choose_levels(observation, context)`."""

    class Policy:
        def __init__(self, options, context):
            self.context = context

        def act(self, observation, deadline):
            action = np.zeros((self.context.params.links, 3), int)
            action[:, 0] = choose_levels(observation, self.context)
            return action

    return Solver(name, "mdrs", information, Policy)


def get_direct_gains_db(observation):
    return observation.features.diagonal()[0]


def select_top_five(observation, context):
    ranks = get_direct_gains_db(observation).argsort().argsort()
    return 9 * (ranks >= len(observation.slot) - 5)


def draw_per_strong_link(observation, context):
    gains_db = get_direct_gains_db(observation)
    return [context.rng.integers(10) if gain_db > 20 else 0 for gain_db in gains_db]


def draw_for_mask(observation, context):
    levels = np.zeros(len(observation.slot), int)
    is_strong = get_direct_gains_db(observation) > 20
    levels[is_strong] = np.random.randint(10, size=is_strong.sum())
    return levels


def draw_for_top_five(observation, context):
    levels = select_top_five(observation, context)
    return [context.rng.integers(10) if level else 0 for level in levels]


def propagate_max_gain(observation, context):
    """Derive each link's level from the maximum gain within two hops."""
    max_gains = get_direct_gains_db(observation) + 100
    for _ in range(2):
        inbox = context.exchange(np.stack([max_gains, np.ones_like(max_gains)], axis=1))
        max_gains = np.maximum(max_gains, inbox[..., 0].max(axis=1))
    return max_gains.astype(int) % 10


def send_global_sum(observation, context):
    context.exchange(np.full((len(observation.slot), 1), get_direct_gains_db(observation).sum()))
    return 9


def read_all_inboxes(observation, context):
    return int(abs(context.exchange(get_direct_gains_db(observation)[:, None]).sum())) % 10


def encode_slot_index(observation, context):
    return observation.slot + context.state_delay


SOLVERS = [
    make_solver("top-five", "local", select_top_five),
    make_solver("random-per-link", "local", draw_per_strong_link),
    make_solver("random-mask", "local", draw_for_mask),
    make_solver("random-top-five", "local", draw_for_top_five),
    make_solver("random-global", "local", lambda observation, context: random.randrange(10)),
    make_solver("local-messages", "local", propagate_max_gain),
    make_solver("two-hop-max", "distributed", propagate_max_gain),
    make_solver("global-sum", "distributed", send_global_sum),
    make_solver("all-inboxes", "distributed", read_all_inboxes),
    make_solver("slot-index", "central", encode_slot_index),
    make_solver("tdma", "central", lambda observation, context: 0),
]

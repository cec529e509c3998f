"""Exhaustive enumeration of a slot's actions, as a reference for the solvers."""

import itertools

import numpy as np

from problems.jit.decorators import njit_cached
from problems.mdrs.dynamics import transmit_packets


def enumerate_packet_counts(radio, channel, queue, centred=False):
    """Return every distinct vector of sent packets [links] that some action gives in one slot."""
    steps = [0] if centred else range(-radio.beam_steps, radio.beam_steps + 1)
    choices = np.array([(0, 0, 0), *itertools.product(range(1, len(radio.power_w)), steps, steps)])
    choice_indices = np.indices([len(choices)] * len(queue)).reshape(len(queue), -1).T
    sent = np.zeros(choice_indices.shape, queue.dtype)
    sizes = queue + 1
    _transmit_actions(radio, channel, queue, np.ascontiguousarray(choices[choice_indices]), sent)
    _, first_indices = np.unique(np.ravel_multi_index(sent.T, sizes), return_index=True)
    return list(sent[first_indices])


@njit_cached
def _transmit_actions(radio, channel, queue, actions, sent):
    """Write the packets that each of `actions` sends into the same row of `sent`."""
    for index in range(len(actions)):
        transmit_packets(radio, channel, queue, actions[index], sent[index])

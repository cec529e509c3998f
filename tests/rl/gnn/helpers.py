"""Helpers of the agents' tests."""

import pytest
import torch

from rl.gnn.network import stack_graphs

HIDDEN_SIZE = 16


def build_random_network(network_type, encoding_type, layer_count):
    """Return a seeded network with non-zero biases, and its weights as NumPy arrays."""
    torch.manual_seed(0)
    is_local = encoding_type.information == "local"
    network = network_type(encoding_type.widths, HIDDEN_SIZE, layer_count, is_local)
    torch.nn.init.normal_(network.biases)
    return network, {name: tensor.numpy() for name, tensor in network.state_dict().items()}


def make_batch(graphs):
    """Return `graphs` as the input of a torch graph network."""
    return {name: torch.from_numpy(array) for name, array in stack_graphs(graphs).items()}


def mark_slow(*arguments):
    """Return one case of a parametrised test, for the slow tier."""
    return pytest.param(*arguments, marks=pytest.mark.slow)

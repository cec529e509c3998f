"""PPO's policy, on the compiled graph network. It does not import torch.

In a `local` graph each row samples its action from its own softmax. In a `central` one, a single
softmax over all undecided rows samples the next variable and its action, so the order is learned.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from problems.arrays import Floats, Ints
from problems.jit.decorators import njit_cached
from rl.gnn.agents import GraphPolicy
from rl.gnn.decoding import NO_RANDOM_STATE, ROWS_PER_ACTION, Decoder, select_actions
from rl.gnn.encoding import MASKED_LOGIT, UNDECIDED, Encoding
from rl.gnn.forward import Weights, compute_logits
from rl.gnn.graph import Graph
from solvers.common.random_state import RandomState


class ForwardPass(NamedTuple):
    """The input of one forward pass, and the actions sampled from its output."""

    graph: Graph
    actions: Ints
    """[row] UNDECIDED where none was sampled."""
    log_probabilities: Floats
    """[row] 0 where none was sampled."""


class Sampler(Decoder):
    """PPO's decoder, which also reports the log-probabilities of its actions."""

    def iter_passes(
        self, encoding: Encoding, actions: Ints, random_state: RandomState = NO_RANDOM_STATE
    ) -> Iterator[ForwardPass]:
        """Decide the undecided `actions` [variable] in place, and yield each forward pass.

        The actions are the most probable ones, or are sampled given a `random_state`.
        """
        is_local = encoding.information == "local"
        has_undecided = True
        while has_undecided:
            graph = encoding.build_graph(actions)
            row_actions, log_probabilities, has_undecided = _sample_pass(
                self._boxed_weights, graph[:], is_local, random_state, actions
            )
            yield ForwardPass(graph, row_actions, log_probabilities)

    def decode_actions(
        self,
        encoding: Encoding,
        random_state: RandomState = NO_RANDOM_STATE,
        graphs: list[Graph] | None = None,
    ) -> Ints:
        """Return the actions [variable] of `iter_passes`, and append its graphs to `graphs`."""
        actions = encoding.make_initial_actions()
        for forward_pass in self.iter_passes(encoding, actions, random_state):
            if graphs is not None:
                graphs.append(forward_pass.graph)
        return actions


class PpoPolicy(GraphPolicy):
    """The policy of a trained central `ppo` agent."""

    def build_decoder(self, encoding_type: type[Encoding], weights: Mapping[str, Any]) -> Decoder:
        """Return a `Sampler`, which decides the variables in the order that PPO learned."""
        return Sampler(weights)


@njit_cached
def _sample_pass(
    boxed_weights: list[Weights],
    graph_arrays: tuple,
    is_local: bool,
    random_state: RandomState,
    actions: Ints,
) -> tuple[Ints, Floats, bool]:
    """Run one forward pass, and write the variables that it decides to `actions`.

    Return the sampled actions [row], their log-probabilities [row], and whether a variable is
    still undecided.
    """
    graph = Graph(*graph_arrays)  # Numba unboxes a plain tuple faster than a named one
    logits = compute_logits(boxed_weights[0], graph, is_local)
    row_count, action_count = logits.shape
    undecided_count = row_count
    row_actions = np.full(row_count, UNDECIDED)
    log_probabilities = np.zeros(row_count)
    for row in range(0 if is_local else row_count):
        if np.count_nonzero(graph.allowed[row]) == 1:  # a forced action is not sampled
            actions[graph.rows[row]] = logits[row].argmax()
            undecided_count -= 1
            graph.allowed[row].fill(False)
            logits[row].fill(MASKED_LOGIT)
    softmax_logits = logits if is_local else logits.reshape(1, -1)
    sample_count = 1 if is_local or len(random_state) else max(1, row_count // ROWS_PER_ACTION)
    for _ in range(min(sample_count, undecided_count)):
        choices, normalisers = select_actions(softmax_logits, random_state)
        for index, choice in enumerate(choices):
            row, action = divmod(index * action_count + choice, action_count)
            relative_logit = softmax_logits[index, choice] - softmax_logits[index].max()
            log_probabilities[row] = relative_logit - np.log(normalisers[index])
            actions[graph.rows[row]] = action
            row_actions[row] = action
            logits[row].fill(MASKED_LOGIT)
    return row_actions, log_probabilities, (actions == UNDECIDED).any()

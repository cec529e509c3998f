"""Training for every graph agent: imitate a search, then follow the policy gradient.

Both stages learn from `Encoding.score_actions`, which scores all of a variable's actions at once.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from problems.arrays import Floats, Ints
from problems.protocol import Episode, Problem, Reference, resolve_reference
from problems.scenarios import make_rng
from problems.settings import Settings
from rl.gnn.encoding import (
    DROPPED,
    UNDECIDED,
    Encoder,
    Encoding,
    MessagePassingEncoding,
    randomise_scenario,
)
from rl.gnn.graph import Graph
from rl.gnn.message_passing import make_decoder
from rl.gnn.network import GraphNetwork, MessagePassingNetwork, stack_graphs
from rl.gnn.settings import GraphSettings, is_delayed_rl
from rl.gnn.soap import Soap
from rl.training.learner import Iteration, descend
from solvers.common.random_state import make_random_state
from solvers.messages import Exchange
from solvers.protocol import NO_DEADLINE, Context, Policy
from solvers.runner import iter_observations, wrap_with_nowcast

MIN_RELATIVE_SCORE = -30.0
"""Scores are clipped this far below a variable's best, so that no outlier dominates the loss."""

ENTROPY_PER_REMAINING_LAYER = 0.3
"""An extra entropy weight that keeps early announcements uncertain, so competitors can adapt."""


class Example(NamedTuple):
    """One training example."""

    graph: Graph
    action_scores: Floats
    """[row, column × option]"""


class GraphLearner:
    """The `Learner` of a graph agent.

    On delayed state, a central agent imitates on the `nowcast`. Without imitation it uses
    `delayed_encoding_type` in place of `encoding_type`, and no nowcast.
    """

    def __init__(
        self,
        problem: Problem,
        encoding_type: type[Encoding],
        settings: GraphSettings,
        scenario: Settings,
        device: torch.device,
        nowcast: Reference | None = None,
        delayed_encoding_type: type[Encoding] | None = None,
    ) -> None:
        if delayed_encoding_type and is_delayed_rl(settings.to_portable_dict()):
            encoding_type = delayed_encoding_type
            nowcast = None
        self.problem = problem
        self.encoding_type = encoding_type
        self.nowcast = nowcast
        self.settings = settings
        self.scenario = scenario
        self.device = device
        passes_messages = issubclass(encoding_type, MessagePassingEncoding)
        network_type = MessagePassingNetwork if passes_messages else GraphNetwork
        is_local = encoding_type.information == "local"
        self.network = network_type(
            encoding_type.widths, settings.hidden, settings.layers, is_local
        )
        parameters = self.network.to(device).parameters()
        self.optimiser = (
            Soap(parameters, settings.learning_rate)
            if settings.optimiser == "soap"
            else torch.optim.Adam(parameters, settings.learning_rate, (0.9, 0.99), fused=True)
        )
        self.exchange = Exchange()

    def learn(self, iteration: Iteration) -> dict[str, float]:
        """Collect examples from new episodes, and train on each of them once."""
        settings = self.settings
        rng = iteration.rng
        progress = iteration.index / settings.rounds
        is_imitating = progress < settings.imitation
        weights = {name: tensor.cpu().numpy() for name, tensor in self.network.state_dict().items()}
        decoder = make_decoder(self.encoding_type, weights, self.exchange)
        examples: list[Example] = []

        def act_and_record(episode: Episode, encoding: Encoding) -> Any:
            """Return the search's or the sampled joint action, and add its `examples`."""
            if is_imitating:
                joint_action = encoding.run_search(None, settings.teacher_work, NO_DEADLINE, rng)
                actions = encoding.from_joint_action(joint_action)
                graphs = list(_iter_masked_graphs(encoding, actions, settings.views, rng))
            else:
                graphs = []
                actions = decoder.decode_actions(encoding, make_random_state(rng), graphs)
                graphs = graphs[:: max(1, len(graphs) // settings.views)]
                joint_action = encoding.to_joint_action(actions)
            if graphs:
                scores = encoding.score_actions(actions, episode.observe("central"))
                examples.extend(Example(graph, scores[graph.rows]) for graph in graphs)
            return joint_action

        step_count = 0
        for _ in range(settings.episodes):
            scenario = randomise_scenario(self.scenario, self.encoding_type, settings.spread, rng)
            (instance,) = iteration.instances(scenario, 1)
            step_count += self._run_episode(instance, act_and_record).steps
        entropy_weight = (
            0 if is_imitating else settings.entropy * (1 - progress) / (1 - settings.imitation)
        )
        losses = []
        for batch in self._iter_batches(examples, rng):
            loss = self._compute_loss(batch, is_imitating, entropy_weight)
            losses.append(descend(self.optimiser, loss, max_norm=1))
        return {"steps": step_count, "loss": float(np.mean(losses or [0]))}

    def _run_episode(
        self, instance: Any, select_action: Callable[[Episode, Encoding], Any]
    ) -> Episode:
        """Run one episode. `select_action` receives the encodings that the trained agent would."""
        episode = resolve_reference(self.problem.episode)(instance)
        delay = self.settings.state_delay
        information = self.encoding_type.information
        context = Context(instance.params, make_rng("solver", 0), state_delay=delay)

        def make_policy() -> Policy:
            encoder = Encoder(self.encoding_type, instance.params)

            def act(observation: Any, deadline: float) -> Any:
                return select_action(episode, encoder.encode_observation(observation))

            return wrap_with_nowcast(SimpleNamespace(act=act), self.nowcast, context)

        for policy, observation in iter_observations(episode, information, make_policy, delay):
            if information == "distributed":
                self.exchange.connect(observation.near)
            episode.step(policy.act(observation, NO_DEADLINE))
        return episode

    def _compute_loss(
        self, batch: dict[str, Tensor], is_imitating: bool, entropy_weight: float
    ) -> Tensor:
        """Return the imitation loss, or minus the expected score and the entropy bonus."""
        row_count, action_count = batch["scores"].shape
        # The middle axis has length 1, or an entry per layer and the input if messages are passed.
        shape = (row_count, -1, action_count)
        log_policy = self.network(batch).view(shape).log_softmax(-1)
        scores = batch["scores"][:, None].masked_fill(~batch["allowed"].view(shape), -1e30)
        scores = (scores - scores.amax(-1, keepdim=True)).clamp(min=MIN_RELATIVE_SCORE)
        if is_imitating:
            return -(log_policy + self.settings.sharpness * scores).logsumexp(-1).mean()
        remaining_layers = torch.arange(scores.shape[1], device=self.device).flip(0)[:, None]
        entropy_weights = entropy_weight + ENTROPY_PER_REMAINING_LAYER * remaining_layers
        # The policy gradient over all actions at once, in place of the sampled action alone.
        return (log_policy.exp() * (entropy_weights * log_policy - scores)).sum(-1).mean()

    def _iter_batches(
        self, examples: list[Example], rng: np.random.Generator
    ) -> Iterator[dict[str, Tensor]]:
        """Yield shuffled batches of about `settings.batch` examples with equal action counts."""
        examples_by_action_count = defaultdict(list)
        for index in rng.permutation(len(examples)):
            example = examples[index]
            examples_by_action_count[example.action_scores.shape[1]].append(example)
        groups: list[list[Example]] = []
        for bucket in examples_by_action_count.values():
            batch_count = max(1, round(len(bucket) / self.settings.batch))
            groups += [bucket[offset::batch_count] for offset in range(batch_count)]
        for index in rng.permutation(len(groups)):
            graphs, scores = zip(*groups[index], strict=True)
            batch = stack_graphs(graphs)
            batch["scores"] = np.concatenate(scores, dtype=np.float32)
            yield {name: torch.from_numpy(array).to(self.device) for name, array in batch.items()}


def _iter_masked_graphs(
    encoding: Encoding, actions: Ints, graph_count: int, rng: np.random.Generator
) -> Iterator[Graph]:
    """Yield graphs of the solution `actions`, each with a random subset of variables undecided.

    The subsets' sizes are stratified between one variable and all of them.
    """
    variables = np.flatnonzero(actions != DROPPED)
    for stratum in range(graph_count if len(variables) else 0):
        masked_count = 1 + int((stratum + rng.random()) / graph_count * len(variables))
        masked_actions = actions.copy()
        masked_actions[rng.permutation(variables)[:masked_count]] = UNDECIDED
        graph = encoding.build_graph(masked_actions)
        if len(graph.rows):
            yield graph

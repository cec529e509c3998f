"""The graph agents as policies. They do not import torch."""

from collections.abc import Mapping
from typing import Any

from problems.errors import InputError
from problems.protocol import Reference
from rl.gnn.decoding import Decoder
from rl.gnn.encoding import Encoder, Encoding
from rl.gnn.forward import Weights
from rl.gnn.message_passing import make_decoder
from rl.gnn.settings import is_delayed_rl
from rl.training.checkpoint import load_agent
from solvers.protocol import Context, Policy
from solvers.runner import wrap_with_nowcast


class GraphPolicy:
    """A policy that encodes each observation as a graph and decodes the network's best actions.

    `weights` defaults to those of `options.checkpoint`.
    """

    def __init__(
        self,
        encoding_type: type[Encoding],
        options: Any,
        context: Context,
        weights: Mapping[str, Any] | None = None,
    ) -> None:
        weights = weights or load_agent(options, context.params)[1]
        widths = (weights[name].shape[-2] for name in ("embed", "from_edge", "from_option"))
        if weights.keys() != set(Weights._fields) or tuple(widths) != encoding_type.widths:
            raise InputError(
                f"checkpoint={options.checkpoint} holds another network than this solver's."
            )
        self.options = options
        self.context = context
        self.decoder = self.build_decoder(encoding_type, weights)
        self.encoder = Encoder(encoding_type, context.params)

    def build_decoder(self, encoding_type: type[Encoding], weights: Mapping[str, Any]) -> Decoder:
        """Return the decoder that turns this policy's encodings into actions."""
        return make_decoder(encoding_type, weights, self.context.exchange)

    def act(self, observation: Any, deadline: float) -> Any:
        """Return the joint action for `observation`."""
        encoding = self.encoder.encode_observation(observation)
        return self.finalise_action(encoding, self.decoder.decode_actions(encoding), deadline)

    def finalise_action(self, encoding: Encoding, actions: Any, deadline: float) -> Any:
        """Return the joint action for the decoded `actions` [variable]."""
        return encoding.to_joint_action(actions)


class HybridPolicy(GraphPolicy):
    """A policy that runs the problem's search from the network's actions."""

    def __init__(self, encoding_type: type[Encoding], options: Any, context: Context) -> None:
        metadata, weights = load_agent(options, context.params)
        if is_delayed_rl(metadata.settings):
            raise InputError(
                f"checkpoint={options.checkpoint} holds a delayed-state agent, which hybrid "
                "cannot search from. Train hybrid itself."
            )
        super().__init__(encoding_type, options, context, weights)

    def finalise_action(self, encoding: Encoding, actions: Any, deadline: float) -> Any:
        """Return the joint action that a search from `actions` [variable] finds."""
        return encoding.run_search(actions, self.options.work, deadline, self.context.rng)


def build_agent_for_delay(
    undelayed_encoding: type[Encoding],
    delayed_encoding: type[Encoding],
    nowcast: Reference,
    options: Any,
    context: Context,
) -> Policy:
    """Return the policy of `learned` for a problem whose state can be delayed.

    A checkpoint of a delayed-state agent reads the delayed state. Any other reads the nowcast.
    """
    metadata, weights = load_agent(options, context.params)
    if is_delayed_rl(metadata.settings):
        return GraphPolicy(delayed_encoding, options, context, weights)
    policy = GraphPolicy(undelayed_encoding, options, context, weights)
    return wrap_with_nowcast(policy, nowcast, context)

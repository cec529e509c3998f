"""A trained VDN or QMIX team as a `local` policy. The mixer is not used after training."""

import torch

from problems.arrays import Ints
from problems.mdrs.observation import LocalObservation
from rl.mdrs.networks import Team, build_action_table, build_network_inputs, decode_actions
from rl.mdrs.settings import QmixSettings
from rl.training.checkpoint import load_agent, require_same_params
from rl.training.learner import with_weights
from solvers.entry import TrainedOptions
from solvers.protocol import Context


class QmixAgent:
    """The policy of the paper's agents: each link takes its action of highest Q-value."""

    def __init__(self, options: TrainedOptions, context: Context) -> None:
        params = context.params
        metadata, weights = load_agent(options, params, "power_levels", "beam_steps")
        self.settings = settings = QmixSettings.parse(metadata.settings)
        if not (settings.attention and settings.share_weights):
            require_same_params(metadata, params, "links")
        self.team = with_weights(Team(settings, params), weights)
        self.actions = build_action_table(settings, params)
        self.hidden_states: list | None = None

    @torch.inference_mode()
    def act(self, observation: LocalObservation, deadline: float) -> Ints:
        """Return the action [links, 3], and advance the links' recurrent states."""
        q, self.hidden_states = self.team(
            build_network_inputs(observation)[None, None], self.hidden_states
        )
        choice = q[0, 0].numpy().argmax(-1)
        return decode_actions(self.actions, choice, observation.tx_step, self.settings.steering)

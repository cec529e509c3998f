"""The central agents as policies, each with the encoding that its checkpoint was trained on."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from rl.gnn.agents import HybridPolicy, build_agent_for_delay
from rl.mdrs.delayed_encoding import DelayedEncoding, UnscaledDelayedEncoding
from rl.mdrs.encoding import SlotEncoding, UnscaledSlotEncoding
from rl.ppo.policy import PpoPolicy
from rl.training.checkpoint import load_agent
from solvers.entry import TrainedOptions
from solvers.mdrs.nowcast import Nowcast
from solvers.protocol import Context, Policy

PpoAgent = partial(PpoPolicy, UnscaledSlotEncoding)


def select_encodings(
    settings: Mapping[str, Any],
) -> tuple[type[SlotEncoding], type[DelayedEncoding]]:
    """Return the undelayed and the delayed encoding for an agent's training settings."""
    if settings.get("scaled_look_ahead"):
        return SlotEncoding, DelayedEncoding
    return UnscaledSlotEncoding, UnscaledDelayedEncoding


def build_learned(options: TrainedOptions, context: Context) -> Policy:
    """Build the policy `learned`."""
    metadata, _ = load_agent(options, context.params)
    return build_agent_for_delay(*select_encodings(metadata.settings), Nowcast, options, context)


def build_hybrid(options: TrainedOptions, context: Context) -> Policy:
    """Build the policy `hybrid`."""
    metadata, _ = load_agent(options, context.params)
    return HybridPolicy(select_encodings(metadata.settings)[0], options, context)

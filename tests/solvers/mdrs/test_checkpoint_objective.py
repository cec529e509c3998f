"""An agent reads the look-ahead term that its checkpoint was trained on."""

import numpy as np
import pytest
import torch

from bench.planning.specs import configure_solver
from problems.mdrs.episode import Episode
from problems.protocol import resolve_reference
from rl.mdrs.encoding import STEPWISE
from rl.mdrs.learners import CentralLearner
from rl.mdrs.settings import LearnedSettings
from solvers.mdrs.slot.solver import build_objective, build_step_objective
from solvers.protocol import Context
from tests.helpers import make_instance


def compute_bonus(encoding_class, instance):
    """Return the look-ahead bonus that `encoding_class` computes for the first slot."""
    slot = Episode(instance).observe_central()
    return build_objective(slot, encoding_class.build_terms(instance.params, STEPWISE, slot)).bonus


@pytest.mark.parametrize("spec", ["learned", "hybrid", "learned:state_delay=1"])
def test_shipped_checkpoint_keeps_the_unscaled_term(spec):
    instance = make_instance("mdrs", split="validation", buffer_packets=1)
    choice = configure_solver("mdrs", spec, scenarios=[instance.params])
    context = Context(instance.params, np.random.default_rng(0), state_delay=choice.state_delay)
    policy = resolve_reference(choice.solver.factory)(choice.options, context)
    # Unscaled, the only packet of every queue has the full backlog discount.
    np.testing.assert_allclose(compute_bonus(policy.encoder.encoding_type, instance)[:, 1], -0.3)


@pytest.mark.parametrize("overrides", [{}, {"state_delay": 1, "imitation": 0}])
def test_training_uses_the_classical_step_objective(overrides):
    instance = make_instance("mdrs", split="validation", buffer_packets=1)
    learner = CentralLearner(LearnedSettings(**overrides), instance.params, torch.device("cpu"))
    expected_bonus = build_step_objective(
        Episode(instance).observe_central(), instance.params, STEPWISE
    ).bonus
    np.testing.assert_array_equal(compute_bonus(learner.encoding_type, instance), expected_bonus)

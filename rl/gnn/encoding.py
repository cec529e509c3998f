"""The graph encoding: one step's decision, in the form that the graph network takes.

A step has decision variables (links or tasks). A variable's action is one option (such as a power
level) in one column, and a column is a resource that variables compete for (a channel or a compute
node). The graph has a node for each variable and column, and the variables are its rows.
An action is stored as the integer column × option count + option.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from problems.arrays import Floats, Ints
from problems.errors import InputError
from problems.protocol import Information
from problems.settings import Settings
from rl.gnn.graph import FeatureWidths, Graph

UNDECIDED = -1
"""In place of an action: the variable has yet to be decided."""

DROPPED = -2
"""In place of an action: the variable gets none, as a task of a rejected request does."""

MASKED_LOGIT = -1e9
"""The logit or score of an action that is not allowed."""


class Encoding:
    """One step of a problem. In every method, `actions` [variable] holds each variable's action."""

    information: ClassVar[Information] = "central"
    """The information class of the observation."""
    widths: ClassVar[FeatureWidths]
    randomisation_factors: ClassVar[Mapping[str, tuple[float, float]]]
    """The scenario values that training randomises, with their minimum and maximum factors."""
    confidence: ClassVar[float] = 0.95
    """Variables whose best action has a higher probability are fixed together, to save passes."""

    def __init__(self, observation: Any, params: Any, previous: Any) -> None:
        """Encode `observation`. `previous` is the previous step's encoding, or None."""

    def make_initial_actions(self) -> Ints:
        """Return the actions [variable] before decoding: each is UNDECIDED or DROPPED."""
        raise NotImplementedError

    def build_graph(self, actions: Ints) -> Graph:
        """Return the graph of the undecided variables. It may set `actions` to DROPPED."""
        raise NotImplementedError

    def select_columns(self, graph: Graph) -> Ints | None:
        """Return the columns that the network should evaluate, or None for all of them.

        Each row must keep an allowed action.
        """
        return None

    def to_joint_action(self, actions: Ints) -> Any:
        """Return the step's joint action, in the form that the episode takes."""
        raise NotImplementedError

    def score_actions(self, actions: Ints, central_observation: Any) -> Floats:
        """Return the counterfactual scores [variable, column × option] for training.

        A score is the step objective, to be maximised, if one variable changed its action and the
        others kept theirs. It is scaled so that a difference of 1 is a small error.
        """
        raise NotImplementedError

    def run_search(
        self, actions: Ints | None, budget: int, deadline: float, rng: np.random.Generator
    ) -> Any:
        """Return the joint action of the problem's `search`, started from `actions` if not None.

        Only `central` encodings define it.
        """
        raise NotImplementedError

    def from_joint_action(self, joint_action: Any) -> Ints:
        """Return the inverse of `to_joint_action`. Only `central` encodings define it."""
        raise NotImplementedError


class MessagePassingEncoding(Encoding):
    """An encoding whose variables decide simultaneously: see `message_passing.py`.

    There is one column, and option 0 is to stay idle. `build_graph` returns the features before
    the first communication round.
    """

    def build_announcements(self, active_probabilities: Floats, best_options: Ints) -> Floats:
        """Return the announcements [row, value] for one communication round.

        `active_probabilities` [row] is the probability of not being idle, and `best_options` [row]
        is the most probable option other than 0.
        """
        raise NotImplementedError

    def receive_announcements(self, inbox: Floats) -> Graph:
        """Return the graph after the announcements `inbox` [receiving row, sending row, value].

        Only its features may differ from the previous graph's.
        """
        raise NotImplementedError


class Encoder:
    """Encodes a policy's consecutive observations, and passes each encoding the previous one."""

    def __init__(self, encoding_type: type[Encoding], params: Any) -> None:
        self.encoding_type = encoding_type
        self.params = params
        self.previous: Encoding | None = None

    def encode_observation(self, observation: Any) -> Encoding:
        """Return the encoding of the next step's `observation`."""
        self.previous = self.encoding_type(observation, self.params, self.previous)
        return self.previous


def randomise_scenario(
    scenario: Settings, encoding_type: type[Encoding], probability: float, rng: np.random.Generator
) -> Settings:
    """With `probability`, scale the scenario's values by random factors in the encoding's ranges.

    A scenario with input files is returned unchanged, since they fix its sizes.
    """
    has_files = any(getattr(scenario, name) for name in scenario.list_file_fields())
    if has_files or rng.random() >= probability:
        return scenario
    for name, factor_range in encoding_type.randomisation_factors.items():
        value = getattr(scenario, name)  # a scalar, or one value per link
        scaled = np.multiply(value, rng.uniform(*factor_range)).tolist()
        # An invalid value is skipped: one out of range, or a link count with per-link rates.
        with suppress(InputError):
            scenario = scenario.replace(**{name: round(scaled) if type(value) is int else scaled})
    return scenario

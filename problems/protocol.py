"""What every problem provides. The harness uses problems only through these three types."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self

from problems.settings import Settings

if TYPE_CHECKING:
    import numpy as np

Information = Literal["local", "distributed", "central", "clairvoyant"]
Reference = str | Callable[..., Any]
"""A class or function, or its "module:name", which is imported only when it is needed."""


def resolve_reference(reference: Reference) -> Any:
    """Return the class or function of `reference`, importing its module if necessary."""
    return resolve_name(reference) if isinstance(reference, str) else reference


def get_module_name(reference: Reference) -> str:
    """Return the name of the module that defines `reference`, without importing it."""
    while isinstance(reference, partial):
        reference = reference.func
    return reference.partition(":")[0] if isinstance(reference, str) else reference.__module__


class Instance(Protocol):
    """All random data of one episode, sampled in advance."""

    @property
    def params(self) -> Settings:
        """The scenario's values, with sizes that agree with the arrays."""

    @classmethod
    def generate(cls, scenario: Any, rng: "np.random.Generator") -> Self:
        """Sample an instance of `scenario`, with `rng` as the only source of randomness."""

    @classmethod
    def from_document(cls, params: Any, document: dict[str, Any]) -> Self:
        """Build an instance from a file's keys other than format, problem and params.

        Raise InputError if they are invalid.
        """

    def to_document(self) -> dict[str, Any]:
        """Return the keys that `from_document` reads. Values may be NumPy arrays."""

    def with_future(self, step: int, rng: "np.random.Generator") -> Self:
        """Return a copy that is equal up to and including `step`, and resampled after it."""


class Episode(Protocol):
    """One simulation of an instance. The checker replays solutions on it."""

    steps: int
    reward: float
    """The last step's contribution to the objective, negated if the problem minimises."""

    def __init__(self, instance: Any) -> None: ...

    def observe(self, information: Information) -> Any:
        """Return the current observation for this class: a named tuple without future data.

        In a `local` observation every array has one row per agent, as has the action. A
        `distributed` one is the same, and its `near` [agents, agents] marks who receives whose
        messages.
        """

    def step(self, action: Any) -> Any:
        """Apply an action, or raise InvalidSolution. Return it as a solution file stores it."""

    def idle_action(self) -> Any:
        """Return the action of this step for a policy that has timed out."""

    def restarts_policy(self) -> bool:
        """Return whether a new policy object must replace the current one at this step."""

    def score(self) -> dict[str, float]:
        """After the last step, return `objective`, `fairness` and the problem's own metrics."""

    def trace(self) -> Mapping[str, Any]:
        """After the last step, return one value per step for `objective` and other metrics."""


@dataclass(frozen=True)
class Problem:
    """A problem's entry in the registry. Building one imports nothing heavy."""

    name: str
    summary: str
    maximise: bool
    scenario: type[Settings]
    instance: Reference
    episode: Reference
    tiny: Mapping[str, Any] = field(default_factory=dict)
    """Scenario values for an instance that any solver finishes quickly; warm-ups use it."""
    scenarios: Path | None = None
    """A directory of named scenarios, NAME.toml."""
    default_scenario: str = "default"
    metrics: Sequence[str] = ()
    """The metrics that the terminal table shows after the objective and fairness."""
    deadline_parameter: str | None = None
    """The scenario value that gives a step's real duration in milliseconds."""
    picture: Reference | None = None
    """plot(figure, instance, actions or None) plots an instance, with its solution if any."""
    reader: Reference | None = None
    """find_reader(path) -> a function from scenario to instance if the file has a supported
    external format, else None."""
    formats: Sequence[str] = ()
    """The names of the formats of `reader`, for the error message on an unreadable file."""
    classes: Sequence[Information] = ("local", "central", "clairvoyant")
    """The information classes that it offers. A solver of another is rejected."""
    offers_state_delay: bool = False
    """Whether an action computed from a delayed observation is still valid."""
    trace: Reference | None = None
    """iter_steps(instance, actions) yields each step's columns, with a value per link or node."""
    actions: Reference | None = None
    """get_limits(params) -> (low, high): the elementwise minimum and maximum action, as
    integers or booleans of the action's shape. With it, the problem has environments."""
    flat: Reference | None = None
    """flatten(observation, params) -> float32 values near 0, with one axis (a row for each agent
    if it is `local`). Without it, a flat observation holds sign(x) log(1 + |x|) of every value."""
    constants: Sequence[str] = ()
    """Fields of an observation that only repeat the scenario or other fields; environments omit
    them."""
    bit_fields: Sequence[str] = ()
    """Arrays of an environment's observation that stay integers."""
    axis_labels: Mapping[str, str] = field(default_factory=dict)
    """The label of a metric or a scenario value in figures and tables: "Quantity (unit)". A
    missing label is derived from the name, so that `speed_mps` reads "Speed (m/s)"."""
    input_summary: Reference | None = None
    """summarise(scenario) -> one line on the data that it reads from files, or None. `run` and
    `generate` print it, so that a wrong unit is visible."""

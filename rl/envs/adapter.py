"""Conversion between a problem's observations and actions and the arrays that trainers expect."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from problems.arrays import Bools, Floats32, Ints, integers
from problems.errors import InputError, InvalidSolution, make_unknown_name_error
from problems.protocol import Information, Problem, resolve_reference
from problems.registry import get_problem

Observation = dict[str, np.ndarray] | Floats32
"""An environment's observation: arrays by name, or one flat array."""


class _Field(NamedTuple):
    """One array of a problem's observation."""

    name: str
    index_path: tuple[int, ...]
    """The indices that reach it through the nested tuples."""
    dtype: type


class Adapter:
    """Encodes a problem's observations for an environment, and decodes the environment's actions.

    A solver that runs a trained policy builds one with the environment's arguments. A method's
    `batch_shape` is empty for one episode, and is the number of episodes for a batch.
    """

    flat_limit = 10.0
    """Flat observations are clipped to ± this, so that their space has true bounds."""

    def __init__(
        self,
        problem: Problem | str,
        params: Any,
        information: Information = "central",
        flat: bool = False,
        discrete: bool = False,
    ) -> None:
        problem = get_problem(problem) if isinstance(problem, str) else problem
        supported = [name for name in ("central", "local") if name in problem.classes]
        if information not in supported:
            raise make_unknown_name_error(
                f"information for a {problem.name} environment", information, supported
            )
        if problem.actions is None:
            raise InputError(f"{problem.name} has no environment: its Problem needs `actions`.")
        self.problem = problem
        self.params = params
        self.information = information
        self.flat = flat
        self._flatten = resolve_reference(problem.flat) if problem.flat else None
        self._fields: list[_Field] | None = None

        self.low, self.high = map(
            np.array, np.broadcast_arrays(*resolve_reference(problem.actions)(params))
        )
        self._has_offset = bool(self.low.any())
        self._part_sizes = self.high.astype(np.int64) - self.low + 1
        # With fewer than two axes, each agent has one part, which is already one choice.
        self._combines_parts = discrete and self.low.ndim >= 2
        sizes = self._part_sizes.prod(axis=-1) if self._combines_parts else self._part_sizes
        self._choice_counts = sizes
        self.action_shape: tuple[int, ...] = sizes.shape
        """The shape of one action in `action_space`, before a central one is flattened."""
        self.action_space: spaces.Space = (
            # Most trainers take only one axis of choices, so only agents get an axis of their own.
            spaces.MultiDiscrete(sizes if information == "local" else sizes.ravel())
            if sizes.ndim
            else spaces.Discrete(int(sizes))
        )
        self._space_shape = self.action_space.shape or ()

    def observation(self, observation: Any, *batch_shape: int) -> Observation:
        """Return the environment's form of the `observation` that a solver receives."""
        if not self.flat:
            return self._copy_fields(observation, batch_shape)
        if self._flatten:
            flat = self._flatten(observation, self.params)
        else:
            agent_shape = self.low.shape[:1] if self.information == "local" else ()
            arrays = self._copy_fields(observation, batch_shape).values()
            parts = [array.reshape(*batch_shape, *agent_shape, -1) for array in arrays]
            flat = np.concatenate(parts, axis=-1, dtype=np.float32)
            flat = np.sign(flat) * np.log1p(np.abs(flat))
        return flat.clip(-self.flat_limit, self.flat_limit, out=flat)

    def build_observation_space(self, observation: Any) -> spaces.Space:
        """Return the space of the encodings of observations with the sizes of `observation`."""
        encoded = self.observation(observation)
        if not isinstance(encoded, dict):
            return spaces.Box(-self.flat_limit, self.flat_limit, encoded.shape)
        return spaces.Dict(
            {
                name: spaces.Box(-np.inf, np.inf, array.shape, array.dtype.type)
                for name, array in encoded.items()
            }
        )

    def action(self, action: Any, observation: Any = None, *batch_shape: int) -> Any:
        """Return the problem's form of an `action` in `action_space`, whose choices count from 0.

        `observation` is the solver's; only subclasses read it.
        """
        choices = self.reshape_action(action, *batch_shape)
        if self._combines_parts:
            choices = self._split_indices(choices)
        if self.low.dtype.kind == "b":
            return choices.astype(bool)[()] if np.isin(choices, (0, 1)).all() else choices
        return choices + self.low if self._has_offset else choices[()]

    def reshape_action(self, action: Any, *batch_shape: int) -> np.ndarray:
        """Return `action` as an array [*batch_shape, *action_shape], or raise InvalidSolution."""
        shape = batch_shape + self.action_shape
        array = reshape_if_compatible(action, shape, batch_shape + self._space_shape)
        if array is None:
            raise self.build_action_error(action)
        return array

    def build_action_error(self, action: Any) -> InvalidSolution:
        """Return the error for an `action` that is outside `action_space`."""
        space_text = " ".join(repr(self.action_space).split())
        action_text = " ".join(str(action).split())
        return InvalidSolution(
            f"action={action_text:.100} is not in {space_text:.100}; every choice counts from 0."
        )

    def compute_masks(self, observation: Any, *batch_shape: int) -> Bools:
        """Return a flag for each valid choice, with an action's parts concatenated.

        The shape is [*batch_shape, choices], or [*batch_shape, agents, choices] if `local`. Unless
        a subclass overrides this, every choice is valid.
        """
        counts = self._choice_counts
        if self.information == "local":
            return np.ones((*batch_shape, len(counts), counts[0].sum()), bool)
        return np.ones((*batch_shape, counts.sum()), bool)

    def _split_indices(self, indices: np.ndarray) -> Ints:
        """Convert row-major `indices` [..., agents] to choices [..., agents, parts]."""
        try:
            quotients = integers(indices, "action", indices.shape)
        except InputError as error:
            raise self.build_action_error(indices) from error
        if ((quotients < 0) | (quotients >= self._choice_counts)).any():
            raise self.build_action_error(indices)
        part_count = self.low.shape[-1]
        choices = np.empty((*indices.shape, part_count), np.int64)
        for part in reversed(range(part_count)):
            quotients, choices[..., part] = np.divmod(quotients, self._part_sizes[..., part])
        return choices

    def _copy_fields(self, observation: Any, batch_shape: tuple[int, ...]) -> dict[str, np.ndarray]:
        """Return the arrays of `observation` by name; a scalar becomes an array of shape [1].

        They are copies, because a delayed observation is returned more than once.
        """
        if self._fields is None:
            self._fields = list(self._iter_fields(observation))
        leading_axis_count = len(batch_shape) + (self.information == "local")
        arrays = {}
        for name, index_path, dtype in self._fields:
            value = observation
            for index in index_path:
                value = value[index]
            array: np.ndarray = np.array(value, dtype)
            if array.ndim < leading_axis_count:
                array = np.full(batch_shape, array)
            arrays[name] = array[..., None] if array.ndim == leading_axis_count else array
        return arrays

    def _iter_fields(self, value: Any, name: str = "", *index_path: int) -> Iterator[_Field]:
        """Yield the non-empty arrays in the nested tuple `value`, except the constant ones."""
        if name in self.problem.constants:
            return
        if isinstance(value, tuple):
            default_names = [f"part_{index}" for index in range(len(value))]
            for index, field_name in enumerate(getattr(value, "_fields", default_names)):
                full_name = f"{name}_{field_name}" if name else field_name
                yield from self._iter_fields(value[index], full_name, *index_path, index)
        elif np.size(value):
            # A bit field would lose its low bits in a float.
            dtype = np.int64 if name in self.problem.bit_fields else np.float32
            yield _Field(name or "part_0", index_path, dtype)


def reshape_if_compatible(
    values: Any, shape: tuple[int, ...], alternative_shape: tuple[int, ...]
) -> np.ndarray | None:
    """Return `values` as an array of `shape`, or None unless they have one of the two shapes.

    Axes of length 1 are ignored in the comparison.
    """
    try:
        array = np.asarray(values)
    except ValueError:
        return None
    if array.shape == shape:
        return array
    squeezed_shapes = [
        tuple(size for size in candidate if size != 1) for candidate in (shape, alternative_shape)
    ]
    return array.reshape(shape) if array.squeeze().shape in squeezed_shapes else None


def select_row(observation: Observation, index: int) -> Observation:
    """Return entry `index` along the leading axis of an array, or of each array in a dictionary."""
    if isinstance(observation, dict):
        return {name: array[index] for name, array in observation.items()}
    return observation[index]


def build_agent_space(joint_space: Any) -> spaces.Space:
    """Return one agent's part of `joint_space`, which has an identical row for each agent."""
    if isinstance(joint_space, spaces.Dict):
        return spaces.Dict({name: build_agent_space(part) for name, part in joint_space.items()})
    if isinstance(joint_space, spaces.Box):
        return spaces.Box(joint_space.low[0], joint_space.high[0], dtype=joint_space.low.dtype.type)
    return joint_space[0]

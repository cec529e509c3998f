"""Base classes and helpers of the simulators: stacked instances, boxed state and action ranges."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numba.extending import register_jitable
from numba.typed import List

from problems.arrays import Floats, Ints, validate_action_array
from problems.errors import InputError
from problems.jit.decorators import njit_no_refcount
from problems.protocol import Information


def get_common_params(instances: Sequence[Any]) -> Any:
    """Return the parameters that all `instances` share, or raise InputError."""
    params = instances[0].params
    for index, instance in enumerate(instances):
        if instance.params is not params and instance.params != params:
            raise InputError(
                "The instances of a batch must have the same parameters, but "
                f"instances[{index}] differs from instances[0]."
            )
    return params


def stack_by_episode(instances: Sequence[Any], *names: str) -> tuple[Any, ...]:
    """Return each named attribute of `instances` as an array [episodes, ...]."""
    return tuple(np.array([getattr(instance, name) for instance in instances]) for name in names)


def stack_by_slot(instances: Sequence[Any], *names: str) -> tuple[Any, ...]:
    """Return each named attribute [slots, ...] of `instances` as [slots, episodes, ...].

    In this layout a step reads contiguous memory.
    """
    return tuple(
        np.stack([getattr(instance, name) for instance in instances], axis=1) for name in names
    )


@register_jitable
def box_state(state: Any) -> Any:
    """Return a typed list whose only item is `state`.

    A kernel takes the list as one pointer, whereas a tuple's arrays would each be unpacked on
    every call, which costs more than simulating a step. Call this from a kernel in the module
    that defines the type of `state`: a cache entry of its own would outlive that type.
    """
    return List([state])


class BoxedState:
    """Stores its arrays in `_arrays` and passes them to kernels as `_state`. It can be copied."""

    _arrays: Any
    _box_kernel: ClassVar[Callable[[Any], Any]]
    """The subclass's kernel that calls `box_state`."""

    @cached_property
    def _state(self) -> Any:
        return type(self)._box_kernel(self._arrays)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_state"}


@njit_no_refcount
def _is_within_limits(array: Ints, limits: Ints) -> bool:
    """Return whether all of `array` [..., components] lies within `limits` [components, 2]."""
    flat = array.flat
    component_count = len(limits)
    is_valid = True
    for component in range(component_count):
        for index in range(component, array.size, component_count):
            value = flat[index]
            is_valid &= (limits[component, 0] <= value) & (value <= limits[component, 1])
    return is_valid


class ActionRanges:
    """Validates actions [*shape, components]. Each keyword gives a component's inclusive range."""

    def __init__(self, shape: tuple[int, ...], **ranges: tuple[int, int]) -> None:
        self._shape = (*shape, len(ranges))
        self._limits = np.array([*ranges.values()])
        self._ranges: Mapping[str, tuple[int, int]] = ranges

    def get_limits(self) -> tuple[Ints, Ints]:
        """Return the minimum and the maximum action, each [*shape, components]."""
        low, high = self._limits.T
        return np.broadcast_to(low, self._shape), np.broadcast_to(high, self._shape)

    def validate_action(self, action: Any) -> Ints:
        """Return an int64 copy of `action`, or raise InvalidSolution."""
        if type(action) is np.ndarray and action.dtype == np.int64 and action.shape == self._shape:
            action = action.copy()
            if _is_within_limits(action, self._limits):
                return action
        return validate_action_array(action, self._shape[:-1], self._ranges)


class SlotBatch(BoxedState):
    """Episodes of a slotted problem in lockstep. Every array has a leading episode axis."""

    _ranges: ActionRanges
    _step_kernel: ClassVar[Callable[[Any, int, Ints, Floats], None]]
    """The subclass's kernel (state, slot, actions, rewards), which writes `rewards`."""

    def __init__(self, instances: Sequence[Any]) -> None:
        self.params = get_common_params(instances)
        self._episode_count = len(instances)
        self.steps = self.params.slots
        self.slot = 0

    def observe_agents(self) -> Any:
        """Return the `local` observation of the current slot, with a row for each agent."""
        raise NotImplementedError

    def observe_central(self) -> Any:
        """Return the `central` observation of the current slot."""
        raise NotImplementedError

    def observe(self, information: Information) -> Any:
        """Return the observation of the current slot for the class `information`."""
        return self.observe_central() if information == "central" else self.observe_agents()

    def __len__(self) -> int:
        return self._episode_count

    def step(self, actions: Ints) -> Floats:
        """Apply `actions` [episodes, links, components] and return the rewards [episodes]."""
        if self.slot == self.steps:
            raise RuntimeError(f"The episodes have ended after {self.steps} steps.")
        rewards = np.empty(self._episode_count)
        type(self)._step_kernel(
            self._state, self.slot, self._ranges.validate_action(actions), rewards
        )
        self.slot += 1
        return rewards

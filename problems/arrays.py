"""Converting the nested lists of instance and solution files to validated arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from problems.errors import InputError, InvalidSolution, make_unknown_name_error

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

MAX_MAGNITUDE = 1e15
"""The limit on every number in a file, so that sums stay finite and integers exact."""


def spliced(past: NDArray[Any], future: NDArray[Any], step: int) -> Any:
    """Return the rows of `past` up to and including `step`, then the later rows of `future`."""
    return np.concatenate([past[: step + 1], future[step + 1 :]])


def check_keys(
    document: Any, required: Iterable[str], optional: Iterable[str] = (), kind: str = "key"
) -> None:
    """Raise InputError unless `document` is a mapping with valid keys.

    It must have every `required` key, and may have `optional` ones. Messages call a key `kind`.
    """
    if not isinstance(document, Mapping):
        raise InputError(f"Expected an object with named {kind}s, not {document!r:.60}.")
    valid_keys = {*required, *optional}
    for key in document:
        if key not in valid_keys:
            raise make_unknown_name_error(kind, str(key), valid_keys)
    for key in required:
        if key not in document:
            raise InputError(f"The {kind} {key!r} is missing.")


def floats(
    value: Any,
    name: str,
    shape: tuple[int | None, ...],
    low: float = -MAX_MAGNITUDE,
    high: float = MAX_MAGNITUDE,
) -> Floats:
    """Return `value` as a new float64 array, or raise an InputError that calls it `name`.

    It must have `shape`, in which None matches any length, and every element in [low, high].
    """
    return np.array(_validate_array(value, name, shape, low, high), dtype=np.float64, order="C")


def integers(
    value: Any,
    name: str,
    shape: tuple[int | None, ...],
    low: float = -MAX_MAGNITUDE,
    high: float = MAX_MAGNITUDE,
) -> Ints:
    """Return `value` as a new int64 array. Validate it as `floats` does, and reject fractions."""
    array = _validate_array(value, name, shape, low, high)
    if array.dtype.kind == "f":
        _reject_elements(array, array != np.floor(array), name, "an integer")
    return np.array(array, dtype=np.int64, order="C")


def validate_action_array(
    action: Any, shape: tuple[int | None, ...], ranges: Mapping[str, tuple[int, int]]
) -> Ints:
    """Return `action` as a new array [*shape, components], or raise InvalidSolution.

    `ranges` gives the name and the inclusive range of each component.
    """
    try:
        array = integers(action, "action", (*shape, len(ranges)))
        lows, highs = np.array(list(ranges.values())).T
        if ((array < lows) | (array > highs)).any():
            for component, (name, (low, high)) in enumerate(ranges.items()):
                _validate_array(array[..., component], name, shape, low, high)
    except InputError as error:
        raise InvalidSolution(str(error)) from None
    return array


def _validate_array(
    value: Any, name: str, shape: tuple[int | None, ...], low: float, high: float
) -> NDArray[Any]:
    """Return `value` as a numeric array of `shape` within [low, high], not necessarily a copy."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"{name} is ragged: its rows differ in length.") from None
    if array.dtype.kind not in "iuf":
        raise InputError(f"{name} should hold only numbers.")
    if array.shape == (0,) and len(shape) > 1 and not shape[0]:
        array = array.reshape(0, *(size or 0 for size in shape[1:]))
    if array.ndim != len(shape) or any(
        expected not in (None, actual) for expected, actual in zip(shape, array.shape, strict=True)
    ):
        expected_shape = ", ".join("any" if size is None else str(size) for size in shape)
        raise InputError(f"{name} has shape {list(array.shape)}; it should be [{expected_shape}].")
    if array.size and not low <= array.min() <= array.max() <= high:  # NaN fails this too
        is_in_range = (array >= low) & (array <= high)
        _reject_elements(array, ~is_in_range, name, f"from {low:g} to {high:g}")
    return array


def _reject_elements(array: NDArray[Any], is_invalid: Bools, name: str, requirement: str) -> None:
    """Raise InputError for the first element of `array` where `is_invalid` is set, if any."""
    if is_invalid.any():
        indices = tuple(np.argwhere(is_invalid)[0])
        subscript = "".join(f"[{index}]" for index in indices)
        raise InputError(f"{name}{subscript} is {array[indices]}; it should be {requirement}.")

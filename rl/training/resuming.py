"""Saving and restoring the state that a learner keeps from one training iteration to the next.

The state is a tree of `(kind, index, origin, content)` nodes that holds only tensors and built-in
values, so `torch.load(weights_only=True)` reads it. `index` lets later nodes refer to a shared
value. `origin` names an object that the learner's `__init__` created, which is restored in place,
since an optimiser or a closure may hold it. Restoring imports no module and calls no constructor
that the file names.
"""

import io
import logging
import random
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from dataclasses import is_dataclass
from enum import Enum
from pathlib import PurePath
from types import BuiltinFunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from problems.errors import InputError
from problems.protocol import Problem
from problems.settings import Settings

SCALAR_TYPES = (type(None), bool, int, float, str)
CONSTANT_TYPES = (
    *(type, ModuleType, Enum, PurePath, range, slice, bytes, MappingProxyType, logging.Logger),
    *(torch.device, torch.dtype, np.dtype, Settings, Problem),
)
"""Like functions, these hold no state. They can be saved if `__init__` created them."""
KNOWN_TYPES = (
    *(int, float, list, tuple, set, frozenset, deque, dict, defaultdict, OrderedDict, Counter),
    *(torch.Size, SimpleNamespace),
)
"""Types that the state may name: of containers, and as the factory of a `defaultdict`."""
GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)
MODULE_INTERNALS = {*vars(torch.nn.Module()), "_flat_weights", "_flat_weight_refs"} - {"training"}
"""Attributes in which torch registers a module's parameters, buffers, submodules and hooks."""
COMPILER_PACKAGES = ("torch.jit.", "torch._dynamo.")
"""Their modules wrap another module, and their attributes are the compiler's."""


class UnsavableError(InputError):
    """A learner holds a value that could not be restored."""

    def __init__(self, path: str, value: Any, reason: str) -> None:
        super().__init__(
            f"The learner's {path} ({type(value).__name__}) cannot be saved for resuming: "
            f"{reason}. If `learn` needs nothing of it from earlier iterations, list the "
            "attribute's name in the class attribute `transient`."
        )


def find_optimisers(learner: Any) -> list[torch.optim.Optimizer]:
    """Return the optimisers among the learner's attributes and their items."""

    def iter_optimisers(value: Any) -> Iterator[torch.optim.Optimizer]:
        if isinstance(value, torch.optim.Optimizer):
            yield value
        elif isinstance(value, list | tuple | dict):
            for item in value.values() if isinstance(value, dict) else value:
                yield from iter_optimisers(item)

    return list(iter_optimisers(vars(learner)))


class LearnerSerialiser:
    """Saves and restores one learner. Create it right after the learner, which it validates."""

    def __init__(self, learner: Any, device: torch.device) -> None:
        self._learner = learner
        self._device = device
        self._initial_objects = {kind.__name__: kind for kind in KNOWN_TYPES}
        _Encoder(self._initial_objects, is_initial=True).encode_value(learner, "self")

    def save_state(self) -> Any:
        """Return the state, for `torch.save`. It shares its tensors with the learner."""
        return _Encoder(self._initial_objects, is_initial=False).encode_value(self._learner, "self")

    def restore_state(self, state: Any) -> None:
        """Load what `save_state` returned for another learner of the same code and settings."""
        _Decoder(self._initial_objects, self._device).decode_node(state)


class _Encoder:
    """One traversal of a learner. If `is_initial`, it adds what it visits to `initial_objects`."""

    def __init__(self, initial_objects: dict[str, Any], is_initial: bool) -> None:
        self.initial_objects = initial_objects
        self.is_initial = is_initial
        self.origins = {id(value): path for path, value in initial_objects.items()}
        self.visited: dict[int, tuple[int, Any]] = {}  # holds the values, so that no id is reused
        self.restored_origins: set[str] = set()
        self.replaced_module_prefixes: tuple[str, ...] = ()
        self.skips_unsavable = False
        """True within an object whose own `state_dict` is responsible for such attributes."""

    def encode_value(self, value: Any, path: str) -> Any:
        """Return the node of `value`. `path` is the expression that reaches it from the learner."""
        if type(value) in SCALAR_TYPES:
            return value
        if id(value) in self.visited:
            return "reference", self.visited[id(value)][0], None, None
        index = len(self.visited)
        self.visited[id(value)] = index, value
        origin = self._get_origin(value, path)
        kind, content = self._encode_content(value, path, origin)
        return kind, index, origin, content

    def _get_origin(self, value: Any, path: str) -> str | None:
        if self.is_initial and id(value) not in self.origins:
            self.initial_objects[path] = value
            self.origins[id(value)] = path
        origin = self.origins.get(id(value))
        # A module that `learn` replaced is loaded into the one that `__init__` put there.
        is_replacement = type(self.initial_objects.get(path)) is type(value)
        is_in_replaced_module = path.startswith(self.replaced_module_prefixes)
        is_loadable = _has_state_dict(value) or _is_environment(value) or is_in_replaced_module
        if origin is None and is_replacement and is_loadable:
            origin = path
            if isinstance(value, torch.nn.Module):
                self.replaced_module_prefixes += (f"{path}.",)
        if origin in self.restored_origins:
            raise UnsavableError(path, value, f"{origin} was replaced and is still in use")
        if origin:
            self.restored_origins.add(origin)
        return origin

    def _encode_content(self, value: Any, path: str, origin: str | None) -> tuple[str, Any]:
        if isinstance(value, np.ndarray | np.generic):
            return "array", _encode_array(value, path)
        if type(value) in (Tensor, torch.nn.Parameter):
            return "tensor", (value, value.is_cpu)
        if type(value) is complex:
            return "complex", (value.real, value.imag)
        if isinstance(value, GENERATOR_TYPES):
            if not origin and type(getattr(value, "bit_generator", None)) is not np.random.PCG64:
                raise UnsavableError(path, value, "it was not created in `__init__`")
            return "generator", self._encode_snapshot(_get_generator_state(value), path)
        is_function = callable(value) and not _is_python_object(value)
        is_constant = isinstance(value, CONSTANT_TYPES) or is_function or _is_environment(value)
        if is_constant or _has_state_dict(value):
            if not origin:
                raise UnsavableError(path, value, "it was not created in `__init__`")
            if is_constant:
                return "constant", None
            if isinstance(value, torch.nn.Module) and path != "self":
                return "module", self._encode_module(value, path)
            # A learner's attributes are saved beside its own state_dict, as far as they can be.
            attributes = _get_attributes(value) if path == "self" else {}
            attributes = self._encode_attributes(attributes, path, skips_unsavable=True)
            return "state_dict", (attributes, self._encode_snapshot(value.state_dict(), path))
        is_container = isinstance(value, list | tuple | set | frozenset | deque | dict)
        if not is_container and not _is_python_object(value):
            raise UnsavableError(path, value, "it needs a `state_dict` and a `load_state_dict`")
        is_rebuilt = not origin or isinstance(value, tuple | frozenset)
        return "object", {
            "type": self._encode_type(value, path) if is_rebuilt else None,
            "maxlen": value.maxlen if isinstance(value, deque) else None,
            "items": self._encode_items(value, path) if is_container else None,
            "attributes": self._encode_attributes(
                _get_attributes(value), path, skips_unsavable=False
            ),
        }

    def _encode_items(self, container: Any, path: str) -> list[Any]:
        if not isinstance(container, dict):
            return [
                self.encode_value(item, f"{path}[{index}]") for index, item in enumerate(container)
            ]
        pairs = []
        for index, (key, item) in enumerate(container.items()):
            key_path = f"{path}.keys()[{index}]"
            item_path = f"{path}[{repr(key) if type(key) in SCALAR_TYPES else key_path}]"
            pairs.append((self.encode_value(key, key_path), self.encode_value(item, item_path)))
        return pairs

    def _encode_snapshot(self, snapshot: Any, path: str) -> Any:
        """Encode a value that its owner builds on request, and that thus has no origin."""
        encoder = _Encoder({kind.__name__: kind for kind in KNOWN_TYPES}, is_initial=False)
        return encoder.encode_value(snapshot, f"{path}.state_dict()")

    def _encode_module(self, module: torch.nn.Module, path: str) -> tuple[dict[str, Any], Any]:
        """Encode the plain attributes of `module` and of each submodule, and its state_dict."""
        nodes = {}
        for name, submodule in module.named_modules():
            if not type(submodule).__module__.startswith(COMPILER_PACKAGES):
                nodes[name] = self._encode_attributes(
                    _get_module_attributes(submodule),
                    f"{path}.{name}" if name else path,
                    self.skips_unsavable or any(map(_overrides_state_dict, (module, submodule))),
                )
        return nodes, self._encode_snapshot(module.state_dict(), path)

    def _encode_attributes(
        self, attributes: dict[str, Any], path: str, skips_unsavable: bool
    ) -> dict[str, Any]:
        """Return the nodes of `attributes`, without the unsavable ones if `skips_unsavable`."""
        if not skips_unsavable:
            return {
                name: self.encode_value(attribute, f"{path}.{name}")
                for name, attribute in attributes.items()
            }
        previous_setting = self.skips_unsavable
        self.skips_unsavable = True
        nodes = {}
        for name, attribute in attributes.items():
            visited = self.visited.copy()
            restored_origins = self.restored_origins.copy()
            try:
                nodes[name] = self.encode_value(attribute, f"{path}.{name}")
            except UnsavableError:  # the owner's state_dict is responsible for it
                self.visited = visited
                self.restored_origins = restored_origins
        self.skips_unsavable = previous_setting
        return nodes

    def _encode_type(self, value: Any, path: str) -> str:
        kind = type(value)
        if self.is_initial and id(kind) not in self.origins:
            self._get_origin(kind, f"type({path})")
            self.restored_origins.discard(f"type({path})")
        name = f"{kind.__module__}:{kind.__qualname__}"
        if id(kind) not in self.origins and _find_record_type(name) is not kind:
            reason = "`learn` may create only module-level dataclasses and named tuples"
            raise UnsavableError(path, value, reason)
        return self.origins.get(id(kind), name)


class _Decoder:
    """One traversal of a saved state, in the encoder's order."""

    def __init__(self, initial_objects: dict[str, Any], device: torch.device) -> None:
        self.initial_objects = initial_objects
        self.device = device
        self.decoded: dict[int, Any] = {}

    def decode_node(self, node: Any) -> Any:
        """Return the value of `node`. An object from `__init__` is changed in place."""
        if not isinstance(node, tuple):
            return node
        kind, index, origin, content = node
        if kind == "reference":
            return self.decoded[index]
        value: Any = self.initial_objects[origin] if origin else None
        self.decoded[index] = value
        match kind:
            case "array":
                value = _decode_array(content[0], is_scalar=content[1], target=value)
            case "tensor":
                value = self._decode_tensor(content[0], is_cpu=content[1], target=value)
            case "complex":
                value = complex(*content)
            case "generator":
                value = value or np.random.default_rng(0)
                _set_generator_state(value, self._decode_snapshot(content))
            case "state_dict":
                self._set_attributes(value, content[0])
                value.load_state_dict(self._decode_snapshot(content[1]))
            case "module":
                self._set_module_attributes(value, content[0])
                value.load_state_dict(self._decode_snapshot(content[1]))
            case "object":
                value = self._decode_object(index, content, value)
        self.decoded[index] = value
        return value

    def _decode_snapshot(self, node: Any) -> Any:
        return _Decoder(self.initial_objects, self.device).decode_node(node)

    def _decode_tensor(self, saved: Tensor, is_cpu: bool, target: Tensor | None) -> Tensor:
        if target is None:
            saved.data = saved.data if is_cpu else saved.data.to(self.device)
            return saved
        if target.shape == saved.shape and target.dtype == saved.dtype and target.is_contiguous():
            target.data.copy_(saved.data)  # views of it stay valid
        else:
            target.data = saved.data.to(target.device)
        return target

    def _decode_object(self, index: int, content: dict[str, Any], target: Any) -> Any:
        items = content["items"]
        if name := content["type"]:
            kind = self.initial_objects.get(name) or _find_record_type(name)
            if not isinstance(kind, type):
                raise InputError(f"The saved state names {name}, which is no loaded record type.")
            if issubclass(kind, tuple | frozenset):
                base: Any = kind if kind in KNOWN_TYPES else tuple
                target = base.__new__(kind, [self.decode_node(item) for item in items])
            elif kind is deque:
                target = deque(maxlen=content["maxlen"])
            else:
                target = kind() if kind in KNOWN_TYPES else object.__new__(kind)
        self.decoded[index] = target
        if isinstance(target, dict):
            pairs = [(self.decode_node(key), self.decode_node(item)) for key, item in items]
            target.clear()
            for key, item in pairs:
                target[key] = item
        elif isinstance(target, list | deque | set):
            values = [self.decode_node(item) for item in items]
            target.clear()
            (target.update if isinstance(target, set) else target.extend)(values)
        for deleted_name in _get_attributes(target).keys() - content["attributes"].keys():
            if deleted_name != "default_factory":
                object.__delattr__(target, deleted_name)
        self._set_attributes(target, content["attributes"])
        return target

    def _set_attributes(self, target: Any, attributes: dict[str, Any]) -> None:
        for name, node in attributes.items():
            object.__setattr__(target, name, self.decode_node(node))  # also on a frozen dataclass

    def _set_module_attributes(self, module: torch.nn.Module, nodes: dict[str, Any]) -> None:
        submodules = dict(module.named_modules())
        for submodule_name, attributes in nodes.items():
            submodule = submodules[submodule_name]
            for name, node in attributes.items():
                namespace = submodule._buffers if name in submodule._buffers else vars(submodule)
                namespace[name] = self.decode_node(node)


def _has_state_dict(value: Any) -> bool:
    return hasattr(type(value), "state_dict") and hasattr(type(value), "load_state_dict")


def _overrides_state_dict(module: torch.nn.Module) -> bool:
    """Return whether the class of `module` defines what its state_dict contains."""
    return any(
        getattr(type(module), method) is not getattr(torch.nn.Module, method)
        for method in ("state_dict", "get_extra_state")
    )


def _get_module_attributes(module: torch.nn.Module) -> dict[str, Any]:
    """Return what a state_dict omits: plain attributes and non-persistent buffers."""
    attributes = _get_attributes(module)
    return {name: value for name, value in attributes.items() if name not in MODULE_INTERNALS} | {
        name: buffer
        for name, buffer in module._buffers.items()
        if name in module._non_persistent_buffers_set
    }


def _is_environment(value: Any) -> bool:
    """Environments are not saved: a learner resets them in each iteration."""
    has_methods = hasattr(type(value), "step") and hasattr(type(value), "reset")
    return has_methods and not _has_state_dict(value) and hasattr(value, "action_space")


def _is_python_object(value: Any) -> bool:
    """Return whether all of the value's state is in its attributes."""
    constructors = (vars(base).get("__new__") for base in type(value).__mro__[:-1])
    is_native = any(isinstance(constructor, BuiltinFunctionType) for constructor in constructors)
    has_attributes = hasattr(value, "__dict__") or hasattr(value, "__slots__")
    return type(value) is SimpleNamespace or (has_attributes and not is_native)


def _get_attributes(value: Any) -> dict[str, Any]:
    """Return the instance attributes and slots to save."""
    state: Any = object.__getstate__(value)
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if isinstance(value, defaultdict):
        slots = slots | {"default_factory": value.default_factory}
    transient = getattr(type(value), "transient", ())
    transient = (transient,) if isinstance(transient, str) else transient
    return {
        name: attribute
        for name, attribute in ((attributes or {}) | slots).items()
        if name not in transient and not _is_environment(attribute)
    }


def _find_record_type(name: str) -> type | None:
    """Return the dataclass or named tuple `module:qualified.name`, if its module is loaded."""
    module_name, _, qualified_name = name.partition(":")
    kind: Any = sys.modules.get(module_name)
    for part in qualified_name.split("."):
        kind = getattr(kind, "__dict__", {}).get(part)
    if not isinstance(kind, type):
        return None
    is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
    return kind if is_dataclass(kind) or is_named_tuple else None


def _encode_array(array: np.ndarray | np.generic, path: str) -> tuple[Tensor, bool]:
    if array.dtype.hasobject or isinstance(array, np.ma.MaskedArray):
        raise UnsavableError(path, array, "it is masked or holds Python objects")
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    content = torch.frombuffer(bytearray(buffer.getbuffer()), dtype=torch.uint8)
    return content, isinstance(array, np.generic)


def _decode_array(content: Tensor, is_scalar: bool, target: Any) -> Any:
    array = np.load(io.BytesIO(content.numpy().tobytes()), allow_pickle=False)
    if is_scalar:
        return array[()]
    if target is None or target.shape != array.shape:
        return array
    if target.flags.writeable:
        target[...] = array
    return target


def _get_generator_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def _set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(state)

"""Pickling what exists only in this process: a notebook's entries and its modules' values."""

import dis
import io
import pickle
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from inspect import isclass, isfunction
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from bench.planning.sources import CurrentSources
from bench.planning.supplied_instances import find_instance_problem
from bench.types.job import PickledValue
from problems.errors import InputError
from problems.io.documents import compute_instance_hash
from solvers.entry import Solver

type ModuleValues = dict[tuple[str, ...], PickledValue]
"""By (module, attribute) or (module, class, attribute)."""


class _RecordingPickler(cloudpickle.Pickler):
    """Records the modules and the instances that the pickled value refers to."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()
        self.instance_hashes: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        """Record what `value` refers to, and then reduce it as cloudpickle does."""
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
        elif isinstance(value, type | FunctionType):
            self.modules.add(value.__module__ or "builtins")
        elif isinstance(value, CodeType):
            self.modules.update(_iter_imports(value))
        elif problem := find_instance_problem(value):
            self.instance_hashes.add(compute_instance_hash(problem, value))
        return super().reducer_override(value)


def _iter_imports(code: CodeType) -> Iterator[str]:
    """Yield the dotted names that the import statements in the bytecode of `code` name."""
    module = ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            module = instruction.argval
            yield module
        elif instruction.opname == "IMPORT_FROM":
            yield f"{module}.{instruction.argval}"


def _pickle_value(value: Any) -> PickledValue:
    """Pickle `value`, and record the modules and the instances that it refers to."""
    buffer = io.BytesIO()
    pickler = _RecordingPickler(buffer)
    pickler.dump(value)
    modules = [
        name
        for name in sorted(pickler.modules - {"__main__"})
        if all(part.isidentifier() for part in name.split("."))
    ]
    return PickledValue(buffer.getvalue(), tuple(modules), frozenset(pickler.instance_hashes))


def pickle_entry(entry: Solver) -> PickledValue:
    """Pickle an entry with the functions and global variables that its class names."""
    if entry.training:
        raise InputError(f"{entry.name} is trained by this suite, so it needs a plug-in file.")
    entry.options.model_rebuild()  # or its first use would build it, and change the pickle and key
    try:
        return _pickle_value(entry)
    except Exception as error:
        raise InputError(
            f"{entry.name} cannot be sent to a worker process ({error}). Make that object in "
            "the solver's __init__, or put the solver in a plug-in file."
        ) from error


def _iter_attributes(module: ModuleType) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield the variables of `module` and of its classes, without definitions and modules."""
    for name, value in list(vars(module).items()):
        if name.startswith("__") or isinstance(value, ModuleType):
            continue
        if not _is_definition(module, name, value):
            yield (module.__name__, name), value
        elif isclass(value) and value.__module__ == module.__name__:
            for member_name, member in vars(value).items():
                is_descriptor = hasattr(type(member), "__get__") and not isfunction(member)
                is_variable = not (is_descriptor or _is_definition(module, member_name, member))
                if is_variable and not member_name.startswith("__"):
                    yield (module.__name__, name, member_name), member


def _is_definition(module: ModuleType, name: str, value: Any) -> bool:
    """Whether importing `module` binds `name` to this function, kernel or class again."""
    source_module = getattr(value, "__module__", None) if callable(value) else "__main__"
    if source_module == "__main__" or getattr(value, "__name__", None) != name:
        return False
    # Another module's function may have replaced the original. It pickles by reference.
    return source_module == module.__name__ or not (isfunction(value) or isclass(value))


def _pickle_attributes(module: ModuleType) -> ModuleValues:
    """Pickle the variables of `module` and of its classes, omitting the unpicklable ones."""
    values = {}
    for path, value in _iter_attributes(module):
        try:
            values[path] = _pickle_value(value)
        except Exception:  # a lock or an open file, which the worker's own import creates
            continue
    return values


def restore_module_values(values: Mapping[tuple[str, ...], PickledValue]) -> None:
    """In a worker, import the modules and assign each value that differs from the imported one."""
    imported_values: ModuleValues = {}
    for module_name in dict.fromkeys(path[0] for path in values):
        imported_values |= _pickle_attributes(import_module(module_name))
    for path, value in values.items():
        if imported_values.get(path) != value and (owner := _find_owner(path)) is not None:
            setattr(owner, path[-1], pickle.loads(value.content))


def _find_owner(path: tuple[str, ...]) -> Any:
    """Return the module or class that has the attribute `path`, or None if the class is absent.

    `importlib.reload` keeps a class that the file no longer defines.
    """
    module_name, *class_name, _ = path
    module = sys.modules[module_name]
    return getattr(module, class_name[0], None) if class_name else module


class _AliasUnpickler(pickle.Unpickler):
    """Resolves references to the module `alias` in `module`, another import of the same file."""

    def __init__(self, content: bytes, alias: str, module: ModuleType) -> None:
        super().__init__(io.BytesIO(content))
        self._alias = alias
        self._module = module

    def find_class(self, module_name: str, name: str) -> Any:
        """Return the class or function `name`, from `module` if `module_name` is the alias."""
        is_alias = module_name == self._alias
        return super().find_class(self._module.__name__ if is_alias else module_name, name)


def assign_alias_values(module: ModuleType, alias_values: ModuleValues) -> ModuleValues:
    """Assign to `module` the differing values of other imports of its file, and return those."""
    imported_values = _pickle_attributes(module)
    assigned_values = {}
    for (alias, *names), alias_value in alias_values.items():
        path = (module.__name__, *names)
        if (owner := _find_owner(path)) is None:
            continue
        value = _AliasUnpickler(alias_value.content, alias, module).load()
        pickled_value = _pickle_value(value)
        if imported_values.get(path) not in (alias_value, pickled_value):
            setattr(owner, path[-1], value)
            assigned_values[path] = pickled_value
    return assigned_values


@dataclass(frozen=True)
class _ModuleRecord:
    """The state of a user's module when the harness first inspected it."""

    spec: Any
    """Replaced by `importlib.reload`."""
    code_digest: str
    imported_values: ModuleValues
    """Empty if the user imported the module, since any value may then have been assigned."""


class ModuleHistory:
    """The initial code and values of the user's modules, to detect later assignments and edits."""

    def __init__(self) -> None:
        self._records: dict[str, _ModuleRecord] = {}

    def record_imports(self, names: Iterable[str]) -> None:
        """Record modules that the harness imported, whose values thus come from their files."""
        sources = CurrentSources()
        for name in names:
            module = sys.modules[name]
            self._records[name] = _ModuleRecord(
                module.__spec__, sources.get_code_digest(name), _pickle_attributes(module)
            )

    def capture_values(self, name: str) -> ModuleValues:
        """Return the values of the imported module `name` that the user may have assigned."""
        module = sys.modules[name]
        code_digest = CurrentSources().get_code_digest(name)
        record = self._records.get(name)
        if record is None or record.spec is not module.__spec__:
            record = _ModuleRecord(module.__spec__, code_digest, {})
            self._records[name] = record
        values = {
            path: value
            for path, value in _pickle_attributes(module).items()
            if record.imported_values.get(path) != value
        }
        if values and code_digest != record.code_digest:
            raise InputError(
                f"{module.__file__} was edited after this process imported it, so its variables "
                f"have two sets of values. Call importlib.reload({name}), or restart Python."
            )
        return values

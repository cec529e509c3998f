"""`generate`: generate one random instance."""

from collections.abc import Callable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, get_args

from bench.planning.plugin_registry import Plugins
from bench.planning.plugins import load_plugins
from bench.storage.outputs import require_replaceable, write_output
from problems.errors import InputError, make_unknown_name_error
from problems.io.documents import build_instance_document
from problems.io.files import FilePath, format_json
from problems.protocol import Instance
from problems.registry import get_problem
from problems.scenarios import Split, generate_instance, load_scenario, summarise_input


def generate(
    problem: str,
    *,
    scenario: FilePath | None = None,
    overrides: Mapping[str, Any] | None = None,
    index: int = 0,
    split: Split = "test",
    plugins: Plugins = (),
    out: FilePath | None = None,
    on_input: Callable[[str], None] | None = None,
) -> Instance:
    """Return the instance that `run` calls SPLIT-INDEX, and write it to `out` if that is set.

    `on_input` receives a one-line summary of any flight log that the scenario reads.
    """
    if split not in get_args(Split):
        raise make_unknown_name_error("split", split, get_args(Split))
    if not isinstance(index, Integral) or index < 0:
        raise InputError(f"index={index!r} must be an integer, 0 or more.")
    with load_plugins(plugins):
        problem_entry = get_problem(problem)
        params = load_scenario(problem_entry, scenario, overrides)
        instance = generate_instance(problem_entry, params, split, index)
        if on_input and (summary := summarise_input(problem_entry, params)):
            on_input(summary)
        if out:
            text = format_json(build_instance_document(problem_entry, instance))
            require_replaceable(Path(out), "generate", text)
            write_output(Path(out), text, "generate")
    return instance

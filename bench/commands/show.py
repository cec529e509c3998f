"""`show`: plot an instance and a solution."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from bench.planning.plugin_registry import Plugins
from bench.planning.plugins import load_plugins
from bench.planning.supplied_instances import Solution, load_actions, load_instance
from bench.storage.outputs import render_figure, require_replaceable, write_output
from problems.errors import InputError
from problems.io.files import FilePath
from problems.protocol import Instance, resolve_reference


class NotebookFigure(Figure):
    """A figure that a notebook displays. It displays a base Figure only after pyplot is used."""

    def _repr_png_(self) -> bytes:
        """Render the figure as PNG, for IPython's display protocol."""
        return render_figure(self, "png")


def show(
    instance: Instance | FilePath,
    solution: Solution | None = None,
    *,
    out: FilePath | None = None,
    scenario: FilePath | None = None,
    overrides: Mapping[str, Any] | None = None,
    plugins: Plugins = (),
) -> Figure | Path:
    """Plot `instance`, and `solution` unless it is None.

    Return the figure or, with `out`, write it there as PNG, PDF or SVG and return that path.
    """
    if out:
        image_format = Path(out).suffix.lower().lstrip(".")
        if image_format not in ("png", "pdf", "svg"):
            raise InputError(f"{out}: The file name should end in .png, .pdf or .svg.")
        require_replaceable(Path(out), "show")
    with load_plugins(plugins):
        problem, loaded_instance = load_instance(instance, scenario, overrides)
        if problem.picture is None:
            raise InputError(f"{problem.name} has no picture.")
        actions = None if solution is None else load_actions(solution, problem, loaded_instance)
        figure = NotebookFigure(figsize=(13, 7), layout="constrained")
        resolve_reference(problem.picture)(figure, loaded_instance, actions)
    if not out:
        return figure
    write_output(Path(out), render_figure(figure, image_format), "show")
    return Path(out)

"""Solver names in a report: abbreviating them, looking them up, and applying the user's labels."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping

import pandas as pd

from bench.reports.document import normalise_whitespace
from problems.errors import InputError, make_unknown_name_error

MAX_NAME_LENGTH = 32
MAX_LABEL_LENGTH = 100


def get_base_name(solver: str) -> str:
    """Return `solver` without its options or suffix: "search" for "search:moves=9 #2"."""
    return re.split(r"[: ]", solver)[0]


def remove_option(solver: str, option: str) -> str:
    """Return the name `solver` without its integer-valued `option`."""
    return re.sub(rf"(?<=[:,]){option}=\d+,|[:,]{option}=\d+\b", "", solver)


def shorten_names(solvers: Iterable[str]) -> dict[str, str]:
    """Map each of `solvers` to a distinct name, in which long options are replaced by a hash."""
    names = list(dict.fromkeys(solvers))
    for digit_count in range(4, 65):
        short_names = {name: _shorten_name(name, digit_count) for name in names}
        if len({*short_names.values()}) == len(names):
            return short_names
    return {name: name for name in names}


def _shorten_name(solver: str, digit_count: int) -> str:
    """Replace long options, except `state_delay`, by `digit_count` hex digits of their hash."""
    match = re.fullmatch(r"(?P<spec>[\w.+-]+:\w+=.*?)(?P<suffix> [(\[#].*)?", solver)
    if not match:
        return solver
    spec = remove_option(match["spec"], "state_delay")
    if len(spec) <= MAX_NAME_LENGTH:
        return solver
    delay_options = re.findall(r"(?<=[:,])state_delay=\d+", match["spec"])
    prefix = ":".join([get_base_name(spec), *delay_options])
    digest = hashlib.sha256(spec.encode()).hexdigest()[:digit_count]
    return f"{prefix} (options {digest}){match['suffix'] or ''}"


class SolverIndex:
    """Looks up solvers by the names that a user may type.

    In `rows`, `solver` is the disambiguated name and `stored_name` is the name in results.csv.
    """

    def __init__(self, rows: pd.DataFrame) -> None:
        self.solvers = rows[["problem", "solver", "stored_name"]].drop_duplicates()
        self.stored_names = dict(
            zip(self.solvers["solver"], self.solvers["stored_name"], strict=True)
        )
        self.short_names = shorten_names(self.stored_names)

    def find_solvers(self, query: str) -> list[str]:
        """Return the solvers that `query` names, or raise InputError if there are none."""
        if matches := self._match_solvers(query):
            return matches
        raise make_unknown_name_error("solver", query, self.short_names.values())

    def _match_solvers(self, query: str) -> list[str]:
        """Match `query` exactly, or else in canonical form, or else as a base name."""
        for normalise in (str, _normalise_name, lambda name: get_base_name(name).lower()):
            target = query.strip() if normalise is str else _normalise_name(query)
            if matches := [
                solver
                for solver, stored_name in self.stored_names.items()
                if target in map(normalise, (solver, stored_name, self.short_names[solver]))
            ]:
                return matches
        return []

    def build_display_names(self, labels: Mapping[str, str] | Iterable[str]) -> dict[str, str]:
        """Map each solver to its label, or else to its short name.

        `labels` is a mapping or SOLVER=TEXT strings. Two solvers of a problem cannot share a name.
        """
        display_names = dict(self.short_names)
        pairs = labels.items() if isinstance(labels, Mapping) else self._parse_labels(labels)
        for query, raw_label in pairs:
            label = normalise_whitespace(raw_label)
            if not 0 < len(label) <= MAX_LABEL_LENGTH:
                raise InputError(
                    f"The label {raw_label!r} of {query} needs 1 to {MAX_LABEL_LENGTH} characters."
                )
            matches = self.find_solvers(query)
            for solver in matches:
                # Solvers with one stored name keep the suffix that distinguishes them.
                suffix = solver.removeprefix(self.stored_names[solver]) if len(matches) > 1 else ""
                display_names[solver] = label + suffix
        solvers_by_name: dict[tuple[str, str], str] = {}
        for problem, solver, _ in self.solvers.to_numpy():
            first_solver = solvers_by_name.setdefault((problem, display_names[solver]), solver)
            if first_solver != solver:
                raise InputError(
                    f"{first_solver} and {solver} would both be called {display_names[solver]!r}. "
                    "A label does not pool solvers; give them different labels."
                )
        return display_names

    def _parse_labels(self, assignments: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Split each SOLVER=TEXT after the longest solver name, since both sides may contain =."""
        for assignment in assignments:
            separators = [match.start() for match in re.finditer("=", assignment)]
            if not separators:
                raise InputError(f"The label {assignment!r} should have the form SOLVER=TEXT.")
            separator = next(
                (
                    index
                    for index in reversed(separators)
                    if self._match_solvers(assignment[:index])
                ),
                separators[-1],
            )
            yield assignment[:separator], assignment[separator + 1 :]


def _normalise_name(solver: str) -> str:
    """Return `solver` in lower case, without spaces, and with its options sorted."""
    name, colon, options = "".join(solver.lower().split()).partition(":")
    return name + colon + ",".join(sorted(options.split(",")))

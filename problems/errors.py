"""Errors that a user can correct; the command line prints them without a traceback."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A name, value or file that cannot be used."""


class InvalidSolution(InputError):
    """An action of the wrong shape or with an index out of range."""


def make_unknown_name_error(kind: str, name: str, valid: Iterable[str]) -> InputError:
    """Return the error for an unknown `name` of this `kind`, with the closest `valid` name."""
    names = sorted(valid)
    if not names:
        return InputError(f"Unknown {kind} {name!r}: there are none.")
    matches = get_close_matches(name.lower(), names, n=1, cutoff=0.4)
    hint = f" Did you mean {matches[0]!r}?" if matches else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Valid: {', '.join(names)}.")


def check_name(name: str) -> None:
    """Reject a problem's or solver's `name` that is unsafe in command lines or directory names."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.+-]*", name):
        raise InputError(f"The name {name!r} may hold only a-z, 0-9 and _.+-")

"""The scenario values that describe a flight log, which `mdrs` and `u2u` share."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from problems.settings import Settings

FileList = Annotated[tuple[Path, ...], Field(min_length=1)]
TimeUnit = Literal["s", "ms", "us", "ns"]
ZAxis = Literal["up", "down"]

FLIGHT_KEYS = ("flights", "max_gap_s", "time_unit", "z_axis")
"""The keys that describe a log. An instance holds positions, so it does not keep them."""


def require_flights(scenario: Settings) -> None:
    """Raise ValueError if `scenario` describes a flight log but names none."""
    keys = [key for key in FLIGHT_KEYS if getattr(scenario, key)]
    if keys and "flights" not in keys:
        raise ValueError(f"{keys[0]} needs flights")

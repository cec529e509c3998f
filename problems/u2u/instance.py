"""A `u2u` instance: its arrays, its file format and its generator."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations, product
from pathlib import Path
from typing import Any, Self

import numpy as np

from problems.arrays import Floats, Ints, check_keys, floats, integers, spliced
from problems.errors import InputError
from problems.fading import Fading
from problems.flight_settings import FLIGHT_KEYS
from problems.flights import Flights
from problems.io.coordinates import MAX_COORDINATE_M, translate_to_anchor
from problems.io.files import prefix_errors
from problems.io.flight_logs import read_scenario_flights
from problems.io.tables import Table, read_cached_table
from problems.u2u.scenario import Scenario


@dataclass(frozen=True, eq=False)
class Instance:
    """The formation, links and fading of one episode."""

    params: Scenario
    positions: Floats
    """[uavs, 3] in metres from the foot of the base station's mast."""
    links: Ints
    """[links, 2] sender and receiver."""
    fading_u2u: Floats
    """[slots, channel, from, to] power gain between UAVs."""
    fading_u2b: Floats
    """[slots, channel, from] power gain to the base station."""

    @classmethod
    def generate(cls, scenario: Scenario, rng: np.random.Generator) -> Self:
        """Sample an instance, with positions from a flight log, a table or a random cube."""
        source: Table | Flights | None = None
        if scenario.flights:
            source = read_scenario_flights(scenario, "base_station_at")
            _check_uav_count(scenario, source.path, len(source.ids))
            uavs = range(len(source.ids))
            positions = source.sample_positions(uavs, 1, 0, scenario.max_gap_s, rng)[0].copy()
        elif scenario.formation:
            source = read_cached_table(scenario.formation, ("x", "y", "z"), ("uav", "name"))
            _check_uav_count(scenario, source.path, len(source))
            positions = _read_formation(scenario, source)
        else:
            positions = _generate_positions(scenario, rng)
        links = _build_links(scenario, len(positions), source, rng)
        params = _resolve_params(scenario, len(positions), len(links))
        shape = (params.slots, params.uplinks, params.uavs)
        fading_u2u = _sample_fading(params, (*shape, params.uavs), rng)
        fading_u2b = _sample_fading(params, shape, rng)
        return cls(params, positions, links, fading_u2u, fading_u2b)

    @classmethod
    def from_document(cls, params: Scenario, document: dict[str, Any]) -> Self:
        """Build an instance from a parsed file, or raise InputError."""
        check_keys(document, ("positions", "links", "fading_u2u", "fading_u2b"))
        coordinate_limits = (-MAX_COORDINATE_M, MAX_COORDINATE_M)
        positions = floats(document["positions"], "positions", (None, 3), *coordinate_limits)
        uav_count = len(positions)
        links = _validate_links(document["links"], uav_count)
        fading_u2b = floats(document["fading_u2b"], "fading_u2b", (None, None, uav_count), low=0)
        slots, uplinks, _ = fading_u2b.shape
        params = params.replace(uavs=uav_count, links=len(links), slots=slots, uplinks=uplinks)
        fading_u2u = floats(
            document["fading_u2u"], "fading_u2u", (*fading_u2b.shape, uav_count), low=0
        )
        return cls(params, positions, links, fading_u2u, fading_u2b)

    def to_document(self) -> dict[str, Any]:
        """Return the arrays to store, by name."""
        return {name: value for name, value in vars(self).items() if name != "params"}

    def with_future(self, step: int, rng: np.random.Generator) -> Self:
        """Return a copy whose fading after slot `step` is resampled."""
        u2u, u2b = (
            spliced(fading, _sample_fading(self.params, fading.shape, rng), step)
            for fading in (self.fading_u2u, self.fading_u2b)
        )
        return replace(self, fading_u2u=u2u, fading_u2b=u2b)


def summarise_flights(scenario: Scenario) -> str | None:
    """Return one line on the scenario's flight log, if it has one."""
    if not scenario.flights:
        return None
    return read_scenario_flights(scenario, "base_station_at").format_summary("base station's foot")


def build_fading(params: Scenario) -> Fading:
    """Return the scenario's Rician fading process."""
    return Fading.from_k_factor(params.rician_k_db, params.correlation)


def _sample_fading(params: Scenario, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Return power gains of `shape`, whose first axis is the slot."""
    return build_fading(params).compute_gains(rng.standard_normal((2, *shape)).swapaxes(0, 1))


@lru_cache(maxsize=64)
def _resolve_params(scenario: Scenario, uav_count: int, link_count: int) -> Scenario:
    """Return `scenario` with these sizes, and without the keys that refer to input files."""
    cleared_values = dict.fromkeys([*scenario.list_file_fields(), "base_station_at", *FLIGHT_KEYS])
    return scenario.replace(uavs=uav_count, links=link_count, **cleared_values)


def _check_uav_count(scenario: Scenario, path: Path, uav_count: int) -> None:
    """Raise InputError if the `uav_count` in `path` contradicts `uavs` or exceeds a limit."""
    if "uavs" in scenario.model_fields_set and scenario.uavs != uav_count:
        raise InputError(f"{path} has {uav_count} UAVs, but uavs = {scenario.uavs}.")
    with prefix_errors(path):
        _resolve_params(scenario, uav_count, scenario.links or uav_count)


def _read_formation(scenario: Scenario, table: Table) -> Floats:
    """Return the table's positions [uavs, 3] in metres from the foot of the base station."""
    if "uav" in table.columns and table.parse_numbers("uav")[:, 0].tolist() != [*range(len(table))]:
        raise InputError(
            f"{table.path}: The uav column should count 0, 1, 2, ... down the rows. "
            "Name it id if it holds other labels."
        )
    points = table.parse_numbers(
        "x", "y", "z", low=-MAX_COORDINATE_M / 2, high=MAX_COORDINATE_M / 2
    )
    with prefix_errors(table.path):
        return translate_to_anchor(points, "base_station_at", scenario.base_station_at, (0, 0, 0))


def _generate_positions(scenario: Scenario, rng: np.random.Generator) -> Floats:
    """Return positions [uavs, 3] in metres on a cube at a uniformly random location."""
    reach = scenario.reach_m
    low, high = scenario.altitude_m
    corner = rng.uniform([-reach, -reach, low], np.array([reach, reach, high]) - scenario.cube_m)
    return corner + scenario.cube_m * _build_unit_cube_points(scenario.uavs)


@lru_cache(maxsize=64)
def _build_unit_cube_points(uav_count: int) -> Floats:
    """Return points [uavs, 3]: corners first, then round-robin on the edges, evenly spaced."""
    corners = np.array(list(product((0.0, 1.0), repeat=3)))
    edges = [(a, b) for a, b in combinations(corners, 2) if np.abs(a - b).sum() == 1]
    points = list(corners[:uav_count])
    for extra in range(uav_count - 8):
        rank, edge = divmod(extra, 12)
        start, end = edges[edge]
        points.append(
            start + (end - start) * (rank + 1) / (len(range(edge, uav_count - 8, 12)) + 1)
        )
    return np.array(points)


def _build_links(
    scenario: Scenario, uav_count: int, source: Table | Flights | None, rng: np.random.Generator
) -> Ints:
    """Return senders and receivers [links, 2] from `link_table`, or with random receivers.

    `source` is where the positions were read from, whose ids the table may refer to.
    """
    if scenario.link_table:
        table = read_cached_table(scenario.link_table, ("sender", "receiver"), ("link", "name"))
        if scenario.links not in (None, len(table)):
            raise InputError(f"{table.path} has {len(table)} links, but links = {scenario.links}.")
        if isinstance(source, Flights):
            ends: Any = table.resolve_ids(source.ids, source.path, "sender", "receiver")
        elif source and "id" in source.columns and "uav" not in source.columns:
            ends = table.resolve_ids(source.parse_ids(), source.path, "sender", "receiver")
        elif source and source.is_renumbered() and "uav" not in source.columns:
            raise InputError(
                f"{source.path}: The index column does not count 0, 1, 2, ... Name it id if "
                f"{table.path.name} refers to it, or else remove it."
            )
        else:
            ends = table.parse_numbers("sender", "receiver", low=0, high=uav_count - 1)
        with prefix_errors(table.path):
            return _validate_links(ends, uav_count)
    senders = np.arange(scenario.links or uav_count) % uav_count
    return np.stack(
        [senders, (senders + rng.integers(1, uav_count, len(senders))) % uav_count], axis=1
    )


def _validate_links(value: Any, uav_count: int) -> Ints:
    """Return `value` as UAV indices [links, 2], or raise InputError."""
    links = integers(value, "links", (None, 2), 0, uav_count - 1)
    for link in np.flatnonzero(links[:, 0] == links[:, 1]):
        raise InputError(f"Link {link} goes from UAV {links[link, 0]} to itself.")
    return links

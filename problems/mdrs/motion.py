"""UAV positions in metres, as [2, slots, links, 2 or 3]: the senders, then the receivers."""

from typing import Any

import numpy as np

from problems.arrays import Floats
from problems.errors import InputError
from problems.io.coordinates import MAX_COORDINATE_M, translate_to_anchor
from problems.io.files import prefix_errors
from problems.io.flight_logs import read_scenario_flights
from problems.io.tables import Table, read_cached_table
from problems.mdrs.scenario import Scenario
from problems.scenarios import make_rng


def generate_positions(scenario: Scenario, rng: np.random.Generator) -> Floats:
    """Sample positions about the UAVs' homes, which may have a height and a constant velocity."""
    topology_seed = scenario.topology_seed
    topology_rng = rng if topology_seed is None else make_rng("topology", topology_seed)
    homes = _read_homes(scenario) if scenario.homes else _generate_homes(scenario, topology_rng)
    link_count = homes.shape[1]
    offsets = sample_wander_offsets(scenario, (2, scenario.slots, link_count), rng)
    positions = homes[:, None] + offsets
    if scenario.speed_mps:
        speeds = topology_rng.uniform(*scenario.speed_mps, (2, link_count))
        velocity = _sample_planar_vectors(speeds, topology_rng)
        seconds = np.arange(scenario.slots) * scenario.slot_ms / 1000
        positions += velocity[:, None] * seconds[:, None, None]
    if scenario.height_m:
        heights = topology_rng.uniform(*scenario.height_m, (2, 1, link_count, 1))
        positions = np.concatenate([positions, heights.repeat(scenario.slots, axis=1)], axis=-1)
    return positions


def sample_wander_offsets(
    scenario: Scenario, shape: tuple[int, ...], rng: np.random.Generator
) -> Floats:
    """Return independent offsets from home, [*shape, 2] in metres."""
    radius = rng.integers(scenario.wander_steps + 1, size=shape) / scenario.wander_steps
    return _sample_planar_vectors(radius * scenario.wander_m, rng)


def sample_flight_positions(
    scenario: Scenario, rng: np.random.Generator
) -> tuple[Floats, dict[str, Any]]:
    """Sample an interval of the flight log, with the jammer as the origin.

    Return its positions, and the scenario values that the tables determine.
    """
    assert scenario.flights and scenario.link_table
    table = read_cached_table(
        scenario.link_table, ("sender", "receiver"), ("link", "name", "arrival_rate")
    )
    _check_link_count(scenario, table)
    resolved_values: dict[str, Any] = {"wander_m": 0}
    resolved_values |= dict.fromkeys(["height_m", "speed_mps", "link_length_m", "topology_seed"])
    if "arrival_rate" in table.columns:
        if "arrival_rate" in scenario.model_fields_set:
            raise InputError(f"{table.path} has a column arrival_rate, so it cannot also be set.")
        resolved_values["arrival_rate"] = table.parse_numbers("arrival_rate", low=0, high=1e6)[
            :, 0
        ].tolist()
    flights = read_scenario_flights(scenario, "jammer_at")
    ends = np.array(table.resolve_ids(flights.ids, flights.path, "sender", "receiver")).T
    for link in np.flatnonzero(ends[0] == ends[1]).tolist():
        raise table.build_error(
            link, f"this link goes from {flights.ids[ends[0, link]]!r} to itself."
        )
    slot_s = scenario.slot_ms / 1000
    uavs = ends.ravel().tolist()
    positions = flights.sample_positions(uavs, scenario.slots, slot_s, scenario.max_gap_s, rng)
    return np.array(np.split(positions, 2, axis=1), order="C"), resolved_values


def summarise_flights(scenario: Scenario) -> str | None:
    """Return one line on the scenario's flight log, if it has one."""
    if not scenario.flights:
        return None
    return read_scenario_flights(scenario, "jammer_at").format_summary("jammer")


def _check_link_count(scenario: Scenario, table: Table) -> None:
    """Raise InputError if `table`'s row count contradicts `links` or exceeds the size limit."""
    if "links" in scenario.model_fields_set and scenario.links != len(table):
        raise InputError(f"{table.path} has {len(table)} links, but links = {scenario.links}.")
    scenario.replace(links=len(table))  # validates the size limit


def _read_homes(scenario: Scenario) -> Floats:
    """Return the table's homes [2, links, 2], shifted to put the jammer at the area's centre."""
    assert scenario.homes
    table = read_cached_table(scenario.homes, ("tx_x", "tx_y", "rx_x", "rx_y"), ("link", "name"))
    _check_link_count(scenario, table)
    rows = table.parse_numbers(
        "tx_x", "tx_y", "rx_x", "rx_y", low=-MAX_COORDINATE_M / 2, high=MAX_COORDINATE_M / 2
    )
    points = np.vstack([rows[:, :2], rows[:, 2:]])
    centre = [scenario.area_m / 2] * 2
    with prefix_errors(table.path):
        jammer_position = scenario.jammer_at and scenario.jammer_at[:2]
        return translate_to_anchor(points, "jammer_at", jammer_position, centre).reshape(2, -1, 2)


def _generate_homes(scenario: Scenario, rng: np.random.Generator) -> Floats:
    """Sample homes [2, links, 2] within the area, by rejection if `link_length_m` is set."""
    if scenario.jammer_at:  # reject a position that is not in the area's coordinate system
        corners = np.array([[0, 0], [scenario.area_m] * 2])
        translate_to_anchor(corners, "jammer_at", scenario.jammer_at[:2], (0, 0))
    homes = rng.uniform(0, scenario.area_m, (2, scenario.links, 2))
    if scenario.link_length_m:
        length = rng.uniform(*scenario.link_length_m, scenario.links)
        pending_links = np.arange(scenario.links)
        while len(pending_links):
            homes[1, pending_links] = homes[0, pending_links] + _sample_planar_vectors(
                length[pending_links], rng
            )
            pending_links = np.flatnonzero(
                ((homes[1] < 0) | (homes[1] > scenario.area_m)).any(axis=1)
            )
    return homes


def _sample_planar_vectors(radius: Floats, rng: np.random.Generator) -> Floats:
    """Return vectors [*radius.shape, 2] of length `radius`, at uniformly random bearings."""
    bearing = rng.uniform(0, 2 * np.pi, radius.shape)
    return np.stack([radius * np.cos(bearing), radius * np.sin(bearing)], axis=-1)

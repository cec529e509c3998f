"""An `mdrs` instance: its arrays, its file format and its generator."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from problems.arrays import Floats, Ints, check_keys, floats, integers, spliced
from problems.errors import InputError
from problems.fading import Fading
from problems.flight_settings import FLIGHT_KEYS
from problems.io.coordinates import MAX_COORDINATE_M
from problems.mdrs.bessel import compute_j0
from problems.mdrs.motion import generate_positions, sample_flight_positions
from problems.mdrs.patterns import read_pattern
from problems.mdrs.scenario import Scenario


@dataclass(frozen=True, eq=False)
class Instance:
    """The positions, fading and arrivals of one frame."""

    params: Scenario
    tx: Floats
    """[slots, links, 2 or 3] sender positions in metres."""
    rx: Floats
    """The same for the receivers."""
    jammer: Floats
    """[2 or 3] the jammer's position in metres."""
    fading: Floats
    """[slots, links + 1, links] power gain from source to receiver; the jammer is last."""
    arrivals: Ints
    """[slots, links] packets."""

    @classmethod
    def generate(cls, scenario: Scenario, rng: np.random.Generator) -> Self:
        """Sample an instance. The contents of any tables replace their paths in its `params`."""
        resolved_values: dict[str, Any] = {}
        jammer = [*(scenario.jammer_at or [scenario.area_m / 2] * 2), 0.0]
        if scenario.flights:
            (tx, rx), resolved_values = sample_flight_positions(scenario, rng)
            jammer = [0.0] * 3
        else:
            tx, rx = generate_positions(scenario, rng)
        if scenario.homes:
            jammer[:2] = [scenario.area_m / 2] * 2
        if scenario.homes or scenario.flights:
            resolved_values |= dict.fromkeys(["homes", "link_table", "jammer_at", *FLIGHT_KEYS])
            resolved_values["links"] = tx.shape[1]
        if scenario.antenna_table:
            has_peak = "main_gain_db" in scenario.model_fields_set
            peak_gain_db = scenario.main_gain_db if has_peak else None
            pattern = read_pattern(scenario.antenna_table, peak_gain_db)
            resolved_values |= {"antenna_pattern": pattern, "antenna_table": None}
            if has_peak:  # the pattern now includes it
                resolved_values["main_gain_db"] = Scenario.model_fields["main_gain_db"].default
        params = scenario.replace(**resolved_values) if resolved_values else scenario
        innovations = rng.standard_normal((params.slots, 2, params.links + 1, params.links))
        fading = build_fading(params).compute_gains(innovations)
        arrivals = rng.poisson(params.arrival_rate, (params.slots, params.links))
        return cls(params, tx, rx, np.array(jammer[: tx.shape[-1]]), fading, arrivals)

    @classmethod
    def from_document(cls, params: Scenario, document: dict[str, Any]) -> Self:
        """Build an instance from a parsed file, or raise InputError."""
        check_keys(document, ("tx", "rx", "jammer", "fading", "arrivals"), ["antenna_pattern"])
        coordinate_limits = (-MAX_COORDINATE_M, MAX_COORDINATE_M)
        tx = floats(document["tx"], "tx", (None, None, None), *coordinate_limits)
        slot_count, link_count, axis_count = tx.shape
        if axis_count not in (2, 3):
            raise InputError(f"tx has {axis_count} coordinates; it should have x, y or x, y, z.")
        pattern = document.get("antenna_pattern", params.antenna_pattern)
        return cls(
            params.replace(slots=slot_count, links=link_count, antenna_pattern=pattern),
            tx,
            floats(document["rx"], "rx", tx.shape, *coordinate_limits),
            floats(document["jammer"], "jammer", (axis_count,), *coordinate_limits),
            floats(document["fading"], "fading", (slot_count, link_count + 1, link_count), low=0),
            integers(document["arrivals"], "arrivals", (slot_count, link_count), 0, 1e9),
        )

    def to_document(self) -> dict[str, Any]:
        """Return the arrays to store, with the antenna pattern if there is one."""
        arrays = {name: value for name, value in vars(self).items() if name != "params"}
        pattern = self.params.antenna_pattern
        return arrays | ({"antenna_pattern": np.array(pattern)} if pattern else {})

    def with_future(self, step: int, rng: np.random.Generator) -> Self:
        """Return a copy whose positions, fading and arrivals after slot `step` are resampled."""
        # Positions from a file or table need not follow the generator, so they are only shifted.
        sample = self.generate(self.params.replace(height_m=(0, 1), jammer_at=None), rng)
        axis_count = self.tx.shape[-1]
        resampled = {
            "tx": self.tx + (sample.tx - sample.tx[step])[..., :axis_count],
            "rx": self.rx + (sample.rx - sample.rx[step])[..., :axis_count],
            "fading": sample.fading,
            "arrivals": sample.arrivals,
        }
        changes = {name: spliced(getattr(self, name), resampled[name], step) for name in resampled}
        return replace(self, **changes)


def build_fading(scenario: Scenario) -> Fading:
    """Return the fading process of the paper's (10), with the correlation ρ of its (11)."""
    rho = compute_j0(2 * np.pi * scenario.doppler_hz * scenario.slot_ms / 1000)
    return Fading.from_k_factor(scenario.rician_k_db, rho)


def get_arrival_rates(scenario: Scenario) -> Floats:
    """Return the mean arrivals [links] in packets per slot."""
    return np.full(scenario.links, scenario.arrival_rate, float)

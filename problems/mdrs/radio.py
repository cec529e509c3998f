"""A scenario's constants in the linear units that the kernels use."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from problems.arrays import Floats
from problems.mdrs.scenario import Scenario

LIGHT_SPEED_MPS = 299_792_458.0

FLAT, PARABOLIC, TABULATED = range(3)
PARABOLA_DB = 12
"""A parabolic lobe's attenuation at one beamwidth, and so 3 dB at half of it (3GPP TR 38.901)."""


class Radio(NamedTuple):
    """The power levels, SINR thresholds, antenna and jammer of a scenario. Gains are linear."""

    power_w: Floats
    """[levels + 1] ascending, with 0 for silence."""
    sinr_thresholds: Floats
    """[buffer + 1] minimum SINR that carries n packets, the minimum rate included; 0 for none."""
    main_gain: float
    """The antenna's highest gain."""
    side_gain: float
    """The antenna's lowest gain."""
    beamwidth_deg: float
    beam_steps: int
    buffer: int
    gain_at_1m: float
    """Free-space gain at one metre, over the noise power in watts."""
    jammer_main_w: float
    """The jammer's power times its antenna gain, inside its lobe."""
    jammer_side_w: float
    jammer_beamwidth_deg: float
    weighs_fairness: bool
    """True for P2, false for P1."""
    antenna: int
    """FLAT, PARABOLIC or TABULATED."""
    pattern: Floats
    """[points, 2] a tabulated antenna's degrees and dB."""
    far_cosine: float
    """Where the cosine of the off-axis angle is below this, the gain is `far_gain`."""
    far_gain: float
    step_rotations: Floats
    """[step + beam_steps, 2] the cosine and the sine of the step's rotation."""


@lru_cache(maxsize=64)
def build_radio(params: Scenario) -> Radio:
    """Convert `params` to linear units. The result is cached, so do not modify its arrays."""
    levels_dbm = np.linspace(params.max_power_dbm, params.min_power_dbm, params.power_levels)[::-1]
    rate_mbps = np.arange(params.buffer_packets + 1) * params.packet_kbit / params.slot_ms
    with np.errstate(over="ignore"):  # a count that no SINR can carry needs infinity
        sinr_thresholds = (
            np.exp2(np.maximum(rate_mbps, params.min_rate_mbps) / params.bandwidth_mhz) - 1
        )
    sinr_thresholds[0] = 0
    noise_w = 10 ** (params.noise_dbm_per_hz / 10 - 3) * params.bandwidth_mhz * 1e6
    jammer_w = 10 ** (params.jammer_power_dbm / 10 - 3)
    main_db = params.main_gain_db
    side_db = params.side_gain_db
    antenna = PARABOLIC if params.antenna == "parabolic" else FLAT
    far_deg = params.beamwidth_deg * np.sqrt((main_db - side_db) / PARABOLA_DB)
    far_db = side_db
    pattern = np.array(params.antenna_pattern or (), float).reshape(-1, 2)
    if len(pattern):
        antenna = TABULATED
        far_deg, far_db = pattern[-1].tolist()
        main_db = float(pattern[:, 1].max())
        side_db = float(pattern[:, 1].min())
    steps = np.arange(-params.beam_steps, params.beam_steps + 1)
    step_angles = np.radians(steps * params.beamwidth_deg / (2 * max(params.beam_steps, 1)))
    return Radio(
        power_w=np.concatenate([[0.0], 10 ** (levels_dbm / 10 - 3)]),
        sinr_thresholds=sinr_thresholds,
        main_gain=10 ** (main_db / 10),
        side_gain=10 ** (side_db / 10),
        beamwidth_deg=float(params.beamwidth_deg),
        beam_steps=params.beam_steps,
        buffer=params.buffer_packets,
        gain_at_1m=(LIGHT_SPEED_MPS / (4 * np.pi * params.carrier_ghz * 1e9)) ** 2 / noise_w,
        jammer_main_w=jammer_w * 10 ** (params.jammer_main_gain_db / 10),
        jammer_side_w=jammer_w * 10 ** (params.jammer_side_gain_db / 10),
        jammer_beamwidth_deg=float(params.jammer_beamwidth_deg),
        weighs_fairness=params.objective == "fair-packets",
        antenna=antenna,
        pattern=pattern,
        far_cosine=float(np.cos(np.radians(far_deg))) if far_deg < 180 else -2.0,
        far_gain=10 ** (far_db / 10),
        step_rotations=np.stack([np.cos(step_angles), np.sin(step_angles)], axis=1),
    )

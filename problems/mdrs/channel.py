"""One slot's geometry: path gains, and the direction from each antenna to the other ends."""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from problems.arrays import Floats, Ints
from problems.jit.angles import compute_pseudo_angle, convert_pseudo_angle_to_degrees
from problems.jit.decorators import njit_inline, njit_no_refcount
from problems.mdrs.radio import FLAT, Radio

EDGE_TOLERANCE_DEG = 1e-9
"""Added to a lobe's half-width, so that a bearing on its edge is covered despite rounding."""

TX_END, RX_END = range(2)

Vector = tuple[float, float, float]


class Channel(NamedTuple):
    """One slot's gains and angles, indexed [source, receiver]; source `links` is the jammer."""

    gain: Floats
    """[links + 1, links] received power over noise per watt sent, before antenna gains.

    The jammer's row already includes its power and its antenna gain.
    """
    tx_cover: Ints
    """[links, links] bit (step + beam_steps) is set if that step of the source covers the receiver,
    that is, points within half a beamwidth of it."""
    rx_cover: Ints
    """[links + 1, links] the same for the receiver's steps covering the source."""
    off_axis: Floats
    """[TX_END or RX_END, links + 1, links, 3] a, b and c, such that the other end lies θ off
    the axis of a lobe rotated by t: cos θ = a cos t + b sin t + c. Empty for flat lobes."""
    offset_deg: Floats
    """[TX_END or RX_END, links + 1, links] the other end's azimuth, within ±180°, anticlockwise
    from that antenna's partner or from the jammer's boresight."""


@register_jitable  # Python calls it as NumPy code, which is faster than calling a kernel
def allocate_channel(radio: Radio, link_count: int) -> Channel:
    """Return an uninitialised channel for `link_count` links."""
    return Channel(
        np.empty((link_count + 1, link_count)),
        np.empty((link_count, link_count), np.int64),
        np.empty((link_count + 1, link_count), np.int64),
        np.empty((0 if radio.antenna == FLAT else 2, link_count + 1, link_count, 3)),
        np.empty((2, link_count + 1, link_count)),
    )


def select_channel_links(channel: Channel, links: Ints) -> Channel:
    """Return a copy of `channel` with only the jammer and the indices `links`, in that order."""
    gain, tx_cover, rx_cover, off_axis, offset_deg = channel
    sources = np.append(links, len(tx_cover))
    return Channel(
        gain[sources].take(links, axis=1),
        tx_cover[links].take(links, axis=1),
        rx_cover[sources].take(links, axis=1),
        off_axis.take(sources, axis=1).take(links, axis=2),
        offset_deg.take(sources, axis=1).take(links, axis=2),
    )


@njit_inline
def get_stacked_channel(stack: Channel, index: int) -> Channel:
    """Return a view of entry `index` of the leading axis. Call it only from `njit_no_refcount`."""
    gain, tx_cover, rx_cover, off_axis, offset_deg = stack
    return Channel(
        gain[index], tx_cover[index], rx_cover[index], off_axis[index], offset_deg[index]
    )


@njit_inline
def _compute_pseudo_offset(boresight: Vector, direction: Vector) -> float:
    """Return the anticlockwise pseudo-angle from `boresight` to `direction` in the xy plane.

    A zero vector counts as lying along the x axis, as in atan2(0, 0).
    """
    boresight_x = 1.0 if abs(boresight[0]) + abs(boresight[1]) == 0 else boresight[0]
    direction_x = 1.0 if abs(direction[0]) + abs(direction[1]) == 0 else direction[0]
    return compute_pseudo_angle(
        boresight_x * direction_x + boresight[1] * direction[1],
        boresight_x * direction[1] - boresight[1] * direction_x,
    )


@njit_inline
def _build_step_mask(low: float, high: float, beam_steps: int) -> int:
    """Return a mask in which bit (step + beam_steps) is set if low <= step <= high."""
    first = max(np.ceil(low), -beam_steps)
    last = min(np.floor(high), beam_steps)
    if first > last:
        return 0
    # Processors convert to 32 bits, but few to 64, in vector instructions.
    return (2 << np.int32(last) + beam_steps) - (1 << np.int32(first) + beam_steps)  # type: ignore[return-value]


@njit_inline
def _find_steps_within(
    radius_deg: float, offset_deg: float, beamwidth_deg: float, beam_steps: int
) -> int:
    """Return the mask of the steps whose rotation is within `radius_deg` of `offset_deg`."""
    steps_per_deg = 2 * max(beam_steps, 1) / beamwidth_deg
    low = (offset_deg - radius_deg) * steps_per_deg
    high = (offset_deg + radius_deg) * steps_per_deg
    cover = _build_step_mask(low, high, beam_steps)
    if radius_deg + beamwidth_deg / 2 >= 180:  # the interval may wrap around ±180°
        wrapped_deg = offset_deg - math.copysign(360.0, offset_deg)
        wrapped_low = (wrapped_deg - radius_deg) * steps_per_deg
        wrapped_high = (wrapped_deg + radius_deg) * steps_per_deg
        cover |= _build_step_mask(wrapped_low, wrapped_high, beam_steps)
    return cover


@njit_inline
def compute_covering_steps(offset_deg: float, beamwidth_deg: float, beam_steps: int) -> int:
    """Return the mask of the steps that cover a coplanar point `offset_deg` from the partner."""
    radius_deg = beamwidth_deg / 2 + EDGE_TOLERANCE_DEG
    return _find_steps_within(radius_deg, offset_deg, beamwidth_deg, beam_steps)


@njit_inline
def _get_position(points: Floats, row: int) -> Vector:
    """Return one row of `points` [n, 2 or 3], with z = 0 if it has two columns."""
    return points[row, 0], points[row, 1], points[row, 2] if points.shape[1] == 3 else 0.0


@njit_inline
def _subtract_vectors(target: Vector, origin: Vector) -> Vector:
    return target[0] - origin[0], target[1] - origin[1], target[2] - origin[2]


@njit_inline
def _compute_squared_norm(vector: Vector) -> float:
    return vector[0] * vector[0] + vector[1] * vector[1] + vector[2] * vector[2]


@njit_inline
def _compute_off_axis_terms(boresight: Vector, direction: Vector) -> Vector:
    """Return a, b and c of `Channel.off_axis`, for an antenna whose partner is at `boresight`."""
    boresight = boresight if _compute_squared_norm(boresight) else (1.0, 0.0, 0.0)
    direction = direction if _compute_squared_norm(direction) else (1.0, 0.0, 0.0)
    scale = 1 / math.sqrt(_compute_squared_norm(boresight) * _compute_squared_norm(direction))
    dot_xy = boresight[0] * direction[0] + boresight[1] * direction[1]
    cross_xy = boresight[0] * direction[1] - boresight[1] * direction[0]
    return dot_xy * scale, cross_xy * scale, boresight[2] * direction[2] * scale


@njit_no_refcount
def _compute_covering_steps_3d(
    boresight: Vector, direction: Vector, offset_deg: float, beamwidth_deg: float, beam_steps: int
) -> int:
    """Return the mask of the steps that cover `direction`, whose azimuth is `offset_deg`.

    cos θ = √(a² + b²) cos(t - offset) + c, so the covering rotations t are centred on the offset.
    """
    a, b, c = _compute_off_axis_terms(boresight, direction)
    # The right side is at most cos(beamwidth).
    if beamwidth_deg <= 90 and a + c < 1 - math.radians(beamwidth_deg + 0.01) ** 2 / 2:
        return 0
    threshold = math.cos(math.radians(min(beamwidth_deg / 2 + EDGE_TOLERANCE_DEG, 180))) - c
    amplitude = math.sqrt(a * a + b * b)
    if threshold > amplitude:
        return 0
    if threshold <= -amplitude or beamwidth_deg == 360:
        radius_deg = 181.0
    else:
        radius_deg = math.degrees(math.acos(threshold / amplitude))
    return _find_steps_within(radius_deg, offset_deg, beamwidth_deg, beam_steps)


@njit_inline
def _fill_covers_2d(radio: Radio, offset_deg: Floats, out: Ints) -> None:
    """Write into `out` the mask of covering steps for each azimuth, ignoring heights."""
    offsets = offset_deg.flat
    covers = out.flat
    for pair in range(out.size):
        covers[pair] = compute_covering_steps(offsets[pair], radio.beamwidth_deg, radio.beam_steps)


@njit_no_refcount
def _update_covers_3d(radio: Radio, tx: Floats, rx: Floats, jammer: Vector, out: Channel) -> None:
    """Recompute the covers where an antenna's partner or the other end is at another height."""
    link_count = len(tx)
    beamwidth_deg = radio.beamwidth_deg
    beam_steps = radio.beam_steps
    for source in range(link_count + 1):
        sender = _get_position(tx, source) if source < link_count else jammer
        tx_boresight = _subtract_vectors(_get_position(rx, min(source, link_count - 1)), sender)
        for link in range(link_count):
            receiver = _get_position(rx, link)
            rx_boresight = _subtract_vectors(_get_position(tx, link), receiver)
            to_sender = _subtract_vectors(sender, receiver)
            if rx_boresight[2] != 0 or to_sender[2] != 0:
                offset_deg = out.offset_deg[RX_END, source, link]
                out.rx_cover[source, link] = _compute_covering_steps_3d(
                    rx_boresight, to_sender, offset_deg, beamwidth_deg, beam_steps
                )
            if source < link_count and (tx_boresight[2] != 0 or to_sender[2] != 0):
                offset_deg = out.offset_deg[TX_END, source, link]
                to_receiver = _subtract_vectors(receiver, sender)
                out.tx_cover[source, link] = _compute_covering_steps_3d(
                    tx_boresight, to_receiver, offset_deg, beamwidth_deg, beam_steps
                )


@njit_no_refcount
def _fill_off_axis(tx: Floats, rx: Floats, jammer: Vector, out: Floats) -> None:
    """Write `Channel.off_axis` into `out`, from positions [links, 2 or 3]."""
    link_count = len(tx)
    for source in range(link_count + 1):
        sender = _get_position(tx, source) if source < link_count else jammer
        tx_boresight = _subtract_vectors(_get_position(rx, min(source, link_count - 1)), sender)
        for link in range(link_count):
            receiver = _get_position(rx, link)
            rx_boresight = _subtract_vectors(_get_position(tx, link), receiver)
            tx_terms = _compute_off_axis_terms(tx_boresight, _subtract_vectors(receiver, sender))
            rx_terms = _compute_off_axis_terms(rx_boresight, _subtract_vectors(sender, receiver))
            for term in range(3):
                out[TX_END, source, link, term] = tx_terms[term]
                out[RX_END, source, link, term] = rx_terms[term]


@njit_no_refcount
def fill_channel(
    radio: Radio, slot: int, tx: Floats, rx: Floats, jammer: Floats, fading: Floats, out: Channel
) -> None:
    """Write the channel of one slot's positions [links, 2 or 3] and fading [links + 1, links]."""
    gain = out.gain
    offset_deg = out.offset_deg
    link_count = len(tx)
    jammer_position = (jammer[0], jammer[1], jammer[2] if len(jammer) == 3 else 0.0)
    jammer_azimuth = math.radians(radio.jammer_beamwidth_deg * (slot + 1) % 360)
    for source in range(link_count + 1):
        if source < link_count:
            sender = _get_position(tx, source)
            tx_boresight = _subtract_vectors(_get_position(rx, source), sender)
        else:
            sender = jammer_position
            tx_boresight = (math.cos(jammer_azimuth), math.sin(jammer_azimuth), 0.0)
        for link in range(link_count):
            receiver = _get_position(rx, link)
            to_receiver = _subtract_vectors(receiver, sender)
            to_sender = _subtract_vectors(sender, receiver)
            rx_boresight = _subtract_vectors(_get_position(tx, link), receiver)
            squared_distance = max(_compute_squared_norm(to_receiver), 1.0)
            gain[source, link] = radio.gain_at_1m * fading[source, link] / squared_distance
            offset_deg[TX_END, source, link] = _compute_pseudo_offset(tx_boresight, to_receiver)
            offset_deg[RX_END, source, link] = _compute_pseudo_offset(rx_boresight, to_sender)
    offsets = offset_deg.flat
    for index in range(offset_deg.size):
        offsets[index] = convert_pseudo_angle_to_degrees(offsets[index])
    _fill_covers_2d(radio, offset_deg[TX_END], out.tx_cover)
    _fill_covers_2d(radio, offset_deg[RX_END], out.rx_cover)
    if tx.shape[1] == 3 or len(jammer) == 3:
        _update_covers_3d(radio, tx, rx, jammer_position, out)
    if radio.antenna != FLAT:
        _fill_off_axis(tx, rx, jammer_position, out.off_axis)
    for link in range(link_count):
        out.tx_cover[link, link] = out.rx_cover[link, link] = (2 << 2 * radio.beam_steps) - 1
        is_in_jammer_lobe = (
            abs(offset_deg[TX_END, link_count, link])
            <= radio.jammer_beamwidth_deg / 2 + EDGE_TOLERANCE_DEG
        )
        gain[link_count, link] *= radio.jammer_main_w if is_in_jammer_lobe else radio.jammer_side_w

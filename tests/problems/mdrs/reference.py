"""A slow `mdrs` scorer written from the problem statement. It shares no code with the kernels."""

import math
from collections import deque
from itertools import pairwise


def compute_bearing(origin, target):
    """Return the azimuth of `target` from `origin`, in degrees."""
    return math.degrees(math.atan2(target[1] - origin[1], target[0] - origin[0]))


def is_covered(boresight_deg, bearing_deg, beamwidth_deg):
    """Return whether `bearing_deg` is within half a beamwidth of `boresight_deg`."""
    return abs((bearing_deg - boresight_deg + 180) % 360 - 180) <= beamwidth_deg / 2 + 1e-9


def compute_off_axis_angle(origin, partner, rotation_deg, target):
    """Return the degrees between `target` and a lobe rotated by `rotation_deg` from `partner`."""

    def compute_direction(point, azimuth_offset_deg):
        x, y, *z = point
        x0, y0, *z0 = origin
        dz = z[0] - z0[0] if z else 0
        azimuth = math.radians(compute_bearing(origin, point) + azimuth_offset_deg)
        elevation = math.atan2(dz, math.hypot(x - x0, y - y0))
        horizontal = math.cos(elevation)
        return horizontal * math.cos(azimuth), horizontal * math.sin(azimuth), math.sin(elevation)

    axis = compute_direction(partner, rotation_deg)
    direction = compute_direction(target, 0)
    opposite = [-component for component in direction]
    return math.degrees(2 * math.atan2(math.dist(axis, direction), math.dist(axis, opposite)))


def compute_gain_db(params, angle_deg):
    """Return the antenna gain in dB at `angle_deg` off the axis."""
    if params.antenna_pattern:
        for (left, left_db), (right, right_db) in pairwise(params.antenna_pattern):
            if angle_deg <= right:
                return left_db + (right_db - left_db) * (angle_deg - left) / (right - left)
        return params.antenna_pattern[-1][1]
    if params.antenna == "parabolic":
        attenuation_db = 12 * (angle_deg / params.beamwidth_deg) ** 2
        return max(params.main_gain_db - attenuation_db, params.side_gain_db)
    is_in_main_lobe = angle_deg <= params.beamwidth_deg / 2 + 1e-9
    return params.main_gain_db if is_in_main_lobe else params.side_gain_db


def to_watts(params, level):
    """Return the transmit power of `level` in watts."""
    if level == 0:
        return 0.0
    fraction = (level - 1) / (params.power_levels - 1) if params.power_levels > 1 else 1
    power_dbm = params.min_power_dbm + fraction * (params.max_power_dbm - params.min_power_dbm)
    return 10 ** (power_dbm / 10) / 1000


def compute_reference_jain(values):
    """Return Jain's fairness index of `values`, or 0 if all are 0."""
    if not any(values):
        return 0.0
    return sum(values) ** 2 / (len(values) * sum(value * value for value in values))


def compute_reference_sinrs(instance, slot, action):
    """Return each link's linear SINR in `slot` under `action`."""
    params = instance.params
    tx = instance.tx[slot]
    rx = instance.rx[slot]
    jammer = instance.jammer
    step_deg = params.beamwidth_deg / (2 * params.beam_steps) if params.beam_steps else 0

    def compute_antenna_gain(origin, partner, step, target):
        angle_deg = compute_off_axis_angle(origin, partner, step * step_deg, target)
        return 10 ** (compute_gain_db(params, angle_deg) / 10)

    def compute_path_gain(origin, target):
        distance = max(math.dist(origin, target), 1)
        return (299_792_458 / (4 * math.pi * params.carrier_ghz * 1e9 * distance)) ** 2

    sinrs = []
    for link, (_, _, rx_step) in enumerate(action):
        received = [
            to_watts(params, level)
            * compute_path_gain(tx[source], rx[link])
            * instance.fading[slot][source][link]
            * compute_antenna_gain(tx[source], rx[source], tx_step, rx[link])
            * compute_antenna_gain(rx[link], tx[link], rx_step, tx[source])
            for source, (level, tx_step, _) in enumerate(action)
        ]
        width = params.jammer_beamwidth_deg
        is_jammed = is_covered(width * (slot + 1), compute_bearing(jammer, rx[link]), width)
        jammer_gain_db = params.jammer_main_gain_db if is_jammed else params.jammer_side_gain_db
        jammer_dbm = params.jammer_power_dbm + jammer_gain_db
        jamming = 10 ** (jammer_dbm / 10) / 1000 * compute_path_gain(jammer, rx[link])
        jammer_rx_gain = compute_antenna_gain(rx[link], tx[link], rx_step, jammer)
        jamming *= instance.fading[slot][-1][link] * jammer_rx_gain
        noise = 10 ** (params.noise_dbm_per_hz / 10) / 1000 * params.bandwidth_mhz * 1e6
        interference = sum(power for source, power in enumerate(received) if source != link)
        sinrs.append(received[link] / (noise + interference + jamming))
    return sinrs


def compute_capacities(instance, slot, action):
    """Return the packets that each link can send in `slot` under `action`."""
    params = instance.params
    capacities = []
    for sinr in compute_reference_sinrs(instance, slot, action):
        rate = params.bandwidth_mhz * 1e6 * math.log2(1 + sinr)
        packets = math.floor(rate * params.slot_ms / 1000 / (params.packet_kbit * 1000))
        capacities.append(packets if rate >= params.min_rate_mbps * 1e6 else 0)
    return capacities


def compute_reference_score(instance, actions):
    """Return the objective and the metrics of `actions`, by simulating each packet."""
    params = instance.params
    queues = [deque() for _ in range(params.links)]
    totals = [0] * params.links
    objective = dropped = energy = 0
    delays = []
    outages = []
    for slot, action in enumerate(actions):
        slot_packets = 0
        for link, capacity in enumerate(compute_capacities(instance, slot, action)):
            for _ in range(instance.arrivals[slot][link]):
                if len(queues[link]) < params.buffer_packets:
                    queues[link].append(slot)
                else:
                    dropped += 1
            if action[link][0] and queues[link]:
                outages.append(capacity == 0)
            for _ in range(min(capacity, len(queues[link]))):
                delays.append(slot - queues[link].popleft())
                totals[link] += 1
                slot_packets += 1
            energy += to_watts(params, action[link][0]) * params.slot_ms / 1000
        weight = 1 if params.objective == "packets" else compute_reference_jain(totals)
        objective += slot_packets * weight
    all_delays = sorted(delays + [len(actions) - arrival for queue in queues for arrival in queue])
    p95_index = math.ceil(95 * len(all_delays) / 100) - 1
    return {
        "objective": objective,
        "fairness": compute_reference_jain(totals),
        "packets": sum(totals),
        "dropped": dropped,
        "delay_slots": sum(delays) / len(delays) if delays else 0,
        "delay_with_waiting_slots": sum(all_delays) / len(all_delays) if all_delays else 0,
        "delay_p95_slots": all_delays[p95_index] if all_delays else 0,
        "outage_share": sum(outages) / len(outages) if outages else 0,
        "energy_j": energy,
    }

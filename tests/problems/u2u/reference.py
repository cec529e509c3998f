"""A slow `u2u` scorer written from the problem statement. It shares no code with the kernels."""

import math

from tests.problems.mdrs.reference import compute_reference_jain


def to_linear(db):
    """Convert dB to a ratio, or dBm to milliwatts."""
    return 10 ** (db / 10)


def compute_u2u_gain(instance, slot, channel, sender, receiver):
    """Return the linear gain between two UAVs, fading included."""
    params = instance.params
    distance = max(math.dist(instance.positions[sender], instance.positions[receiver]), 1)
    return (
        to_linear(params.u2u_gain_db)
        * distance**-params.path_loss_exponent
        * instance.fading_u2u[slot][channel][sender][receiver]
    )


def compute_u2b_gain(instance, slot, channel, sender):
    """Return the linear gain from the UAV `sender` to the base station, fading included."""
    params = instance.params
    x, y, z = instance.positions[sender]
    distance = max(math.dist((x, y, z), (0, 0, params.base_height_m)), 1)
    theta = math.degrees(math.atan2(z - params.base_height_m, math.hypot(x, y)))
    los_probability = 1 / (
        1 + params.los_alpha * math.exp(-params.los_beta * (theta - params.los_alpha))
    )
    loss = 20 * math.log10(4 * math.pi * params.carrier_ghz * 1e9 * distance / 299_792_458)
    loss += params.los_loss_db * los_probability + params.nlos_loss_db * (1 - los_probability)
    return instance.fading_u2b[slot][channel][sender] / to_linear(loss)


def compute_reference_interference(instance, slot, action, link, channel):
    """Return the noise and interference at `link`'s receiver on `channel`, in milliwatts."""
    params = instance.params
    receiver = instance.links[link][1]
    total = to_linear(params.noise_dbm) + to_linear(params.u2b_power_dbm) * compute_u2u_gain(
        instance, slot, channel, channel, receiver
    )
    for other, (other_channel, level) in enumerate(action):
        if other != link and other_channel == channel:
            sender = instance.links[other][0]
            total += to_linear(params.u2u_power_dbm[level]) * compute_u2u_gain(
                instance, slot, channel, sender, receiver
            )
    return total


def compute_reference_score(instance, actions):
    """Return the objective and the metrics of `actions`."""
    params = instance.params
    totals = [0.0] * params.links
    objective = 0.0
    u2b_sum = 0.0
    outages = []
    for slot, action in enumerate(actions):
        base_interference = [to_linear(params.noise_dbm)] * params.uplinks
        for link, (channel, level) in enumerate(action):
            power = to_linear(params.u2u_power_dbm[level])
            sender, receiver = instance.links[link]
            signal = power * compute_u2u_gain(instance, slot, channel, sender, receiver)
            rate = math.log2(
                1 + signal / compute_reference_interference(instance, slot, action, link, channel)
            )
            if totals[link] < params.payload:
                outages.append(rate < params.payload / params.slots)
            totals[link] += rate
            objective += params.u2u_weight * rate
            base_interference[channel] += power * compute_u2b_gain(instance, slot, channel, sender)
        u2b = sum(
            math.log2(
                1
                + to_linear(params.u2b_power_dbm)
                * compute_u2b_gain(instance, slot, channel, channel)
                / base_interference[channel]
            )
            for channel in range(params.uplinks)
        )
        undelivered_count = sum(total < params.payload for total in totals)
        objective += (
            params.u2b_weight * u2b
            - (1 - params.u2b_weight - params.u2u_weight)
            * undelivered_count
            * (slot + 1)
            / params.slots
        )
        u2b_sum += u2b
    return {
        "objective": objective,
        "fairness": compute_reference_jain(totals),
        "u2b_rate": u2b_sum / params.slots,
        "u2u_rate": sum(totals) / params.slots,
        "success": sum(total >= params.payload for total in totals) / params.links,
        "outage_share": sum(outages) / len(outages),
    }

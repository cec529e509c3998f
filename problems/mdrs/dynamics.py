"""The dynamics of `mdrs`, shared by the checker, the environments and the heuristics."""

from problems.arrays import Floats, Ints
from problems.fairness import compute_jain_index
from problems.jit.decorators import njit_inline, njit_no_refcount
from problems.mdrs.antenna import compute_rx_gain, compute_tx_gain
from problems.mdrs.channel import Channel
from problems.mdrs.radio import Radio

LEVEL, TX_STEP, RX_STEP = range(3)
"""The columns of an action [links, 3]."""


@njit_inline
def count_packets(sinr_thresholds: Floats, sinr: float, queue: int) -> int:
    """Return min(capacity at `sinr`, `queue`) in packets, by bisection to avoid a logarithm."""
    low = 0
    high = queue
    while low < high:
        middle = (low + high + 1) >> 1
        if sinr >= sinr_thresholds[middle]:
            low = middle
        else:
            high = middle - 1
    return low


@njit_no_refcount
def admit_arrivals(radio: Radio, arrivals: Ints, queue: Ints) -> int:
    """Add a slot's arrivals to `queue`; return the number dropped at full buffers."""
    dropped = 0
    for link in range(len(queue)):
        offered = queue[link] + arrivals[link]
        queue[link] = min(offered, radio.buffer)
        dropped += offered - queue[link]
    return dropped


@njit_inline
def compute_sinr(radio: Radio, channel: Channel, action: Ints, link: int) -> float:
    """Return the linear SINR at `link`'s receiver under `action` [links, 3]."""
    gain = channel.gain
    power_w = radio.power_w
    link_count = len(action)
    rx_step = action[link, RX_STEP]
    signal = 0.0
    jammer_rx_gain = compute_rx_gain(radio, channel, link_count, link, rx_step)
    interference = 1 + gain[link_count, link] * jammer_rx_gain  # in units of the noise power
    for source in range(link_count):
        received = (
            power_w[action[source, LEVEL]]
            * gain[source, link]
            * compute_tx_gain(radio, channel, source, link, action[source, TX_STEP])
            * compute_rx_gain(radio, channel, source, link, rx_step)
        )
        if source == link:
            signal = received
        else:
            interference += received
    return signal / interference


@njit_no_refcount
def transmit_packets(radio: Radio, channel: Channel, queue: Ints, action: Ints, sent: Ints) -> None:
    """Write into `sent` [links] the packets that each link delivers under `action`."""
    for link in range(len(queue)):
        sent[link] = 0
        if action[link, LEVEL] > 0:
            sinr = compute_sinr(radio, channel, action, link)
            sent[link] = count_packets(radio.sinr_thresholds, sinr, queue[link])


@njit_no_refcount
def serve_queues(radio: Radio, sent: Ints, queue: Ints, total: Ints) -> float:
    """Move `sent` from `queue` to `total`, all [links] in packets; return the slot's reward."""
    packets = 0
    for link in range(len(queue)):
        queue[link] -= sent[link]
        total[link] += sent[link]
        packets += sent[link]
    return compute_jain_index(total) * packets if radio.weighs_fairness else float(packets)

"""`wmmse` and `fp`: power control iterations, alternating with beam selection and admission."""

import math

import numpy as np

from problems.arrays import Ints
from problems.jit.decorators import njit_cached, njit_inline, njit_no_refcount
from problems.mdrs.observation import Slot
from solvers.common.sum_rate import (
    InterferenceNetwork,
    allocate_network,
    compute_best_power,
    compute_network_sinr,
    compute_surrogate,
    iterate_power_control,
    select_power_level,
    update_receivers,
)
from solvers.mdrs import options
from solvers.mdrs.slot.couplings import Couplings, get_leakage_gain
from solvers.mdrs.slot.objective import StepObjective, compute_separable_values
from solvers.mdrs.slot.schedule import (
    Schedule,
    assign_link,
    build_action,
    compute_sinr_at_level,
    count_link_packets,
    find_required_level,
    make_silent_schedule,
    rebuild_schedule,
    trim_levels,
)
from solvers.mdrs.slot.solver import SlotSolver


@njit_cached
def _build_network(
    couplings: Couplings,
    objective: StepObjective,
    silent_schedule: Schedule,
    initial_fraction: float,
) -> InterferenceNetwork:
    """Return the network of the links with a positive value in isolation, weighted by that value
    per nat, at `initial_fraction` of the maximum power."""
    radio = couplings.radio
    link_count = len(couplings.queue)
    network = allocate_network(link_count)
    max_level = len(radio.power_w) - 1
    min_rate_packets = (
        np.searchsorted(radio.sinr_thresholds, radio.sinr_thresholds[1], side="right") - 1
    )
    values = compute_separable_values(
        objective, np.minimum(couplings.queue, min_rate_packets), couplings.queue
    )
    for link in range(link_count):
        target_packets = int(values[link, : couplings.queue[link] + 1].argmax())
        packets = min(
            target_packets, count_link_packets(couplings, silent_schedule, link, max_level)
        )
        if values[link, packets] > 0:
            network.weight[link] = values[link, packets] / math.log1p(
                radio.sinr_thresholds[packets]
            )
            network.target_sinr[link] = radio.sinr_thresholds[target_packets]
            network.low_w[link] = radio.power_w[1]
            network.high_w[link] = radio.power_w[max_level]
            network.power_w[link] = max(
                initial_fraction * radio.power_w[max_level], radio.power_w[1]
            )
    return network


@njit_no_refcount
def _select_rx_beams(
    couplings: Couplings, network: InterferenceNetwork, tx_beam: Ints, rx_beam: Ints
) -> None:
    """Set `rx_beam` [links] to the beams with the minimum interference, which minimise the mean
    squared error, and update the gains of `network`."""
    for link in range(len(tx_beam)):
        min_interference = np.inf
        for beam in range(couplings.rx_count[link] if network.power_w[link] > 0 else 1):
            interference = couplings.noise[link, beam]
            for source in range(len(tx_beam)):
                sent_w = network.power_w[source] * get_leakage_gain(
                    couplings, source, tx_beam[source], link
                )
                interference += sent_w * couplings.cross_gain[source, link, beam]
            if interference < min_interference:
                min_interference = interference
                rx_beam[link] = beam
        network.noise[link] = couplings.noise[link, rx_beam[link]]
    for source in range(len(tx_beam)):
        network.direct[source] = couplings.signal[source, tx_beam[source]]
        for link in range(len(tx_beam)):
            network.cross[source, link] = _compute_cross_gain(
                couplings, source, tx_beam[source], link, rx_beam
            )


@njit_inline
def _compute_cross_gain(
    couplings: Couplings, source: int, tx_beam: int, link: int, rx_beam: Ints
) -> float:
    """Return the gain from `source` at `tx_beam` to the receiver of `link` at `rx_beam[link]`."""
    gain = couplings.cross_gain[source, link, rx_beam[link]]
    return get_leakage_gain(couplings, source, tx_beam, link) * gain


@njit_no_refcount
def _select_tx_beams(
    couplings: Couplings, network: InterferenceNetwork, tx_beam: Ints, rx_beam: Ints
) -> None:
    """Set `tx_beam` [links] and the powers of `network` to those that maximise the surrogate Q."""
    for source in range(len(tx_beam)):
        best_surrogate = -np.inf
        for beam in range(couplings.tx_count[source] if network.power_w[source] > 0 else 0):
            direct = couplings.signal[source, beam]
            interference_cost = 0.0
            for link in range(len(tx_beam)):
                interference_cost += network.price[link] * _compute_cross_gain(
                    couplings, source, beam, link, rx_beam
                )
            power_w = compute_best_power(network, source, direct, interference_cost)
            surrogate = compute_surrogate(network, source, direct, interference_cost, power_w)
            if surrogate > best_surrogate:
                best_surrogate = surrogate
                tx_beam[source] = beam
                network.power_w[source] = power_w


@njit_cached
def _drop_weakest_links(
    network: InterferenceNetwork, min_sinr: float, remaining_rounds: int
) -> None:
    """Silence the weakest links below `min_sinr`: their count divided by `remaining_rounds`."""
    link_count = len(network.power_w)
    sinr = np.full(link_count, np.inf)
    violation_count = 0
    for link in range(link_count):
        if network.power_w[link] > 0 and compute_network_sinr(network, link) < min_sinr:
            sinr[link] = compute_network_sinr(network, link)
            violation_count += 1
    for _ in range(violation_count // remaining_rounds):
        weakest = sinr.argmin()
        network.power_w[weakest] = 0.0
        sinr[weakest] = np.inf


@njit_no_refcount
def _enforce_minimum_rate(couplings: Couplings, schedule: Schedule) -> None:
    """Apply discrete power control with removal: the weakest link below the minimum SINR takes the
    level that reaches it, or is silenced if none does. Levels only rise, so this terminates."""
    max_level = len(couplings.radio.power_w) - 1
    while True:
        lowest_sinr = couplings.radio.sinr_thresholds[1]
        weakest = -1
        for link in range(len(schedule.level)):
            sinr = compute_sinr_at_level(couplings, schedule, link, schedule.level[link])
            if schedule.level[link] and sinr < lowest_sinr:
                lowest_sinr = sinr
                weakest = link
        if weakest < 0:
            return
        level = max(
            find_required_level(couplings, schedule, weakest, 1), schedule.level[weakest] + 1
        )
        assign_link(
            couplings, schedule, weakest, level * (level <= max_level), schedule.tx_beam[weakest]
        )


@njit_cached
def solve_sum_rate(
    couplings: Couplings,
    objective: StepObjective,
    use_fp: bool,
    iterations: int,
    rounds: int,
    tolerance: float,
    initial_fraction: float,
) -> Ints:
    """Return the action [links, 3] from WMMSE or, if `use_fp`, fractional programming. The budget
    parameters are those of `options.SumRate`."""
    schedule = make_silent_schedule(couplings)
    radio = couplings.radio
    network = _build_network(couplings, objective, schedule, initial_fraction)
    tx_beam = schedule.tx_beam
    rx_beam = np.zeros_like(schedule.tx_beam)
    for round_index in range(rounds):
        _select_rx_beams(couplings, network, tx_beam, rx_beam)
        update_receivers(network, use_fp)
        _select_tx_beams(couplings, network, tx_beam, rx_beam)
        _select_rx_beams(couplings, network, tx_beam, rx_beam)
        iterate_power_control(network, iterations // rounds - 1, use_fp)
        if round_index < rounds - 1:
            _drop_weakest_links(
                network, tolerance * radio.sinr_thresholds[1], rounds - 1 - round_index
            )
    for link in range(len(tx_beam)):
        if network.power_w[link] > 0:
            schedule.level[link] = 1 + select_power_level(network, link, radio.power_w[1:], use_fp)
    rebuild_schedule(couplings, schedule)
    _enforce_minimum_rate(couplings, schedule)
    trim_levels(couplings, schedule)
    return build_action(couplings, schedule)


class Wmmse(SlotSolver[options.SumRate]):
    """`wmmse`: weighted minimum mean squared error power control."""

    use_fp = False

    def solve(
        self, slot: Slot, couplings: Couplings, objective: StepObjective, deadline: float
    ) -> Ints:
        """Return the action [links, 3] after a fixed number of iterations; `deadline` is
        ignored."""
        iterations = self.options.iterations
        rounds = min(self.options.rounds, iterations)
        return solve_sum_rate(
            couplings,
            objective,
            self.use_fp,
            iterations,
            rounds,
            self.options.tolerance,
            self.options.start,
        )


class Fp(Wmmse):
    """`fp`: fractional programming, with FPLinQ's scheduling step."""

    use_fp = True

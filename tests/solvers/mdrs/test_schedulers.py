"""`itlinq`, `flashlinq` and `csma`, against reference implementations that read the true gains."""

from itertools import product

import numpy as np
import pytest

from problems.mdrs.antenna import antenna_gains
from problems.mdrs.episode import Episode
from solvers.mdrs.local import options
from solvers.mdrs.local.csma import Csma
from solvers.mdrs.local.flashlinq import FlashLinQ
from solvers.mdrs.local.itlinq import DistributedITLinQ, ITLinQ
from solvers.messages import Exchange
from solvers.protocol import NO_DEADLINE, Context
from tests.cases import solve_instance
from tests.helpers import ANTENNAS, compute_mean_objective, compute_objective, make_instance

NAMES = ["itlinq", "itlinq-distributed", "flashlinq", "csma"]
ANTENNA_OVERRIDES = ANTENNAS | {"flat": {"antenna": "flat"}}


class FirstSlot:
    """A scheduler's first slot before contention, and the true received powers of its links."""

    def __init__(self, solver, settings, index, **overrides):
        instance = make_instance("mdrs", index, split="validation", **overrides)
        episode = Episode(instance)
        self.exchange = Exchange()
        self.observation = episode.observe("local")
        self.queue = episode.observe("central").queue
        self.exchange.connect(self.observation.near)
        context = Context(instance.params, np.random.default_rng(index), exchange=self.exchange)
        self.solver = solver(settings, context)
        self.power_w = episode.radio.power_w
        self.contention = self.solver.prepare_contention(self.observation)
        self.contenders = self.contention.level.nonzero()[0].tolist()
        tx_gain, rx_gain = antenna_gains(episode.radio, episode.channel)
        tx, rx = self.contention.step_index
        j, i = np.indices(self.observation.near.shape)
        self.gain = episode.channel.gain[j, i] * tx_gain[j, i, tx[j]] * rx_gain[j, i, rx[i]]
        self.gain *= self.observation.near | (i == j)
        self.received = self.power_w[self.contention.level, None] * self.gain  # [sender, receiver]

    def compute_senders(self):
        """Return the set of links that the solver lets send."""
        return {*self.solver.act(self.observation, NO_DEADLINE)[:, 0].nonzero()[0].tolist()}


@pytest.mark.parametrize("antenna", ANTENNAS)
def test_itlinq_is_the_test_on_snr_and_inr(antenna):
    settings = options.ITLinQ(centred=True, m_db=10, eta=0.6)
    silenced_count = 0
    for index in range(20):
        slot = FirstSlot(ITLinQ, settings, index, **ANTENNAS[antenna])
        order = np.argsort(-slot.queue, kind="stable").tolist()
        sends = set()
        for link in slot.contenders:
            limit = 10 * slot.received[link, link] ** 0.6
            if all(
                slot.power_w[-1] * slot.gain[other, link] <= limit
                and slot.received[link, other] <= limit
                for other in order[: order.index(link)]
            ):
                sends.add(link)
        assert slot.compute_senders() == sends
        silenced_count += len(slot.contenders) - len(sends)
    assert silenced_count > 10


@pytest.mark.parametrize("antenna", ANTENNAS)
def test_distributed_itlinq_equals_sequential_admission(antenna):
    settings = options.DistributedITLinQ(m_db=3, eta=0.6, rounds=14)
    readmitted_count = 0
    for index in range(20):
        slot = FirstSlot(DistributedITLinQ, settings, index, links=14, **ANTENNAS[antenna])
        inr = np.maximum(slot.received, slot.received.T)
        order = sorted(slot.contenders, key=lambda link: -slot.queue[link])
        admitted_links = []
        for rank, link in enumerate(order):
            max_inr = 10**0.3 * slot.received[link, link] ** 0.6
            if (inr[link, admitted_links] <= max_inr).all():
                admitted_links.append(link)
                readmitted_count += (inr[link, order[:rank]] > max_inr).any()
        assert slot.compute_senders() == set(admitted_links)
        assert slot.exchange.rounds == settings.rounds
    assert readmitted_count > 0


def sort_by_priority(slot):
    """Return the contending links in descending order of priority."""
    priority = slot.solver.compute_priorities(slot.contention)
    return sorted(slot.contenders, key=lambda link: -priority[link])


def is_receiver_clear(received, link, higher_links):
    """Return whether the SIR of `link` against all of `higher_links` exceeds 9 dB."""
    return received[link, link] > 10**0.9 * sum(received[other, link] for other in higher_links)


def is_sender_clear(received, link, higher_links):
    """Return whether `link` alone leaves each of `higher_links` an SIR of at least 12 dB."""
    return all(received[other, other] >= 10**1.2 * received[link, other] for other in higher_links)


def admit_in_one_pass(received, order):
    """Return the links that one pass of FlashLinQ admits."""
    echo = [
        link for rank, link in enumerate(order) if is_receiver_clear(received, link, order[:rank])
    ]
    return {link for rank, link in enumerate(echo) if is_sender_clear(received, link, echo[:rank])}


def admit_sequentially(received, order):
    """Return the links admitted by testing each in `order` against those already admitted."""
    sends = set()
    for link in order:
        if is_receiver_clear(received, link, sends) and is_sender_clear(received, link, sends):
            sends.add(link)
    return sends


@pytest.mark.parametrize("antenna", ANTENNAS)
@pytest.mark.parametrize(
    ("passes", "reference"), [(1, admit_in_one_pass), (20, admit_sequentially)]
)
def test_flashlinq_yields_by_priority(passes, reference, antenna):
    settings = options.FlashLinQ(centred=True, rx_yield_db=9, tx_yield_db=12, passes=passes)
    cascade_count = 0
    for index in range(20):
        slot = FirstSlot(FlashLinQ, settings, index, links=14, **ANTENNAS[antenna])
        order = sort_by_priority(slot)
        assert slot.compute_senders() == reference(slot.received, order)
        assert slot.exchange.rounds == 2 * passes
        cascade_count += admit_in_one_pass(slot.received, order) != admit_sequentially(
            slot.received, order
        )
    assert cascade_count > 0


def compute_conflicts(slot):
    """Return [links, links] whether either link leaves the other an SIR below 15 dB."""
    violates_min_sir = slot.received.diagonal() < 10**1.5 * slot.received
    return (violates_min_sir | violates_min_sir.T) & ~np.eye(len(violates_min_sir), dtype=bool)


@pytest.mark.parametrize("antenna", ANTENNAS)
def test_csma_never_lets_conflicting_links_send(antenna):
    settings = options.Csma(conflict_db=15)
    silenced_count = 0
    for index in range(10):
        slot = FirstSlot(Csma, settings, index, arrival_rate=30, **ANTENNAS[antenna])
        sends = slot.solver.select_senders(slot.contention)
        blocked = compute_conflicts(slot)[:, sends].any(axis=1)
        assert not (sends & blocked).any()
        silenced_count += blocked[slot.contenders].sum()
    assert silenced_count > 5


@pytest.mark.slow
def test_csma_has_the_product_form_stationary_distribution():
    settings = options.Csma(
        centred=True, entry_db=-50, conflict_db=15, queue_scale=0.1, steepness=2, updates=25
    )
    slot = FirstSlot(Csma, settings, 0, links=4, beamwidth_deg=60)
    conflict = compute_conflicts(slot)
    activation_ratio = (0.1 * slot.queue) ** 2
    assert len(slot.contenders) == 4
    assert 0 < conflict.sum() < 12
    schedules = np.array([*product([False, True], repeat=4)])
    weight = np.array(
        [activation_ratio[on].prod() * (not conflict[on][:, on].any()) for on in schedules]
    )
    samples = np.array([slot.solver.select_senders(slot.contention) for _ in range(1000)])
    frequency = (samples[:, None] == schedules).all(axis=2).mean(axis=0)
    np.testing.assert_allclose(frequency, weight / weight.sum(), atol=0.04)


def test_a_single_link_takes_the_lowest_level_that_empties_its_queue():
    settings = options.FlashLinQ(margin_db=0, entry_db=0)
    levels = set()
    for index in range(10):
        slot = FirstSlot(FlashLinQ, settings, index, links=1)
        action = slot.solver.act(slot.observation, NO_DEADLINE)
        sent = []
        for level in range(10):
            episode = Episode(make_instance("mdrs", index, split="validation", links=1))
            episode.step([[level, *action[0, 1:].tolist()]])
            sent.append(episode.observe("central").total[0])
        emptying = [level for level in range(10) if sent[level] == slot.queue[0]]
        assert action[0, 0] == min(emptying, default=9 * (sent[9] > 0))
        levels.add(action[0, 0])
    assert len(levels) > 2


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_scheduler_outperforms_the_baselines_and_gains_from_steering(name):
    specs = ["random", "max-power", f"{name}:centred=true", name, f"{name}:state_delay=2"]
    random, max_power, centred, steered, delayed = (
        compute_mean_objective("mdrs", spec, 5, split="validation") for spec in specs
    )
    assert steered > max(2.5 * random, 1.2 * max_power, 1.2 * centred)
    assert delayed > 1.5 * random


@pytest.mark.parametrize("links", [1, 12, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize("antenna", ANTENNAS)
@pytest.mark.parametrize("name", NAMES)
def test_scheduler_works_on_every_antenna_and_size(name, antenna, links):
    instance = make_instance(
        "mdrs", 0, "cruise", "validation", links=links, slots=12, **ANTENNA_OVERRIDES[antenna]
    )
    assert compute_objective("mdrs", instance, name) > compute_objective("mdrs", instance, "random")


@pytest.mark.parametrize("name", NAMES)
def test_empty_queues_stay_silent(name):
    instance = make_instance("mdrs", arrival_rate=[0, 12] * 5)
    levels = np.array(solve_instance("mdrs", instance, f"{name}:power_control=false"))[..., 0]
    assert not levels[:, ::2].any()
    assert {*levels[:, 1::2].flat} == {0, 9}

"""The traces of links and nodes by step, against the reference scorers."""

import numpy as np
import pandas as pd
import pytest

from problems.checker import score, trace
from problems.registry import get_problem
from tests.helpers import make_instance, solve_instance
from tests.problems.mdrs import reference as mdrs
from tests.problems.taskmap import reference as taskmap
from tests.problems.u2u import reference as u2u


def trace_random_solution(problem, **values):
    """Return an instance, a random solution, and its trace as a data frame."""
    instance = make_instance(problem, 1, **values)
    actions = solve_instance(problem, instance, "random")
    return instance, actions, pd.DataFrame(trace(get_problem(problem), instance, actions))


def test_mdrs_trace_matches_reference():
    instance, actions, table = trace_random_solution(
        "mdrs", links=4, slots=30, beamwidth_deg=30, min_rate_mbps=0
    )
    sinr = np.ravel(
        [
            mdrs.compute_reference_sinrs(instance, slot, action)
            for slot, action in enumerate(actions)
        ]
    )
    assert table["sinr_db"].isna().tolist() == (table["level"] == 0).tolist()
    assert (10 ** (table["sinr_db"] / 10)).fillna(0).tolist() == pytest.approx(sinr, rel=1e-9)
    assert table["rate_mbps"].tolist() == pytest.approx(
        instance.params.bandwidth_mhz * np.log2(1 + sinr)
    )
    powers_w = [
        mdrs.to_watts(instance.params, level) for level in np.array(actions)[..., 0].ravel()
    ]
    assert (10 ** (table["power_dbm"] / 10 - 3)).fillna(0).tolist() == pytest.approx(powers_w)
    expected = mdrs.compute_reference_score(instance, actions)
    assert table["sent"].sum() == expected["packets"] > 0
    assert table["dropped"].sum() == expected["dropped"] > 0
    queue_lengths = table.eval("arrivals - dropped - sent").groupby(table["link"]).cumsum()
    assert table["queue"].tolist() == queue_lengths.tolist()


def test_delay_with_waiting_is_longest_without_transmissions():
    instance = make_instance("mdrs", 0, links=4, slots=20)
    silent = score(get_problem("mdrs"), instance, np.zeros((20, 4, 3), int))
    greedy = score(get_problem("mdrs"), instance, solve_instance("mdrs", instance, "greedy"))
    assert silent["delay_slots"] < greedy["delay_slots"]
    assert silent["delay_with_waiting_slots"] > greedy["delay_with_waiting_slots"]
    assert silent["delay_p95_slots"] == 20


def test_u2u_trace_matches_reference():
    instance, actions, table = trace_random_solution("u2u", links=5, slots=6)
    for row in table.itertuples():
        gain = u2u.compute_u2u_gain(instance, row.step, row.channel, *instance.links[row.link])
        interference = u2u.compute_reference_interference(
            instance, row.step, actions[row.step], row.link, row.channel
        )
        assert row.sinr_db == pytest.approx(row.power_dbm + 10 * np.log10(gain / interference))
    expected = u2u.compute_reference_score(instance, actions)
    last_step = table[table["step"] == 5]
    assert table["rate"].sum() / 6 == pytest.approx(expected["u2u_rate"])
    assert (
        last_step["delivered"].mean() == (last_step["remaining"] == 0).mean() == expected["success"]
    )


def test_taskmap_trace_matches_reference():
    instance, actions, table = trace_random_solution("taskmap", outage_probability=0.15)
    assert not table["up"].all()
    imbalance = table.groupby("step")["utilisation"].std(ddof=0).mean()
    assert imbalance == pytest.approx(
        taskmap.compute_reference_score(instance, actions)["imbalance"]
    )
    assert (table["tasks"] > 0).tolist() == (table["cpu"] > 1e-9).tolist()

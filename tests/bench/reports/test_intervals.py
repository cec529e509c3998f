"""Seeded simulations with a known mean. `pytest -s` prints the figures in docs/reports.md."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bench.cli.run_table import iter_significance_notes
from bench.planning.specs import list_default_specs
from bench.reports.intervals import (
    Estimate,
    compute_difference_uncertainty,
    compute_ratio_interval,
    estimate_mean,
    estimate_solver_means,
)
from bench.reports.loading import load_results
from bench.reports.panels import build_panels
from bench.reports.ranking import rank_solvers
from bench.reports.statistics import compare_pairs, find_leaders
from tests.helpers import DATA, ROOT

TRIAL_COUNT = 2000
DEVIATIONS = [(1, 0, 0), (1, 0.3, 0.3), (1, 1, 1), (0.1, 1, 0.1), (0, 0, 1), (0, 0.6, 1)]
"""Standard deviations due to the instance, the training seed, and their interaction."""


def sample_objectives(rng, deviations, shape, is_skewed=False):
    """Sample [..., seed, instance] values with mean 0: normal, or lognormal with skewness 1.3."""
    *batch_shape, seed_count, instance_count = shape
    effect_shapes = ((1, instance_count), (seed_count, 1), (seed_count, instance_count))
    effects = [rng.normal(size=(*batch_shape, *effect_shape)) for effect_shape in effect_shapes]
    if is_skewed:
        effects = [(np.exp(0.4 * effect - 0.08) - 1) / 0.417 for effect in effects]
    return sum(deviation * effect for deviation, effect in zip(deviations, effects, strict=True))


def stack_estimates(samples):
    """Return one Estimate with a leading trial axis, from `samples` [trial, seed, instance]."""
    return Estimate(*map(np.array, zip(*map(estimate_mean, samples), strict=True)))


def measure_coverage(candidate, baseline):
    """Return the fraction of trials in which the interval of the mean difference contains 0."""
    differences = (candidate.values - baseline.values).mean(axis=1)
    margins = compute_difference_uncertainty(candidate, baseline).compute_margin()
    return (np.abs(differences) <= margins).mean()


def compare_samples(samples):
    """Return the estimates and pairs of one group of solvers "0", "1", ... with these `samples`."""
    estimates = {str(index): estimate_mean(sample) for index, sample in enumerate(samples)}
    return estimates, compare_pairs(estimates, dict.fromkeys(estimates, "central"), True)


@cache
def load_leaderboard(problem):
    """Return the panel of the published leaderboard of `problem`."""
    (panel,) = build_panels(load_results([ROOT / "results" / f"{problem}-leaderboard"]))
    return panel


@pytest.mark.slow
@pytest.mark.parametrize("is_skewed", [False, True])
@pytest.mark.parametrize(("seed_count", "instance_count"), [(1, 10), (3, 10), (3, 30)])
def test_intervals_cover_means_and_differences(seed_count, instance_count, is_skewed):
    rng = np.random.default_rng(0)
    shape = (TRIAL_COUNT, seed_count, instance_count)
    mean_coverages = []
    difference_coverages = []
    for deviations in DEVIATIONS if seed_count > 1 else DEVIATIONS[:1]:
        samples = sample_objectives(rng, deviations, shape, is_skewed)
        estimates = map(estimate_mean, samples)
        mean_coverages.append(np.mean([abs(value.mean) <= value.margin for value in estimates]))
        candidate = stack_estimates(samples)
        random_baseline = sample_objectives(rng, deviations, shape)
        constant_baseline = np.zeros((TRIAL_COUNT, 1, instance_count))
        for baseline in (random_baseline, constant_baseline):
            difference_coverages.append(measure_coverage(candidate, stack_estimates(baseline)))
    for name, coverages in (("means", mean_coverages), ("differences", difference_coverages)):
        print(f"{name} {min(coverages):.1%} to {max(coverages):.1%}")
        assert 0.93 <= min(coverages) <= 0.99


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["mdrs", "u2u", "taskmap"])
def test_intervals_from_ten_instances_cover_leaderboard_means_and_differences(problem):
    estimates = estimate_solver_means(load_leaderboard(problem).rows, "objective")
    objectives = [estimate.values for estimate in estimates.values()]
    instance_indices = np.random.default_rng(0).integers(30, size=(TRIAL_COUNT, 10))

    def measure_resampled_coverage(population):
        samples = (population - population.mean())[instance_indices]
        candidate = Estimate(samples, np.zeros(TRIAL_COUNT), np.ones(TRIAL_COUNT))
        return measure_coverage(candidate, candidate._replace(values=0))

    mean_coverages = [measure_resampled_coverage(values) for values in objectives]
    difference_coverages = [
        measure_resampled_coverage(first - second)
        for index, first in enumerate(objectives)
        for second in objectives[:index]
    ]
    print(f"means from {min(mean_coverages):.1%}")
    print(f"differences {np.mean(difference_coverages):.1%}, from {min(difference_coverages):.1%}")
    assert min(mean_coverages) >= 0.93
    assert np.mean(difference_coverages) >= 0.93


@pytest.mark.slow
@pytest.mark.parametrize(("agent_count", "is_skewed"), [(0, False), (0, True), (3, True)])
def test_familywise_error_of_twenty_equal_solvers_is_controlled(agent_count, is_skewed):
    rng = np.random.default_rng(0)
    errors = []
    for _ in range(400):
        samples = [
            sample_objectives(rng, (0, 0.6, 1), (3, 10), is_skewed) for _ in range(agent_count)
        ]
        samples += [*sample_objectives(rng, (0, 0, 1), (20 - agent_count, 1, 10), is_skewed)]
        _, pairs = compare_samples(samples)
        errors.append(pairs["supported"].any())
    print(f"family-wise error {np.mean(errors):.1%}")
    assert np.mean(errors) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("best_count", [2, 4, 20])
def test_equally_good_solvers_are_rarely_split_into_leaders_and_others(best_count):
    rng = np.random.default_rng(0)
    errors = []
    for _ in range(400):
        samples = sample_objectives(rng, (0, 0, 1), (20, 1, 10), is_skewed=True)
        samples[:best_count] += 8
        estimates, pairs = compare_samples(samples)
        ranked_solvers = sorted(estimates, key=lambda solver: -estimates[solver].mean)
        errors.append(0 < len(find_leaders(ranked_solvers, pairs)) < best_count)
    print(f"false leaders {np.mean(errors):.1%}")
    assert np.mean(errors) <= 0.05


def test_ten_instances_identify_best_of_forty_solvers():
    samples = sample_objectives(np.random.default_rng(0), (0, 0, 1), (40, 1, 10))
    samples[0] += 8
    _, pairs = compare_samples(samples)
    assert pairs["supported"].tolist() == (pairs["solver"] == "0").tolist()


@pytest.mark.parametrize("problem", ["mdrs", "u2u", "taskmap"])
def test_first_ten_leaderboard_instances_give_significant_differences(problem):
    panel = load_leaderboard(problem)
    rows = panel.rows[panel.rows["instance"].str.fullmatch(r"test-\d")]
    rows = rows[~(rows["train_seed"] > 0) & rows["solver"].isin(list_default_specs(problem))]
    rows = rows.assign(instance_index=rows.groupby("instance_index").ngroup())
    # This tests the power of the statistics, so solvers that have changed keep fixed objectives.
    key_columns = ["problem", "instance", "solver"]
    pinned = rows[key_columns].merge(pd.read_csv(DATA / "pinned_objectives.csv"), how="left")
    rows = rows.assign(objective=pinned.set_axis(rows.index)["objective"].fillna(rows["objective"]))
    ranking = rank_solvers(replace(panel, rows=rows))
    pairs = ranking.pairs.query("same_class")
    leaders = ranking.summary.query("leads")["solver"].tolist()
    assert pairs["supported"].mean() >= 0.5
    # The PPO agents add near ties, which ten instances cannot be expected to resolve.
    involves_ppo = pairs.isin(["ppo", "mappo"]).any(axis=1)
    assert involves_ppo.any()
    assert pairs.loc[~involves_ppo, "supported"].mean() > 0.5
    if problem == "taskmap":  # its five best solvers are too close for any leaders
        notes = " ".join(iter_significance_notes(ranking))
        _, separator, worse_solvers = notes.partition(" is significantly better than ")
        assert separator
        assert "greedy" in notes
        assert "search" not in worse_solvers
    else:
        assert leaders


def test_p_values_agree_with_difference_and_ratio_intervals():
    samples = 10 + sample_objectives(np.random.default_rng(0), (1, 0.3, 0.3), (2, 50, 3, 10))
    candidates = stack_estimates(samples[0] + 2)
    baselines = stack_estimates(samples[1])
    differences = (candidates.values - baselines.values).mean(axis=1)
    uncertainty = compute_difference_uncertainty(candidates, baselines)
    p_values = uncertainty.compute_p_values(differences)
    assert uncertainty.compute_margin(p_values) == pytest.approx(np.abs(differences))

    for first, second in zip(samples[0, :5], samples[1, :5], strict=True):
        candidate = estimate_mean(first)
        for ratio in compute_ratio_interval(candidate, estimate_mean(second)):
            uncertainty = compute_difference_uncertainty(candidate, estimate_mean(ratio * second))
            assert abs((first - ratio * second).mean()) == pytest.approx(
                uncertainty.compute_margin()
            )

    first, second = samples[:, 0, :1]
    _, pairs = compare_samples([first, second])
    t_statistic = stats.ttest_rel(first[0], second[0]).statistic
    assert pairs["p"].tolist() == pytest.approx([2 * stats.t.sf(abs(t_statistic) / 1.3, 9)])

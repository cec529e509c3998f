"""Paired comparisons of solvers, and their significance."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bench.reports.intervals import SIGNIFICANCE_LEVEL, Estimate, compute_difference_uncertainty
from problems.arrays import Floats

TIE_TOLERANCE = 1e-9
"""The relative difference that counts as a tie. Summing in another order changes less."""

MIN_WINS = 6
"""A significant pair needs this many wins: five like signs arise by chance in over 5% of cases."""


def compare_pairs(
    objectives: Mapping[str, Estimate], groups: Mapping[str, str], maximise: bool
) -> pd.DataFrame:
    """Return a row of pairs.csv for each pair of solvers with full results, the better one first.

    `objectives` and `groups` are by solver. Holm's correction covers the pairs within one group,
    or between two. The column `lead` is the mean difference; `supported` marks significant pairs.
    """
    sign = 1 if maximise else -1
    solvers = [solver for solver, estimate in objectives.items() if not np.isnan(estimate.mean)]
    solvers.sort(key=lambda solver: -sign * objectives[solver].mean)
    if len(solvers) < 2:
        return pd.DataFrame(columns=["solver", "against", "same_class", "supported"])
    first, second = np.triu_indices(len(solvers), 1)
    estimates = [objectives[solver] for solver in solvers]
    stacked_fields = [np.array(field) for field in zip(*estimates, strict=True)]
    candidates = Estimate(*(field[first] for field in stacked_fields))
    baselines = Estimate(*(field[second] for field in stacked_fields))
    differences = sign * (candidates.values - baselines.values)
    differences[np.abs(differences) <= TIE_TOLERANCE * np.abs(candidates.values)] = 0
    mean_differences = differences.mean(axis=1)
    uncertainty = compute_difference_uncertainty(candidates, baselines)
    margins = uncertainty.compute_margin()
    p_values = uncertainty.compute_p_values(mean_differences)
    group_index = pd.factorize(np.array([groups[solver] for solver in solvers]))[0]
    # One family of tests for each unordered pair of groups.
    families = [len(solvers), 1] @ np.sort([group_index[first], group_index[second]], axis=0)
    corrected = np.empty(len(differences))
    for family in np.unique(families):
        corrected[families == family] = apply_holm_correction(p_values[families == family])
    wins = (differences > 0).sum(axis=1)
    losses = (differences < 0).sum(axis=1)
    return pd.DataFrame(
        {
            "solver": np.array(solvers)[first],
            "against": np.array(solvers)[second],
            "same_class": group_index[first] == group_index[second],
            "lead": mean_differences,
            "lead_low": mean_differences - margins,
            "lead_high": mean_differences + margins,
            "wins": wins,
            "ties": differences.shape[1] - wins - losses,
            "losses": losses,
            "p": p_values,
            "p_holm": corrected,
            "supported": (corrected < SIGNIFICANCE_LEVEL) & (wins >= MIN_WINS),
        }
    )


def apply_holm_correction(p_values: Floats) -> Floats:
    """Return Holm's step-down adjustment of `p_values`, in their original order."""
    order = np.argsort(p_values, kind="stable")
    corrected = np.empty_like(p_values)
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(corrected, 1)


def find_leaders(ranked_solvers: list[str], pairs: pd.DataFrame) -> list[str]:
    """Return the shortest prefix of `ranked_solvers`, at most half, that beats all the others.

    `pairs` is from `compare_pairs`. The result is one claim, which any insignificant pair defeats,
    so the uncorrected p-values apply.
    """
    if len(ranked_solvers) < 2:
        return []
    significant = pairs[(pairs["p"] < SIGNIFICANCE_LEVEL) & (pairs["wins"] >= MIN_WINS)]
    significant_pairs = set(zip(significant["solver"], significant["against"], strict=True))
    for count in range(1, len(ranked_solvers) // 2 + 1):
        leaders = ranked_solvers[:count]
        others = ranked_solvers[count:]
        if all((leader, other) in significant_pairs for leader in leaders for other in others):
            return leaders
    return []

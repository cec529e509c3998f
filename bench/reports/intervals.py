"""Confidence intervals and p-values for means over instances and training seeds.

A mean is uncertain through the sampled instances and through each agent's training seeds. Each
source has its own Student's t margin, and the margins add in squares (Banerjee's rule). With three
seeds, pooling the degrees of freedom (Satterthwaite's rule) gives too little coverage. So does
subtracting from the seed variance the noise that the instance variance also contains.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from problems.arrays import Floats

SIGNIFICANCE_LEVEL = 0.05
SKEW_ALLOWANCE = 3
"""The margin of n instances is 1 + 3/n times Student's, which on ten of taskmap's skewed costs
covers only 90%. Ten values cannot estimate their skew, so the allowance is fixed."""


class Uncertainty(NamedTuple):
    """The variance components of a mean, as arrays [..., source]. Source 0 is the instances."""

    variances: Floats
    degrees_of_freedom: Floats

    def compute_margin(self, level: float | Floats = SIGNIFICANCE_LEVEL) -> Floats:
        """Return the half-width of the interval with confidence 1 - `level`."""
        quantiles = stdtrit(self.degrees_of_freedom, np.asarray(level)[..., None] / 2)
        return np.sqrt((quantiles**2 * self.variances).sum(axis=-1))

    def compute_p_values(self, differences: Floats) -> Floats:
        """Return the level at which the interval of each of `differences` [pair] reaches zero."""
        magnitudes = np.abs(differences)
        with np.errstate(divide="ignore", invalid="ignore"):
            t = np.where(differences == 0, 0, magnitudes / np.sqrt(self.variances.sum(axis=-1)))
        p_values = 2 * stdtr(self.degrees_of_freedom[:, 0], -t)
        # With seed variance there is no closed form, so bisect on log p.
        needs_search = (self.variances[:, 1:] > 0).any(axis=1) & (t > 0)
        if needs_search.any():
            subset = Uncertainty(
                self.variances[needs_search], self.degrees_of_freedom[needs_search]
            )
            log_p = np.zeros(needs_search.sum())
            for step in 32 / 2 ** np.arange(30):
                margins = subset.compute_margin(np.exp(log_p - step))
                log_p -= step * (margins < magnitudes[needs_search])
            p_values[needs_search] = np.exp(log_p)
        return p_values


class Estimate(NamedTuple):
    """One solver's mean; or, with a leading axis on each field, the means of several."""

    values: Floats
    """[instance] means over seeds. One missing cell makes its instance NaN, and so the mean."""
    seed_variance: Floats
    """What the choice of training seeds adds to the variance of the mean."""
    seed_degrees_of_freedom: Floats

    @property
    def mean(self) -> float:
        """The mean over instances."""
        return float(self.values.mean())

    @property
    def margin(self) -> float:
        """The half-width of the 95% interval; NaN for one instance."""
        return float(_compute_uncertainty(self.values, self).compute_margin())

    @property
    def interval(self) -> tuple[float, float]:
        """The lower and upper end of the 95% interval."""
        margin = self.margin
        return self.mean - margin, self.mean + margin


def estimate_mean(values: Floats) -> Estimate:
    """Return the estimate of the mean of `values` [training seed, instance]."""
    seed_count = len(values)
    seed_variance = values.mean(axis=1).var(ddof=1) / seed_count if seed_count > 1 else 0.0
    return Estimate(values.mean(axis=0), np.array(seed_variance), np.array(max(seed_count - 1, 1)))


def estimate_solver_means(rows: pd.DataFrame, column: str) -> dict[str, Estimate]:
    """Return the estimate of `column` for each solver in a panel's `rows`."""
    _, first_rows, policy_index = np.unique(
        rows["policy_index"], return_index=True, return_inverse=True
    )
    instance_index = rows["instance_index"].to_numpy()
    policy_count = len(first_rows)
    instance_count = instance_index.max() + 1
    flat_index = policy_index * instance_count + instance_index
    with np.errstate(invalid="ignore"):
        sums = np.bincount(flat_index, rows[column].to_numpy(float), policy_count * instance_count)
        means = sums / np.bincount(flat_index, minlength=len(sums))
    means = means.reshape(policy_count, instance_count)
    solvers = rows["solver"].to_numpy()[first_rows]
    return {solver: estimate_mean(means[solvers == solver]) for solver in dict.fromkeys(solvers)}


def compute_difference_uncertainty(candidate: Estimate, baseline: Estimate) -> Uncertainty:
    """Return the uncertainty of `candidate` - `baseline`. Instances are paired; seeds are not."""
    return _compute_uncertainty(candidate.values - baseline.values, candidate, baseline)


def compute_ratio_interval(candidate: Estimate, baseline: Estimate) -> tuple[float, float]:
    """Return Fieller's 95% interval for the ratio of the means.

    It holds each ratio r for which the interval of `candidate` - r × `baseline` contains zero.
    """

    def compute_squared_excess(ratio: float) -> float:
        scaled = baseline._replace(
            values=ratio * baseline.values, seed_variance=ratio**2 * baseline.seed_variance
        )
        margin = float(compute_difference_uncertainty(candidate, scaled).compute_margin())
        return (candidate.mean - scaled.mean) ** 2 - margin**2

    # The excess is quadratic in the ratio, so three values give its coefficients.
    constant = compute_squared_excess(0)
    quadratic = (compute_squared_excess(1) + compute_squared_excess(-1)) / 2 - constant
    linear = (compute_squared_excess(1) - compute_squared_excess(-1)) / 2
    if not quadratic > 0:  # the interval of the baseline's mean contains zero
        return -np.inf, np.inf
    low, high = np.sort(np.roots([quadratic, linear, constant]).real)
    return float(low), float(high)


def _compute_uncertainty(values: Floats, *estimates: Estimate) -> Uncertainty:
    """Combine the variance of `values` [..., instance] with the seed variances of `estimates`."""
    count = values.shape[-1]
    sample_variance = values.var(axis=-1, ddof=1) if count > 1 else values[..., 0] * np.nan
    variances = [
        (1 + SKEW_ALLOWANCE / count) ** 2 * sample_variance / count,
        *(estimate.seed_variance for estimate in estimates),
    ]
    degrees_of_freedom = [
        np.full_like(sample_variance, count - 1),
        *(estimate.seed_degrees_of_freedom for estimate in estimates),
    ]
    return Uncertainty(np.stack(variances, axis=-1), np.stack(degrees_of_freedom, axis=-1))

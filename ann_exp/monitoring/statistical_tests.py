"""Two-sample tests on histograms, which decide whether a batch differs from the training rows.

Each function takes the `reference` histogram of the training rows and the `current` histogram of a
batch. `alpha` is the significance level. A change must also exceed a minimum effect size, because
a large batch makes even an irrelevant change significant.
"""

import math

import numpy as np

# Minimum effect sizes, as fractions of the rows.
MIN_DISTRIBUTION_SHIFT = 0.1
MIN_RARE_EVENT_FRACTION = 0.02
# A rare event's rate must double, or rise by this much.
SUFFICIENT_RATE_INCREASE = 0.3
# The rule of three: an event that n rows never showed may still have a rate of 3 / n.
RARE_EVENT_PSEUDOCOUNT = 3


def compute_effective_batch_size(reference: np.ndarray, current: np.ndarray) -> float:
    """Return the row count of `current`, capped at a quarter of that of `reference`.

    The cap is the size of a holdout set. A large batch may repeat a few cases many times, so its
    rows are not independent.
    """
    return float(min(current.sum(), reference.sum() / 4))


def compute_ks_threshold(reference: np.ndarray, current: np.ndarray, alpha: float) -> float:
    """Return the critical value of the two-sample Kolmogorov-Smirnov statistic.

    This is the asymptotic bound on how far two samples of one distribution differ in a cumulative
    fraction. The result is at least `MIN_DISTRIBUTION_SHIFT`.
    """
    inverse_size_sum = 1 / reference.sum() + 1 / compute_effective_batch_size(reference, current)
    critical_value = math.sqrt(-math.log(alpha / 2) / 2 * inverse_size_sum)
    return max(MIN_DISTRIBUTION_SHIFT, critical_value)


def exceeds_chernoff_bound(
    observed_rate: float,
    reference: np.ndarray,
    current: np.ndarray,
    *,
    alpha: float,
    reference_event_count: float = 0,
) -> bool:
    """Return whether a rare event is significantly more frequent in the batch than in training.

    `observed_rate` is the event's fraction of the batch, and `reference_event_count` its count
    among the training rows. The p-value is the Chernoff bound on the upper tail of a Poisson count.
    """
    expected_rate = min((reference_event_count + RARE_EVENT_PSEUDOCOUNT) / reference.sum(), 1.0)
    min_rate = max(
        min(2 * expected_rate, expected_rate + SUFFICIENT_RATE_INCREASE),
        expected_rate + MIN_RARE_EVENT_FRACTION,
    )
    if observed_rate < min_rate:
        return False
    log_ratio = math.log(observed_rate / expected_rate)
    divergence = observed_rate * log_ratio - observed_rate + expected_rate
    return compute_effective_batch_size(reference, current) * divergence > -math.log(alpha)


def estimate_unseen_rate(reference: np.ndarray) -> float:
    """Return the Good-Turing estimate of the fraction of new rows that have an unseen value.

    It is the fraction of rows whose value occurred exactly once. The last bin of `reference`
    holds missing or unseen values, and is not a value itself.
    """
    return float(np.count_nonzero(reference[:-1] == 1) / reference.sum())

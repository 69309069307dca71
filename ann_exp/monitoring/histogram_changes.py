"""Test a batch's histogram against the training histogram, and describe a significant change.

Shifts of a distribution use the Kolmogorov-Smirnov threshold. Rare events (missing, unseen and
out-of-range values) use the Chernoff bound. Each `find_` function returns a description of the
change for the drift report, or None. `alpha` is the significance level.
"""

from collections.abc import Sequence

import numpy as np

from ann_exp.monitoring.drift_counts import (
    ABOVE_RANGE_BIN,
    BELOW_RANGE_BIN,
    MAX_ZERO_EDGE,
    MISSING_BIN,
    UNSEEN_BIN,
    get_small_value_limit,
)
from ann_exp.monitoring.feature_histograms import FeatureHistograms
from ann_exp.monitoring.statistical_tests import (
    MIN_DISTRIBUTION_SHIFT,
    compute_ks_threshold,
    exceeds_chernoff_bound,
)
from ann_exp.monitoring.time_tolerances import TimeTolerance

MIN_UNSEEN_NUMBER_FRACTION = MIN_DISTRIBUTION_SHIFT / 2
# A boolean that took both values has four edges, and these are the bins of false and true.
BOOLEAN_EDGE_COUNT = 4
BOOLEAN_BINS = [1, 3]
# Week 53 and day 366 may be absent from years of training rows.
INCOMPLETE_CYCLE_ENDS = (52, 365)


def find_feature_change(
    feature: FeatureHistograms, tolerance: TimeTolerance, alpha: float
) -> str | None:
    """Describe a change in `feature` that neither chance nor `tolerance` explains."""
    if feature.column.kind == "category":
        return _find_category_change(feature, tolerance, alpha)
    if tolerance.max_shift:
        return _find_time_dependent_change(feature, tolerance, alpha)
    return (
        _find_missing_rate_change(feature, alpha)
        or _find_value_change(feature, alpha)
        or _find_unseen_numbers(feature, alpha)
    )


def find_numeric_change(
    edges: np.ndarray,
    reference: np.ndarray,
    current: np.ndarray,
    *,
    alpha: float,
    noun: str = "values",
) -> str | None:
    """Describe out-of-range values in `current`, or else a shift of its distribution.

    `reference` and `current` exclude the bin of missing values. The text calls the values `noun`.
    """
    if not reference.sum() or not current.sum():
        return None
    outside_fraction = (current[0] + current[-1]) / current.sum()
    if exceeds_chernoff_bound(outside_fraction, reference, current, alpha=alpha):
        return f"{outside_fraction:.0%} of {noun} are outside {_format_training_range(edges)}"
    threshold = compute_ks_threshold(reference, current, alpha)
    return _find_cdf_shift(edges, reference, current, threshold=threshold, noun=noun)


def find_frequency_change(
    levels: Sequence[str],
    reference: np.ndarray,
    current: np.ndarray,
    *,
    alpha: float,
    statistic_name: str = "the fraction",
    max_shift: float = 0.0,
) -> str | None:
    """Describe the largest change in the frequency of `levels`, if it is significant.

    `max_shift` is added to the threshold. The text calls the frequency `statistic_name`.
    """
    reference_fractions = reference[: len(levels)] / reference.sum()
    current_fractions = current[: len(levels)] / current.sum()
    shifts = abs(current_fractions - reference_fractions)
    # Two classes shift equally. The tie goes to the last, which is the positive class.
    index = len(shifts) - 1 - int(np.argmax(shifts.round(6)[::-1]))
    if shifts[index] <= compute_ks_threshold(reference, current, alpha) + max_shift:
        return None
    return (
        f"{statistic_name} of {levels[index]!r} is {current_fractions[index]:.0%}, "
        f"against {reference_fractions[index]:.0%} in training"
    )


def _find_category_change(
    feature: FeatureHistograms, tolerance: TimeTolerance, alpha: float
) -> str | None:
    """Describe too many unseen levels in `feature`, or else a change in a level's frequency."""
    reference = feature.reference
    current = feature.current
    unseen_fraction = current[UNSEEN_BIN] / current.sum()
    expected_count = reference[UNSEEN_BIN] + feature.expected_unseen_rate * reference.sum()
    # Twice the usual turnover is allowed, but never a whole batch of new levels unless the
    # training rows had that too.
    turnover = tolerance.new_level_rate
    max_unseen_fraction = min(2 * turnover, (1 + turnover) / 2)
    if unseen_fraction > max_unseen_fraction and exceeds_chernoff_bound(
        unseen_fraction, reference, current, alpha=alpha, reference_event_count=expected_count
    ):
        return f"{unseen_fraction:.0%} of values were never seen in training"
    # No season explains a column that is entirely missing.
    max_shift = 0.0 if _is_newly_all_missing(feature) else tolerance.max_shift
    levels = feature.column.levels
    return find_frequency_change(levels, reference, current, alpha=alpha, max_shift=max_shift)


def _is_newly_all_missing(feature: FeatureHistograms) -> bool:
    """Return whether the category `feature` is missing in the whole batch, unlike in training."""
    if "" not in feature.column.levels:
        return False
    index = feature.column.levels.index("")
    was_mostly_present = feature.reference[index] < feature.reference.sum() / 2
    return bool(was_mostly_present and feature.current[index] == feature.current.sum())


def _find_missing_rate_change(feature: FeatureHistograms, alpha: float) -> str | None:
    reference = feature.reference
    current = feature.current
    reference_rate = _compute_missing_rate(reference)
    current_rate = _compute_missing_rate(current)
    is_too_frequent = exceeds_chernoff_bound(
        current_rate, reference, current, alpha=alpha, reference_event_count=reference[MISSING_BIN]
    )
    threshold = compute_ks_threshold(reference, current, alpha)
    if is_too_frequent or abs(current_rate - reference_rate) > threshold:
        return f"{current_rate:.0%} of values are missing, against {reference_rate:.0%} in training"
    return None


def _compute_missing_rate(histogram: np.ndarray) -> float:
    return float(histogram[MISSING_BIN] / histogram.sum())


def _find_value_change(feature: FeatureHistograms, alpha: float) -> str | None:
    """Describe a change in the non-missing values of a stationary `feature`."""
    edges = feature.edges
    reference = feature.reference[:MISSING_BIN]
    current = feature.current[:MISSING_BIN]
    is_boolean = feature.column.kind == "boolean" and len(edges) == BOOLEAN_EDGE_COUNT
    if is_boolean and 0 < current[BOOLEAN_BINS].sum() == current.sum():
        return find_frequency_change(
            ("no", "yes"), reference[BOOLEAN_BINS], current[BOOLEAN_BINS], alpha=alpha
        )

    noun = "lengths" if feature.column.kind == "text" else "values"
    change = find_numeric_change(edges, reference, current, alpha=alpha, noun=noun)
    has_dominant_mode = reference.sum() > reference.max() > reference.sum() / 2
    if change or not has_dominant_mode:
        return change
    # In a column that is mostly 0, a change of unit moves only the other values.
    is_other_bin = np.arange(len(reference)) != reference.argmax()
    change = find_numeric_change(
        edges, reference * is_other_bin, current * is_other_bin, alpha=alpha, noun=noun
    )
    return f"apart from its most frequent value, {change}" if change else None


def _find_unseen_numbers(feature: FeatureHistograms, alpha: float) -> str | None:
    """Describe more values in empty training bins than the Good-Turing estimate allows."""
    reference = feature.reference[:MISSING_BIN]
    current = feature.current[:MISSING_BIN]
    if not reference.sum() or not current.sum():
        return None
    unseen_fraction = current[reference == 0].sum() / current.sum()
    expected_count = feature.expected_unseen_rate * reference.sum()
    if unseen_fraction > MIN_UNSEEN_NUMBER_FRACTION and exceeds_chernoff_bound(
        unseen_fraction, reference, current, alpha=alpha, reference_event_count=expected_count
    ):
        return f"{unseen_fraction:.0%} of values were never seen in training"
    return None


def _find_time_dependent_change(
    feature: FeatureHistograms, tolerance: TimeTolerance, alpha: float
) -> str | None:
    """Describe a change in a numeric `feature` that its trend or season does not explain."""
    missing_rate_change = _find_missing_rate_change(feature, alpha)
    # Fewer missing values are expected of a feature such as a lag, which is missing at first.
    is_missing_more_often = _compute_missing_rate(feature.current) > _compute_missing_rate(
        feature.reference
    )
    if missing_rate_change and is_missing_more_often:
        return missing_rate_change
    reference = feature.reference[:MISSING_BIN]
    current = feature.current[:MISSING_BIN]
    if not reference.sum() or not current.sum():
        return missing_rate_change
    ks_threshold = compute_ks_threshold(feature.reference, feature.current, alpha)
    threshold = ks_threshold + tolerance.max_shift
    return (
        _find_far_values(feature, alpha)
        or _find_calendar_violation(feature, tolerance, alpha)
        or _find_small_values(feature, alpha)
        or _find_overshoot(feature, tolerance.trend_direction, alpha)
        or _find_cdf_shift(feature.edges, reference, current, threshold=threshold, noun="values")
    )


def _is_significant(feature: FeatureHistograms, fraction: float, alpha: float) -> bool:
    """Return whether `fraction` of the batch is too many rows of a kind that training lacked."""
    return exceeds_chernoff_bound(fraction, feature.reference, feature.current, alpha=alpha)


def _find_far_values(feature: FeatureHistograms, alpha: float) -> str | None:
    fraction = feature.counts.far_count / feature.current.sum()
    if not _is_significant(feature, fraction, alpha):
        return None
    if feature.column.kind == "date":
        return f"{fraction:.0%} of dates are over ten years from any in training"
    return f"{fraction:.0%} of values are far outside {_format_training_range(feature.edges)}"


def _find_calendar_violation(
    feature: FeatureHistograms, tolerance: TimeTolerance, alpha: float
) -> str | None:
    """Describe values outside a calendar cycle, or times before the training period."""
    current = feature.current
    if tolerance.is_cycle and round(feature.edges[-1]) not in INCOMPLETE_CYCLE_ENDS:
        fraction = (current[BELOW_RANGE_BIN] + current[ABOVE_RANGE_BIN]) / current.sum()
        if _is_significant(feature, fraction, alpha):
            return f"{fraction:.0%} of values are outside {_format_training_range(feature.edges)}"
    if tolerance.is_time_axis and feature.is_time:
        fraction = current[BELOW_RANGE_BIN] / current.sum()
        if fraction > 0.5 and _is_significant(feature, fraction, alpha):
            noun = "dates" if feature.column.kind == "date" else "values"
            return f"{fraction:.0%} of {noun} are earlier than any in training"
    return None


def _find_small_values(feature: FeatureHistograms, alpha: float) -> str | None:
    """Describe a batch whose nonzero values are mostly near 0, as after a change of unit."""
    current = feature.current
    is_zero_edge = abs(feature.edges) < MAX_ZERO_EDGE
    is_zero_bin = is_zero_edge[:-1] & is_zero_edge[1:]
    zero_count = current[BELOW_RANGE_BIN + 1 : ABOVE_RANGE_BIN][is_zero_bin].sum()
    nonzero_count = current[:MISSING_BIN].sum() - zero_count
    fraction = feature.counts.small_count / current.sum()
    if feature.counts.small_count > nonzero_count / 2 and _is_significant(feature, fraction, alpha):
        limit = _format_edge(get_small_value_limit(feature.edges))
        return f"{fraction:.0%} of values are within {limit} of 0, far smaller than in training"
    return None


def _find_overshoot(
    feature: FeatureHistograms, trend_direction: int | None, alpha: float
) -> str | None:
    """Describe values that leave the training range on a side where no trend leads."""
    if trend_direction is None or feature.is_time:
        return None
    current = feature.current
    training_range = _format_training_range(feature.edges)
    overshoot_count = feature.counts.overshoot_count
    if trend_direction:
        is_rising = trend_direction > 0
        trend_bin = ABOVE_RANGE_BIN if is_rising else BELOW_RANGE_BIN
        opposite_bin = BELOW_RANGE_BIN if is_rising else ABOVE_RANGE_BIN
        fraction = current[opposite_bin] / current.sum()
        if fraction > 0.5 and _is_significant(feature, fraction, alpha):
            side = "below" if is_rising else "above"
            return f"{fraction:.0%} of values are {side} {training_range}, against its trend"
        # What remains is a lower bound on the overshoot on the opposite side.
        overshoot_count -= current[trend_bin]
    fraction = overshoot_count / current.sum()
    if _is_significant(feature, fraction, alpha):
        return f"{fraction:.0%} of values are well outside {training_range}"
    return None


def _find_cdf_shift(
    edges: np.ndarray, reference: np.ndarray, current: np.ndarray, *, threshold: float, noun: str
) -> str | None:
    """Describe the Kolmogorov-Smirnov statistic of two histograms, if it exceeds `threshold`."""
    reference_cdf = reference.cumsum()[:-1] / reference.sum()
    current_cdf = current.cumsum()[:-1] / current.sum()
    distances = abs(current_cdf - reference_cdf)
    index = int(np.argmax(distances))
    if distances[index] <= threshold:
        return None
    # Edges alternate between just below and just above a training value.
    comparison = "at most" if index % 2 else "under"
    return (
        f"{current_cdf[index]:.0%} of {noun} are {comparison} {_format_edge(edges[index])}, "
        f"against {reference_cdf[index]:.0%} in training"
    )


def _format_training_range(edges: np.ndarray) -> str:
    return f"the training range, {_format_edge(edges[0])} to {_format_edge(edges[-1])}"


def _format_edge(edge: float) -> str:
    return f"{edge if abs(edge) > MAX_ZERO_EDGE else 0:.5g}"

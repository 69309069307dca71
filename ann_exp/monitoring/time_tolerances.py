"""Decide how much of each feature's change is explained by a trend, a season or entity turnover.

The decision uses the split, the measured `time_variation` and the values, never a column's name.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ann_exp.monitoring.calendar_columns import is_calendar_cycle
from ann_exp.monitoring.drift_counts import MISSING_BIN
from ann_exp.monitoring.feature_histograms import FeatureHistograms
from ann_exp.monitoring.statistical_tests import MIN_RARE_EVENT_FRACTION
from ann_exp.monitoring.time_variation import MAX_SHIFT, NEW_LEVEL_RATE, get_trend_direction
from ann_exp.runtime.drift_reference import DriftReference
from ann_exp.runtime.parsing.column import Column

DEFAULT_NEW_ENTITY_RATE = 0.95  # This applies where the turnover of entities was not measured.
RECENT_TIME_QUANTILE = 0.8


@dataclass(frozen=True)
class TimeTolerance:
    """The change that is expected of a feature as time passes. By default, none is.

    Attributes:
        max_shift: How far a level's frequency or a cumulative fraction may move, from 0 to 1.
        new_level_rate: The expected fraction of rows with an unseen level.
        is_time_axis: Whether the feature follows the time of the split, and so never goes back.
        is_cycle: Whether it is a calendar cycle such as the month, which stays in its range.
        trend_direction: 1 if it rises, -1 if it falls, 0 if it has no trend, None if unknown.
    """

    max_shift: float = 0.0
    new_level_rate: float = 0.0
    is_time_axis: bool = False
    is_cycle: bool = False
    trend_direction: int | None = None


NO_TOLERANCE = TimeTolerance()


def is_split_by_time(drift_reference: DriftReference, columns: Sequence[Column]) -> bool:
    """Return whether the model of `drift_reference`, with features `columns`, was split by time.

    A reference that was stored without `time_variation` lists the time as nonstationary.
    """
    has_time_axis = any(_is_time_axis(drift_reference, column) for column in columns)
    return has_time_axis or len(drift_reference.time_variation) > 0


def compute_time_tolerances(
    drift_reference: DriftReference, features: Sequence[FeatureHistograms]
) -> list[TimeTolerance]:
    """Return the tolerance of each of `features`."""
    include_short_cycles = _may_have_short_cycles(drift_reference, features)
    is_measured = len(drift_reference.time_variation) > 0
    tolerances = []
    for index, feature in enumerate(features):
        column = feature.column
        if _is_time_axis(drift_reference, column):
            tolerance = TimeTolerance(max_shift=1.0, is_time_axis=True)
        elif is_calendar_cycle(
            column, feature.edges, feature.reference, include_short_cycles=include_short_cycles
        ):
            tolerance = TimeTolerance(max_shift=1.0, is_cycle=True)
        elif column.kind == "date":
            tolerance = TimeTolerance(max_shift=1.0)
        elif is_measured:
            variation = drift_reference.time_variation[index]
            tolerance = TimeTolerance(variation[MAX_SHIFT], variation[NEW_LEVEL_RATE])
        elif column.name in drift_reference.nonstationary_columns:
            tolerance = TimeTolerance(max_shift=1.0, new_level_rate=DEFAULT_NEW_ENTITY_RATE)
        elif _is_advancing_time(feature):
            tolerance = TimeTolerance(max_shift=1.0)
        else:
            tolerance = NO_TOLERANCE
        if is_measured and tolerance.max_shift and not tolerance.is_cycle:
            direction = get_trend_direction(drift_reference.time_variation[index])
            tolerance = replace(tolerance, trend_direction=direction)
        tolerances.append(tolerance)
    return tolerances


def _is_time_axis(drift_reference: DriftReference, column: Column) -> bool:
    return column.kind != "category" and column.name in drift_reference.nonstationary_columns


def _may_have_short_cycles(
    drift_reference: DriftReference, features: Sequence[FeatureHistograms]
) -> bool:
    """Return whether a range such as 1 to 4 is taken for a calendar cycle, and not a rating."""
    time_columns = [feature.column for feature in features if feature.is_time]
    if len(drift_reference.time_variation):
        # Only a split by whole years hides from the measurement that quarters follow each other.
        return bool(time_columns) and all(column.kind != "date" for column in time_columns)
    columns = [feature.column for feature in features]
    return bool(time_columns) or is_split_by_time(drift_reference, columns)


def _is_advancing_time(feature: FeatureHistograms) -> bool:
    """Return whether `feature` holds years or Unix times, and most of the batch is recent."""
    if not feature.is_time:
        return False
    if feature.counts.overshoot_count > MIN_RARE_EVENT_FRACTION * feature.current.sum():
        return False
    reference = feature.reference[:MISSING_BIN]
    current = feature.current[:MISSING_BIN]
    is_recent = reference.cumsum() > RECENT_TIME_QUANTILE * reference.sum()
    return bool(current[is_recent].sum() > current.sum() / 2)

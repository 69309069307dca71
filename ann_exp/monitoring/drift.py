"""Detect data drift: test each feature, and the model's output, against the training rows.

The tests are univariate, with a Bonferroni correction over the columns. `reference_fitting` builds
the training histograms, `drift_counts` counts a batch, `time_tolerances` allows for trends and
seasons, and `histogram_changes` applies the `statistical_tests`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ann_exp.monitoring.drift_counts import (
    MISSING_BIN,
    UNSEEN_BIN,
    ColumnCounts,
    DriftCounts,
    count_features,
)
from ann_exp.monitoring.feature_histograms import FeatureHistograms, pair_feature_histograms
from ann_exp.monitoring.histogram_changes import (
    find_feature_change,
    find_frequency_change,
    find_numeric_change,
)
from ann_exp.monitoring.statistical_tests import exceeds_chernoff_bound
from ann_exp.monitoring.time_tolerances import (
    NO_TOLERANCE,
    compute_time_tolerances,
    is_split_by_time,
)
from ann_exp.runtime.drift_reference import DriftReference
from ann_exp.runtime.predictive_model import make_unique_names
from ann_exp.runtime.schema import Schema

OUTPUT_KEY = "prediction"  # The key of the model's output in `DriftReport.moved`.
FAMILY_WISE_ERROR_RATE = 5e-3  # The false alarm rate of a batch, over all its columns.
# If features that change with time have more of the importance, the output changes with them.
MAX_TIME_DEPENDENT_IMPORTANCE = 0.05


@dataclass(frozen=True)
class DriftReport:
    """The result of drift detection. The field names are the keys of `drift.json`.

    Attributes:
        moved: A description of the change in each drifted feature, and under `OUTPUT_KEY` of
            that in the model's output.
        unseen_categories: For each feature, the count of rows with a level that training lacked.
        new_missing: The count of missing values, for each feature that had none in training.
        far_values: For each feature, the count of values far outside the training range.
        reliance: For each key of `moved`, its fraction of the total permutation importance.
        expected_changes: The features whose change is explained by time.
        renamed: The feature's name, for each key of `moved` that differs from it.
    """

    moved: dict[str, str] = field(default_factory=dict)
    unseen_categories: dict[str, int] = field(default_factory=dict)
    new_missing: dict[str, int] = field(default_factory=dict)
    far_values: dict[str, int] = field(default_factory=dict)
    reliance: dict[str, float] = field(default_factory=dict)
    expected_changes: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        """The names of the drifted features."""
        return [self.renamed.get(key, key) for key in self.moved if key != OUTPUT_KEY]


def detect_drift(
    schema: Schema, drift_reference: DriftReference, counts: DriftCounts
) -> DriftReport:
    """Test the features and the output of the batch in `counts` against `drift_reference`."""
    if _is_empty(counts.features):
        return DriftReport()
    report = _test_features(schema, drift_reference, counts.features)
    change = _find_output_change(
        schema, drift_reference, counts.output, has_feature_drift=bool(report.moved)
    )
    if change:
        report.moved[OUTPUT_KEY] = change
    return report


def detect_feature_drift(
    schema: Schema, drift_reference: DriftReference, features: np.ndarray
) -> DriftReport:
    """Test the feature matrix `features` against `drift_reference`, without any model output."""
    feature_counts = count_features(schema, drift_reference.edges, features)
    if _is_empty(feature_counts):
        return DriftReport()
    return _test_features(schema, drift_reference, feature_counts)


def rank_drifted_features(
    report: DriftReport,
    schema: Schema,
    drift_reference: DriftReference,
    importances: Mapping[str, float],
) -> DriftReport:
    """Return `report` sorted by the permutation `importances`, with its `reliance` filled in.

    The output is dropped from `moved` if no feature drifted and time explains its change.
    """
    total_importance = sum(max(importance, 0) for importance in importances.values()) or 1
    fractions = {
        name: max(importance, 0) / total_importance for name, importance in importances.items()
    }
    names = {key: report.renamed.get(key, key) for key in report.moved if key != OUTPUT_KEY}
    keys = sorted(names, key=lambda key: -fractions.get(names[key], 0))
    reliance = {key: round(fractions[names[key]], 4) for key in keys if names[key] in fractions}

    # With a split by time, `detect_drift` has decided: holdout importance misses a trend.
    time_dependent_importance = sum(fractions.get(name, 0) for name in report.expected_changes)
    is_explained_by_time = (
        not is_split_by_time(drift_reference, schema.features)
        and time_dependent_importance > MAX_TIME_DEPENDENT_IMPORTANCE
    )
    if OUTPUT_KEY in report.moved and (keys or not is_explained_by_time):
        keys.append(OUTPUT_KEY)
    return replace(report, moved={key: report.moved[key] for key in keys}, reliance=reliance)


def _is_empty(feature_counts: Sequence[ColumnCounts]) -> bool:
    return not any(counts.histogram.any() for counts in feature_counts)


def _compute_bonferroni_alpha(drift_reference: DriftReference) -> float:
    return FAMILY_WISE_ERROR_RATE / len(drift_reference.counts)


def _test_features(
    schema: Schema, drift_reference: DriftReference, feature_counts: Sequence[ColumnCounts]
) -> DriftReport:
    alpha = _compute_bonferroni_alpha(drift_reference)
    features = pair_feature_histograms(schema, drift_reference, feature_counts)
    tolerances = compute_time_tolerances(drift_reference, features)
    report = DriftReport()
    for feature, tolerance in zip(features, tolerances, strict=True):
        name = feature.column.name
        _record_anomaly_counts(report, feature)
        change = find_feature_change(feature, NO_TOLERANCE, alpha)
        if change and tolerance != NO_TOLERANCE:
            change = find_feature_change(feature, tolerance, alpha)
            if not change:
                report.expected_changes.append(name)
        if change:
            key = name
            if name == OUTPUT_KEY:
                (key,) = make_unique_names([name], schema.names)
                report.renamed[key] = name
            report.moved[key] = change
    return report


def _record_anomaly_counts(report: DriftReport, feature: FeatureHistograms) -> None:
    """Add the unseen, newly missing and far values of `feature` to `report`, however few."""
    name = feature.column.name
    if feature.column.kind == "category":
        if feature.current[UNSEEN_BIN]:
            report.unseen_categories[name] = int(feature.current[UNSEEN_BIN])
    elif feature.current[MISSING_BIN] and not feature.reference[MISSING_BIN]:
        report.new_missing[name] = int(feature.current[MISSING_BIN])
    if feature.counts.far_count and feature.column.kind != "text":
        report.far_values[name] = feature.counts.far_count


def _find_output_change(
    schema: Schema,
    drift_reference: DriftReference,
    output_counts: ColumnCounts,
    *,
    has_feature_drift: bool,
) -> str | None:
    """Describe a significant change in the model's output, or return None."""
    alpha = _compute_bonferroni_alpha(drift_reference)
    reference = drift_reference.counts[-1] * drift_reference.groups_per_row
    current = output_counts.histogram
    # A forecast follows its trend and season, so only a far value or a drifted feature is evidence.
    if is_split_by_time(drift_reference, schema.features) and not has_feature_drift:
        far_fraction = output_counts.far_count / current.sum()
        if not exceeds_chernoff_bound(far_fraction, reference, current, alpha=alpha):
            return None
    if labels := schema.target.labels:
        return find_frequency_change(
            labels, reference, current, alpha=alpha, statistic_name="the mean probability"
        )
    return find_numeric_change(
        drift_reference.edges[-1], reference[:MISSING_BIN], current[:MISSING_BIN], alpha=alpha
    )

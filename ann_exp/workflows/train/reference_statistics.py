"""Fit the statistics that a model stores: its drift reference and its conformal calibration."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ann_exp.datatypes.folds import CrossValidationData, EncodedRows
from ann_exp.features.discretization import is_high_cardinality
from ann_exp.features.trend_fitting import find_time_like_features
from ann_exp.monitoring.reference_fitting import build_drift_reference
from ann_exp.monitoring.time_variation import add_time_variation
from ann_exp.runtime.conformal import ConformalCalibration
from ann_exp.runtime.drift_reference import DriftReference
from ann_exp.runtime.encoder import FeatureEncoder
from ann_exp.runtime.ensemble import predict_by_fold
from ann_exp.runtime.ensemble_member import EnsembleMember
from ann_exp.runtime.schema import Schema
from ann_exp.splitting.dataset import TrainingDataset
from ann_exp.splitting.row_keys import find_row_keys
from ann_exp.training.conformal_calibration import fit_conformal_calibration

MAX_FORECAST_ROW_COUNT = 4_000  # Of the validation rows that each fold forecasts for calibration.


def fit_drift_reference(
    dataset: TrainingDataset, encoder: FeatureEncoder, outputs: np.ndarray
) -> DriftReference:
    """Summarize the distributions of the training rows of `dataset` and of a model's `outputs`."""
    rows = dataset.train
    discretizers = encoder.feature_crosses.discretizers if encoder.feature_crosses else ()
    high_cardinality_indices = [
        discretizer.feature_index
        for discretizer in discretizers
        if is_high_cardinality(discretizer)
    ]
    reference = build_drift_reference(dataset.schema, rows, outputs, high_cardinality_indices)
    groups_per_row = 1.0
    if dataset.time_column:
        reference = add_time_variation(reference, dataset.schema, rows.features, times=rows.group)
    elif dataset.row_index.identity.group:
        groups_per_row = float((rows.group.max() + 1) / len(rows))
    return replace(
        reference,
        groups_per_row=groups_per_row,
        nonstationary_columns=(*dataset.summary.entities, *_find_time_like_columns(dataset)),
        row_keys=find_row_keys(dataset),
    )


def calibrate_intervals(
    *,
    search_dataset: TrainingDataset,
    folds: CrossValidationData,
    members: Sequence[EnsembleMember],
    out_of_fold_outputs: np.ndarray,
    final_dataset: TrainingDataset,
) -> ConformalCalibration | None:
    """Fit the conformal calibration of a model that is trained on `final_dataset`.

    The residuals are those of the search, which fitted `members` on the `folds` of
    `search_dataset`, and predicted `out_of_fold_outputs`.
    """
    schema = final_dataset.schema
    rows = _recode_categories(search_dataset, schema)
    time_like_columns = _find_time_like_columns(search_dataset)
    time_indices = time_like_columns.values()
    time_column = search_dataset.time_column
    validation_indices = folds.validation_indices
    if not (time_column and time_column.name in time_like_columns and len(validation_indices)):
        validation_rows = rows.take(validation_indices)
        return fit_conformal_calibration(
            schema, validation_rows, out_of_fold_outputs[:, 0], time_indices
        )

    # Errors grow with the forecast horizon. So each fold predicts all later rows, and their times
    # are shifted to the same horizon after the final model's last training row.
    time_index = time_like_columns[time_column.name]
    row_indices = validation_indices[:: 1 + len(validation_indices) // MAX_FORECAST_ROW_COUNT]
    forecasts = predict_by_fold(
        folds.task, folds.encoder, members, folds.rows.features[row_indices]
    )
    last_training_indices = np.array([fold.train[-1] for fold in folds.splits])
    fold_indices, forecast_indices = np.nonzero(row_indices > last_training_indices[:, None])
    forecast_rows = rows.take(row_indices[forecast_indices])
    fold_end_times = rows.features[last_training_indices[fold_indices], time_index]
    final_end_time = final_dataset.train.features[:, time_index].max()
    forecast_rows.features[:, time_index] += final_end_time - fold_end_times
    predictions = forecasts[fold_indices, forecast_indices, 0]
    return fit_conformal_calibration(schema, forecast_rows, predictions, time_indices, time_index)


def _find_time_like_columns(dataset: TrainingDataset) -> dict[str, int]:
    """Return the feature index of each numeric column that advances with a time split's time."""
    if not dataset.time_column:
        return {}
    schema = dataset.schema
    rows = dataset.train
    numeric_width = schema.numeric_width
    # In a time split, a row's group is the rank of its time.
    numbers_and_time = np.column_stack([rows.features[:, :numeric_width], rows.group])
    is_time_like = find_time_like_features(numbers_and_time, numeric_width)
    return {
        name: span.start
        for name, span in zip(schema.names, schema.feature_slices, strict=True)
        if span.start < numeric_width and is_time_like[span.start]
    }


def _recode_categories(dataset: TrainingDataset, schema: Schema) -> EncodedRows:
    """Return the rows of `dataset` with the category codes of `schema`, as a refit adds levels."""
    if schema is dataset.schema:
        return dataset.train
    features = dataset.train.features.copy()
    for old_column, new_column, span in zip(
        dataset.schema.features, schema.features, schema.feature_slices, strict=True
    ):
        if old_column.kind == "category":
            unseen_code = len(new_column.levels)
            new_codes = np.array([*map(new_column.lookup_code, old_column.levels), unseen_code])
            features[:, span] = new_codes[features[:, span].astype(int)]
    return replace(dataset.train, features=features)

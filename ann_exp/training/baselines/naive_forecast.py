"""The naive and seasonal naive forecasts, which repeat each series' last value or last season.

The columns that identify a series and the season's length are chosen on validation rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from ann_exp.datatypes.folds import EncodedRows, Fold
from ann_exp.evaluation.metric_definitions import convert_to_loss
from ann_exp.evaluation.metrics import Predictions, compute_metrics
from ann_exp.runtime.arrays import Task
from ann_exp.runtime.schema import Schema

# In time steps: the last value, quarters, days, months, hours, weeks, hours of a week, and days.
SEASON_LENGTHS = (1, 4, 7, 12, 24, 52, 168, 364)
# A repeated label is certain, so a classifier's forecast is mixed with the class frequencies.
LABEL_WEIGHTS = (0.25, 0.5, 0.75, 0.9, 0.98)
MAX_SERIES_COLUMN_COUNT = 4
MAX_CANDIDATE_COLUMN_COUNT = 50
MIN_MEAN_SERIES_LENGTH = 3
# A column identifies series only if it multiplies the number of (series, time) pairs by this.
MIN_REFINEMENT_FACTOR = 1.2
MAX_GAP_STEPS = 1_000
MAX_SELECTION_ROWS = 200_000
# The holdout can span years, whereas a version serves until the next retraining. So a forecast
# is chosen and judged at this fraction of the holdout's horizon.
HORIZON_FRACTION = 0.25
MIN_HORIZON_ROWS = 100


@dataclass(frozen=True)
class NaiveForecast:
    """The chosen forecast, and its predictions for the validation and holdout rows."""

    series_columns: tuple[str, ...]
    season_length: int  # in time steps; 1 repeats the last value
    validation_outputs: np.ndarray  # for the validation rows of each fold in turn
    test_outputs: np.ndarray
    is_within_horizon: np.ndarray  # a mask of the test rows that directly follow the training rows
    # For each test row, the validation RMSE of its series; 0 if the series has no validation row.
    error_scales: np.ndarray


@dataclass(frozen=True)
class _Panel:
    """Panel data: the training rows, then the test rows, whose targets are left out."""

    series: np.ndarray
    steps: np.ndarray  # each row's time, counted in the usual step between times
    values: np.ndarray  # [training rows, outputs]: the target, or its class indicators
    weights: np.ndarray


def fit_naive_forecast(
    schema: Schema,
    train: EncodedRows,
    test_features: np.ndarray,
    *,
    times: np.ndarray,
    splits: tuple[Fold, ...],
    metric: str,
) -> NaiveForecast | None:
    """Choose the forecast with the best `metric` on the forward `splits`, and predict the holdout.

    `times` holds the time of each row of `train`, and then of each row of `test_features`. Return
    None if `splits` has no validation rows.
    """
    validation_indices = np.concatenate([fold.validation for fold in splits])
    if not len(validation_indices):
        return None
    task = schema.target.task
    features = np.vstack([train.features, test_features])
    steps = _count_time_steps(times)
    series_columns, series = _identify_series(schema, features, steps, len(train))
    panel = _Panel(series, steps, _encode_targets(schema, train.target), train.weight)
    steps_ahead = steps[len(train) :] - steps[: len(train)].max()
    horizon = max(HORIZON_FRACTION * steps_ahead.max(), np.sort(steps_ahead)[:MIN_HORIZON_ROWS][-1])
    is_in_horizon = np.concatenate(
        [steps[fold.validation] - steps[fold.validation[0]] < max(horizon, 1) for fold in splits]
    )
    horizon_rows = train.take(validation_indices[is_in_horizon])
    priors = np.vstack([_predict_prior(panel, fold) for fold in splits])

    def iterate_candidates() -> Iterator[tuple[float, int, float, np.ndarray]]:
        longest_season = max(np.ptp(steps[splits[-1].train]), 1)
        season_lengths = [length for length in SEASON_LENGTHS if length <= longest_season]
        forecasts = {
            length: np.vstack([_forecast(panel, fold, length) for fold in splits])
            for length in season_lengths
        }
        for length, weight in product(season_lengths, _list_label_weights(task)):
            outputs = weight * forecasts[length] + (1 - weight) * priors
            scores = compute_metrics(
                Predictions(task, horizon_rows, outputs[is_in_horizon]), [metric]
            )
            error = convert_to_loss(metric, scores[metric]) if metric in scores else np.inf
            yield error, length, weight, outputs

    _, season_length, weight, validation_outputs = min(
        iterate_candidates(), key=lambda candidate: candidate[0]
    )
    holdout = Fold(np.arange(len(train)), np.arange(len(train), len(features)))
    test_outputs = weight * _forecast(panel, holdout, season_length)
    test_outputs += (1 - weight) * _predict_prior(panel, holdout)
    return NaiveForecast(
        series_columns=series_columns,
        season_length=season_length,
        validation_outputs=validation_outputs,
        test_outputs=test_outputs,
        is_within_horizon=steps_ahead <= horizon,
        error_scales=_compute_series_rmse(panel, validation_indices, validation_outputs)[
            series[holdout.validation]
        ],
    )


def _compute_series_rmse(panel: _Panel, indices: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Return each series' RMSE of the forecast `outputs` for the training rows at `indices`."""
    squared_errors = np.square(outputs - panel.values[indices]).sum(axis=1)
    series_count = panel.series.max() + 1
    row_counts = np.bincount(panel.series[indices], minlength=series_count)
    totals = np.bincount(panel.series[indices], squared_errors, series_count)
    return np.asarray(np.sqrt(totals / row_counts.clip(1)))


def _list_label_weights(task: Task) -> tuple[float, ...]:
    return (1.0,) if task == "regression" else LABEL_WEIGHTS


def _encode_targets(schema: Schema, target: np.ndarray) -> np.ndarray:
    if schema.target.task == "multiclass":
        return np.asarray(np.eye(schema.target.output_count, dtype=np.float32)[target])
    return target[:, None].astype(float)


def _count_time_steps(times: np.ndarray) -> np.ndarray:
    """Round each gap separately, so that months of 28 to 31 days are all one step."""
    distinct_times, indices = np.unique(times, return_inverse=True)
    gaps = np.diff(distinct_times)
    step_counts = np.round(gaps / np.median(gaps)).clip(1, MAX_GAP_STEPS)
    return np.asarray(np.append(0, step_counts.cumsum()).astype(np.int64)[indices])


def _identify_series(
    schema: Schema, features: np.ndarray, steps: np.ndarray, training_row_count: int
) -> tuple[tuple[str, ...], np.ndarray]:
    """Find the series key by greedy forward selection. Return its columns and each row's series."""
    sample = np.s_[max(training_row_count - MAX_SELECTION_ROWS, 0) : training_row_count]
    sample_size = len(steps[sample])
    column_codes: dict[str, np.ndarray] = {}
    for column, span in zip(schema.features, schema.feature_slices, strict=True):
        values = features[:, span.start]
        is_discrete = column.kind in ("category", "boolean", "number") and not np.any(values % 1)
        if is_discrete and len(column_codes) < MAX_CANDIDATE_COLUMN_COUNT:
            column_codes[column.name] = pd.factorize(values)[0]

    def rank_series(series: np.ndarray) -> tuple[int, int]:
        """Return a sort key: more distinct (series, time) pairs are better, then fewer series."""
        series_count = len(pd.unique(series[sample]))
        pair_count = len(pd.unique(_combine_codes(series[sample], steps[sample])))
        if series_count * MIN_MEAN_SERIES_LENGTH > sample_size:
            return 0, 0
        return pair_count, -series_count

    def compute_efficiency(series: np.ndarray) -> float:
        """Favour dense series. A true key recurs at most times, but a measured count does not."""
        pair_count, negated_series_count = rank_series(series)
        return pair_count**2 / max(-negated_series_count, 1)

    names: list[str] = []
    series = np.zeros(len(features), np.int64)
    while len(names) < MAX_SERIES_COLUMN_COUNT and rank_series(series)[0] < sample_size:
        pair_count = rank_series(series)[0]
        refined = {name: _combine_codes(series, codes) for name, codes in column_codes.items()}
        improving_names = [
            name
            for name in refined
            if rank_series(refined[name])[0] > MIN_REFINEMENT_FACTOR * pair_count
        ]
        if not improving_names:
            break
        names.append(max(improving_names, key=lambda name: compute_efficiency(refined[name])))
        series = refined[names[-1]]
    return tuple(names), series


def _combine_codes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(pd.factorize(first * (second.max() + 1) + second)[0])


def _predict_prior(panel: _Panel, fold: Fold) -> np.ndarray:
    prior = np.average(panel.values[fold.train], axis=0, weights=panel.weights[fold.train])
    return np.tile(prior, (len(fold.validation), 1))


def _forecast(panel: _Panel, fold: Fold, season_length: int) -> np.ndarray:
    """Predict `fold.validation` from `fold.train`, however many steps ahead each row lies.

    A series that lacks the row of the last season gets its latest earlier value, and a new
    series gets the mean of all training rows.
    """
    step_count = panel.steps.max() + 1
    training_keys = panel.series[fold.train] * step_count + panel.steps[fold.train]
    keys, pair_indices = np.unique(training_keys, return_inverse=True)
    weights = panel.weights[fold.train]
    totals = [np.bincount(pair_indices, weights * column) for column in panel.values[fold.train].T]
    pair_means = np.column_stack(totals) / np.bincount(pair_indices, weights)[:, None]

    series = panel.series[fold.validation]
    steps = panel.steps[fold.validation]
    seasons_back = np.ceil((steps - panel.steps[fold.train].max()) / season_length).clip(1)
    source_steps = steps - season_length * seasons_back.astype(np.int64)
    source_indices = np.searchsorted(keys, series * step_count + source_steps, "right") - 1
    is_known = (source_indices >= 0) & (keys[source_indices] // step_count == series)
    return np.where(is_known[:, None], pair_means[source_indices], _predict_prior(panel, fold))

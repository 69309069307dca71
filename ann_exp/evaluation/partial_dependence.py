"""Partial dependence of a model's prediction on its most important input columns.

It is the brute-force method of `sklearn.inspection.partial_dependence`, applied to the columns of
the user's table, each of which may span several features.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ann_exp.datatypes.folds import EncodedRows
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.trained_model import TrainedModel, map_columns_to_features

MAX_CURVE_COUNT = 4
MAX_GRID_SIZE = 12
MAX_FULL_GRID_SIZE = 24  # A number with no more distinct values, such as an hour, keeps them all.
MAX_SAMPLE_SIZE = 150
MAX_PREDICTION_COUNT = MAX_GRID_SIZE * MAX_SAMPLE_SIZE  # A larger grid gets a smaller sample.
MAX_SCREENED_LEVEL_COUNT = 200
EXTREME_LEVEL_COUNT = 3  # at each end of the predictions
TAIL_FRACTION = 0.02
# The grid of a number also reaches as far into each tail as leaves this many rows.
MIN_TAIL_ROW_COUNT = 10
MIN_TAIL_FRACTION = 0.002


class PartialDependence(NamedTuple):
    """The mean prediction if every row had each of `values` in `column`."""

    column: str
    values: np.ndarray | list[str]  # numbers, dates or category levels
    outputs: np.ndarray  # [values, outputs]
    omitted_level_count: int = 0  # the levels of a category that are not among `values`
    omitted_row_count: int = 0  # the rows whose number is missing, or beyond `values`


def compute_partial_dependences(
    model: TrainedModel, rows: EncodedRows, importances: dict[str, float]
) -> list[PartialDependence]:
    """Compute curves for the first columns in `importances`, averaged over a sample of `rows`.

    Text columns are skipped, because their values have no axis.
    """
    columns = dict(zip(model.schema.names, model.schema.features, strict=True))
    sample = rows.take(np.random.default_rng(0).permutation(len(rows))[:MAX_SAMPLE_SIZE])
    important_columns = [
        columns[name]
        for name, importance in importances.items()
        if importance > 0 and columns[name].kind != "text"
    ]
    curves = [
        _compute_curve(model, column, rows=rows, sample=sample)
        for column in important_columns[:MAX_CURVE_COUNT]
    ]
    return [curve for curve in curves if curve]


def _compute_curve(
    model: TrainedModel, column: Column, *, rows: EncodedRows, sample: EncodedRows
) -> PartialDependence | None:
    """Vary `column` over its values in `rows`. Return None if it has fewer than two."""
    schema = model.schema
    first_feature = schema.feature_slices[schema.names.index(column.name)].start
    values = pd.Series(rows.features[:, first_feature]).dropna()
    varied_features = map_columns_to_features(schema, model.encoder)[column.name]
    if column.kind == "date":
        # A date changes without its weekday and month, so that the curve shows the trend.
        varied_features = np.array([first_feature])

    def predict_grid(grid: np.ndarray) -> np.ndarray:
        grid_sample = sample.take(np.s_[: MAX_PREDICTION_COUNT // len(grid)])
        # A row that has the grid value supplies all the features that derive from it.
        source_rows = [values.index[np.argmax(values.to_numpy() == value)] for value in grid]
        features = np.tile(grid_sample.features, (len(grid), 1, 1))
        features[:, :, varied_features] = rows.features[source_rows][:, None, varied_features]
        outputs = model.predict_outputs(features.reshape(-1, features.shape[-1]))
        outputs = outputs.reshape(len(grid), len(grid_sample), -1)
        return np.asarray(np.average(outputs, axis=1, weights=grid_sample.weight))

    if column.kind != "category":
        grid = _make_numeric_grid(values.to_numpy())
        if len(grid) < 2:
            return None
        omitted_count = len(rows) - int(values.between(grid[0], grid[-1]).sum())
        return PartialDependence(
            column.name,
            _decode_grid(column, grid),
            predict_grid(grid),
            omitted_row_count=omitted_count,
        )

    levels = np.asarray(values[values < len(column.levels)].value_counts().index)
    if len(levels) < 2:
        return None
    if len(levels) > MAX_GRID_SIZE:
        levels = levels[:MAX_SCREENED_LEVEL_COUNT]
        levels = levels[_select_notable_levels(predict_grid(levels))]
    outputs = predict_grid(levels)
    order = np.argsort(-_get_most_varying_output(outputs), kind="stable")
    return PartialDependence(
        column.name,
        _decode_grid(column, levels[order]),
        outputs[order],
        omitted_level_count=len(column.levels) - len(levels),
    )


def _get_most_varying_output(outputs: np.ndarray) -> np.ndarray:
    return np.asarray(outputs[:, np.ptp(outputs, axis=0).argmax()])


def _select_notable_levels(outputs: np.ndarray) -> list[int]:
    """Return the indices of the levels with extreme `outputs`, and then of the first others."""
    order = np.argsort(_get_most_varying_output(outputs), kind="stable").tolist()
    indices = [*order[:EXTREME_LEVEL_COUNT], *order[-EXTREME_LEVEL_COUNT:], *range(len(order))]
    return list(dict.fromkeys(indices))[:MAX_GRID_SIZE]


def _make_numeric_grid(values: np.ndarray) -> np.ndarray:
    """Return the distinct `values` if they are few, or else quantiles that reach into the tails."""
    distinct_values = np.unique(values)
    if len(distinct_values) <= MAX_FULL_GRID_SIZE:
        return distinct_values
    outer_fraction = np.clip(MIN_TAIL_ROW_COUNT / len(values), MIN_TAIL_FRACTION, TAIL_FRACTION)
    inner_levels = np.linspace(TAIL_FRACTION, 1 - TAIL_FRACTION, MAX_GRID_SIZE)
    quantile_levels = [outer_fraction, *inner_levels, 1 - outer_fraction]
    return np.unique(np.quantile(values, quantile_levels, method="nearest"))


def _decode_grid(column: Column, grid: np.ndarray) -> np.ndarray | list[str]:
    """Convert the encoded values in `grid` to those that a plot's axis shows."""
    if column.kind == "category":
        return [column.levels[int(level_index)] or "(blank)" for level_index in grid]
    if column.kind == "date":
        return grid.astype("datetime64[D]")
    if column.kind == "boolean" and set(grid) == {0, 1}:
        return ["no", "yes"]
    return grid

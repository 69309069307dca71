"""Permutation importance: the increase in loss when the values of one input column are shuffled.

It follows `sklearn.inspection.permutation_importance` with one repeat, but shuffles all the
features of a column together, and limits the number of rows that the model scores.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from ann_exp.datatypes.folds import EncodedRows
from ann_exp.evaluation.metric_definitions import convert_to_loss
from ann_exp.evaluation.metrics import Predictions, compute_metrics
from ann_exp.runtime.predictive_model import ModelOutput, PredictiveModel
from ann_exp.runtime.trained_model import TrainedModel, map_columns_to_features

MAX_TOTAL_ROW_COUNT = 50_000  # scored over all columns
MAX_TOTAL_VALUE_COUNT = 25_000_000
MIN_SAMPLE_SIZE = 100
MAX_SAMPLE_SIZE = 2_000
MAX_COLUMN_COUNT = 100  # The work grows with the square of a table's width.


def compute_permutation_importances(model: TrainedModel, rows: EncodedRows) -> dict[str, float]:
    """Return the importance of each column of `model` on a sample of `rows`, largest first."""
    column_features = _select_columns(model, rows.features[:MAX_SAMPLE_SIZE])
    sample_indices, permutation = _draw_sample(rows, len(column_features))
    sample = rows.take(sample_indices)

    def predict_permuted(column_name: str) -> np.ndarray:
        feature_indices = column_features[column_name]
        features = sample.features.copy()
        features[:, feature_indices] = features[:, feature_indices][permutation]
        return model.predict_outputs(features)

    outputs = model.predict_outputs(sample.features.copy())
    reference = Predictions(model.schema.target.task, sample, outputs)
    return _compute_loss_increases(reference, list(column_features), predict_permuted)


def compute_external_importances(
    model: PredictiveModel, model_output: ModelOutput, rows: EncodedRows
) -> dict[str, float]:
    """Return the importances for a `model` that reads a table and not a feature matrix.

    `rows` holds the target and the weights of the table in `model_output`.
    """
    headers = model_output.table.find_columns(model.schema.names[:MAX_COLUMN_COUNT])
    sample_indices, permutation = _draw_sample(rows, len(headers))
    table = model_output.table.take(sample_indices)

    def predict_permuted(column_name: str) -> np.ndarray:
        header = headers[column_name]
        columns = table.columns | {header: table.columns[header].take(permutation)}
        return model.score_table(replace(table, columns=columns)).outputs

    outputs = model.score_table(table).outputs
    reference = Predictions(model.schema.target.task, rows.take(sample_indices), outputs)
    return _compute_loss_increases(reference, list(headers), predict_permuted)


def is_column_used(model: PredictiveModel, model_output: ModelOutput, header: str) -> bool:
    """Tell whether shuffling the column `header` changes any of the outputs in `model_output`."""
    table = model_output.table
    shuffled = table.columns[header].take(np.random.default_rng(0).permutation(len(table)))
    outputs = model.score_table(replace(table, columns=table.columns | {header: shuffled})).outputs
    return not np.allclose(outputs, model_output.outputs)


def _draw_sample(rows: EncodedRows, column_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of a sample of `rows`, and a permutation of that sample.

    If there are fewer rows than the sample size, they are repeated.
    """
    rng = np.random.default_rng(0)
    total_row_count = min(MAX_TOTAL_ROW_COUNT, MAX_TOTAL_VALUE_COUNT // rows.features.shape[1])
    sample_size = int(np.clip(total_row_count // column_count, MIN_SAMPLE_SIZE, MAX_SAMPLE_SIZE))
    sample_indices = np.resize(rng.permutation(len(rows)), sample_size)
    return sample_indices, rng.permutation(sample_size)


def _compute_loss_increases(
    reference: Predictions, column_names: list[str], predict_permuted: Callable[[str], np.ndarray]
) -> dict[str, float]:
    """Compare the loss of `predict_permuted` for each of `column_names` with `reference`'s."""
    metric = reference.metric_names[0]
    reference_score = compute_metrics(reference, [metric])[metric]
    importances = {}
    for name in column_names:
        permuted = reference._replace(outputs=predict_permuted(name))
        permuted_score = compute_metrics(permuted, [metric])[metric]
        importances[name] = convert_to_loss(metric, permuted_score - reference_score)
    return dict(sorted(importances.items(), key=lambda item: -item[1]))


def _select_columns(model: TrainedModel, features: np.ndarray) -> dict[str, np.ndarray]:
    """Return the feature indices of at most `MAX_COLUMN_COUNT` columns of `model`.

    Of a wider table, category and text columns come first, and then those whose `features`
    correlate most with the predictions.
    """
    column_features = map_columns_to_features(model.schema, model.encoder)
    if len(column_features) <= MAX_COLUMN_COUNT:
        return column_features
    centered = np.nan_to_num(features - pd.DataFrame(features).mean().to_numpy())
    outputs = model.predict_outputs(features)
    correlations = abs(centered.T @ (outputs - outputs.mean(axis=0))).max(axis=1)
    correlations /= np.linalg.norm(centered, axis=0) + 1e-300
    kinds = {column.name: column.kind for column in model.schema.features}

    def get_sort_key(name: str) -> tuple[bool, float]:
        is_numeric = kinds[name] not in ("category", "text")
        return is_numeric, -correlations[column_features[name]].max()

    selected_names = sorted(column_features, key=get_sort_key)[:MAX_COLUMN_COUNT]
    return {name: column_features[name] for name in selected_names}

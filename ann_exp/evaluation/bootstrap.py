"""Confidence intervals of metrics, by the percentile bootstrap over groups of rows.

Rows of one group are not independent, so whole groups are drawn (a cluster bootstrap). A resample
is expressed as sample weights, which `compute_weighted_metrics` evaluates many at a time.
`scipy.stats.bootstrap` is the counterpart for independent, unweighted rows.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ann_exp.datatypes.folds import EncodedRows
from ann_exp.evaluation.metric_definitions import METRICS
from ann_exp.evaluation.metrics import (
    MetricEstimate,
    MetricEstimates,
    Predictions,
    compute_metrics,
    compute_weighted_metrics,
)
from ann_exp.splitting.row_identity import MIN_BOOTSTRAP_GROUP_COUNT

INTERVAL_QUANTILES = (0.025, 0.975)
MAX_RESAMPLE_COUNT = 1_000
MIN_RESAMPLE_COUNT = 200
MAX_RESAMPLED_VALUE_COUNT = 20_000_000  # A large table gets fewer resamples.
MAX_BLOCK_VALUE_COUNT = 1_000_000  # bounds the memory of one weight matrix


def compute_bootstrap_intervals(predictions: Predictions) -> MetricEstimates:
    """Return every metric that is defined for `predictions`, with its 95% interval."""
    names = predictions.metric_names
    blocks = [
        compute_weighted_metrics(predictions, weights, names)
        for weights in generate_bootstrap_weights(predictions.rows, predictions.outputs.shape[1])
    ]
    estimates = {}
    for name, value in compute_metrics(predictions, names).items():
        resampled_values = np.concatenate([block[name] for block in blocks])
        low, high = np.nanquantile(resampled_values, INTERVAL_QUANTILES)
        if low == 1 and predictions.task != "regression" and METRICS[name].greater_is_better:
            low = _compute_perfect_score_bound(name, predictions.rows)
        estimates[name] = MetricEstimate(value, min(float(low), value), max(float(high), value))
    return estimates


def _compute_perfect_score_bound(metric: str, rows: EncodedRows) -> float:
    """Return the Clopper-Pearson lower bound of a `metric` that is 1 on `rows`.

    Every resample of error-free predictions is error-free, so the bootstrap gives no interval.
    """
    if metric == "accuracy":
        group_count = len(np.unique(rows.group))
    else:
        group_count = pd.Series(rows.group).groupby(rows.target).nunique().min()
    low = INTERVAL_QUANTILES[0] ** (1 / group_count)
    return float(2 * low - 1 if metric == "mcc" else low)


def compute_mean_interval(rows: EncodedRows, values: np.ndarray) -> MetricEstimate:
    """Return the weighted mean of `values`, one for each of `rows`, with its 95% interval."""
    blocks = [
        weights @ values / weights.sum(axis=1) for weights in generate_bootstrap_weights(rows)
    ]
    low, high = np.quantile(np.concatenate(blocks), INTERVAL_QUANTILES).tolist()
    return MetricEstimate(float(np.average(values, weights=rows.weight)), low, high)


def generate_bootstrap_weights(rows: EncodedRows, output_count: int = 1) -> Iterator[np.ndarray]:
    """Yield [resamples, rows] blocks of each row's weight times the draws of its group.

    The draws are seeded, so equal `rows` get equal resamples. `output_count`, the number of model
    outputs for each row, lowers the number of resamples of a large table.
    """
    row_count = len(rows.group)
    groups, group_indices = np.unique(rows.group, return_inverse=True)
    group_count = len(groups)
    if group_count < MIN_BOOTSTRAP_GROUP_COUNT:  # Resample single rows instead.
        group_count = row_count
        group_indices = np.arange(row_count)
    resample_count = MAX_RESAMPLED_VALUE_COUNT // (row_count * output_count)
    resample_count = min(max(resample_count, MIN_RESAMPLE_COUNT), MAX_RESAMPLE_COUNT)
    max_block_size = max(MAX_BLOCK_VALUE_COUNT // row_count, 1)
    rng = np.random.default_rng(0)
    for start in range(0, resample_count, max_block_size):
        block_size = min(max_block_size, resample_count - start)
        draws = rng.integers(group_count, size=(block_size, group_count))
        # With an offset for each resample, one `bincount` counts the whole block.
        draws += np.arange(block_size)[:, None] * group_count
        draw_counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
        yield draw_counts.astype(float)[:, group_indices] * rows.weight

"""Compare two models on the same rows with a paired bootstrap.

`train`, `challenge` and `evaluate --against` all call `pair_predictions` and then
`compare_predictions`, so the same two models get the same result on the same rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ann_exp.errors import InputError, quote_names
from ann_exp.evaluation.bootstrap import INTERVAL_QUANTILES, generate_bootstrap_weights
from ann_exp.evaluation.metric_definitions import METRICS, convert_to_loss
from ann_exp.evaluation.metrics import (
    MetricEstimate,
    Predictions,
    compute_metrics,
    compute_weighted_metrics,
)
from ann_exp.runtime.labels import expand_class_probabilities
from ann_exp.runtime.parsing.cells import make_lookup_key
from ann_exp.runtime.parsing.table import Table
from ann_exp.runtime.predictive_model import PredictiveModel
from ann_exp.runtime.schema import Target, encode_labels, parse_feature_matrix
from ann_exp.runtime.trained_model import TrainedModel
from ann_exp.splitting.dataset import HoldoutTable, SplitDataset
from ann_exp.splitting.row_index import TRAIN, RowHashIndex, match_rows
from ann_exp.validation.labelled_rows import MAX_UNKNOWN_LABEL_FRACTION

MIN_COMPARISON_ROWS = 20
CLEAR_WIN_RATE = 0.975  # The 95% interval of the difference then excludes 0.
MAX_TARGET_SCALE_RATIO = 5


class IncomparableModelsError(Exception):
    """No fair comparison exists. The message calls the champion "that version"."""


class TooFewRowsError(IncomparableModelsError):
    """Only `row_count` rows are in the training data of neither model."""

    def __init__(self, row_count: int) -> None:
        super().__init__(
            f"too few rows are new to both models ({row_count}, and {MIN_COMPARISON_ROWS} are "
            "needed)"
        )


class PairedPredictions(NamedTuple):
    """The predictions of two models for the same rows, on which neither was trained."""

    challenger: Predictions
    champion: Predictions


@dataclass(frozen=True)
class ComparisonSet:
    """The labelled rows on which a challenger can be compared with a champion."""

    holdout: HoldoutTable
    target: Target  # of the challenger
    target_values: np.ndarray  # to detect a change of units
    group_column: str | None = None

    def restrict(self, row_mask: np.ndarray) -> ComparisonSet:
        """Return the set without the rows for which `row_mask` is false."""
        unseen_mask = self.holdout.unseen_mask & row_mask
        return replace(self, holdout=replace(self.holdout, unseen_mask=unseen_mask))


@dataclass(frozen=True)
class PairedComparison:
    """The result of a paired bootstrap of one metric."""

    predictions: PairedPredictions
    metric: str
    challenger_score: float
    champion_score: float
    difference: MetricEstimate  # the challenger's score minus the champion's, with its 95% interval
    win_rate: float  # the fraction of resamples in which the challenger is better
    loss_rate: float  # the fraction in which it is worse; ties count for neither

    @property
    def row_count(self) -> int:
        return len(self.predictions.champion.rows)

    @property
    def is_clear_win(self) -> bool:
        return self.win_rate >= CLEAR_WIN_RATE

    @property
    def is_clear_loss(self) -> bool:
        return self.loss_rate >= CLEAR_WIN_RATE

    @property
    def relative_error_increase(self) -> float:
        """The challenger's extra error, as a fraction of the champion's error."""
        if METRICS[self.metric].greater_is_better:
            champion_error = 1 - self.champion_score
        else:
            champion_error = self.champion_score
        return convert_to_loss(self.metric, self.difference.value) / max(champion_error, 1e-12)


def make_holdout_comparison_set(dataset: SplitDataset) -> ComparisonSet:
    """Return the holdout of `dataset` as a comparison set."""
    return ComparisonSet(
        holdout=dataset.holdout,
        target=dataset.schema.target,
        target_values=dataset.train.target,
        group_column=dataset.row_index.identity.group,
    )


def make_table_comparison_set(
    table: Table, target: Target, target_values: np.ndarray, unseen_mask: np.ndarray
) -> ComparisonSet:
    """Return the rows of `table` that `unseen_mask` to the challenger as a comparison set."""
    holdout = HoldoutTable(table, np.arange(len(table)), unseen_mask, requires_new_entities=False)
    return ComparisonSet(holdout, target, target_values)


def pair_predictions(
    comparison_set: ComparisonSet,
    challenger: Predictions,
    champion: PredictiveModel,
    champion_rows: RowHashIndex,
    min_row_count: int = MIN_COMPARISON_ROWS,
) -> PairedPredictions:
    """Score the rows of `comparison_set` that are not in `champion_rows` with `champion`.

    `challenger` holds the challenger's predictions for every row of the set. Raise
    `IncomparableModelsError` if fewer than `min_row_count` rows are new to both models.
    """
    check_comparable(comparison_set, champion)
    holdout = comparison_set.holdout
    try:
        row_splits, entity_splits = match_rows(champion_rows, champion.schema, holdout.table)
        champion_splits = entity_splits if holdout.requires_new_entities else row_splits
        is_new = (champion_splits != TRAIN) & ~_find_learned_groups(comparison_set, champion)
        indices = np.flatnonzero(holdout.unseen_mask & is_new[holdout.indices])
        _, features, outputs = champion.score_table(holdout.table.take(holdout.indices[indices]))
    except InputError as error:
        raise make_unreadable_rows_error(error) from error
    challenger = challenger.take(indices)
    champion_predictions = challenger._replace(
        rows=replace(challenger.rows, features=features),
        outputs=outputs,
        threshold=champion.threshold,
    )
    paired = PairedPredictions(challenger, champion_predictions)
    if len(indices) and champion.schema.target.labels:
        paired = align_labels(paired, comparison_set.target, champion.schema.target)
    if len(paired.champion.rows) < min_row_count:
        raise TooFewRowsError(len(paired.champion.rows))
    return paired


def make_unreadable_rows_error(error: InputError) -> IncomparableModelsError:
    """Wrap the `error` that the champion raised when it read the comparison rows."""
    detail = " ".join(line.strip() for line in str(error).splitlines()[:2])
    return IncomparableModelsError(f"that version cannot read the new rows ({detail})")


def compare_predictions(paired: PairedPredictions, metric: str) -> PairedComparison:
    """Compare by `metric`, or by the nearest metric that can tell these two models apart."""
    metrics = [_choose_comparison_metric(paired, metric)]
    if paired.challenger.costs:
        metrics.append("cost")
    return select_decisive_comparison(paired, bootstrap_differences(paired, metrics), metric)


def select_decisive_comparison(
    paired: PairedPredictions, comparisons: Mapping[str, PairedComparison], metric: str
) -> PairedComparison:
    """Return the one of the `comparisons` of `paired` that decides a comparison by `metric`."""
    comparison = _get_defined_comparison(comparisons, _choose_comparison_metric(paired, metric))
    # The metric separates close models on fewer rows, but it never excuses a higher cost.
    if "cost" in comparisons and comparisons["cost"].is_clear_loss:
        return comparisons["cost"]
    return comparison


def bootstrap_difference(paired: PairedPredictions, metric: str) -> PairedComparison:
    """Evaluate `metric` for both sides of `paired` on the same bootstrap resamples."""
    return _get_defined_comparison(bootstrap_differences(paired, [metric]), metric)


def _get_defined_comparison(
    comparisons: Mapping[str, PairedComparison], metric: str
) -> PairedComparison:
    if metric not in comparisons:
        raise IncomparableModelsError(
            f"{metric} is undefined on the rows that neither model trained on"
        )
    return comparisons[metric]


def bootstrap_differences(
    paired: PairedPredictions, metrics: Sequence[str]
) -> dict[str, PairedComparison]:
    """Compare by each of `metrics` that is defined for `paired`, on one set of resamples."""
    challenger_scores = compute_metrics(paired.challenger, metrics)
    champion_scores = compute_metrics(paired.champion, metrics)
    blocks: dict[str, list[np.ndarray]] = {
        metric: [] for metric in challenger_scores if metric in champion_scores
    }
    for weights in generate_bootstrap_weights(paired.champion.rows):
        challenger_block = compute_weighted_metrics(paired.challenger, weights, metrics)
        champion_block = compute_weighted_metrics(paired.champion, weights, metrics)
        for metric, metric_blocks in blocks.items():
            metric_blocks.append(challenger_block[metric] - champion_block[metric])
    comparisons = {}
    for metric, metric_blocks in blocks.items():
        differences = np.concatenate(metric_blocks)
        differences = differences[np.isfinite(differences)]
        error_increases = convert_to_loss(metric, 1.0) * differences
        low, high = np.quantile(differences, INTERVAL_QUANTILES).tolist()
        difference = challenger_scores[metric] - champion_scores[metric]
        comparisons[metric] = PairedComparison(
            predictions=paired,
            metric=metric,
            challenger_score=challenger_scores[metric],
            champion_score=champion_scores[metric],
            difference=MetricEstimate(difference, low, high),
            win_rate=float(np.mean(error_increases < 0)),
            loss_rate=float(np.mean(error_increases > 0)),
        )
    return comparisons


def _choose_comparison_metric(paired: PairedPredictions, metric: str) -> str:
    """Return `metric`, or a metric of labels where a metric of probabilities does not apply.

    A metric of probabilities ignores the threshold, and needs probabilities from both models.
    """
    challenger, champion = paired
    if not METRICS[metric].requires_probabilities:
        return metric
    lacks_probabilities = challenger.are_labels or champion.are_labels
    thresholds_differ = abs(challenger.threshold - champion.threshold) > 1e-9
    if challenger.costs and (lacks_probabilities or thresholds_differ):
        return "cost"
    return "balanced_accuracy" if lacks_probabilities else metric


def _find_learned_groups(comparison_set: ComparisonSet, champion: PredictiveModel) -> np.ndarray:
    """Mask the rows of holdout groups that `champion` learned as levels of a category."""
    table = comparison_set.holdout.table
    group_column = comparison_set.group_column
    if group_column and comparison_set.holdout.requires_new_entities:
        group_key = make_lookup_key(group_column)
        for column in champion.schema.features:
            if column.kind == "category" and make_lookup_key(column.name) == group_key:
                return parse_feature_matrix([column], table)[:, 0] < len(column.levels)
    return np.zeros(len(table), bool)


def align_labels(
    paired: PairedPredictions, challenger_target: Target, champion_target: Target
) -> PairedPredictions:
    """Give both outputs in `paired` the same class order.

    The labels of `challenger_target` come first, and then those that only `champion_target` has.
    """
    challenger, champion = paired
    challenger_label_count = len(challenger_target.labels)
    label_indices = encode_labels(challenger_target, pa.array(champion_target.labels))
    is_extra = ~(label_indices >= 0)
    extra_indices = challenger_label_count + np.cumsum(is_extra) - 1
    label_indices = np.where(is_extra, extra_indices, label_indices).astype(int)
    is_unknown = ~np.isin(challenger.target, label_indices)
    if is_unknown.mean() > 0.5:
        raise IncomparableModelsError(
            f"that version has other labels ({quote_names(champion_target.labels)})"
        )
    label_count = challenger_label_count + int(is_extra.sum())
    if label_count == 2 == len(set(label_indices)) == len(champion_target.labels):
        if label_indices[1] == 0:  # The champion has the other positive label.
            champion = champion._replace(
                outputs=1 - champion.outputs, threshold=1 - champion.threshold
            )
        return PairedPredictions(challenger, champion)
    # A probability of 0 has an unbounded log loss, so one row of a rare new label would decide.
    if is_unknown.mean() <= MAX_UNKNOWN_LABEL_FRACTION:
        row_mask = ~is_unknown
    else:
        row_mask = np.ones(len(is_unknown), bool)

    def reorder_outputs(predictions: Predictions, indices: np.ndarray) -> Predictions:
        probabilities = expand_class_probabilities(predictions.outputs[row_mask])
        outputs = probabilities @ np.eye(label_count)[indices]
        return Predictions("multiclass", predictions.rows.take(row_mask), outputs)

    return PairedPredictions(
        reorder_outputs(challenger, np.arange(challenger_label_count)),
        reorder_outputs(champion, label_indices),
    )


def check_comparable(comparison_set: ComparisonSet, champion: PredictiveModel) -> None:
    """Raise `IncomparableModelsError` if `champion` has another target or lacks its columns."""
    champion_target = champion.schema.target
    target = comparison_set.target
    if make_lookup_key(champion_target.name) != make_lookup_key(target.name):
        raise IncomparableModelsError(
            f"that version predicts another target, {champion_target.name!r}. For a model of its "
            "own, give this one another --name"
        )
    if bool(champion_target.labels) != bool(target.labels):
        raise IncomparableModelsError(f"that version has another task ({champion_target.task})")
    if target.task == "regression" and isinstance(champion, TrainedModel):
        _check_target_units(comparison_set.target_values, champion)
    headers = comparison_set.holdout.table.find_columns(champion.schema.names)
    missing_columns = [name for name in champion.schema.names if name not in headers]
    if missing_columns:
        raise IncomparableModelsError(
            f"that version needs columns that are gone: {quote_names(missing_columns)}"
        )


def _check_target_units(values: np.ndarray, champion: TrainedModel) -> None:
    """Raise if the target `values` are rescaled or shifted from those that `champion` learned."""
    center = champion.encoder.target_center.mean()
    scale = champion.encoder.target_scale.mean()
    # One more large value can multiply the standard deviation, but hardly moves the mean.
    ratios = (values.std() / scale, abs(values.mean() / (center or scale)))
    is_rescaled = min(max(ratio, 1 / (ratio or 1)) for ratio in ratios) > MAX_TARGET_SCALE_RATIO
    is_shifted = abs(values.mean() - center) / scale > MAX_TARGET_SCALE_RATIO
    if is_rescaled or (is_shifted and not champion.encoder.trend):
        raise IncomparableModelsError(
            f"the target seems to be in other units (its mean went from {center:.4g} to "
            f"{values.mean():.4g})"
        )

"""Compare the stored predictions of several variants with those of the first, the baseline.

Each variant takes the challenger's part in the gate's paired bootstrap, and the baseline the
champion's, so the figures on the same rows are the gate's.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial

import numpy as np

from ann_exp.evaluation.comparison import (
    MIN_COMPARISON_ROWS,
    PairedComparison,
    PairedPredictions,
    align_labels,
    bootstrap_differences,
    select_decisive_comparison,
)
from ann_exp.evaluation.holdout_predictions import HoldoutPredictions
from ann_exp.evaluation.metric_definitions import list_metric_names
from ann_exp.evaluation.metrics import Predictions
from ann_exp.evaluation.shared_rows import (
    RowMatching,
    SharedRows,
    find_label_indices,
    find_shared_rows,
)
from ann_exp.runtime.parsing.cells import make_lookup_key


class Outcome(StrEnum):
    """How a variant compares with the baseline, or why it does not. The values are public."""

    BASELINE = "baseline"
    BETTER = "better"
    WORSE = "worse"
    INDISTINGUISHABLE = "indistinguishable"
    NO_PREDICTIONS = "no_predictions"
    NO_BASELINE_PREDICTIONS = "no_baseline_predictions"
    OTHER_TARGET = "other_target"
    OTHER_TASK = "other_task"
    OTHER_LABELS = "other_labels"
    OTHER_WEIGHTS = "other_weights"
    OTHER_COLUMNS = "other_columns"
    NO_SHARED_ROWS = "no_shared_rows"
    TOO_FEW_ROWS = "too_few_rows"
    TOO_FEW_JOINT_ROWS = "too_few_joint_rows"  # It shares enough rows with the baseline alone.


@dataclass(frozen=True, kw_only=True)
class VariantEvidence:
    """What was measured for one variant. Only `outcome` is set if it could not be compared."""

    outcome: Outcome
    shared_rows: SharedRows | None = None
    predictions: Predictions | None = None  # For the shared rows, with the baseline's labels.
    comparisons: dict[str, PairedComparison] = field(default_factory=dict)  # By metric.
    decisive_comparison: PairedComparison | None = None


@dataclass(frozen=True)
class VariantComparison:
    """The evidence about each variant, of which the first is the baseline."""

    variants: list[VariantEvidence]
    costs_differ: bool = False  # If true, the cost is not compared.


def compare_variants(
    stored: Sequence[HoldoutPredictions | None], metric: str | None
) -> VariantComparison:
    """Compare each of `stored` with the first, on the rows that are new to all comparable ones.

    `metric` decides the outcomes. If it is None or undefined, the task's loss does.
    """
    baseline = stored[0]
    if baseline is None:
        outcomes = [
            Outcome.NO_BASELINE_PREDICTIONS if item else Outcome.NO_PREDICTIONS for item in stored
        ]
        return VariantComparison([VariantEvidence(outcome=outcome) for outcome in outcomes])
    evidence = {0: VariantEvidence(outcome=Outcome.BASELINE)}
    comparable = {}
    for index, variant in enumerate(stored[1:], 1):
        if variant is None:
            evidence[index] = VariantEvidence(outcome=Outcome.NO_PREDICTIONS)
        elif obstacle := _find_obstacle(variant, baseline):
            evidence[index] = obstacle
        else:
            comparable[index] = variant

    shared_rows = find_shared_rows([baseline, *comparable.values()])
    costs = {_align_costs(item, baseline) for item in (baseline, *comparable.values())} - {()}
    if len(shared_rows) < MIN_COMPARISON_ROWS:
        obstacle = VariantEvidence(outcome=Outcome.TOO_FEW_JOINT_ROWS, shared_rows=shared_rows)
        evidence |= dict.fromkeys(comparable, obstacle)
    elif comparable:
        baseline_predictions = baseline.to_predictions().take(shared_rows.indices[0])
        baseline_predictions = baseline_predictions._replace(
            costs=next(iter(costs)) if len(costs) == 1 else ()
        )
        evidence[0] = replace(
            evidence[0], shared_rows=shared_rows, predictions=baseline_predictions
        )
        pairs = [
            _pair_with_baseline(variant, indices, baseline, baseline_predictions)
            for variant, indices in zip(comparable.values(), shared_rows.indices[1:], strict=True)
        ]
        measure_pair = partial(_measure_differences, shared_rows=shared_rows, metric=metric)
        with ThreadPoolExecutor(os.process_cpu_count()) as executor:  # NumPy releases the GIL.
            evidence |= zip(comparable, executor.map(measure_pair, pairs), strict=True)
    return VariantComparison([evidence[index] for index in range(len(stored))], len(costs) > 1)


def _find_obstacle(
    variant: HoldoutPredictions, baseline: HoldoutPredictions
) -> VariantEvidence | None:
    """Return why `variant` cannot be compared with `baseline`, or None if it can."""
    if make_lookup_key(variant.target.name) != make_lookup_key(baseline.target.name):
        return VariantEvidence(outcome=Outcome.OTHER_TARGET)
    if variant.target.task != baseline.target.task:
        return VariantEvidence(outcome=Outcome.OTHER_TASK)
    if variant.target.labels:
        label_indices = find_label_indices(variant.target, baseline.target)
        if len(np.unique(label_indices[label_indices >= 0])) < 2:
            return VariantEvidence(outcome=Outcome.OTHER_LABELS)
    if _get_weight_key(variant) != _get_weight_key(baseline):
        return VariantEvidence(outcome=Outcome.OTHER_WEIGHTS)
    shared_rows = find_shared_rows([baseline, variant])
    if shared_rows.matching is RowMatching.IMPOSSIBLE:
        return VariantEvidence(outcome=Outcome.OTHER_COLUMNS)
    if len(shared_rows) >= MIN_COMPARISON_ROWS:
        return None
    outcome = Outcome.TOO_FEW_ROWS if len(shared_rows) else Outcome.NO_SHARED_ROWS
    return VariantEvidence(outcome=outcome, shared_rows=shared_rows)


def _get_weight_key(predictions: HoldoutPredictions) -> str | None:
    weight_column = predictions.schema.weight
    return make_lookup_key(weight_column.name) if weight_column else None


def _align_costs(variant: HoldoutPredictions, baseline: HoldoutPredictions) -> tuple[float, ...]:
    """Return the costs of `variant`, swapped if `baseline` has the other positive label."""
    costs = tuple(variant.schema.costs)
    if costs and find_label_indices(variant.target, baseline.target)[1] == 0:
        return costs[::-1]
    return costs


def _pair_with_baseline(
    variant: HoldoutPredictions,
    indices: np.ndarray,
    baseline: HoldoutPredictions,
    baseline_predictions: Predictions,
) -> PairedPredictions:
    """Pair the rows of `variant` at `indices` with `baseline_predictions`, in the latter's labels.

    The bootstrap resamples the groups of `variant`, as the gate does those of a challenger.
    """
    rows = replace(baseline_predictions.rows, group=variant.groups[indices])
    baseline_predictions = baseline_predictions._replace(rows=rows)
    variant_predictions = baseline_predictions._replace(
        outputs=variant.outputs[indices], threshold=variant.threshold
    )
    if baseline.target.labels:
        # The result has the labels of the first of the pair.
        baseline_predictions, variant_predictions = align_labels(
            PairedPredictions(baseline_predictions, variant_predictions),
            baseline.target,
            variant.target,
        )
    return PairedPredictions(variant_predictions, baseline_predictions)


def _measure_differences(
    paired: PairedPredictions, shared_rows: SharedRows, metric: str | None
) -> VariantEvidence:
    """Compare `paired` by every metric that applies to both, and judge it by `metric`."""
    baseline_metrics = paired.champion.metric_names
    comparisons = bootstrap_differences(
        paired, [name for name in paired.challenger.metric_names if name in baseline_metrics]
    )
    if metric is None or metric not in comparisons:
        metric = list_metric_names(paired.champion.task)[0]
    decisive_comparison = select_decisive_comparison(paired, comparisons, metric)
    outcome = Outcome.INDISTINGUISHABLE
    if decisive_comparison.is_clear_win:
        outcome = Outcome.BETTER
    elif decisive_comparison.is_clear_loss:
        outcome = Outcome.WORSE
    return VariantEvidence(
        outcome=outcome,
        shared_rows=shared_rows,
        predictions=paired.challenger,
        comparisons=comparisons,
        decisive_comparison=decisive_comparison,
    )

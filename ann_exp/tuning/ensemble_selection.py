"""Greedy ensemble selection with replacement (Caruana et al. 2004) on out-of-fold predictions."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ann_exp.evaluation.metric_definitions import list_metric_names
from ann_exp.evaluation.metrics import Predictions, compute_metrics
from ann_exp.runtime.losses import get_default_loss

ROUND_COUNT = 20
MAX_ROW_COUNT = 100_000
# Scoring time is proportional to the number of weights of all members and folds.
MAX_ENSEMBLE_PARAMETER_COUNT = 3_000_000
# After this many members, a new one must lower the loss by `MIN_RELATIVE_GAIN` to repay its cost.
MAX_UNPENALIZED_MEMBER_COUNT = 2
MIN_RELATIVE_GAIN = 0.001


def select_ensemble_weights(
    members: Sequence[Predictions], parameter_counts: Sequence[int]
) -> dict[int, float]:
    """Return the ensemble weight of each selected one of `members`, by its index.

    Each round adds the member that most lowers the loss on a new Poisson bootstrap sample, so that
    on a small table a few rows do not decide all rounds. The `parameter_counts` of the selected
    members stay within `MAX_ENSEMBLE_PARAMETER_COUNT`, unless the first alone exceeds it.
    """
    subsample = np.s_[:: 1 + len(members[0].rows) // MAX_ROW_COUNT]
    rows = members[0].rows.take(subsample)
    member_outputs = [member.outputs[subsample] for member in members]
    loss = get_default_loss(members[0].task)

    def compute_loss(outputs: np.ndarray, row_weights: np.ndarray) -> float:
        return float(row_weights @ loss.compute_row_losses(outputs, rows.target))

    selection_counts: Counter[int] = Counter()
    output_sum = np.zeros(member_outputs[0].shape)
    bootstrap_counts = np.random.default_rng(0).poisson(1.0, (ROUND_COUNT, len(rows)))
    for ensemble_size, row_weights in enumerate(bootstrap_counts * rows.weight, 1):
        used_parameter_count = sum(parameter_counts[index] for index in selection_counts)
        losses = {}
        for index, outputs in enumerate(member_outputs):
            is_new = index not in selection_counts
            parameter_count = used_parameter_count + parameter_counts[index]
            if is_new and selection_counts and parameter_count > MAX_ENSEMBLE_PARAMETER_COUNT:
                continue
            losses[index] = compute_loss((output_sum + outputs) / ensemble_size, row_weights)
            if is_new and len(selection_counts) >= MAX_UNPENALIZED_MEMBER_COUNT:
                losses[index] *= 1 + MIN_RELATIVE_GAIN
        best_index = min(losses, key=losses.__getitem__)
        selection_counts[best_index] += 1
        output_sum += member_outputs[best_index]

    single_losses = [compute_loss(outputs, rows.weight) for outputs in member_outputs]
    if min(single_losses) < compute_loss(output_sum / ROUND_COUNT, rows.weight):
        return {int(np.argmin(single_losses)): 1.0}
    return {index: selection_counts[index] / ROUND_COUNT for index in sorted(selection_counts)}


def average_outputs(outputs: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    """Return the average of the members' `outputs`, with `weights` that sum to 1."""
    terms = [output * weight for output, weight in zip(outputs, weights, strict=True)]
    return np.asarray(np.sum(terms, axis=0))


def compute_ensemble_error(members: Sequence[Predictions]) -> float:
    """Return the log loss or RMSE of the ensemble of `members`, selected with no size limit."""
    weights = select_ensemble_weights(members, [0] * len(members))
    outputs = average_outputs([members[index].outputs for index in weights], [*weights.values()])
    metric = list_metric_names(members[0].task)[0]
    return compute_metrics(members[0]._replace(outputs=outputs), [metric])[metric]

"""Select a network's output head and training loss at run time, within one compiled program.

The `head` hyperparameter names one of the task's losses. So that it does not cause a recompilation,
the output layer is padded to the widest head, and the gradients of all the task's losses are
summed under masks that are inputs of the program.
"""

from typing import Any, NamedTuple

import numpy as np

from ann_exp.datatypes.folds import CrossValidationData
from ann_exp.datatypes.trials import ArchitectureConfig
from ann_exp.runtime.arrays import Task, Tensor
from ann_exp.runtime.links import LOG_LINK
from ann_exp.runtime.losses import TargetStatistics, get_head_loss, list_losses


class HeadTensors(NamedTuple):
    """The inputs of the compiled program that select and parameterize the loss."""

    statistics: TargetStatistics
    # For each of the task's losses, [padded outputs]: 1 for an output that trains on it, else 0.
    loss_masks: list[Tensor]


def count_head_outputs(folds: CrossValidationData, architecture: ArchitectureConfig) -> int:
    loss = get_head_loss(folds.task, architecture.head)
    return loss.count_outputs(folds.output_count, folds.encoder)


def count_padded_outputs(folds: CrossValidationData, architecture: ArchitectureConfig) -> int:
    if architecture.plain:
        return count_head_outputs(folds, architecture)
    losses = list_losses(folds.task)
    return max(loss.count_outputs(folds.output_count, folds.encoder) for loss in losses)


def make_head_tensors(folds: CrossValidationData, architecture: ArchitectureConfig) -> HeadTensors:
    encoder = folds.encoder
    head_loss = get_head_loss(folds.task, architecture.head)
    loss_masks = []
    for loss in list_losses(folds.task):
        mask = np.zeros(count_padded_outputs(folds, architecture), np.float32)
        if loss is head_loss:
            mask[: count_head_outputs(folds, architecture)] = 1
        loss_masks.append(mask)
    # With other links the mean may be 0, and a mask would not cancel the infinite ratio.
    coefficient_of_variation = np.zeros(encoder.target_scale.shape, np.float32)
    if head_loss.link == LOG_LINK:
        coefficient_of_variation[:] = encoder.target_scale / encoder.target_center
    return HeadTensors(TargetStatistics(encoder.target_edges, coefficient_of_variation), loss_masks)


def compute_head_gradient(
    xp: Any, task: Task, head: HeadTensors, *, raw_outputs: Tensor, target: Tensor
) -> Tensor:
    """Return the derivative of the loss that `head` selects, with respect to `raw_outputs`."""
    losses = list_losses(task)
    if len(losses) == 1:
        return losses[0].compute_gradient(xp, raw_outputs, target, head.statistics)
    first_gradient, *other_gradients = (
        loss.compute_gradient(xp, raw_outputs, target, head.statistics) * mask
        for loss, mask in zip(losses, head.loss_masks, strict=True)
        if raw_outputs.shape[-1] >= loss.min_output_count
    )
    return sum(other_gradients, start=first_gradient)

"""Ensemble prediction: the weighted average of members, each bagged over the folds.

The code is generic over an array module `xp`, so that NumPy inference and the Keras export share
it. Each fold has its own preprocessing and weights.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .arrays import Task, Tensor
from .encoder import FeatureEncoder
from .ensemble_member import EnsembleMember
from .feature_transformers import TransformContext, compute_estimator_inputs
from .links import decode_outputs

# Takes a member and its inputs, and returns its raw outputs.
type MemberRunner = Callable[[EnsembleMember, Tensor], Tensor]


def _predict_raw(member: EnsembleMember, inputs: np.ndarray) -> np.ndarray:
    return member.predict_raw(inputs)


def predict_ensemble(
    context: TransformContext,
    task: Task,
    members: Sequence[EnsembleMember],
    features: Tensor,
    run_member: MemberRunner = _predict_raw,
) -> Tensor:
    """Return the average over folds and `members` for `features`, as [rows, outputs]."""
    predictions = _iterate_member_predictions(context, task, members, features, run_member)
    fold_means = (context.xp.mean(by_fold, axis=0) for by_fold in predictions)
    return _sum_weighted(members, fold_means)


def predict_by_fold(
    task: Task, encoder: FeatureEncoder, members: Sequence[EnsembleMember], features: np.ndarray
) -> np.ndarray:
    """Return each fold's average over `members` for `features`, as [folds, rows, outputs]."""
    context = TransformContext(np, encoder)
    predictions = _iterate_member_predictions(context, task, members, features, _predict_raw)
    return np.asarray(_sum_weighted(members, predictions))


def predict_in_batches(
    task: Task, encoder: FeatureEncoder, members: Sequence[EnsembleMember], features: np.ndarray
) -> np.ndarray:
    """Run `predict_ensemble` with NumPy, on batches of `features` that fit the CPU cache."""
    context = TransformContext(np, encoder)
    output_count = members[0].output_count if task == "multiclass" else 1
    outputs = np.empty((len(features), output_count))
    batch_size = min(member.batch_size for member in members)
    for start in range(0, len(features), batch_size):
        batch = slice(start, start + batch_size)
        outputs[batch] = predict_ensemble(context, task, members, features[batch])
    return outputs if task == "regression" else np.clip(outputs, 0, 1)


def _iterate_member_predictions(
    context: TransformContext,
    task: Task,
    members: Sequence[EnsembleMember],
    features: Tensor,
    run_member: MemberRunner,
) -> Iterator[Tensor]:
    """Yield each member's values or probabilities, as [folds, rows, outputs]."""
    soft_clip_limits = [member.soft_clip_limit for member in members]
    inputs = compute_estimator_inputs(context, features, soft_clip_limits)
    for member in members:
        raw_outputs = run_member(member, inputs[member.soft_clip_limit])
        yield decode_outputs(context.xp, task, context.encoder, raw_outputs, member.link, features)


def _sum_weighted(members: Sequence[EnsembleMember], predictions: Iterator[Tensor]) -> Tensor:
    total = None
    for member, member_predictions in zip(members, predictions, strict=True):
        weighted = member_predictions * member.weight
        total = weighted if total is None else total + weighted
    return total

"""The training loop of one trial, with weight averaging, early stopping and pruning.

It trains one MLP on each fold. Unless the deadline stops it, the result is a pure function of the
trial's configuration and the folds.
"""

import math
import time
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ann_exp.datatypes.trials import (
    ArchitectureConfig,
    FitResult,
    TrialConfig,
    TrialResult,
    TrialState,
)
from ann_exp.runtime.links import DEFAULT_LINK, decode_outputs
from ann_exp.runtime.losses import ClassificationLoss, Loss, get_head_loss
from ann_exp.runtime.mlp import DenseLayer, MlpMember
from ann_exp.training.mlp.epoch_metrics import compute_epoch_metrics
from ann_exp.training.mlp.epochs import initialize_parameters, iterate_epochs, plan_epochs
from ann_exp.training.mlp.heads import count_head_outputs
from ann_exp.training.mlp.parameters import MlpParameters, make_dense_layers
from ann_exp.training.mlp.prepared_folds import PreparedFolds
from ann_exp.training.mlp.temperature_scaling import fit_inverse_temperature

ENSEMBLE_ONLY_NOTE = "Not stopped early, even if it overfits: such errors cancel in an ensemble."
STATUS_NOTES: dict[TrialState, str] = {
    "failed": "The loss stopped being a finite number.",
    "pruned": "The validation loss exceeded the pruning threshold that earlier trials set.",
    "stopped": "Stopped by the timeout.",
}


class EpochResult(NamedTuple):
    """The networks after one epoch, with their validation outputs and their metrics."""

    member: MlpMember
    validation_outputs: np.ndarray  # [folds, padded rows, outputs]: logits or standardized values.
    metrics: dict[str, float]


@np.errstate(all="ignore")  # A trial that diverges is reported as failed.
def fit_mlp(
    prepared: PreparedFolds,
    config: TrialConfig,
    deadline: float = math.inf,
    grace_seconds: float = 0,
) -> TrialResult:
    """Train until the last epoch, early stopping, pruning or the wall-clock `deadline`.

    Whatever the deadline, the trial gets `grace_seconds` after its first epoch, which includes
    compilation. With early stopping, the result holds the networks of the best epoch.
    """
    start_time = time.perf_counter()
    stopping = config.stopping
    pruning_thresholds = dict(stopping.pruning_thresholds)
    uses_early_stopping = _uses_early_stopping(prepared, config)
    history: list[dict[str, float]] = []
    best_loss = math.inf
    best_epoch = 0
    status: TrialState = "complete"
    for epoch, result in enumerate(_iterate_validated_epochs(prepared, config), 1):
        history.append(result.metrics)
        if not all(map(math.isfinite, result.metrics.values())):
            status = "failed"
            break
        validation_loss = result.metrics.get("val_loss", 0.0)
        if not uses_early_stopping or validation_loss < best_loss - stopping.min_delta:
            best_loss = validation_loss
            best_epoch = epoch
            best_result = result
        if epoch - best_epoch == stopping.patience or epoch == config.training.epochs:
            break
        if best_loss > pruning_thresholds.get(epoch, math.inf):
            status = "pruned"
            break
        if epoch == 1 and grace_seconds:
            deadline = max(deadline, time.time() + grace_seconds)
        if time.time() > deadline:
            status = "stopped"
            break
    default_note = ENSEMBLE_ONLY_NOTE if stopping.is_ensemble_only else ""
    return TrialResult(
        config=config,
        status=status,
        history={name: np.array([metrics[name] for metrics in history]) for name in history[0]},
        seconds=time.perf_counter() - start_time,
        best_epoch=best_epoch,
        fit_result=None if status == "failed" else _make_fit_result(prepared, best_result),
        note=STATUS_NOTES.get(status, default_note),
    )


def _uses_early_stopping(prepared: PreparedFolds, config: TrialConfig) -> bool:
    return config.stopping.patience is not None and bool(prepared.validation_mask.any())


def _iterate_validated_epochs(
    prepared: PreparedFolds, config: TrialConfig
) -> Iterator[EpochResult]:
    """Train, and after each epoch yield the averaged, calibrated and validated networks."""
    folds = prepared.folds
    architecture = config.architecture
    head_loss = get_head_loss(folds.task, architecture.head)
    mask = prepared.validation_mask
    target = np.take_along_axis(prepared.target, prepared.padded_validation_indices, 1)[mask]
    weights = prepared.get_sample_weights(folds.validation_indices)
    uses_temperature_scaling = (
        isinstance(head_loss, ClassificationLoss)
        and not architecture.plain
        and _uses_early_stopping(prepared, config)
    )
    inverse_temperature = 1.0
    rng = np.random.default_rng(config.seed)
    averaged = initialize_parameters(prepared, architecture, rng)
    epochs = iterate_epochs(prepared, config, averaged, plan_epochs(folds, config, rng))
    decay = config.training.weight_average_decay
    for epoch, (parameters, metrics) in enumerate(epochs, 1):
        if epoch > 1 and decay:
            averaged = _update_moving_average(averaged, parameters, decay)
        else:
            averaged = parameters
        member = MlpMember(_remove_padding(prepared, architecture, averaged), link=head_loss.link)
        outputs = _predict_validation_rows(prepared, member, head_loss)
        if uses_temperature_scaling:
            inverse_temperature = fit_inverse_temperature(
                outputs[mask], target, initial=inverse_temperature, weights=weights
            )
            outputs *= inverse_temperature
            member = member.scale_outputs(inverse_temperature)
        if len(target):
            validation_metrics = compute_epoch_metrics(folds.loss, outputs[mask], target, weights)
            metrics |= {f"val_{name}": value for name, value in validation_metrics.items()}
        yield EpochResult(member, outputs, metrics)


def _update_moving_average(
    averaged: MlpParameters, parameters: MlpParameters, decay: float
) -> MlpParameters:
    """Return the exponential moving average of the weights (Polyak averaging)."""
    updated: MlpParameters = tf.nest.map_structure(
        lambda old, new: new + decay * (old - new), averaged, parameters
    )
    return updated


def _remove_padding(
    prepared: PreparedFolds, architecture: ArchitectureConfig, parameters: MlpParameters
) -> tuple[DenseLayer, ...]:
    """Return the layers at their true widths, with the input scale and the bin gain folded in."""
    sizes = [None, *architecture.widths, count_head_outputs(prepared.folds, architecture)]
    padded_layers = make_dense_layers(parameters)
    layers = tuple(
        DenseLayer(layer.kernel[:, :fan_in, :fan_out].copy(), layer.bias[:, :, :fan_out].copy())
        for layer, (fan_in, fan_out) in zip(padded_layers, pairwise(sizes), strict=True)
    )
    layers[0].kernel[:, prepared.inputs.shape[-1] :] *= architecture.bin_gain
    return layers


def _predict_validation_rows(
    prepared: PreparedFolds, member: MlpMember, head_loss: Loss
) -> np.ndarray:
    """Return logits or standardized values for each fold's padded validation rows."""
    folds = prepared.folds
    outputs = np.empty((*prepared.validation_mask.shape, folds.output_count), np.float32)
    batch_size = member.batch_size
    for start in range(0, outputs.shape[1], batch_size):
        batch = slice(start, start + batch_size)
        raw_outputs = member.predict_raw(prepared.get_validation_inputs(batch))
        outputs[:, batch] = head_loss.convert_for_monitoring(folds.encoder, raw_outputs)
    return outputs


def _make_fit_result(prepared: PreparedFolds, result: EpochResult) -> FitResult:
    """Decode the validation outputs of `result` to out-of-fold predictions."""
    folds = prepared.folds
    features = None
    if folds.encoder.trend:
        features = folds.rows.features[prepared.padded_validation_indices]
    # A regression head's link has already been inverted, so the default link is the right one.
    predictions = decode_outputs(
        np, folds.task, folds.encoder, result.validation_outputs, DEFAULT_LINK, features
    )
    return FitResult(result.member, predictions[prepared.validation_mask])

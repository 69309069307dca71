"""The tasks that run on a worker: fitting a trial, and exporting a model to Keras.

Importing this module does not load TensorFlow. Calling one of its functions does.
"""

import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ann_exp.datatypes.folds import CrossValidationData
from ann_exp.datatypes.trials import TrialConfig, TrialResult
from ann_exp.runtime.arrays import Task
from ann_exp.runtime.encoder import FeatureEncoder
from ann_exp.runtime.ensemble_member import EnsembleMember
from ann_exp.training.mlp.devices import acquire_device, start_tensorflow

if TYPE_CHECKING:
    from ann_exp.training.mlp.prepared_folds import PreparedFolds

_setup_lock = threading.Lock()
_cached_folds: PreparedFolds | None = None  # The latest folds, which all trials share.


def preload_tensorflow() -> None:
    """Load TensorFlow early, while the caller is still reading its table."""
    with _setup_lock:
        start_tensorflow()


def fit_trial(
    folds: CrossValidationData, config: TrialConfig, deadline: float, grace_seconds: float
) -> TrialResult | None:
    """Train `config` on `folds`. Return None if `deadline` has passed and `grace_seconds` is 0."""
    global _cached_folds
    if time.time() > deadline and not grace_seconds:
        return None
    with _setup_lock:
        start_tensorflow()
        from ann_exp.training.mlp.prepared_folds import prepare_folds
        from ann_exp.training.mlp.trainer import fit_mlp

        if _cached_folds is None or _cached_folds.folds is not folds:
            _cached_folds = prepare_folds(folds)
        prepared = _cached_folds
    with acquire_device():
        return fit_mlp(prepared, config, deadline, grace_seconds)


def export_keras_model(
    task: Task,
    encoder: FeatureEncoder,
    members: Sequence[EnsembleMember],
    sentinels: np.ndarray,
    origins: np.ndarray,
) -> tuple[bytes, str]:
    """Return the `.keras` file of `build_keras_model`, and the version of Keras that wrote it."""
    with _setup_lock:
        start_tensorflow()
        from ann_exp.exporting.keras_model import (
            KERAS_VERSION,
            build_keras_model,
            serialize_keras_model,
        )

        model = build_keras_model(task, encoder, members, sentinels, origins)
        return serialize_keras_model(model), KERAS_VERSION


def predict_with_keras_file(content: bytes, inputs: np.ndarray) -> np.ndarray:
    """Load the `.keras` file `content`, and return its outputs for the matrix `inputs`."""
    with _setup_lock:
        start_tensorflow()
        from ann_exp.exporting.keras_model import deserialize_keras_model

        return np.asarray(deserialize_keras_model(content).predict(inputs, verbose=0))

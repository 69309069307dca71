"""The configuration and the result of one trial of a hyperparameter search."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ann_exp.datatypes.hyperparameters import HYPERPARAMETERS, Hyperparameter
from ann_exp.runtime.ensemble_member import EnsembleMember

# A trial is "stopped" by the timeout, "pruned" for a poor validation loss, and "failed" if its
# loss is not finite.
type TrialState = Literal["complete", "stopped", "pruned", "failed"]
type Params = dict[str, int | float | str]


@dataclass(frozen=True)
class FitResult:
    """An estimator fitted on every fold, and its out-of-fold predictions."""

    member: EnsembleMember
    predictions: np.ndarray  # for the rows in `CrossValidationData.validation_indices`


@dataclass(frozen=True)
class ArchitectureConfig:
    """The shape and the initialization of a multilayer perceptron."""

    widths: tuple[int, ...]  # the unit count of each hidden layer
    padded_width: int  # the unit count of every hidden layer in the compiled program
    dropout: tuple[float, ...]  # the rate after each hidden layer
    bin_gain: float = 1.0  # the factor on the piecewise-linear encoding of numeric features
    head: str = ""  # "linear", "steps" or "log" for a regression, and otherwise empty
    plain: bool = False  # see `NetworkConfig.plain`
    initializer: str = "glorot"

    @property
    def layer_count(self) -> int:
        return len(self.widths)


@dataclass(frozen=True)
class TrainingConfig:
    """The optimizer and its schedule."""

    optimizer: str
    learning_rate: float
    weight_decay: float
    batch_size: int
    epochs: int
    schedule: str = "cosine"
    weight_average_decay: float = 0.0  # per epoch, of the weights' exponential moving average


@dataclass(frozen=True)
class EarlyStoppingConfig:
    """When training ends early. `patience` and `min_delta` are as in Keras's `EarlyStopping`."""

    patience: int | None = None  # None disables early stopping
    min_delta: float = 0.0
    # Such a trial is not stopped early. It may overfit, but those errors cancel in an ensemble.
    is_ensemble_only: bool = False
    # (epoch, threshold): the trial is pruned if its best validation loss then exceeds `threshold`.
    pruning_thresholds: tuple[tuple[int, float], ...] = ()


@dataclass(frozen=True)
class TrialConfig:
    """Everything that determines how one network is trained."""

    number: int
    seed: int
    architecture: ArchitectureConfig
    training: TrainingConfig
    stopping: EarlyStoppingConfig
    sampled_params: Params = field(default_factory=dict)  # as the sampler named and drew them

    def get_hyperparameter(self, hyperparameter: Hyperparameter) -> Any:
        """Return the value of `hyperparameter`. Width and dropout are tuples, by hidden layer."""
        return getattr(getattr(self, hyperparameter.section), hyperparameter.config_attribute)

    @property
    def params(self) -> Params:
        """The hyperparameters as they are logged to MLflow and shown in the leaderboard."""
        params: Params = {}
        for hyperparameter in HYPERPARAMETERS:
            value = self.get_hyperparameter(hyperparameter)
            if isinstance(value, tuple):
                value = _format_layer_values(value, hyperparameter.is_integer)
            if value != "":  # A classifier has no head.
                params[hyperparameter.param_name] = value
        params["early_stopping"] = str(self.stopping.patience is not None).lower()
        return params


@dataclass(frozen=True)
class TrialResult:
    """The outcome of training one network on every fold."""

    config: TrialConfig
    status: TrialState
    history: dict[str, np.ndarray]  # each metric by epoch, averaged over the folds
    seconds: float
    best_epoch: int = 0
    fit_result: FitResult | None = None  # None if it failed, or ranks too low to keep its weights
    scores: dict[str, float] = field(default_factory=dict)  # the cross-validation metrics
    note: str = ""

    @property
    def epochs_run(self) -> int:
        return len(self.history.get("loss", ()))


def _format_layer_values(values: tuple[float, ...], is_integer: bool) -> float | str:
    """Join per-layer `values` as in `64-32`. A rate that all layers have is returned as it is."""
    if not is_integer and len(set(values)) == 1:
        return values[0]
    return "-".join(f"{value:g}" for value in values)

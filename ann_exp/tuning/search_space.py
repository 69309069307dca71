"""Resolve the hyperparameter search space: the user's ranges, and defaults for the rest.

The defaults depend on the table's size and on its target's distribution, never on its name.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ann_exp.config.experiment import (
    HiddenLayerConfig,
    NetworkConfig,
    Range,
    SearchConfig,
    SpaceConfig,
)
from ann_exp.datatypes.folds import CrossValidationData
from ann_exp.datatypes.hyperparameters import Hyperparameter
from ann_exp.errors import InputError
from ann_exp.features.encoder_fitting import count_network_inputs
from ann_exp.splitting.dataset import TrainingDataset


class SizeTierDefaults(NamedTuple):
    """The defaults for tables with fewer than `row_limit` training rows."""

    row_limit: float
    layers: Range
    width: Range
    batch_size: tuple[int, ...]
    epochs: Range  # at normal effort
    base_learning_rate: float
    max_bins_per_feature: int
    max_total_bins: int  # over all numeric features, which bounds the cost of the first layer


_SIZE_TIERS = (
    SizeTierDefaults(
        row_limit=2_000,
        layers=Range(low=1, high=2),
        width=Range(low=16, high=64),
        batch_size=(32, 64),
        epochs=Range(low=20, high=80),
        base_learning_rate=0.0025,
        max_bins_per_feature=16,
        max_total_bins=256,
    ),
    SizeTierDefaults(
        row_limit=10_000,
        layers=Range(low=1, high=2),
        width=Range(low=32, high=128),
        batch_size=(128, 256),
        epochs=Range(low=10, high=40),
        base_learning_rate=0.005,
        max_bins_per_feature=48,
        max_total_bins=384,
    ),
    SizeTierDefaults(
        row_limit=30_000,
        layers=Range(low=1, high=3),
        width=Range(low=32, high=128),
        batch_size=(256, 512),
        epochs=Range(low=10, high=40),
        base_learning_rate=0.01,
        max_bins_per_feature=96,
        max_total_bins=512,
    ),
    SizeTierDefaults(
        row_limit=50_000,
        layers=Range(low=1, high=3),
        width=Range(low=32, high=128),
        batch_size=(256, 512),
        epochs=Range(low=10, high=40),
        base_learning_rate=0.01,
        max_bins_per_feature=48,
        max_total_bins=256,
    ),
    SizeTierDefaults(
        row_limit=math.inf,
        layers=Range(low=1, high=3),
        width=Range(low=32, high=256),
        batch_size=(512, 1024),
        epochs=Range(low=2, high=20),
        base_learning_rate=0.006,
        max_bins_per_feature=48,
        max_total_bins=384,
    ),
)
_DEFAULT_DROPOUT = Range(low=0.0, high=0.4)
_DEFAULT_LEARNING_RATE = Range(low=0.001, high=0.02)
_DEFAULT_WEIGHT_DECAY = Range(low=0.02, high=2.0)
_DEFAULT_BIN_GAIN = Range(low=0.2, high=1.0)
# The useful learning rates of these optimizers are this many times those of the others.
_LEARNING_RATE_MULTIPLIERS = {"sgd": 10, "muon": 3}
_EPOCH_MULTIPLIERS = {"low": 0.6, "normal": 1.0, "high": 2.0}  # by effort
MIN_EPOCH_COUNT = 2

# In the units of `cost_model`. By default a trial may cost this times the square root of the row
# count, which is about 5 s for 10,000 rows and 15 s for 100,000.
_TRIAL_COST_FACTOR = 1.45e9
_MAX_TRIAL_COST = 1.15e12  # about 40 s


@dataclass(frozen=True, kw_only=True)
class HyperparameterRanges:
    """The range or the choices of each hyperparameter, under its name in `HYPERPARAMETERS`."""

    layers: Range
    width: Range
    dropout: Range
    hidden: tuple[HiddenLayerConfig, ...] | None  # fixed layers, which replace the three above
    optimizer: tuple[str, ...]
    learning_rate: Range
    weight_decay: Range
    batch_size: tuple[int, ...]
    epochs: Range
    head: tuple[str, ...] | None  # None for a classifier
    bin_gain: Range

    def get_range(self, hyperparameter: Hyperparameter) -> Range:
        """Return the bounds of a `hyperparameter` that is not categorical."""
        bounds: Range = getattr(self, hyperparameter.name)
        return bounds

    def get_choices(self, hyperparameter: Hyperparameter) -> tuple[Any, ...]:
        """Return the values of a categorical `hyperparameter`, or none if it does not apply."""
        return getattr(self, hyperparameter.name) or ()

    def to_config(self, user_space: SpaceConfig) -> SpaceConfig:
        """Return a `SpaceConfig` that resolves to these ranges, which came from `user_space`.

        Default learning rates and epochs are adjusted for each trial, and a user's are not. So
        they are omitted unless `user_space` has them.
        """
        omitted = [name for name in ("learning_rate", "epochs") if not getattr(user_space, name)]
        if self.hidden:
            omitted += ["layers", "width", "dropout"]
        return SpaceConfig(
            **{key: getattr(self, key) for key in SpaceConfig.model_fields if key not in omitted}
        )


@dataclass(frozen=True, kw_only=True)
class SearchSpace:
    """The hyperparameter ranges, and the facts about the data that turn a sample into a trial."""

    ranges: HyperparameterRanges
    network: NetworkConfig
    input_count: int
    output_count: int
    epoch_row_count: int  # the training rows of all folds together
    max_trial_cost: float  # in the units of `cost_model`
    base_learning_rate: float
    learning_rate_multipliers: dict[str, int]  # by optimizer
    constant_loss: float  # of the best constant prediction, in the units of a trial's `val_loss`


def list_width_names(layer_count: int) -> list[str]:
    """Return the names under which the widths of `layer_count` hidden layers are sampled."""
    return [f"width_{layer}" for layer in range(1, layer_count + 1)]


def choose_bin_count(network: NetworkConfig, dataset: TrainingDataset) -> int:
    """Return the bin count of the piecewise-linear encoding of each number in `dataset`."""
    if network.plain:
        return 0
    tier = _get_size_tier(len(dataset.train.target))
    numeric_count = max(dataset.schema.numeric_width, 1)
    return min(tier.max_bins_per_feature, tier.max_total_bins // numeric_count)


def resolve_search_space(config: SearchConfig, folds: CrossValidationData) -> SearchSpace:
    """Return the space in `config`, with defaults that suit `folds` for its omitted keys."""
    user_space = config.space
    tier = _get_size_tier(len(folds.rows))
    epoch_multiplier = _EPOCH_MULTIPLIERS[config.effort]
    default_epochs = Range(
        low=max(round(epoch_multiplier * tier.epochs.low), MIN_EPOCH_COUNT),
        high=max(round(epoch_multiplier * tier.epochs.high), MIN_EPOCH_COUNT),
    )
    normal_trial_cost = min(_TRIAL_COST_FACTOR * len(folds.rows) ** 0.5, _MAX_TRIAL_COST)
    has_bins = folds.encoder.bins.slope.shape[-1] > 0
    ranges = HyperparameterRanges(
        layers=user_space.layers or tier.layers,
        width=user_space.width or tier.width,
        dropout=user_space.dropout or _DEFAULT_DROPOUT,
        hidden=user_space.hidden,
        optimizer=user_space.optimizer,
        learning_rate=user_space.learning_rate or _DEFAULT_LEARNING_RATE,
        weight_decay=user_space.weight_decay or _DEFAULT_WEIGHT_DECAY,
        batch_size=user_space.batch_size or tier.batch_size,
        epochs=user_space.epochs or default_epochs,
        head=_resolve_heads(config, folds),
        bin_gain=_DEFAULT_BIN_GAIN if has_bins else Range(low=0, high=0),
    )
    return SearchSpace(
        ranges=ranges,
        network=config.network,
        input_count=count_network_inputs(folds),
        output_count=folds.output_count,
        epoch_row_count=sum(len(fold.train) for fold in folds.splits),
        max_trial_cost=math.inf if user_space.epochs else epoch_multiplier**2 * normal_trial_cost,
        base_learning_rate=tier.base_learning_rate,
        learning_rate_multipliers={} if user_space.learning_rate else _LEARNING_RATE_MULTIPLIERS,
        constant_loss=_compute_constant_loss(folds),
    )


def _get_size_tier(row_count: int) -> SizeTierDefaults:
    return next(tier for tier in _SIZE_TIERS if row_count < tier.row_limit)


def _resolve_heads(config: SearchConfig, folds: CrossValidationData) -> tuple[str, ...] | None:
    """Return the regression heads to search, or None for a classifier."""
    supports_log_head = not folds.encoder.trend and folds.encoder.is_non_negative
    if "log" in (config.space.head or ()) and not supports_log_head:
        raise InputError(
            "The `log` head needs a target that is never negative, and no split by time."
        )
    if folds.task != "regression":
        return None
    if config.space.head:
        return config.space.head
    if config.network.plain:
        return ("linear",)
    if supports_log_head and _is_right_skewed(folds.rows.target):
        return ("steps", "linear", "log")
    return ("steps", "linear")


def _is_right_skewed(values: np.ndarray) -> bool:
    """Return whether the skewness of `values` exceeds 1."""
    centered = values - values.mean()
    return bool(np.mean(centered**3) > centered.std() ** 3)


def _compute_constant_loss(folds: CrossValidationData) -> float:
    """Return the variance of the standardized target, or the entropy of the class frequencies."""
    if folds.task == "regression":
        return 1.0
    frequencies = np.bincount(folds.rows.target, folds.rows.weight) / folds.rows.weight.sum()
    frequencies = frequencies[frequencies > 0]
    return float(-frequencies @ np.log(frequencies))

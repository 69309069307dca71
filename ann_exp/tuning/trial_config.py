"""Turn sampled hyperparameter values into the complete configuration of a trial."""

from typing import Any

from ann_exp.config.experiment import NetworkConfig
from ann_exp.datatypes.hyperparameters import HYPERPARAMETERS, Hyperparameter
from ann_exp.datatypes.trials import (
    ArchitectureConfig,
    EarlyStoppingConfig,
    Params,
    TrainingConfig,
    TrialConfig,
)
from ann_exp.tuning.cost_model import compute_padded_width, estimate_epoch_cost
from ann_exp.tuning.portfolio import is_ensemble_only_trial
from ann_exp.tuning.search_space import (
    MIN_EPOCH_COUNT,
    HyperparameterRanges,
    SearchSpace,
    list_width_names,
)

_WEIGHT_AVERAGE_DECAY = 0.5
_MIN_DEFAULT_PATIENCE = 4


def make_trial_config(
    space: SearchSpace, sampled_params: Params, number: int, seed: int
) -> TrialConfig:
    """Return the configuration of trial `number`. `space` supplies what was not sampled."""
    ranges = space.ranges
    network = space.network
    values = {
        hyperparameter.name: _resolve_value(hyperparameter, ranges, sampled_params)
        for hyperparameter in HYPERPARAMETERS
    }
    layer_count = values.pop("layers")
    if ranges.hidden:
        widths = tuple(layer.width for layer in ranges.hidden)
        values["dropout"] = tuple(layer.dropout for layer in ranges.hidden)
    else:
        widths = tuple(
            round(float(sampled_params.get(name, ranges.width.low)))
            for name in list_width_names(layer_count)
        )
        values["dropout"] = (values["dropout"],) * layer_count
    values["width"] = widths

    optimizer = values["optimizer"]
    if optimizer == "muon" and "batch_size" not in sampled_params:
        values["batch_size"] = max(ranges.batch_size)
    if optimizer == "adam":
        values["weight_decay"] = 0.0
    if optimizer in space.learning_rate_multipliers:
        multiplier = space.learning_rate_multipliers[optimizer]
        values["learning_rate"] = round(values["learning_rate"] * multiplier, 6)
    epoch_cost = estimate_epoch_cost(space, widths, values["batch_size"], optimizer)
    max_epoch_count = max(space.max_trial_cost / epoch_cost, MIN_EPOCH_COUNT)
    values["epochs"] = int(min(values["epochs"], max_epoch_count))

    return TrialConfig(
        number=number,
        seed=seed,
        architecture=ArchitectureConfig(
            **_select_section(values, "architecture"),
            padded_width=compute_padded_width(space, widths),
            plain=network.plain,
            initializer=network.initializer,
        ),
        training=TrainingConfig(
            **_select_section(values, "training"),
            schedule=network.schedule,
            weight_average_decay=0.0 if network.plain else _WEIGHT_AVERAGE_DECAY,
        ),
        stopping=_make_early_stopping_config(network, number, values["epochs"]),
        sampled_params=sampled_params,
    )


def _resolve_value(
    hyperparameter: Hyperparameter, ranges: HyperparameterRanges, sampled_params: Params
) -> Any:
    """Return the rounded sample of `hyperparameter`, or else its first choice or lower bound."""
    if hyperparameter.is_categorical:
        choices = ranges.get_choices(hyperparameter)
        return sampled_params.get(hyperparameter.name, choices[0]) if choices else ""
    bounds = ranges.get_range(hyperparameter)
    value = float(sampled_params.get(hyperparameter.name, bounds.low))
    if hyperparameter.is_integer:
        return round(value)
    # The MLflow UI has room for three significant digits, so those are what is trained.
    return bounds.clip(float(f"{value:.3g}"))


def _select_section(values: dict[str, Any], section: str) -> dict[str, Any]:
    """Return those `values` that belong to `section` of a `TrialConfig`, by attribute name."""
    return {
        hyperparameter.config_attribute: values[hyperparameter.name]
        for hyperparameter in HYPERPARAMETERS
        if hyperparameter.section == section and hyperparameter.name in values
    }


def _make_early_stopping_config(
    network: NetworkConfig, number: int, epoch_count: int
) -> EarlyStoppingConfig:
    is_ensemble_only = not network.plain and is_ensemble_only_trial(number)
    patience = None
    if network.early_stopping and not is_ensemble_only:
        patience = network.patience or max(epoch_count // 3, _MIN_DEFAULT_PATIENCE)
    return EarlyStoppingConfig(
        patience=patience, min_delta=network.min_delta, is_ensemble_only=is_ensemble_only
    )

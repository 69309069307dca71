"""A portfolio of fixed configurations that warm-starts every search.

This is zero-shot hyperparameter optimization, as in Auto-sklearn 2.0: the first trials are settings
that complement each other across many tables, and only later ones are sampled.
"""

from dataclasses import dataclass
from typing import Any

from ann_exp.datatypes.hyperparameters import HYPERPARAMETERS
from ann_exp.datatypes.trials import Params
from ann_exp.tuning.search_space import SearchSpace, list_width_names

# Twice this width costs three times as much, so only the sampler tries it.
_MAX_PORTFOLIO_WIDTH = 128
# The trials for untried optimizers reuse the compiled program of this entry.
_TEMPLATE_INDEX = 2


@dataclass(frozen=True, kw_only=True)
class PortfolioConfig:
    """One portfolio entry. Sizes and the learning rate are relative to the search space."""

    optimizer: str
    layers: int = 2
    width_fraction: float = 1.0  # of the largest width
    epoch_fraction: float  # of the largest epoch count
    dropout: float
    learning_rate_factor: float  # on `SearchSpace.base_learning_rate`
    weight_decay: float = 0.15
    bin_gain: float
    heads: tuple[str, ...] = ("steps",)  # in order of preference
    is_ensemble_only: bool = False  # see `EarlyStoppingConfig`


# Chosen across tables for the ensemble that they make, on noisy and nearly noiseless targets alike.
# The first four are short, and on most tables come within 2% of the whole portfolio.
_PORTFOLIO = (
    PortfolioConfig(
        optimizer="muon", epoch_fraction=0.25, dropout=0.05, learning_rate_factor=1.3, bin_gain=1.0
    ),
    PortfolioConfig(
        optimizer="muon",
        epoch_fraction=0.25,
        dropout=0.05,
        learning_rate_factor=1.5,
        weight_decay=0.6,
        bin_gain=0.3,
    ),
    PortfolioConfig(
        optimizer="adamw",
        width_fraction=0.5,
        epoch_fraction=0.4,
        dropout=0.15,
        learning_rate_factor=1.0,
        bin_gain=0.5,
    ),
    PortfolioConfig(
        optimizer="muon",
        layers=1,
        epoch_fraction=0.3,
        dropout=0.05,
        learning_rate_factor=2.0,
        bin_gain=1.0,
    ),
    PortfolioConfig(
        optimizer="muon", epoch_fraction=0.6, dropout=0.05, learning_rate_factor=1.3, bin_gain=1.0
    ),
    PortfolioConfig(
        optimizer="muon",
        epoch_fraction=0.6,
        dropout=0.2,
        learning_rate_factor=2.0,
        bin_gain=1.0,
        is_ensemble_only=True,
    ),
    PortfolioConfig(
        optimizer="muon",
        epoch_fraction=0.5,
        dropout=0.02,
        learning_rate_factor=1.5,
        bin_gain=0.8,
        heads=("linear",),
        is_ensemble_only=True,
    ),
    PortfolioConfig(
        optimizer="adamw",
        width_fraction=0.5,
        epoch_fraction=0.3,
        dropout=0.1,
        learning_rate_factor=0.5,
        weight_decay=0.1,
        bin_gain=0.3,
        heads=("log", "linear"),
    ),
    PortfolioConfig(
        optimizer="muon",
        epoch_fraction=1.0,
        dropout=0.02,
        learning_rate_factor=1.0,
        bin_gain=0.5,
        heads=("log", "linear"),
    ),
    PortfolioConfig(
        optimizer="muon", epoch_fraction=1.0, dropout=0.08, learning_rate_factor=1.0, bin_gain=0.5
    ),
    PortfolioConfig(
        optimizer="adamw",
        epoch_fraction=0.3,
        dropout=0.35,
        learning_rate_factor=1.5,
        weight_decay=0.8,
        bin_gain=0.5,
    ),
)
PORTFOLIO_SIZE = len(_PORTFOLIO)


def make_portfolio(space: SearchSpace) -> list[Params]:
    """Return the params of the first trials, clipped to `space` where the user has narrowed it.

    TPE might never try an optimizer that it has not seen, so each one that no entry uses gets a
    trial at the end. The sampler draws the params that such a trial leaves out.
    """
    portfolio = [_make_params(space, entry) for entry in _PORTFOLIO]
    tried_optimizers = {params["optimizer"] for params in portfolio}
    template = {name: portfolio[_TEMPLATE_INDEX][name] for name in ("layers", "batch_size")}
    for optimizer in space.ranges.optimizer:
        if optimizer not in tried_optimizers:
            portfolio.append(template | {"optimizer": optimizer})
    return portfolio


def is_ensemble_only_trial(number: int) -> bool:
    """Return whether trial `number` is a portfolio entry that trains without early stopping."""
    return number < PORTFOLIO_SIZE and _PORTFOLIO[number].is_ensemble_only


def _make_params(space: SearchSpace, entry: PortfolioConfig) -> Params:
    """Return the point of `space` that is nearest to `entry`."""
    ranges = space.ranges
    # A categorical hyperparameter has a tuple of values, in order of preference.
    preferred: dict[str, Any] = vars(entry) | {
        "width": entry.width_fraction * min(ranges.width.high, _MAX_PORTFOLIO_WIDTH),
        "epochs": entry.epoch_fraction * ranges.epochs.high,
        "learning_rate": entry.learning_rate_factor * space.base_learning_rate,
        "optimizer": (entry.optimizer,),
        "head": entry.heads,
        "batch_size": (),
    }
    params: Params = {}
    for hyperparameter in HYPERPARAMETERS:
        name = hyperparameter.name
        if not hyperparameter.is_categorical:
            value = ranges.get_range(hyperparameter).clip(preferred[name])
            params[name] = round(value) if hyperparameter.is_integer else value
        elif choices := ranges.get_choices(hyperparameter):
            params[name] = next(
                (value for value in preferred[name] if value in choices), choices[0]
            )

    width = params.pop("width")
    return params | dict.fromkeys(list_width_names(int(params["layers"])), width)

"""Sample trials through Optuna's ask-and-tell interface: a fixed portfolio first, and then TPE.

TPE is the tree-structured Parzen estimator. A sample depends only on the seed, the trial's number
and the results told so far. So a resumed search that tells its stored results in order samples what
an uninterrupted one would.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np
import optuna
from optuna.trial import TrialState

from ann_exp.datatypes.hyperparameters import HYPERPARAMETERS, Hyperparameter
from ann_exp.datatypes.trials import Params, TrialConfig, TrialResult
from ann_exp.evaluation.metric_definitions import convert_to_loss
from ann_exp.tuning.portfolio import make_portfolio
from ann_exp.tuning.pruner import compute_pruning_thresholds
from ann_exp.tuning.search_space import HyperparameterRanges, SearchSpace, list_width_names
from ann_exp.tuning.trial_config import make_trial_config

_STARTUP_TRIAL_COUNT = 8  # TPE samples at random until it has this many results
# TPE is far slower over integers, so they are sampled as floats and rounded. The margin gives each
# bound a full rounding interval.
_ROUNDING_MARGIN = 0.499


class TrialSampler:
    """Proposes trials from `space` that optimize the cross-validated `metric`."""

    def __init__(self, space: SearchSpace, metric: str, seed: int) -> None:
        self._space = space
        self._metric = metric
        self._seed = seed
        self._portfolio = make_portfolio(space)
        self._finished_trials: list[TrialResult] = []
        with _silence_optuna():
            self._study = optuna.create_study()

    def ask(self, number: int, stored_params: Params | None = None) -> TrialConfig:
        """Return the configuration of trial `number`. Trials must be asked for in order.

        `stored_params` replays what an earlier command sampled for this trial.
        """
        seed = int(np.random.SeedSequence([self._seed, number]).generate_state(1)[0])
        with _silence_optuna():
            if stored_params is not None:
                self._study.enqueue_trial(stored_params)
            elif number < len(self._portfolio):
                self._study.enqueue_trial(self._portfolio[number])
            self._study.sampler = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=_STARTUP_TRIAL_COUNT
            )
            sampled_params = _sample_params(self._study.ask(), self._space.ranges)
        config = make_trial_config(self._space, sampled_params, number, seed)
        thresholds = compute_pruning_thresholds(self._space, config, self._finished_trials)
        return replace(config, stopping=replace(config.stopping, pruning_thresholds=thresholds))

    def tell(self, result: TrialResult) -> None:
        """Record `result`, which informs later samples and pruning thresholds."""
        self._finished_trials.append(replace(result, fit_result=None))
        number = result.config.number
        with _silence_optuna():
            if result.status == "complete" and self._metric in result.scores:
                self._study.tell(number, convert_to_loss(self._metric, result.scores[self._metric]))
            else:  # TPE ignores failed trials, but it should learn to avoid what diverges.
                self._study.tell(number, state=TrialState.PRUNED)


def _sample_params(trial: optuna.Trial, ranges: HyperparameterRanges) -> Params:
    """Sample every hyperparameter that can vary. `make_trial_config` fills in the others."""
    values: dict[str, Any] = {}
    for hyperparameter in sorted(HYPERPARAMETERS, key=attrgetter("sampling_order")):
        if not _is_active(hyperparameter, ranges, values):
            continue
        names = [hyperparameter.name]
        if hyperparameter.name == "width":
            names = list_width_names(round(values["layers"]))
        for name in names:
            values[name] = _suggest_value(trial, name, hyperparameter, ranges)
    return dict(trial.params)


def _is_active(
    hyperparameter: Hyperparameter, ranges: HyperparameterRanges, values: dict[str, Any]
) -> bool:
    """Return whether a conditional `hyperparameter` applies, given the `values` sampled so far."""
    match hyperparameter.name:
        case "layers" | "width" | "dropout":
            return not ranges.hidden
        case "weight_decay":  # Adam with weight decay is AdamW.
            return bool(values["optimizer"] != "adam")
        case "batch_size":  # Muon's steps are costly, so it takes the largest batch size.
            return bool(values["optimizer"] != "muon")
        case "head":
            return bool(ranges.head)
    return True


def _suggest_value(
    trial: optuna.Trial, name: str, hyperparameter: Hyperparameter, ranges: HyperparameterRanges
) -> Any:
    """Sample `hyperparameter` under `name`. Optuna is not asked if only one value is possible."""
    if hyperparameter.is_categorical:
        choices = list(dict.fromkeys(ranges.get_choices(hyperparameter)))
        return trial.suggest_categorical(name, choices) if len(choices) > 1 else choices[0]
    bounds = ranges.get_range(hyperparameter)
    if bounds.low == bounds.high:
        return bounds.low
    margin = _ROUNDING_MARGIN if hyperparameter.is_integer else 0.0
    is_log_scale = hyperparameter.scale == "log" and bounds.low > 0
    return trial.suggest_float(name, bounds.low - margin, bounds.high + margin, log=is_log_scale)


@contextmanager
def _silence_optuna() -> Iterator[None]:
    """Suppress Optuna's log messages and warnings, and restore the caller's verbosity after."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)

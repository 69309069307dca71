"""Percentile pruning of trials, like Optuna's `PercentilePruner`.

Unlike Optuna's, the thresholds are computed before a trial starts. A worker then needs no access to
the study, and the result does not depend on which trials run at the same time.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ann_exp.datatypes.trials import TrialConfig, TrialResult
from ann_exp.tuning.cost_model import estimate_epoch_cost
from ann_exp.tuning.search_space import SearchSpace


class PruningSchedule(NamedTuple):
    """When and how strictly a trial that costs at most `max_trial_cost` is checked."""

    max_trial_cost: float
    epoch_fractions: tuple[float, ...]  # it is checked after these fractions of its epochs
    quantile: float  # it must reach this quantile of the reference trials' losses


# A costlier trial is checked earlier and more strictly. The bounds are about 0.17 s and 0.4 s.
_SCHEDULES = (
    PruningSchedule(3e9, epoch_fractions=(0.25, 0.5), quantile=1.0),
    PruningSchedule(1.15e10, epoch_fractions=(0.12, 0.25, 0.5), quantile=0.5),
    PruningSchedule(math.inf, epoch_fractions=(0.04, 0.1, 0.2, 0.35, 0.5), quantile=0.0),
)
_MIN_REFERENCE_TRIAL_COUNT = 3
_MAX_REFERENCE_TRIAL_COUNT = 4
_ENSEMBLE_ONLY_WARMUP_EPOCHS = 3


def compute_pruning_thresholds(
    space: SearchSpace, config: TrialConfig, finished_trials: Sequence[TrialResult]
) -> tuple[tuple[int, float], ...]:
    """Return the (epoch, maximum validation loss) pairs at which the trial `config` is checked.

    The reference is those `finished_trials` with the best final loss, not those that improved
    fastest. Losses are compared at equal fractions of each trial's epochs, where the learning rate
    schedules have decayed equally.
    """
    training = config.training
    if config.stopping.is_ensemble_only:
        # Such a trial is useful even when it overfits, but not once a constant predicts better.
        epochs = range(_ENSEMBLE_ONLY_WARMUP_EPOCHS, training.epochs)
        return tuple((epoch, space.constant_loss) for epoch in epochs)

    complete_trials = [
        trial
        for trial in finished_trials
        if trial.status == "complete" and "val_loss" in trial.history
    ]
    if len(complete_trials) < _MIN_REFERENCE_TRIAL_COUNT:
        return ()
    complete_trials.sort(key=lambda trial: trial.history["val_loss"].min())
    reference_trials = complete_trials[:_MAX_REFERENCE_TRIAL_COUNT]

    trial_cost = training.epochs * estimate_epoch_cost(
        space, config.architecture.widths, training.batch_size, training.optimizer
    )
    schedule = next(schedule for schedule in _SCHEDULES if trial_cost <= schedule.max_trial_cost)
    checked_epochs = {
        max(round(fraction * training.epochs), 1) for fraction in schedule.epoch_fractions
    }
    thresholds = []
    for epoch in sorted(checked_epochs):
        losses = [
            _interpolate_best_loss(trial, epoch / training.epochs) for trial in reference_trials
        ]
        thresholds.append((epoch, float(np.quantile(losses, schedule.quantile))))
    return tuple(thresholds)


def _interpolate_best_loss(trial: TrialResult, epoch_fraction: float) -> float:
    """Return the best validation loss of `trial` after `epoch_fraction` of its planned epochs."""
    best_losses = np.minimum.accumulate(trial.history["val_loss"])
    epochs = np.arange(1, len(best_losses) + 1)
    return float(np.interp(epoch_fraction * trial.config.training.epochs, epochs, best_losses))

"""The default number of trials in a search.

It depends on the row count and the effort, and never on the clock, so a search is reproducible.
"""

import math
from typing import NamedTuple

from ann_exp.config.experiment import SearchConfig


class TrialBudget(NamedTuple):
    """After `min_trials`, a search adds rounds while they reach `min_gain`, up to `max_trials`."""

    min_trials: int
    max_trials: int
    min_gain: float  # the fraction by which the latest trials must lower the ensemble's error


# By effort, and then by an exclusive upper bound on the training row count. The more a round
# costs, the more it has to gain.
_BUDGETS = {
    "low": {10_000: TrialBudget(4, 4, 0), math.inf: TrialBudget(2, 2, 0)},
    "normal": {
        2_000: TrialBudget(16, 40, 0.005),
        10_000: TrialBudget(8, 24, 0.005),
        30_000: TrialBudget(4, 12, 0.015),
        100_000: TrialBudget(4, 8, 0.005),
        math.inf: TrialBudget(4, 8, 0.01),
    },
    "high": {
        10_000: TrialBudget(40, 100, 0.001),
        100_000: TrialBudget(16, 60, 0.001),
        math.inf: TrialBudget(8, 24, 0.001),
    },
}


def choose_trial_budget(config: SearchConfig, row_count: int) -> TrialBudget:
    """Return the budget for `row_count` training rows, or exactly `config.trials` if it is set."""
    if config.trials:
        return TrialBudget(min_trials=config.trials, max_trials=config.trials, min_gain=0)
    budgets = _BUDGETS[config.effort]
    return next(budget for row_limit, budget in budgets.items() if row_count < row_limit)

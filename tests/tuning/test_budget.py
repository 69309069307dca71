"""The default number of trials."""

from ann_exp.config.experiment import SearchConfig
from ann_exp.tuning.budget import choose_trial_budget


def choose_trial_range(row_count, **settings):
    budget = choose_trial_budget(SearchConfig(**settings), row_count)
    return budget.min_trials, budget.max_trials


def test_larger_table_gets_fewer_trials():
    assert choose_trial_range(10**6) < choose_trial_range(5_000) < choose_trial_range(500)


def test_higher_effort_gets_more_trials():
    assert choose_trial_range(500, effort="low") < choose_trial_range(500)
    assert choose_trial_range(500) < choose_trial_range(500, effort="high")


def test_explicit_trial_count_overrides_default():
    assert choose_trial_range(10**6, trials=30) == (30, 30)

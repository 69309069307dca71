"""The search loop, on a backend that trains nothing."""

import math
from concurrent.futures import Future
from dataclasses import replace

import numpy as np
import pytest

from ann_exp.datatypes.trials import FitResult
from ann_exp.errors import InputError
from ann_exp.tuning.budget import TrialBudget
from ann_exp.tuning.sampler import TrialSampler
from ann_exp.tuning.search_loop import SearchLoop
from tests.tuning.fake_trials import make_fake_trial, make_folds, make_search_space

ROUND_SIZE = 4


class FakeBackend:
    """Finishes each trial at once. It gives the true class `get_probability(number)`."""

    def __init__(self, get_probability, checkpoints=(), status="complete"):
        self.get_probability = get_probability
        self.checkpoints = {trial.config.number: trial for trial in checkpoints}
        self.status = status
        self.submitted_numbers = []

    def submit_trial(self, config, deadline, grace_seconds):
        self.submitted_numbers.append(config.number)
        trial = replace(make_fake_trial(config), status=self.status)
        if self.status != "failed":
            trial = replace(trial, fit_result=make_fit_result(self.get_probability(config.number)))
        future = Future()
        future.set_result(trial)
        return future

    def load_trial(self, number):
        return self.checkpoints.get(number)

    def log_trial(self, trial):
        self.checkpoints[trial.config.number] = trial

    def fit_baseline(self):
        return make_fit_result(0.5)


def make_fit_result(true_class_probability):
    folds = make_folds()
    is_positive = folds.rows.target[folds.validation_indices] == 1
    probabilities = np.where(is_positive, true_class_probability, 1 - true_class_probability)
    return FitResult(member=None, predictions=probabilities[:, None])


def compute_rising_probability(number):
    return 0.6 + 0.01 * number


def run_loop(backend, min_trials, max_trials, deadline=math.inf):
    return SearchLoop(
        sampler=TrialSampler(make_search_space(), "log_loss", seed=0),
        backend=backend,
        folds=make_folds(),
        metric="log_loss",
        budget=TrialBudget(min_trials, max_trials, min_gain=0.01),
        round_size=ROUND_SIZE,
        deadline=deadline,
        report_progress=lambda *_: None,
    ).run()


def test_rounds_are_added_up_to_max_trials_while_ensemble_improves():
    outcome = run_loop(FakeBackend(compute_rising_probability), min_trials=4, max_trials=10)
    assert [trial.config.number for trial in outcome.ranked_trials] == list(reversed(range(10)))
    assert outcome.is_complete


def test_search_ends_at_min_trials_without_ensemble_gain():
    outcome = run_loop(FakeBackend(lambda number: 0.7), min_trials=4, max_trials=12)
    assert len(outcome.ranked_trials) == 4


def test_resumed_search_runs_only_trials_without_checkpoint():
    first_backend = FakeBackend(compute_rising_probability)
    expected = run_loop(first_backend, min_trials=20, max_trials=20)
    checkpoints = [first_backend.checkpoints[number] for number in range(17) if number != 14]
    backend = FakeBackend(compute_rising_probability, checkpoints)
    resumed = run_loop(backend, min_trials=20, max_trials=20)
    assert backend.submitted_numbers == [14, 17, 18, 19]
    assert [trial.config for trial in resumed.ranked_trials] == [
        trial.config for trial in expected.ranked_trials
    ]


def test_expired_deadline_allows_only_first_round():
    backend = FakeBackend(compute_rising_probability)
    outcome = run_loop(backend, min_trials=12, max_trials=12, deadline=0)
    assert len(backend.submitted_numbers) == ROUND_SIZE
    assert not outcome.is_complete


def test_search_raises_if_every_trial_fails():
    backend = FakeBackend(compute_rising_probability, status="failed")
    with pytest.raises(InputError, match="All 4 trials failed"):
        run_loop(backend, min_trials=4, max_trials=4)

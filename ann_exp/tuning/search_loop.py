"""The hyperparameter search loop: batch-parallel ask and tell, with checkpoints and a timeout.

It is the counterpart of Optuna's `Study.optimize`, but its result is the same on any number of
workers. Trials are sampled in rounds, and two rounds run at a time. Each round is sampled from the
results of all earlier rounds except the last. So no worker waits for a round's slowest trial, and
nothing depends on which trial finishes first.
"""

import math
import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import NamedTuple, Protocol

from ann_exp.datatypes.folds import CrossValidationData
from ann_exp.datatypes.trials import FitResult, TrialConfig, TrialResult
from ann_exp.errors import InputError
from ann_exp.evaluation.metrics import get_ranking_key
from ann_exp.evaluation.out_of_fold import compute_cv_scores, make_out_of_fold_predictions
from ann_exp.progress import ProgressCallback
from ann_exp.tuning.budget import TrialBudget
from ann_exp.tuning.ensemble_selection import compute_ensemble_error
from ann_exp.tuning.portfolio import PORTFOLIO_SIZE
from ann_exp.tuning.sampler import TrialSampler

# Apart from the portfolio, only this many of the best trials keep their weights, to bound memory.
_MAX_RETAINED_TRIAL_COUNT = 10
_GRACE_SECONDS = 3  # for a command's first trial, so that any timeout still gives a model
_GAIN_WINDOW = 3  # the number of latest trials whose gain decides on another round
_MIN_TIMING_SAMPLE_COUNT = 3
_MAX_TIMING_SAMPLE_COUNT = 12
_STATUS_ORDER = ("complete", "stopped", "pruned", "failed")


class SearchBackend(Protocol):
    """How a `SearchLoop` trains models and stores its checkpoints."""

    def submit_trial(
        self, config: TrialConfig, deadline: float, grace_seconds: float
    ) -> Future[TrialResult | None]:
        """Start a trial, which stops at `deadline` but may train for at least `grace_seconds`.

        The future's result is None if the trial could not start in time.
        """

    def load_trial(self, number: int) -> TrialResult | None:
        """Return the checkpoint of trial `number`, if an earlier command finished that trial."""

    def log_trial(self, trial: TrialResult) -> None:
        """Store `trial` as a checkpoint."""

    def fit_baseline(self) -> FitResult:
        """Fit the baseline that may join the ensemble. The loop calls this once."""


class SearchOutcome(NamedTuple):
    ranked_trials: list[TrialResult]  # best first
    is_complete: bool  # false if the timeout ended the search


class SearchLoop:
    """One run of a search.

    Args:
        sampler: Proposes the trials.
        backend: Trains and stores them.
        folds: The cross-validation data that they are scored on.
        metric: The metric that ranks them.
        budget: How many trials to run.
        round_size: How many trials are sampled from the same results.
        deadline: The `time.time()` at which the search stops.
        report_progress: Is called after each trial.
    """

    def __init__(
        self,
        *,
        sampler: TrialSampler,
        backend: SearchBackend,
        folds: CrossValidationData,
        metric: str,
        budget: TrialBudget,
        round_size: int,
        deadline: float,
        report_progress: ProgressCallback,
    ) -> None:
        self._sampler = sampler
        self._backend = backend
        self._folds = folds
        self._metric = metric
        self._budget = budget
        self._round_size = round_size
        self._deadline = deadline
        self._report_progress = report_progress

        self._planned_count = budget.min_trials
        self._asked_count = 0
        self._told_count = 0
        self._grace_seconds = _GRACE_SECONDS
        self._running: set[Future[TrialResult | None]] = set()
        self._finished: dict[int, TrialResult] = {}  # by trial number
        self._unlogged_numbers: deque[int] = deque()
        self._finish_times: list[float] = []

    def run(self) -> SearchOutcome:
        """Run trials until the budget is spent, the gain is too small, or the deadline passes.

        Raise `InputError` if every trial fails.
        """
        baseline = None
        while True:
            while self._can_submit_round():
                self._submit_round()
            # This work follows the submission, so that the workers are busy meanwhile.
            while self._unlogged_numbers:
                self._backend.log_trial(self._finished[self._unlogged_numbers.popleft()])
            if baseline is None:
                baseline = self._backend.fit_baseline()

            if self._running:
                self._collect_results()
            elif self._should_add_round(baseline):
                self._planned_count = min(
                    self._planned_count + self._round_size, self._budget.max_trials
                )
            else:
                break

        ranked_trials = _rank_trials(self._finished.values(), self._metric)
        if not ranked_trials[0].fit_result:
            raise InputError(
                f"All {len(ranked_trials)} trials failed: the loss stopped being a finite number. "
                "Lower `space.learning_rate`, or use the default `network.scaling`."
            )
        return SearchOutcome(ranked_trials, self._is_complete())

    def _list_numbers_to_tell(self) -> range:
        """Return the trials that the sampler must still be told of before the next round."""
        next_round_index = self._asked_count // self._round_size
        return range(self._told_count, (next_round_index - 1) * self._round_size)

    def _can_submit_round(self) -> bool:
        if self._asked_count >= self._planned_count:
            return False
        if not all(number in self._finished for number in self._list_numbers_to_tell()):
            return False
        return self._grace_seconds > 0 or time.time() < self._deadline

    def _submit_round(self) -> None:
        """Sample the rest of the next round, and start those trials that have no checkpoint."""
        for number in self._list_numbers_to_tell():
            self._sampler.tell(self._finished[number])
            self._told_count += 1

        round_end = (self._asked_count // self._round_size + 1) * self._round_size
        for number in range(self._asked_count, min(round_end, self._planned_count)):
            checkpoint = self._backend.load_trial(number)
            if checkpoint:
                self._sampler.ask(number, checkpoint.config.sampled_params)
                self._record_trial(checkpoint)
            else:
                config = self._sampler.ask(number)
                future = self._backend.submit_trial(config, self._deadline, self._grace_seconds)
                self._running.add(future)
                self._grace_seconds = 0
            self._asked_count += 1

    def _collect_results(self) -> None:
        """Wait until at least one running trial has finished, and record all that have."""
        done = wait(self._running, return_when=FIRST_COMPLETED).done
        self._running -= done
        for future in done:
            trial = future.result()
            if trial is not None:
                self._finish_times.append(time.time())
                self._unlogged_numbers.append(trial.config.number)
                self._record_trial(self._score_trial(trial))

    def _score_trial(self, trial: TrialResult) -> TrialResult:
        """Return `trial` with its cross-validation scores. A pruned trial loses its weights."""
        if not trial.fit_result:
            return trial
        scores = compute_cv_scores(self._folds, trial.fit_result.predictions, self._metric)
        fit_result = None if trial.status == "pruned" else trial.fit_result
        return replace(trial, scores=scores, fit_result=fit_result)

    def _record_trial(self, trial: TrialResult) -> None:
        """Add `trial`, release the weights of the trials that rank too low, and report progress."""
        self._finished[trial.config.number] = trial
        trials_with_weights = _rank_trials(
            (finished for finished in self._finished.values() if finished.fit_result), self._metric
        )
        for outranked in trials_with_weights[_MAX_RETAINED_TRIAL_COUNT:]:
            if outranked.config.number >= PORTFOLIO_SIZE:
                self._finished[outranked.config.number] = replace(outranked, fit_result=None)

        status = self._format_time_left()
        if trials_with_weights:
            status = _format_best_score(trials_with_weights[0], self._metric) + status
        self._report_progress(len(self._finished), status, self._planned_count)

    def _is_complete(self) -> bool:
        """Return whether every planned trial ended without being stopped by the timeout."""
        ended_count = sum(trial.status != "stopped" for trial in self._finished.values())
        return ended_count == self._planned_count

    def _should_add_round(self, baseline: FitResult) -> bool:
        if not self._is_complete() or self._planned_count == self._budget.max_trials:
            return False
        return self._compute_ensemble_gain(baseline) >= self._budget.min_gain

    def _compute_ensemble_gain(self, baseline: FitResult) -> float:
        """Return the fraction by which the latest trials lowered the ensemble's error."""
        template = make_out_of_fold_predictions(self._folds, baseline.predictions, self._metric)
        errors = []
        for trial_count in (len(self._finished) - _GAIN_WINDOW, len(self._finished)):
            members = [template]
            for number in range(trial_count):
                fit_result = self._finished[number].fit_result
                if fit_result:
                    members.append(template._replace(outputs=fit_result.predictions))
            errors.append(compute_ensemble_error(members))
        previous_error, current_error = errors
        return 1 - current_error / (previous_error or 1)

    def _format_time_left(self) -> str:
        """Extrapolate from the latest trials. The first is skipped, as it loads TensorFlow too."""
        finish_times = self._finish_times[1:][-_MAX_TIMING_SAMPLE_COUNT:]
        remaining_count = self._planned_count - len(self._finished)
        if len(finish_times) < _MIN_TIMING_SAMPLE_COUNT or not remaining_count:
            return ""
        elapsed = finish_times[-1] - finish_times[0]
        seconds_left = math.ceil(remaining_count * elapsed / (len(finish_times) - 1))
        if self._planned_count < self._budget.max_trials:
            return f", about {seconds_left} s left if no further round is needed"
        return f", about {seconds_left} s left"


def _rank_trials(trials: Iterable[TrialResult], metric: str) -> list[TrialResult]:
    """Sort `trials` by status, then by `metric` from best to worst, and then by number."""
    return sorted(
        trials,
        key=lambda trial: (
            _STATUS_ORDER.index(trial.status),
            get_ranking_key(trial.scores, metric),
            trial.config.number,
        ),
    )


def _format_best_score(best_trial: TrialResult, metric: str) -> str:
    if metric not in best_trial.scores:
        return ""
    return f"best cv {metric} {best_trial.scores[metric]:.5g} (trial {best_trial.config.number})"

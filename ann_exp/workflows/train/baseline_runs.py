"""Fit the constant, linear and naive baselines of a search, and log an MLflow run for each."""

from dataclasses import dataclass

import numpy as np

from ann_exp.datatypes.trials import FitResult
from ann_exp.evaluation.constant_predictions import choose_constant_threshold
from ann_exp.evaluation.metrics import Predictions
from ann_exp.evaluation.out_of_fold import compute_validation_scores, make_out_of_fold_predictions
from ann_exp.tracking.runs import RunUpdate, make_cv_metrics
from ann_exp.tracking.searches.search_runs import SearchRuns, log_child_run
from ann_exp.training.baselines.estimators import BASELINE_FITTERS, CONSTANT
from ann_exp.training.baselines.naive_forecast import NaiveForecast, fit_naive_forecast
from ann_exp.workflows.train.preparation import SearchJob, TrainingJob

NAIVE = "naive"


@dataclass(frozen=True)
class BaselineResults:
    """The fitted baselines and their out-of-fold predictions, by name."""

    fitted: dict[str, FitResult]  # Those that can be ensemble members.
    naive: NaiveForecast | None  # Only for a time split.
    validation: dict[str, Predictions]

    @property
    def validation_scores(self) -> dict[str, dict[str, float]]:
        return {
            name: compute_validation_scores(predictions)
            for name, predictions in self.validation.items()
        }


def fit_baselines(job: SearchJob) -> BaselineResults:
    """Fit the baselines on the folds of `job`. The naive one needs a job with test rows."""
    fitted = {name: fit(job.folds, job.metric) for name, fit in BASELINE_FITTERS.items()}
    outputs = {name: result.predictions for name, result in fitted.items()}
    naive = _fit_naive_baseline(job) if isinstance(job, TrainingJob) else None
    if naive:
        outputs[NAIVE] = naive.validation_outputs
    validation = {
        name: make_out_of_fold_predictions(job.folds, baseline_outputs, job.metric)
        for name, baseline_outputs in outputs.items()
    }
    # The constant differs a little between folds, and a tuned threshold would split those.
    threshold = choose_constant_threshold(job.metric, job.folds.costs)
    validation[CONSTANT] = validation[CONSTANT]._replace(threshold=threshold)
    return BaselineResults(fitted, naive, validation)


def log_baselines(runs: SearchRuns, baselines: BaselineResults) -> None:
    """Log a child run of `runs` with the validation scores of each of `baselines`."""
    params: dict[str, dict[str, object]] = {}
    if naive := baselines.naive:
        params[NAIVE] = {
            "series": ", ".join(naive.series_columns),
            "season_length": naive.season_length,
        }
    for name, scores in baselines.validation_scores.items():
        update = RunUpdate(params.get(name, {}), make_cv_metrics(scores))
        log_child_run(runs, f"{name} baseline", f"{name} baseline", "baseline", update)


def _fit_naive_baseline(job: TrainingJob) -> NaiveForecast | None:
    dataset = job.dataset
    if not job.time_split:
        return None
    times = np.concatenate([job.time_split.training_times, job.time_split.holdout_times])
    return fit_naive_forecast(
        dataset.schema,
        dataset.train,
        dataset.test.features,
        times=times,
        splits=dataset.splits,
        metric=job.metric,
    )

"""Evaluate the winner and the baselines on the holdout set, and render the report's plots."""

import json
from dataclasses import dataclass, replace

import numpy as np

from ann_exp.datatypes.folds import EncodedRows
from ann_exp.evaluation.bootstrap import compute_bootstrap_intervals
from ann_exp.evaluation.comparison import PairedPredictions
from ann_exp.evaluation.coverage import compute_interval_coverage
from ann_exp.evaluation.gate import NaiveEvidence
from ann_exp.evaluation.importance import compute_permutation_importances
from ann_exp.evaluation.metric_definitions import list_metric_names
from ann_exp.evaluation.metrics import MetricEstimates, Predictions
from ann_exp.evaluation.partial_dependence import PartialDependence, compute_partial_dependences
from ann_exp.evaluation.periods import PeriodEvaluation, evaluate_periods
from ann_exp.evaluation.segments import read_segment_values
from ann_exp.results.jobs import DecisionMetrics, compute_decision_metrics
from ann_exp.runtime.ensemble import predict_in_batches
from ann_exp.runtime.parsing.table import Table
from ann_exp.runtime.predictive_model import ModelOutput
from ann_exp.runtime.trained_model import TrainedModel, append_text_features
from ann_exp.tracking.registry.versions import IMPORTANCE_FILE
from ann_exp.training.baselines.estimators import CONSTANT, LINEAR
from ann_exp.workflows.train.baseline_runs import NAIVE, BaselineResults
from ann_exp.workflows.train.model_building import FinalModels, FittedMembers
from ann_exp.workflows.train.model_selection import ModelSelection
from ann_exp.workflows.train.preparation import TrainingJob
from ann_exp.workflows.train.search_step import SearchResult

MAX_REPORT_ROW_COUNT = 100_000  # Of the training rows, in their classification report.


@dataclass(frozen=True, kw_only=True)
class HoldoutEvaluation:
    """The holdout results of the winner, with the evidence for the gate and the run's artifacts."""

    model: TrainedModel  # The winner before any refit, which has not seen the holdout.
    test: Predictions
    scores: MetricEstimates
    decision_metrics: DecisionMetrics
    baselines: dict[str, MetricEstimates]
    against_constant: PairedPredictions  # On the out-of-fold and the holdout rows together.
    against_naive: NaiveEvidence | None
    periods: PeriodEvaluation | None  # None unless the split is by time.
    partial_dependences: list[PartialDependence]
    plots: dict[str, bytes]
    files: dict[str, str]


def evaluate_holdout(
    job: TrainingJob, search_result: SearchResult, selection: ModelSelection, models: FinalModels
) -> HoldoutEvaluation:
    """Score the winner of `selection` and the baselines on the holdout rows of `job`."""
    model = models.pre_refit[0]
    folds = models.fitted_members.folds
    baselines = search_result.baselines
    table = job.dataset.holdout.table.take(job.dataset.holdout.indices)
    features = append_text_features(
        job.dataset.test.features, model.schema, model.encoder.text_models, table
    )
    rows = replace(job.dataset.test, features=features)
    outputs = model.predict_outputs(features)
    test = Predictions(folds.task, rows, outputs, threshold=model.threshold, costs=folds.costs)
    baseline_tests = _predict_baselines(baselines, models.fitted_members, rows)

    constant_validation = baselines.validation[CONSTANT]
    winner_validation = constant_validation._replace(outputs=selection.winner.predictions)
    against_constant = PairedPredictions(
        _concatenate_predictions(winner_validation, test),
        _concatenate_predictions(constant_validation, baseline_tests[CONSTANT]),
    )
    against_naive = None
    if baselines.naive:
        mask = baselines.naive.is_within_horizon
        paired = PairedPredictions(test.take(mask), baseline_tests[NAIVE].take(mask))
        against_naive = NaiveEvidence(paired, baselines.naive.error_scales[mask])

    importances = compute_permutation_importances(model, rows)
    partial_dependences = compute_partial_dependences(model, rows, importances)
    periods = _evaluate_test_periods(job, model, test=test, table=table)
    plots = _render_plots(
        model,
        test,
        importances=importances,
        partial_dependences=partial_dependences,
        periods=periods,
        search_result=search_result,
        metric=job.metric,
    )
    files = {IMPORTANCE_FILE: json.dumps(importances, indent=1, ensure_ascii=False)}
    if model.schema.target.labels:
        files |= _format_classification_reports(model, folds.rows, test)
    segments = read_segment_values(table, job.experiment.by)
    return HoldoutEvaluation(
        model=model,
        test=test,
        scores=compute_bootstrap_intervals(test),
        decision_metrics=compute_decision_metrics(test, segments),
        baselines={
            name: compute_bootstrap_intervals(predictions)
            for name, predictions in baseline_tests.items()
        },
        against_constant=against_constant,
        against_naive=against_naive,
        periods=periods,
        partial_dependences=partial_dependences,
        plots=plots,
        files=files,
    )


def _evaluate_test_periods(
    job: TrainingJob, model: TrainedModel, *, test: Predictions, table: Table
) -> PeriodEvaluation | None:
    """Score `test`, the predictions for the holdout `table`, by period if `job` splits by time.

    `model` is the one before any refit, whose intervals were calibrated on training rows alone.
    """
    time_column = job.dataset.time_column
    if job.time_split is None or time_column is None:
        return None
    model_output = ModelOutput(table, test.rows.features, test.outputs)
    return evaluate_periods(
        test,
        job.time_split.holdout_times,
        time_column=time_column,
        intervals=compute_interval_coverage(model, model_output, test.target),
    )


def _predict_baselines(
    baselines: BaselineResults, members: FittedMembers, rows: EncodedRows
) -> dict[str, Predictions]:
    """Predict the holdout `rows` with each baseline, at its validation threshold."""
    folds = members.folds
    outputs = {}
    for name in baselines.fitted:
        member = members.fit_results[name].member
        outputs[name] = predict_in_batches(folds.task, folds.encoder, [member], rows.features)
    if baselines.naive:
        outputs[NAIVE] = baselines.naive.test_outputs
    return {
        name: baselines.validation[name]._replace(rows=rows, outputs=baseline_outputs)
        for name, baseline_outputs in outputs.items()
    }


def _concatenate_predictions(validation: Predictions, test: Predictions) -> Predictions:
    """Pool both sets of rows with disjoint groups, and without features, which no metric reads."""
    _, test_groups = np.unique(test.rows.group, return_inverse=True)
    test_groups = test_groups + validation.rows.group.max(initial=0) + 1
    rows = EncodedRows(
        features=np.empty((len(validation.rows) + len(test.rows), 0)),
        target=np.concatenate([validation.rows.target, test.rows.target]),
        weight=np.concatenate([validation.rows.weight, test.rows.weight]),
        group=np.concatenate([validation.rows.group, test_groups]),
    )
    return test._replace(rows=rows, outputs=np.concatenate([validation.outputs, test.outputs]))


def _render_plots(
    model: TrainedModel,
    test: Predictions,
    *,
    importances: dict[str, float],
    partial_dependences: list[PartialDependence],
    periods: PeriodEvaluation | None,
    search_result: SearchResult,
    metric: str,
) -> dict[str, bytes]:
    # matplotlib is slow to import, so that is deferred until the workers are busy.
    from ann_exp.reporting.plots.feature_plots import render_feature_plots
    from ann_exp.reporting.plots.performance_plots import render_performance_plots
    from ann_exp.reporting.plots.period_plots import render_period_plots
    from ann_exp.reporting.plots.search_plots import render_search_plots

    target = model.schema.target
    best_trial = search_result.ranked_trials[0]
    trials = sorted(search_result.ranked_trials, key=lambda trial: trial.config.number)
    linear_score = search_result.baselines.validation_scores[LINEAR].get(metric)
    loss_name = list_metric_names(test.task)[0]
    return (
        render_performance_plots(test, target)
        | render_period_plots(periods, target)
        | render_search_plots(trials, best_trial, metric, linear_score)
        | render_feature_plots(importances, loss_name, partial_dependences, target)
    )


def _format_classification_reports(
    model: TrainedModel, training_rows: EncodedRows, test: Predictions
) -> dict[str, str]:
    """Return the classification reports of the training and holdout rows, by file name."""
    from ann_exp.reporting.classification_report import format_classification_report

    labels = model.schema.target.labels
    sample = training_rows.take(np.s_[:: 1 + len(training_rows) // MAX_REPORT_ROW_COUNT])
    train = test._replace(rows=sample, outputs=model.predict_outputs(sample.features))
    return {
        "classification_report_train.txt": format_classification_report(train, labels),
        "classification_report_test.txt": format_classification_report(test, labels),
    }

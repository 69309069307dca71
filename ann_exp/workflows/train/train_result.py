"""Assemble the public `TrainResult`, with warnings about the reliability of its holdout scores."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ann_exp.datatypes.folds import EncodedRows
from ann_exp.evaluation.metric_definitions import list_metric_names
from ann_exp.evaluation.out_of_fold import make_out_of_fold_predictions
from ann_exp.evaluation.thresholds import choose_threshold
from ann_exp.io.reading import get_source_name
from ann_exp.reporting.dataset_summary import describe_derived_features, describe_naive_forecast
from ann_exp.reporting.period_summary import list_period_warnings
from ann_exp.reporting.training_summaries import UNREGISTERED_REASON
from ann_exp.results.jobs import TrainResult
from ann_exp.workflows.promotion.gating import GateResult
from ann_exp.workflows.train.holdout_evaluation import HoldoutEvaluation
from ann_exp.workflows.train.model_selection import ModelSelection
from ann_exp.workflows.train.preparation import TrainingJob
from ann_exp.workflows.train.result_tables import make_leaderboard, make_out_of_fold_table
from ann_exp.workflows.train.search_step import SearchResult

MIN_TEST_ROW_COUNT = 50
MIN_EFFECTIVE_SAMPLE_SIZE = MIN_TEST_ROW_COUNT / 2
MIN_ROW_COUNT_PER_LABEL = 15


def make_train_result(
    job: TrainingJob,
    *,
    search_result: SearchResult,
    selection: ModelSelection,
    evaluation: HoldoutEvaluation,
    gate_result: GateResult | None,
    champion: int | None,
    run_id: str,
    report_uri: str,
) -> TrainResult:
    """Combine the outputs of the training steps of `job`. `run_id` is the search's parent run.

    `gate_result` is None if the winner was not registered. `champion` is the present champion.
    """
    rivals = gate_result.rivals if gate_result else {}
    decision_metrics = evaluation.decision_metrics
    schema = job.dataset.schema
    summary = job.dataset.summary
    out_of_fold = make_out_of_fold_predictions(job.folds, selection.winner.predictions, job.metric)
    naive = search_result.baselines.naive
    naive_forecast = ""
    if naive:
        naive_forecast = describe_naive_forecast(naive.series_columns, naive.season_length)
    return TrainResult(
        **_make_gate_fields(job.experiment.name, gate_result, champion),
        metric=job.metric,
        test_rows=len(evaluation.test.rows),
        test={name: score.value for name, score in evaluation.scores.items()},
        test_intervals=evaluation.scores,
        rivals=rivals | evaluation.baselines,
        threshold=decision_metrics.threshold,
        costs=decision_metrics.costs,
        top=decision_metrics.top,
        segments=decision_metrics.segments,
        task=job.folds.task,
        target=schema.target.name,
        positive=schema.target.labels[1] if job.folds.task == "binary" else None,
        source=get_source_name(job.source),
        train_rows=len(job.dataset.train),
        columns=summary.decisions,
        notes=[*summary.notes, *describe_derived_features(schema, job.folds.encoder)],
        warnings=[
            *summary.warnings,
            *_list_search_warnings(search_result),
            *_list_holdout_warnings(evaluation, schema.target.labels),
        ],
        threshold_reason=choose_threshold(out_of_fold, job.metric).reason,
        naive_forecast=naive_forecast,
        refit=job.full_dataset is not None,
        run_id=run_id,
        run_name=job.experiment.run_name,
        description=job.experiment.description,
        tags=dict(job.experiment.tags),
        report=report_uri,
        trials=len(search_result.ranked_trials),
        search_seconds=round(search_result.seconds, 2),
        winner=selection.winner.description,
        leaderboard=make_leaderboard(search_result, selection),
        out_of_fold=make_out_of_fold_table(job, selection, evaluation.model, job.source),
    )


def _make_gate_fields(
    name: str, gate_result: GateResult | None, champion: int | None
) -> dict[str, Any]:
    """Return the fields of `GateOutcome`, also for a winner of `name` that was not registered."""
    if gate_result:
        return asdict(gate_result.outcome)
    return {
        "model": name,
        "version": None,
        "promoted": False,
        "passed": False,
        "held": False,
        "reason": UNREGISTERED_REASON,
        "standing": "unregistered",
        "champion": champion,
        "failed_on": [],
    }


def _list_search_warnings(search_result: SearchResult) -> list[str]:
    if search_result.is_complete:
        return []
    finished_count = sum(trial.status != "stopped" for trial in search_result.ranked_trials)
    return [
        f"The timeout stopped the search after {finished_count} trials. "
        "Run the same command again to continue it."
    ]


def _list_holdout_warnings(evaluation: HoldoutEvaluation, labels: Sequence[str]) -> list[str]:
    warnings = []
    small_sample = _describe_small_sample(evaluation.test.rows, labels)
    if small_sample:
        warnings.append(f"{small_sample}, so go by the intervals and not by the scores.")
    loss_name = list_metric_names(evaluation.test.task)[0]
    if evaluation.baselines["linear"][loss_name].high < evaluation.scores[loss_name].low:
        warnings.append(
            f"On the test rows the linear baseline's {loss_name} is clearly lower. They may differ "
            "from the training rows, as under a trend."
        )
    warnings += list_period_warnings(evaluation.periods)
    return warnings


def _describe_small_sample(rows: EncodedRows, labels: Sequence[str]) -> str | None:
    """Say why the holdout `rows` are too few for precise scores, or return None."""
    if len(rows) < MIN_TEST_ROW_COUNT:
        return f"There are only {len(rows)} test rows"
    effective_size = rows.weight.sum() ** 2 / np.square(rows.weight).sum()  # Kish's formula
    if effective_size < MIN_EFFECTIVE_SAMPLE_SIZE:
        return f"A few large weights make the test rows count like {effective_size:.0f} equal ones"
    if len(labels) == 2:
        label_counts = np.bincount(rows.target, minlength=2)
        if label_counts.min() < MIN_ROW_COUNT_PER_LABEL:
            rare_label = labels[int(label_counts.argmin())]
            return f"Only {label_counts.min()} test rows have the label {rare_label!r}"
    return None

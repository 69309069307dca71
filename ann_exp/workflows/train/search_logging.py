"""Log a search's parent run to MLflow: its configuration first, and its results and report last."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ann_exp.datatypes.tags import CHAMPION, DATA_HASH_TAG, NAME_TAG
from ann_exp.evaluation.holdout_predictions import make_dataset_predictions
from ann_exp.library_versions import get_library_versions
from ann_exp.progress import Progress
from ann_exp.reporting.dataset_summary import describe_dataset, describe_derived_features
from ann_exp.reporting.training_summaries import format_train_description
from ann_exp.results.jobs import TrainResult
from ann_exp.results.registry import ModelVersion
from ann_exp.runtime.serialization.archive import serialize_record
from ann_exp.runtime.serialization.model_format import MODEL_FORMAT, SCHEMA_RECORD
from ann_exp.tracking.lineage import log_lineage
from ann_exp.tracking.markdown import format_link
from ann_exp.tracking.registry.alias_history import refresh_version_descriptions
from ann_exp.tracking.registry.versions import annotate_version
from ann_exp.tracking.runs import (
    RunUpdate,
    filter_unlogged_params,
    format_timestamp,
    has_artifact,
    make_cv_metrics,
    make_score_metrics,
    update_run,
)
from ann_exp.tracking.saved_views import (
    make_baseline_metrics,
    make_leaderboard_metrics,
    save_leaderboard_view,
)
from ann_exp.tracking.searches.search_labels import (
    describe_search,
    format_default_run_name,
    label_search,
    link_search_to_version,
)
from ann_exp.tracking.searches.search_references import find_aliases, find_search_version
from ann_exp.tracking.searches.search_runs import SearchKey, SearchRuns, mark_winner, open_search
from ann_exp.tracking.searches.search_tags import UNREGISTERED_TAG
from ann_exp.tracking.searches.stored_predictions import log_holdout_predictions
from ann_exp.tracking.store import open_store
from ann_exp.tracking.ui_paths import get_artifact_path, get_run_path
from ann_exp.workflows.promotion.gating import GateResult
from ann_exp.workflows.train.holdout_evaluation import HoldoutEvaluation
from ann_exp.workflows.train.model_selection import ModelSelection
from ann_exp.workflows.train.preparation import TrainingJob
from ann_exp.workflows.train.search_overview import publish_search_overview
from ann_exp.workflows.train.search_params import make_search_params
from ann_exp.workflows.train.search_step import SearchResult
from ann_exp.workflows.train.train_result import make_train_result

REPORT_FILE = "report.html"


@contextmanager
def open_search_logging(job: TrainingJob, progress: Progress) -> Iterator[SearchRuns]:
    """Create the parent run of the search for `job`, or resume that of an earlier command."""
    experiment = job.experiment
    params = make_search_params(job)
    search_key = SearchKey(
        name=experiment.name,
        fingerprint=job.fingerprint,
        trials=experiment.trials or 0,
        version_config_hash=_hash_version_config(job),
        params_hash=hashlib.sha256(json.dumps([experiment.run_name, params]).encode()).hexdigest(),
        metric=job.metric,
    )
    with open_store("create") as store:
        feature_notes = describe_derived_features(job.dataset.schema, job.folds.encoder)
        progress.print_message("\n".join([describe_dataset(job.dataset), *feature_notes]))
        with open_search(store, search_key, progress.print_message) as runs:
            if not runs.is_sealed:
                _log_configuration(job, runs, params)
            label_search(store, runs.parent_run_id, experiment)
            try:
                yield runs
            except KeyboardInterrupt, SystemExit:
                progress.print_message(
                    "Interrupted. Finished trials are kept: run the same command to resume."
                )
                raise


def _hash_version_config(job: TrainingJob) -> str:
    """Hash the run name of `job`, and what decides its model but is not in its fingerprint."""
    settings = {
        "run_name": job.experiment.run_name,
        "trials": job.experiment.trials,
        "ensemble": job.experiment.ensemble,
        "refit": job.full_dataset is not None,
        "libraries": get_library_versions(),
    }
    schema = serialize_record(MODEL_FORMAT, SCHEMA_RECORD, job.dataset.schema)
    return hashlib.sha256(json.dumps(settings).encode() + schema).hexdigest()


def _log_configuration(job: TrainingJob, runs: SearchRuns, params: dict[str, str]) -> None:
    """Log the `params`, library versions and lineage of `job` to the parent run of `runs`."""
    experiment = job.experiment
    store = runs.store
    library_versions = get_library_versions()
    tags = {NAME_TAG: format_default_run_name(experiment.name), DATA_HASH_TAG: job.data_hash}
    tags |= {f"version.{name}": version for name, version in library_versions.items()}
    files = {
        "experiment.yaml": experiment.to_yaml(),
        "versions.json": json.dumps(library_versions, indent=1),
    }
    new_params = filter_unlogged_params(store, runs.parent_run_id, params)
    update_run(store, runs.parent_run_id, RunUpdate(params=new_params, tags=tags, files=files))
    log_lineage(store, runs.parent_run_id, job.lineage)
    save_leaderboard_view(store, runs.experiment_id, runs.label, job.folds.task, job.metric)


def log_training_result(
    job: TrainingJob,
    runs: SearchRuns,
    search_result: SearchResult,
    selection: ModelSelection,
    evaluation: HoldoutEvaluation,
    gate_result: GateResult | None,
) -> TrainResult:
    """Log the holdout scores, the descriptions and the HTML report of `job`; return its result.

    `gate_result` is None if the winner was not registered.
    """
    # These import matplotlib, which is slow, and must not delay the start of the search.
    from ann_exp.reporting.html_report import wrap_in_iframe
    from ann_exp.reporting.plots.figures import make_plot_artifacts
    from ann_exp.workflows.train.report_building import build_report

    store = runs.store
    run_id = runs.parent_run_id
    winner = selection.winner
    parent_run = store.client.get_run(run_id)
    if gate_result:
        champion = gate_result.outcome.champion
    else:
        champion = find_aliases(store, job.experiment.name).get(CHAMPION)
    _log_holdout_scores(runs, evaluation, winner_key=winner.key, metric=job.metric)
    log_holdout_predictions(store, run_id, make_dataset_predictions(job.dataset, evaluation.test))
    result = make_train_result(
        job,
        search_result=search_result,
        selection=selection,
        evaluation=evaluation,
        gate_result=gate_result,
        champion=champion,
        run_id=run_id,
        report_uri=f"{parent_run.info.artifact_uri}/{REPORT_FILE}",
    )
    report = build_report(
        job,
        search_result,
        selection,
        evaluation=evaluation,
        result=result,
        gate_result=gate_result,
        trained_at=format_timestamp(parent_run.info.start_time),
    )
    result = replace(result, html=wrap_in_iframe(report))

    description = format_train_description(result)
    is_new_version = result.standing in ("new model", "challenger")
    was_registered = find_search_version(store, result.model, parent_run) is not None
    if gate_result:
        if is_new_version:
            _describe_version(runs, gate_result.version, description)
        link_search_to_version(store, run_id, gate_result.version)
    publish_search_overview(job, runs, search_result, selection=selection, evaluation=evaluation)
    # A repeated search keeps the first report, which records how the gate judged its version.
    if was_registered and not is_new_version and has_artifact(store, run_id, REPORT_FILE):
        return result

    describe_search(store, run_id, description)
    metrics = make_cv_metrics(winner.scores) | make_score_metrics("test", evaluation.scores)
    metrics["trials"] = result.trials
    tags = {} if gate_result else {UNREGISTERED_TAG: "true"}
    files = {**evaluation.files, **make_plot_artifacts(evaluation.plots)}
    update_run(store, run_id, RunUpdate(metrics=metrics, tags=tags, files=files))
    # The report is written last, so its presence shows that everything else was logged.
    update_run(store, run_id, RunUpdate(files={REPORT_FILE: report}))
    return result


def _log_holdout_scores(
    runs: SearchRuns, evaluation: HoldoutEvaluation, *, winner_key: str, metric: str
) -> None:
    """Log `evaluation` to the runs of the baselines and the winner, and update the leaderboard."""
    store = runs.store
    task = evaluation.test.task
    for name, scores in evaluation.baselines.items():
        run_id = runs.run_ids[f"{name} baseline"]
        update_run(store, run_id, RunUpdate(metrics=make_leaderboard_metrics(scores)))
    baseline_metrics = make_baseline_metrics(task, evaluation.baselines)
    winner_metrics = make_leaderboard_metrics(evaluation.scores) | baseline_metrics
    mark_winner(runs, winner_key, RunUpdate(metrics=winner_metrics))
    save_leaderboard_view(store, runs.experiment_id, runs.label, task, metric, baseline_metrics)


def _describe_version(runs: SearchRuns, version: ModelVersion, description: str) -> None:
    """Set the `description` of `version`, under links to the parent run and its report."""
    report_path = get_artifact_path(runs.experiment_id, runs.parent_run_id, REPORT_FILE)
    report_link = format_link("Its report", report_path)
    run_path = get_run_path(runs.experiment_id, runs.parent_run_id)
    search_link = format_link("The search that made it", run_path)
    annotate_version(runs.store, version, {}, f"{report_link} · {search_link}\n\n{description}")
    refresh_version_descriptions(runs.store, version.name)

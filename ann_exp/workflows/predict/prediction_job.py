"""The batch prediction job: load a registered version, score the input, and log drift to MLflow."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeGuard

from threadpoolctl import threadpool_limits

from ann_exp.datatypes.tags import RunRole
from ann_exp.errors import InputError
from ann_exp.execution.local import count_usable_cores
from ann_exp.io.database_output import DatabaseOutput
from ann_exp.io.readers.read_options import ReadOptions
from ann_exp.io.reading import Source
from ann_exp.progress import Progress
from ann_exp.reporting.job_summaries import format_notebook_html, format_predict_summary
from ann_exp.results.jobs import PredictResult
from ann_exp.results.registry import ModelVersion
from ann_exp.runtime.predictive_model import PredictionOptions, PredictiveModel
from ann_exp.tracking.registry.versions import load_model, resolve_version
from ann_exp.tracking.runs import RunUpdate, update_run
from ann_exp.tracking.store import Store, open_store
from ann_exp.urls import redact_url
from ann_exp.workflows.job_runs import (
    EXTERNAL_CODE_NOTE,
    NOT_LOGGED_NOTE,
    compute_drift_report,
    log_job_outcome,
)
from ann_exp.workflows.monitored_jobs import load_job_model, open_monitored_job
from ann_exp.workflows.predict.partition_plan import plan_partitions
from ann_exp.workflows.predict.partitions import predict_partitions
from ann_exp.workflows.predict.rejects import RejectCollector, open_rejects_file
from ann_exp.workflows.predict.streaming import BatchPredictor, predict_source

REJECTED_COUNT_METRIC = "rejected_rows"


@dataclass(frozen=True)
class PredictRequest:
    """The arguments of a prediction job.

    Attributes:
        reference: A model name, with an optional version or alias.
        source: The table or directory to score.
        output: The file, directory or database table to write, or None to return the predictions.
        read_options: How to parse `source`.
        prediction_options: The threshold, and the columns to add to the predictions.
        fail_on: The conditions that fail the job. The only one is "drift".
        rejects: The file for the unreadable rows, or None if such a row fails the job.
    """

    reference: str
    source: Source
    output: Path | DatabaseOutput | None
    read_options: ReadOptions
    prediction_options: PredictionOptions
    fail_on: Sequence[str]
    rejects: Path | None = None


def load_registered_model(reference: str) -> PredictiveModel:
    """Load the version that `reference` names, such as "shop", "shop/2" or "shop@champion"."""
    with open_store() as store:
        return load_model(store, resolve_version(store, reference))


def run_prediction(
    request: PredictRequest,
    workers: int | None,
    scheduler: str | None,
    progress: Progress,
) -> PredictResult:
    """Run the job `request` in `workers` threads, or on the Dask cluster at `scheduler`.

    The version is resolved once, so a promotion during the job does not affect it.
    """
    source = request.source
    output = request.output
    plan = None
    if isinstance(output, Path) and _is_partitioned(source):
        plan = plan_partitions(source, output)

    with open_store() as store:
        version = resolve_version(store, request.reference)
        if scheduler and version.is_external:
            raise InputError("An external model is scored on this machine. Leave out --scheduler.")
        predictor = _load_predictor(store, version, request, workers or count_usable_cores())
        with open_monitored_job(store, RunRole.PREDICT, version, source) as run_id:
            # Chunks are scored in parallel, so BLAS gets one thread for each.
            with (
                progress.open_bar("rows") as update_bar,
                threadpool_limits(1),
                _open_rejects(store, run_id, request) as rejects,
            ):

                def report_progress(row_count: int) -> None:
                    update_bar(row_count, "", None)

                if plan:
                    predictions = None
                    statistics = predict_partitions(
                        predictor,
                        plan,
                        scheduler=scheduler,
                        rejects=rejects,
                        on_progress=report_progress,
                    )
                else:
                    statistics, predictions = predict_source(
                        predictor,
                        source,
                        output=output,
                        rejects=rejects,
                        on_progress=report_progress,
                    )
            assert statistics.drift_counts is not None  # Even an empty table yields one chunk.
            drift = compute_drift_report(store, version, predictor.model, statistics.drift_counts)
            if run_id:
                log_job_outcome(store, run_id, statistics.row_count, drift, RunUpdate())

    notes = list(statistics.notes)
    if version.is_external:
        notes.insert(0, EXTERNAL_CODE_NOTE)
    if not run_id:
        notes.append(NOT_LOGGED_NOTE)
    result = PredictResult(
        model=version.name,
        version=version.version,
        rows=statistics.row_count,
        output=redact_url(output.url) if isinstance(output, DatabaseOutput) else output,
        table=output.table_name if isinstance(output, DatabaseOutput) else None,
        rejects=request.rejects,
        rejected_rows=statistics.rejected_row_count,
        run_id=run_id,
        drift=drift,
        notes=notes,
        failed_on=["drift"] if drift.moved and request.fail_on else [],
        predictions=predictions,
    )
    summary = format_predict_summary(result)
    progress.print_message(summary)
    return replace(result, html=format_notebook_html(summary, predictions))


def _is_partitioned(source: Source) -> TypeGuard[Path]:
    return isinstance(source, Path) and source.is_dir()


def _open_rejects(
    store: Store, run_id: str | None, request: PredictRequest
) -> AbstractContextManager[RejectCollector | None]:
    """Open the rejects file of `request`, if it has one. Its row count is logged to `run_id`."""
    if not request.rejects:
        return nullcontext()

    def log_count(rejected_count: int) -> None:
        if run_id:
            update_run(store, run_id, RunUpdate(metrics={REJECTED_COUNT_METRIC: rejected_count}))

    return open_rejects_file(
        request.rejects, is_partitioned=_is_partitioned(request.source), on_count=log_count
    )


def _load_predictor(
    store: Store, version: ModelVersion, request: PredictRequest, thread_count: int
) -> BatchPredictor:
    """Load `version`, and check the options of `request` against it."""
    model = load_job_model(store, RunRole.PREDICT, version, request.source)
    model.check_options(request.prediction_options)
    read_options = replace(
        request.read_options,
        expected_columns=model.schema.names,
        missing=model.schema.missing_markers,
        skips_malformed_rows=request.rejects is not None,
    )
    return BatchPredictor(
        model=model,
        version=version.version,
        run_id=version.run_id,
        read_options=read_options,
        options=request.prediction_options,
        thread_count=thread_count,
    )

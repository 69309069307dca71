"""The `reproduce` workflow: train a version again from its record, and compare the predictions.

It only reads from the store.
"""

import numpy as np
from threadpoolctl import threadpool_limits

from ann_exp.execution.backends import start_workers
from ann_exp.library_versions import get_library_versions
from ann_exp.progress import Progress
from ann_exp.reporting.reproduction_summaries import format_reproduce_summary
from ann_exp.results.reproduction import LibraryChange, ReproduceResult
from ann_exp.runtime.parsing.table import Table
from ann_exp.runtime.predictive_model import PredictiveModel
from ann_exp.tracking.registry.versions import load_model, resolve_version
from ann_exp.tracking.searches.search_references import make_version_reference
from ann_exp.tracking.store import open_store
from ann_exp.training.worker_tasks import preload_tensorflow
from ann_exp.validation.labelled_rows import drop_zero_weight_rows, select_labelled_rows
from ann_exp.workflows.replay.recorded_tables import TableOverrides, read_recorded_tables
from ann_exp.workflows.replay.search_replay import (
    list_candidate_trials,
    rebuild_search_result,
    rebuild_training_job,
    require_search_record,
    retrain_trials,
)
from ann_exp.workflows.train.model_building import build_models
from ann_exp.workflows.train.model_selection import select_models

# In probability, or in standard deviations of a regression's target.
MAX_PREDICTION_DIFFERENCE = 1e-6


def run_reproduction(
    model_reference: str,
    overrides: TableOverrides,
    *,
    worker_count: int | None,
    scheduler: str | None,
    progress: Progress,
) -> ReproduceResult:
    """Rebuild the version `model_reference` from the tables at `overrides` or in its record."""
    with open_store() as store:
        version = resolve_version(store, model_reference)
        reference = make_version_reference(store, version)
        record = require_search_record(store, version.name, reference)
        stored_model = load_model(store, version)
    tables = read_recorded_tables(record, overrides)
    trials = list_candidate_trials(record)
    with start_workers(worker_count, scheduler) as workers, threadpool_limits(1):
        workers.submit(preload_tensorflow)
        job = rebuild_training_job(record, tables)
        fit_results = retrain_trials(job, trials, workers, progress)
        search_result = rebuild_search_result(job, record, fit_results)
        selection = select_models(job, search_result)
        models = build_models(job, search_result, selection, workers)
    rebuilt_model = models.refitted or models.pre_refit[0]

    differences = np.concatenate(
        [
            _compute_row_differences(stored_model, rebuilt_model, table)
            for table in (tables.table, tables.test_table)
            if table is not None
        ]
    )
    max_difference = float(differences.max())
    threshold_difference = float(abs(stored_model.threshold - rebuilt_model.threshold))
    tolerance = MAX_PREDICTION_DIFFERENCE
    if not stored_model.schema.target.labels:
        tolerance *= float(job.dataset.train.target.std())
    matches = max_difference <= tolerance and threshold_difference <= MAX_PREDICTION_DIFFERENCE
    result = ReproduceResult(
        model=version.name,
        version=version.version,
        run_id=reference.run_id,
        matches=matches,
        max_difference=max_difference,
        tolerance=tolerance,
        threshold_difference=threshold_difference,
        rows=len(differences),
        trials=len(trials),
        changed_libraries=_list_library_changes(record.lineage.libraries),
        lineage=record.lineage,
        failed_on=[] if matches else ["differs"],
    )
    progress.print_message(format_reproduce_summary(result))
    return result


def _compute_row_differences(
    stored_model: PredictiveModel, rebuilt_model: PredictiveModel, table: Table
) -> np.ndarray:
    """Return the largest difference between both models' outputs for each labelled row of `table`.

    Training never parsed the other rows, which may therefore hold invalid cells.
    """
    schema = rebuilt_model.schema
    rows = drop_zero_weight_rows(select_labelled_rows(table, schema.target), schema).table
    stored_outputs = stored_model.score_table(rows).outputs.astype(float)
    return np.asarray(abs(stored_outputs - rebuilt_model.score_table(rows).outputs).max(axis=1))


def _list_library_changes(recorded: dict[str, str]) -> list[LibraryChange]:
    installed = get_library_versions()
    return [
        LibraryChange(name=name, recorded=recorded.get(name), installed=installed.get(name))
        for name in recorded | installed
        if recorded.get(name) != installed.get(name)
    ]

"""Export the selected models to Keras on the workers, and log each to MLflow under its run."""

from concurrent.futures import Future
from dataclasses import dataclass

from ann_exp.datatypes.trials import Params
from ann_exp.execution.local import WorkerPool
from ann_exp.runtime.schema import make_sentinel_matrix
from ann_exp.runtime.trained_model import TrainedModel
from ann_exp.tracking.registry.packaging import (
    InputHeaders,
    ModelPackage,
    find_logged_model,
    log_model,
)
from ann_exp.tracking.runs import RunUpdate, make_cv_metrics
from ann_exp.tracking.searches.search_runs import SearchRuns, log_child_run
from ann_exp.training.worker_tasks import export_keras_model
from ann_exp.workflows.train.model_building import FinalModels
from ann_exp.workflows.train.model_selection import ModelSelection
from ann_exp.workflows.train.preparation import TrainingJob


@dataclass(frozen=True, kw_only=True)
class PendingExport:
    """A model that is being exported to Keras, or that an earlier command already logged."""

    run_id: str
    package: ModelPackage
    params: Params
    future_or_model_id: Future[tuple[bytes, str]] | str


def start_exports(
    job: TrainingJob,
    selection: ModelSelection,
    models: FinalModels,
    runs: SearchRuns,
    workers: WorkerPool,
) -> list[PendingExport]:
    """Log the ensemble's run, and submit the export of each logged candidate, the winner first."""
    ensemble = selection.ensemble
    if ensemble:
        update = RunUpdate(ensemble.params, make_cv_metrics(ensemble.scores))
        log_child_run(runs, ensemble.key, ensemble.name, "ensemble", update)
    exports = []
    for candidate, package in zip(selection.logged, _make_packages(job, models), strict=True):
        run_id = runs.run_ids[candidate.key]
        model_id = find_logged_model(runs.store, run_id, package.model)
        exports.append(
            PendingExport(
                run_id=run_id,
                package=package,
                params=candidate.params,
                future_or_model_id=model_id or _submit_export(package.model, workers),
            )
        )
    return exports


def log_exported_model(runs: SearchRuns, export: PendingExport) -> str:
    """Wait for `export`, log it unless it is logged already, and return the model's id."""
    if isinstance(export.future_or_model_id, str):
        return export.future_or_model_id
    keras_export = export.future_or_model_id.result()
    return log_model(
        runs.store, runs.experiment_id, export.run_id, export.package, keras_export, export.params
    )


def _make_packages(job: TrainingJob, models: FinalModels) -> list[ModelPackage]:
    """Package each logged model. A refitted winner's package also holds its pre-refit model."""
    headers = InputHeaders.from_table(job.dataset.holdout.table)
    packages = [ModelPackage(model, job.dataset.row_index, headers) for model in models.pre_refit]
    if models.refitted and job.full_dataset:
        packages[0] = ModelPackage(
            models.refitted, job.full_dataset.row_index, headers, pre_refit=packages[0]
        )
    return packages


def _submit_export(model: TrainedModel, workers: WorkerPool) -> Future[tuple[bytes, str]]:
    return workers.submit(
        export_keras_model,
        model.schema.target.task,
        model.encoder,
        model.members,
        make_sentinel_matrix(model.schema),
        model.keras_origins,
    )

"""The `train` workflow, from a table to a registered version. Each step is a sibling module."""

from threadpoolctl import threadpool_limits

from ann_exp.execution.backends import start_workers
from ann_exp.execution.local import WorkerPool
from ann_exp.progress import Progress
from ann_exp.reporting.training_summaries import format_train_summary
from ann_exp.results.jobs import TrainResult
from ann_exp.tracking.searches.search_references import is_run_name_ambiguous
from ann_exp.tracking.searches.search_runs import SearchRuns
from ann_exp.tracking.store import open_store
from ann_exp.training.worker_tasks import preload_tensorflow
from ann_exp.workflows.train.backtest import make_timeline
from ann_exp.workflows.train.holdout_evaluation import evaluate_holdout
from ann_exp.workflows.train.model_building import FinalModels, build_models
from ann_exp.workflows.train.model_logging import start_exports
from ann_exp.workflows.train.model_selection import ModelSelection, select_models
from ann_exp.workflows.train.preparation import TrainingJob, TrainRequest, prepare_training_job
from ann_exp.workflows.train.registration import register_and_gate
from ann_exp.workflows.train.search_logging import log_training_result, open_search_logging
from ann_exp.workflows.train.search_step import SearchResult, run_search


def run_training(request: TrainRequest, scheduler: str | None, progress: Progress) -> TrainResult:
    """Search, select, evaluate, register and gate a model for `request`.

    Trials run on the Dask cluster at `scheduler`, or on this machine if that is None.
    """
    worker_count = request.settings.stated_config.workers
    # One BLAS thread fixes the order of sums, so the model is the same on any number of cores.
    with start_workers(worker_count, scheduler) as workers, threadpool_limits(1):
        workers.submit(preload_tensorflow)
        job = prepare_training_job(request)
        with open_search_logging(job, progress) as runs:
            search_result = run_search(job, runs, workers, progress)
            selection = select_models(job, search_result)
            models = build_models(job, search_result, selection, workers)
            result = complete_training(job, runs, search_result, selection, models, workers)
    is_name_ambiguous = False
    if result.run_name:
        with open_store() as store:
            is_name_ambiguous = is_run_name_ambiguous(store, result.model, result.run_name)
    progress.print_message(format_train_summary(result, is_name_ambiguous))
    return result


def complete_training(
    job: TrainingJob,
    runs: SearchRuns,
    search_result: SearchResult,
    selection: ModelSelection,
    models: FinalModels,
    workers: WorkerPool,
) -> TrainResult:
    """Log and evaluate the `models` of a finished search, register the winner, and report."""
    exports = start_exports(job, selection, models, runs, workers)
    # The holdout set is first scored here, after the winner has been selected.
    evaluation = evaluate_holdout(job, search_result, selection, models)
    timeline = make_timeline(job, search_result, selection.winner, evaluation.test, workers)
    gate_result = register_and_gate(job, runs, exports, evaluation, timeline)
    return log_training_result(job, runs, search_result, selection, evaluation, gate_result)

"""Train a model on all rows of a table, with no holdout, export, report, run or version."""

from dataclasses import replace

from threadpoolctl import threadpool_limits

from ann_exp.config.experiment import ExperimentConfig
from ann_exp.execution.reusable_workers import get_reusable_workers
from ann_exp.ingestion.tables import ingest_tables
from ann_exp.runtime.parsing.table import Table
from ann_exp.runtime.trained_model import TrainedModel
from ann_exp.splitting.dataset import make_training_dataset
from ann_exp.splitting.splitters import DEFAULT_FOLD_COUNT
from ann_exp.training.worker_tasks import preload_tensorflow
from ann_exp.workflows.train.model_building import build_models
from ann_exp.workflows.train.model_selection import ModelCandidate, select_models
from ann_exp.workflows.train.preparation import make_search_job
from ann_exp.workflows.train.search_step import run_untracked_search

MIN_ROW_COUNT = DEFAULT_FOLD_COUNT


def run_untracked_training(
    experiment: ExperimentConfig, table: Table, thread_count: int
) -> tuple[TrainedModel, ModelCandidate]:
    """Search `experiment` on `table`, and return the winner's model and its selection record.

    `thread_count` trials run at a time, in a process that later calls reuse.
    """
    # One BLAS thread fixes the order of sums, as in `run_training`.
    with get_reusable_workers().acquire_pool(thread_count) as workers, threadpool_limits(1):
        workers.submit(preload_tensorflow)
        ingested = ingest_tables(experiment, table, None, min_row_count=MIN_ROW_COUNT)
        dataset = make_training_dataset(experiment, ingested)
        job = make_search_job(experiment, dataset, full_dataset=None)
        search_result = run_untracked_search(job, workers)
        selection = select_models(job, search_result)
        selection = replace(selection, logged=[selection.winner])
        (model,) = build_models(job, search_result, selection, workers).pre_refit
    return model, selection.winner

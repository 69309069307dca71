"""Prepare a training job: resolve the experiment, then read, split and encode its table.

Nothing is written to the store in this step, so invalid input leaves no run behind.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from ann_exp.config.experiment import ExperimentConfig
from ann_exp.config.loading import CommandSettings
from ann_exp.datatypes.folds import CrossValidationData
from ann_exp.datatypes.lineage import Lineage
from ann_exp.errors import InputError
from ann_exp.evaluation.metric_definitions import choose_metric
from ann_exp.evaluation.segments import read_segment_values
from ann_exp.features.pipeline import build_cross_validation_data
from ann_exp.ingestion.tables import ingest_tables
from ann_exp.io.download import resolve_download
from ann_exp.io.reading import Source, make_source
from ann_exp.runtime.parsing.table import Table
from ann_exp.splitting.dataset import SplitDataset, TrainingDataset, split_dataset
from ann_exp.splitting.holdout import PreviousSplits
from ann_exp.splitting.refit_dataset import combine_labelled_rows, make_refit_dataset
from ann_exp.splitting.table_digest import TableDigest, compute_table_digest
from ann_exp.splitting.time_split import TimeSplit, make_time_split
from ann_exp.tracking.registry.model_settings import SettingsUpdate
from ann_exp.tracking.searches.fingerprint import compute_search_fingerprint
from ann_exp.tuning.search_space import SearchSpace, choose_bin_count, resolve_search_space
from ann_exp.workflows.inheritance.registry_snapshot import load_registry_snapshot
from ann_exp.workflows.inheritance.resolver import ExperimentResolver
from ann_exp.workflows.train.lineage_capture import capture_lineage, describe_source

_NO_REFIT_NOTE = "The model is not refitted on the rows of --test-data. To do so, add --refit."


@dataclass(frozen=True, kw_only=True)
class TrainRequest:
    """The parsed arguments of `train`."""

    settings: CommandSettings
    in_memory_tables: dict[str, Source]  # under the keys `data` and `test_data`
    fresh: bool  # whether to ignore the settings of the registered model


@dataclass(frozen=True)
class SearchJob:
    """The inputs of the search, and of the selection and the assembly of its models."""

    experiment: ExperimentConfig  # with the defaults that depend on the table filled in
    metric: str
    dataset: TrainingDataset
    full_dataset: TrainingDataset | None  # with the holdout rows too, if there is to be a refit
    folds: CrossValidationData
    space: SearchSpace


@dataclass(frozen=True)
class TrainingJob(SearchJob):
    """A search with test rows, and the inputs of the steps that evaluate, log and register it."""

    dataset: SplitDataset
    time_split: TimeSplit | None
    fingerprint: str
    source: Source
    settings_update: SettingsUpdate
    lineage: Lineage
    table_digest: TableDigest
    test_table_digest: TableDigest | None
    inheritance_notes: list[str]
    registered_by: str | None = None  # the call of `register`, if it and not `train` runs the gate

    @property
    def data_hash(self) -> str:
        return self.lineage.data.digest


@dataclass(frozen=True, kw_only=True)
class RawInput:
    """A resolved experiment and its unparsed tables, from a command or from a search's record."""

    experiment: ExperimentConfig
    source: Source
    table: Table
    test_table: Table | None
    lineage: Lineage
    settings_update: SettingsUpdate
    inheritance_notes: list[str]
    previous_splits: PreviousSplits
    split_labels: np.ndarray | None = None  # the recorded split of the labelled rows


@dataclass(frozen=True, kw_only=True)
class SplitInput:
    """Those fields of a `TrainingJob` that are computed from the raw tables."""

    experiment: ExperimentConfig
    dataset: SplitDataset
    full_dataset: TrainingDataset | None
    time_split: TimeSplit | None
    source: Source
    settings_update: SettingsUpdate
    lineage: Lineage
    table_digest: TableDigest
    test_table_digest: TableDigest | None
    inheritance_notes: list[str]


def prepare_training_job(request: TrainRequest) -> TrainingJob:
    """Read, split and encode the data of `request`."""
    return make_training_job(split_raw_input(_read_raw_input(request)))


def make_search_job(
    experiment: ExperimentConfig, dataset: TrainingDataset, full_dataset: TrainingDataset | None
) -> SearchJob:
    """Derive the metric, the folds and the search space from `experiment` and `dataset`."""
    pa.default_memory_pool().release_unused()  # Training does not need the raw cells.

    metric = choose_metric(dataset.schema.target.task, experiment.metric)
    bin_count = choose_bin_count(experiment.network, dataset)
    folds = build_cross_validation_data(dataset, experiment.network, bin_count)
    space = resolve_search_space(experiment, folds)
    experiment = experiment.model_copy(
        update={"space": space.ranges.to_config(experiment.space), "metric": metric}
    )
    return SearchJob(
        experiment=experiment,
        metric=metric,
        dataset=dataset,
        full_dataset=full_dataset,
        folds=folds,
        space=space,
    )


def make_training_job(data: SplitInput) -> TrainingJob:
    """Return the search job of `data`, with its fingerprint and its lineage."""
    search_job = make_search_job(data.experiment, data.dataset, data.full_dataset)
    return TrainingJob(
        **vars(search_job),
        time_split=data.time_split,
        fingerprint=compute_search_fingerprint(search_job.experiment, data.dataset),
        source=data.source,
        settings_update=data.settings_update,
        lineage=data.lineage,
        table_digest=data.table_digest,
        test_table_digest=data.test_table_digest,
        inheritance_notes=data.inheritance_notes,
    )


def _read_raw_input(request: TrainRequest) -> RawInput:
    """Resolve the experiment of `request`, and read its tables."""
    snapshot = load_registry_snapshot(request.settings.name, not request.fresh)
    resolver = ExperimentResolver(snapshot, request.settings)
    source = _resolve_source(resolver.merged_config, request.in_memory_tables.get("data"))
    resolved = resolver.resolve(source)
    experiment = resolved.experiment
    if experiment.download:
        experiment = experiment.model_copy(update={"data": source})
    test_source = request.in_memory_tables.get("test_data", experiment.test_data)
    test_table = None
    test_data = None
    notes = list(resolved.notes)
    if test_source is not None:
        test_table = resolver.read_table(test_source).table
        test_data = describe_source(test_source, test_table)
        if _should_refit(experiment) and not request.settings.stated_config.refit:
            experiment = experiment.model_copy(update={"refit": False})
            notes.append(_NO_REFIT_NOTE)
    return RawInput(
        experiment=experiment,
        source=source,
        table=resolved.table,
        test_table=test_table,
        lineage=capture_lineage(describe_source(source, resolved.table), test_data),
        settings_update=resolved.settings_update,
        inheritance_notes=notes,
        previous_splits=snapshot.splits,
    )


def split_raw_input(raw: RawInput) -> SplitInput:
    """Infer the schema of the tables of `raw`, and split and digest them."""
    ingested = ingest_tables(raw.experiment, raw.table, raw.test_table)
    if raw.split_labels is not None and len(raw.split_labels) != len(ingested.rows.table):
        raise InputError(
            f"{raw.table.source} has {len(ingested.rows.table):,} rows with a target, but the "
            f"search recorded {len(raw.split_labels):,}. Use the original table."
        )
    experiment = raw.experiment.model_copy(update={"task": ingested.columns.schema.target.task})
    dataset = split_dataset(
        experiment, ingested, raw.previous_splits, split_labels=raw.split_labels
    )
    # A misspelled --by column is reported now, and not after the search.
    read_segment_values(dataset.holdout.table, experiment.by)

    full_dataset = None
    if _should_refit(experiment):
        full_dataset = make_refit_dataset(experiment, ingested, combine_labelled_rows(ingested))
    test_table_digest = None
    if raw.test_table is not None:
        test_table_digest = compute_table_digest(raw.test_table, ingested.columns)

    summary = replace(dataset.summary, notes=raw.inheritance_notes + dataset.summary.notes)
    dataset = replace(dataset, summary=summary)
    return SplitInput(
        experiment=experiment,
        dataset=dataset,
        full_dataset=full_dataset,
        time_split=make_time_split(ingested, dataset),
        source=raw.source,
        settings_update=raw.settings_update,
        lineage=raw.lineage,
        table_digest=compute_table_digest(raw.table, ingested.columns),
        test_table_digest=test_table_digest,
        inheritance_notes=raw.inheritance_notes,
    )


def _should_refit(experiment: ExperimentConfig) -> bool:
    return bool(experiment.split.time) if experiment.refit is None else experiment.refit


def _resolve_source(experiment: ExperimentConfig, in_memory_table: Source | None) -> Source:
    """Return `in_memory_table`, or else the table that `experiment` names or downloads."""
    if in_memory_table is not None:
        return make_source(in_memory_table, experiment.query)
    assert experiment.data
    source = make_source(experiment.data, experiment.query)
    if experiment.download:
        return resolve_download(Path(experiment.data), experiment.download)
    return source

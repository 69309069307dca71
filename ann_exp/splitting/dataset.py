"""Split an ingested table into a holdout and cross-validation folds, and parse its features.

Category levels are fitted on the training rows only, and those rows are checked for target
leakage. `holdout.py` chooses the holdout rows, and `splitters.py` has the fold splitters.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ann_exp.config.experiment import ExperimentConfig, SplitConfig
from ann_exp.datatypes.folds import EncodedRows, Fold
from ann_exp.errors import InputError
from ann_exp.ingestion.tables import IngestedData
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.table import Table
from ann_exp.runtime.schema import Schema, parse_feature_matrix, read_weights
from ann_exp.schema_inference.category_levels import find_text_columns, fit_category_levels
from ann_exp.schema_inference.feature_types import key_by_header
from ann_exp.splitting.comparison_keys import infer_key_schema
from ann_exp.splitting.dataset_summary import (
    DatasetSummary,
    add_level_counts,
    list_rare_class_warnings,
    list_split_notes,
)
from ann_exp.splitting.default_columns import list_declared_names
from ann_exp.splitting.holdout import (
    PreviousSplits,
    RowAssignment,
    assign_all_rows_to_training,
    assign_holdout_rows,
    list_learned_entities,
    parse_times,
)
from ann_exp.splitting.row_identity import compute_bootstrap_groups
from ann_exp.splitting.row_index import TEST, TRAIN, RowHashIndex, match_rows
from ann_exp.splitting.splitters import (
    choose_fold_counts,
    make_forward_folds,
    make_strata,
    make_stratified_group_folds,
)
from ann_exp.validation.labelled_rows import LabelledTable
from ann_exp.validation.leakage import check_leakage
from ann_exp.validation.time_outliers import check_time_outliers

FORWARD_VALIDATION_FRACTION = 0.5  # The folds of a time split validate on the later half.


@dataclass(frozen=True)
class HoldoutTable:
    """The raw cells of the test rows, from which a champion parses the columns of its schema."""

    table: Table  # It includes the training rows if `match_rows` needs them to count duplicates.
    indices: np.ndarray  # The test rows of `table`.
    unseen_mask: np.ndarray  # False for a row of a test file that is also a training row.
    requires_new_entities: bool  # Whether the split tests on entities that it does not train on.


@dataclass(frozen=True)
class TrainingDataset:
    """Training rows and their cross-validation folds."""

    schema: Schema  # Its category levels are those of the training rows.
    train: EncodedRows
    texts: Table  # The training rows of the columns that get text features.
    ids: Table  # The training rows of the id columns.
    duplicate_keys: np.ndarray  # Equal for duplicates, and for the rows of an inferred entity.
    splits: tuple[Fold, ...]
    row_index: RowHashIndex
    summary: DatasetSummary

    @property
    def time_column(self) -> Column | None:
        """The column that orders a time split, or None for any other split."""
        return self.row_index.identity.time


@dataclass(frozen=True)
class SplitDataset(TrainingDataset):
    """A training dataset and its test rows, which are a holdout or the rows of a test file."""

    test: EncodedRows
    holdout: HoldoutTable
    key_schema: Schema  # The columns that identify a test row, whichever of them the model uses.


def split_dataset(
    experiment: ExperimentConfig,
    ingested: IngestedData,
    previous_splits: PreviousSplits = (),
    *,
    split_labels: np.ndarray | None = None,
) -> SplitDataset:
    """Split `ingested` as `experiment.split` specifies, and check it for target leakage.

    A row that one of `previous_splits` contains keeps its split label. If several contain it,
    the last one decides. `split_labels`, which a search recorded for these rows, override them.
    """
    table = ingested.rows.table
    test_file_rows = ingested.supplied_test
    if test_file_rows:
        assignment = assign_all_rows_to_training(experiment.split, ingested.columns, ingested.rows)
    else:
        assignment = assign_holdout_rows(
            experiment.split,
            ingested.columns,
            ingested.rows,
            previous_splits if split_labels is None else (),
            declared_names=list_declared_names(experiment),
        )
        if split_labels is not None:
            assignment = _apply_split_labels(assignment, split_labels)
        if not len(assignment.test_indices):
            train_count = len(assignment.train_indices)
            _, fold_count = choose_fold_counts(
                experiment.split.folds, train_count, experiment.effort
            )
            raise _make_group_count_error(experiment.split, table.source, fold_count)
    time_column = assignment.row_index.identity.time
    if time_column and time_column.name not in table.find_columns(experiment.keep).values():
        check_time_outliers(table, time_column.name, parse_times(time_column, table))
    training_table = table.take(assignment.train_indices)
    dataset, features = _build_training_dataset(experiment, ingested, assignment, training_table)

    if test_file_rows:
        test, holdout = _parse_test_file(dataset, test_file_rows)
    else:
        test, holdout = _take_holdout(
            dataset, ingested.rows, features, assignment.test_indices, previous_splits
        )

    leakage_warnings = _check_training_leakage(experiment, dataset, training_table)
    all_targets = np.concatenate([dataset.train.target, test.target])
    summary = replace(
        dataset.summary,
        notes=[
            *ingested.rows.notes,
            *(test_file_rows.notes if test_file_rows else []),
            *list_split_notes(dataset.row_index, holdout.unseen_mask),
        ],
        warnings=[
            *dict.fromkeys(leakage_warnings.values()),
            *list_rare_class_warnings(dataset.schema.target.labels, all_targets),
        ],
        suspicious_columns=list(leakage_warnings),
    )
    return SplitDataset(
        **vars(replace(dataset, summary=summary)),
        test=test,
        holdout=holdout,
        key_schema=infer_key_schema(experiment, ingested.columns, table),
    )


def _apply_split_labels(assignment: RowAssignment, split_labels: np.ndarray) -> RowAssignment:
    """Return `assignment` with the holdout that `split_labels` marks."""
    if np.array_equal(assignment.row_index.split_labels, split_labels):
        return assignment  # Only the default split can differ, since it follows earlier versions.
    order = assignment.sort_rows_by_group()
    is_holdout = split_labels[order] == TEST
    return replace(
        assignment,
        train_indices=order[~is_holdout],
        test_indices=order[is_holdout],
        row_index=replace(assignment.row_index, split_labels=split_labels),
    )


def make_training_dataset(experiment: ExperimentConfig, ingested: IngestedData) -> TrainingDataset:
    """Return all of `ingested.rows` as training rows, with no holdout and no leakage check."""
    assignment = assign_all_rows_to_training(experiment.split, ingested.columns, ingested.rows)
    training_table = ingested.rows.table.take(assignment.train_indices)
    return _build_training_dataset(experiment, ingested, assignment, training_table)[0]


def _build_training_dataset(
    experiment: ExperimentConfig,
    ingested: IngestedData,
    assignment: RowAssignment,
    training_table: Table,
) -> tuple[TrainingDataset, np.ndarray]:
    """Return the dataset of the training rows, and the feature matrix of all the table's rows."""
    table = ingested.rows.table
    train_indices = assignment.train_indices
    target = ingested.rows.target[train_indices]
    declared_kinds = key_by_header(table, experiment.columns, "columns")
    declared_categories = [name for name, kind in declared_kinds.items() if kind == "category"]
    schema = fit_category_levels(
        ingested.columns.schema, training_table, target, declared_categories
    )
    texts = _select_columns(training_table, list(find_text_columns(schema, training_table)))
    features = parse_feature_matrix(schema.features, table)
    train = EncodedRows(
        features=features[train_indices],
        target=target,
        weight=read_weights(schema, table)[train_indices],
        # Renumbering among the training rows keeps the holdout from affecting the folds.
        group=np.unique(assignment.groups[train_indices], return_inverse=True)[1],
    )
    dataset = TrainingDataset(
        schema=schema,
        train=train,
        texts=texts,
        ids=_select_columns(training_table, schema.ids),
        duplicate_keys=assignment.row_index.duplicate_keys[train_indices],
        splits=_make_folds(experiment, train, table.source),
        row_index=assignment.row_index,
        summary=DatasetSummary(
            source=table.source,
            task_reason=ingested.task_reason,
            decisions=add_level_counts(ingested.columns.decisions, schema, texts.columns),
            entities=list_learned_entities(ingested.columns.schema, table),
        ),
    )
    return dataset, features


def _select_columns(table: Table, names: Sequence[str]) -> Table:
    return replace(table, columns={name: table.columns[name] for name in names})


def _parse_test_file(
    dataset: TrainingDataset, rows: LabelledTable
) -> tuple[EncodedRows, HoldoutTable]:
    """Return the `rows` of a test file, parsed with the schema of `dataset` and as raw cells."""
    features = parse_feature_matrix(dataset.schema.features, rows.table)
    holdout = HoldoutTable(
        table=rows.table,
        indices=np.arange(len(rows.table)),
        unseen_mask=match_rows(dataset.row_index, dataset.schema, rows.table).same != TRAIN,
        requires_new_entities=False,
    )
    return _make_test_rows(dataset, rows.table, features, rows.target), holdout


def _take_holdout(
    dataset: TrainingDataset,
    rows: LabelledTable,
    features: np.ndarray,
    test_indices: np.ndarray,
    previous_splits: PreviousSplits,
) -> tuple[EncodedRows, HoldoutTable]:
    """Return `rows` at `test_indices`, parsed and as raw cells. `features` covers all `rows`."""
    test_table = rows.table.take(test_indices)
    holdout = HoldoutTable(
        table=rows.table,
        indices=test_indices,
        unseen_mask=np.ones(len(test_indices), bool),
        requires_new_entities=not (dataset.time_column or dataset.summary.entities),
    )
    if not any(row_index.identity.duplicates_are_distinct for _, row_index in previous_splits):
        # No champion needs the training rows to count duplicates, so their cells can be freed.
        holdout = replace(holdout, table=test_table, indices=np.arange(len(test_indices)))
    test = _make_test_rows(dataset, test_table, features[test_indices], rows.target[test_indices])
    return test, holdout


def _make_test_rows(
    dataset: TrainingDataset, table: Table, features: np.ndarray, target: np.ndarray
) -> EncodedRows:
    groups = compute_bootstrap_groups(dataset.row_index.identity, dataset.schema, table)
    weights = read_weights(dataset.schema, table)
    return EncodedRows(features=features, target=target, weight=weights, group=groups)


def _check_training_leakage(
    experiment: ExperimentConfig, dataset: TrainingDataset, training_table: Table
) -> dict[str, str]:
    """Run `check_leakage` on the training rows, and return each suspicious column's warning."""
    exempt_names = list(experiment.keep)
    groups: np.ndarray | None = dataset.train.group
    if experiment.split.time:
        exempt_names.append(experiment.split.time)  # A trend over time is not leakage.
        groups = None
    return check_leakage(
        dataset.schema,
        training_table,
        features=dataset.train.features,
        target=dataset.train.target,
        kept=training_table.find_columns(exempt_names).values(),
        groups=groups,
    )


def _make_folds(experiment: ExperimentConfig, train: EncodedRows, source: str) -> tuple[Fold, ...]:
    """Return the cross-validation folds of `train`. `source` names its table in errors."""
    split = experiment.split
    group_count = int(train.group.max()) + 1
    partition_count, fold_count = choose_fold_counts(split.folds, len(train), experiment.effort)
    if group_count < max(fold_count, 2):
        raise _make_group_count_error(split, source, fold_count)
    if len(np.unique(train.target)) < 2:
        raise InputError(
            f"{source}: all training rows have the same target. Add rows with other values."
        )
    if split.folds == 1:
        return make_forward_folds(train.group, 1, split.validation)
    if split.time:
        return make_forward_folds(train.group, fold_count, FORWARD_VALIDATION_FRACTION)
    folds = make_stratified_group_folds(
        train.group, make_strata(train.target), min(partition_count, group_count), experiment.seed
    )
    return folds[:fold_count]


def _make_group_count_error(split: SplitConfig, source: str, fold_count: int) -> InputError:
    if split.time:
        units = f"times in {split.time!r}"
    elif split.group:
        units = f"groups in {split.group!r}"
    else:
        units = "distinct rows"
    return InputError(
        f"{source} has too few {units} for a holdout and {fold_count} folds, which need at least "
        f"{max(fold_count, 2) + 1}. Add some, or lower `split.folds` in an experiment file."
    )

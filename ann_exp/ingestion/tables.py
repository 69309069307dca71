"""Ingest an experiment's tables: infer the task and the schema, and select the labelled rows."""

from dataclasses import dataclass
from itertools import chain

from ann_exp.config.experiment import ExperimentConfig, TaskConfig
from ann_exp.errors import InputError
from ann_exp.io.readers.read_options import ReadOptions
from ann_exp.io.reading import Source, read_table
from ann_exp.runtime.parsing.table import Table
from ann_exp.schema_inference.feature_types import InferredSchema, infer_schema, infer_weight_column
from ann_exp.schema_inference.target_task import infer_target
from ann_exp.validation.labelled_rows import (
    LabelledTable,
    drop_rows_by_weight_column,
    select_labelled_rows,
)
from ann_exp.validation.sentinels import check_sentinel_values

MIN_LABELLED_ROWS = 20


@dataclass(frozen=True)
class IngestedData:
    """The labelled rows and their inferred schema, before the train-test split.

    Attributes:
        columns: The inferred schema, with the reasons for each column's type.
        task_reason: Why the task (binary, multiclass or regression) was selected.
        rows: The labelled rows of the training table.
        supplied_test: The labelled rows of --test-data, if it was set.
    """

    columns: InferredSchema
    task_reason: str
    rows: LabelledTable
    supplied_test: LabelledTable | None


def read_experiment_table(experiment: ExperimentConfig, source: Source) -> Table:
    """Read `source` into memory, with the read options of `experiment`."""
    read_options = ReadOptions(
        encoding=experiment.encoding,
        decimal=experiment.decimal,
        date_order=experiment.date_order,
        expected_columns=[experiment.target],
        target=experiment.target,
        missing=list(chain.from_iterable(experiment.missing.values())),
    )
    return read_table(source, read_options)


def ingest_tables(
    task_config: TaskConfig,
    table: Table,
    test_table: Table | None,
    *,
    min_row_count: int = MIN_LABELLED_ROWS,
) -> IngestedData:
    """Infer the target and the schema from `table`, and validate it and any `test_table`.

    Rows without a target or with a sample weight of 0 are dropped, and `min_row_count` must
    remain. A regression target is checked for sentinel values, unless `task_config.keep` names it.
    """
    target, task_reason = infer_target(table, task_config)
    weight_column = infer_weight_column(table, task_config, target)
    rows = drop_rows_by_weight_column(select_labelled_rows(table, target), weight_column)
    if len(rows.table) < min_row_count:
        raise InputError(
            f"{table.source} has too few rows with a target: {len(rows.table)}. "
            f"Training and testing need at least {min_row_count}."
        )
    inferred_schema = infer_schema(rows.table, test_table, task_config, target)

    test_rows = None
    if test_table is not None:
        test_table.require_columns(inferred_schema.schema.names, "which the training table has")
        test_rows = drop_rows_by_weight_column(
            select_labelled_rows(test_table, target), weight_column
        )

    kept_headers = table.require_columns(task_config.keep, "which `keep` names")
    if target.task == "regression" and target.name not in kept_headers:
        check_sentinel_values(rows.table, target.name, rows.target, None)
        if test_rows is not None:
            check_sentinel_values(test_rows.table, target.name, test_rows.target, rows.target)
    return IngestedData(
        columns=inferred_schema, task_reason=task_reason, rows=rows, supplied_test=test_rows
    )

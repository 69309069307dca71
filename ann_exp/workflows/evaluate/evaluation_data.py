"""Read the labelled rows for `evaluate`, join any separate labels to them, and score them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from ann_exp.evaluation.labelled_predictions import make_labelled_predictions
from ann_exp.evaluation.metrics import Predictions
from ann_exp.io.readers.read_options import ReadOptions
from ann_exp.io.reading import Source, read_table
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.table import Table
from ann_exp.runtime.predictive_model import ModelOutput, PredictiveModel
from ann_exp.runtime.schema import Schema, Target
from ann_exp.runtime.trained_model import TrainedModel
from ann_exp.schema_inference.feature_types import key_by_header
from ann_exp.splitting.row_identity import RowIdentityConfig
from ann_exp.splitting.row_index import TRAIN, RowHashIndex, match_rows
from ann_exp.validation.label_join import JoinColumns, LabelJoinSummary, join_labels
from ann_exp.validation.labelled_rows import drop_zero_weight_rows, select_labelled_rows
from ann_exp.validation.sentinels import check_sentinel_values


@dataclass(frozen=True)
class EvaluationInput:
    """The data sources of an evaluation, and the options that say how to read them."""

    source: Source
    labels: Source | None  # a separate table with the target, if `source` lacks it
    read_options: ReadOptions
    missing: Mapping[str, Sequence[str]]  # additional missing-value markers, by column
    keep: Sequence[str]  # the columns that are exempt from the check for sentinels
    ids: Sequence[str]  # the columns on which `labels` is joined, if specified


@dataclass(frozen=True, kw_only=True)
class EvaluationData:
    """A model's predictions for the labelled rows."""

    model_output: ModelOutput
    predictions: Predictions
    is_new: np.ndarray  # False for the rows that the model was trained on
    join_summary: LabelJoinSummary | None
    notes: list[str]
    lacks_weights: bool  # The model was trained with a weight column that these rows lack.


def load_evaluation_data(
    model: PredictiveModel, row_index: RowHashIndex, evaluation_input: EvaluationInput
) -> EvaluationData:
    """Score the labelled rows of `evaluation_input` with `model`, whose rows `row_index` has."""
    feature_table, label_table = _read_tables(model.schema, evaluation_input)
    # The two tables may differ in length. This one only resolves column names to headers.
    all_columns = replace(feature_table, columns=label_table.columns | feature_table.columns)
    schema = _add_missing_markers(model.schema, all_columns, evaluation_input.missing)
    kept_headers = all_columns.require_columns(evaluation_input.keep, "which `keep` names")

    labelled_table = select_labelled_rows(label_table, schema.target)
    (target_header,) = label_table.find_columns([schema.target.name]).values()
    if schema.target.task == "regression" and target_header not in kept_headers:
        check_sentinel_values(
            labelled_table.table, target_header, labelled_table.target, _get_target_edges(model)
        )
    join_summary = None
    if evaluation_input.labels is not None:
        # The label table overrides a target column in the feature table.
        feature_table = _drop_column(feature_table, schema.target.name)
        join_columns = _get_join_columns(model, row_index.identity, evaluation_input.ids)
        labelled_table, join_summary = join_labels(feature_table, labelled_table, join_columns)
    if schema.weight and not labelled_table.table.find_columns([schema.weight.name]):
        labelled_table.notes.append(
            f"There is no column {schema.weight.name!r}, so all rows have equal weight, and the "
            "weighted scores from training do not compare."
        )
        schema = replace(schema, weight=None)

    table, target_values, notes = drop_zero_weight_rows(labelled_table, schema)
    model_output = replace(model, schema=schema).score_table(table)  # type: ignore[type-var]
    predictions = make_labelled_predictions(
        model_output,
        target_values,
        schema=schema,
        row_identity=row_index.identity,
        threshold=model.threshold,
    )
    return EvaluationData(
        model_output=model_output,
        predictions=predictions,
        is_new=match_rows(row_index, schema, table).same != TRAIN,
        join_summary=join_summary,
        notes=notes,
        lacks_weights=schema.weight != model.schema.weight,
    )


def _read_tables(schema: Schema, evaluation_input: EvaluationInput) -> tuple[Table, Table]:
    """Return the feature table and the label table, which are one unless labels are separate."""
    target_name = schema.target.name
    missing_markers = [*schema.missing_markers, *chain(*evaluation_input.missing.values())]
    read_options = replace(evaluation_input.read_options, missing=missing_markers)
    if evaluation_input.labels is None:
        expected_columns = [*schema.names, target_name]
        read_options = replace(read_options, expected_columns=expected_columns, target=target_name)
        table = read_table(evaluation_input.source, read_options)
        return table, table
    feature_options = replace(read_options, expected_columns=schema.names)
    label_options = replace(read_options, expected_columns=[target_name], target=target_name)
    feature_table = read_table(evaluation_input.source, feature_options)
    return feature_table, read_table(evaluation_input.labels, label_options)


def _add_missing_markers(
    schema: Schema, table: Table, markers_by_name: Mapping[str, Sequence[str]]
) -> Schema:
    """Return `schema` with `markers_by_name` added to the missing-value markers of its columns."""
    markers_by_header = key_by_header(table, dict(markers_by_name), "missing")
    headers = table.find_columns([*schema.names, schema.target.name])

    def add_markers[T: (Column, Target)](column: T) -> T:
        markers: Sequence[str] = markers_by_header.get(headers.get(column.name, ""), ())
        return replace(column, missing=(*column.missing, *markers))

    features = tuple(add_markers(column) for column in schema.features)
    return replace(schema, features=features, target=add_markers(schema.target))


def _get_target_edges(model: PredictiveModel) -> np.ndarray | None:
    """Return the bin edges of the training target of `model`, in the target's units."""
    if not isinstance(model, TrainedModel):
        return None
    encoder = model.encoder
    return np.ravel(encoder.target_edges * encoder.target_scale + encoder.target_center)


def _drop_column(table: Table, name: str) -> Table:
    dropped_headers = table.find_columns([name]).values()
    columns = {
        header: cells for header, cells in table.columns.items() if header not in dropped_headers
    }
    return replace(table, columns=columns)


def _get_join_columns(
    model: PredictiveModel, row_identity: RowIdentityConfig, requested_ids: Sequence[str]
) -> JoinColumns:
    """Collect the columns that can identify a row: IDs, or else entities with a time."""
    time_column = row_identity.time
    entities = [
        name
        for name in model.drift_reference.row_keys
        if not time_column or name != time_column.name
    ]
    if row_identity.group and time_column and row_identity.group not in entities:
        entities.append(row_identity.group)
    return JoinColumns(
        requested_ids=requested_ids, model_ids=model.schema.ids, entities=entities, time=time_column
    )

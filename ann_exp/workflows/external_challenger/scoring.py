"""Wrap an external MLflow pyfunc as a `PredictiveModel`, and score a labelled table with it.

An external model has no training data here, so its schema and drift reference come from that table.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ann_exp.config.experiment import ExperimentConfig
from ann_exp.errors import InputError
from ann_exp.evaluation.holdout_predictions import HoldoutPredictions, make_holdout_predictions
from ann_exp.evaluation.labelled_predictions import make_labelled_predictions
from ann_exp.evaluation.metrics import Predictions
from ann_exp.evaluation.thresholds import DEFAULT_THRESHOLD, compute_cost_threshold
from ann_exp.external_models.adapter import (
    ExternalModel,
    align_outputs,
    call_external_model,
    has_probability_outputs,
    make_external_input,
)
from ann_exp.ingestion.tables import MIN_LABELLED_ROWS
from ann_exp.monitoring.reference_fitting import build_drift_reference
from ann_exp.monitoring.time_variation import add_time_variation
from ann_exp.runtime.drift_reference import DriftReference
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.table import Table
from ann_exp.runtime.predictive_model import ModelOutput
from ann_exp.runtime.schema import Schema, Target, parse_feature_matrix
from ann_exp.schema_inference.category_levels import fit_category_levels
from ann_exp.schema_inference.feature_types import InferredSchema, infer_schema
from ann_exp.splitting.comparison_keys import compute_comparison_keys, infer_key_schema
from ann_exp.splitting.holdout import index_table_rows
from ann_exp.splitting.row_index import TEST, RowHashIndex
from ann_exp.tracking.registry.external_artifacts import LoadedPyfunc
from ann_exp.validation.labelled_rows import drop_zero_weight_rows, select_labelled_rows

NON_FEATURE_KINDS = ("id", "weight", "dropped")


@dataclass(frozen=True, kw_only=True)
class ExternalChallenger:
    """An external model with its predictions for the labelled table."""

    pyfunc: LoadedPyfunc
    model: ExternalModel
    row_index: RowHashIndex  # marks every row of the table as a test row
    model_output: ModelOutput
    predictions: Predictions
    holdout_predictions: HoldoutPredictions  # `predictions` as they are stored for `compare`
    notes: list[str]


def score_external_model(
    pyfunc: LoadedPyfunc,
    table: Table,
    *,
    experiment: ExperimentConfig,
    target: Target,
    output_labels: Sequence[str],
) -> ExternalChallenger:
    """Score the rows of `table` that have a value of `target` with `pyfunc`.

    `output_labels` names the classes that its outputs 0, 1, ... stand for, and may be empty.
    """
    # A sentinel that the champion reads as a missing value may be a valid input to this model.
    inference_config = experiment.model_copy(update={"missing": {}})
    labelled_table = select_labelled_rows(table, target)
    inferred = infer_schema(labelled_table.table, None, inference_config, target)
    table, target_values, notes = drop_zero_weight_rows(labelled_table, inferred.schema)
    if len(table) < MIN_LABELLED_ROWS:
        raise InputError(
            f"{table.source} has {len(table)} labelled rows, and {MIN_LABELLED_ROWS} are needed."
        )

    input_types, features = _select_inputs(pyfunc, table, inferred)
    inputs = tuple(
        make_external_input(name, input_type, table, inferred.full_schema.features)
        for name, input_type in input_types.items()
    )
    schema = replace(inferred.schema, features=features)
    schema = fit_category_levels(schema, table, target_values, ())

    raw_outputs = call_external_model(pyfunc, inputs, table)
    has_probabilities = has_probability_outputs(raw_outputs, target)
    outputs = align_outputs(raw_outputs, target, output_labels, has_probabilities)
    if target.labels and not has_probabilities:
        notes.append("It gives labels and no probabilities, so it is judged by its labels.")

    row_index = index_table_rows(experiment.split, inferred._replace(schema=schema), table)
    row_index = replace(row_index, split_labels=np.full(len(table), TEST, np.int8))
    model_output = ModelOutput(table, parse_feature_matrix(schema.features, table), outputs)
    threshold = compute_cost_threshold(schema.costs) if schema.costs else DEFAULT_THRESHOLD
    predictions = make_labelled_predictions(
        model_output,
        target_values,
        schema=schema,
        row_identity=row_index.identity,
        threshold=threshold,
    )
    drift_reference = _make_drift_reference(
        schema, predictions, table=table, time_column=row_index.identity.time
    )
    model = ExternalModel(
        schema, threshold, drift_reference, inputs, tuple(output_labels), has_probabilities, pyfunc
    )
    keys = compute_comparison_keys(infer_key_schema(inference_config, inferred, table), table)
    holdout_predictions = make_holdout_predictions(
        predictions, schema, keys=keys, unseen_mask=np.ones(len(table), bool)
    )
    return ExternalChallenger(
        pyfunc=pyfunc,
        model=model,
        row_index=row_index,
        model_output=model_output,
        predictions=predictions,
        holdout_predictions=holdout_predictions,
        notes=notes,
    )


def _select_inputs(
    pyfunc: LoadedPyfunc, table: Table, inferred: InferredSchema
) -> tuple[dict[str, str], tuple[Column, ...]]:
    """Return the MLflow type of each input of `pyfunc` by name, and the features to monitor.

    Without a signature that names its inputs, it gets the columns of `table` apart from the target,
    and their types are empty.
    """
    (target_header,) = table.find_columns([inferred.schema.target.name]).values()
    if pyfunc.inputs:
        headers = table.require_columns(list(pyfunc.inputs), "which the external model needs")
        if target_header in headers:
            raise InputError(
                f"The external model takes the target, {target_header!r}, as an input."
            )
        features = tuple(
            column for column in inferred.full_schema.features if column.name in headers
        )
        return pyfunc.inputs, features or inferred.schema.features
    excluded_headers = {target_header}
    if pyfunc.takes_matrix:  # It cannot select its columns by name.
        excluded_headers |= {
            decision.column for decision in inferred.decisions if decision.kind in NON_FEATURE_KINDS
        }
    input_types = {header: "" for header in table.columns if header not in excluded_headers}
    return input_types, inferred.schema.features


def _make_drift_reference(
    schema: Schema, predictions: Predictions, *, table: Table, time_column: Column | None
) -> DriftReference:
    """Summarize the rows of `predictions`, and how they vary over any `time_column` of `table`."""
    drift_reference = build_drift_reference(schema, predictions.rows, predictions.outputs)
    time_names = (time_column.name,) if time_column else ()
    drift_reference = replace(
        drift_reference, nonstationary_columns=time_names, row_keys=time_names
    )
    if not time_column:
        return drift_reference
    times = parse_feature_matrix([time_column], table)[:, 0]
    return add_time_variation(drift_reference, schema, predictions.rows.features, times=times)

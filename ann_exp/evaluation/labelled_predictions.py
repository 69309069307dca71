"""Join a model's output for a labelled table with the target, sample weights and row groups."""

import numpy as np

from ann_exp.datatypes.folds import EncodedRows
from ann_exp.evaluation.metrics import Predictions
from ann_exp.runtime.predictive_model import ModelOutput
from ann_exp.runtime.schema import Schema, read_weights
from ann_exp.splitting.row_identity import RowIdentityConfig, compute_bootstrap_groups


def make_labelled_predictions(
    model_output: ModelOutput,
    target_values: np.ndarray,
    *,
    schema: Schema,
    row_identity: RowIdentityConfig,
    threshold: float,
) -> Predictions:
    """Return what the metrics need to compare `model_output` with `target_values`.

    `schema` supplies the task, the weight column and the costs. `row_identity` determines which
    rows the bootstrap resamples together.
    """
    groups = compute_bootstrap_groups(row_identity, schema, model_output.table)
    rows = EncodedRows(
        features=model_output.features,
        target=target_values,
        weight=read_weights(schema, model_output.table),
        group=groups,
    )
    return Predictions(
        task=schema.target.task,
        rows=rows,
        outputs=model_output.outputs,
        threshold=threshold,
        costs=schema.costs,
    )

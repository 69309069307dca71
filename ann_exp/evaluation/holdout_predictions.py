"""A model's predictions for its test rows, in the form in which each search stores them."""

from dataclasses import dataclass

import numpy as np

from ann_exp.datatypes.folds import EncodedRows
from ann_exp.evaluation.metrics import Predictions
from ann_exp.runtime.schema import Schema, Target
from ann_exp.splitting.comparison_keys import ComparisonKeys, compute_comparison_keys
from ann_exp.splitting.dataset import SplitDataset


@dataclass(frozen=True, kw_only=True)
class HoldoutPredictions:
    """Everything that scoring and pairing the predictions needs. It holds no feature value."""

    schema: Schema  # The target, the weight column and the costs. It has no features.
    threshold: float
    outputs: np.ndarray
    target_values: np.ndarray  # Values, or indices into `target.labels`.
    weights: np.ndarray
    groups: np.ndarray  # The clusters of the bootstrap.
    unseen_mask: np.ndarray  # False for a row of a test file that is also a training row.
    keys: ComparisonKeys

    @property
    def target(self) -> Target:
        return self.schema.target

    def to_predictions(self) -> Predictions:
        """Return the predictions for all rows, as the metrics take them."""
        rows = EncodedRows(
            features=np.empty((len(self.outputs), 0)),
            target=self.target_values,
            weight=self.weights,
            group=self.groups,
        )
        return Predictions(
            self.target.task, rows, self.outputs, threshold=self.threshold, costs=self.schema.costs
        )


def make_holdout_predictions(
    predictions: Predictions, schema: Schema, *, keys: ComparisonKeys, unseen_mask: np.ndarray
) -> HoldoutPredictions:
    """Return the `predictions` of the model with `schema`, for the rows with these `keys`."""
    return HoldoutPredictions(
        schema=Schema((), schema.target, weight=schema.weight, costs=predictions.costs),
        threshold=predictions.threshold,
        outputs=predictions.outputs,
        target_values=predictions.target,
        weights=predictions.rows.weight,
        groups=predictions.rows.group,
        unseen_mask=unseen_mask,
        keys=keys,
    )


def make_dataset_predictions(dataset: SplitDataset, predictions: Predictions) -> HoldoutPredictions:
    """Return the `predictions` for the test rows of `dataset`, with the keys of those rows."""
    holdout = dataset.holdout
    keys = compute_comparison_keys(dataset.key_schema, holdout.table.take(holdout.indices))
    return make_holdout_predictions(
        predictions, dataset.schema, keys=keys, unseen_mask=holdout.unseen_mask
    )

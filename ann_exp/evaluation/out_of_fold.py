"""Cross-validation scores, computed on the pooled out-of-fold predictions of all folds.

The outputs are those that scikit-learn's `cross_val_predict` would give.
"""

from dataclasses import replace

import numpy as np

from ann_exp.datatypes.folds import CrossValidationData
from ann_exp.evaluation.metric_definitions import list_metric_names
from ann_exp.evaluation.metrics import Predictions, compute_metrics
from ann_exp.evaluation.thresholds import choose_threshold


def make_out_of_fold_predictions(
    folds: CrossValidationData, outputs: np.ndarray, metric: str
) -> Predictions:
    """Pair `outputs` with the validation rows of `folds`, at the threshold chosen for `metric`.

    The rows have no feature columns: no metric reads them, and each trial would copy the matrix.
    """
    rows = replace(folds.rows, features=folds.rows.features[:, :0])
    predictions = Predictions(
        task=folds.task,
        rows=rows.take(folds.validation_indices),
        outputs=outputs,
        costs=folds.costs,
    )
    return predictions._replace(threshold=choose_threshold(predictions, metric).value)


def compute_cv_scores(
    folds: CrossValidationData, outputs: np.ndarray, metric: str
) -> dict[str, float]:
    """Return every metric of the out-of-fold `outputs`, at the threshold chosen for `metric`."""
    return compute_validation_scores(make_out_of_fold_predictions(folds, outputs, metric))


def compute_validation_scores(predictions: Predictions) -> dict[str, float]:
    """Return every metric of out-of-fold `predictions`, and their loss under the name `loss`."""
    if not len(predictions.rows):
        return {}
    names = list(list_metric_names(predictions.task))
    if predictions.costs:
        names.append("cost")
    scores = compute_metrics(predictions, names)
    return {"loss": scores[names[0]], **scores}

"""Loss functions, each with its link, gradient, per-row loss and best constant.

`Loss` is the counterpart of scikit-learn's `BaseLoss`. Each task has a loss (`get_default_loss`)
that early stopping, the baselines, ensemble selection and the metrics share. A regression network
may train on another one, which its `head` hyperparameter selects (`get_head_loss`).

To add a loss, write a subclass and list it in `LOSSES`.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .arrays import Task, Tensor, divide_no_nan
from .encoder import FeatureEncoder
from .links import DEFAULT_LINK, LOG_LINK, MAX_LOG_OUTPUT, get_inverse_link

MIN_PROBABILITY = 1e-15  # Keeps the logarithm of a prediction finite.
UNSEEN_CLASS_PSEUDOCOUNT = 0.5  # The pseudo-count of a class that a fold has no row of.
MIN_BIN_PROBABILITY = 1e-4
BIN_QUANTILE_COUNT = 1_000


class TargetStatistics(NamedTuple):
    """The statistics of each fold's target that gradients depend on."""

    edges: Tensor  # [folds, 1, target bins + 1], as `FeatureEncoder.target_edges`
    coefficient_of_variation: Tensor  # [folds, 1, 1]; 0 unless the loss has the log link


class Loss(ABC):
    """A loss of raw outputs (logits, or values before the inverse link) against a target."""

    task: ClassVar[Task]
    head: ClassVar[str] = ""  # The value of the `head` hyperparameter that selects this loss.
    link: ClassVar[str] = DEFAULT_LINK
    min_output_count: ClassVar[int] = 1  # The gradient is undefined for fewer raw outputs.

    def count_outputs(self, prediction_width: int, encoder: FeatureEncoder) -> int:
        """Return the number of raw outputs that yield `prediction_width` prediction columns."""
        return prediction_width

    @abstractmethod
    def compute_gradient(
        self, xp: Any, raw_outputs: Tensor, target: Tensor, statistics: TargetStatistics
    ) -> Tensor:
        """Return the derivative of each row's loss with respect to `raw_outputs`.

        `raw_outputs` is [folds, rows, outputs], and `target` is [folds, rows], standardized for
        a regression. `xp` must provide the operations of `keras.ops` that the loss uses.
        """

    @abstractmethod
    def compute_row_losses(self, predictions: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Return each row's loss for `predictions`, which are values or class probabilities."""

    @abstractmethod
    def compute_best_constant(
        self, target: np.ndarray, weights: np.ndarray, output_count: int, target_edges: np.ndarray
    ) -> np.ndarray:
        """Return the `output_count` constant raw outputs with the lowest loss on one fold.

        `target` is standardized for a regression, and `target_edges` are that fold's bin edges.
        """

    @abstractmethod
    def convert_for_monitoring(
        self, encoder: FeatureEncoder, raw_outputs: np.ndarray
    ) -> np.ndarray:
        """Convert `raw_outputs` to the logits or standardized values that early stopping takes."""

    @abstractmethod
    def compute_monitored_metrics(
        self, outputs: np.ndarray, target: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return each row's `loss` and other metrics for `outputs` of `convert_for_monitoring`."""


class ClassificationLoss(Loss):
    """A cross-entropy. It is monitored on logits, which is stable for confident predictions."""

    def convert_for_monitoring(
        self, encoder: FeatureEncoder, raw_outputs: np.ndarray
    ) -> np.ndarray:
        return raw_outputs

    def compute_row_losses(self, predictions: np.ndarray, target: np.ndarray) -> np.ndarray:
        probabilities = self._expand_probabilities(predictions.astype(float))
        likelihoods = probabilities[np.arange(len(target)), target]
        return np.asarray(-np.log(np.maximum(likelihoods, MIN_PROBABILITY)))

    def _expand_probabilities(self, predictions: np.ndarray) -> np.ndarray:
        """Return a column for each class."""
        if predictions.shape[1] == 1:
            return np.hstack([1 - predictions, predictions])
        return predictions

    def _compute_log_class_counts(
        self, target: np.ndarray, weights: np.ndarray, class_count: int
    ) -> np.ndarray:
        counts = np.bincount(target.astype(np.intp), weights, class_count)
        return np.asarray(np.log(np.where(counts, counts, UNSEEN_CLASS_PSEUDOCOUNT)))


class BinaryCrossEntropy(ClassificationLoss):
    """The log loss of one logit, which is that of the positive class."""

    task = "binary"

    def compute_gradient(
        self, xp: Any, raw_outputs: Tensor, target: Tensor, statistics: TargetStatistics
    ) -> Tensor:
        return xp.sigmoid(raw_outputs) - target[:, :, None]

    def compute_best_constant(
        self, target: np.ndarray, weights: np.ndarray, output_count: int, target_edges: np.ndarray
    ) -> np.ndarray:
        return np.diff(self._compute_log_class_counts(target, weights, 2))

    def compute_monitored_metrics(
        self, outputs: np.ndarray, target: np.ndarray
    ) -> dict[str, np.ndarray]:
        margins = outputs[..., 0] * (2 * target - 1)
        losses = np.log1p(np.exp(-abs(margins))) - np.minimum(margins, 0)
        return {"loss": losses, "accuracy": margins >= 0}


class CategoricalCrossEntropy(ClassificationLoss):
    """The log loss of a softmax over one logit for each class."""

    task = "multiclass"

    def compute_gradient(
        self, xp: Any, raw_outputs: Tensor, target: Tensor, statistics: TargetStatistics
    ) -> Tensor:
        return xp.softmax(raw_outputs) - xp.one_hot(xp.cast(target, "int32"), raw_outputs.shape[-1])

    def compute_best_constant(
        self, target: np.ndarray, weights: np.ndarray, output_count: int, target_edges: np.ndarray
    ) -> np.ndarray:
        logits = self._compute_log_class_counts(target, weights, output_count)
        return np.asarray(logits - logits.mean())

    def compute_monitored_metrics(
        self, outputs: np.ndarray, target: np.ndarray
    ) -> dict[str, np.ndarray]:
        shifted = outputs - outputs.max(axis=-1, keepdims=True)
        margins = np.take_along_axis(shifted, target.astype(np.intp)[..., None], -1)[..., 0]
        losses = np.log(np.exp(shifted).sum(axis=-1)) - margins
        return {"loss": losses, "accuracy": margins >= 0}


class RegressionLoss(Loss):
    """A loss of a numeric target. It is monitored on standardized predictions."""

    task = "regression"

    def compute_best_constant(
        self, target: np.ndarray, weights: np.ndarray, output_count: int, target_edges: np.ndarray
    ) -> np.ndarray:
        """Return the weighted mean, which is 0 because `target` is centred on it."""
        return np.zeros(output_count)

    def convert_for_monitoring(
        self, encoder: FeatureEncoder, raw_outputs: np.ndarray
    ) -> np.ndarray:
        invert_link = get_inverse_link(self.task, self.link, raw_outputs.shape[-1])
        return np.asarray(invert_link(np, encoder, raw_outputs))

    def compute_monitored_metrics(
        self, outputs: np.ndarray, target: np.ndarray
    ) -> dict[str, np.ndarray]:
        return {"loss": self.compute_row_losses(outputs, target)}


class SquaredError(RegressionLoss):
    """The squared error of the predicted value."""

    head = "linear"

    def compute_gradient(
        self, xp: Any, raw_outputs: Tensor, target: Tensor, statistics: TargetStatistics
    ) -> Tensor:
        return 2 * (raw_outputs - target[:, :, None])

    def compute_row_losses(self, predictions: np.ndarray, target: np.ndarray) -> np.ndarray:
        return np.asarray(np.square(predictions[..., 0] - target))


class HalfPoissonDeviance(RegressionLoss):
    """The Poisson loss with a log link, which suits skewed amounts and preserves their mean."""

    head = "log"
    link = LOG_LINK

    def compute_gradient(
        self, xp: Any, raw_outputs: Tensor, target: Tensor, statistics: TargetStatistics
    ) -> Tensor:
        # The prediction minus the target, both as ratios to the mean.
        predicted_ratio = xp.exp(xp.minimum(raw_outputs, MAX_LOG_OUTPUT))
        return predicted_ratio - 1 - target[:, :, None] * statistics.coefficient_of_variation

    def compute_row_losses(self, predictions: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Both arguments must be in the target's unit, and not standardized."""
        means = np.maximum(predictions[..., 0], np.finfo(np.float32).tiny)
        log_ratios = np.log(np.where(target > 0, target / means, 1))
        return np.asarray(target * log_ratios - target + means)


class OrdinalCrossEntropy(SquaredError):
    """Regression as ordinal classification, with one logit for each bin of the target's range.

    Each output learns by cross-entropy whether the target exceeds its bin. That gives a richer
    signal than one value, and is robust to outliers. The prediction estimates the mean, so its
    per-row loss is the squared error.
    """

    head = "steps"
    min_output_count = 2

    def count_outputs(self, prediction_width: int, encoder: FeatureEncoder) -> int:
        return int(encoder.target_edges.shape[-1]) - 1

    def compute_gradient(
        self, xp: Any, raw_outputs: Tensor, target: Tensor, statistics: TargetStatistics
    ) -> Tensor:
        labels = self._compute_soft_labels(xp, statistics.edges, target[:, :, None])
        return xp.sigmoid(raw_outputs) - labels

    def compute_best_constant(
        self, target: np.ndarray, weights: np.ndarray, output_count: int, target_edges: np.ndarray
    ) -> np.ndarray:
        quantiles = np.quantile(target, np.linspace(0, 1, BIN_QUANTILE_COUNT)).astype(np.float32)
        labels = self._compute_soft_labels(np, target_edges, quantiles[:, None])
        probabilities = labels.mean(axis=0).clip(MIN_BIN_PROBABILITY, 1 - MIN_BIN_PROBABILITY)
        return np.asarray(np.log(probabilities / (1 - probabilities)))

    def _compute_soft_labels(self, xp: Any, edges: Tensor, target: Tensor) -> Tensor:
        """Return the fraction of each bin that lies below `target`, as [..., rows, bins]."""
        lower_edges = edges[..., :-1]
        upper_edges = edges[..., 1:]
        return xp.clip(divide_no_nan(xp, target - lower_edges, upper_edges - lower_edges), 0, 1)


# The first loss of a task is its default.
LOSSES: tuple[Loss, ...] = (
    BinaryCrossEntropy(),
    CategoricalCrossEntropy(),
    SquaredError(),
    HalfPoissonDeviance(),
    OrdinalCrossEntropy(),
)


def list_losses(task: Task) -> list[Loss]:
    return [loss for loss in LOSSES if loss.task == task]


def get_default_loss(task: Task) -> Loss:
    """Return the loss by which every estimator of `task` is validated and compared."""
    return list_losses(task)[0]


def get_head_loss(task: Task, head: str) -> Loss:
    """Return the training loss that `head` selects. An empty `head` selects the task's loss."""
    if not head:
        return get_default_loss(task)
    for loss in list_losses(task):
        if loss.head == head:
            return loss
    raise ValueError(f"A {task} task has no loss for {head=}.")

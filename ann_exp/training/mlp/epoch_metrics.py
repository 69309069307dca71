"""The per-epoch loss and accuracy of the learning curves, computed in NumPy."""

import numpy as np

from ann_exp.runtime.losses import Loss


def compute_epoch_metrics(
    loss: Loss, outputs: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None
) -> dict[str, float]:
    """Average the metrics of `loss` for `outputs`, which are logits or standardized values."""
    row_metrics = loss.compute_monitored_metrics(outputs, target)
    return {
        name: float(np.average(values, weights=weights)) for name, values in row_metrics.items()
    }

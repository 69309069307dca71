"""Convert a classifier's output probabilities to class indices, labels and column names."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from .schema import Target


def expand_class_probabilities(outputs: np.ndarray) -> np.ndarray:
    """Return `outputs` with one column for each class, as `predict_proba` does.

    A binary model outputs only the probability of the positive class.
    """
    return np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs


def predict_class_indices(outputs: np.ndarray, threshold: float) -> np.ndarray:
    """Return each row's class index: by `threshold` for binary `outputs`, and otherwise argmax."""
    if outputs.shape[1] == 1:
        return (outputs[:, 0] >= threshold).astype(np.int64)
    return np.asarray(outputs.argmax(axis=1))


def list_probability_columns(target: Target) -> list[str]:
    """Return the name of the output column for each label of `target`."""
    return [f"probability_{label}" for label in target.labels]


def cast_labels(labels: Sequence[str]) -> pa.Array:
    """Return `labels` as booleans or numbers if that cast is lossless, and otherwise as strings."""
    if {label.lower() for label in labels} == {"false", "true"}:
        return pa.array([label.lower() == "true" for label in labels])
    for number_type in (int, float):
        try:
            if all(str(number_type(label)) in (label, f"{label}.0") for label in labels):
                return pa.array([number_type(label) for label in labels])
        except ValueError, OverflowError:
            continue
    return pa.array(labels)

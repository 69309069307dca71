"""Types and helpers for array code that is generic over an array module `xp`.

As in the Array API standard, `xp` names the module that provides the operations. It is NumPy for
inference, a namespace of TensorFlow operations for training, and `keras.ops` for export.
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

type Task = Literal["binary", "multiclass", "regression"]
Tensor = Any  # An array of the module `xp`.

# Takes an embedding table and row indices, and returns those rows of the table.
type EmbeddingLookup = Callable[[np.ndarray, Tensor], Tensor]

MIN_LOGIT = -80.0  # exp(80) is still finite in float32.


def take_rows(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Look up `indices` in an embedding `table` with NumPy."""
    return table.take(indices, axis=0)


def compute_sigmoid(xp: Any, logits: Tensor) -> Tensor:
    return 1.0 / (1.0 + xp.exp(-xp.maximum(logits, MIN_LOGIT)))


def divide_no_nan(xp: Any, numerator: Tensor, denominator: Tensor) -> Tensor:
    """Divide elementwise, and return 0 where `denominator` is 0."""
    if xp is np:
        return numerator / np.where(denominator == 0, np.inf, denominator)
    return xp.divide_no_nan(numerator, denominator)


def cast_array(xp: Any, values: Tensor, dtype: str) -> Tensor:
    return values.astype(dtype) if xp is np else xp.cast(values, dtype)


def cast_to_float32(xp: Any, values: Tensor) -> Tensor:
    return cast_array(xp, values, "float32")

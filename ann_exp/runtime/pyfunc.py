"""Implement the MLflow pyfunc loader module, which `mlflow.pyfunc.load_model` imports.

Each logged model carries a copy of this module, with the rest of the `runtime` package.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from ..errors import InputError
from .serialization.model_format import MODEL_FILE, deserialize_model
from .trained_model import TrainedModel


@dataclass(frozen=True)
class _PyfuncModel:
    """An adapter from `TrainedModel` to the interface that MLflow expects of a pyfunc."""

    model: TrainedModel

    def predict(self, rows: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        # An MLflow signature needs a default for each of `params`, so 0 means unset.
        options = {name: value for name, value in (params or {}).items() if value}
        try:
            return self.model.predict(rows, **options)
        except InputError as error:
            # The scoring server returns the message to its client only for this error type.
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def get_raw_model(self) -> TrainedModel:
        return self.model


def _load_pyfunc(path: str) -> _PyfuncModel:
    """Load the model in the directory `path`. MLflow calls this function by name."""
    return _PyfuncModel(deserialize_model(Path(path, MODEL_FILE).read_bytes()))

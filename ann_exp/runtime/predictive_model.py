"""Define the prediction interface of trained and external models, and build their output table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ..errors import InputError
from .drift_reference import DriftReference
from .labels import (
    cast_labels,
    expand_class_probabilities,
    list_probability_columns,
    predict_class_indices,
)
from .parsing.cells import cast_to_text
from .parsing.table import Table, make_table_from_frame
from .schema import Schema


@dataclass(frozen=True)
class PredictionOptions:
    """The optional outputs and the decision threshold of one prediction request."""

    # The input columns to copy to the output.
    carry: tuple[str, ...] = ()
    # The number of features with the largest absolute SHAP values to report for each row.
    reasons: int = 0
    # The coverage level of the conformal prediction interval.
    interval: float | None = None
    # Overrides the decision threshold of a binary model.
    threshold: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.reasons, int | np.integer) or self.reasons < 0:
            raise InputError(f"--reasons is a number of columns, such as 3, not {self.reasons!r}.")
        for option, value in (("interval", self.interval), ("threshold", self.threshold)):
            if value is not None and not (isinstance(value, float | np.floating) and 0 < value < 1):
                raise InputError(
                    f"--{option} must be between 0 and 1, such as 0.9, but is {value!r}."
                )


def to_name_tuple(names: str | Sequence[str] | None) -> tuple[str, ...]:
    """Return `names`, which may be one name, several or None, as a tuple."""
    return (names,) if isinstance(names, str) else tuple(names or ())


class ModelOutput(NamedTuple):
    """The rows that a model scored, their parsed features, and its outputs."""

    table: Table
    features: np.ndarray
    # [rows, 1] for regression values or positive-class probabilities, otherwise [rows, classes].
    outputs: np.ndarray


class PredictiveModel:
    """The base class of registered models. Subclasses implement at least `score_table`."""

    schema: Schema
    # A binary model predicts the positive label for probabilities of at least this value.
    threshold: float
    drift_reference: DriftReference

    @property
    def identifier_columns(self) -> list[str]:
        """The input columns that are copied to the predictions: ids, then time and entities."""
        return list(dict.fromkeys([*self.schema.ids, *self.drift_reference.row_keys]))

    def score_table(self, table: Table) -> ModelOutput:
        """Parse the features of `table`, and compute the model's outputs."""
        raise NotImplementedError

    def compute_attributions(self, model_output: ModelOutput, /) -> np.ndarray:
        """Return the SHAP values for `model_output`, with the base value as the last column."""
        raise NotImplementedError

    def compute_intervals(
        self, model_output: ModelOutput, level: float, /
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and upper prediction bounds for `model_output` at coverage `level`."""
        raise NotImplementedError

    def check_options(self, options: PredictionOptions, /) -> None:
        """Raise InputError if this model does not support `options`. No row is needed."""
        task = self.schema.target.task
        for option, value, required_task in (
            ("interval", options.interval, "regression"),
            ("threshold", options.threshold, "binary"),
        ):
            if value and task != required_task:
                raise InputError(
                    f"--{option} is for a {required_task} model, and this is a {task} one."
                )

    def predict(
        self,
        rows: Any,
        *,
        carry: str | Sequence[str] | None = None,
        reasons: int = 0,
        interval: float | None = None,
        threshold: float | None = None,
    ) -> pd.DataFrame:
        """Return the `identifier_columns`, `prediction` and, for classes, `probability_<label>`.

        `rows` is a pandas, Polars or Arrow table. The options are those of `ann-exp predict`.
        """
        options = PredictionOptions(
            carry=to_name_tuple(carry), reasons=reasons, interval=interval, threshold=threshold
        )
        self.check_options(options)
        model_output = self.score_table(make_table_from_frame(rows))
        predictions = to_data_frame(self.format_predictions(model_output, options))
        return align_predictions(rows, predictions, self.identifier_columns)

    def explain(self, rows: Any) -> pd.DataFrame:
        """Return the SHAP value of each feature for `rows`, and the base value as `baseline`.

        Each row sums to the prediction or the probability.
        """
        self.check_options(PredictionOptions(reasons=1))
        names = [*make_unique_names(self.schema.names, ["baseline"]), "baseline"]
        attributions = self.compute_attributions(self.score_table(make_table_from_frame(rows)))
        return copy_index(rows, pd.DataFrame(attributions, columns=names))

    def format_predictions(
        self, model_output: ModelOutput, options: PredictionOptions, as_text_file: bool = False
    ) -> pa.Table:
        """Return the output table for `model_output`, with the columns that `options` request.

        If `as_text_file` is true, labels and copied floats are formatted as text.
        """
        columns = self._build_prediction_columns(
            model_output.outputs, options.threshold or self.threshold, as_text_file
        )
        if options.interval:
            lower, upper = self.compute_intervals(model_output, options.interval)
            columns["lower"] = pa.array(lower)
            columns["upper"] = pa.array(upper)
        if options.reasons:
            columns |= self._build_reason_columns(model_output, options.reasons)
        copied = self._copy_input_columns(model_output.table, options.carry, as_text_file)
        return _join_columns(copied, columns)

    def format_outputs(self, table: Table, outputs: np.ndarray) -> pa.Table:
        """Return the default output table for the rows of `table` and their `outputs`."""
        return _join_columns(
            self._copy_input_columns(table, carry=(), as_text=False),
            self._build_prediction_columns(outputs, self.threshold, as_text=False),
        )

    def _build_prediction_columns(
        self, outputs: np.ndarray, threshold: float, as_text: bool
    ) -> dict[str, pa.Array]:
        """Return the `prediction` column for `outputs`, and a classifier's probability columns."""
        target = self.schema.target
        if not target.labels:
            return {"prediction": pa.array(outputs[:, 0])}
        labels = pa.array(target.labels) if as_text else cast_labels(target.labels)
        columns = {"prediction": labels.take(predict_class_indices(outputs, threshold))}
        probabilities = expand_class_probabilities(outputs).T
        for name, values in zip(list_probability_columns(target), probabilities, strict=True):
            columns[name] = pa.array(values)
        return columns

    def _build_reason_columns(
        self, model_output: ModelOutput, reason_count: int
    ) -> dict[str, pa.Array]:
        """Return the name, cell and SHAP value of each row's top `reason_count` features."""
        table = model_output.table
        shap_values = self.compute_attributions(model_output)[:, :-1]
        ranking = np.argsort(-abs(shap_values), kind="stable")[:, :reason_count]
        headers = table.find_columns(self.schema.names).values()
        stacked_cells = pa.concat_arrays([cast_to_text(table.columns[name]) for name in headers])
        row_indices = np.arange(len(table))
        columns = {}
        for rank, feature_indices in enumerate(ranking.T, 1):
            cell_indices = feature_indices * len(table) + row_indices
            columns[f"reason_{rank}"] = pa.array(self.schema.names).take(feature_indices)
            columns[f"reason_{rank}_value"] = stacked_cells.take(cell_indices)
            columns[f"reason_{rank}_effect"] = pa.array(shap_values[row_indices, feature_indices])
        return columns

    def _copy_input_columns(
        self, table: Table, carry: Sequence[str], as_text: bool
    ) -> dict[str, pa.Array]:
        """Return the `identifier_columns` that `table` has, followed by the `carry` columns."""
        headers = table.find_columns(self.identifier_columns)
        for name in carry:
            (header,) = table.require_columns([name], "which --carry names")
            if header not in headers.values():
                headers[name] = header
        columns = {}
        for name, header in headers.items():
            cells = table.columns[header]
            if as_text and pa.types.is_floating(cells.type):
                # Otherwise a long id that is stored as a float would be written as 4.01e+12.
                cells = cast_to_text(cells)
            columns[name] = cells
        return columns


def _join_columns(inputs: dict[str, pa.Array], outputs: dict[str, pa.Array]) -> pa.Table:
    """Return a table of `inputs`, renamed where their names collide, followed by `outputs`."""
    names = make_unique_names(list(inputs), [*outputs, "model_version"])
    return pa.table(dict(zip(names, inputs.values(), strict=True)) | outputs)


def make_unique_names(names: Sequence[str], reserved_names: Sequence[str]) -> list[str]:
    """Append `_input` to each of `names` until it differs from `reserved_names` and the others."""
    unique_names: list[str] = []
    for name in names:
        while name in reserved_names or name in unique_names:
            name += "_input"
        unique_names.append(name)
    return unique_names


def to_data_frame(table: pa.Table) -> pd.DataFrame:
    """Convert `table` to pandas, without casting integer columns that have nulls to float."""
    return table.to_pandas(integer_object_nulls=True)


def copy_index(rows: object, frame: pd.DataFrame) -> pd.DataFrame:
    """Give `frame` the index of `rows`, if that is a pandas table."""
    return frame.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else frame


def align_predictions(
    rows: object, predictions: pd.DataFrame, copied_names: Sequence[str]
) -> pd.DataFrame:
    """Give `predictions` the index of `rows`, and drop the `copied_names` that this index holds."""
    if isinstance(rows, pd.DataFrame):
        levels = [name for name in rows.index.names if name not in rows and name != "prediction"]
        duplicates = [name for name in copied_names if name in levels and name in predictions]
        predictions = predictions.drop(columns=duplicates)
    return copy_index(rows, predictions)

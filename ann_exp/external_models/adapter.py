"""Adapt an external MLflow pyfunc model to the `PredictiveModel` interface.

The adapter converts a `Table` to the DataFrame that the model expects. It converts the model's
output (regression values, class labels or class probabilities) to the layout of `ModelOutput`.
"""

import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ann_exp.errors import InputError, quote_names
from ann_exp.runtime.drift_reference import DriftReference
from ann_exp.runtime.parsing.cells import (
    PLAIN_NUMBER_PATTERN,
    cast_to_text,
    is_missing,
    match_pattern,
)
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.table import Table, convert_to_arrow
from ann_exp.runtime.predictive_model import ModelOutput, PredictionOptions, PredictiveModel
from ann_exp.runtime.schema import Schema, Target, encode_labels, parse_feature_matrix

type PredictFunction = Callable[[pd.DataFrame], Any]

_PROBABILITY_COLUMN_PATTERN = re.compile(r"(?:probability|proba|prob|p)_(.+)")
_MIN_PROBABILITY = -1e-6  # Rounding can make a probability slightly negative.
_PROBABILITY_SUM_TOLERANCE = 1e-2
_MAX_CAUSE_LENGTH = 300
_SECONDS_PER_DAY = 86_400
_predict_lock = threading.Lock()  # An external model may not be thread-safe.


class ExternalInput(NamedTuple):
    """One input column of an external model."""

    column: Column  # It defines how cells are parsed. A `text` column is passed on unparsed.
    dtype: str  # A pandas dtype, or "" for int64 if all values are integers and float64 otherwise.


@dataclass(frozen=True, repr=False)
class ExternalModel(PredictiveModel):
    """A model that ann-exp did not train, and calls through `predict_function`."""

    schema: Schema
    threshold: float
    drift_reference: DriftReference
    inputs: tuple[ExternalInput, ...]
    labels: tuple[str, ...]  # The class labels of the outputs 0, 1, ..., if --label set them.
    gives_probabilities: bool
    predict_function: PredictFunction = field(default=lambda frame: None, compare=False)

    def __repr__(self) -> str:
        return f"<external {self.schema.target.task} model of {self.schema.target.name!r}>"

    def score_table(self, table: Table) -> ModelOutput:
        features = parse_feature_matrix(self.schema.features, table)
        target = self.schema.target
        if not len(table):
            return ModelOutput(table, features, np.empty((0, target.output_count)))
        raw_output = call_external_model(self.predict_function, self.inputs, table)
        outputs = align_outputs(raw_output, target, self.labels, self.gives_probabilities)
        return ModelOutput(table, features, outputs)

    def check_options(self, options: PredictionOptions) -> None:
        super().check_options(options)
        if options.reasons or options.interval:
            raise InputError(
                "This version is an external model, and ann-exp has reasons and intervals only for "
                "the models that it trains. Name a trained version, or retrain."
            )
        if options.threshold and not self.gives_probabilities:
            raise InputError("This external model returns labels, so it has no threshold to move.")


def make_external_input(
    name: str, dtype: str, table: Table, inferred_columns: Sequence[Column]
) -> ExternalInput:
    """Decide how to pass the column `name` of `table` to an external model.

    `dtype` comes from the model's signature. If it is "", use the type that `pandas.read_csv` would
    most likely infer. `inferred_columns` supply the number and date formats.
    """
    (header,) = table.find_columns([name]).values()
    text_column = Column(name, "text")
    inferred = next((column for column in inferred_columns if column.name == header), text_column)
    number_column = Column(name, "number", number_format=inferred.number_format)

    if dtype.startswith("datetime"):
        return ExternalInput(Column(name, "date", date_format=inferred.date_format), dtype)
    if dtype == "bool":
        return ExternalInput(Column(name, "boolean"), dtype)
    if dtype == "object":
        return ExternalInput(text_column, dtype)
    if dtype:
        return ExternalInput(number_column, dtype)

    cells = cast_to_text(table.columns[header])
    non_missing_cells = cells.filter(~is_missing(cells, ()))
    if len(non_missing_cells) and match_pattern(non_missing_cells, "(?i)^(true|false)$").all():
        return ExternalInput(Column(name, "boolean"), "bool")
    is_plain_number = (
        inferred.kind == "number"
        and inferred.number_format.unit == ""
        and inferred.number_format.notation == "plain"
    )
    if is_plain_number or match_pattern(non_missing_cells, f"(?i)^{PLAIN_NUMBER_PATTERN}$").all():
        return ExternalInput(number_column, "")
    return ExternalInput(text_column, "object")


def call_external_model(
    predict_function: PredictFunction, inputs: Sequence[ExternalInput], table: Table
) -> pd.DataFrame:
    """Call `predict_function` on the `inputs` columns of `table`, and return its raw output.

    An input that `table` lacks is omitted without an error, since the model may not require it.
    """
    headers = table.find_columns(column.name for column, _ in inputs)
    series_by_name = {
        column.name: _build_input_series(column, dtype, table, headers[column.name])
        for column, dtype in inputs
        if column.name in headers
    }
    try:
        with _predict_lock:
            raw_output = pd.DataFrame(predict_function(pd.DataFrame(series_by_name)))
    except Exception as error:
        # MLflow's message for a type mismatch quotes the rows, and ends with the cause.
        cause = str(error).rpartition("Error: ")[2].strip().partition("\n")[0]
        raise InputError(
            f"The external model cannot score {table.source}: "
            f"{type(error).__name__}: {cause[:_MAX_CAUSE_LENGTH]}"
        ) from error
    if len(raw_output) != len(table):
        raise InputError(
            f"The external model returned {len(raw_output):,} predictions for {len(table):,} rows."
        )
    return raw_output


def _build_input_series(column: Column, dtype: str, table: Table, header: str) -> pd.Series:
    """Parse the column `header` of `table`. Cast it to an integer `dtype` only if lossless."""
    if column.kind == "text":
        texts = cast_to_text(table.columns[header]).to_pandas().astype(object)
        return texts.where(texts != "", np.nan)
    values = pd.Series(parse_feature_matrix([column], table)[:, 0])
    if column.kind == "date":
        return pd.to_datetime((values * _SECONDS_PER_DAY).round(), unit="s").astype(dtype)
    if dtype.startswith("float") or (values % 1 == 0).all():
        return values.astype(dtype or "int64")
    return values


def has_probability_outputs(raw_output: pd.DataFrame, target: Target) -> bool:
    """Return whether `raw_output` holds class probabilities of `target`, and not class labels.

    Call it once, on a whole file, since one batch of probabilities may contain only 0 and 1.
    """
    if not target.labels:
        return False
    if _find_probability_columns(raw_output):
        return True
    values = _get_prediction_column(raw_output)
    if values.dtype.kind != "f":
        return False
    has_unknown_labels = np.any(encode_labels(target, convert_to_arrow(values)) < 0)
    return bool(has_unknown_labels and np.any(values % 1))


def align_outputs(
    raw_output: pd.DataFrame, target: Target, output_labels: Sequence[str], has_probabilities: bool
) -> np.ndarray:
    """Convert `raw_output` to the layout of `ModelOutput.outputs`, in the class order of `target`.

    `output_labels` are the class labels of the model's outputs 0, 1, ..., if --label set them.
    Unless `has_probabilities` is true, predicted labels become one-hot probabilities.
    """
    if not target.labels:
        return _convert_to_finite_array(_get_prediction_column(raw_output).to_frame())
    one_hot = np.eye(len(target.labels))
    if has_probabilities:
        probabilities, class_indices = _extract_probabilities(raw_output, target, output_labels)
        _check_probabilities(probabilities)
        outputs = probabilities.clip(0, 1) @ one_hot[class_indices]
    else:
        predicted_labels = convert_to_arrow(_get_prediction_column(raw_output))
        outputs = one_hot[_encode_output_labels(predicted_labels, target, output_labels)]
    return np.asarray(outputs[:, -target.output_count :])


def _extract_probabilities(
    raw_output: pd.DataFrame, target: Target, output_labels: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the probability matrix of `raw_output`, and the class index of each of its columns."""
    labels_by_column = _find_probability_columns(raw_output)
    if labels_by_column:
        probabilities = _convert_to_finite_array(raw_output[list(labels_by_column)])
        column_labels = pa.array(labels_by_column.values())
        return probabilities, _encode_output_labels(column_labels, target, output_labels)
    if target.task != "binary":
        raise InputError(
            "The external model returns one number for each row, which is none of the labels "
            f"{quote_names(target.labels)}. Is it a regression?"
        )
    positive_probabilities = _convert_to_finite_array(_get_prediction_column(raw_output).to_frame())
    probabilities = np.hstack([1 - positive_probabilities, positive_probabilities])
    if len(output_labels) == 1:
        (positive_index,) = _encode_output_labels(pa.array(output_labels), target, ())
        return probabilities, np.array([1 - positive_index, positive_index])
    return probabilities, _encode_output_labels(pa.array(["0", "1"]), target, output_labels)


def _check_probabilities(probabilities: np.ndarray) -> None:
    max_sum_error = abs(probabilities.sum(axis=1) - 1).max()
    if probabilities.min() < _MIN_PROBABILITY or max_sum_error > _PROBABILITY_SUM_TOLERANCE:
        raise InputError(
            "The external model's outputs are neither labels nor probabilities: they range from "
            f"{probabilities.min():.3g} to {probabilities.max():.3g}, or do not sum to 1 in each "
            "row."
        )


def _find_probability_columns(raw_output: pd.DataFrame) -> dict[Any, str]:
    """Map each class probability column of `raw_output` to its class label. It may have none."""
    labels_by_column = {}
    for column in raw_output:
        if match := _PROBABILITY_COLUMN_PATTERN.fullmatch(str(column)):
            labels_by_column[column] = match[1]
    if len(labels_by_column) > 1:
        return labels_by_column
    if "prediction" in raw_output or raw_output.shape[1] <= 1:
        return {}
    return {column: str(column) for column in raw_output}


def _get_prediction_column(raw_output: pd.DataFrame) -> pd.Series:
    if "prediction" in raw_output:
        return raw_output["prediction"]
    if raw_output.shape[1] != 1:
        raise InputError(
            f"The external model returns the columns {quote_names(raw_output)}. It must return "
            "one, or call one of them `prediction`."
        )
    return raw_output.iloc[:, 0]


def _convert_to_finite_array(frame: pd.DataFrame) -> np.ndarray:
    values = frame.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    invalid_row_count = int(np.sum(~np.isfinite(values).all(axis=1)))
    if invalid_row_count:
        raise InputError(
            f"For {invalid_row_count:,} rows, the external model's output is not a finite number."
        )
    return np.asarray(values)


def _encode_output_labels(
    values: pa.Array, target: Target, output_labels: Sequence[str]
) -> np.ndarray:
    """Return the class index of each of `values`, after mapping 0, 1, ... to `output_labels`."""
    if output_labels:
        labels_by_code = {str(code): label for code, label in enumerate(output_labels)}
        texts = cast_to_text(values).to_pylist()
        values = pa.array([labels_by_code.get(text, text) for text in texts])
    class_indices = encode_labels(target, values)
    is_unknown = ~(class_indices >= 0)  # This includes NaN, which is a missing label.
    if is_unknown.any():
        unknown_labels = dict.fromkeys(cast_to_text(values.filter(is_unknown)).to_pylist())
        raise InputError(
            f"The external model's output {quote_names(unknown_labels)} is none of the labels "
            f"{quote_names(target.labels)}. Name the class of each output with --label, in the "
            "model's order."
        )
    return class_indices.astype(int)

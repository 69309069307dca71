"""The model that training registers: parsing, preprocessing and an ensemble, scored in NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import InputError
from .conformal import ConformalCalibration, compute_half_widths
from .deep_shap import compute_shap_values
from .drift_reference import DriftReference
from .encoder import FeatureEncoder
from .ensemble import predict_in_batches
from .ensemble_member import DeepShapMember, EnsembleMember
from .parsing.table import Table, make_table_from_frame
from .predictive_model import ModelOutput, PredictionOptions, PredictiveModel
from .schema import Schema, parse_feature_matrix
from .text_features import HashedTfidfRidge, make_padded_term_inputs, predict_text_ridge

# If a feature's centre is further from 0 than this many times its scale, float32 rounding moves
# its values by more than 2e-5 of that scale.
MAX_SCALED_CENTER = 300


@dataclass(frozen=True, repr=False)
class TrainedModel(PredictiveModel):
    """A fitted pipeline from raw rows to predictions, SHAP values and conformal intervals."""

    schema: Schema
    encoder: FeatureEncoder
    members: tuple[EnsembleMember, ...]
    threshold: float
    drift_reference: DriftReference
    keras_origins: np.ndarray  # See `compute_keras_origins`.
    shap_background: np.ndarray | None = None  # [sets, background rows, features]
    conformal_calibration: ConformalCalibration | None = None

    def __repr__(self) -> str:
        target = self.schema.target
        return f"<{target.task} model of {target.name!r} from {len(self.schema.features)} columns>"

    def score_table(self, table: Table) -> ModelOutput:
        features = self.parse_features(table)
        return ModelOutput(table, features, self.predict_outputs(features))

    def check_options(self, options: PredictionOptions) -> None:
        super().check_options(options)
        if options.reasons:
            self._check_supports_attribution()
        if options.interval:
            self._check_supports_interval(options.interval)

    def compute_attributions(self, model_output: ModelOutput) -> np.ndarray:
        assert self.shap_background is not None
        return compute_shap_values(
            self.schema,
            self.encoder,
            [member for member in self.members if isinstance(member, DeepShapMember)],
            background=self.shap_background,
            features=model_output.features,
            outputs=model_output.outputs,
        )

    def compute_intervals(
        self, model_output: ModelOutput, confidence_level: float
    ) -> tuple[np.ndarray, np.ndarray]:
        assert self.conformal_calibration
        predictions = model_output.outputs[:, 0]
        half_widths = compute_half_widths(
            self.conformal_calibration, model_output.features, predictions, confidence_level
        )
        min_value = 0 if self.encoder.is_non_negative else -np.inf
        return np.maximum(predictions - half_widths, min_value), predictions + half_widths

    def keras_inputs(self, rows: Any) -> np.ndarray:
        """Convert the table `rows` to the input matrix of the exported Keras model."""
        table = make_table_from_frame(rows)
        inputs = np.asarray(parse_feature_matrix(self.schema.features, table) - self.keras_origins)
        text_models = self.encoder.text_models
        if not text_models:
            return inputs
        text_columns = select_text_columns(self.schema, text_models, table)
        return np.hstack([inputs, make_padded_term_inputs(text_models, text_columns)])

    def parse_features(self, table: Table) -> np.ndarray:
        """Parse `table` to the feature matrix that `predict_outputs` takes."""
        features = parse_feature_matrix(self.schema.features, table)
        return append_text_features(features, self.schema, self.encoder.text_models, table)

    def predict_outputs(self, features: np.ndarray) -> np.ndarray:
        """Return values or positive-class probabilities [rows, 1], or else [rows, classes]."""
        return predict_in_batches(self.schema.target.task, self.encoder, self.members, features)

    def _check_supports_attribution(self) -> None:
        if self.shap_background is None:
            raise InputError(
                "--reasons requires SHAP background data, which this version was stored without. "
                "Retrain it."
            )
        for member in self.members:
            if not isinstance(member, DeepShapMember):
                raise InputError(
                    f"--reasons requires DeepSHAP, which {type(member).__name__} does not support."
                )

    def _check_supports_interval(self, confidence_level: float) -> None:
        calibration = self.conformal_calibration
        if calibration is None:
            raise InputError(
                "--interval requires a conformal calibration, which this version was stored "
                "without. Retrain it, with validation rows."
            )
        if confidence_level > calibration.max_confidence_level:
            raise InputError(
                f"This version was validated on too few rows for --interval {confidence_level}. "
                f"The most is {calibration.max_confidence_level}."
            )


def select_text_columns(
    schema: Schema, text_models: Sequence[HashedTfidfRidge], table: Table
) -> list[tuple[pa.Array, Sequence[str]]]:
    """Return the cells and the missing-value markers of the column of each of `text_models`."""
    headers = table.find_columns(schema.names)
    missing_markers = {column.name: column.missing for column in schema.features}
    return [
        (table.columns[headers[text_model.column]], missing_markers[text_model.column])
        for text_model in text_models
    ]


def append_text_features(
    features: np.ndarray, schema: Schema, text_models: Sequence[HashedTfidfRidge], table: Table
) -> np.ndarray:
    """Append to `features` the outputs of `text_models` for their columns of `table`."""
    if not text_models:
        return features
    text_columns = select_text_columns(schema, text_models, table)
    text_outputs = [
        predict_text_ridge(text_model, cells, missing_markers)
        for text_model, (cells, missing_markers) in zip(text_models, text_columns, strict=True)
    ]
    return np.hstack([features, *text_outputs])


def compute_keras_origins(schema: Schema, encoder: FeatureEncoder) -> np.ndarray:
    """Return the offset that `keras_inputs` subtracts from each feature.

    Keras casts its inputs to float32, which would blur a feature that varies little around a large
    value, such as a timestamp. The offset of such a feature is its centre, and that of others is 0.
    """
    center = encoder.center[0, 0]
    scale = encoder.scale[0, 0]
    origins = np.where(abs(center) * scale > MAX_SCALED_CENTER, center, 0).astype(np.float32)
    return np.pad(origins.astype(float), (0, schema.feature_slices[-1].stop - len(origins)))


def map_columns_to_features(schema: Schema, encoder: FeatureEncoder) -> dict[str, np.ndarray]:
    """Return each column's indices in the feature matrix, with its text model's outputs first."""
    feature_indices = {
        name: np.arange(span.start, span.stop)
        for name, span in zip(schema.names, schema.feature_slices, strict=True)
    }
    start = schema.feature_slices[-1].stop
    for text_model in encoder.text_models:
        stop = start + text_model.weights.shape[1]
        name = text_model.column
        feature_indices[name] = np.append(np.arange(start, stop), feature_indices[name])
        start = stop
    return feature_indices

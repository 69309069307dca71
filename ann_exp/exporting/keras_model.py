"""Export an ensemble and its preprocessing as one functional Keras model of built-in layers."""

import copy
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ann_exp.runtime.arrays import Task, Tensor
from ann_exp.runtime.encoder import FeatureEncoder
from ann_exp.runtime.ensemble import predict_ensemble
from ann_exp.runtime.ensemble_member import EnsembleMember
from ann_exp.runtime.feature_transformers import TransformContext
from ann_exp.runtime.text_features import HashedTfidfRidge

KERAS_VERSION: str = keras.__version__


class KerasLayerBuilder:
    """Adds the layers of one member, and names its dense layers after `name_prefix`."""

    def __init__(self, name_prefix: str) -> None:
        self._layer_names = (f"{name_prefix}_layer_{number}" for number in count(1))

    def add_dense(self, inputs: Tensor, kernel: np.ndarray, bias: np.ndarray) -> Tensor:
        """Add one layer for all folds: `inputs` is [folds, batch, inputs]."""
        layer = keras.layers.EinsumDense(
            "fbi,fio->fbo",
            (None, kernel.shape[-1]),
            bias_axes="fo",
            kernel_initializer="zeros",
            name=next(self._layer_names),
        )
        outputs = layer(inputs)
        layer.set_weights([kernel, bias])
        return outputs

    def add_relu(self, inputs: Tensor) -> Tensor:
        return keras.layers.ReLU()(inputs)


def build_keras_model(
    task: Task,
    encoder: FeatureEncoder,
    members: Sequence[EnsembleMember],
    sentinels: np.ndarray,
    origins: np.ndarray,
) -> keras.Model:
    """Build a model that takes a raw feature matrix, or the result of `keras_inputs`.

    `sentinels` is [values, features]: the numbers that mean missing in each feature, padded with
    infinity. `origins` holds the offsets of `compute_keras_origins`.
    """
    feature_count = sentinels.shape[1]
    origins = origins.astype(np.float32)
    # Text adds a variable number of terms to each row.
    inputs = keras.Input((None if encoder.text_models else feature_count,), name="rows")
    features = inputs
    if encoder.text_models:
        features = keras.ops.take(inputs, np.arange(feature_count), axis=1)
    features = _mask_sentinels(features, sentinels, origins)
    if origins.any():
        features = _subtract_origins(features, origins)
        encoder = _shift_encoder(encoder, origins)
    if encoder.text_models:
        text_outputs = _apply_text_models(encoder.text_models, inputs, feature_count)
        features = keras.ops.concatenate([features, *text_outputs], axis=1)
    member_numbers = count(1)

    def build_member_graph(member: EnsembleMember, member_inputs: Tensor) -> Tensor:
        builder = KerasLayerBuilder(f"network_{next(member_numbers)}")
        return member.build_graph(member_inputs, builder)

    context = TransformContext(keras.ops, _cast_arrays_to_float32(encoder), embed=_add_embedding)
    outputs = predict_ensemble(context, task, members, features, build_member_graph)
    return keras.Model(inputs, outputs, name="ann_exp")


def serialize_keras_model(model: keras.Model) -> bytes:
    """Return the content of the `.keras` file of `model`."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "model.keras"
        model.save(path)
        return path.read_bytes()


def deserialize_keras_model(content: bytes) -> keras.Model:
    """Load the model whose `.keras` file is `content`."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "model.keras"
        path.write_bytes(content)
        return keras.saving.load_model(path)


def _add_embedding(table: np.ndarray, indices: Tensor) -> Tensor:
    layer = keras.layers.Embedding(*table.shape, embeddings_initializer="zeros")
    outputs = layer(indices)
    layer.set_weights([table])
    return outputs


def _mask_sentinels(features: Tensor, sentinels: np.ndarray, origins: np.ndarray) -> Tensor:
    """Replace `sentinels` in `features` by NaN."""
    for values in sentinels:
        # `keras_inputs` replaces sentinels before it subtracts the origin. In its result, a
        # number near 0 is therefore a real value, even if it equals a sentinel.
        raw_sentinels = np.where(abs(values) < abs(origins) / 2, np.float32(np.inf), values)
        features = keras.ops.where(keras.ops.equal(features, raw_sentinels), np.nan, features)
    return features


def _subtract_origins(features: Tensor, origins: np.ndarray) -> Tensor:
    """Shift raw values, which lie near their origin. Those of `keras_inputs` lie near 0."""
    shifted = keras.ops.subtract(features, origins)
    is_raw = keras.ops.less(keras.ops.abs(shifted), abs(origins) / 2)
    return keras.ops.where(is_raw, shifted, features)


def _apply_text_models(
    text_models: Sequence[HashedTfidfRidge], inputs: Tensor, start: int
) -> list[Tensor]:
    """Evaluate `text_models` on the terms of `make_padded_term_inputs`, which begin at `start`."""
    stride = 2 * len(text_models)
    outputs = []
    for index, text_model in enumerate(text_models):
        buckets = inputs[:, start + 2 * index :: stride]
        tfidf_values = inputs[:, start + 2 * index + 1 :: stride]
        weights = _add_embedding(text_model.weights, keras.ops.cast(buckets, "int32"))
        outputs.append(keras.ops.sum(weights * keras.ops.expand_dims(tfidf_values, -1), axis=1))
    return outputs


def _shift_encoder(encoder: FeatureEncoder, origins: np.ndarray) -> FeatureEncoder:
    """Return an equivalent encoder for features from which `origins` have been subtracted."""
    numeric_origins = origins[: encoder.numeric_feature_count]
    trend = encoder.trend
    if trend:
        trend = trend._replace(
            time_center=trend.time_center - origins[trend.feature_index],
            max_feature_values=trend.max_feature_values - numeric_origins,
        )
    feature_crosses = encoder.feature_crosses
    if feature_crosses:
        discretizers = tuple(
            discretizer._replace(edges=discretizer.edges - origins[discretizer.feature_index])
            for discretizer in feature_crosses.discretizers
        )
        feature_crosses = replace(feature_crosses, discretizers=discretizers)
    center = encoder.center - numeric_origins
    return replace(encoder, center=center, trend=trend, feature_crosses=feature_crosses)


def _cast_arrays_to_float32(value: Any) -> Any:
    """Cast the float64 arrays in nested dataclasses, named tuples and tuples."""
    if isinstance(value, np.ndarray):
        return value.astype(np.float32) if value.dtype == float else value
    if hasattr(value, "__replace__"):
        names = getattr(value, "_fields", None) or vars(value)
        fields = {name: _cast_arrays_to_float32(getattr(value, name)) for name in names}
        return copy.replace(value, **fields)
    if isinstance(value, tuple):
        return tuple(map(_cast_arrays_to_float32, value))
    return value

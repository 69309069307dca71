"""The transformers that turn a feature matrix into the inputs of an estimator.

`FEATURE_TRANSFORMERS` lists them in the order of their outputs, as a `ColumnTransformer` would.
They are stateless: the fitted arrays are in `FeatureEncoder`.

A feature matrix is [rows, features]. It holds the numeric features, then the category codes, and
then the outputs of the text models. Inputs are [folds, rows, inputs].
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .arrays import EmbeddingLookup, Tensor, cast_array, cast_to_float32, take_rows
from .encoder import SOFT_CLIP_LIMIT, FeatureEncoder, PiecewiseLinearBins
from .feature_crosses import compute_term_buckets

NO_SOURCE_FEATURE = -1  # Marks an input that is computed from several columns.
MAX_SCALED_MAGNITUDE = 1e15  # Its square is still finite in float32.


@dataclass(frozen=True)
class TransformContext:
    """The array module, the fitted state and the options of one transformation."""

    xp: Any
    encoder: FeatureEncoder
    soft_clip_limit: float = SOFT_CLIP_LIMIT
    embed: EmbeddingLookup = take_rows


class FeatureTransformer(ABC):
    """The producer of one contiguous block of an estimator's inputs."""

    @abstractmethod
    def list_source_features(self, encoder: FeatureEncoder) -> np.ndarray:
        """Return, for each input of the block, the index of the feature that it comes from."""


class MatrixTransformer(FeatureTransformer):
    """A transformer that reads the feature matrix."""

    @abstractmethod
    def transform(self, context: TransformContext, features: Tensor) -> Iterator[Tensor]:
        """Yield the block for `features` in parts, each [folds, rows, inputs]."""


class NumericScaler(MatrixTransformer):
    """Centres and scales numbers, imputes the centre, and soft-clips as skrub's SquashingScaler."""

    def list_source_features(self, encoder: FeatureEncoder) -> np.ndarray:
        return np.arange(encoder.numeric_feature_count)

    def transform(self, context: TransformContext, features: Tensor) -> Iterator[Tensor]:
        xp = context.xp
        encoder = context.encoder
        if not encoder.numeric_feature_count:
            return
        numbers = xp.expand_dims(features[:, : encoder.numeric_feature_count], 0)
        is_missing = xp.isnan(numbers)
        if encoder.trend:
            numbers = xp.minimum(numbers, encoder.trend.max_feature_values)
        scaled = xp.multiply(xp.subtract(numbers, encoder.center), encoder.scale)
        scaled = xp.clip(scaled, -MAX_SCALED_MAGNITUDE, MAX_SCALED_MAGNITUDE)
        scaled = cast_to_float32(xp, xp.where(is_missing, 0.0, scaled))
        if encoder.soft_clip:
            scaled = scaled / xp.sqrt(1.0 + xp.square(scaled / context.soft_clip_limit))
        yield scaled


class MissingIndicator(MatrixTransformer):
    """Flags the missing values of each numeric feature that had some in training."""

    def list_source_features(self, encoder: FeatureEncoder) -> np.ndarray:
        return encoder.missing_indicator_indices

    def transform(self, context: TransformContext, features: Tensor) -> Iterator[Tensor]:
        xp = context.xp
        encoder = context.encoder
        if len(encoder.missing_indicator_indices):
            is_missing = xp.isnan(xp.expand_dims(features[:, : encoder.numeric_feature_count], 0))
            flags = xp.take(is_missing, encoder.missing_indicator_indices, axis=2)
            yield xp.multiply(cast_to_float32(xp, flags), encoder.missing_indicator_scale)


class CategoryLookup(MatrixTransformer):
    """Looks up each category code in its table of one-hot and target encodings."""

    def list_source_features(self, encoder: FeatureEncoder) -> np.ndarray:
        widths = [table.shape[-1] for table in encoder.category_tables]
        return np.repeat(encoder.numeric_feature_count + np.arange(len(widths)), widths)

    def transform(self, context: TransformContext, features: Tensor) -> Iterator[Tensor]:
        xp = context.xp
        encoder = context.encoder
        for index, table in enumerate(encoder.category_tables, encoder.numeric_feature_count):
            yield xp.take(table, cast_array(xp, features[:, index], "int32"), axis=1)


class FeatureCrossTransformer(MatrixTransformer):
    """Evaluates the ridge model over discretized features and their pairwise crosses."""

    def list_source_features(self, encoder: FeatureEncoder) -> np.ndarray:
        if encoder.feature_crosses is None:
            return np.zeros(0, int)
        output_count = encoder.feature_crosses.weights.shape[1] // encoder.fold_count
        return np.full(output_count, NO_SOURCE_FEATURE)

    def transform(self, context: TransformContext, features: Tensor) -> Iterator[Tensor]:
        ridge = context.encoder.feature_crosses
        if ridge is not None:
            buckets = compute_term_buckets(context.xp, ridge.discretizers, ridge.terms, features)
            yield _split_folds(context, context.xp.sum(context.embed(ridge.weights, buckets), 0))


class TextTransformer(MatrixTransformer):
    """Passes on the outputs of the TF-IDF ridge models, which the feature matrix already holds."""

    def list_source_features(self, encoder: FeatureEncoder) -> np.ndarray:
        """Return the features of the first fold. Those of the others have the same column."""
        indices = [
            span.start + output_index
            for span in self._list_feature_slices(encoder)
            for output_index in range((span.stop - span.start) // encoder.fold_count)
        ]
        return np.array(indices, int)

    def transform(self, context: TransformContext, features: Tensor) -> Iterator[Tensor]:
        for span in self._list_feature_slices(context.encoder):
            yield _split_folds(context, cast_to_float32(context.xp, features[:, span]))

    def _list_feature_slices(self, encoder: FeatureEncoder) -> list[slice]:
        start = encoder.numeric_feature_count + len(encoder.category_tables)
        spans = []
        for text_model in encoder.text_models:
            spans.append(slice(start, start + text_model.weights.shape[1]))
            start = spans[-1].stop
        return spans


class PiecewiseLinearEncoder(FeatureTransformer):
    """Bins the outputs of `NumericScaler`. `append_bin_features` applies it."""

    def list_source_features(self, encoder: FeatureEncoder) -> np.ndarray:
        slopes = abs(encoder.bins.slope).sum(axis=0)
        return np.array([bin_slopes.argmax() for bin_slopes in slopes.T], int)


# Training computes these once for all rows. The scaled numbers must come first, for the bins.
COLUMN_TRANSFORMERS = (NumericScaler(), MissingIndicator(), CategoryLookup())
# Training replaces these by their cross-fitted outputs.
RIDGE_TRANSFORMERS = (FeatureCrossTransformer(), TextTransformer())
# Training computes the bins for each batch, because they are many.
FEATURE_TRANSFORMERS: tuple[FeatureTransformer, ...] = (
    *COLUMN_TRANSFORMERS,
    *RIDGE_TRANSFORMERS,
    PiecewiseLinearEncoder(),
)


def list_source_features(encoder: FeatureEncoder) -> np.ndarray:
    """Return each input's index in the feature matrix, or `NO_SOURCE_FEATURE`."""
    blocks = [transformer.list_source_features(encoder) for transformer in FEATURE_TRANSFORMERS]
    return np.concatenate(blocks).astype(int)


def find_input_slice(encoder: FeatureEncoder, transformer_type: type[FeatureTransformer]) -> slice:
    """Return the inputs that the transformer of `transformer_type` produces."""
    start = 0
    for transformer in FEATURE_TRANSFORMERS:
        stop = start + len(transformer.list_source_features(encoder))
        if isinstance(transformer, transformer_type):
            return slice(start, stop)
        start = stop
    raise ValueError(f"{transformer_type.__name__} is not in FEATURE_TRANSFORMERS.")


def encode_features(
    xp: Any, encoder: FeatureEncoder, features: Tensor, soft_clip_limit: float = SOFT_CLIP_LIMIT
) -> Tensor:
    """Apply `COLUMN_TRANSFORMERS` to `features`, and return [folds, rows, inputs]."""
    context = TransformContext(xp, encoder, soft_clip_limit)
    return _concatenate(xp, _apply_transformers(COLUMN_TRANSFORMERS, context, features))


def compute_estimator_inputs(
    context: TransformContext, features: Tensor, soft_clip_limits: Iterable[float]
) -> dict[float, Tensor]:
    """Apply `FEATURE_TRANSFORMERS` to `features`, for each distinct one of `soft_clip_limits`."""
    ridge_outputs = _apply_transformers(RIDGE_TRANSFORMERS, context, features)
    inputs = {}
    for limit in set(soft_clip_limits):
        limited_context = replace(context, soft_clip_limit=limit)
        parts = _apply_transformers(COLUMN_TRANSFORMERS, limited_context, features)
        unbinned = _concatenate(context.xp, [*parts, *ridge_outputs])
        inputs[limit] = append_bin_features(context.xp, context.encoder.bins, unbinned)
    return inputs


def append_bin_features(xp: Any, bins: PiecewiseLinearBins, inputs: Tensor) -> Tensor:
    """Append the piecewise-linear encoding of the scaled numbers, with which `inputs` starts."""
    _, numeric_feature_count, bin_count = bins.slope.shape
    if not bin_count:
        return inputs
    ramps = xp.add(xp.matmul(inputs[:, :, :numeric_feature_count], bins.slope), bins.offset)
    return xp.concatenate([inputs, xp.minimum(xp.maximum(ramps, bins.low), bins.high)], axis=-1)


def _apply_transformers(
    transformers: Sequence[MatrixTransformer], context: TransformContext, features: Tensor
) -> list[Tensor]:
    return [
        part for transformer in transformers for part in transformer.transform(context, features)
    ]


def _concatenate(xp: Any, parts: list[Tensor]) -> Tensor:
    return xp.concatenate(parts, axis=-1) if len(parts) > 1 else parts[0]


def _split_folds(context: TransformContext, outputs: Tensor) -> Tensor:
    """Reshape [rows, folds * outputs] to [folds, rows, outputs]."""
    fold_count = context.encoder.fold_count
    by_row = context.xp.reshape(outputs, (-1, fold_count, outputs.shape[-1] // fold_count))
    return context.xp.transpose(by_row, (1, 0, 2))

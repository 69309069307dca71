"""Approximate SHAP values by DeepSHAP (Lundberg and Lee 2017), as `shap.DeepExplainer` does.

Between a background row and a row, each unit of a network changes by a multiple of its input's
change. Backpropagating those multipliers, as one would gradients, splits the change of the
prediction exactly among the columns. Each fold's network has a small background set of its own,
so the ensemble averages over many background rows at a low cost.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .encoder import FeatureEncoder
from .ensemble_member import DeepShapMember
from .feature_crosses import FeatureCrossRidge, discretize_feature
from .feature_transformers import (
    NO_SOURCE_FEATURE,
    FeatureCrossTransformer,
    TransformContext,
    compute_estimator_inputs,
    find_input_slice,
    list_source_features,
)
from .links import decode_outputs
from .output_attribution import (
    ForwardTrace,
    compute_log_odds,
    compute_log_odds_multipliers,
    compute_value_multipliers,
    convert_to_probability_attributions,
)
from .schema import Schema

# A batch's multipliers should stay in the CPU cache.
MAX_BATCH_VALUE_COUNT = 1 << 17
MIN_BATCH_SIZE = 16
MAX_BATCH_SIZE = 512


class DeepShapExplainer:
    """Explains one member against `background_sets`, [folds, background rows, features]."""

    def __init__(
        self,
        schema: Schema,
        encoder: FeatureEncoder,
        member: DeepShapMember,
        background_sets: np.ndarray,
    ) -> None:
        self._task = schema.target.task
        self._encoder = encoder
        self._member = member
        self._column_count = len(schema.features)
        self._feature_columns = map_features_to_columns(schema, encoder)
        self._input_columns = self._build_input_column_matrix()
        self._cross_inputs = find_input_slice(encoder, FeatureCrossTransformer)
        inputs = np.stack(
            [self._encode(rows)[fold_index] for fold_index, rows in enumerate(background_sets)]
        )
        self.background = self._trace(background_sets, inputs)
        # What each column of each background row adds to each unit of the first layer, as
        # [folds, background rows * units, columns].
        contributions = [
            self._sum_by_column(fold_inputs[:, None] * kernel.T)
            for fold_inputs, kernel in zip(inputs, member.input_kernel, strict=True)
        ]
        self._background_contributions = np.stack(contributions).reshape(
            len(background_sets), -1, self._column_count
        )
        self._background_attributions: dict[int, np.ndarray] = {}

    @property
    def batch_size(self) -> int:
        """The number of rows that `explain` handles most efficiently at a time."""
        fold_count, background_count, _ = self.background.features.shape
        width = max(fold_count * self._column_count, self._member.max_unit_count)
        row_count = MAX_BATCH_VALUE_COUNT // (width * background_count)
        return int(np.clip(row_count, MIN_BATCH_SIZE, MAX_BATCH_SIZE))

    def explain(self, features: np.ndarray, class_indices: np.ndarray) -> np.ndarray:
        """Return the SHAP values [rows, columns] of the rows in `features`.

        They explain a value, a positive class's probability, or that of each row's class in
        `class_indices`.
        """
        trace = self._trace(features[None], self._encode(features))
        attributions = self._attribute(trace, class_indices)
        if self._task == "regression":
            return np.asarray(attributions.mean(axis=0))
        background_attributions = np.stack(
            [self._attribute_background(class_index) for class_index in class_indices], axis=1
        )
        return convert_to_probability_attributions(
            compute_log_odds(self.background.raw_outputs[:, None], class_indices),
            attributions[:, :, None] - background_attributions,
        )

    def _encode(self, features: np.ndarray) -> np.ndarray:
        limit = self._member.soft_clip_limit
        inputs = compute_estimator_inputs(TransformContext(np, self._encoder), features, [limit])
        return np.asarray(inputs[limit])

    def _trace(self, features: np.ndarray, inputs: np.ndarray) -> ForwardTrace:
        preactivations = self._member.compute_preactivations(inputs)
        preactivations[-1] = preactivations[-1].astype(float)
        predictions = decode_outputs(
            np, self._task, self._encoder, preactivations[-1], self._member.link, features
        )
        return ForwardTrace(
            features=features, inputs=inputs, preactivations=preactivations, predictions=predictions
        )

    def _attribute_background(self, class_index: int) -> np.ndarray:
        """Return the cached attributions of the background rows themselves for `class_index`."""
        if class_index not in self._background_attributions:
            class_indices = np.full(self.background.features.shape[1], class_index)
            attributions = self._attribute(self.background, class_indices)
            self._background_attributions[class_index] = attributions
        return self._background_attributions[class_index]

    def _attribute(self, trace: ForwardTrace, class_indices: np.ndarray) -> np.ndarray:
        """Return the attributions [folds, rows, columns] of a value, or of a class's log odds."""
        encoder = self._encoder
        background = self.background
        trend_attributions: np.ndarray | float = 0
        if self._task == "regression":
            multipliers, trend_attributions = compute_value_multipliers(
                encoder, self._member.link, trace, background
            )
        else:
            multipliers = compute_log_odds_multipliers(trace, background, class_indices)
        multipliers = self._member.backpropagate_multipliers(
            multipliers.astype(np.float32), trace.preactivations, background.preactivations
        )
        fold_count, row_count, background_count, _ = multipliers.shape

        # multiplier * (input - background input), summed over the background rows term by term.
        kernel = self._member.input_kernel
        input_multipliers = np.einsum("frbu->fru", multipliers) @ kernel.transpose(0, 2, 1)
        totals = self._sum_by_column(input_multipliers * trace.inputs)
        totals -= multipliers.reshape(fold_count, row_count, -1) @ self._background_contributions
        if encoder.feature_crosses:
            cross_multipliers = multipliers @ kernel[:, None, self._cross_inputs].swapaxes(2, 3)
            totals += self._attribute_crosses(encoder.feature_crosses, trace, cross_multipliers)
        if encoder.trend:
            totals[:, :, self._feature_columns[encoder.trend.feature_index]] += trend_attributions
        return np.asarray(totals / background_count)

    def _attribute_crosses(
        self, ridge: FeatureCrossRidge, trace: ForwardTrace, multipliers: np.ndarray
    ) -> np.ndarray:
        """Return the attributions [folds, rows, columns] that pass through `ridge`.

        The two columns of a cross get their exact two-player Shapley values. `multipliers` is
        [folds, rows, background rows, outputs of `ridge`].
        """
        fold_count, row_count = multipliers.shape[:2]
        fold_indices = np.arange(fold_count)[:, None, None]
        weights = ridge.weights.reshape(len(ridge.weights), fold_count, -1)
        levels = [
            discretize_feature(np, discretizer, trace.features)[:, :, None]
            for discretizer in ridge.discretizers
        ]
        background_levels = [
            discretize_feature(np, discretizer, self.background.features)[:, None]
            for discretizer in ridge.discretizers
        ]
        # Which levels a term's first and second feature take: with both, neither, only the first
        # and only the second of them present.
        coalitions = [
            (levels, levels),
            (background_levels, background_levels),
            (levels, background_levels),
            (background_levels, levels),
        ]
        totals = np.zeros((fold_count, row_count, self._column_count), np.float32)
        offset = 0
        for term in ridge.terms:
            is_pair = term.stride != 0
            both, neither, *only_one = (
                weights[
                    term.compute_bucket(first[term.first], second[term.second]) + offset,
                    fold_indices,
                ]
                for first, second in coalitions[: 4 if is_pair else 2]
            )
            joint = np.einsum("frbo,frbo->fr", multipliers, both - neither)
            asymmetry = 0
            if is_pair:
                asymmetry = np.einsum("frbo,frbo->fr", multipliers, only_one[0] - only_one[1])
            first_column = self._feature_columns[ridge.discretizers[term.first].feature_index]
            second_column = self._feature_columns[ridge.discretizers[term.second].feature_index]
            totals[:, :, first_column] += (joint + asymmetry) / 2
            totals[:, :, second_column] += (joint - asymmetry) / 2
            offset += term.bucket_count
        return totals

    def _build_input_column_matrix(self) -> Any:
        """Return a sparse matrix [columns, inputs] with a 1 where a column produces an input."""
        from scipy.sparse import csr_array  # Slow to import, and plain scoring does not need it.

        source_features = list_source_features(self._encoder)
        input_indices = np.flatnonzero(source_features != NO_SOURCE_FEATURE)
        column_indices = self._feature_columns[source_features[input_indices]]
        ones = np.ones(len(input_indices), np.float32)
        shape = (self._column_count, len(source_features))
        return csr_array((ones, (column_indices, input_indices)), shape)

    def _sum_by_column(self, values: np.ndarray) -> np.ndarray:
        """Reduce `values` from [..., inputs] to [..., columns]."""
        sums = self._input_columns @ values.reshape(-1, values.shape[-1]).T
        return np.asarray(sums.T.reshape(*values.shape[:-1], -1))


def compute_shap_values(
    schema: Schema,
    encoder: FeatureEncoder,
    members: Sequence[DeepShapMember],
    *,
    background: np.ndarray,
    features: np.ndarray,
    outputs: np.ndarray,
) -> np.ndarray:
    """Return the ensemble's SHAP values [rows, columns + 1], with the base value last.

    `outputs` are the ensemble's predictions for `features`. Each row of the result sums to that
    row's value, or to its largest output. `background` is [sets, background rows, features].
    """
    class_indices = outputs.argmax(axis=1)
    shap_values = np.zeros((len(features), len(schema.features) + 1))
    for member_index, member in enumerate(members):
        set_indices = member_index * encoder.fold_count + np.arange(encoder.fold_count)
        background_sets = background[set_indices % len(background)]
        explainer = DeepShapExplainer(schema, encoder, member, background_sets)
        batch_size = explainer.batch_size
        for start in range(0, len(features), batch_size):
            batch = slice(start, start + batch_size)
            member_values = explainer.explain(features[batch], class_indices[batch])
            shap_values[batch, :-1] += member.weight * member_values
        base_values = explainer.background.predictions.mean(axis=(0, 1))
        shap_values[:, -1] += member.weight * base_values[class_indices]

    # Rounding and the conversion to probabilities leave a residual. It is distributed in
    # proportion to the magnitudes of the SHAP values, so that they are exactly additive.
    residuals = outputs[np.arange(len(features)), class_indices] - shap_values.sum(axis=1)
    magnitudes = abs(shap_values[:, :-1]) + 1e-300
    shap_values[:, :-1] += residuals[:, None] * (magnitudes / magnitudes.sum(axis=1, keepdims=True))
    return shap_values


def map_features_to_columns(schema: Schema, encoder: FeatureEncoder) -> np.ndarray:
    """Return, for each feature of the matrix, the index of the column that it comes from."""
    column_indices = list(range(len(schema.features)))
    widths = [span.stop - span.start for span in schema.feature_slices]
    for text_model in encoder.text_models:
        column_indices.append(schema.names.index(text_model.column))
        widths.append(text_model.weights.shape[1])
    return np.repeat(column_indices, widths)

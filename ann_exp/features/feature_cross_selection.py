"""Select high-cardinality features and pairwise feature crosses, by greedy forward selection.

A term is a discretized feature, or the cross of two. It divides the rows into cells. Its gain is
the reduction in squared residuals from predicting each row by the shrunken leave-one-out mean of
its cell, as in target encoding. Coarse features are removed from the targets first, by backfitting,
so that terms are selected only for what a network would not learn by itself.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from ann_exp.features.discretization import (
    QUANTILE_BIN_COUNT,
    has_quantile_bins,
    make_coarse_discretizer,
    make_value_discretizer,
)
from ann_exp.runtime.encoder import MAX_ONE_HOT_LEVELS
from ann_exp.runtime.feature_crosses import CrossTerm, FeatureDiscretizer, discretize_feature
from ann_exp.runtime.schema import Schema

MAX_SAMPLE_ROW_COUNT = 300_000
MAX_TARGET_COUNT = 3  # Selection uses the outputs with the highest variance.
MAX_LEVEL_COUNT = 20_000
MIN_ROWS_PER_LEVEL = 1.5
MAX_DISCRETIZER_COUNT = 60  # This applies to the coarse and to the fine ones separately.
MAX_CROSSED_FEATURE_COUNT = 9
MAX_CROSS_COUNT = 12
MIN_CROSS_CELL_COUNT = 200  # A network learns up to this many combinations of two features.
MAX_WEIGHT_COUNT = 4_000_000
ASSUMED_FOLD_COUNT = 5  # The weights are stored once for each fold and output.
BUCKETS_PER_CELL = 4  # A cross is hashed into more buckets than cells, to limit collisions.
BACKFITTING_PASS_COUNT = 2
FLOAT32_RELATIVE_PRECISION = 1e-6
DAY_EDGE_OFFSET = 1e-3  # This puts midnight in the day that it starts.

# Ridge penalties. Each is a pseudo-count of rows that shrinks a cell's mean towards zero.
CANDIDATE_PENALTIES = (1, 4, 16, 64)
COARSE_TERM_PENALTY = 10

MIN_Z_SCORE = 4.5
MIN_GAIN = 0.001  # This and the next are fractions of the residual variance.
MIN_GAIN_OVER_NETWORK = 0.005  # A smaller gain is not worth slower scoring.


class SelectedTerms(NamedTuple):
    """The `terms` of a ridge model, which index into `discretizers`, with a penalty for each."""

    discretizers: list[FeatureDiscretizer]
    terms: list[CrossTerm]
    penalties: list[float]


class TermEffect(NamedTuple):
    """A term's `gain` at its best `penalty`. `predictions` is meaningful only with a gain."""

    gain: float
    penalty: float
    predictions: np.ndarray  # [outputs, rows]: for each row, from the other rows of its cell


def select_cross_terms(
    schema: Schema, features: np.ndarray, targets: np.ndarray, row_indices: np.ndarray
) -> SelectedTerms | None:
    """Select the discretized features and crosses that reduce the residuals of `targets`.

    `targets` has the shape [outputs, rows], and `row_indices` must exclude duplicate rows. Return
    None if no term is both significant and beyond what the network's inputs already resolve.
    """
    row_indices = row_indices[:: 1 + len(row_indices) // MAX_SAMPLE_ROW_COUNT]
    sample = features[row_indices]
    target_indices = np.argsort(-targets.var(axis=1))[:MAX_TARGET_COUNT]
    residuals = targets[target_indices][:, row_indices].astype(float)

    def compute_gain(discretizer: FeatureDiscretizer) -> float:
        return _compute_term_effect(discretize_feature(np, discretizer, sample), residuals).gain

    coarse, fine = _make_candidate_discretizers(schema, features)
    coarse.sort(key=compute_gain, reverse=True)
    selector = _ForwardSelector(
        schema=schema,
        coarse=coarse[:MAX_DISCRETIZER_COUNT],
        fine=fine[:MAX_DISCRETIZER_COUNT],
        sample=sample,
        residuals=residuals,
        max_bucket_count=MAX_WEIGHT_COUNT / (ASSUMED_FOLD_COUNT * len(targets)),
    )
    return selector.select_terms()


def _make_candidate_discretizers(
    schema: Schema, features: np.ndarray
) -> tuple[list[FeatureDiscretizer], list[FeatureDiscretizer]]:
    """Return the coarse discretizers, which have few levels, and the fine ones.

    A fine discretizer has a level for each value of a high-cardinality feature whose values
    repeat, or for each day of a timestamp.
    """
    coarse = []
    fine = []
    for column, feature_slice in zip(schema.features, schema.feature_slices, strict=True):
        if column.kind == "text":
            continue
        for index in range(feature_slice.start, feature_slice.stop):
            values = features[:, index]
            distinct_values = pd.unique(values[~np.isnan(values)])
            level_count = len(distinct_values)
            if column.kind != "category" or level_count <= MAX_ONE_HOT_LEVELS:
                coarse.append(make_coarse_discretizer(features, index, is_category=False))
            max_level_count = min(len(values) / MIN_ROWS_PER_LEVEL, MAX_LEVEL_COUNT)
            if MAX_ONE_HOT_LEVELS < level_count <= max_level_count:
                # Store 1002 says nothing about store 1003, so bins are narrow. But their edges
                # must still differ in the float32 of Keras.
                max_bin_width = max(1.0, FLOAT32_RELATIVE_PRECISION * abs(distinct_values).max())
                fine.append(make_value_discretizer(index, np.sort(distinct_values), max_bin_width))
            is_day_number = column.kind == "date" and index == feature_slice.start
            if is_day_number and np.any(distinct_values % 1):
                days = np.unique(np.floor(distinct_values))[:MAX_LEVEL_COUNT]
                fine.append(FeatureDiscretizer(index, np.union1d(days, days + 1) - DAY_EDGE_OFFSET))
    return coarse, fine


class _ForwardSelector:
    """The state of one selection: the terms so far, and the `residuals` that they leave.

    Discretizers are identified by their index in `discretizers`, where the coarse ones come first.
    """

    def __init__(
        self,
        *,
        schema: Schema,
        coarse: list[FeatureDiscretizer],
        fine: list[FeatureDiscretizer],
        sample: np.ndarray,
        residuals: np.ndarray,
        max_bucket_count: float,
    ) -> None:
        self.schema = schema
        self.discretizers = coarse + fine
        self.coarse_count = len(coarse)
        self.levels = [discretize_feature(np, item, sample) for item in self.discretizers]
        self.level_counts = [len(item.edges) + 1 for item in self.discretizers]
        self.residuals = residuals
        self.max_bucket_count = max_bucket_count
        self.terms: list[CrossTerm] = []
        self.penalties: list[float] = []

    def select_terms(self) -> SelectedTerms | None:
        """Add all coarse features, then the best fine features, then the best crosses."""
        crosses = self._list_candidate_crosses()  # These are ranked before any term is removed.
        single_terms = [
            CrossTerm.for_single_feature(index, discretizer)
            for index, discretizer in enumerate(self.discretizers)
        ]
        self.terms = single_terms[: self.coarse_count]
        self.penalties = [COARSE_TERM_PENALTY] * self.coarse_count
        for _ in range(BACKFITTING_PASS_COUNT):
            for levels in self.levels[: self.coarse_count]:
                self.residuals -= _compute_cell_means(levels, self.residuals)

        has_useful_feature = self._add_best_terms(
            single_terms[self.coarse_count :],
            max_term_count=MAX_DISCRETIZER_COUNT,
            network_bin_count=MAX_ONE_HOT_LEVELS,
        )
        has_useful_cross = self._add_best_terms(
            crosses, max_term_count=MAX_CROSS_COUNT, network_bin_count=QUANTILE_BIN_COUNT
        )
        if has_useful_feature or has_useful_cross:
            return SelectedTerms(self.discretizers, self.terms, self.penalties)
        return None

    def _is_fine(self, index: int) -> bool:
        return index >= self.coarse_count

    def _is_category(self, index: int) -> bool:
        return self.discretizers[index].feature_index >= self.schema.numeric_width

    def _list_candidate_crosses(self) -> list[CrossTerm]:
        """Return the crosses among the features with the highest gains."""
        gains = [_compute_term_effect(levels, self.residuals).gain for levels in self.levels]
        ranked_indices = sorted(range(len(gains)), key=gains.__getitem__, reverse=True)
        # A category or a day may have little effect alone, and a large one in a cross.
        columns = zip(self.schema.features, self.schema.feature_slices, strict=True)
        day_features = {item.start for column, item in columns if column.kind == "date"}
        categorical_indices = [
            index
            for index in ranked_indices
            if self._is_category(index)
            or (self._is_fine(index) and self.discretizers[index].feature_index in day_features)
        ]
        indices = dict.fromkeys(
            ranked_indices[:MAX_CROSSED_FEATURE_COUNT]
            + categorical_indices[:MAX_CROSSED_FEATURE_COUNT]
        )
        return [
            CrossTerm(
                first=first,
                second=second,
                stride=self.level_counts[second],
                bucket_count=self.level_counts[first] * self.level_counts[second],
            )
            for first, second in combinations(indices, 2)
            if self._is_candidate_cross(first, second)
        ]

    def _is_candidate_cross(self, first: int, second: int) -> bool:
        """Return whether a network could miss the interaction of `first` and `second`."""
        pair = (self.discretizers[first], self.discretizers[second])
        if pair[0].feature_index == pair[1].feature_index:
            return False
        if self.level_counts[first] * self.level_counts[second] <= MIN_CROSS_CELL_COUNT:
            return False
        if self._is_fine(first) or self._is_fine(second):
            return True
        return not any(has_quantile_bins(discretizer) for discretizer in pair)

    def _add_best_terms(
        self, candidates: Sequence[CrossTerm], *, max_term_count: int, network_bin_count: int
    ) -> bool:
        """Add up to `max_term_count` of `candidates`, in order of their initial gain.

        Return whether any of them explains what a network would miss, if it resolves a number into
        `network_bin_count` bins.
        """
        gains = {
            term: _compute_term_effect(self._compute_cells(term), self.residuals).gain
            for term in candidates
        }
        ranked_terms = sorted(
            (term for term in gains if gains[term]), key=gains.__getitem__, reverse=True
        )
        added_count = 0
        has_useful_term = False
        for term in ranked_terms[: 2 * max_term_count]:
            cells = self._compute_cells(term)
            effect = _compute_term_effect(cells, self.residuals)
            bucket_count = term.bucket_count
            if term.stride:
                bucket_count = min(bucket_count, BUCKETS_PER_CELL * int(cells.max()) + 1)
            total_bucket_count = sum(added.bucket_count for added in self.terms) + bucket_count
            if not effect.gain or total_bucket_count > self.max_bucket_count:
                continue
            has_useful_term |= self._is_missed_by_network(term, cells, network_bin_count)
            self.residuals -= effect.predictions
            self.terms.append(term._replace(bucket_count=bucket_count))
            self.penalties.append(effect.penalty)
            added_count += 1
            if added_count == max_term_count:
                break
        return has_useful_term

    def _compute_cells(self, term: CrossTerm) -> np.ndarray:
        return _cross_levels(self.levels[term.first], self.levels[term.second], term.stride)

    def _is_missed_by_network(self, term: CrossTerm, cells: np.ndarray, bin_count: int) -> bool:
        """Return whether `cells` still have a gain after what a network resolves of `term`."""
        if not self._is_fine(term.first) and not self._is_fine(term.second):
            return True  # A cross of coarse features is a candidate only if it has too many cells.
        network_cells = _cross_levels(
            self._coarsen_levels(term.first, bin_count),
            self._coarsen_levels(term.second, bin_count),
            term.stride,
        )
        residuals = self.residuals - _compute_cell_means(network_cells, self.residuals)
        return _compute_term_effect(cells, residuals).gain > MIN_GAIN_OVER_NETWORK

    def _coarsen_levels(self, index: int, bin_count: int) -> np.ndarray:
        """Return the levels of discretizer `index` as a network resolves them.

        It merges a number into `bin_count` bins, and a high-cardinality category into one.
        """
        levels = np.asarray(self.levels[index])
        if not self._is_fine(index):
            return levels
        if self._is_category(index):
            return np.zeros_like(levels)
        return np.asarray(levels * bin_count // self.level_counts[index])


def _cross_levels(first_levels: np.ndarray, second_levels: np.ndarray, stride: int) -> np.ndarray:
    """Return each row's cell: a dense index of its combination of levels."""
    return np.asarray(pd.factorize(first_levels * stride + second_levels)[0])


def _compute_cell_means(cells: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Return the mean of `residuals` in each row's cell, shrunken by a pseudo-count of 1."""
    row_counts = np.bincount(cells) + 1
    return np.array([(np.bincount(cells, values) / row_counts)[cells] for values in residuals])


def _compute_term_effect(cells: np.ndarray, residuals: np.ndarray) -> TermEffect:
    """Measure how much of `residuals` the leave-one-out means of `cells` explain.

    The gain is 0 unless it exceeds `MIN_GAIN` and is significant by a z-test.
    """
    row_counts = np.bincount(cells)
    sums = np.array([np.bincount(cells, values) for values in residuals])
    square_sums = np.array([np.bincount(cells, values) for values in residuals**2])
    # For a row with the residual r, let s be the sum over the other rows of its cell. These are
    # each cell's sums of r * s and of s ** 2, which give the gain of any penalty in closed form.
    cross_products = (sums**2 - square_sums).sum(axis=0)
    squared_other_sums = ((row_counts - 2) * sums**2 + square_sums).sum(axis=0)
    best_gain = 0.0
    best_penalty = 0.0
    for penalty in CANDIDATE_PENALTIES:
        shrinkage = 1 / ((row_counts - 1).clip(0) + penalty)
        reduction = 2 * cross_products @ shrinkage - squared_other_sums @ shrinkage**2
        gain = float(reduction / (square_sums.sum() or 1))
        if gain >= best_gain:
            best_gain = gain
            best_penalty = penalty
    if best_gain <= MIN_GAIN:
        return TermEffect(0.0, 0.0, residuals)

    predictions = (sums[:, cells] - residuals) / (row_counts[cells] - 1 + best_penalty)
    products = predictions * residuals
    # Each pair of rows in a cell occurs twice in the sum, which doubles its variance.
    standard_error = np.sqrt(2 * np.vdot(products, products))
    is_significant = products.sum() > MIN_Z_SCORE * standard_error
    return TermEffect(best_gain if is_significant else 0.0, best_penalty, predictions)

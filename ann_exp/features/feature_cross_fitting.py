"""Fit a ridge regression on one-hot, hashed feature crosses, as in the wide part of Wide & Deep.

Its cross-fitted predictions become inputs of the networks.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from ann_exp.features.feature_cross_selection import SelectedTerms
from ann_exp.features.sparse_ridge import CrossFitPlan, cross_fit_ridge
from ann_exp.runtime.feature_crosses import (
    CrossTerm,
    FeatureCrossRidge,
    FeatureDiscretizer,
    compute_term_buckets,
)
from ann_exp.runtime.text_features import SparseMatrix


def encode_one_hot(
    discretizers: Sequence[FeatureDiscretizer], terms: Sequence[CrossTerm], features: np.ndarray
) -> SparseMatrix:
    """Return the design matrix [rows, buckets] of `features`, with a 1 for each of `terms`."""
    buckets = compute_term_buckets(np, discretizers, terms, features).T.astype(np.int32).ravel()
    row_starts = np.arange(len(features) + 1, dtype=np.int64) * len(terms)
    shape = (len(features), sum(term.bucket_count for term in terms))
    return csr_array((np.ones(len(buckets), np.float32), buckets, row_starts), shape)


def fit_feature_cross_ridge(
    selection: SelectedTerms, features: np.ndarray, targets: np.ndarray, plan: CrossFitPlan
) -> tuple[FeatureCrossRidge, np.ndarray]:
    """Fit the terms of `selection` to `targets`, of shape [outputs, rows], by the fits in `plan`.

    Return the model, and its cross-fitted predictions of shape [folds, rows, outputs].
    """
    used_indices = sorted(
        {index for term in selection.terms for index in (term.first, term.second)}
    )
    discretizers = tuple(selection.discretizers[index] for index in used_indices)
    terms = tuple(
        term._replace(first=used_indices.index(term.first), second=used_indices.index(term.second))
        for term in selection.terms
    )
    design = encode_one_hot(discretizers, terms, features)
    used_buckets = np.flatnonzero(np.bincount(design.indices, minlength=design.shape[1]))
    penalties = np.repeat(selection.penalties, [term.bucket_count for term in terms])
    used_weights, predictions = cross_fit_ridge(
        design[:, used_buckets], targets, plan=plan, penalties=penalties[used_buckets]
    )
    weights = np.zeros((len(penalties), used_weights.shape[1]), np.float32)
    weights[used_buckets] = used_weights
    return FeatureCrossRidge(discretizers, terms, weights), predictions

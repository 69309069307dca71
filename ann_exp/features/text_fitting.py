"""Fit a ridge regression on the hashed TF-IDF of a text column's words and character n-grams.

The counterpart in scikit-learn is `HashingVectorizer`, `TfidfTransformer(sublinear_tf=True)` and
`Ridge`. The model's cross-fitted predictions become inputs of the networks.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import vstack

from ann_exp.features.sparse_ridge import CrossFitPlan, cross_fit_ridge, solve_ridge
from ann_exp.runtime.parsing.cells import match_pattern
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.text_features import (
    UNSPACED_SCRIPT_PATTERN,
    HashedTfidfRidge,
    SparseMatrix,
    apply_tfidf,
    count_hashed_terms,
    normalize_distinct_texts,
)

MAX_BUCKET_COUNT = 1 << 18
MAX_WEIGHT_COUNT = 4_000_000
# The limit on n-grams over all rows and outputs. More rows make up for fewer n-gram sizes.
MAX_NGRAM_COUNT = 8_000_000
MIN_DOCUMENT_FREQUENCY = 2  # A rarer term predicts nothing, and might be a person's name.
CANDIDATE_PENALTIES = np.array([0.1, 0.3, 1, 3, 10])

# Character n-gram sizes, the most useful first. In a script without spaces, such as Chinese, each
# character carries more information.
SPACED_NGRAM_SIZES = (4, 3, 5, 2)
UNSPACED_NGRAM_SIZES = (2, 1, 3)
SCRIPT_SAMPLE_SIZE = 1000
MIN_UNSPACED_FRACTION = 0.2


def fit_hashed_tfidf_ridge(
    column: Column, cells: pa.Array, targets: np.ndarray, plan: CrossFitPlan
) -> tuple[HashedTfidfRidge, np.ndarray]:
    """Fit the `cells` of `column` to `targets`, of shape [outputs, rows], by the fits in `plan`.

    Return the model, and its cross-fitted predictions of shape [folds, rows, outputs].
    """
    texts, text_indices = normalize_distinct_texts(cells, column.missing)
    rows_per_text = np.bincount(text_indices)
    character_count = int(rows_per_text @ pc.utf8_length(texts))
    ngram_sizes = _choose_ngram_sizes(texts, ngrams_per_size=character_count * len(targets))
    weights_per_bucket = len(plan.serving_fits) * len(targets)
    bucket_count = min(MAX_BUCKET_COUNT, MAX_WEIGHT_COUNT // weights_per_bucket)
    bucket_count -= bucket_count % 2  # Words and n-grams each get half of the buckets.

    term_counts = vstack(list(count_hashed_terms(texts, ngram_sizes, bucket_count)), "csr")
    idf = _compute_idf(term_counts, rows_per_text)
    used_buckets = np.flatnonzero(idf)
    design = apply_tfidf(term_counts, idf)[:, used_buckets][text_indices]
    penalties = np.full(len(used_buckets), _choose_penalty(design, targets, plan))
    used_weights, predictions = cross_fit_ridge(design, targets, plan=plan, penalties=penalties)
    weights = np.zeros((bucket_count, weights_per_bucket), np.float32)
    weights[used_buckets] = used_weights
    model = HashedTfidfRidge(
        column=column.name, ngram_sizes=tuple(ngram_sizes), idf=idf, weights=weights
    )
    return model, predictions


def _choose_ngram_sizes(texts: pa.Array, ngrams_per_size: int) -> Sequence[int]:
    """Return as many n-gram sizes for `texts` as `MAX_NGRAM_COUNT` allows.

    A script without spaces has no words to fall back on, so it gets at least one.
    """
    size_count = MAX_NGRAM_COUNT // ngrams_per_size
    is_unspaced = match_pattern(texts[:SCRIPT_SAMPLE_SIZE], UNSPACED_SCRIPT_PATTERN)
    if is_unspaced.mean() > MIN_UNSPACED_FRACTION:
        return UNSPACED_NGRAM_SIZES[: max(size_count, 1)]
    return SPACED_NGRAM_SIZES[:size_count]


def _compute_idf(term_counts: SparseMatrix, rows_per_text: np.ndarray) -> np.ndarray:
    """Return each bucket's smoothed inverse document frequency, or 0 if it is too rare.

    `term_counts` has a row for each distinct text, which occurs `rows_per_text` times.
    """
    entry_weights = np.repeat(rows_per_text, np.diff(term_counts.indptr))
    document_frequencies = np.bincount(term_counts.indices, entry_weights, term_counts.shape[1])
    idf = 1 + np.log((1 + rows_per_text.sum()) / (1 + document_frequencies))
    return np.where(document_frequencies >= MIN_DOCUMENT_FREQUENCY, idf, 0).astype(np.float32)


def _choose_penalty(design: SparseMatrix, targets: np.ndarray, plan: CrossFitPlan) -> float:
    """Return the best of `CANDIDATE_PENALTIES` on one inner fold of the last fold of `plan`.

    The criterion is the correlation with the target of the highest variance. The scale of the
    predictions is irrelevant, because a network rescales its inputs.
    """
    is_training = plan.training_masks[:, plan.serving_fits[-1]]
    inner_fits = plan.out_of_fold_fits[-1]
    fit_index = inner_fits[np.flatnonzero(is_training)[-1]]
    validation_indices = np.flatnonzero(is_training & (inner_fits == fit_index))
    training_masks = np.tile(plan.training_masks[:, [fit_index]], len(CANDIDATE_PENALTIES))
    target = targets[targets.var(axis=1).argmax()]

    weights = solve_ridge(design, target[:, None], training_masks, CANDIDATE_PENALTIES)
    predictions = design[validation_indices] @ weights
    predictions -= predictions.mean(axis=0)
    norms = np.linalg.norm(predictions, axis=0).clip(1e-30)
    scaled_correlations = target[validation_indices] @ predictions / norms
    return float(CANDIDATE_PENALTIES[np.argmax(scaled_correlations)])

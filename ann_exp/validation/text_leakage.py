"""Measure target leakage in a text column: class-pure terms, and numbers that equal the target.

Terms are hashed words, word pairs and character n-grams. Purity is tested with Fisher's exact
test, weaker association with a G-test, and the joint coverage of terms with a greedy set cover.
"""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, vstack
from scipy.special import gammaln, xlogy

from ann_exp.runtime.parsing.cells import match_pattern
from ann_exp.runtime.text_features import UNSPACED_SCRIPT_PATTERN, count_hashed_terms

BUCKET_COUNT = 2**21  # Words and word pairs fill the first half, character n-grams the second.
MAX_CHARACTER_COUNT = 500_000  # In all sampled rows together.
MAX_CLASS_COUNT = 20
MAX_COVER_TERM_COUNT = 12
MAX_IMPURITY = 0.01  # Of a pure term, relative to the fraction of the other classes.
MAX_P_VALUE = 1e-8  # Of a pure term. A column has up to about 100,000 terms to test.
MIN_PREDICTIVE_Z_SCORE = 5.0
MIN_CLASS_PRIOR = 0.05  # In a multiclass task, a word may legitimately name a small class.
MAX_CLASS_PRIOR = 0.75  # Many legitimate terms occur only in a class that most rows have.
MAX_NUMBER_COUNT = 8  # Parsed from each text.
MIN_TERM_ROW_COUNT = 5
MIN_UNSPACED_FRACTION = 0.3  # Of the texts, for the column to count as a script without spaces.
_NUMBER_PATTERN = re.compile(r"(?:(?<!\w)-)?\d+(?:[.,]\d+)*")


@dataclass(frozen=True)
class TermEvidence:
    """The pure terms of a text column: those that occur in one class only."""

    term: str  # The pure term that covers the largest fraction of its class.
    is_word: bool  # Whether `term` is a word or a word pair, and not a character n-gram.
    class_coverage: float  # The fraction of that class's rows that have `term`.
    is_isolated: bool  # Whether no term predicts the target in the rows without `term`.
    single_term_score: float  # The proportional reduction in error with one term for each class.
    few_terms_score: float  # The same with up to `MAX_COVER_TERM_COUNT` terms for each class.


def _sample_text_rows(texts: pa.Array, classes: np.ndarray) -> np.ndarray:
    """Return row indices within `MAX_CHARACTER_COUNT`, undersampling the large `classes` first."""
    max_row_count = MAX_CHARACTER_COUNT / max(float(np.mean(pc.utf8_length(texts))), 1)
    sizes = np.bincount(classes)
    if len(classes) <= max_row_count:
        return np.arange(len(classes))
    probabilities = max_row_count / np.count_nonzero(sizes) / sizes[classes]
    return np.flatnonzero(np.random.default_rng(0).random(len(classes)) < probabilities)


def find_pure_terms(texts: pa.Array, classes: np.ndarray) -> TermEvidence | None:
    """Return the pure terms of the normalized `texts` for `classes`, or None if there are none."""
    class_priors = np.bincount(classes) / len(classes)
    rows = _sample_text_rows(texts, classes)
    texts = texts.take(rows)
    classes = classes[rows]
    is_unspaced = bool(match_pattern(texts, UNSPACED_SCRIPT_PATTERN).mean() > MIN_UNSPACED_FRACTION)
    ngram_sizes = (1, 2, 3) if is_unspaced else (4,)
    counts = vstack(list(count_hashed_terms(texts, ngram_sizes, BUCKET_COUNT)), "csr")
    buckets, term_indices = np.unique(counts.indices, return_inverse=True)
    presence = csr_array(
        (np.ones(counts.nnz), term_indices, counts.indptr), (len(rows), len(buckets))
    )
    document_counts = presence.sum(axis=0)
    labels = np.argsort(-class_priors, kind="stable")[:MAX_CLASS_COUNT]
    single_coverages = np.zeros(len(class_priors))
    joint_coverages = np.zeros(len(class_priors))
    best_terms = {}
    for label in labels[class_priors[labels] > 0]:
        is_member = classes == label
        member_count = int(is_member.sum())
        hit_counts = is_member @ presence
        is_pure = _find_pure_mask(
            hit_counts, document_counts, member_count=member_count, row_count=len(rows)
        )
        if is_pure.any():
            best_terms[label] = int(np.argmax(hit_counts * is_pure))  # A word wins a tie.
            single_coverages[label] = hit_counts[best_terms[label]] / member_count
            joint_coverages[label] = _compute_joint_coverage(presence[is_member][:, is_pure])
    if not best_terms:
        return None
    is_eligible = class_priors < MAX_CLASS_PRIOR
    if len(class_priors) > 2:
        is_eligible &= class_priors >= MIN_CLASS_PRIOR
    coverages = single_coverages * is_eligible
    best_label = max(best_terms, key=coverages.__getitem__)
    has_term = presence[:, [best_terms[best_label]]].toarray()[:, 0] > 0
    bucket = int(buckets[best_terms[best_label]])
    return TermEvidence(
        term=_find_term_text(texts[int(has_term.argmax())].as_py(), bucket, ngram_sizes),
        is_word=is_unspaced or bucket < BUCKET_COUNT // 2,
        class_coverage=float(coverages[best_label]),
        is_isolated=not _has_predictive_term(presence[~has_term], classes[~has_term]),
        single_term_score=_compute_error_reduction(single_coverages, class_priors),
        few_terms_score=_compute_error_reduction(joint_coverages, class_priors),
    )


def _compute_error_reduction(coverages: np.ndarray, class_priors: np.ndarray) -> float:
    """Return Goodman and Kruskal's lambda, if `coverages` of each class are identified."""
    uncovered = class_priors * (1 - coverages)
    return float(1 - (uncovered.sum() - uncovered.max()) / (1 - class_priors.max()))


def _find_pure_mask(
    hit_counts: np.ndarray, document_counts: np.ndarray, member_count: int, row_count: int
) -> np.ndarray:
    """Return whether each term is in one class only, beyond chance by Fisher's exact test.

    A term is in `document_counts` of `row_count` rows, and in `hit_counts` of the class's
    `member_count` rows.
    """
    other_count = row_count - member_count
    miss_counts = document_counts - hit_counts
    is_pure = (hit_counts >= MIN_TERM_ROW_COUNT) & (
        miss_counts <= MAX_IMPURITY * other_count / row_count * document_counts
    )
    log_p_values = (
        _compute_log_binomial(member_count, hit_counts[is_pure])
        + _compute_log_binomial(other_count, miss_counts[is_pure])
        - _compute_log_binomial(row_count, document_counts[is_pure])
    )
    is_pure[is_pure] = log_p_values < np.log(MAX_P_VALUE)
    return np.asarray(is_pure)


def _compute_log_binomial(total: int, subset_size: np.ndarray) -> np.ndarray:
    return np.asarray(
        gammaln(total + 1) - gammaln(subset_size + 1) - gammaln(total - subset_size + 1)
    )


def _compute_joint_coverage(presence: csr_array) -> float:
    """Return the fraction of the rows of `presence` that a greedy choice of a few terms covers."""
    is_uncovered = np.ones(presence.shape[0])
    for _ in range(MAX_COVER_TERM_COUNT):
        gains = is_uncovered @ presence
        is_uncovered[presence[:, [gains.argmax()]].toarray()[:, 0] > 0] = 0
    return float(1 - is_uncovered.mean())


def _has_predictive_term(presence: csr_array, classes: np.ndarray) -> bool:
    """Return whether any term in `presence` is associated with any of `classes`, by a G-test."""
    document_counts = presence.sum(axis=0)
    for label in np.argsort(-np.bincount(classes))[:MAX_CLASS_COUNT]:
        is_member = classes == label
        if is_member.all() or not is_member.any():
            continue
        hit_counts = is_member @ presence
        miss_counts = document_counts - hit_counts
        statistics = 2 * (
            _compute_log_likelihood(hit_counts, miss_counts)
            + _compute_log_likelihood(
                is_member.sum() - hit_counts, np.sum(~is_member) - miss_counts
            )
            - _compute_log_likelihood(is_member.sum(), np.sum(~is_member))
        )
        if statistics.max() > MIN_PREDICTIVE_Z_SCORE**2:
            return True
    return False


def _compute_log_likelihood(hit_counts: np.ndarray, miss_counts: np.ndarray) -> np.ndarray:
    return np.asarray(
        xlogy(hit_counts, hit_counts)
        + xlogy(miss_counts, miss_counts)
        - xlogy(hit_counts + miss_counts, hit_counts + miss_counts)
    )


def _find_term_text(text: str, bucket: int, ngram_sizes: tuple[int, ...]) -> str:
    """Return the shortest part of `text` whose terms include `bucket`."""
    words = text.split()
    if bucket < BUCKET_COUNT // 2:
        parts = [
            f" {' '.join(words[start : start + size])} "
            for size in (1, 2)
            for start in range(len(words))
        ]
    else:
        parts = [
            text[start : start + size]
            for size in ngram_sizes
            for start in range(len(text) - size + 1)
        ]
    counts = vstack(
        list(count_hashed_terms(pa.array(parts), ngram_sizes, BUCKET_COUNT)), "csr"
    ).tocoo()
    return parts[int(counts.row[counts.col == bucket].min())].strip()


def extract_numbers(texts: list[str]) -> np.ndarray:
    """Return [rows, numbers]: the first and the last numbers of each text, padded with NaN.

    Each number is parsed twice: with a decimal point, and with a decimal comma.
    """
    half_count = MAX_NUMBER_COUNT // 2
    numbers = np.full((len(texts), MAX_NUMBER_COUNT, 2), np.nan)
    for row, text in enumerate(texts):
        parsed_numbers = [_parse_number(token) for token in _NUMBER_PATTERN.findall(text)]
        count = min(len(parsed_numbers), half_count)
        if count:
            numbers[row, :count] = parsed_numbers[:count]
            numbers[row, -count:] = parsed_numbers[-count:]
    return numbers.reshape(len(texts), -1)


def _parse_number(token: str) -> list[float]:
    spellings = (token.replace(",", ""), token.replace(".", "").replace(",", "."))
    return [float(text) if text.count(".") < 2 and len(text) < 20 else np.nan for text in spellings]


def compute_quoted_fraction(numbers: np.ndarray, target: np.ndarray) -> float:
    """Return the fraction of rows, beyond chance, where `numbers` have the rounded `target`."""
    tolerance = max(0.005 * float(np.ptp(np.quantile(target, [0.2, 0.8]))), 1e-9)

    def compute_match_fraction(values: np.ndarray) -> float:
        errors = abs(numbers - values[:, None])
        # Rounding to a whole number counts unless the target itself spans only a few.
        is_rounded = (numbers == np.round(values)[:, None]) & (tolerance > 0.1)
        return float(((errors <= tolerance) | is_rounded).any(axis=1).mean())

    chance = compute_match_fraction(np.random.default_rng(0).permutation(target))
    return (compute_match_fraction(target) - chance) / max(1 - chance, 0.1)

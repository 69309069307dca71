"""Hashed TF-IDF over words, word bigrams and character n-grams, and a ridge model on top of it.

The hashing trick needs no vocabulary, so a model stores no text. This resembles scikit-learn's
`HashingVectorizer` with `TfidfTransformer(sublinear_tf=True)`, but it uses a vectorized polynomial
rolling hash. Stored models depend on that hash, so it must not change.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .parsing.cells import PARSER_VERSION, cast_to_text, is_missing, normalize_unicode

UNSPACED_SCRIPT_PATTERN = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
MAX_TEXT_LENGTH = 2_000  # A longer cell is truncated, since its start shows its topic.
BATCH_CHARACTER_COUNT = 250_000
WORD_NGRAM_SIZES = (1, 2)

# Both multipliers are odd, so that they are invertible modulo 2 ** 64 and lose no bits.
HASH_BASE = 0x100000001B3  # the 64-bit FNV prime
HASH_BASE_INVERSE = pow(HASH_BASE, -1, 2**64)
HASH_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2 ** 64 over the golden ratio (Fibonacci hashing)

SparseMatrix = Any  # a `scipy.sparse.csr_array`


@dataclass(frozen=True)
class HashedTfidfRidge:
    """A fitted ridge regression on the hashed TF-IDF of one text column.

    Word terms hash into the first half of the buckets, and character n-grams into the second.

    Attributes:
        column: The name of the text column.
        ngram_sizes: The lengths of the character n-grams.
        idf: [buckets]: the inverse document frequency, or 0 for an unused bucket.
        weights: [buckets, folds * outputs]: the coefficients.
        parser_version: The version of the text normalization that it was trained with.
    """

    column: str
    ngram_sizes: tuple[int, ...]
    idf: np.ndarray
    weights: np.ndarray
    parser_version: int = PARSER_VERSION


def normalize_distinct_texts(
    cells: pa.Array, missing_markers: Sequence[str], parser_version: int = PARSER_VERSION
) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct `cells` in normalized form, and each cell's index among them.

    A normalized text is lowercase NFKC, with a single space before and after each word and
    punctuation mark. A cell in `missing_markers` is treated as empty.
    """
    encoded = pc.dictionary_encode(cast_to_text(cells))
    texts = pc.if_else(is_missing(encoded.dictionary, missing_markers), "", encoded.dictionary)
    if parser_version > 1:
        texts = normalize_unicode(texts)
    texts = pc.utf8_slice_codeunits(texts, 0, MAX_TEXT_LENGTH)
    texts = pc.utf8_lower(pc.utf8_normalize(texts, "NFKC"))
    texts = pc.replace_substring_regex(texts, r"([^\pL\pN\pM\s])", r" \1 ")
    texts = pc.binary_join_element_wise(" ", texts, " ", "")
    texts = pc.replace_substring_regex(texts, r"\s\s+|[^\S ]", " ")
    return texts, encoded.indices.to_numpy()


def count_hashed_terms(
    texts: pa.Array, ngram_sizes: Sequence[int], bucket_count: int
) -> Iterator[SparseMatrix]:
    """Yield the term counts [texts, `bucket_count`] of the normalized `texts`, in batches.

    The terms are words, word bigrams, and character n-grams of `ngram_sizes`.
    """
    from scipy.sparse import coo_array  # Only tables with text pay for this import.

    lengths = np.asarray(pc.utf8_length(texts))
    batch_indices = np.cumsum(lengths) // BATCH_CHARACTER_COUNT
    batch_starts = np.flatnonzero(np.diff(batch_indices)) + 1
    for start, end in pairwise([0, *batch_starts, len(texts)]):
        utf32_bytes = "".join(texts[start:end].to_pylist()).encode("utf-32-le")
        code_points = np.frombuffer(utf32_bytes, np.uint32).astype(np.uint64)
        text_indices = np.repeat(np.arange(end - start, dtype=np.int32), lengths[start:end])
        row_indices, buckets = _hash_terms(
            code_points, text_indices, ngram_sizes=ngram_sizes, bucket_count=bucket_count
        )
        ones = np.ones(len(buckets), np.float32)
        yield coo_array((ones, (row_indices, buckets)), (end - start, bucket_count)).tocsr()


def _hash_terms(
    code_points: np.ndarray,
    text_indices: np.ndarray,
    *,
    ngram_sizes: Sequence[int],
    bucket_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the text index and the bucket of each term in the concatenated `code_points`.

    `text_indices` gives the text of each code point. With prefix sums of the polynomial hash, the
    hash of any span is one subtraction and one multiplication, as in the Rabin-Karp algorithm.
    """
    powers = np.full(len(code_points), HASH_BASE, np.uint64).cumprod()
    inverse_powers = np.full(len(code_points), HASH_BASE_INVERSE, np.uint64).cumprod()
    prefix_sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(code_points * powers)])
    half_bucket_count = bucket_count // 2

    # Each entry has the first and the last index of its terms, and the offset of their buckets.
    spaces = np.flatnonzero(code_points == ord(" "))
    spans = [(spaces[:-size], spaces[size:], 0) for size in WORD_NGRAM_SIZES]
    for size in ngram_sizes:
        starts = np.arange(len(code_points) - size + 1)
        spans.append((starts, starts + size - 1, half_bucket_count))

    term_text_indices = []
    term_buckets = []
    for first, last, bucket_offset in spans:
        is_within_text = text_indices[first] == text_indices[last]
        first = first[is_within_text]
        last = last[is_within_text]
        hashes = (prefix_sums[last + 1] - prefix_sums[first]) * inverse_powers[first]
        mixed_hashes = ((hashes ^ (hashes >> 29)) * HASH_MIXER) >> 32
        buckets = mixed_hashes.astype(np.uint32) % half_bucket_count
        term_text_indices.append(text_indices[first])
        term_buckets.append(buckets.astype(np.int32) + bucket_offset)
    return np.concatenate(term_text_indices), np.concatenate(term_buckets)


def apply_tfidf(term_counts: SparseMatrix, idf: np.ndarray) -> SparseMatrix:
    """Weight the sublinear `term_counts` by `idf`.

    The words and the character n-grams of each text are L2-normalized separately.
    """
    values = (1 + np.log(term_counts.data)) * idf[term_counts.indices]
    row_indices = np.repeat(np.arange(term_counts.shape[0]), np.diff(term_counts.indptr))
    is_character_ngram = term_counts.indices >= len(idf) // 2
    norm_indices = 2 * row_indices + is_character_ngram
    norms = np.sqrt(np.bincount(norm_indices, values * values)).clip(1e-30).astype(np.float32)
    csr_arrays = (values / norms[norm_indices], term_counts.indices, term_counts.indptr)
    return type(term_counts)(csr_arrays, term_counts.shape)


def iterate_tfidf_batches(model: HashedTfidfRidge, texts: pa.Array) -> Iterator[SparseMatrix]:
    """Yield the TF-IDF matrix of `model` for the normalized `texts`, in batches of rows."""
    for term_counts in count_hashed_terms(texts, model.ngram_sizes, len(model.idf)):
        yield apply_tfidf(term_counts, model.idf)


def predict_text_ridge(
    model: HashedTfidfRidge, cells: pa.Array, missing_markers: Sequence[str]
) -> np.ndarray:
    """Return the predictions of `model` for `cells`, of shape [rows, folds * outputs]."""
    texts, text_indices = normalize_distinct_texts(cells, missing_markers, model.parser_version)
    outputs = np.vstack([tfidf @ model.weights for tfidf in iterate_tfidf_batches(model, texts)])
    return outputs.take(text_indices, axis=0)


def make_padded_term_inputs(
    models: Sequence[HashedTfidfRidge], columns: Sequence[tuple[pa.Array, Sequence[str]]]
) -> np.ndarray:
    """Return the TF-IDF of `columns` as the dense input of the exported Keras model.

    `columns` holds the cells and the missing-value markers for each of `models`. The result is
    [rows, terms, columns, 2] flattened to two dimensions. Its pairs are (bucket, TF-IDF value),
    padded with zeros to the longest text.
    """
    from scipy.sparse import vstack

    matrices = []
    for model, (cells, missing_markers) in zip(models, columns, strict=True):
        texts, text_indices = normalize_distinct_texts(cells, missing_markers, model.parser_version)
        matrices.append(vstack(list(iterate_tfidf_batches(model, texts)), "csr")[text_indices])
    row_count = matrices[0].shape[0]
    max_term_count = max(int(np.diff(tfidf.indptr).max(initial=1)) for tfidf in matrices)
    padded = np.zeros((row_count, max_term_count, len(matrices), 2))
    for column_index, tfidf in enumerate(matrices):
        is_term = np.arange(max_term_count) < np.diff(tfidf.indptr)[:, None]
        padded[is_term, column_index] = np.column_stack([tfidf.indices, tfidf.data])
    return padded.reshape(row_count, 2 * max_term_count * len(matrices))

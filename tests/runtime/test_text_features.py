"""Normalization and hashing of words and character n-grams."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import vstack

from ann_exp.runtime.text_features import count_hashed_terms, normalize_distinct_texts


def count_terms(*texts):
    distinct_texts, text_indices = normalize_distinct_texts(pa.array(texts, pa.string()), ())
    batches = count_hashed_terms(distinct_texts, ngram_sizes=(2, 3), bucket_count=1 << 12)
    return vstack(list(batches), "csr")[text_indices].toarray()


@given(st.lists(st.text(max_size=20), min_size=1, max_size=5))
def test_term_counts_do_not_depend_on_other_texts_in_batch(texts):
    expected = np.vstack([count_terms(text) for text in texts])
    np.testing.assert_array_equal(count_terms(*texts), expected)


@pytest.mark.parametrize("variant", [" great ,\n TASTY", "Ｇreat,tasty"])
def test_term_counts_ignore_case_spacing_and_character_width(variant):
    expected, actual = count_terms("Great, tasty", variant)
    assert expected.sum() > 20
    np.testing.assert_array_equal(actual, expected)

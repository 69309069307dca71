"""Fit the vocabulary of each categorical column on the training rows, as an ordinal encoder does.

Levels are case-folded, unless a chi-squared test shows that letter case predicts the target.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import chdtrc

from ann_exp.runtime.encoder import MAX_ONE_HOT_LEVELS
from ann_exp.runtime.parsing.cells import (
    are_boolean_words,
    count_by_key,
    factorize_cells,
    make_lookup_key,
    match_pattern,
    normalize_text,
)
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.table import Table
from ann_exp.runtime.schema import Schema
from ann_exp.runtime.text_features import UNSPACED_SCRIPT_PATTERN

MAX_LEVEL_COUNT = 20_000  # A column's rarer levels are encoded as unseen.
MIN_LEVEL_ROWS = 5  # The targets of a rarer level are uninformative.
CASE_TEST_ALPHA = 1e-4  # This is the probability of taking inconsistent typing for signal.
MAX_CASE_TEST_CLASSES = 5
MIN_MULTIWORD_FRACTION = 0.4
_MULTIWORD_PATTERN = rf"\pL\S* +\S*\pL|{UNSPACED_SCRIPT_PATTERN}{{3}}"


def fit_category_levels(
    schema: Schema, table: Table, targets: np.ndarray, case_sensitive_names: Collection[str]
) -> Schema:
    """Return `schema` with the levels that its categorical columns have in `table`.

    Letter case is kept in the columns `case_sensitive_names`, and where it predicts `targets`.
    """
    features = []
    for column in schema.features:
        if column.kind == "category":
            keep_case = column.name in case_sensitive_names
            levels = _fit_levels(column, table.columns[column.name], targets, keep_case=keep_case)
            column = replace(column, levels=levels)
        features.append(column)
    return replace(schema, features=tuple(features))


def _fit_levels(
    column: Column, cells: pa.Array, targets: np.ndarray, *, keep_case: bool
) -> tuple[str, ...]:
    """Return the sorted levels of `cells`, among which "" stands for a missing value."""
    texts, indices = factorize_cells(cells)
    missing_keys = set(map(make_lookup_key, column.missing))
    keys = ["" if key in missing_keys else key for key in map(make_lookup_key, texts)]
    has_variants = len(set(keys)) < len(keys) and not are_boolean_words(set(keys) - {""})
    if has_variants and (keep_case or _is_case_predictive(cells, targets)):
        keys = [normalize_text(text) if key else "" for key, text in zip(keys, texts, strict=True)]
    counts = count_by_key(keys, indices)
    if has_multiword_levels(texts):
        # Text features represent the rare levels, which may be people's names and are not stored.
        counts = Counter(
            {key: count for key, count in counts.items() if count >= MIN_LEVEL_ROWS or not key}
        )
    by_frequency = sorted(counts, key=lambda level: (-counts[level], level))
    return tuple(sorted(by_frequency[:MAX_LEVEL_COUNT]))


def has_multiword_levels(texts: Sequence[str]) -> bool:
    """Return whether the levels `texts` are many and have several words, as job titles do."""
    if len(texts) <= MAX_ONE_HOT_LEVELS:
        return False
    sample = pa.array(texts[:: 1 + len(texts) // 1_000], pa.string())
    return bool(match_pattern(sample, _MULTIWORD_PATTERN).mean() > MIN_MULTIWORD_FRACTION)


def find_text_columns(schema: Schema, table: Table) -> list[str]:
    """Return the features of `schema` that get n-gram features, judged by the cells of `table`."""

    def has_text_features(column: Column) -> bool:
        if column.kind == "category":
            texts, _ = factorize_cells(table.columns[column.name])
            return has_multiword_levels(texts)
        return column.kind == "text"

    return [column.name for column in schema.features if has_text_features(column)]


def _is_case_predictive(cells: pa.Array, targets: np.ndarray) -> bool:
    """Return whether case variants of the same level in `cells` differ in their mean `targets`.

    This is a chi-squared test on the target's ranks, or on indicators of its commonest classes.
    """
    texts, indices = factorize_cells(cells)

    def encode_rows(make_key: Callable[[str], str]) -> np.ndarray:
        codes, _ = pd.factorize(np.array([*map(make_key, texts)], object))
        return np.asarray(codes[indices])

    variant_codes = encode_rows(normalize_text)
    is_frequent = np.bincount(variant_codes)[variant_codes] >= MIN_LEVEL_ROWS
    variant_codes = variant_codes[is_frequent]
    level_codes = encode_rows(make_lookup_key)[is_frequent]
    degrees_of_freedom = len(np.unique(variant_codes)) - len(np.unique(level_codes))
    if degrees_of_freedom <= 0:
        return False

    target_values = pd.Series(targets[is_frequent])
    if targets.dtype.kind == "f":
        responses = [target_values.rank()]
    else:
        classes = target_values.value_counts().index[:MAX_CASE_TEST_CLASSES]
        responses = [(target_values == label).astype(float) for label in classes]

    def compute_p_value(response: pd.Series) -> float:
        by_level = response.groupby(level_codes)
        deviations = response.groupby(variant_codes).transform("mean") - by_level.transform("mean")
        statistic = (deviations**2 / by_level.transform("var")).sum()
        return float(chdtrc(degrees_of_freedom, statistic))

    return min(map(compute_p_value, responses)) < CASE_TEST_ALPHA

"""Hash cells to 64-bit keys that ignore spelling, and group rows by their keys.

Stored row indexes hold these hashes, so their values must never change.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ann_exp.runtime.parsing.cells import MISSING_MARKERS, factorize_cells, make_lookup_key
from ann_exp.runtime.parsing.table import Table
from ann_exp.schema_inference.entities import NO_ID, compute_collision_rate
from ann_exp.schema_inference.identifiers import MIN_ENTITY_COUNT

# Without its lowest mantissa bits, a float64 survives being written with 15 digits, as Excel does.
DROPPED_BIT_COUNT = 20
_PLACEHOLDER_ID_PATTERN = r"unknown|missing|guest|anonymous|undefined|tbd|0+|-1|9{4,}|x{3,}"


def hash_array(values: np.ndarray) -> np.ndarray:
    """Return a uint64 hash of each of `values`."""
    return np.asarray(pd.util.hash_array(values))


def hash_texts(texts: Sequence[str]) -> np.ndarray:
    """Return a uint64 hash of each of `texts`, exactly as it is spelled."""
    return np.asarray(pd.util.hash_array(np.array(texts, object), categorize=False))


def hash_text_cells(cells: pa.Array, missing_markers: Sequence[str]) -> np.ndarray:
    """Hash the normalized text of `cells`. Each of `missing_markers` hashes as an empty text."""
    texts, codes = factorize_cells(cells)
    missing_keys = set(map(make_lookup_key, missing_markers))
    lookup_keys = ["" if key in missing_keys else key for key in map(make_lookup_key, texts)]
    return hash_texts(lookup_keys).take(codes)


@np.errstate(over="ignore")
def hash_numbers(values: np.ndarray, *, single_precision: bool) -> np.ndarray:
    """Hash the rounded `values`. With `single_precision`, values equal as float32 hash alike."""
    if single_precision:
        values = values.astype(np.float32).astype(float)
    bits = (np.where(np.isnan(values), np.inf, values) + 0.0).view(np.uint64)  # -0.0 becomes 0.0.
    rounding = np.uint64(1 << (DROPPED_BIT_COUNT - 1))
    return hash_array((bits + rounding) >> np.uint64(DROPPED_BIT_COUNT))


def salt_hashes(column_name: str, hashes: np.ndarray) -> np.ndarray:
    """Mix `column_name` into `hashes`, so that the keys of several columns can be summed."""
    return hash_array(hashes ^ hash_texts([make_lookup_key(column_name)]))


def hash_ids(column_names: Sequence[str], table: Table) -> np.ndarray:
    """Hash the id columns `column_names` of `table` together.

    A row gets `NO_ID` if all its ids are placeholders, and so does every row if a column is absent.
    """
    keys = np.full(len(table), NO_ID, np.uint64)
    headers = table.find_columns(column_names)
    if len(headers) != len(column_names):
        return keys
    for name in column_names:
        texts, codes = factorize_cells(table.columns[headers[name]])
        ids = list(map(make_lookup_key, texts))
        is_placeholder = np.array([_is_placeholder_id(text, len(ids)) for text in ids], bool)
        id_hashes = salt_hashes(name, hash_texts(ids))
        keys += np.where(is_placeholder, np.uint64(NO_ID), id_hashes)[codes]
    return keys


def _is_placeholder_id(text: str, distinct_count: int) -> bool:
    """Return whether `text` means "no id". Among a few values, `NA` or `0` is a real group."""
    if not text:
        return True
    if distinct_count < MIN_ENTITY_COUNT:
        return False
    return text in MISSING_MARKERS or bool(re.fullmatch(_PLACEHOLDER_ID_PATTERN, text))


def enumerate_duplicates(keys: np.ndarray) -> np.ndarray:
    """Make `keys` unique by adding to each the number of its earlier occurrences."""
    return np.asarray(keys + pd.Series(keys).groupby(keys).cumcount().to_numpy(np.uint64))


def find_duplicated_keys(keys: np.ndarray) -> np.ndarray:
    """Return a mask of the `keys` that occur more than once."""
    return np.asarray(pd.Series(keys).duplicated(keep=False))


def compute_duplicate_fraction(keys: np.ndarray) -> float:
    """Return the fraction of the `keys` that occur more than once."""
    return float(find_duplicated_keys(keys).mean())


def compute_key_collision_rate(keys: np.ndarray) -> float:
    """Return the probability that two different rows have equal `keys`."""
    return compute_collision_rate(np.bincount(pd.factorize(keys)[0]))


def find_connected_groups(key_columns: Sequence[np.ndarray]) -> np.ndarray:
    """Return the connected components of rows that have a key in common in any of `key_columns`.

    `NO_ID` links nothing. Components are numbered in the order of their first rows.
    """
    rows = np.arange(len(key_columns[0]))
    linked_rows = []
    for keys in key_columns:
        _, first_rows, key_indices = np.unique(keys, return_index=True, return_inverse=True)
        linked_rows.append(np.where(keys == NO_ID, rows, first_rows[key_indices]))
    sources = np.tile(rows, len(key_columns))
    destinations = np.concatenate(linked_rows)
    adjacency = coo_array(
        (np.ones(len(sources), bool), (sources, destinations)), shape=(len(rows), len(rows))
    )
    return np.asarray(connected_components(adjacency, directed=False)[1])

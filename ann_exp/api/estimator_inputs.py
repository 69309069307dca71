"""Validate the `X`, `y` and `sample_weight` of a scikit-learn estimator, and convert them."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.utils import check_array, column_or_1d

from ann_exp.errors import InputError, pluralize
from ann_exp.io.readers.read_options import check_column_count
from ann_exp.runtime.parsing.arrow_types import convert_polars_frame, is_polars_frame
from ann_exp.runtime.parsing.cells import has_numeric_type, make_lookup_key
from ann_exp.runtime.parsing.table import Table, make_table_from_frame
from ann_exp.schema_inference.identifiers import is_entity_column

type Frame = pd.DataFrame | pa.Table


def has_column_names(frame: Frame) -> bool:
    """Return whether strings name the columns of `frame`, as scikit-learn requires of names."""
    return isinstance(frame, pa.Table) or all(isinstance(name, str) for name in frame.columns)


def convert_to_frame(features: Any) -> Frame:
    """Return the table, array or sparse matrix `features` as a table. An array's has no names."""
    if isinstance(features, pd.DataFrame | pa.Table):
        return features
    if is_polars_frame(features):
        return convert_polars_frame(features)
    if isinstance(features, list | tuple):
        features = np.array(features, object)  # NumPy would cast numbers beside strings to strings.
    array = check_array(
        features, accept_sparse=["csr", "csc"], dtype=None, ensure_all_finite=False, input_name="X"
    )
    check_column_count(array.shape[1], "X")
    if sparse.issparse(array):
        array = array.toarray()
    return pd.DataFrame(array).infer_objects()


def make_feature_table(frame: Frame, headers: Sequence[str]) -> Table:
    """Return the columns of `frame` under `headers`. A pandas index is not among them."""
    if isinstance(frame, pd.DataFrame):
        return make_table_from_frame(frame.set_axis(headers, axis=1).reset_index(drop=True))
    return make_table_from_frame(frame.rename_columns(list(headers)))


def make_distinct_headers(names: Iterable[str]) -> list[str]:
    """Append `_` to each of `names` that differs from an earlier one only in case or spacing."""
    headers = []
    used_keys = {""}
    for name in names:
        header = " ".join(name.split())
        while make_lookup_key(header) in used_keys:
            header += "_"
        used_keys.add(make_lookup_key(header))
        headers.append(header)
    return headers


def get_dtype_kinds(table: Table, exempt_names: Collection[str]) -> dict[str, str]:
    """Return the column types that the dtypes of `table` state, except for `exempt_names`.

    The caller of `fit` has chosen the features and the outer split. So a column of numbers, of
    categories or of repeated entities is learned, even if its name or its values suggest an id.
    """
    exempt_headers = table.find_columns(exempt_names).values()
    kinds = {}
    for header, cells in table.columns.items():
        if header in exempt_headers:
            continue
        if table.storage_types.get(header) == "category":
            kinds[header] = "category"
        elif has_numeric_type(cells):
            kinds[header] = "number"
        elif is_entity_column(header, cells):
            kinds[header] = "category"
    return kinds


def validate_target(y: Any, row_count: int) -> np.ndarray:
    """Return `y` as a vector of `row_count` values, none of which is missing."""
    # `column_or_1d` alone would cast the nullable integers and booleans of pandas to floats.
    values: np.ndarray = column_or_1d(np.asarray(y), warn=True)
    if len(values) != row_count:
        raise InputError(f"X has {pluralize(row_count, 'row')}, but y has {len(values):,}.")
    if missing_count := int(pd.isna(values).sum()):
        raise InputError(
            f"Input y contains NaN or another missing value in {pluralize(missing_count, 'row')}. "
            "Remove those rows."
        )
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise InputError("Input y contains infinity. Remove those rows.")
    return values


def validate_sample_weight(sample_weight: Any, row_count: int) -> np.ndarray:
    """Return `sample_weight`, a vector, one number or None, as `row_count` non-negative floats."""
    weights = np.asarray(1 if sample_weight is None else sample_weight, np.float64)
    if not weights.ndim:
        weights = np.full(row_count, weights)
    if weights.shape != (row_count,):
        raise InputError(f"sample_weight has the shape {weights.shape}, not {(row_count,)}.")
    if not np.all(np.isfinite(weights) & (weights >= 0)):
        raise InputError("sample_weight must hold finite numbers of 0 or more.")
    if not weights.any():
        raise InputError("sample_weight must hold at least one weight above zero.")
    return weights

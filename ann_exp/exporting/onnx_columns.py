"""Convert the raw inputs of an ONNX graph to the feature matrix, as `parse_feature_matrix` does."""

import re
from functools import partial

import numpy as np

from ann_exp.exporting.onnx_arrays import OnnxArrayModule
from ann_exp.exporting.onnx_categories import encode_category
from ann_exp.exporting.onnx_dates import extract_calendar_features, parse_timestamps
from ann_exp.exporting.onnx_graph import STRING, GraphTensor
from ann_exp.exporting.onnx_strings import (
    decompose_text,
    look_up_texts,
    map_distinct_texts,
    match_texts,
    normalize_texts,
    replace_first,
    select_texts,
)
from ann_exp.runtime.parsing.cells import (
    BOOLEAN_VALUES,
    MISSING_MARKERS,
    PLAIN_NUMBER_PATTERN,
    SHORT_DECIMAL_PATTERN,
    make_lookup_key,
)
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.numbers import MAX_BARE_FRACTION, parse_numeric_sentinels

# The column kinds that a graph can parse, with the dtype of their input.
INPUT_DTYPES: dict[str, np.dtype] = {
    "number": np.dtype(float),  # float32 would round timestamps and codes of over seven digits.
    "boolean": STRING,
    "category": STRING,
    "date": STRING,
}


def parse_input(
    xp: OnnxArrayModule, column: Column, cells: GraphTensor, drift_edges: np.ndarray
) -> GraphTensor:
    """Convert `cells` [rows, 1] to the columns of the feature matrix that `column` occupies.

    `drift_edges` are the column's bin edges in the drift reference, which span its training values.
    """
    cells = xp.reshape(cells, [-1])
    if column.kind == "number":
        return xp.expand_dims(_parse_numbers(xp, column, cells, drift_edges), 1)
    parsers = {"boolean": _parse_booleans, "category": encode_category, "date": parse_timestamps}
    values = map_distinct_texts(xp, cells, partial(parsers[column.kind], xp, column))
    if column.kind == "date":
        return extract_calendar_features(xp, values)
    return xp.expand_dims(values, 1)


def _get_max_magnitude(column: Column, drift_edges: np.ndarray) -> float:
    """Return the largest absolute value that the graph accepts for the number `column`.

    Percentages are fractions. Unless training had such values, 45 is a mistake for 0.45.
    """
    if column.number_format.unit == "%" and np.all(abs(drift_edges) <= MAX_BARE_FRACTION):
        return MAX_BARE_FRACTION
    return float(np.finfo(float).max)


def _parse_numbers(
    xp: OnnxArrayModule, column: Column, values: GraphTensor, drift_edges: np.ndarray
) -> GraphTensor:
    """Replace the sentinels of `column` in `values` by NaN, and reject infinity."""
    for sentinel in parse_numeric_sentinels(column.missing):
        values = xp.where(xp.equal(values, sentinel), np.nan, values)
    max_magnitude = _get_max_magnitude(column, drift_edges)
    problem = "an infinite value"
    if max_magnitude == MAX_BARE_FRACTION:
        problem = f"a value beyond {MAX_BARE_FRACTION:g}, but takes fractions: 0.45 for 45%"
    is_invalid = xp.abs(values) > max_magnitude
    return xp.graph.add_assertion(values, is_invalid, f"column {column.name!r} has {problem}")


def _parse_booleans(xp: OnnxArrayModule, column: Column, texts: GraphTensor) -> GraphTensor:
    """Parse `texts` as `parse_booleans` does."""
    markers = [*MISSING_MARKERS, *map(make_lookup_key, column.missing)]
    table = BOOLEAN_VALUES | {decompose_text(marker, fold_case=True): np.nan for marker in markers}
    # `normalize_text` also gives a numeric marker for these spellings.
    for marker in markers:
        if re.fullmatch(r"-?[0-9]+", marker):
            table[f"{marker}.0"] = np.nan
    keys = normalize_texts(xp, texts, [*table, "0123456789+-.,e"], fold_case=True)
    is_decimal = match_texts(xp, keys, SHORT_DECIMAL_PATTERN)
    keys = xp.where(is_decimal, replace_first(xp, keys, ",", "."), keys)
    is_number = match_texts(xp, keys, PLAIN_NUMBER_PATTERN)
    numbers = xp.cast(select_texts(xp, is_number, keys, "0"), float)
    values = look_up_texts(xp, keys, table, xp.where(is_number, numbers, np.inf))
    message = f"column {column.name!r} has a value that is not yes or no, true or false, 1 or 0"
    return xp.graph.add_assertion(values, xp.equal(xp.abs(values), np.inf), message)

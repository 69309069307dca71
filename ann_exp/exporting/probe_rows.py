"""Generate the rows on which an export is compared with the scorer.

A model stores no training row, so they are drawn from its schema and its drift reference.
"""

import unicodedata

import numpy as np
import pyarrow as pa

from ann_exp.runtime.parsing.cells import BOOLEAN_VALUES, make_lookup_key
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.numbers import MAX_BARE_FRACTION, parse_numeric_sentinels
from ann_exp.runtime.parsing.table import Table, make_table_from_arrays
from ann_exp.runtime.trained_model import TrainedModel

MIN_TYPICAL_ROW_COUNT = 500
MAX_RESPELLED_LEVEL_COUNT = 20
EXTRAPOLATION_FACTOR = 10  # Extreme values lie this many times the training range outside it.
_SECONDS_PER_DAY = 86_400
_UNSEEN_TEXT = "not a level of the training data"

# Maps each feature to its cells: float64 for a number, and otherwise strings.
type ProbeRows = dict[str, np.ndarray]


def make_probe_rows(model: TrainedModel) -> ProbeRows:
    """Return rows with every stored value of each feature of `model`, and with unusual values.

    Each unusual value (missing, unseen, extreme or respelled) gets an otherwise typical row. The
    last row is missing in every column.
    """
    pairs = list(zip(model.schema.features, model.drift_reference.edges, strict=False))
    typical_cells = [_list_typical_cells(column, edges) for column, edges in pairs]
    unusual_cells = [_list_unusual_cells(column, edges) for column, edges in pairs]
    typical_row_count = max(MIN_TYPICAL_ROW_COUNT, *map(len, typical_cells))
    row_count = typical_row_count + sum(map(len, unusual_cells)) + 1
    rng = np.random.default_rng(0)
    rows = {}
    start = typical_row_count
    for (column, _), typical, unusual in zip(pairs, typical_cells, unusual_cells, strict=True):
        is_number = column.kind == "number"
        values = np.array(typical, float if is_number else object)
        cells = rng.choice(values, row_count)
        cells[:typical_row_count] = rng.permutation(np.resize(values, typical_row_count))
        cells[start : start + len(unusual)] = unusual
        cells[-1] = np.nan if is_number else ""
        rows[column.name] = cells
        start += len(unusual)
    return rows


def make_probe_table(model: TrainedModel, rows: ProbeRows) -> Table:
    """Return `rows` as the table that the scorer of `model` reads."""
    arrays = []
    for column in model.schema.features:
        cells = rows[column.name]
        if column.kind == "number" and column.number_format.unit == "%":
            # The scorer rejects a large value without a percent sign, and one with a decimal
            # point may be read as thousands. An exponent avoids both.
            texts = ["" if np.isnan(value) else f"{value * 100:.16e}%" for value in cells]
            cells = np.array(texts, object)
        arrays.append(pa.array(cells))
    return make_table_from_arrays(model.schema.names, arrays, "the generated rows")


def _list_stored_values(edges: np.ndarray) -> np.ndarray:
    """Return the training values that the drift reference encloses in pairs of `edges`."""
    if len(edges) < 2:
        return np.zeros(1)
    return np.asarray((edges[:-1:2] + edges[1::2]) / 2)


def _list_extreme_values(edges: np.ndarray) -> np.ndarray:
    values = _list_stored_values(edges)
    distance = EXTRAPOLATION_FACTOR * (np.ptp(values) or 1.0)
    return np.array([values.min() - distance, values.max() + distance])


def _format_timestamps(days: np.ndarray) -> list[str]:
    seconds = np.round(days * _SECONDS_PER_DAY).astype("datetime64[s]")
    limits = np.array(["1000-01-01", "9999-12-31"], "datetime64[s]")
    return list(map(str, seconds.clip(*limits)))


def _list_typical_cells(column: Column, edges: np.ndarray) -> list[float] | list[str]:
    if column.kind == "number":
        return [float(value) for value in _list_stored_values(edges)]
    if column.kind == "date":
        return _format_timestamps(_list_stored_values(edges))
    if column.kind == "boolean":
        return list(BOOLEAN_VALUES)
    return list(column.levels or _UNSEEN_TEXT.split())


def _list_unusual_cells(column: Column, edges: np.ndarray) -> list[float] | list[str]:
    if column.kind == "number":
        extremes = _list_extreme_values(edges)
        if column.number_format.unit == "%":
            extremes = extremes.clip(-MAX_BARE_FRACTION, MAX_BARE_FRACTION)
        return [np.nan, *parse_numeric_sentinels(column.missing), *map(float, extremes)]
    missing_cells = ["", " N/A ", *column.missing]
    if column.kind == "date":
        date, _ = _format_timestamps(_list_stored_values(edges))[-1].split("T")
        respelled_dates = [date, f" {date.replace('-', '/')} 1:30 PM", f"{date}T23:59:59.9-05:30"]
        extreme_dates = _format_timestamps(_list_extreme_values(edges))
        return [*missing_cells, *respelled_dates, *extreme_dates]
    if column.kind == "boolean":
        return [*missing_cells, " Yes ", "FALSE", "1.0", "2"]
    return [*missing_cells, _UNSEEN_TEXT, *_respell_levels(column)]


def _respell_levels(column: Column) -> list[str]:
    """Return other spellings of some levels of `column`, which have the same lookup keys."""
    levels = column.levels[:: 1 + len(column.levels) // MAX_RESPELLED_LEVEL_COUNT]
    return [
        text
        for level in levels
        for text in (level.upper(), unicodedata.normalize("NFD", f" {level.title()}\t"))
        if make_lookup_key(text) == make_lookup_key(level)
    ]

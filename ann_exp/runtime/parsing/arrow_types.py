"""Convert typed Arrow and Polars columns to the numbers or strings that the parsers accept."""

import json
import uuid
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .cells import has_numeric_type

PERIOD_PREFIX = "period:"  # In a storage type, the pandas frequency follows this prefix.
_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_EXTENSION_NAME = b"ARROW:extension:name"
_EXTENSION_METADATA = b"ARROW:extension:metadata"
_PERIOD_EXTENSION = "pandas.period"


def get_storage_type(data_type: pa.DataType) -> str | None:
    """Return "category", "duration" or a type such as "period:M" for `data_type`, or None.

    `cast_to_numbers_or_text` discards these types, but type inference needs them.
    """
    if frequency := get_period_frequency(data_type):
        return PERIOD_PREFIX + frequency
    if pa.types.is_duration(data_type):
        return "duration"
    if pa.types.is_dictionary(data_type):
        return "category"
    return None


def cast_to_numbers_or_text(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return `cells` of any Arrow type as one array of numbers or of strings."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        cells = cast_to_numbers_or_text(cells.dictionary).take(cells.indices)
    if frequency := get_period_frequency(cells.type):
        return format_periods(cells, frequency)
    if isinstance(cells.type, pa.UuidType):
        return format_uuids(cells)
    if pa.types.is_date(cells.type) or pa.types.is_timestamp(cells.type):
        return format_dates(cells)
    if pa.types.is_decimal(cells.type) and cells.type.scale:
        return cells.cast(pa.string()).cast(pa.float64())
    if pa.types.is_boolean(cells.type):
        return pa.array(["False", "True"]).take(cells.cast(pa.int8()))
    if pa.types.is_duration(cells.type):
        ticks = cells.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(ticks, _TICKS_PER_SECOND[cells.type.unit])
    if has_numeric_type(cells):
        return cells
    try:
        return cells.cast(pa.string())
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        # Lists, structs and binary values have no cast to string.
        texts = [None if value is None else str(value) for value in cells.to_pylist()]
        return pa.array(texts, pa.string())


def get_period_frequency(data_type: pa.DataType) -> str | None:
    """Return the pandas frequency if `data_type` holds pandas Periods, and otherwise None."""
    if pa.types.is_dictionary(data_type):
        return get_period_frequency(data_type.value_type)
    if getattr(data_type, "extension_name", None) == _PERIOD_EXTENSION:
        return str(data_type.freq)
    return None


def restore_extension_types(table: pa.Table | pa.RecordBatch) -> list[pa.Array | pa.ChunkedArray]:
    """Return the columns of `table`, with periods typed as such.

    pandas registers its extension types lazily. Until then a period is an int64 ordinal, and only
    the field's metadata identifies it.
    """
    columns = []
    for field, cells in zip(table.schema, table.columns, strict=True):
        metadata = field.metadata or {}
        is_period = metadata.get(_EXTENSION_NAME) == _PERIOD_EXTENSION.encode()
        if is_period and pa.types.is_int64(field.type):
            frequency = json.loads(metadata[_EXTENSION_METADATA])["freq"]
            cells = pa.array(pd.Series(_build_periods(cells, frequency)))
        columns.append(cells)
    return columns


def format_periods(cells: pa.ExtensionArray, frequency: str) -> pa.Array:
    """Return the text that `DataFrame.to_csv` writes for each period in `cells`."""
    encoded = pc.dictionary_encode(cells.storage)
    texts = [str(period) for period in _build_periods(encoded.dictionary, frequency)]
    return pa.array(texts, pa.string()).take(encoded.indices)


def compute_period_ordinals(texts: pa.Array, frequency: str) -> pa.Array:
    """Invert `format_periods`: return each period's pandas ordinal, as text."""
    encoded = pc.dictionary_encode(texts)
    ordinals = [str(pd.Period(text, frequency).ordinal) for text in encoded.dictionary.to_pylist()]
    return pa.array(ordinals, pa.string()).take(encoded.indices)


def _build_periods(ordinals: pa.Array | pa.ChunkedArray, frequency: str) -> pd.PeriodIndex:
    values = np.asarray(ordinals.fill_null(pd.NaT.value))
    return pd.PeriodIndex.from_ordinals(values, freq=frequency)


def format_uuids(cells: pa.ExtensionArray) -> pa.Array:
    """Return the canonical text of each UUID in `cells`."""
    values = cells.storage.to_pylist()
    return pa.array([value and str(uuid.UUID(bytes=value)) for value in values], pa.string())


def format_dates(cells: pa.Array) -> pa.Array:
    """Return the dates or timestamps in `cells` as text.

    DuckDB and PostgreSQL export `infinity` and `-infinity` as the limits of the integer type. In
    nanoseconds those limits are valid dates, such as `pandas.Timestamp.max`.
    """
    texts = cells.cast(pa.string())
    if getattr(cells.type, "unit", None) == "ns":
        return texts
    integer_type = pa.int32() if pa.types.is_date32(cells.type) else pa.int64()
    ticks = cells.view(integer_type)
    limit = 2 ** (integer_type.bit_width - 1) - 1
    for literal, is_infinite in (
        ("infinity", pc.equal(ticks, limit)),
        ("-infinity", pc.less_equal(ticks, -limit)),
    ):
        if pc.any(is_infinite).as_py():
            texts = pc.if_else(is_infinite, literal, texts)
    return texts


def is_polars_frame(frame: object) -> bool:
    """Return whether `frame` is a Polars DataFrame, without importing Polars."""
    return type(frame).__module__.startswith("polars.") and hasattr(frame, "get_columns")


def convert_polars_frame(frame: Any) -> pa.Table:
    """Return `frame` as an Arrow table, with text for the types that Arrow lacks.

    pyarrow rejects 128-bit integers, and an `Object` column would be exported as its pointers.
    """
    replacements = []
    for series in frame.get_columns():
        if "Int128" in str(series.dtype) or series.dtype.is_object():
            texts = [None if value is None else str(value) for value in series.to_list()]
            replacements.append(type(series)(series.name, texts, str))
    return pa.table(frame.with_columns(replacements) if replacements else frame)

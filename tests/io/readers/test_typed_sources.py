"""pandas indexes, UUIDs, 128-bit integers and infinite dates in typed sources."""

import uuid

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ann_exp.errors import InputError
from ann_exp.io.readers.read_options import ReadOptions
from ann_exp.io.reading import make_source, read_table
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.table import (
    convert_to_arrow,
    make_table_from_arrays,
    make_table_from_frame,
)
from ann_exp.runtime.schema import parse_feature_matrix
from tests.support import fit_linear_model, make_customers, make_dataset


def read_columns(source):
    table = read_table(make_source(source), ReadOptions())
    return {name: cells.to_pylist() for name, cells in table.columns.items()}


@pytest.mark.parametrize("levels", [["joined"], ["country", "joined"]])
def test_named_index_levels_are_columns(levels):
    frame = make_customers(task="regression")
    indexed = frame.set_index(levels)
    dataset = make_dataset(indexed)
    assert set(dataset.schema.names) == set(make_dataset(frame).schema.names)
    model, _ = fit_linear_model(dataset)
    predictions = model.predict(indexed)
    assert predictions.index.equals(indexed.index)
    assert predictions.prediction.tolist() == model.predict(frame).prediction.tolist()


def test_unnamed_and_duplicate_index_levels_are_not_columns():
    frame = make_customers(30)
    for indexed in (frame[::-1], frame.set_index("age", drop=False)):
        assert list(read_columns(indexed)) == list(frame)


def test_named_range_index_in_parquet_is_a_column(tmp_path):
    frame = pd.DataFrame({"sales": [1.5, 2.5, 3.5]}, pd.RangeIndex(2000, 2006, 2, name="year"))
    frame.to_parquet(tmp_path / "sales.parquet")
    assert read_columns(tmp_path / "sales.parquet") == read_columns(frame)
    assert read_columns(frame)["year"] == [2000, 2002, 2004]


def test_uuids_are_read_as_text(tmp_path):
    values = [uuid.UUID(int=3), None]
    expected = ["00000000-0000-0000-0000-000000000003", None]
    table = pa.table({"id": pa.array(values, pa.uuid())})
    pq.write_table(table, tmp_path / "ids.parquet", store_schema=False)
    frames = [pd.DataFrame({"id": values}), pl.DataFrame({"id": values})]
    for source in (table, tmp_path / "ids.parquet", *frames):
        assert read_columns(source)["id"] == expected
    query_table = make_table_from_arrays(["id"], [convert_to_arrow(values)], "query")
    assert query_table.columns["id"].to_pylist() == expected


def test_polars_int128_keeps_its_digits():
    frame = pl.DataFrame({"total": pl.Series([2**100, None, -1], dtype=pl.Int128), "x": [1, 2, 3]})
    expected = [str(2**100), None, "-1"]
    assert read_columns(frame) == {"total": expected, "x": [1, 2, 3]}
    assert make_table_from_frame(frame).columns["total"].to_pylist() == expected


@pytest.mark.parametrize("data_type", [pa.date32(), pa.timestamp("ms"), pa.timestamp("us", "UTC")])
def test_infinite_date_is_an_error_until_declared_missing(data_type):
    limit = 2 ** (data_type.bit_width - 1) - 1
    ticks = pa.array([0, limit, -limit, None], f"int{data_type.bit_width}")
    table = make_table_from_frame(pa.table({"ends": ticks.view(data_type)}))
    with pytest.raises(InputError, match=r"(?s)'infinity' is not a date.*--missing ends=infinity"):
        parse_feature_matrix([Column("ends", "date")], table)
    days = parse_feature_matrix([Column("ends", "date", ("infinity", "-infinity"))], table)[:, 0]
    assert pd.isna(days).tolist() == [False, True, True, True]


def test_lone_surrogate_error_names_column():
    frame = pd.DataFrame({"note": pd.Series(["fine", "cut \ud83d"], dtype=object)})
    with pytest.raises(InputError, match=r"column 'note'.*lone surrogate"):
        read_columns(frame)

"""Training reads the right sheet and all partitions, and rejects layouts that it would misread."""

import pandas as pd
import pytest

from ann_exp.errors import InputError
from ann_exp.io.readers.read_options import ReadOptions
from ann_exp.io.reading import read_table
from tests.support import count_rows, make_customers, make_dataset

ROW_COUNT = 200


@pytest.fixture
def spark_directory(tmp_path):
    """Write a table as Spark does: a directory of part files, with a success marker."""
    directory = tmp_path / "output.parquet"
    directory.mkdir()
    frame = make_customers(ROW_COUNT)
    frame[:120].to_parquet(directory / "part-00000.snappy.parquet", index=False)
    frame[120:].to_parquet(directory / "part-00001.snappy.parquet", index=False)
    (directory / "_SUCCESS").touch()
    return directory


def test_file_without_header_raises(tmp_path):
    frame = make_customers(ROW_COUNT)[["age", "country", "income", "left"]]
    frame.to_csv(tmp_path / "rows.csv", header=False, index=False)
    with pytest.raises(InputError, match="seems to have no header"):
        make_dataset(tmp_path / "rows.csv", target=frame.left[0])


@pytest.mark.parametrize("first_sheet", ["Hidden", "Summary"])
def test_visible_sheet_with_target_is_read_and_reported(tmp_path, first_sheet):
    frame = make_customers(ROW_COUNT)
    with pd.ExcelWriter(tmp_path / "rows.xlsx", engine="xlsxwriter") as writer:
        if first_sheet == "Hidden":
            frame[:60].to_excel(writer, sheet_name=first_sheet, index=False)
            writer.sheets[first_sheet].hide()
        else:
            frame.groupby("country").income.mean().to_excel(writer, sheet_name=first_sheet)
        frame.to_excel(writer, sheet_name="Data", index=False)
        writer.sheets["Data"].activate()
    dataset = make_dataset(tmp_path / "rows.xlsx")
    assert count_rows(dataset) == ROW_COUNT
    assert dataset.summary.notes[0].startswith("The sheet 'Data'")


def test_all_part_files_are_read(spark_directory):
    assert count_rows(make_dataset(spark_directory)) == ROW_COUNT


def test_partition_column_is_feature(tmp_path):
    make_customers(ROW_COUNT).to_parquet(tmp_path / "partitions", partition_cols=["member"])
    dataset = make_dataset(tmp_path / "partitions")
    assert "member" in dataset.schema.names
    assert count_rows(dataset) == ROW_COUNT


def test_delta_table_is_rejected(spark_directory):
    (spark_directory / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta Lake"):
        read_table(spark_directory, ReadOptions())

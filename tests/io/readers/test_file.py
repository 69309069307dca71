"""File format dispatch, and the errors for unsupported and oversized files."""

import gzip
import os
import sqlite3
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from ann_exp.errors import InputError
from ann_exp.io.readers.read_options import ReadOptions
from ann_exp.io.reading import read_table
from tests import support
from tests.support import count_rows, make_customers, make_dataset

READ_OPTIONS = ReadOptions(expected_columns=["y"], target="y")

# Print the error for each file, with at most 1.5 GB of memory beyond what the imports use.
MEMORY_LIMITED_SCRIPT = """
import pathlib, resource, psutil
from ann_exp.errors import InputError
from ann_exp.io.readers.read_options import ReadOptions
from ann_exp.io.reading import read_table
limit = psutil.Process().memory_info().data + 1_500_000_000
resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
for path in sorted(pathlib.Path().iterdir()):
    try:
        read_table(path, ReadOptions(expected_columns=["y"], target="y"))
    except InputError as error:
        print(error)
"""


def test_zipped_csv_is_read(tmp_path):
    frame = make_customers(200)
    frame.to_csv(tmp_path / "rows.csv.zip", index=False)
    assert count_rows(make_dataset(tmp_path / "rows.csv.zip")) == len(frame)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "rows.arff",
            "@relation r\n@attribute x numeric\n@attribute y numeric\n@data\n0.35,0.6\n",
            "is ARFF, which is not read as a table. ann-exp reads CSV",
        ),
        (
            "rows.data",
            "     x      y\n  0.35   0.60\n -1.30  -1.79\n",
            "spaces between its columns.*ann-exp reads CSV",
        ),
    ],
    ids=["arff", "space-delimited"],
)
def test_unsupported_format_error_lists_supported_formats(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name, READ_OPTIONS)


def test_out_of_range_timestamp_in_struct_column_is_rejected(tmp_path):
    nanoseconds = 1_700_000_000 * 10**9  # As microseconds, this is far past the year 9999.
    audit = pa.StructArray.from_arrays([pa.array([nanoseconds], pa.timestamp("us"))], ["created"])
    pq.write_table(pa.table({"audit": audit, "y": [0.5]}), tmp_path / "rows.parquet")
    with pytest.raises(InputError, match=r"cannot be read.*Remove that column"):
        read_table(tmp_path / "rows.parquet", READ_OPTIONS)


def test_sqlite_file_is_rejected_as_table(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.execute("CREATE TABLE a (y)")
    with pytest.raises(InputError, match="SQLite"):
        read_table(tmp_path / "shop.db", ReadOptions())


def test_named_pipe_is_rejected(tmp_path):
    os.mkfifo(tmp_path / "rows.csv")
    with pytest.raises(InputError, match="is a pipe"):
        read_table(tmp_path / "rows.csv", ReadOptions())


@pytest.mark.slow
def test_oversized_files_are_rejected_within_memory_limit(directory):
    # Concatenated gzip members decompress to a 5 GB line, and to 10 GB of rows.
    (directory / "1_long_line.csv.gz").write_bytes(gzip.compress(b"x" * 10**7) * 500)
    compressed_rows = gzip.compress((b"x" * 10**5 + b",1\n") * 1000)
    (directory / "2_bomb.csv.gz").write_bytes(gzip.compress(b"x,y\n") + compressed_rows * 100)
    header = [f"c{index}" for index in range(300_000)]
    (directory / "3_wide.csv").write_text(",".join(header) + "\n" + ",".join("1" * len(header)))
    with xlsxwriter.Workbook(directory / "4_sparse.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 0, ["y", *range(60)])
        sheet.write(1_000_000, 16_000, "stray")

    messages = support.run_python(MEMORY_LIMITED_SCRIPT).splitlines()

    expected_phrases = ["characters", "decompresses to over", "300,000 columns", "as far out as"]
    for phrase, message in zip(expected_phrases, messages, strict=True):
        assert phrase in message

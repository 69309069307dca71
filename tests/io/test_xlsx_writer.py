"""Excel's limits: 32,767 UTF-16 code units in a cell, and 16,384 columns in a sheet."""

import math

import pyarrow as pa
import pytest
import python_calamine

from ann_exp.errors import InputError
from ann_exp.io.writing import write_chunks


def read_rows(path):
    sheet = python_calamine.load_workbook(path).get_sheet_by_index(0, load_merged_cells=False)
    return sheet.to_python()


@pytest.mark.parametrize("text", ["x" * 32_768, "😀" * 16_384], ids=["ascii", "surrogate pairs"])
def test_oversized_cell_is_reported_and_no_file_is_written(tmp_path, text):
    chunks = [pa.table({"id": [1], "comment": [cell]}) for cell in ("short", text)]
    with pytest.raises(InputError, match=r"B3 \(row 2 .*'comment'.*32,768 characters.*\.csv"):
        write_chunks(tmp_path / "out.xlsx", chunks)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["id", "x" * 32_768], r"B1 \(the header"),
        ([f"x{index}" for index in range(16_385)], "at most 16,384 columns"),
    ],
)
def test_oversized_header_keeps_existing_file(tmp_path, names, message):
    path = tmp_path / "out.xlsx"
    path.write_text("old")
    with pytest.raises(InputError, match=message):
        write_chunks(path, [pa.table({name: [1] for name in names})])
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (math.nan, ""),
        (math.inf, "inf"),
        (-math.inf, "-inf"),
        (-(2**63), str(-(2**63))),
        ("<r>a & b</r>", "<r>a & b</r>"),
        pytest.param("x" * 32_767, "x" * 32_767, id="longest cell"),
    ],
)
def test_special_value_is_written_with_its_row(tmp_path, value, expected):
    write_chunks(tmp_path / "out.xlsx", [pa.table({"carried": [value], "prediction": [0.5]})])
    assert read_rows(tmp_path / "out.xlsx")[1] == [expected, 0.5]

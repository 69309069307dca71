"""Formula escaping, atomic writes and output path validation."""

import pyarrow as pa
import pytest
import python_calamine

from ann_exp.errors import InputError
from ann_exp.io.writing import check_output_path, serialize_chunk, write_chunks
from tests.support import read_csv_as_text

FORMULA_CELLS = ["=1+1", "+cmd", "-x", "@a", "\t=1"]
SAFE_CELLS = ["-1", "+2.5", "007", 'a "b", c']
CELLS = [*FORMULA_CELLS, *SAFE_CELLS]


def write_tables(path, *tables):
    write_chunks(
        path, (serialize_chunk(path, table, first=index == 0) for index, table in enumerate(tables))
    )


def test_csv_formulas_are_escaped(tmp_path):
    write_tables(tmp_path / "a.csv", pa.table({"=id": CELLS}), pa.table({"=id": ["plain"]}))
    expected = ["'=1+1", "'+cmd", "'-x", "'@a", "'\t=1", *SAFE_CELLS, "plain"]
    assert read_csv_as_text(tmp_path / "a.csv").to_dict("list") == {"'=id": expected}


def test_formulas_and_long_integers_are_text_in_xlsx(tmp_path):
    table = pa.table({"=id": [*CELLS, "{=1}"], "long": [10**18 + 1] * 10, "p": [0.5] * 10})
    write_tables(tmp_path / "a.xlsx", table)
    rows = (
        python_calamine.load_workbook(tmp_path / "a.xlsx")
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()
    )
    assert [row[0] for row in rows] == ["=id", *CELLS, "{=1}"]
    assert rows[1][1:] == ["1000000000000000001", 0.5]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.xlsx"])
def test_failed_write_keeps_old_file_and_leaves_no_temporary_file(tmp_path, name):
    path = tmp_path / name
    path.write_text("old")

    def generate_chunks():
        yield serialize_chunk(path, pa.table({"prediction": [1]}), first=True)
        raise InputError("a bad cell")

    with pytest.raises(InputError):
        write_chunks(path, generate_chunks())
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    ("output_name", "input_name"),
    [("in.csv", "in.csv"), ("link.csv", "in.csv"), ("in.csv", ".")],
    ids=["same file", "hard link", "inside input directory"],
)
def test_output_that_overwrites_input_is_rejected(tmp_path, output_name, input_name):
    (tmp_path / "in.csv").touch()
    (tmp_path / "link.csv").hardlink_to(tmp_path / "in.csv")
    with pytest.raises(InputError, match=r"(is|overlaps) the input"):
        check_output_path(tmp_path / output_name, tmp_path / input_name)

"""The JSON Lines reader, and its errors for other JSON."""

import pytest

from ann_exp.errors import InputError
from ann_exp.io.readers.read_options import ReadOptions
from ann_exp.io.reading import read_table
from tests.support import make_customers, make_dataset

FRAME = make_customers(30)


@pytest.mark.parametrize("name", ["rows.json", "rows.json.gz"])
def test_json_lines_are_read_under_the_json_extension(tmp_path, name):
    FRAME.to_json(tmp_path / name, orient="records", lines=True)
    table = read_table(tmp_path / name, ReadOptions())
    assert len(table) == len(FRAME)
    assert list(table.columns) == list(FRAME)


@pytest.mark.parametrize("orient", ["records", "columns", "split", "table"])
@pytest.mark.parametrize("indent", [0, 2])
def test_json_document_error_names_the_conversion(tmp_path, orient, indent):
    FRAME.to_json(tmp_path / "rows.json", orient=orient, indent=indent)
    with pytest.raises(InputError, match=r"one JSON document.*lines=True"):
        read_table(tmp_path / "rows.json", ReadOptions())


def test_surrogate_pair_is_decoded(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text('{"note": "\\ud83d\\ude00"}\n')
    assert read_table(path, ReadOptions()).columns["note"].to_pylist() == ["😀"]


def test_lone_surrogate_error_names_line_and_column(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text('{"note": "fine"}\n{"note": "cut \\ud83d"}\n')
    with pytest.raises(InputError, match=r"line 2, column 'note'.*lone surrogate '\\ud83d'"):
        read_table(path, ReadOptions())


def test_json_lines_give_same_features_as_data_frame(tmp_path):
    frame = make_customers()
    frame.to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    dataset = make_dataset(tmp_path / "rows.jsonl")
    assert dataset.train.features.tolist() == make_dataset(frame).train.features.tolist()

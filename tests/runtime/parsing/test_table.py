"""The error for invalid cells also describes them without their content."""

import pickle

import pandas as pd
import pytest

from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.table import InvalidCellsError, make_table_from_frame
from ann_exp.runtime.schema import parse_feature_matrix


@pytest.fixture
def error():
    table = make_table_from_frame(pd.DataFrame({"age": ["41", "Jane Doe", "John Doe"]}))
    with pytest.raises(InvalidCellsError, match="Jane Doe") as raised:
        parse_feature_matrix([Column("age", "number")], table)
    return raised.value


def test_summary_locates_first_invalid_cell_without_its_content(error):
    assert error.redacted_summary == (
        "the DataFrame has 2 cells that cannot be read: row 2, column 'age': it is not a number."
    )


def test_error_survives_pickling(error):
    restored = pickle.loads(pickle.dumps(error))
    assert type(restored) is InvalidCellsError
    assert str(restored) == str(error)
    assert restored.redacted_summary == error.redacted_summary

"""Backward compatibility with format 1. Never regenerate the fixtures: users have such files."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd

from ann_exp.runtime.parsing.table import make_table_from_frame
from ann_exp.runtime.serialization.archive import deserialize_record
from ann_exp.runtime.serialization.model_format import deserialize_model
from ann_exp.splitting.row_index import TEST, match_rows
from ann_exp.tracking.artifact_formats import ROW_INDEX_FORMAT, ROW_INDEX_RECORD
from tests.support import read_csv_as_text

FIXTURE_DIRECTORY = Path(__file__).parent / "format_1"
ROWS = read_csv_as_text(FIXTURE_DIRECTORY / "rows.csv")
HOLDOUT_ROW_COUNT = 12  # A fifth of the 60 rows.


def load_model(directory):
    return deserialize_model((directory / "model.npz").read_bytes())


def test_classifier_reproduces_stored_predictions():
    expected = pd.read_csv(FIXTURE_DIRECTORY / "predictions.csv")
    actual = load_model(FIXTURE_DIRECTORY).predict(ROWS)
    assert actual.prediction.tolist() == expected.prediction.tolist()
    np.testing.assert_allclose(actual.probability_Yes, expected.probability_Yes, atol=1e-5)


def test_regression_with_linear_and_steps_heads_reproduces_stored_predictions():
    expected = pd.read_csv(FIXTURE_DIRECTORY / "regression/predictions.csv").prediction
    actual = load_model(FIXTURE_DIRECTORY / "regression").predict(ROWS)
    np.testing.assert_allclose(actual.prediction, expected, rtol=1e-5)


def test_model_can_be_pickled_after_predicting():
    model = load_model(FIXTURE_DIRECTORY)
    expected = model.predict(ROWS)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(model)).predict(ROWS), expected)


def test_row_index_matches_its_rows():
    row_index = deserialize_record(
        ROW_INDEX_FORMAT, ROW_INDEX_RECORD, (FIXTURE_DIRECTORY / "rows.npz").read_bytes()
    )
    split_labels = match_rows(
        row_index, load_model(FIXTURE_DIRECTORY).schema, make_table_from_frame(ROWS)
    ).same
    assert split_labels.tolist() == row_index.split_labels.tolist()
    assert np.sum(split_labels == TEST) == HOLDOUT_ROW_COUNT

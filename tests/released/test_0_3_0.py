"""Backward compatibility with a project saved by release 0.3.0, which `make_0_3_0.py` describes.

These tests use only the public API. They compare predictions by column name, since a later release
may add columns.
"""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import ann_exp
from tests.support import QUICK_OPTIONS, list_trial_runs, read_csv_as_text, run_cli

# The model, its input rows, its expected output, and the options that produced that output.
SCORING_CASES = {
    "refitted": ("sales@champion", "sales", "sales", {"reasons": 2, "interval": 0.9}),
    "text": ("reviews@champion", "reviews", "reviews", {"reasons": 2}),
    "held": ("reviews/2", "reviews", "reviews_2", {"reasons": 2}),
}


@pytest.fixture(autouse=True)
def _unpack_project(directory):
    shutil.unpack_archive(Path(__file__).with_name("0.3.0.tar.xz"), directory)
    ann_exp.models()  # Opening the store relocates its artifact paths to this directory.


def read_predictions(path):
    text_columns = {f"reason_{rank}_value": "str" for rank in (1, 2)}
    return pd.read_csv(path, dtype=text_columns)


def assert_columns_equal(actual, expected):
    pd.testing.assert_frame_equal(actual[list(expected)], expected, rtol=1e-5, atol=1e-6)


def select_predictions(frame):
    return frame.filter(regex="^(prediction|probability)")


def get_column_kinds(result):
    return {decision.column: decision.kind for decision in result.columns}


def assert_gated_against(result, champion):
    assert result.standing == "challenger"
    assert any(f"version {champion}" in rival for rival in result.rivals), result.reason


@pytest.mark.parametrize("case", SCORING_CASES)
def test_every_scoring_interface_gives_released_predictions(case):
    reference, input_name, expected_name, options = SCORING_CASES[case]
    expected = read_predictions(f"expected_{expected_name}.csv")
    ann_exp.predict(reference, f"{input_name}_new.csv", "actual.csv", quiet=True, **options)
    assert_columns_equal(read_predictions("actual.csv"), expected)

    rows = read_csv_as_text(f"{input_name}_new.csv")
    model = ann_exp.load(reference)
    assert_columns_equal(model.predict(rows, **options), expected.drop(columns="model_version"))

    uri = f"models:/{reference}"
    predictions = select_predictions(expected)
    assert_columns_equal(mlflow.pyfunc.load_model(uri).predict(rows), predictions)
    outputs = mlflow.keras.load_model(uri).predict(model.keras_inputs(rows), verbose=0)
    expected_outputs = predictions.iloc[:, -outputs.shape[1] :]
    np.testing.assert_allclose(outputs, expected_outputs, rtol=1e-4, atol=1e-4)


def test_external_champion_gives_released_predictions():
    expected = pd.read_csv("expected_external.csv")
    ann_exp.predict("external", "external_new.csv", "actual.csv", quiet=True)
    assert_columns_equal(read_predictions("actual.csv"), expected)
    rows = pd.read_csv("external_new.csv")
    assert_columns_equal(ann_exp.load("external").predict(rows), select_predictions(expected))
    outputs = mlflow.pyfunc.load_model("models:/external@champion").predict(rows)
    np.testing.assert_allclose(outputs["Yes"], expected["probability_Yes"], atol=1e-6)


def test_history_is_unchanged_and_continues():
    histories = {model.name: list(map(asdict, model.history)) for model in ann_exp.models()}
    assert histories == json.loads(Path("expected_history.json").read_text())
    assert "Version 2 waits for approval" in run_cli("models", "reviews").stdout
    assert ann_exp.promote("reviews", 2).from_version == 1
    assert ann_exp.rollback("reviews").to_version == 1
    assert ann_exp.rollback("external").to_version == 1


def test_retraining_inherits_time_split_and_drop_and_is_gated_against_refitted_champion():
    rows = pd.concat(
        [read_csv_as_text("sales.csv"), read_csv_as_text("sales_later.csv")], ignore_index=True
    )
    result = ann_exp.train(rows, name="sales", **QUICK_OPTIONS)
    assert_gated_against(result, champion=1)
    assert result.refit
    assert get_column_kinds(result)["revenue"] == "dropped"
    stdout = run_cli("models", "sales").stdout
    assert "drop: revenue" in stdout
    assert "split: time week" in stdout


def test_retraining_inherits_hold_and_drop_and_is_gated_against_text_champion():
    result = ann_exp.train("reviews.csv", **QUICK_OPTIONS)
    assert_gated_against(result, champion=1)
    assert (result.version, result.champion) == (3, 1)
    assert get_column_kinds(result)["tip"] == "dropped"
    stdout = run_cli("models", "reviews").stdout
    assert "drop: tip" in stdout
    assert "hold: True" in stdout
    assert "multiclass" not in stdout


def test_retraining_is_gated_against_external_champion():
    result = ann_exp.train("customers.csv", name="external", **QUICK_OPTIONS)
    assert_gated_against(result, champion=2)
    assert get_column_kinds(result)["income"] == "dropped"
    assert not result.promoted


def test_unfinished_search_resumes_or_restarts_and_loses_no_run(capsys):
    client = mlflow.MlflowClient()
    initial_run_ids = {run.info.run_id for run in list_trial_runs(client, "unfinished")}
    assert ann_exp.train("unfinished.yaml").trials == 4
    final_run_ids = {run.info.run_id for run in list_trial_runs(client, "unfinished")}
    assert len(initial_run_ids) == 3
    assert initial_run_ids < final_run_ids
    messages = capsys.readouterr().err
    if "starts afresh" in messages:
        assert len(final_run_ids) == 3 + 4
    else:
        assert len(final_run_ids) == 4
        assert "Resuming" in messages


def test_half_scored_directory_is_completed_with_released_predictions():
    expected = pd.read_csv("expected_sales.csv")[list(pd.read_csv("scored/1.csv"))]
    assert ann_exp.predict("sales", "parts", "scored", quiet=True).rows == 40
    first, second = (pd.read_csv(f"scored/{number}.csv") for number in (1, 2))
    assert list(first) == list(second)
    assert Path("scored/_SUCCESS").exists()
    assert_columns_equal(pd.concat([first, second], ignore_index=True), expected)

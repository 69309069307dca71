"""Batch prediction with a registered model, from Python and from the command line."""

import json
import os
import shutil
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import ann_exp
from ann_exp import InputError
from ann_exp.io.readers.read_options import ReadOptions
from ann_exp.io.reading import read_table
from tests.support import QUICK_OPTIONS, make_customers, read_csv_as_text, run_cli_process

TRAINING_ROWS = make_customers(600)
TRAINING_OPTIONS = {"target": "left", "name": "shop", "metric": "f1", **QUICK_OPTIONS}
BATCH = make_customers(300, seed=1)
OUTPUT_COLUMNS = ["customer_id", "prediction", "probability_No", "probability_Yes"]
SHA256_HEX_LENGTH = 64
BINARY_PLOT_COUNT = 5


@pytest.fixture(scope="module", autouse=True)
def model(module_directory):
    assert ann_exp.train(TRAINING_ROWS, **TRAINING_OPTIONS).promoted
    BATCH.to_csv("batch.csv", index=False)
    return ann_exp.load("shop")


@pytest.fixture(scope="module")
def cli_result(model):
    """The result of the `predict` command, whose stderr lists the imported modules."""
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    arguments = ["models:/shop@champion", "batch.csv", "--output", "cli_output.csv", "--json"]
    return run_cli_process("predict", *arguments, env=environment)


@pytest.fixture(scope="module")
def large_batch():
    """Enough rows for several chunks, with drift in `income` and ten unseen countries."""
    frame = pd.concat([BATCH] * 400, ignore_index=True)
    frame = frame.assign(customer_id=frame.index + 10**18, income=frame.income * 100)
    frame.loc[:9, "country"] = "Atlantis"
    return frame


@pytest.fixture(scope="module")
def large_result(model, large_batch):
    large_batch.to_csv("large.csv", index=False)
    return run_predict("large.csv", "large.parquet")


def run_predict(source, output=None):
    return ann_exp.predict("shop", source, output, quiet=True)


def test_predictions_keep_input_index(model):
    reversed_index = BATCH.index[::-1]
    predictions = model.predict(BATCH.set_axis(reversed_index))
    assert list(predictions) == OUTPUT_COLUMNS
    assert predictions.index.equals(reversed_index)


def test_predicted_labels_use_stored_threshold(model):
    predictions = model.predict(BATCH)
    assert model.threshold != 0.5
    assert (predictions.prediction == "Yes").equals(predictions.probability_Yes >= model.threshold)
    assert (predictions.prediction == BATCH.left).mean() > 0.75


@pytest.mark.parametrize("library", ["tensorflow", "sklearn", "matplotlib"])
def test_command_imports_no_training_library(cli_result, library):
    assert "pyarrow" in cli_result.stderr
    assert f" {library}\n" not in cli_result.stderr


def test_command_writes_ids_and_model_version(cli_result):
    output = read_csv_as_text("cli_output.csv")
    assert list(output) == [*OUTPUT_COLUMNS, "model_version"]
    assert output.customer_id.tolist() == BATCH.customer_id.tolist()


def test_command_logs_run(cli_result):
    run = mlflow.MlflowClient().get_run(json.loads(cli_result.stdout)["run_id"])
    assert run.info.status == "FINISHED"
    assert run.data.params["model_version"] == "1"
    assert len(run.data.params["input_hash"]) == SHA256_HEX_LENGTH
    assert run.data.metrics["rows"] == len(BATCH)


def test_command_stores_no_input_rows(cli_result):
    customer_id = BATCH.customer_id.iloc[-1].encode()
    paths = [*Path().glob("ml*"), *Path("mlruns").rglob("*")]
    assert not any(customer_id in path.read_bytes() for path in paths if path.is_file())


@pytest.mark.parametrize("extension", ["csv", "tsv", "csv.gz", "parquet", "xlsx"])
def test_output_format_round_trips(model, tmp_path, extension):
    output_path = tmp_path / f"predictions.{extension}"
    run_predict("batch.csv", output_path)
    columns = read_table(output_path, ReadOptions()).columns
    assert columns["customer_id"].to_pylist() == BATCH.customer_id.tolist()
    np.testing.assert_allclose(
        np.array(columns["probability_Yes"], float), model.predict(BATCH).probability_Yes, atol=1e-6
    )


def test_predictions_do_not_depend_on_input_representation(model, tmp_path):
    frame = BATCH.astype({"age": "Int64"})
    frame.loc[2, "age"] = None
    expected = model.predict(frame).probability_Yes
    rearranged = frame.rename(columns=str.upper).iloc[:, ::-1].assign(extra=1)
    rearranged.to_csv(tmp_path / "rearranged.csv", sep=";", decimal=",", index=False)
    frame.to_csv(tmp_path / "plain.csv", index=False)
    typed = frame.assign(
        member=frame.member == "yes",
        joined=pd.to_datetime(frame.joined),
        country=frame.country.astype("category"),
    )
    pyfunc = mlflow.pyfunc.load_model("models:/shop/1")
    for predictions in (
        run_predict(tmp_path / "rearranged.csv").predictions,
        pyfunc.predict(typed),
        # pandas reads the country NA as a null, and the ages as floats.
        pyfunc.predict(pd.read_csv(tmp_path / "plain.csv")),
    ):
        np.testing.assert_allclose(predictions.probability_Yes, expected, atol=1e-6)


def test_chunks_are_written_in_input_order(large_batch, large_result):
    expected = large_batch.customer_id.astype(str).tolist()
    assert pd.read_parquet(large_result.output).customer_id.tolist() == expected


def test_drift_is_summed_over_chunks(large_result):
    assert set(large_result.drift.moved) == {"income", "prediction"}
    assert large_result.drift.unseen_categories == {"country": 10}


def test_invalid_cell_in_last_chunk_leaves_no_output(large_batch, tmp_path):
    input_path = tmp_path / "input.csv"
    input_path.write_text(large_batch.to_csv(index=False) + "1,12abc,1,NA,no,2020-01-01,No\n")
    line_number = len(large_batch) + 2
    with pytest.raises(InputError, match=f"line {line_number}, column 'age': '12abc'"):
        run_predict(input_path, tmp_path / "output.csv")
    assert list(tmp_path.iterdir()) == [input_path]


def test_header_only_input_gives_header_only_output(tmp_path):
    BATCH[:0].to_csv(tmp_path / "input.csv", index=False)
    assert run_predict(tmp_path / "input.csv", tmp_path / "output.csv").rows == 0
    assert list(read_csv_as_text(tmp_path / "output.csv")) == [*OUTPUT_COLUMNS, "model_version"]


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("shp", "did you mean 'shop'.*The models are 'shop'"),
        ("shop@best", r"no alias 'best'.*@champion \(version 1\)"),
        ("shop/9", "no version 9.*Its versions: 1"),
    ],
)
def test_unknown_model_reference_lists_alternatives(reference, message):
    with pytest.raises(InputError, match=message):
        ann_exp.load(reference)


def test_missing_column_exits_with_status_2():
    BATCH.rename(columns={"income": "incom"}).to_csv("typo.csv", index=False)
    result = run_cli_process("predict", "shop", "typo.csv", "--output", "typo_out.csv", status=2)
    assert result.stderr.startswith(
        "Error: typo.csv has no column 'income' (did you mean 'incom'?)"
    )
    assert not result.stdout
    assert not Path("typo_out.csv").exists()


def test_evaluate_logs_metrics_and_plots(model):
    result = ann_exp.evaluate("shop/1", "batch.csv", quiet=True)
    assert result.metrics["accuracy"] == (model.predict(BATCH).prediction == BATCH.left).mean()
    assert result.notes == []
    assert len(mlflow.MlflowClient().list_artifacts(result.run_id, "plots")) == BINARY_PLOT_COUNT


def test_evaluate_counts_training_rows():
    result = ann_exp.evaluate("shop", TRAINING_ROWS, quiet=True)
    assert f"trained on {len(TRAINING_ROWS) * 4 // 5} of these rows" in result.notes[0]


def test_moved_project_can_score_and_train(module_directory, tmp_path, monkeypatch):
    old_directory = shutil.copytree(module_directory, tmp_path / "first")
    monkeypatch.chdir(old_directory)
    ann_exp.load("shop")
    monkeypatch.chdir(old_directory.rename(tmp_path / "the second"))
    assert run_predict("batch.csv").rows == len(BATCH)
    assert len(mlflow.pyfunc.load_model("models:/shop@champion").predict(BATCH)) == len(BATCH)
    assert ann_exp.train(TRAINING_ROWS, **TRAINING_OPTIONS | {"trials": 3}).trials == 3
    assert not old_directory.exists()

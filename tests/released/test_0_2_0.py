"""Backward compatibility with a project saved by release 0.2.0, as `make_0_2_0.py` describes."""

import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import ann_exp
from tests import support
from tests.support import QUICK_OPTIONS, read_csv_as_text

TASKS = ["binary", "multiclass", "regression"]


@pytest.fixture(autouse=True)
def _unpack_project(directory):
    shutil.unpack_archive(Path(__file__).with_name("0.2.0.tar.xz"), directory)
    ann_exp.models()  # Opening the store relocates its artifact paths to this directory.


def read_expected_predictions(task):
    return pd.read_csv(f"expected_{task}.csv", dtype={"customer_id": str})


def assert_predictions_equal(actual, expected):
    pd.testing.assert_frame_equal(actual, expected[list(actual)], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("task", TASKS)
def test_every_scoring_interface_gives_released_predictions(task):
    expected = read_expected_predictions(task)
    rows = read_csv_as_text("new.csv")
    uri = f"models:/{task}@champion"
    ann_exp.predict(task, "new.csv", "actual.csv", quiet=True)
    assert_predictions_equal(pd.read_csv("actual.csv", dtype={"customer_id": str}), expected)
    model = ann_exp.load(task)
    assert_predictions_equal(model.predict(rows), expected)
    assert_predictions_equal(mlflow.pyfunc.load_model(uri).predict(rows), expected)
    outputs = mlflow.keras.load_model(uri).predict(model.keras_inputs(rows), verbose=0)
    columns = expected.drop(columns="model_version").iloc[:, -outputs.shape[1] :]
    np.testing.assert_allclose(outputs, columns, rtol=1e-4, atol=1e-4)


def test_history_is_unchanged_and_continues():
    (model,) = ann_exp.models("binary")
    history = json.loads(Path("expected_history.json").read_text())
    assert [asdict(change) for change in model.history] == history
    assert [change.kind for change in model.history] == ["gate", "promote", "rollback"]
    ann_exp.promote("binary", 2)
    assert ann_exp.rollback("binary").to_version == 1


def test_retraining_is_gated_on_holdout_rows_of_old_champion():
    result = ann_exp.train("binary.csv", target="left", drop=[], **QUICK_OPTIONS)
    assert (result.version, result.standing, result.promoted) == (3, "challenger", True)
    assert "beats version 1" in result.reason
    assert "80 rows that neither" in result.reason


def test_unfinished_search_restarts_and_loses_no_run(capsys):
    client = mlflow.MlflowClient()
    initial_run_ids = {run.info.run_id for run in support.list_trial_runs(client, "unfinished")}
    ann_exp.train("unfinished.yaml")
    assert "starts afresh" in capsys.readouterr().err
    final_run_ids = {run.info.run_id for run in support.list_trial_runs(client, "unfinished")}
    assert initial_run_ids < final_run_ids
    assert len(initial_run_ids) == 3
    assert len(final_run_ids - initial_run_ids) == 6  # the trial budget of unfinished.yaml


def test_half_scored_directory_is_completed():
    assert ann_exp.predict("regression", "parts", "scored", quiet=True).rows == 60
    parts = [pd.read_csv(f"scored/{n}.csv", dtype={"customer_id": str}) for n in (1, 2)]
    assert_predictions_equal(
        pd.concat(parts, ignore_index=True), read_expected_predictions("regression")
    )
    assert Path("scored/_SUCCESS").exists()


def overwrite_with_newer_format(pattern):
    for path in Path().rglob(pattern):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("outline.json", '{"format": 99}')


def write_newer_checkpoints():
    resume_search()  # Only a search in the current format has its checkpoints read.
    overwrite_with_newer_format("trial.npz")


def execute_sql(statement):
    with closing(sqlite3.connect("mlflow.db")) as connection, connection:
        connection.execute(statement)


def dump_project():
    """Return the rows of the database and the contents of all other files except locks."""
    with closing(sqlite3.connect("mlflow.db")) as connection:
        rows = list(connection.iterdump())
    files = {
        path: path.read_bytes()
        for path in Path().rglob("*")
        if path.is_file() and "mlflow.db" not in path.name and ".locks" not in path.parts
    }
    return rows, files


def retrain_model():
    ann_exp.train("binary.csv", target="left", **QUICK_OPTIONS)


def resume_search():
    ann_exp.train("unfinished.yaml", quiet=True)


def score_directory():
    ann_exp.predict("regression", "parts", "scored")


# For each stored format: a function that writes it in version 99, and a command that reads it.
NEWER_FORMAT_CASES = {
    "model": (lambda: overwrite_with_newer_format("model.npz"), retrain_model),
    "list of row hashes": (lambda: overwrite_with_newer_format("rows.npz"), retrain_model),
    "checkpoint": (write_newer_checkpoints, resume_search),
    "search": (
        lambda: execute_sql(
            "INSERT INTO tags SELECT 'mlflow.ann_exp.search_format', '99', run_uuid FROM runs"
        ),
        resume_search,
    ),
    "store": (
        lambda: execute_sql(
            "UPDATE experiment_tags SET value = '99' WHERE key LIKE '%ann_exp.format'"
        ),
        retrain_model,
    ),
    "history": (
        lambda: execute_sql("""UPDATE registered_model_tags SET value = '{"format": 99}'"""),
        retrain_model,
    ),
    "part receipt": (lambda: overwrite_with_newer_format(".*.receipt"), score_directory),
}


@pytest.mark.parametrize("format_name", NEWER_FORMAT_CASES)
def test_newer_format_is_rejected_before_any_write(format_name):
    write_newer_format, run_command = NEWER_FORMAT_CASES[format_name]
    write_newer_format()
    expected = dump_project()
    message = f"this {format_name}: it is in format 99.*Upgrade"
    with pytest.raises(ann_exp.AnnExpError, match=message):
        run_command()
    assert dump_project() == expected

"""`mlflow run . -P dataset=diabetes`, and the runs, artifacts and model that it creates."""

import io
import json
import os
import sqlite3
import sys
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import ann_exp
from tests import support
from tests.support import MLFLOW_PATH, ROOT, run_process

MODEL_URI = "models:/diabetes@champion"
TABLE_PATH = ROOT / "experiments/diabetes.csv"
TRIAL_COUNT = 16  # the minimum of the default budget, after which this search ends
PLOT_NAMES = (
    "loss_curves",
    "accuracy_curves",
    "confusion_matrix",
    "roc_curve",
    "precision_recall_curve",
    "calibration",
    "search_history",
    "settings",
    "permutation_importance",
)


def run_project(*arguments, parameters, **options):
    """Call `mlflow run` on this project, with a `-P` option for each of `parameters`."""
    for name, value in parameters.items():
        arguments += ("-P", f"{name}={value}")
    return run_process(MLFLOW_PATH, "run", ROOT, *arguments, **options)


@pytest.fixture(scope="module")
def training_process(module_directory):
    """The finished job, run with no pyenv, conda or virtual environment on the path."""
    return run_project(parameters={"dataset": "diabetes"}, env=os.environ | {"PATH": os.defpath})


@pytest.fixture(scope="module")
def client(training_process):
    return mlflow.MlflowClient()


@pytest.fixture(scope="module")
def runs_by_role(client):
    runs = defaultdict(list)
    for run in support.list_runs(client, "diabetes"):
        runs[run.data.tags["role"]].append(run)
    return dict(runs)


@pytest.fixture(scope="module")
def parent_run(runs_by_role):
    (run,) = runs_by_role["search"]
    return run


@pytest.fixture
def ranked_runs(runs_by_role):
    """The unpruned trials and any ensemble, best first."""
    runs = runs_by_role["trial"] + runs_by_role.get("ensemble", [])
    unpruned = [run for run in runs if "pruned" not in run.info.run_name]
    return sorted(unpruned, key=lambda run: run.data.metrics["cv_loss"])


@pytest.fixture
def rows():
    return pd.read_csv(TABLE_PATH)


@pytest.fixture
def expected_predictions(training_process, rows):
    return ann_exp.load("diabetes").predict(rows)


@pytest.fixture
def model_directory(training_process, tmp_path):
    return Path(mlflow.artifacts.download_artifacts(MODEL_URI, dst_path=tmp_path))


@pytest.fixture
def _restore_database(training_process):
    """Undo a test's changes to the runs and the registry."""
    with (
        closing(sqlite3.connect("mlflow.db")) as database,
        closing(sqlite3.connect(":memory:")) as snapshot,
    ):
        database.backup(snapshot)
        yield
        snapshot.backup(database)


@pytest.mark.parametrize(
    "text", ["best cv log_loss", "version 1, a new model", "linear", "ann-exp predict diabetes"]
)
def test_summary_reports_result_and_next_command(training_process, text):
    assert text in training_process.stderr


@pytest.mark.parametrize("text", ["absl", "oneDNN", "cuda", "Warning", "WARNING"])
def test_output_has_no_library_log_messages(training_process, text):
    assert text not in training_process.stdout + training_process.stderr


def test_launcher_run_is_the_parent_run(training_process, parent_run):
    assert parent_run.info.run_id in training_process.stderr
    assert parent_run.info.status == "FINISHED"


def test_parent_run_has_holdout_metrics_with_confidence_intervals(parent_run):
    metrics = parent_run.data.metrics
    for name in ("accuracy", "precision", "recall", "f1", "mcc", "roc_auc", "pr_auc", "log_loss"):
        assert metrics[f"test_{name}_low"] < metrics[f"test_{name}"] < metrics[f"test_{name}_high"]
    assert metrics["test_roc_auc"] > 0.78


def test_parent_run_has_provenance_tags(parent_run):
    assert len(parent_run.data.tags["data_hash"]) == 64  # SHA-256 in hexadecimal
    assert parent_run.data.tags["version.tensorflow"]


def test_parent_run_has_reports_and_plots(client, parent_run):
    paths = {
        artifact.path
        for directory in (None, "plots")
        for artifact in client.list_artifacts(parent_run.info.run_id, directory)
    }
    assert paths >= {f"plots/{name}.png" for name in PLOT_NAMES}
    assert paths >= {
        "experiment.yaml",
        "report.html",
        "classification_report_train.txt",
        "classification_report_test.txt",
    }


def test_complete_and_pruned_trials_are_finished_runs(runs_by_role):
    trials = runs_by_role["trial"]
    states = {(trial.data.tags["trial_state"], trial.info.status) for trial in trials}
    assert states == {("complete", "FINISHED"), ("pruned", "FINISHED")}
    assert len(trials) == TRIAL_COUNT


def test_trials_are_child_runs_with_params_and_learning_curves(client, runs_by_role, parent_run):
    for trial in runs_by_role["trial"][:5]:
        assert trial.data.tags["mlflow.parentRunId"] == parent_run.info.run_id
        assert trial.data.params.keys() >= {"widths", "layers", "dropout", "optimizer", "epochs"}
        for metric in ("loss", "val_loss", "accuracy", "val_accuracy"):
            history = client.get_metric_history(trial.info.run_id, metric)
            assert len(history) == trial.data.metrics["epochs_run"]


def test_only_winning_trial_has_holdout_metrics(runs_by_role):
    for trial in runs_by_role["trial"]:
        if any(name.startswith("test_") for name in trial.data.metrics):
            assert trial.data.tags["winner"]


def test_baselines_have_runs(runs_by_role):
    run_names = {run.info.run_name.partition(" ")[2] for run in runs_by_role["baseline"]}
    assert run_names == {"linear baseline", "constant baseline"}  # Each follows its score.


def test_best_run_is_champion(client, ranked_runs):
    champion = client.get_model_version_by_alias("diabetes", "champion")
    assert champion.run_id == ranked_runs[0].info.run_id


def test_winner_and_best_three_trials_have_logged_models(client, ranked_runs):
    winner = ranked_runs[0]
    logged_models = client.search_logged_models([winner.info.experiment_id])
    trial_ids = [run.info.run_id for run in ranked_runs if run.data.tags["role"] == "trial"]
    assert {model.source_run_id for model in logged_models} == {winner.info.run_id, *trial_ids[:3]}


@pytest.mark.slow
def test_logged_experiment_reproduces_model_on_one_worker(client, parent_run, tmp_path):
    file = client.download_artifacts(parent_run.info.run_id, "experiment.yaml", tmp_path)
    result = support.run_cli_json("train", file, "--workers", 1, cwd=tmp_path)
    assert result["model"] == "diabetes"
    assert result["version"] == 1
    assert result["promoted"] is True
    assert result["trials"] == TRIAL_COUNT
    assert result["test"]["log_loss"] == parent_run.data.metrics["test_log_loss"]


def test_predictions_have_label_and_probability_columns(expected_predictions):
    assert list(expected_predictions) == ["prediction", "probability_0", "probability_1"]


def test_pyfunc_matches_python_api(rows, expected_predictions):
    predictions = mlflow.pyfunc.load_model(MODEL_URI).predict(rows)
    pd.testing.assert_frame_equal(predictions, expected_predictions)


def test_keras_export_matches_python_api(rows, expected_predictions):
    features = rows.drop(columns="Outcome").to_numpy()
    outputs = mlflow.keras.load_model(MODEL_URI).predict(features, verbose=0)
    np.testing.assert_allclose(outputs[:, 0], expected_predictions.probability_1, atol=1e-5)


def test_predict_entry_point_matches_python_api(expected_predictions):
    parameters = {"model": "diabetes", "input": TABLE_PATH, "output": "a b.csv"}
    run_project("-e", "predict", parameters=parameters)
    expected = expected_predictions.assign(model_version=1)
    pd.testing.assert_frame_equal(pd.read_csv("a b.csv"), expected)


def test_mlflow_models_predict_matches_python_api(expected_predictions):
    options = ["-t", "csv", "-o", "out.json", "--env-manager", "local"]
    run_process(MLFLOW_PATH, "models", "predict", "-m", MODEL_URI, "-i", TABLE_PATH, *options)
    predictions = pd.DataFrame(json.loads(Path("out.json").read_text())["predictions"])
    pd.testing.assert_frame_equal(predictions, expected_predictions)


def test_logged_model_has_no_pickle(model_directory):
    assert not [path for path in model_directory.rglob("*") if path.suffix in (".pkl", ".pickle")]


def test_logged_model_requires_only_runtime_libraries(model_directory):
    requirements = (model_directory / "requirements.txt").read_text().split()
    names = [requirement.partition("==")[0] for requirement in requirements]
    assert names == ["mlflow", "numpy", "pandas", "pyarrow", "scipy"]


def test_logged_model_predicts_without_tensorflow_or_ann_exp(model_directory, expected_predictions):
    code = f"""
import sys, mlflow, pandas
imported = [name for name in sys.modules if "ann_exp" in name]
for name in [*imported, "ann_exp", "tensorflow", "keras"]:
    sys.modules[name] = None
model = mlflow.pyfunc.load_model({str(model_directory)!r})
print(model.predict(pandas.read_csv({str(TABLE_PATH)!r})).to_csv(index=False))
"""
    predictions = pd.read_csv(io.StringIO(run_process(sys.executable, "-c", code).stdout))
    pd.testing.assert_frame_equal(predictions, expected_predictions)


@pytest.mark.slow
@pytest.mark.usefixtures("_restore_database")
def test_extended_search_logs_new_trials_under_new_launcher_run(client):
    run_project(parameters={"dataset": "diabetes", "trials": TRIAL_COUNT + 2})
    trials = support.list_trial_runs(client, "diabetes")
    counts_by_parent = Counter(trial.data.tags["mlflow.parentRunId"] for trial in trials)
    # A version links to the first parent run, so that run keeps its trials.
    assert sorted(counts_by_parent.values()) == [2, TRIAL_COUNT]


def test_plugin_does_not_affect_other_projects(tmp_path):
    (tmp_path / "MLproject").write_text("name: other\nentry_points:\n  main: {command: echo hi}\n")
    run_process(MLFLOW_PATH, "run", ".", "--env-manager", "local", cwd=tmp_path)
    experiments = mlflow.MlflowClient(f"sqlite:///{tmp_path}/mlflow.db").search_experiments()
    assert [experiment.name for experiment in experiments] == ["Default"]

"""The whole `train` workflow, on public and on generated tables.

The tests have one store in common, and each uses model names of its own.
"""

from pathlib import PurePosixPath

import mlflow
import numpy as np
import pandas as pd
import pytest

import ann_exp
from ann_exp.runtime.serialization.model_format import serialize_model
from tests.support import QUICK_OPTIONS, find_public_table, list_trial_runs, make_customers

pytestmark = pytest.mark.usefixtures("module_directory")

REGRESSION_OPTIONS = QUICK_OPTIONS | {
    "trials": 3,
    "ensemble": True,
    "target": "left",
    "metric": "mae",
}
DEFAULT_BUDGET_OPTIONS = {"target": "y", "logged_models": 1, "quiet": True, "space": {"width": 16}}
MIN_TRIAL_COUNT = 4  # of the default budget for the table of `make_large_table`


def list_plot_names(result):
    artifacts = mlflow.MlflowClient().list_artifacts(result.run_id, "plots")
    return {PurePosixPath(artifact.path).stem for artifact in artifacts}


def make_regression_test_table():
    return make_customers(100, seed=1, task="regression")


def make_large_table(is_nonlinear):
    """Return 13,000 rows whose target is either nonlinear and precise, or linear and noisy."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.uniform(-2, 2, (13_000, 3)).round(4), columns=list("abc"))
    noise = random.normal(size=len(frame))
    if is_nonlinear:
        return frame.assign(y=np.sin(3 * frame.a * frame.b) + 0.05 * noise)
    return frame.assign(y=frame.a + 3 * noise)


@pytest.fixture(scope="module")
def penguins_result(module_directory):
    return ann_exp.train(find_public_table("penguins_raw"), target="species", **QUICK_OPTIONS)


@pytest.fixture(scope="module")
def regression_result(module_directory):
    return ann_exp.train(
        make_customers(task="regression"),
        name="clean",
        test_data=make_regression_test_table(),
        **REGRESSION_OPTIONS,
    )


@pytest.fixture(scope="module")
def high_cardinality_result(module_directory):
    """A binary model whose column name and labels contain HTML and TeX markup."""
    random = np.random.default_rng(0)
    shops = random.integers(150, size=3000)
    frame = pd.DataFrame(
        {
            "<script>alert(1)</script> $x^$": [f"s{shop}" for shop in shops],
            "noise": random.normal(size=3000),
        }
    )
    logits = random.normal(size=150)[shops] + 0.3 * random.normal(size=3000)
    frame["y"] = np.where(logits > 0, "$\\bad{$", "<b>")
    return ann_exp.train(frame, target="y", name="shops", **QUICK_OPTIONS)


@pytest.fixture(scope="module")
def heavy_tailed_table():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.lognormal(size=(400, 2)).round(3), columns=["a", "b"])
    return frame.assign(y=3 * frame.a - 2 * frame.b + random.normal(size=400))


@pytest.fixture(scope="module")
def heavy_tailed_result(module_directory, heavy_tailed_table):
    options = QUICK_OPTIONS | {"ensemble": True}
    return ann_exp.train(heavy_tailed_table, target="y", name="tails", **options)


@pytest.fixture(scope="module")
def nonlinear_result(module_directory):
    return ann_exp.train(
        make_large_table(is_nonlinear=True), name="nonlinear", **DEFAULT_BUDGET_OPTIONS
    )


def test_raw_multiclass_table_trains_and_is_promoted(penguins_result):
    assert penguins_result.promoted
    assert penguins_result.test["accuracy"] > 0.9
    assert "per_class_scores" in list_plot_names(penguins_result)


def test_multiclass_predictions_have_id_and_normalized_probabilities(penguins_result):
    path = find_public_table("penguins_raw")
    predictions = ann_exp.predict(penguins_result.model, path, quiet=True).predictions
    np.testing.assert_allclose(predictions.filter(like="probability").sum(axis=1), 1, atol=1e-5)
    assert predictions.columns[0] == "Individual ID"


def test_class_with_five_rows_trains_with_warning():
    options = QUICK_OPTIONS | {"space": {"layers": 1, "batch_size": 128, "epochs": 5}}
    result = ann_exp.train(
        find_public_table("wine_quality_white"), target="quality", task="multiclass", **options
    )
    assert result.promoted
    assert "class '9'" in result.warnings[0]


def test_regression_is_scored_and_plotted(regression_result):
    assert regression_result.test["r2"] > 0.6
    assert list_plot_names(regression_result) >= {"predicted_vs_actual", "residuals"}
    predictions = ann_exp.load("clean").predict(make_regression_test_table())
    assert list(predictions) == ["customer_id", "prediction"]


@pytest.mark.usefixtures("regression_result")
def test_test_rows_do_not_influence_the_model():
    test_table = make_regression_test_table()
    corrupted = test_table.assign(
        left=-test_table.left, income=test_table.income * 9, country="Atlantis"
    )
    frame = make_customers(task="regression")
    ann_exp.train(frame, name="corrupted", test_data=corrupted, **REGRESSION_OPTIONS)
    assert serialize_model(ann_exp.load("clean/1")) == serialize_model(ann_exp.load("corrupted/1"))


def test_high_cardinality_category_is_learned(high_cardinality_result):
    assert high_cardinality_result.test["roc_auc"] > 0.9


def test_report_escapes_markup_and_loads_nothing_remote(high_cardinality_result):
    report = mlflow.artifacts.load_text(f"runs:/{high_cardinality_result.run_id}/report.html")
    assert "&lt;script&gt;" in report
    assert "<script" not in report
    assert 'src="http' not in report


def test_table_with_only_categorical_features_trains():
    frame = make_customers(1000)
    frame["band"] = "band " + (frame.age // 10).astype(str)
    table = frame[["band", "country", "left"]]
    assert ann_exp.train(table, target="left", name="categorical", **QUICK_OPTIONS).promoted


def test_missing_values_in_every_column_type_are_handled():
    frame = make_customers(1000)
    frame["band"] = "band " + (frame.age // 10).astype(str)
    frame["income"] = frame.income.astype(str) + " kg"
    for offset, column in enumerate(["income", "joined", "member", "country", "customer_id"]):
        frame.loc[offset::7, column] = None
    result = ann_exp.train(frame, target="left", name="missing", **QUICK_OPTIONS)
    assert result.test["roc_auc"] > 0.8


def test_diverging_trial_fails_without_ending_the_search():
    space = QUICK_OPTIONS["space"] | {
        "optimizer": ["sgd", "rmsprop"],
        "learning_rate": 30,
        "weight_decay": 0,
        "epochs": 5,
    }
    options = QUICK_OPTIONS | {"space": space, "trials": 16}
    frame = make_customers(task="regression")
    result = ann_exp.train(frame, target="left", name="diverging", **options)
    runs = {run.info.run_name: run for run in list_trial_runs(mlflow.MlflowClient(), "diverging")}
    assert runs["trial 0 (failed)"].info.status == "FAILED"
    assert "rmsprop" in result.winner


@pytest.mark.parametrize(
    ("name", "widths", "epochs", "input_count", "min_accuracy"),
    [
        ("churn", "6-6", 100, 11, 0.82),
        ("diabetes_sgd", "12-15", 1000, 8, 0.72),
        ("diabetes_adam", "12-8", 150, 8, 0.65),
        ("heart_failure", "16-8-4", 500, 12, 0.76),
    ],
)
def test_tutorial_trains_its_configured_network(name, widths, epochs, input_count, min_accuracy):
    if not name.startswith("diabetes"):
        find_public_table(name)  # skips the test if the table is not available
    result = ann_exp.train(f"tutorials/{name}", quiet=True)
    (trial,) = list_trial_runs(mlflow.MlflowClient(), result.model)
    assert trial.data.params["widths"] == widths
    assert trial.data.params["epochs"] == str(epochs)
    has_stopped_early = trial.data.metrics["epochs_run"] < epochs
    assert has_stopped_early == (name == "heart_failure")
    assert result.test["accuracy"] > min_accuracy
    (member,) = ann_exp.load(f"tutorials/{name}/1").members
    assert member.layers[0].kernel.shape[:2] == (1, input_count)  # one fold


def test_linear_relation_is_not_clipped_in_heavy_tails(heavy_tailed_result):
    assert heavy_tailed_result.test["rmse"] < 1.25  # The noise has a standard deviation of 1.


@pytest.mark.usefixtures("heavy_tailed_result")
def test_keras_export_matches_model_in_heavy_tails(heavy_tailed_table):
    keras_model = mlflow.keras.load_model("models:/tails/1")
    outputs = keras_model.predict(heavy_tailed_table[["a", "b"]].to_numpy(), verbose=0)
    expected = ann_exp.load("tails/1").predict(heavy_tailed_table).prediction
    np.testing.assert_allclose(outputs[:, 0], expected, atol=1e-3)


def test_search_ends_at_min_trials_on_noisy_linear_target():
    frame = make_large_table(is_nonlinear=False)
    assert ann_exp.train(frame, name="noisy", **DEFAULT_BUDGET_OPTIONS).trials == MIN_TRIAL_COUNT


def test_search_adds_rounds_on_nonlinear_target(nonlinear_result):
    assert nonlinear_result.trials > MIN_TRIAL_COUNT


def test_repeated_search_reuses_added_rounds(nonlinear_result):
    frame = make_large_table(is_nonlinear=True)
    repeated = ann_exp.train(frame, name="nonlinear", **DEFAULT_BUDGET_OPTIONS)
    assert repeated.standing == "unchanged"
    assert repeated.trials == nonlinear_result.trials

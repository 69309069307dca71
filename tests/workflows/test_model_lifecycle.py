"""A registered model's life cycle: approval, monitoring, external challengers and pruning.

Three versions are trained once. Every test works on its own copy of that project.
"""

import json
import shutil
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import ann_exp
from ann_exp import InputError
from ann_exp.tracking import garbage_collection
from ann_exp.tracking.store import OWNER_TAG
from tests import support
from tests.support import (
    QUICK_OPTIONS,
    make_customers,
    run_cli,
    save_external_classifier,
    save_external_rule,
)

TRAINING_ROWS = make_customers(800)
HOLDOUT_ROW_COUNT = 160  # the default 20% of TRAINING_ROWS
NEW_ROWS = make_customers(600, seed=1)
OPPOSITE_LABEL = {"Yes": "No", "No": "Yes"}
FAIL_ON_STATUS = 3

# The source code of external models that know how `make_customers` generates the target.
SIGNAL = "((rows.age - 48) / 12 + (rows.income - 3000) / 700 + (rows.country == 'NA') - 0.3)"
PROBABILITY = f"(1 / (1 + np.exp(-1.7 * {SIGNAL})))"
# These options revoke the settings that a challenge would inherit from the trained versions.
CHALLENGE_OPTIONS = {"drop": [], "hold": False, "quiet": True}


def train_model(**options):
    return ann_exp.train(TRAINING_ROWS, target="left", name="shop", **QUICK_OPTIONS | options)


def get_model():
    (model,) = ann_exp.models("shop")
    return model


def compute_true_probability(rows):
    """Return what the expression `PROBABILITY` computes."""
    signal = (rows.age - 48) / 12 + (rows.income - 3000) / 700 + (rows.country == "NA") - 0.3
    return 1 / (1 + np.exp(-1.7 * signal))


def get_artifact_sizes():
    return {
        path: path.stat().st_size
        for path in Path("mlruns").rglob("*")
        if path.is_file() and ".locks" not in path.parts
    }


@pytest.fixture(scope="module")
def results(module_directory):
    """Train a weak champion, a better version that is held, and a refused version."""
    NEW_ROWS.to_csv("new.csv", index=False)
    return (
        train_model(drop="age"),
        train_model(fresh=True, hold=True, fail_on="refused"),
        train_model(drop="income", fail_on="refused"),
    )


@pytest.fixture(autouse=True)
def _copy_project(results, module_directory, directory):
    shutil.copytree(module_directory, directory, dirs_exist_ok=True)
    ann_exp.models()  # Opening the store relocates its artifact paths to this copy.


def test_held_version_passes_without_promotion(results):
    _, held, _ = results
    assert held.passed
    assert held.held
    assert not held.promoted
    assert held.champion == 1
    assert held.failed_on == []


def test_refused_version_triggers_fail_on(results):
    _, _, refused = results
    assert not refused.passed
    assert refused.failed_on == ["refused"]


def test_held_version_is_listed_until_approved(results):
    _, held, _ = results
    assert f"Version 2 waits for approval. {held.reason}" in run_cli("models", "shop").stdout
    run_cli("promote", "shop", 2, "--reason", "Looks right.")
    change = get_model().history[-1]
    assert change.reason == "Looks right. It passed the gate against version 1."
    assert change.by
    assert "waits" not in run_cli("models", "shop").stdout


def test_retraining_inherits_hold_after_approval():
    ann_exp.promote("shop", 2)
    result = train_model(seed=3)
    assert "hold True" in result.notes[0]
    assert not result.promoted


def test_descriptions_and_run_names_follow_champion_alias():
    client = mlflow.MlflowClient()
    for champion in (2, 1):
        ann_exp.promote("shop", champion)
        for number in (1, 2, 3):
            version = client.get_model_version("shop", str(number))
            run_name = client.get_run(version.run_id).info.run_name
            is_champion = number == champion
            assert version.description.startswith("This version is the champion") == is_champion
            assert run_name.startswith("★") == is_champion
            assert version.description.count("This version") == 1
            assert "report.html" in version.description


def test_fail_on_drift_still_writes_output_and_finishes_run():
    ann_exp.promote("shop", 2)
    NEW_ROWS.assign(income=NEW_ROWS.income * 100, member=None).to_csv("cents.csv", index=False)
    options = ["-o", "out.csv", "--fail-on", "drift", "--json"]
    assert json.loads(run_cli("predict", "shop", "new.csv", *options).stdout)["failed_on"] == []

    process = run_cli("predict", "shop", "cents.csv", *options, status=FAIL_ON_STATUS)
    result = json.loads(process.stdout)
    assert list(result["drift"]["moved"]) == ["income", "member", "prediction"]
    run = mlflow.get_run(result["run_id"])
    assert run.info.status == "FINISHED"
    assert run.data.metrics["drifted_columns"] == 2
    assert len(pd.read_csv("out.csv")) == len(NEW_ROWS)
    assert ann_exp.predict("shop", "cents.csv", fail_on="drift", quiet=True).failed_on == ["drift"]


def test_predict_rejects_inapplicable_fail_on_condition():
    options = ["-o", "out.csv", "--fail-on", "refused"]
    assert "takes drift" in run_cli("predict", "shop", "new.csv", *options, status=2).stderr


def test_mlflow_run_propagates_fail_on_status_and_finishes_run():
    ann_exp.promote("shop", 2)
    NEW_ROWS.assign(left=NEW_ROWS.left[::-1].to_numpy()).to_csv("mislabelled.csv", index=False)
    command = [support.MLFLOW_PATH, "run", support.ROOT, "-e", "evaluate"]
    parameters = ["-P", "model=shop", "-P", "data=mislabelled.csv", "-P", "fail_on=degraded,drift"]
    support.run_process(*command, *parameters, status=FAIL_ON_STATUS)
    assert get_model().jobs[-1].verdict == "no better than a constant"


def test_failed_job_logs_cause_without_cell_value():
    with pytest.raises(InputError, match="secret"):
        ann_exp.predict("shop/2", NEW_ROWS.assign(age="secret"), quiet=True)
    job = get_model().jobs[-1]
    assert "column 'age': it is not a number" in job.verdict
    assert "secret" not in repr(mlflow.get_run(job.run_id))


def test_evaluation_detects_degradation():
    clean_rows = make_customers(3000, seed=2)
    is_flipped = clean_rows.index % 7 == 0
    noisy_labels = clean_rows.left.mask(is_flipped, clean_rows.left.map(OPPOSITE_LABEL))
    noisy_rows = clean_rows.assign(left=noisy_labels)
    clean = ann_exp.evaluate("shop/2", clean_rows, fail_on="degraded", quiet=True)
    noisy = ann_exp.evaluate("shop/2", noisy_rows, fail_on="degraded", quiet=True)
    assert (clean.verdict, clean.failed_on) == ("as at training", [])
    assert (noisy.verdict, noisy.failed_on) == ("worse", ["degraded"])


def test_evaluation_output_starts_with_verdict():
    ann_exp.promote("shop", 2)
    stderr = run_cli("evaluate", "shop", "new.csv").stderr
    assert stderr.startswith("shop version 2 is as at training.")


def test_evaluation_of_few_rows_has_no_verdict():
    few_rows = make_customers(3000, seed=2)[:15]
    assert ann_exp.evaluate("shop/2", few_rows, quiet=True).verdict == "not judged"


def test_evaluation_on_training_rows_logs_no_test_metrics():
    result = ann_exp.evaluate("shop/2", TRAINING_ROWS, quiet=True)
    assert result.trained_rows == len(TRAINING_ROWS) - HOLDOUT_ROW_COUNT
    metrics = mlflow.get_run(result.run_id).data.metrics
    assert [name for name in metrics if name.startswith("test")] == []


def test_job_timeline_is_written_as_png():
    ann_exp.predict("shop/2", NEW_ROWS, quiet=True)
    for rows in (NEW_ROWS, TRAINING_ROWS):
        ann_exp.evaluate("shop/2", rows, quiet=True)
    run_cli("models", "shop", "--plot", "timeline.png")
    assert Path("timeline.png").read_bytes().startswith(b"\x89PNG")


def test_delayed_labels_are_joined_by_id_and_mismatches_are_counted():
    features = NEW_ROWS.drop(columns="left")
    labels = NEW_ROWS[["customer_id", "left"]]
    conflicting_labels = labels[20:23].assign(left=lambda frame: frame.left.map(OPPOSITE_LABEL))
    duplicate_labels = labels[30:32]
    unmatched_labels = make_customers(4, seed=9)[list(labels)]
    delayed_labels = pd.concat(
        [labels[10:], conflicting_labels, duplicate_labels, unmatched_labels]
    )
    features = pd.concat([features, features[40:41]])
    result = ann_exp.evaluate("shop/2", features, labels=delayed_labels[::-1], quiet=True)

    excluded_rows = [*range(10), 20, 21, 22, 40]  # unlabelled, conflicting, and duplicated
    assert vars(result.labels) == {
        "by": ["customer_id"],
        "matched": len(NEW_ROWS) - len(excluded_rows),
        "missing_labels": 10,
        "missing_rows": 4,
        "repeated": 6,
    }
    expected = ann_exp.evaluate("shop/2", NEW_ROWS.drop(excluded_rows), quiet=True)
    assert result.metrics == pytest.approx(expected.metrics)


def test_delayed_labels_without_id_column_are_rejected():
    labels = NEW_ROWS[["customer_id", "left"]].rename(columns={"customer_id": "who"})
    with pytest.raises(InputError, match="share no id"):
        ann_exp.evaluate("shop/2", NEW_ROWS.drop(columns="left"), labels=labels)


def test_two_versions_are_compared_on_same_rows():
    result = ann_exp.evaluate("shop/2", NEW_ROWS, against="shop/1", quiet=True)
    other_loss = ann_exp.evaluate("shop/1", NEW_ROWS, quiet=True).metrics["log_loss"]
    assert result.against.difference.value == pytest.approx(result.metrics["log_loss"] - other_loss)
    assert result.against.difference.high < 0


def test_version_comparison_excludes_training_rows():
    result = ann_exp.evaluate("shop/2", TRAINING_ROWS, against="shop/1", quiet=True)
    assert result.against.rows == HOLDOUT_ROW_COUNT


@pytest.mark.parametrize(
    ("expression", "labels"),
    [
        pytest.param(PROBABILITY, None, id="positive class"),
        pytest.param(f"1 - {PROBABILITY}", "No", id="negative class"),
        pytest.param(
            f"pd.DataFrame(dict(Yes={PROBABILITY}, No=1 - {PROBABILITY}))", None, id="DataFrame"
        ),
        pytest.param(
            f"np.column_stack([{PROBABILITY}, 1 - {PROBABILITY}])", ["Yes", "No"], id="matrix"
        ),
    ],
)
def test_external_probabilities_are_aligned_by_label(tmp_path, expression, labels):
    uri = save_external_rule(tmp_path / "rule", expression)
    result = ann_exp.challenge("shop", uri, "new.csv", label=labels, **CHALLENGE_OPTIONS)
    assert result.promoted
    assert "which rows" in result.reason
    predictions = ann_exp.predict("shop", NEW_ROWS, quiet=True).predictions
    np.testing.assert_allclose(predictions.probability_Yes, compute_true_probability(NEW_ROWS))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("np.where(rows.age > 40, 'stay', 'go')", "none of the labels"),
        ("rows.income", "neither labels nor probabilities"),
        ("rows.salary", "AttributeError"),
        ("rows.left", "AttributeError"),
        ("rows.age[:5] > 3", "5 predictions for 600 rows"),
    ],
)
def test_invalid_external_model_is_rejected_without_registry_change(tmp_path, expression, message):
    expected = get_model()
    uri = save_external_rule(tmp_path / "rule", expression)
    with pytest.raises(InputError, match=message):
        ann_exp.challenge("shop", uri, NEW_ROWS, **CHALLENGE_OPTIONS)
    assert get_model() == expected


def test_constant_external_model_is_refused(tmp_path):
    uri = save_external_rule(tmp_path / "rule", "['No'] * len(rows)")
    run_cli("challenge", "shop", uri, "new.csv", "--fail-on", "refused", status=FAIL_ON_STATUS)
    assert get_model().aliases["champion"] == 1


def test_external_model_without_probabilities_is_gated_on_balanced_accuracy(tmp_path):
    uri = save_external_rule(tmp_path / "rule", f"{SIGNAL} > 0")
    result = ann_exp.challenge("shop", uri, NEW_ROWS, **CHALLENGE_OPTIONS)
    assert result.promoted
    assert "balanced_accuracy" in result.reason
    assert "log_loss" not in result.test


@pytest.fixture
def external_champion(tmp_path):
    """Promote the scikit-learn classifier in `tmp_path / "external"`, and return the result."""
    target = (TRAINING_ROWS.left == "Yes").astype(int)
    uri = save_external_classifier(tmp_path / "external", TRAINING_ROWS, target=target)
    result = ann_exp.challenge("shop", uri, NEW_ROWS, **CHALLENGE_OPTIONS)
    assert result.promoted
    return result


def test_repeated_challenge_adds_no_version(external_champion, tmp_path):
    result = ann_exp.challenge("shop", str(tmp_path / "external"), NEW_ROWS, quiet=True)
    assert result.standing == "unchanged"


def test_external_champion_scores_after_its_source_is_deleted(external_champion, tmp_path):
    shutil.rmtree(tmp_path / "external")
    process = run_cli("predict", "shop", "new.csv", "-o", "out.csv", "--carry", "country")
    assert "runs its own code" in process.stderr
    assert list(pd.read_csv("out.csv"))[:3] == ["customer_id", "country", "prediction"]


def test_external_champion_is_monitored_for_degradation_and_drift(external_champion):
    evaluation = ann_exp.evaluate("shop", make_customers(500, seed=3), quiet=True)
    assert evaluation.verdict == "as at training"
    job = ann_exp.predict("shop", NEW_ROWS.assign(age=NEW_ROWS.age * 12), quiet=True)
    assert list(job.drift.reliance) == ["age"]


def test_external_champion_rejects_reasons(external_champion):
    with pytest.raises(InputError, match="external model"):
        ann_exp.predict("shop", NEW_ROWS, reasons=2)


def test_retraining_is_gated_against_external_champion(external_champion):
    result = ann_exp.train(TRAINING_ROWS, name="shop", seed=5, drop="age", **QUICK_OPTIONS)
    assert f"worse than version {external_champion.version}" in result.reason


def test_external_champion_is_rolled_back(external_champion):
    assert ann_exp.rollback("shop").to_version == 1


def test_interrupted_pruning_deletes_exactly_what_dry_run_lists(results, monkeypatch):
    running = train_model(seed=8, drop="income")
    client = mlflow.MlflowClient()
    client.update_run(running.run_id, "RUNNING")
    client.delete_tag(running.run_id, OWNER_TAG)  # It would be closed as abandoned otherwise.
    initial_sizes = get_artifact_sizes()

    dry_run = ann_exp.prune("shop", refused=True)
    assert get_artifact_sizes() == initial_sizes
    assert dry_run.bytes > 0
    assert not dry_run.deleted
    assert [item.id for item in dry_run.items if item.kind == "version"] == ["3"]
    assert [item for item in ann_exp.prune("shop").items if item.kind == "version"] == []

    delete_garbage = garbage_collection._delete_garbage

    def delete_and_interrupt(*arguments):
        delete_garbage(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(garbage_collection, "_delete_garbage", delete_and_interrupt)
        for _ in range(3):  # after the version, its logged model, and one run
            with pytest.raises(KeyboardInterrupt):
                ann_exp.prune("shop", yes=True, refused=True)
            assert len(ann_exp.load("shop").predict(NEW_ROWS)) == len(NEW_ROWS)
    run_cli("prune", "shop", "--yes", "--refused")

    assert sum(initial_sizes.values()) - sum(get_artifact_sizes().values()) == dry_run.bytes
    assert ann_exp.prune("shop", refused=True).items == []
    for version in get_model().versions:
        assert len(ann_exp.load(f"shop/{version.version}").predict(NEW_ROWS)) == len(NEW_ROWS)
    assert mlflow.artifacts.load_text(f"runs:/{results[0].run_id}/report.html")
    assert train_model(drop="age", fresh=True).standing == "unchanged"

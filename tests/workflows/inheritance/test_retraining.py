"""Retraining keeps the registered model's settings, and target leakage never becomes champion.

The tests have one store in common, and each trains under a model name of its own.
"""

import mlflow
import numpy as np
import pandas as pd
import pytest
import yaml

import ann_exp
from ann_exp.tracking.registry.model_settings import load_model_settings
from ann_exp.tracking.store import open_store
from tests.support import QUICK_OPTIONS, make_customers, run_cli, save_external_classifier

pytestmark = pytest.mark.usefixtures("module_directory")


def get_column_kinds(result):
    return {decision.column: decision.kind for decision in result.columns}


def load_settings(name):
    with open_store() as store:
        return load_model_settings(store, name)


def make_leaky_table(seed):
    frame = make_customers(seed=seed)
    return frame.assign(leak=frame.left)


def make_table_with_rare_label(label):
    """Return a table of two classes that depend mostly on `a`, with `label` in one row."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(600, 4)).round(4), columns=list("abcd"))
    logits = 2 * frame.a + frame.b + 0.5 * random.normal(size=len(frame))
    frame["y"] = np.where(logits > 0, "stay", "leave")
    frame.loc[0, "y"] = label
    return frame


@pytest.fixture(scope="module")
def regression_version(module_directory):
    """The first version of the model `regression`. Later versions do not affect it."""
    frame = make_customers(task="regression")
    ann_exp.train(frame, target="left", name="regression", **QUICK_OPTIONS)
    return "regression/1"


def test_dropped_leaky_column_stays_dropped_until_fresh():
    options = {"name": "leaky", **QUICK_OPTIONS}
    first_table = make_leaky_table(0).assign(old=1)
    ann_exp.train(first_table, target="left", drop=["leak", "old"], kind="age=category", **options)

    result = ann_exp.train(make_leaky_table(1), drop="member", **options)
    kinds = get_column_kinds(result)
    assert kinds["leak"] == "dropped"
    assert kinds["member"] == "dropped"
    assert kinds["age"] == "category"
    assert "from the registered model" in result.notes[0]
    assert "no column 'old'" in result.notes[1]

    with pytest.raises(ann_exp.InputError, match="--drop leak"):
        ann_exp.train(make_leaky_table(1), target="left", fresh=True, **options)


@pytest.mark.usefixtures("regression_version")
def test_new_suspicious_column_holds_version_for_approval():
    frame = make_customers(task="regression")
    noisy_target = frame.left + np.random.default_rng(5).normal(0, 20, len(frame))
    result = ann_exp.train(frame.assign(hint=noisy_target), name="regression", **QUICK_OPTIONS)
    assert not result.promoted
    assert "waits for a person, because 'hint'" in result.reason


def test_sentinel_target_stops_evaluation_until_declared_missing(regression_version):
    frame = make_customers(200, seed=1, task="regression")
    expected = ann_exp.evaluate(regression_version, frame[1:], quiet=True)
    frame.loc[0, "left"] = 9_999_999
    with pytest.raises(ann_exp.InputError, match="--missing left=9999999"):
        ann_exp.evaluate(regression_version, frame, quiet=True)
    result = ann_exp.evaluate(regression_version, frame, missing="left=9999999", quiet=True)
    assert result.metrics == expected.metrics


def test_outlier_target_is_evaluated(regression_version):
    frame = make_customers(200, seed=1, task="regression")
    frame.loc[0, "left"] = 81_234.5
    assert ann_exp.evaluate(regression_version, frame, quiet=True).rows == len(frame)


def test_changed_rare_label_blocks_neither_gate_nor_evaluation():
    ann_exp.train(make_table_with_rare_label("unknown"), target="y", name="rare", **QUICK_OPTIONS)
    new_table = make_table_with_rare_label("deceased")
    result = ann_exp.train(new_table, drop="a", name="rare", **QUICK_OPTIONS)
    assert not result.promoted
    assert "worse than version 1" in result.reason
    evaluation = ann_exp.evaluate("rare", new_table, quiet=True)
    assert evaluation.metrics["accuracy"] > 0.8
    assert "'deceased'" in evaluation.notes[0]


def test_drop_and_hold_persist_without_champion_and_without_the_column():
    options = {"name": "held", **QUICK_OPTIONS}
    assert ann_exp.train(make_leaky_table(0), target="left", drop="leak", hold=True, **options).held
    ann_exp.train(make_customers(seed=1), **options)
    result = ann_exp.train(make_leaky_table(2), target="left", **options)
    assert result.held
    assert get_column_kinds(result)["leak"] == "dropped"
    logged_experiment = mlflow.artifacts.load_text(f"runs:/{result.run_id}/experiment.yaml")
    assert yaml.safe_load(logged_experiment)["task"] == "binary"
    assert "drop: leak\n  hold: True" in run_cli("models", "held").stdout


def test_settings_change_with_identical_version_but_not_with_failed_run(tmp_path):
    model = save_external_classifier(tmp_path / "model", make_customers())
    frame = make_customers(seed=1)
    assert ann_exp.challenge("external", model, frame, target="left", quiet=True).promoted
    repeated = ann_exp.challenge("external", model, frame, hold=True, win_share=0.9, quiet=True)
    assert repeated.standing == "unchanged"
    with pytest.raises(ann_exp.InputError, match="no column 'age'"):
        ann_exp.challenge("external", model, frame.drop(columns="age"), hold=False, quiet=True)
    expected = {"target": "left", "positive": "Yes", "hold": True, "win_share": 0.9}
    assert load_settings("external") == expected


def test_settings_of_different_target_apply_once_its_version_is_promoted():
    frame = make_customers()
    ann_exp.train(frame, target="left", metric="f1", refit=True, name="retargeted", **QUICK_OPTIONS)
    original_settings = load_settings("retargeted")
    options = {"target": "income", "drop": "member", "test_data": make_customers(seed=1)}
    result = ann_exp.train(frame, name="retargeted", **options, **QUICK_OPTIONS)
    assert not result.refit  # An inherited --refit does not train on --test-data.
    assert not result.promoted
    assert load_settings("retargeted") == original_settings
    ann_exp.promote("retargeted", 2)
    expected = {"target": "income", "task": "regression", "drop": ["member"], "refit": True}
    assert load_settings("retargeted") == expected
    ann_exp.rollback("retargeted")
    assert load_settings("retargeted") == original_settings

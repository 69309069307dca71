"""Opening the store in an environment that was configured for other MLflow projects."""

import os
from importlib.util import find_spec

import pytest

import ann_exp
from ann_exp.launcher_context import LAUNCHER_RUN_ID
from tests.support import MLFLOW_PATH, QUICK_OPTIONS, ROOT, make_customers, run_process


def test_legacy_file_store_and_unrelated_variables_are_ignored(directory, monkeypatch):
    (directory / "mlruns/0").mkdir(parents=True)
    (directory / "mlruns/0/meta.yaml").write_text("name: Default\n")
    monkeypatch.setenv("MLFLOW_ENABLE_WORKSPACES", "true")
    make_customers().to_csv("shop.csv", index=False)
    unknown_run_id = "0" * 32
    with LAUNCHER_RUN_ID.set(unknown_run_id):
        assert ann_exp.train("shop.csv", target="left", **QUICK_OPTIONS).promoted

    environment = os.environ | {"MLFLOW_EXPERIMENT_NAME": "other", "PATH": os.defpath}
    parameters = ["-Pmodel=shop", "-Pinput=shop.csv", "-Poutput=out.csv"]
    run_process(MLFLOW_PATH, "run", ROOT, "-e", "predict", *parameters, env=environment)
    assert (directory / "mlflow.db").exists()
    assert (directory / "out.csv").exists()


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("MLFLOW_REGISTRY_URI", "http://127.0.0.1:1", "registered beside their runs"),
        ("MLFLOW_TRACKING_URI", "databricks", "Databricks.*not supported"),
        ("MLFLOW_TRACKING_URI", "./mlruns", "plain files"),
        pytest.param(
            "MLFLOW_TRACKING_URI",
            "mysql://me:secret@127.0.0.1:1/x",
            r'mysql://127.*pip install "mysqlclient"',
            marks=pytest.mark.skipif(bool(find_spec("MySQLdb")), reason="mysqlclient is installed"),
        ),
    ],
)
def test_unsupported_backend_is_rejected(directory, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ann_exp.AnnExpError, match=message):
        ann_exp.train(make_customers(), target="left", **QUICK_OPTIONS)

"""A real MLflow server: accounts with EDIT permission, and artifacts in a remote store."""

import os
import subprocess
import time

import mlflow
import pytest
import requests
from mlflow.server.auth.client import AuthServiceClient

import ann_exp
from ann_exp.errors import CorruptArtifactError
from ann_exp.tracking.registry.packaging import MODEL_PATH
from tests import support
from tests.support import MLFLOW_PATH, QUICK_OPTIONS, make_customers, run_cli
from tests.team import run_tracking_server

pytestmark = pytest.mark.slow

PASSWORD = "a-long-test-password"


@pytest.fixture(scope="module")
def server(module_directory):
    with run_tracking_server(default_permission="READ") as running_server:
        yield running_server


def train_model(name, **options):
    return ann_exp.train(make_customers(800), target="left", name=name, **QUICK_OPTIONS | options)


def get_aliases(name):
    return ann_exp.models(name)[0].aliases


def test_account_with_edit_permission_can_change_champion(server, monkeypatch):
    def log_in(username, password=PASSWORD):
        credentials = {"MLFLOW_TRACKING_USERNAME": username, "MLFLOW_TRACKING_PASSWORD": password}
        for name, value in (server.client_variables | credentials).items():
            monkeypatch.setenv(name, value)

    log_in("admin", server.admin_password)
    train_model("shop", drop="age")
    assert train_model("shop", fresh=True, hold=True).held
    client = mlflow.MlflowClient()
    accounts = AuthServiceClient(server.url)
    for username in ("editor", "reader"):
        accounts.create_user(username, PASSWORD)
    accounts.grant_user_permission("editor", "registered_model", "shop", "EDIT")

    log_in("reader")
    assert "may not write" in run_cli("promote", "shop", 2, status=1).stderr
    assert get_aliases("shop")["champion"] == 1

    log_in("editor")
    assert client.get_registered_model("shop").tags["awaiting_approval"] == "2"
    run_cli("promote", "shop", 2)
    assert "awaiting_approval" not in client.get_registered_model("shop").tags
    assert get_aliases("shop")["champion"] == 2
    assert client.get_model_version("shop", "2").description.startswith("This version is the champ")
    run_cli("rollback", "shop")
    assert get_aliases("shop")["champion"] == 1

    log_in("admin", server.admin_password)
    experiment_id = client.get_experiment_by_name("shop").experiment_id
    accounts.grant_user_permission("editor", "experiment", experiment_id, "EDIT")
    log_in("editor")
    result = train_model("shop", fresh=True, hold=False, seed=1)
    assert result.promoted
    assert get_aliases("shop")["champion"] == result.version
    assert [change.by for change in ann_exp.models("shop")[0].history] == ["admin", *["editor"] * 3]
    assert not any(".lock." in tag for tag in client.get_registered_model("shop").tags)


@pytest.fixture
def proxy_url(server, tmp_path):
    """A server whose artifacts are in a remote store. Like S3, that is not a local directory."""
    port = support.find_free_port()
    options = {
        "host": "127.0.0.1",
        "port": port,
        "workers": 1,
        "backend-store-uri": f"sqlite:///{tmp_path}/proxy.db",
        "artifacts-destination": f"{server.url}/api/2.0/mlflow-artifacts/artifacts",
    }
    environment = (
        os.environ | server.client_variables | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    )
    del environment["MLFLOW_TRACKING_URI"]
    flags = [f"--{name}={value}" for name, value in options.items()]
    discarded_output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = support.start_process(
        MLFLOW_PATH, "server", *flags, env=environment, cwd=tmp_path, **discarded_output
    )
    try:
        support.wait_until(
            lambda: support.is_url_responding(f"http://127.0.0.1:{port}/health"), poll_interval=0.2
        )
        yield f"http://127.0.0.1:{port}"
    finally:
        support.kill_process_tree(process)


def test_missing_remote_file_is_reported_without_retries_and_skipped_by_rollback(
    proxy_url, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", proxy_url)
    for seed in range(3):
        ann_exp.promote("proxied", train_model("proxied", seed=seed).version)
    location = mlflow.MlflowClient().get_model_version_download_uri("proxied", "2")
    prefix = f"{proxy_url}/api/2.0/mlflow-artifacts/artifacts"
    url = f"{location.replace('mlflow-artifacts:', prefix)}/{MODEL_PATH}"
    requests.delete(url, timeout=30).raise_for_status()
    assert requests.get(url, timeout=30).status_code == 500

    started = time.monotonic()
    with pytest.raises(CorruptArtifactError, match=f"Version 2 of 'proxied' has no {MODEL_PATH}"):
        ann_exp.predict("proxied/2", make_customers(), quiet=True)
    assert time.monotonic() - started < 20  # MLflow's retries take a minute
    change = ann_exp.rollback("proxied")
    assert change.to_version == 1
    assert "Version 2 was deleted or does not load" in change.reason

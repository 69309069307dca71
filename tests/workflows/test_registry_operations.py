"""Promotion, rollback and the alias history, on a SQLite store and on a tracking server.

Three versions are trained once for each backend. Every test starts from a snapshot of that state.
"""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

import mlflow
import pandas as pd
import pytest
import requests

import ann_exp
from ann_exp import InputError
from tests import support
from tests.support import QUICK_OPTIONS, ROOT, make_customers
from tests.team import COMPOSE, PUBLIC_HOST, TrackingServer, run_tracking_server

ORIGINAL_ROWS = make_customers(800)
UPDATED_ROWS = pd.concat([ORIGINAL_ROWS[50:], make_customers(200, seed=1)])


@dataclass(frozen=True)
class Snapshot:
    results: list
    directory: Path
    server: TrackingServer | None  # None for the SQLite backend


@pytest.fixture(scope="module")
def server():
    with run_tracking_server() as running_server:
        yield running_server


@pytest.fixture(scope="module", params=["sqlite", "server"])
def snapshot(request, tmp_path_factory):
    """Train a weak first version, a better champion on updated rows, and a worse challenger."""
    directory = tmp_path_factory.mktemp("snapshot")
    server = request.getfixturevalue("server") if request.param == "server" else None
    shuffled_rows = UPDATED_ROWS.sample(frac=1, random_state=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        if server:
            log_in(patch, server)
        results = [
            train_model(ORIGINAL_ROWS, drop="age"),
            train_model(shuffled_rows, seed=1, fresh=True),
            train_model(shuffled_rows, drop="income"),
        ]
    if server:
        server.save_snapshot()
    return Snapshot(results, directory, server)


@pytest.fixture
def client(snapshot, directory, monkeypatch):
    """Restore `snapshot` as the current store, and return a client for it."""
    if snapshot.server:
        snapshot.server.restore_snapshot()
        log_in(monkeypatch, snapshot.server)
    else:
        shutil.copytree(snapshot.directory, directory, dirs_exist_ok=True)
        ann_exp.models()  # Opening the store relocates its artifact paths to this copy.
    return mlflow.MlflowClient()


def log_in(monkeypatch, server):
    for name, value in server.client_variables.items():
        monkeypatch.setenv(name, value)


def train_model(frame, name="shop", **options):
    return ann_exp.train(frame, target="left", name=name, **QUICK_OPTIONS | options)


def get_model():
    (model,) = ann_exp.models("shop")
    return model


def list_alias_changes():
    return [(change.kind, change.from_version, change.to_version) for change in get_model().history]


def test_only_better_challenger_is_promoted(snapshot, client):
    outcomes = [
        (result.version, result.standing, result.promoted, result.champion)
        for result in snapshot.results
    ]
    assert outcomes == [
        (1, "new model", True, 1),
        (2, "challenger", True, 2),
        (3, "challenger", False, 2),
    ]
    assert get_model().aliases == {"champion": 2, "challenger": 3}


def test_version_tags_record_gate_verdict(snapshot, client):
    result = snapshot.results[1]
    tags = get_model().versions[1].tags
    assert tags["verdict"] == "promoted"
    assert tags["reason"] == result.reason
    assert tags["difference"] in result.reason
    assert tags["seed"] == "1"
    assert tags["search_run_id"] == result.run_id


def test_repeated_search_adds_no_version_or_run(client):
    run_count = len(support.list_runs(client, "shop"))
    result = train_model(UPDATED_ROWS, drop="income")
    assert (result.version, result.standing, result.promoted) == (3, "unchanged", False)
    assert len(get_model().versions) == 3
    assert len(support.list_runs(client, "shop")) == run_count


def test_manual_promotion_moves_alias_and_records_reason(client):
    support.run_cli("promote", "shop", 3, "--reason", "Income is going away.")
    assert get_model().aliases == {"champion": 3}
    assert "Income is going away." in support.run_cli("models", "shop").stdout


def test_rollbacks_restore_previous_champions_in_reverse_order(client):
    ann_exp.promote("shop", 3)
    assert support.run_cli_json("rollback", "shop")["to_version"] == 2
    assert ann_exp.rollback("shop").to_version == 1
    with pytest.raises(InputError, match="no earlier champion"):
        ann_exp.rollback("shop")
    ann_exp.promote("shop", 2)
    assert list_alias_changes() == [
        ("gate", None, 1),
        ("gate", 1, 2),
        ("promote", 2, 3),
        ("rollback", 3, 2),
        ("rollback", 2, 1),
        ("promote", 1, 2),
    ]


def test_rollback_handles_changes_made_directly_in_mlflow(client):
    client.set_registered_model_alias("shop", "champion", "3")
    client.delete_model_version("shop", "2")
    assert "Version 2 was deleted" in ann_exp.rollback("shop").reason
    assert list_alias_changes() == [
        ("gate", None, 1),
        ("gate", 1, 2),
        ("outside", 2, 3),
        ("rollback", 3, 1),
    ]


def test_concurrent_promotions_are_serialized_while_scoring_continues(client, tmp_path):
    initial_change_count = len(get_model().history)
    code = "import ann_exp\nfor version in (1, 3, 1, 3): ann_exp.promote('shop', version)"
    # Separate state directories simulate separate machines, which share no lock files.
    environments = [os.environ | {"XDG_STATE_HOME": str(tmp_path / name)} for name in "ab"]
    with ThreadPoolExecutor() as executor:
        futures = [
            executor.submit(support.run_python, code, env=environment)
            for environment in environments
        ]
        while not all(future.done() for future in futures):
            result = ann_exp.predict("shop", ORIGINAL_ROWS, quiet=True)
            expected = ann_exp.load(f"shop/{result.version}").predict(ORIGINAL_ROWS)
            pd.testing.assert_frame_equal(result.predictions, expected)
            wait(futures, timeout=1)  # This leaves CPU time to the promoting processes.
        for future in futures:
            future.result()
    changes = get_model().history[initial_change_count:]
    assert len(changes) >= 3
    assert {change.kind for change in changes} == {"promote"}
    from_versions = [change.from_version for change in changes[1:]]
    assert from_versions == [change.to_version for change in changes[:-1]]


def test_long_description_and_reason_fit_tag_limit(client):
    user_text = "Ours. " * 760  # 4,560 of the 5,000 characters that PostgreSQL allows
    reason = "Потому что " * 100  # With ASCII escapes, its JSON would exceed that limit.
    client.update_registered_model("shop", user_text)
    ann_exp.promote("shop", 1)
    ann_exp.promote("shop", 3, reason)
    model = get_model()
    assert model.aliases["champion"] == 3
    assert model.history[-1].reason == reason
    assert client.get_registered_model("shop").description.startswith(user_text.strip())


def test_overlong_reason_is_rejected(client):
    with pytest.raises(InputError, match="2,000 characters"):
        ann_exp.promote("shop", 1, "x" * 2_001)
    assert get_model().aliases["champion"] == 2


def test_challenge_approval_prune_and_rollback_work_on_each_backend(client, tmp_path):
    ann_exp.promote("shop", 1)
    new_rows = make_customers(500, seed=7)
    uri = support.save_external_classifier(tmp_path / "external", ORIGINAL_ROWS)
    result = ann_exp.challenge("shop", uri, new_rows, drop=[], hold=True, quiet=True)
    assert result.held
    assert get_model().aliases == {"champion": 1, "challenger": result.version}

    ann_exp.promote("shop", result.version, "Checked.")
    assert ann_exp.evaluate("shop", new_rows, against="shop/1", quiet=True).against.win_share > 0.9
    assert ann_exp.prune("shop", yes=True).bytes > 0
    assert ann_exp.prune("shop").items == []
    assert ann_exp.rollback("shop").to_version == 1
    assert ann_exp.predict("shop", new_rows, quiet=True).rows == len(new_rows)
    assert [job.kind for job in get_model().jobs] == ["evaluate", "predict"]


def test_model_of_shuffled_labels_is_refused_and_predict_explains_why(directory):
    shuffled_labels = ORIGINAL_ROWS.left.sample(frac=1, random_state=0).to_numpy()
    result = train_model(ORIGINAL_ROWS.assign(left=shuffled_labels), "noise")
    assert not result.promoted
    assert "constant baseline" in result.reason
    with pytest.raises(InputError, match=r"(?s)constant baseline.*ann-exp promote noise 1"):
        ann_exp.predict("noise", ORIGINAL_ROWS)


@pytest.mark.parametrize("snapshot", ["sqlite"], indirect=True)
def test_challenger_is_refused_if_rows_lack_column_of_champion(client):
    result = train_model(UPDATED_ROWS.drop(columns="age"), fresh=True)
    assert not result.promoted
    assert result.champion == 2
    assert "gone: 'age'" in result.reason


def test_previous_champion_is_baseline_after_champion_is_deleted(directory):
    train_model(ORIGINAL_ROWS)
    train_model(ORIGINAL_ROWS, seed=1)
    ann_exp.promote("shop", 2)
    mlflow.MlflowClient().delete_model_version("shop", "2")
    result = train_model(ORIGINAL_ROWS, drop="age")
    assert not result.promoted
    assert "worse than version 1" in result.reason
    assert "rollback" in result.reason


def test_server_rejects_unauthenticated_request(server):
    url = f"{server.url}/api/2.0/mlflow/experiments/search?max_results=1"
    assert requests.get(url, timeout=10).status_code == 401


def test_health_check_detects_disallowed_host_name(server):
    *_, script, _port, host_name = COMPOSE["services"]["mlflow"]["healthcheck"]["test"]
    command = [sys.executable, script.replace("/app", str(ROOT)), server.port]
    support.run_process(*command, host_name, env=server.environment)
    failure = support.run_process(*command, "other:5000", env=server.environment, status=1)
    assert "403" in failure.stderr


def test_rejected_login_is_reported_without_password(server):
    url = server.url.replace("//", "//admin:wrong-secret@")
    environment = {
        name: value for name, value in os.environ.items() if name not in server.client_variables
    }
    environment["MLFLOW_TRACKING_URI"] = url
    stderr = support.run_cli_process("models", env=environment, status=1).stderr
    assert "refused the login" in stderr
    assert "wrong-secret" not in stderr


@pytest.mark.parametrize(
    ("origin", "expected_status"), [(f"https://{PUBLIC_HOST}", 200), ("https://other.example", 403)]
)
def test_server_allows_only_origin_of_its_tls_proxy(server, origin, expected_status):
    response = requests.post(
        f"{server.url}/ajax-api/2.0/mlflow/experiments/search",
        headers={"Host": PUBLIC_HOST, "Origin": origin},
        json={"max_results": 1},
        auth=("admin", server.admin_password),
        timeout=10,
    )
    assert response.status_code == expected_status


@pytest.mark.slow
def test_search_survives_server_restart(server, tmp_path, monkeypatch):
    log_in(monkeypatch, server)
    client = mlflow.MlflowClient()
    trial_count = 12
    training_directory = tmp_path / "training"
    training_directory.mkdir()
    search = support.start_process(
        support.ANN_EXP_PATH, "train", "diabetes", "--trials", trial_count, cwd=training_directory
    )
    support.wait_until(
        lambda: len(support.list_trial_runs(client, "diabetes")) > 2, poll_interval=0.2
    )
    support.kill_process_tree(server.process)
    assert "cannot be reached" in support.run_cli_process("models", status=1).stderr
    server.start()
    _, stderr = search.communicate(timeout=200)
    assert search.returncode == 0, stderr

    runs = support.list_runs(client, "diabetes")
    assert len(support.list_trial_runs(client, "diabetes")) == trial_count
    assert "RUNNING" not in {run.info.status for run in runs}
    assert list(training_directory.iterdir()) == []
    assert_other_account_can_score(server, tmp_path)
    assert_no_password_was_written(server, [stderr, repr(runs)])


def assert_other_account_can_score(server, directory):
    account = {"username": "colleague", "password": "a-long-test-password"}
    requests.post(
        f"{server.url}/api/2.0/mlflow/users/create",
        json=account,
        auth=("admin", server.admin_password),
        timeout=10,
    ).raise_for_status()
    environment = os.environ | {
        "MLFLOW_TRACKING_USERNAME": account["username"],
        "MLFLOW_TRACKING_PASSWORD": account["password"],
    }
    input_path = ROOT / "experiments/diabetes.csv"
    process = support.run_cli_process(
        "predict", "diabetes", input_path, "-o", "out.csv", cwd=directory, env=environment
    )
    assert "not logged" not in process.stderr
    assert len(pd.read_csv(directory / "out.csv")) == len(pd.read_csv(input_path))


def assert_no_password_was_written(server, outputs):
    """Check `outputs`, and the artifacts and the log of `server`."""
    paths = [*server.directory.glob("artifacts/**/*"), server.directory / "server.log"]
    texts = [*outputs, *(path.read_text("latin-1") for path in paths if path.is_file())]
    for password in (server.admin_password, server.environment["PGPASSWORD"]):
        assert not any(password in text for text in texts)

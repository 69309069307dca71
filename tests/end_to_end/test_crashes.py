"""Crash recovery of `ann-exp train`, tested with real processes and signals."""

import contextlib
import json
import os
import re
import signal
import sqlite3
import sys
from pathlib import Path

import mlflow
import psutil
import pytest

import ann_exp
from ann_exp.runtime.serialization.model_format import serialize_model
from tests import support
from tests.support import ANN_EXP_PATH, make_customers

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

EXPERIMENT = "data: shop.csv\ntarget: left\nlogged_models: 1\nspace: {layers: 1, batch_size: 32}\n"
TRIAL_COUNT = 20
TRAIN = ("train", "shop.yaml")
FULL_SEARCH = (*TRAIN, "--trials", TRIAL_COUNT)

# This script runs the CLI, and executes `fault` whenever the client method `method` has returned.
FAULT_INJECTION_SCRIPT = """
import os, resource, signal, sys, pathlib, mlflow
from ann_exp.cli import main
original_method = getattr(mlflow.MlflowClient, "{method}")
def call_and_inject_fault(*arguments, **options):
    result = original_method(*arguments, **options)
    {fault}
    return result
setattr(mlflow.MlflowClient, "{method}", call_and_inject_fault)
main()
"""


def write_project_files(directory):
    make_customers().to_csv(directory / "shop.csv", index=False)
    (directory / "shop.yaml").write_text(EXPERIMENT)


@pytest.fixture(scope="module")
def expected_model(module_directory):
    """The serialized model of a search that is not interrupted."""
    write_project_files(module_directory)
    support.run_cli_process(*FULL_SEARCH)
    return serialize_model(ann_exp.load("shop"))


@pytest.fixture
def project(directory):
    write_project_files(directory)
    return directory


def query_finished_trials():
    """Return the finished trial runs. Unlike MLflow's client, this never writes to the store."""
    query = (
        "SELECT run_uuid FROM runs WHERE name LIKE '%trial%' "
        "AND status != 'RUNNING' AND lifecycle_stage = 'active'"
    )
    with (
        contextlib.suppress(sqlite3.Error),
        contextlib.closing(sqlite3.connect("file:mlflow.db?mode=ro", uri=True)) as connection,
    ):
        return set(connection.execute(query))
    return set()


def list_runs():
    return support.list_runs(mlflow.MlflowClient(), "shop")


def list_search_statuses():
    """Return the status of each parent run, newest first."""
    return [run.info.status for run in list_runs() if run.data.tags["role"] == "search"]


def is_process_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def interrupt_search(condition, signal_number):
    """Start a search, send it `signal_number` once `condition` holds, and wait for its exit."""
    search = support.start_process(ANN_EXP_PATH, *FULL_SEARCH)
    support.wait_until(lambda: condition() or search.poll() is not None, poll_interval=0.005)
    workers = psutil.Process(search.pid).children()
    search.send_signal(signal_number)
    _, stderr = search.communicate()
    assert search.returncode != 0
    assert "Traceback" not in stderr
    support.wait_until(lambda: not any(map(is_process_alive, workers)))


def run_search_with_fault(method, fault, status):
    script = FAULT_INJECTION_SCRIPT.format(method=method, fault=fault)
    return support.run_process(sys.executable, "-c", script, *FULL_SEARCH, status=status)


def assert_search_recovered(expected_model):
    runs = list_runs()
    trial_names = [
        re.search(r"trial \d+", run.info.run_name)[0]
        for run in runs
        if run.data.tags["role"] == "trial"
    ]
    assert sorted(trial_names) == sorted(f"trial {number}" for number in range(TRIAL_COUNT))
    assert list_search_statuses() == ["FINISHED"]
    assert "RUNNING" not in {run.info.status for run in runs}
    assert serialize_model(ann_exp.load("shop")) == expected_model


def test_search_resumes_after_kill_at_every_stage(project, expected_model):
    interrupt_search(Path("mlruns").exists, signal.SIGKILL)  # while the store is being created
    finished_trials = set()
    for signal_number in (signal.SIGTERM, signal.SIGKILL):  # The UI tests cover SIGINT.
        min_count = len(finished_trials) + 3
        interrupt_search(
            lambda count=min_count: len(query_finished_trials()) >= count, signal_number
        )
        assert finished_trials <= query_finished_trials()
        finished_trials = query_finished_trials()
    ann_exp.models()  # Opening the store closes abandoned runs.
    assert list_search_statuses() == ["KILLED"]

    for method in ("log_model_artifacts", "create_model_version", "set_registered_model_alias"):
        run_search_with_fault(method, "os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL)
    assert serialize_model(ann_exp.load("shop")) == expected_model
    assert support.run_cli_json(*FULL_SEARCH)["promoted"]
    assert finished_trials <= query_finished_trials()
    assert_search_recovered(expected_model)
    (model,) = ann_exp.models("shop")
    assert len(model.versions) == 1
    assert [change.kind for change in model.history] == ["gate"]


@pytest.mark.slow
def test_timeout_registers_best_model_so_far(project):
    result = support.run_cli_json(*FULL_SEARCH, "--timeout", 0.01)
    assert result["trials"] < TRIAL_COUNT
    assert result["promoted"]
    assert "timeout" in result["warnings"][0]


@pytest.mark.slow
def test_larger_budget_extends_search_without_changing_sealed_run(project, expected_model):
    short_trial_count = 10
    short_search = support.run_cli_json(*TRAIN, "--trials", short_trial_count)
    short_trials = query_finished_trials()

    def read_sealed_run():
        artifact_directory = Path.from_uri(short_search["report"]).parent
        artifacts = {path: path.read_bytes() for path in artifact_directory.rglob("*.*")}
        return artifacts, mlflow.MlflowClient().get_run(short_search["run_id"]).to_dictionary()

    artifacts, run = read_sealed_run()
    assert len(artifacts) > 10  # the report, its figures and its tables
    long_search = support.run_cli_json(*FULL_SEARCH)
    assert read_sealed_run() == (artifacts, run)
    assert len(query_finished_trials() - short_trials) == TRIAL_COUNT - short_trial_count
    assert serialize_model(ann_exp.load(f"shop/{long_search['version']}")) == expected_model


@pytest.mark.slow
def test_full_disk_is_reported_and_search_resumes(project, expected_model):
    is_trial = "'trial' in arguments[0].get_run(arguments[1]).info.run_name"
    limit_file_size = f"if {is_trial}: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    process = run_search_with_fault("set_terminated", limit_file_size, status=1)
    assert "disk is full" in process.stderr
    assert len(query_finished_trials()) == 1
    support.run_cli_process(*FULL_SEARCH)
    assert_search_recovered(expected_model)


@pytest.mark.slow
def test_corrupt_model_artifact_gets_no_alias(project, expected_model):
    corrupt_models = "for file in pathlib.Path('mlruns').rglob('model.npz'): file.write_bytes(b'x')"
    process = run_search_with_fault("create_model_version", corrupt_models, status=1)
    assert "gets no alias" in process.stderr
    assert ann_exp.models("shop")[0].aliases == {}
    with pytest.raises(ann_exp.InputError, match="cannot be champion"):
        ann_exp.promote("shop", 1)
    assert support.run_cli_json(*FULL_SEARCH)["version"] == 2
    assert_search_recovered(expected_model)


@pytest.mark.slow
def test_concurrent_searches_on_new_store_register_each_model_once(project):
    variants = [["--drop", "age"], [], [], ["--drop", "age", "--drop", "country"]]
    searches = [
        support.start_process(ANN_EXP_PATH, *TRAIN, "--trials", 4, "--json", *options)
        for options in variants
    ]
    outputs = [search.communicate() for search in searches]
    assert [search.returncode for search in searches] == [0] * len(variants), outputs
    results = [json.loads(stdout) for stdout, _ in outputs]
    (model,) = ann_exp.models("shop")
    assert len(model.versions) == 3  # Two of the four variants are identical.
    assert model.aliases["champion"] == results[1]["version"] == results[2]["version"]
    assert {run.info.status for run in list_runs()} == {"FINISHED"}


def test_unreachable_server_is_reported(project):
    unused_url = f"http://127.0.0.1:{support.find_free_port()}"
    environment = os.environ | {"MLFLOW_TRACKING_URI": unused_url}
    process = support.run_cli_process(*FULL_SEARCH, env=environment, status=1)
    assert "cannot be reached" in process.stderr


@pytest.mark.slow
def test_terminating_mlflow_run_stops_search(project):
    trial_count = 500
    parameters = ["-P", "dataset=shop.yaml", "-P", f"trials={trial_count}"]
    launcher = support.start_process(support.MLFLOW_PATH, "run", support.ROOT, *parameters)
    support.wait_until(query_finished_trials, poll_interval=0.1)
    launcher.terminate()
    launcher.communicate(timeout=60)  # This returns only once the search has closed the pipes too.
    assert list_search_statuses() == ["KILLED"]
    assert len(query_finished_trials()) < trial_count

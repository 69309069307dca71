"""Training and prediction on a Dask cluster."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import mlflow
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

import ann_exp
from ann_exp.runtime.serialization.model_format import serialize_model
from tests import support
from tests.support import QUICK_OPTIONS, make_customers

pytestmark = pytest.mark.slow

LOOPBACK_ADDRESS = "127.0.0.1:0"
TRIAL_COUNT = 40  # The search has to last until a worker is killed.
TRAIN_OPTIONS = QUICK_OPTIONS | {"target": "left", "trials": TRIAL_COUNT}


@pytest.fixture(scope="module")
def dask_client(module_directory):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=LOOPBACK_ADDRESS,
            worker_dashboard_address=LOOPBACK_ADDRESS,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def local_model(module_directory):
    ann_exp.train(make_customers(), name="local", **TRAIN_OPTIONS)
    return ann_exp.load("local")


@pytest.fixture(scope="module")
def cluster_result(dask_client, local_model):
    """Train the model "cluster", and kill one Dask worker during the search."""
    mlflow_client = mlflow.MlflowClient()
    worker_process = psutil.Process(next(iter(dask_client.run(os.getpid).values())))
    with ThreadPoolExecutor() as executor:
        future = executor.submit(
            ann_exp.train,
            make_customers(),
            name="cluster",
            scheduler=dask_client.scheduler.address,
            **TRAIN_OPTIONS,
        )
        support.wait_until(
            lambda: future.done() or len(support.list_trial_runs(mlflow_client, "cluster")) > 2,
            poll_interval=0.1,
        )
        assert not future.done(), future.result()
        worker_process.kill()
        return future.result()


def test_search_that_loses_worker_matches_local_model(cluster_result, local_model):
    assert cluster_result.trials == TRIAL_COUNT
    assert serialize_model(ann_exp.load("cluster")) == serialize_model(local_model)


def test_worker_plugins_are_unregistered_after_search(dask_client, cluster_result):
    def list_plugins(dask_worker):
        return [name for name in dask_worker.plugins if name.startswith("ann-exp")]

    support.wait_until(
        lambda: not any(dask_client.run(list_plugins).values()), timeout=30, poll_interval=0.2
    )


def test_dask_workers_do_not_load_tensorflow(dask_client, cluster_result):
    def has_loaded_tensorflow():
        return "tensorflow" in sys.modules or "KERAS_BACKEND" in os.environ

    assert not any(dask_client.run(has_loaded_tensorflow).values())


def test_partitioned_predictions_match_local_model(
    dask_client, cluster_result, local_model, tmp_path
):
    input_directory = tmp_path / "input"
    output_directory = tmp_path / "output"
    input_directory.mkdir()
    partitions = [make_customers(100, seed).assign(country="Atlantis") for seed in (1, 2, 3)]
    for index, partition in enumerate(partitions):
        partition.to_parquet(input_directory / f"{index}.parquet")
    all_rows = pd.concat(partitions, ignore_index=True)

    options = ["--output", output_directory, "--scheduler", dask_client.scheduler.address]
    result = support.run_cli_json("predict", "cluster", input_directory, *options)

    assert result["drift"]["unseen_categories"] == {"country": len(all_rows)}
    predictions = pd.read_parquet(output_directory).drop(columns="model_version")
    pd.testing.assert_frame_equal(predictions, local_model.predict(all_rows))

"""Measure the coordinator's CPU time per trial, which limits the Dask workers a search can use."""

import contextlib
import time

import mlflow
import numpy as np
from distributed import LocalCluster

import ann_exp
from benchmarks.common import create_temporary_directory, print_header, print_row

LOOPBACK = "127.0.0.1:0"
BASE_TRIAL_COUNT = 10
EXTRA_TRIAL_COUNT = 100


def measure_trial_costs(name, scheduler):
    """Return the coordinator's CPU seconds per trial, and the mean trial's seconds, on `name`."""
    cpu_seconds = []
    # The first search is a warm-up. The difference of the other two cancels the fixed costs.
    trial_counts = (BASE_TRIAL_COUNT, BASE_TRIAL_COUNT, BASE_TRIAL_COUNT + EXTRA_TRIAL_COUNT)
    for seed, trial_count in enumerate(trial_counts):
        start_time = time.thread_time()
        result = ann_exp.train(
            name, trials=trial_count, seed=seed, scheduler=scheduler, quiet=True, logged_models=1
        )
        cpu_seconds.append(time.thread_time() - start_time)
    query = f"tags.role = 'trial' and tags.mlflow.parentRunId = '{result.run_id}'"
    runs = mlflow.search_runs(experiment_names=[name], filter_string=query)
    return (cpu_seconds[2] - cpu_seconds[1]) / EXTRA_TRIAL_COUNT, np.mean(runs["metrics.seconds"])


def main():
    print_header("Table", "coordinator, ms a trial", "mean trial, ms", "workers kept busy")
    addresses = {"dashboard_address": LOOPBACK, "worker_dashboard_address": LOOPBACK}
    cluster = LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", **addresses)
    with create_temporary_directory() as directory, contextlib.chdir(directory), cluster:
        for name in ("diabetes", "churn"):
            cpu_seconds, trial_seconds = measure_trial_costs(name, cluster.scheduler_address)
            print_row(name, 1000 * cpu_seconds, 1000 * trial_seconds, trial_seconds / cpu_seconds)


if __name__ == "__main__":
    main()

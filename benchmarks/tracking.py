"""Time `runs` and `compare` beside `models` in a store of 5,000 runs.

The arguments are the row counts of the tables to train on.
"""

import contextlib
import statistics
import sys

import mlflow
from mlflow.entities import Metric, Param

from benchmarks.common import (
    ANN_EXP,
    create_temporary_directory,
    measure_command,
    print_header,
    print_row,
)
from benchmarks.tables import write_synthetic_table

SEARCH_COUNT = 100
RUNS_PER_SEARCH = 50
REPEAT_COUNT = 3
DEFAULT_ROW_COUNT = 2_000
VARIANT_NAMES = ("a", "b", "c", "d")
COMMANDS = {
    "models": ["models", "t"],
    "runs": ["runs", "t"],
    "compare two": ["compare", "t", "1", "a"],
    "compare five": ["compare", "t", "1", *VARIANT_NAMES],
    "compare five, with a page": ["compare", "t", "1", *VARIANT_NAMES, "--output", "page.html"],
}


def copy_run(client, run, tags):
    """Log a finished copy of `run` with the additional `tags`, and return its ID."""
    run_id = client.create_run(run.info.experiment_id, tags=run.data.tags | tags).info.run_id
    metrics = [Metric(name, value, timestamp=0, step=0) for name, value in run.data.metrics.items()]
    params = [Param(name, value) for name, value in run.data.params.items()]
    client.log_batch(run_id, metrics, params)
    client.set_terminated(run_id)
    return run_id


def add_runs(client, name):
    """Add `SEARCH_COUNT` searches of `RUNS_PER_SEARCH` runs each to the experiment `name`."""
    experiment_ids = [client.get_experiment_by_name(name).experiment_id]
    (search,) = client.search_runs(experiment_ids, "tags.role = 'search'", max_results=1)
    (trial,) = client.search_runs(experiment_ids, "tags.role = 'trial'", max_results=1)
    for _ in range(SEARCH_COUNT):
        parent_run_id = copy_run(client, search, {})
        for _ in range(RUNS_PER_SEARCH - 1):
            copy_run(client, trial, {"mlflow.parentRunId": parent_run_id})


def time_commands(row_count):
    """Return the median seconds of each of `COMMANDS`, for a table of `row_count` rows."""
    with create_temporary_directory() as directory, contextlib.chdir(directory):
        write_synthetic_table(directory / "t.csv", row_count, numeric_count=8, category_count=2)
        train_command = [*ANN_EXP, "train", "t.csv", "--target", "y", "--trials", "1"]
        measure_command(train_command, directory)
        add_runs(mlflow.MlflowClient(f"sqlite:///{directory}/mlflow.db"), "t")
        for index, name in enumerate(VARIANT_NAMES):
            options = ["--no-register", "--run-name", name, "--drop", f"x{index}"]
            measure_command([*train_command, *options], directory)
        timings = {label: [] for label in COMMANDS}
        for _ in range(REPEAT_COUNT):
            for label, arguments in COMMANDS.items():
                timings[label].append(measure_command([*ANN_EXP, *arguments], directory).seconds)
        return [statistics.median(seconds) for seconds in timings.values()]


if __name__ == "__main__":
    print_header("Rows", "models, s", *(f"{label} over models" for label in list(COMMANDS)[1:]))
    for row_count in map(int, sys.argv[1:] or [DEFAULT_ROW_COUNT]):
        models_seconds, *other_seconds = time_commands(row_count)
        print_row(
            row_count, models_seconds, *(seconds / models_seconds for seconds in other_seconds)
        )

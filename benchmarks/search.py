"""Compare whole searches with Keras and scikit-learn scripts that train the same trials.

Further sections measure parallel speedup, peak memory and the overhead of checkpoints.
"""

import json
import sys
from itertools import product

import numpy as np
import yaml
from mlflow import MlflowClient

from benchmarks.common import (
    ANN_EXP,
    ROOT,
    build_script_command,
    create_temporary_directory,
    get_data_path,
    measure_command,
    print_header,
    print_row,
    run_sections,
)

# The target of each table, followed by its dropped columns.
TABLE_COLUMNS = {"diabetes": ["Outcome"], "churn": ["Exited", "RowNumber", "CustomerId", "Surname"]}
BIN_COUNTS = {"diabetes": 16, "churn": 48}  # For each numeric feature, as in ann-exp.
SINGLE_THREAD_VARIABLES = {"OPENBLAS_NUM_THREADS": "1", "TF_NUM_INTRAOP_THREADS": "1"}
KERAS_SAMPLE_QUANTILES = (0.2, 0.6, 0.85, 0.96)

# The CLI, patched to write no checkpoints and to skip crash recovery.
CLI_WITHOUT_CHECKPOINTS = """
from dataclasses import replace
from ann_exp.cli import main
from ann_exp.tracking import store
from ann_exp.tracking.searches import search_runs

log_child_run = search_runs.log_child_run

def log_without_files(search, key, name, role, update, *args, **kwargs):
    return log_child_run(search, key, name, role, replace(update, files={}), *args, **kwargs)

store.close_abandoned_runs = lambda store: None
search_runs.log_child_run = log_without_files
search_runs.serialize_record = lambda *args, **kwargs: b""
main()
"""


def measure_search(name, *options, command=ANN_EXP, track_memory=False):
    """Measure `train` on the built-in dataset `name`, with a new store."""
    with create_temporary_directory() as directory:
        return measure_command(
            [*command, "train", name, *options], directory, track_memory=track_memory
        )


def load_trials(directory):
    """Return the hyperparameters and epoch count of each trial in the store in `directory`."""
    client = MlflowClient(f"sqlite:///{directory}/mlflow.db")
    experiment_ids = [experiment.experiment_id for experiment in client.search_experiments()]
    return [
        {
            "widths": [int(width) for width in run.data.params["widths"].split("-")],
            "optimizer": run.data.params["optimizer"],
            "batch_size": int(run.data.params["batch_size"]),
            "epochs_run": int(run.data.metrics["epochs_run"]),
            "dropout": float(run.data.params["dropout"]),
            "learning_rate": float(run.data.params["learning_rate"]),
        }
        for run in client.search_runs(experiment_ids, "tags.role = 'trial'")
    ]


def compute_steps_per_row(trial):
    return trial["epochs_run"] / trial["batch_size"]


def time_reference_script(mode, name, directory):
    """Return the seconds that scripts/search.py in `mode` needs for the trials in `directory`.

    Keras trains only four trials, and the times of the rest are interpolated by their step counts.
    """
    trials = sorted(load_trials(directory), key=compute_steps_per_row)
    uses_keras = "sklearn" not in mode
    sample = trials
    if uses_keras:
        sample = [trials[int(quantile * len(trials))] for quantile in KERAS_SAMPLE_QUANTILES]
    (directory / "trials.json").write_text(json.dumps(sample))
    target, *dropped_columns = TABLE_COLUMNS[name]
    command = build_script_command(
        "search", mode, get_data_path(name), target, "trials.json", *dropped_columns
    )
    variables = {"BINS": str(BIN_COUNTS[name])}
    if mode != "logged":
        variables |= SINGLE_THREAD_VARIABLES
    measurement = measure_command(command, directory, **variables)
    trial_seconds = json.loads(measurement.stdout.splitlines()[-1])
    if uses_keras:
        all_steps = [compute_steps_per_row(trial) for trial in trials]
        sample_steps = [compute_steps_per_row(trial) for trial in sample]
        trial_seconds = np.interp(all_steps, sample_steps, trial_seconds)
    return float(np.sum(trial_seconds))


def compare_default_search():
    """Compare a default search with a script that uses Keras, Optuna and MLflow."""
    print_header("Default `train diabetes`", "seconds", "Keras + Optuna + MLflow script", "ratio")
    command = [*ANN_EXP, "train", "diabetes"]
    with create_temporary_directory() as directory:
        cold_seconds = measure_command(command, directory).seconds
        script_seconds = time_reference_script("logged", "diabetes", directory)
        print_row("new store", cold_seconds, script_seconds, script_seconds / cold_seconds)
        warm_seconds = measure_command([*command, "--name", "again"], directory).seconds
        print_row("existing store", warm_seconds, script_seconds, script_seconds / warm_seconds)


def compare_long_search():
    """Compare 200 trials with scripts that only train, and that scale perfectly to two cores."""
    modes = ("keras", "sklearn-bins", "sklearn")
    titles = [f"{mode}, two cores | ratio" for mode in modes]
    print_header("200 trials", "optimizers", "seconds", *titles)
    for name, space in product(TABLE_COLUMNS, ({}, {"optimizer": "adam"})):
        with create_temporary_directory() as directory:
            settings = yaml.safe_load((ROOT / f"experiments/{name}.yaml").read_text())
            settings |= {"data": str(get_data_path(name)), "trials": 200, "space": space}
            (directory / "long.yaml").write_text(yaml.safe_dump(settings))
            seconds = measure_command([*ANN_EXP, "train", "long.yaml"], directory).seconds
            cells = []
            for mode in modes:
                script_seconds = time_reference_script(mode, name, directory) / 2
                cells += [script_seconds, script_seconds / seconds]
            print_row(name, space.get("optimizer", "all"), seconds, *cells)


def measure_parallel_speedup():
    """Compare one worker with two, for the whole command and for the search alone."""
    print_header("`train churn`", "one worker", "two workers", "ratio")
    for trial_count in (50, 200):
        measurements = [
            measure_search("churn", "--trials", trial_count, "--workers", worker_count, "--json")
            for worker_count in (1, 2)
        ]
        timings = {
            "command": [measurement.seconds for measurement in measurements],
            "search": [
                json.loads(measurement.stdout)["search_seconds"] for measurement in measurements
            ],
        }
        for scope, (serial, parallel) in timings.items():
            print_row(f"{trial_count} trials: {scope}, s", serial, parallel, serial / parallel)


def measure_peak_memory():
    """Print how the peak memory grows with the number of trials."""
    print_header("Trials on diabetes", "peak MB")
    for trial_count in (50, 500):
        measurement = measure_search("diabetes", "--trials", trial_count, track_memory=True)
        print_row(trial_count, measurement.peak_megabytes)


def measure_checkpoint_overhead():
    """Compare the time of a default search with and without checkpoints."""
    print_header("`train diabetes`, median of 3", "with checkpoints", "without", "ratio")
    commands = (ANN_EXP, [sys.executable, "-c", CLI_WITHOUT_CHECKPOINTS])
    timings = [
        [measure_search("diabetes", command=command).seconds for command in commands]
        for _ in range(3)
    ]
    seconds, patched_seconds = np.median(timings, axis=0)
    print_row("seconds", seconds, patched_seconds, seconds / patched_seconds)


if __name__ == "__main__":
    run_sections(
        default=compare_default_search,
        long=compare_long_search,
        workers=measure_parallel_speedup,
        memory=measure_peak_memory,
        durability=measure_checkpoint_overhead,
    )

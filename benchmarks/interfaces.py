"""Time the CLI, `mlflow run`, the Python API and model serving, by table shape and store type."""

import contextlib
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import mlflow
import pandas as pd
import psutil
import requests
from sklearn.linear_model import LogisticRegression

import ann_exp
from ann_exp.tracking.ui_server import EPHEMERAL_PORT, run_local_server
from benchmarks.common import (
    ANN_EXP,
    ROOT,
    build_environment,
    create_temporary_directory,
    measure_command,
    print_header,
    print_row,
    run_sections,
    time_call,
)
from benchmarks.tables import write_synthetic_table
from benchmarks.tracking import add_runs

MLFLOW = [sys.executable, "-m", "mlflow"]
SERVING_PORT = 5123
NARROW_COLUMNS = {"numeric_count": 8, "category_count": 2}
# Each shape is a row count, and the keywords of `write_synthetic_table`.
TABLE_SHAPES = {
    "small: 1,000 x 10": (1_000, NARROW_COLUMNS),
    "long: 100,000 x 10": (100_000, NARROW_COLUMNS),
    "wide: 2,000 x 500": (2_000, {"numeric_count": 500}),
    "many categories: 10,000 x 28, 500 levels each": (
        10_000,
        {"numeric_count": 8, "category_count": 20, "level_count": 500},
    ),
}
FIRST_TRAIN_COMMAND = [*ANN_EXP, "train", "t.csv", "--target", "y"]
CLI_ARGUMENTS = {
    "--help": "--help",
    "train": "train t.csv --target y --seed 1",
    "predict": "predict t t.csv -o out.csv",
    "predict --reasons 3": "predict t t.csv -o out.csv --reasons 3",
    "evaluate": "evaluate t t.csv",
    "challenge": "challenge t external other.csv --hold",
    "models": "models t",
    "promote": "promote t 2",
    "rollback": "rollback t",
    "prune": "prune t --yes",
}
MLFLOW_RUN_ARGUMENTS = {
    "mlflow run": "-P dataset=t.csv -P target=y -P seed=2",
    "mlflow run -e predict": "-e predict -P model=t -P input=t.csv -P output=out.csv",
    "mlflow run -e evaluate": "-e evaluate -P model=t -P data=t.csv",
}
COMMANDS = {name: [*ANN_EXP, *line.split()] for name, line in CLI_ARGUMENTS.items()}
COMMANDS |= {
    name: [*MLFLOW, "run", ROOT, *line.split()] for name, line in MLFLOW_RUN_ARGUMENTS.items()
}
PER_SHAPE_COMMANDS = ("predict", "predict --reasons 3", "evaluate", "challenge")
LARGE_STORE = "5,000 runs, 100 versions"
SERVER_STORE = "through a server"


def write_inputs(directory, row_count, column_options):
    """Write `row_count` training rows, as many new rows, and an external model to `directory`."""
    write_synthetic_table(directory / "all.csv", 2 * row_count, **column_options)
    rows = pd.read_csv(directory / "all.csv")
    train_rows = rows[:row_count]
    train_rows.to_csv(directory / "t.csv", index=False)
    rows[row_count:].to_csv(directory / "other.csv", index=False)
    classifier = LogisticRegression(solver="newton-cholesky")
    classifier.fit(train_rows[["x3", "x4"]], train_rows.y)
    mlflow.sklearn.save_model(
        classifier, directory / "external", pip_requirements=[], serialization_format="cloudpickle"
    )


def compare_table_shapes():
    """Print the time of training and of each scoring command, for each table shape."""
    print_header("Table", "train, s", "peak MB", *PER_SHAPE_COMMANDS)
    for shape_name, shape in TABLE_SHAPES.items():
        with create_temporary_directory() as directory:
            write_inputs(directory, *shape)
            training = measure_command(FIRST_TRAIN_COMMAND, directory, track_memory=True)
            timings = [
                measure_command(COMMANDS[name], directory).seconds for name in PER_SHAPE_COMMANDS
            ]
            print_row(shape_name, training.seconds, training.peak_megabytes, *timings)


def populate_store():
    """Add 5,000 runs and 100 versions to the model in the current directory's store."""
    client = mlflow.MlflowClient()
    version = client.get_model_version("t", "1")
    add_runs(client, "t")
    for _ in range(100):
        client.create_model_version("t", version.source, version.run_id, version.tags)


def time_commands(store_type):
    """Return the seconds of a first training and of each of `COMMANDS`, on `store_type`."""
    with contextlib.ExitStack() as stack:
        directory = stack.enter_context(create_temporary_directory())
        stack.enter_context(contextlib.chdir(directory))
        write_inputs(directory, 1_000, NARROW_COLUMNS)
        variables = {}
        if store_type == SERVER_STORE:
            server = stack.enter_context(
                run_local_server(f"sqlite:///{directory}/server.db", EPHEMERAL_PORT)
            )
            variables["MLFLOW_TRACKING_URI"] = server.address
        timings = [measure_command(FIRST_TRAIN_COMMAND, directory, **variables).seconds]
        if store_type == LARGE_STORE:
            populate_store()
        for command in COMMANDS.values():
            timings.append(measure_command(command, directory, **variables).seconds)
        return timings


def compare_stores():
    """Print the time of every command on an empty store, a large store and a server."""
    timings = {store: time_commands(store) for store in ("embedded", LARGE_STORE, SERVER_STORE)}
    print_header("Seconds, small table", *timings)
    for cells in zip(["first train", *COMMANDS], *timings.values(), strict=True):
        print_row(*cells)


def measure_python_api():
    """Print the latency and throughput of scoring in a running process."""
    with create_temporary_directory() as directory, contextlib.chdir(directory):
        write_synthetic_table(directory / "t.csv", 1_000_000, **NARROW_COLUMNS)
        rows = pd.read_csv("t.csv")
        print_header("In Python", "seconds")
        train_model = partial(ann_exp.train, rows[:1000], target="y", name="t", quiet=True)
        print_row("train, 1,000 rows", time_call(train_model))
        rows = rows.drop(columns="y")
        print_row("predict, 1M rows", time_call(lambda: ann_exp.predict("t", rows, quiet=True)))
        print_row(
            "explain, 10,000 rows", time_call(lambda: ann_exp.load("t").explain(rows[:10_000]))
        )
        models = {
            "load().predict": ann_exp.load("t"),
            "pyfunc": mlflow.pyfunc.load_model("models:/t@champion"),
        }
        for name, model in models.items():
            print_row(f"{name}, 1 row", time_call(partial(model.predict, rows[:1]), 100))
            print_row(f"{name}, 1M rows", time_call(partial(model.predict, rows)))
        measure_serving(rows)


def measure_serving(rows):
    """Print the latency of `mlflow models serve` for CSV requests that hold some of `rows`."""
    command = [*MLFLOW, "models", "serve", "-m", "models:/t@champion", "--env-manager", "local"]
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    server = psutil.Popen(
        [*command, "-h", "127.0.0.1", "-p", str(SERVING_PORT)],
        env=build_environment(PATH=search_path),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )

    def post_rows(row_count):
        url = f"http://127.0.0.1:{SERVING_PORT}/invocations"
        body = rows[:row_count].to_csv(index=False)
        response = requests.post(url, body, headers={"Content-Type": "text/csv"}, timeout=60)
        response.raise_for_status()

    try:
        for _ in range(300):  # Wait up to a minute for the server to start.
            with contextlib.suppress(requests.ConnectionError):
                post_rows(1)
                break
            time.sleep(0.2)
        print_row("mlflow models serve, 1 row", time_call(lambda: post_rows(1), 100))
        print_row("mlflow models serve, 10,000 rows", time_call(lambda: post_rows(10_000), 3))
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()


if __name__ == "__main__":
    run_sections(shapes=compare_table_shapes, stores=compare_stores, in_python=measure_python_api)

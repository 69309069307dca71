"""Compare test error and wall time with other tools, whose errors are stored unless --peers."""

import argparse
import json
import subprocess
import sysconfig
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import train_test_split

from benchmarks.common import (
    ANN_EXP,
    build_script_command,
    create_temporary_directory,
    get_data_path,
    measure_command,
    print_header,
    print_row,
)

BENCHMARK_DIRECTORY = Path(__file__).parent
PEER_ENVIRONMENT = BENCHMARK_DIRECTORY / ".peers"
PEER_NAMES = ("linear", "catboost", "realmlp", "skrub", "autogluon", "autogluon_best")


@dataclass(frozen=True)
class TableSpec:
    """The prediction problem on one public table, and its number of train/test splits."""

    target: str
    task: str
    _: KW_ONLY
    split_count: int = 1
    drop: tuple[str, ...] = ()  # Identifiers, and columns that leak the target.
    time_column: str | None = None  # If it is set, the test rows are the latest.


PLAIN_TABLES = {
    "diabetes": TableSpec("Outcome", "binary", split_count=10),
    "heart_failure": TableSpec("DEATH_EVENT", "binary", split_count=10, drop=("time",)),
    "churn": TableSpec(
        "Exited", "binary", split_count=3, drop=("RowNumber", "CustomerId", "Surname")
    ),
    "telco_churn": TableSpec("Churn", "binary", drop=("customerID",)),
    "titanic": TableSpec("Survived", "binary", drop=("PassengerId", "Name", "Ticket", "Cabin")),
    "bank_marketing": TableSpec("y", "binary", drop=("duration",)),
    "wine_quality_white": TableSpec("quality", "regression"),
    "insurance": TableSpec("charges", "regression"),
    "california_housing": TableSpec("median_house_value", "regression"),
    "bike_sharing_hour": TableSpec(
        "cnt", "regression", drop=("instant", "dteday", "casual", "registered")
    ),
}
# These have text, high-cardinality categories, trends or many rows.
HARD_TABLES = {
    "sms_spam": TableSpec("label", "binary"),
    "fine_foods": TableSpec("score", "binary"),
    "employee_salaries": TableSpec("current_annual_salary", "regression"),
    "course_ratings": TableSpec("rating", "regression"),
    "txhousing": TableSpec(
        "median", "regression", drop=("sales", "volume", "inventory"), time_column="date"
    ),
    "bike_sharing_by_day": TableSpec(
        "cnt", "regression", drop=("instant", "casual", "registered"), time_column="dteday"
    ),
    "diamonds": TableSpec("price", "regression"),
    "flights": TableSpec(
        "arr_delay", "regression", drop=("dep_time", "dep_delay", "arr_time", "air_time")
    ),
}
# Of these, only iris influenced a default: the linear baseline's range of penalties.
SKLEARN_TABLES = {
    "digits": TableSpec("target", "multiclass"),
    "wine": TableSpec("target", "multiclass", split_count=3),
    "iris": TableSpec("target", "multiclass", split_count=3),
    "breast_cancer": TableSpec("target", "binary", split_count=3),
    "diabetes_progression": TableSpec("target", "regression", split_count=3),
}
ALL_TABLES = PLAIN_TABLES | HARD_TABLES | SKLEARN_TABLES


def load_table(name):
    """Return the labelled rows of the table `name`, without its dropped columns."""
    if name in SKLEARN_TABLES:
        load_dataset = getattr(datasets, f"load_{name.removesuffix('_progression')}")
        return load_dataset(as_frame=True).frame
    spec = ALL_TABLES[name]
    path = get_data_path(name.replace("by_day", "hour"))
    options = {"sep": None, "engine": "python", "na_values": [" "]} if name in PLAIN_TABLES else {}
    frame = pd.read_csv(path if path.exists() else f"{path}.gz", **options)
    return frame.drop(columns=list(spec.drop)).dropna(subset=[spec.target])


def install_peers():
    """Create the peers' virtual environment if it is missing, and return its interpreter."""
    python = Path(sysconfig.get_path("scripts", "venv", {"base": PEER_ENVIRONMENT})) / "python"
    marker = PEER_ENVIRONMENT / "installed"
    if not marker.exists():
        # AutoGluon has no build for a later Python.
        subprocess.run(
            ["uv", "venv", "--clear", "--python", ">=3.11,<3.14", PEER_ENVIRONMENT], check=True
        )
        install = ["uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", python]
        requirements = BENCHMARK_DIRECTORY / "peers-requirements.txt"
        subprocess.run([*install, "--requirements", requirements], check=True)
        marker.touch()
    return python


def split_rows(frame, spec, seed):
    """Return the training and test rows of `frame`, by time or by a stratified random split."""
    if spec.time_column:
        frame = frame.sort_values(spec.time_column, kind="stable")
        return train_test_split(frame, test_size=0.2, shuffle=False)
    strata = None if spec.task == "regression" else frame[spec.target]
    return train_test_split(frame, test_size=0.2, random_state=seed, stratify=strata)


def evaluate_tool(tool, frame, spec, seed, *, effort="normal", time_limit=None):
    """Return the test error and the wall seconds of `tool` on the split `seed` of `frame`.

    `effort` applies to ann-exp, which starts with a new store, and `time_limit` to AutoGluon.
    """
    with create_temporary_directory() as directory:
        train_rows, test_rows = split_rows(frame, spec, seed)
        train_rows.to_csv(directory / "train.csv", index=False)
        test_rows.to_csv(directory / "test.csv", index=False)
        if tool != "ann-exp":
            time_limit = time_limit or (120 if spec in HARD_TABLES.values() else 60)
            _, *arguments = build_script_command("peer", tool, spec.target, spec.task, time_limit)
            measurement = measure_command([install_peers(), *arguments], directory)
            return float(measurement.stdout.split()[-1]), measurement.seconds
        options = ["--test-data", "test.csv", "--target", spec.target, "--task", spec.task]
        options += ["--effort", effort]
        if spec.time_column:
            options += ["--time", spec.time_column]
        measurement = measure_command(
            [*ANN_EXP, "train", "train.csv", *options, "--json"], directory
        )
        metrics = json.loads(measurement.stdout)["test"]
        return metrics.get("rmse") or metrics["log_loss"], measurement.seconds


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="+", choices=PEER_NAMES, default=[], help="run these too")
    parser.add_argument("--tables", nargs="+", choices=list(ALL_TABLES), default=list(PLAIN_TABLES))
    parser.add_argument("--hard", action="store_const", dest="tables", const=list(HARD_TABLES))
    parser.add_argument("--unseen", action="store_const", dest="tables", const=list(SKLEARN_TABLES))
    parser.add_argument("--effort", choices=["low", "normal", "high"], default="normal")
    parser.add_argument("--max-splits", type=int, default=10)
    return parser.parse_args()


def print_error_ratios(errors):
    """Print ann-exp's error relative to each peer's. `errors` is keyed by table, then by tool."""
    log_errors = np.log(pd.DataFrame(errors).dropna())
    print_header("Peer", "ann-exp's error over theirs, geometric mean")
    for peer, peer_log_errors in log_errors.drop("ann-exp").iterrows():
        print_row(peer, float(np.exp((log_errors.loc["ann-exp"] - peer_log_errors).mean())))


def main():
    options = parse_arguments()
    stored_errors = pd.read_csv(BENCHMARK_DIRECTORY / "peer-errors.csv", index_col="table")
    tools = [*options.peers, "ann-exp"]
    errors = {}
    total_seconds = np.zeros(len(tools))
    print_header("Table (splits)", *tools, "seconds of the first split")
    for name in options.tables:
        spec = ALL_TABLES[name]
        frame = load_table(name)
        seeds = range(min(spec.split_count, options.max_splits))
        # The stored errors are means over all splits, so they do not compare with fewer.
        errors[name] = stored_errors.loc[name].to_dict() if len(seeds) == spec.split_count else {}
        first_split_seconds = []
        for tool in tools:
            results = [
                evaluate_tool(tool, frame, spec, seed, effort=options.effort) for seed in seeds
            ]
            split_errors, split_seconds = zip(*results, strict=True)
            errors[name][tool] = np.mean(split_errors)
            first_split_seconds.append(split_seconds[0])
        total_seconds += first_split_seconds
        timings = " / ".join(f"{seconds:.1f}" for seconds in first_split_seconds)
        print_row(f"{name} ({len(seeds)})", *(errors[name][tool] for tool in tools), timings)
    print_row("Seconds, one split of each table", *total_seconds, "")
    print_error_ratios(errors)


if __name__ == "__main__":
    main()

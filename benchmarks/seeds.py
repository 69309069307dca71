"""Measure the tutorials' accuracy, and how often a first version passes the gate, over seeds."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import yaml

from benchmarks.common import (
    ANN_EXP,
    ROOT,
    create_temporary_directory,
    get_data_path,
    measure_command,
    print_header,
    print_row,
    run_sections,
)

TUTORIALS = ("churn", "diabetes_sgd", "diabetes_adam", "heart_failure")
DATA_KEYS = ("target", "id", "drop", "split")


def train_first_version(dataset, seed, *options):
    """Train on `dataset` in a new store, and return the JSON result."""
    command = [*ANN_EXP, "train", dataset, *options, "--seed", seed, "--json"]
    with create_temporary_directory() as directory:
        return json.loads(measure_command(command, directory).stdout)


def train_on_shuffled_labels(seed):
    """Train on diabetes with permuted labels, on which no model should pass the gate."""
    frame = pd.read_csv(get_data_path("diabetes"))
    frame["Outcome"] = np.random.default_rng(seed).permutation(frame["Outcome"])
    with create_temporary_directory() as directory:
        path = directory / "shuffled.csv"
        frame.to_csv(path, index=False)
        return train_first_version("diabetes", seed, "--data", path)


def print_summary(name, results):
    """Print the mean and range of the test accuracy in `results`, and their promotion count."""
    accuracies = [100 * result["test"]["accuracy"] for result in results]
    accuracy = f"{np.mean(accuracies):.1f}% ({min(accuracies):.1f} to {max(accuracies):.1f})"
    promoted_count = sum(result["promoted"] for result in results)
    print_row(name, accuracy, f"{promoted_count} of {len(results)}")


def measure_default_search():
    """Print the accuracy of the default search on each tutorial's columns and holdout."""
    print_header("Rows of", "test accuracy of the default search")
    with create_temporary_directory() as directory:
        for name in TUTORIALS:
            tutorial = yaml.safe_load((ROOT / f"experiments/tutorials/{name}.yaml").read_text())
            settings = {key: tutorial[key] for key in DATA_KEYS if key in tutorial}
            settings["split"]["folds"] = 5
            experiment_path = directory / "searched.yaml"
            experiment_path.write_text(yaml.safe_dump(settings))
            data_path = get_data_path("diabetes" if name.startswith("diabetes") else name)
            result = train_first_version(experiment_path, 0, "--data", data_path)
            print_row(name, f"{result['test']['accuracy']:.1%}")


def measure_seed_variation():
    """Print the accuracy and the promotion count of each built-in experiment over several seeds."""
    print_header("Experiment", "test accuracy: mean (range)", "passed the gate")
    seed_counts = {f"tutorials/{name}": 5 for name in TUTORIALS}
    seed_counts |= dict.fromkeys(("diabetes", "heart_failure", "churn"), 10)
    with ThreadPoolExecutor(2) as pool:
        for name, seed_count in seed_counts.items():
            results = pool.map(partial(train_first_version, name), range(seed_count))
            print_summary(name, list(results))
        results = pool.map(train_on_shuffled_labels, range(20))
        print_summary("diabetes, labels shuffled", list(results))


if __name__ == "__main__":
    run_sections(over_seeds=measure_seed_variation, searched=measure_default_search)

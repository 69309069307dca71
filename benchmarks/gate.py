"""Retrain period after period, and measure the next period's error under the gate's choices.

Each stream is trained through `ann_exp.train` with a split by time. The same versions give the
errors of always promoting, of never promoting, and of the best sequence of choices in hindsight.
Nobody approves a held version. Arguments select streams by name; `--verbose` prints each verdict.
"""

import contextlib
import os
import sys
from dataclasses import dataclass, field
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import log_loss, root_mean_squared_error

import ann_exp
from ann_exp.execution.local import open_local_workers
from benchmarks.common import create_temporary_directory, get_data_path, print_header, print_row

HISTORY_MONTH_COUNT = 12
RETRAINING_COUNT = 6
CHANGE_MONTH = HISTORY_MONTH_COUNT + 1
ROWS_PER_DAY = 8
SCENARIOS = ("stable", "slow drift", "abrupt shift", "new segment", "corrupted export")
SEEDS = {0: "regression", 1: "binary"}
# A small search, because the benchmark trains about a hundred versions and backtests most.
SEARCH_OPTIONS = {"trials": 2, "logged_models": 1, "space": {"optimizer": "adamw", "layers": 2}}


@dataclass
class Stream:
    name: str
    table: pd.DataFrame
    periods: np.ndarray  # Each row's period. The first version trains on the periods up to 0.
    options: dict
    corrupted_exports: dict = field(default_factory=dict)  # by period

    def get_export(self, period):
        return self.corrupted_exports.get(period, self.table[self.periods <= period])


def generate_stream(scenario, seed):
    random = np.random.default_rng([seed, SCENARIOS.index(scenario)])
    month_count = HISTORY_MONTH_COUNT + RETRAINING_COUNT + 1
    days = np.repeat(np.arange(30 * month_count), ROWS_PER_DAY)
    months = days // 30
    has_changed = months >= CHANGE_MONTH
    price, visits, discount = random.normal(size=(3, len(days)))
    store_counts = np.where(has_changed & (scenario == "new segment"), 8, 6)
    stores = random.integers(store_counts)
    store_effects = np.append(random.normal(size=6), random.choice([-2.0, 2.0], 2))
    signal = store_effects[stores] + price * visits / 2 + np.sin(2 * discount) + visits - price
    if scenario == "slow drift":
        signal += months / HISTORY_MONTH_COUNT * (discount + price)
    elif scenario == "abrupt shift":
        signal += has_changed * (1.5 + price + discount)
    if SEEDS[seed] == "binary":
        target = (random.random(len(days)) < expit(1.5 * signal)).astype(int)
    else:
        target = (100 + 10 * (signal + random.normal(size=len(days)))).round(2)
    table = pd.DataFrame(
        {
            "date": pd.Timestamp("2022-01-01") + pd.to_timedelta(days, "D"),
            "store": [f"store {number}" for number in stores],
            "price": (20 + 3 * price).round(2),
            "visits": (500 + 80 * visits).round(),
            "discount": (10 + 2 * discount).round(1),
            "y": target,
        }
    )
    periods = months - HISTORY_MONTH_COUNT + 1
    stream = Stream(scenario, table, periods, {"target": "y", "time": "date"})
    if scenario == "corrupted export":
        for index, period in enumerate((2, 5)):
            is_latest = periods[periods <= period] == period
            export = table[periods <= period].copy()
            corrupt_export(export, is_latest, kind=seed + 2 * index, random=random)
            stream.corrupted_exports[period] = export
    return stream


def corrupt_export(export, is_latest, *, kind, random):
    if kind == 0:
        export["price"] *= 100
    elif kind == 1:
        export.loc[is_latest, "y"] = random.permutation(export.y[is_latest])
    elif kind == 2:
        export.loc[is_latest, "y"] = 0
    else:
        export.loc[is_latest, "visits"] = np.nan


def load_real_stream(name, *, target, time, steps_per_period, drop=(), query=None):
    path = get_data_path(name)
    table = pd.read_csv(path if path.exists() else f"{path}.gz").dropna(subset=target)
    table = table.drop(columns=list(drop))
    if query:
        table = table.query(query)
    steps_from_end = table[time].rank(method="dense", ascending=False).to_numpy() - 1
    periods = RETRAINING_COUNT + 1 - steps_from_end // steps_per_period
    return Stream(name, table, periods, {"target": target, "time": time})


def iterate_streams():
    for scenario in SCENARIOS:
        yield scenario, lambda s=scenario: [generate_stream(s, seed) for seed in SEEDS]
    real_tables = {
        "txhousing": {"target": "median", "time": "date", "steps_per_period": 1},
        "australia_tourism": {
            "target": "Trips",
            "time": "date_time",
            "steps_per_period": 1,
            "query": "State == 'Victoria'",
        },
        "bike_sharing_hour": {
            "target": "cnt",
            "time": "dteday",
            "steps_per_period": 30,
            "drop": ("casual", "registered", "instant"),
        },
    }
    for name, options in real_tables.items():
        yield name, lambda n=name, o=options: [load_real_stream(n, **o)]


def compute_error(model, rows, target):
    predictions = model.predict(rows.drop(columns=target))
    if "probability_1" in predictions:
        return log_loss(rows[target], predictions.probability_1, labels=[0, 1])
    return root_mean_squared_error(rows[target], predictions.prediction)


def run_stream(stream, verbose):
    """Return errors[version, period] on the following period, and each period's champion."""
    errors = np.full((RETRAINING_COUNT + 1,) * 2, np.inf)
    champions = []
    results = []
    with create_temporary_directory() as directory, contextlib.chdir(directory):
        for period in range(RETRAINING_COUNT + 1):
            result = ann_exp.train(
                stream.get_export(period),
                name="stream",
                quiet=True,
                **SEARCH_OPTIONS,
                **stream.options,
            )
            if result.champion is None:  # Every policy starts from the first version.
                ann_exp.promote("stream", result.version)
            results.append(result)
            champions.append((result.champion or result.version) - 1)
            model = ann_exp.load(f"stream/{result.version}")
            for later in range(period, RETRAINING_COUNT + 1):
                rows = stream.table[stream.periods == later + 1]
                errors[period, later] = compute_error(model, rows, stream.options["target"])
    for period, result in enumerate(results if verbose else ()):
        incumbent_error = errors[champions[max(period - 1, 0)], period]
        outcome = "promoted" if result.promoted else "held" if result.held else "refused"
        print(f"  {incumbent_error:.4g} -> {errors[period, period]:.4g} {outcome}: {result.reason}")
    return errors, champions


def compute_policy_errors(errors, champions):
    """Return the mean error of each policy over the periods that follow a retraining."""
    periods = np.arange(1, RETRAINING_COUNT + 1)
    best_totals = np.array([0.0])  # by the version that is the champion
    for period in periods:
        best_totals = np.append(best_totals, best_totals.min()) + errors[: period + 1, period]
    return {
        "gate": errors[champions[1:], periods].mean(),
        "always": errors[periods, periods].mean(),
        "never": errors[0, periods].mean(),
        "hindsight": best_totals.min() / len(periods),
    }


def main():
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    selected = [argument for argument in sys.argv[1:] if argument != "--verbose"]
    print_header(
        "Stream", "Runs", "Promoted", "Gate", "Always promote", "Never promote", "Worst run"
    )
    all_ratios = []
    # All trainings share one worker process, so that TensorFlow loads once.
    with (
        open_local_workers(None) as workers,
        mock.patch(
            "ann_exp.workflows.train.training_job.start_workers",
            lambda *_: contextlib.nullcontext(workers),
        ),
    ):
        for name, load_streams in iterate_streams():
            if selected and name not in selected:
                continue
            ratios = []
            promotion_count = 0
            for stream in load_streams():
                errors, champions = run_stream(stream, "--verbose" in sys.argv)
                policy_errors = pd.Series(compute_policy_errors(errors, champions))
                ratios.append(policy_errors / policy_errors.hindsight)
                promotion_count += len(set(champions)) - 1
            print_stream_row(name, ratios, f"{promotion_count} of {RETRAINING_COUNT * len(ratios)}")
            all_ratios += ratios
    print_stream_row("All", all_ratios, "")


def print_stream_row(name, ratios, promotions):
    table = pd.DataFrame(ratios)
    means = [f"{table[policy].mean():.3f}" for policy in ("gate", "always", "never")]
    print_row(name, len(table), promotions, *means, f"{table.gate.max():.3f}")


if __name__ == "__main__":
    main()

"""Measure the error of DeepSHAP values, and the coverage of conformal intervals.

SHAP values are compared with exact Shapley values and with shap's permutation explainer. shap is
not a dependency, so run this as: uv run --with shap python -m benchmarks.explanations
"""

import contextlib
import time
from functools import partial

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import ann_exp
from ann_exp.runtime.parsing.table import make_table_from_frame
from benchmarks.accuracy import ALL_TABLES, load_table
from benchmarks.common import create_temporary_directory, print_header, print_row, time_call
from benchmarks.shapley import compute_exact_shapley

SHAP_TABLES = ("diabetes", "churn", "insurance", "california_housing", "iris", "heteroscedastic")
INTERVAL_TABLES = (
    "heteroscedastic",
    "homoscedastic",
    "zero_inflated",
    "insurance",
    "wine_quality_white",
    "california_housing",
    "bike_sharing_hour",
    "diamonds",
    "trend",
    "bike_sharing_by_day",
    "txhousing",
)
SHAP_BACKGROUND_SIZES = (5, 10, 25, 50, 100)


def make_synthetic_table(name, row_count):
    """Return a regression table whose target `y` has the noise or trend that `name` selects."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(size=(row_count, 5)).round(4), columns=list("abcde"))
    signal = 10 * frame.a + 6 * frame.b * frame.c
    noise = rng.normal(size=row_count)
    targets = {
        "homoscedastic": signal + noise,
        "heteroscedastic": signal + noise * (0.1 + 2 * frame.d**2),
        "zero_inflated": rng.poisson(np.exp(3 * frame.a - 3)) * rng.gamma(4, 250, row_count),
        "trend": signal + noise + frame.index / 1000,
    }
    return frame.assign(y=targets[name])


def train_default_model(name):
    """Return the default model for the table `name`, its training rows and its test rows."""
    if name == "trend":
        frame = make_synthetic_table(name, 7_000).assign(day=np.arange(7_000) // 10)
        train_rows, test_rows = train_test_split(frame, train_size=5_000, shuffle=False)
        options = {"target": "y", "time": "day", "refit": False}
    elif name not in ALL_TABLES:
        frame = make_synthetic_table(name, 25_000)
        train_rows, test_rows = train_test_split(frame, train_size=5_000, shuffle=False)
        options = {"target": "y"}
    else:
        spec = ALL_TABLES[name]
        frame = load_table(name)
        if spec.time_column:
            frame = frame.sort_values(spec.time_column)
        train_rows, test_rows = train_test_split(
            frame, test_size=0.2, random_state=0, shuffle=not spec.time_column
        )
        options = {
            "target": spec.target,
            "task": spec.task,
            "time": spec.time_column,
            "refit": False,
        }
    ann_exp.train(train_rows, test_data=test_rows, name=name, quiet=True, **options)
    return ann_exp.load(f"{name}/1"), train_rows, test_rows


def measure_shap_values(model, train_rows, test_rows):
    """Return DeepSHAP's relative time and error, and then shap's error and relative time."""
    import shap

    timed_rows = test_rows.sample(5_000, replace=True, random_state=0)
    predict_seconds = min(time_call(partial(model.predict, timed_rows)) for _ in range(4))
    explain_seconds = min(time_call(partial(model.explain, timed_rows)) for _ in range(4))
    model_output = model.score_table(make_table_from_frame(test_rows[:12]))
    features = model_output.features
    background = model.parse_features(make_table_from_frame(train_rows[:300]))
    exact = compute_exact_shapley(model, features, background)

    def compute_error(values):
        return float(np.sqrt(np.mean((values - exact) ** 2)) / exact.std())

    deep_shap_error = compute_error(model.compute_attributions(model_output)[:, :-1])
    class_indices = model_output.outputs.argmax(axis=1)
    max_evals = 2 * features.shape[1] + 1
    # shap gets the smallest background that makes it as accurate, or else the largest.
    for size in SHAP_BACKGROUND_SIZES:
        explainer = shap.PermutationExplainer(model.predict_outputs, background[:size], seed=0)
        explainer(features[:1], max_evals=max_evals)  # The first call compiles.
        start_time = time.perf_counter()
        explanation = explainer(features, max_evals=max_evals, silent=True)
        shap_seconds = time.perf_counter() - start_time
        class_values = explanation.values.reshape(*exact.shape, -1)
        shap_error = compute_error(class_values[np.arange(len(exact)), :, class_indices])
        if shap_error <= deep_shap_error:
            break
    shap_time_ratio = (shap_seconds / len(exact)) / (explain_seconds / len(timed_rows))
    return explain_seconds / predict_seconds, deep_shap_error, shap_error, shap_time_ratio


def measure_intervals(model, test_rows):
    """Return the row count, three coverages and the relative width of 90% intervals.

    The coverages are overall, and in the worst quintile by width and by prediction. The width is
    relative to that of a constant band with the same coverage.
    """
    predictions = model.predict(test_rows, interval=0.9)
    target = test_rows[model.schema.target.name]
    is_covered = target.between(predictions.lower, predictions.upper)
    widths = predictions.upper - predictions.lower
    coverages = [is_covered.mean()]
    for values in (widths, predictions.prediction):
        quintiles = pd.qcut(values.rank(method="first"), 5)
        coverages.append(is_covered.groupby(quintiles).mean().min())
    band_width = 2 * (target - predictions.prediction).abs().quantile(is_covered.mean())
    percentages = [f"{coverage:.1%}" for coverage in coverages]
    return f"{len(test_rows):,}", *percentages, widths.mean() / band_width


def main():
    names = dict.fromkeys([*SHAP_TABLES, *INTERVAL_TABLES])
    with create_temporary_directory() as directory, contextlib.chdir(directory):
        trainings = {name: train_default_model(name) for name in names}
    print_header(
        "Table", "new rows", "covered", "worst fifth by width", "by prediction", "relative width"
    )
    for name in INTERVAL_TABLES:
        model, _, test_rows = trainings[name]
        print_row(name, *measure_intervals(model, test_rows))
    print_header("Table", "time over scoring", "error", "shap's error", "shap's time over ours")
    for name in SHAP_TABLES:
        print_row(name, *measure_shap_values(*trainings[name]))


if __name__ == "__main__":
    main()

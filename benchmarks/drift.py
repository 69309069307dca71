"""Measure the false alarm rate and the detection rate of drift detection, on seeded synthetic data.

The stationary part draws every batch from the training distribution. The panel part has a trend and
a season, and is split by time. Each batch is tested once as drawn, and once with each fault.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from ann_exp.datatypes.folds import EncodedRows
from ann_exp.features.trend_fitting import find_time_like_features
from ann_exp.monitoring.drift import detect_drift
from ann_exp.monitoring.drift_counts import count_drift_histograms
from ann_exp.monitoring.reference_fitting import build_drift_reference
from ann_exp.monitoring.time_variation import add_time_variation
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.schema import Schema, Target
from benchmarks.common import print_header, print_row

BATCHES_PER_TRAINING_SET = 10  # Redrawing the training set includes its sampling error.
MIN_LARGE_BATCH_SIZE = 10_000  # Large batches get the faults once for each training set.

# Indices into the ten distributions of `draw_features`.
DISTRIBUTION_COUNT = 10
LEVEL_COUNTS = {3: 6, 7: 300}
NUMERIC_INDICES = [0, 1, 2, 4, 5, 6, 8]
SWAPPED_INDICES = [0, 1, 2, 5, 6]
NARROW_INDICES = (0, 8)  # These also get the small unit factors of pounds and inches.

FAULTS = ("unit", "swap", "missing", "unseen")
CALENDAR_NAMES = ("year", "month", "week", "quarter", "day", "weekday", "period", "season", "yr")
PANEL_COLUMNS = (
    "step",
    "year",
    "month",
    "temperature",
    "visitors",
    "price",
    "promo",
    "store_age",
    "store",
)
PANEL_FAULTS = (
    "unit",
    "unit of a seasonal column",
    "far time",
    "missing",
    "unseen",
    "Fahrenheit",
    "negated season",
    "trend reset to 0",
)


def draw_features(rng, row_count, column_count):
    """Return a matrix whose columns cycle through ten distributions.

    The category code that equals the level count stands for an unseen level.
    """
    samplers = [
        lambda: rng.normal(50, 10, row_count),
        lambda: rng.lognormal(8, 1, row_count),
        lambda: rng.poisson(3, row_count),
        lambda: rng.integers(LEVEL_COUNTS[3], size=row_count),
        lambda: rng.exponential(200, row_count) * (rng.random(row_count) < 0.3),
        lambda: np.where(rng.random(row_count) < 0.1, np.nan, rng.uniform(0, 1, row_count)),
        lambda: rng.standard_t(2, row_count),
        lambda: np.minimum(rng.zipf(1.4, row_count) - 1, LEVEL_COUNTS[7]),
        lambda: rng.integers(18, 80, row_count),
        lambda: rng.random(row_count) < 0.2,
    ]
    columns = [samplers[index % DISTRIBUTION_COUNT]() for index in range(column_count)]
    return np.array(columns, float).T


def corrupt_features(rng, features, fault):
    """Return a copy of `features` with `fault`, and the indices of the corrupted columns."""
    features = features.copy()
    index = rng.choice(list(LEVEL_COUNTS) if fault == "unseen" else NUMERIC_INDICES)
    if fault == "swap":
        indices = rng.choice(SWAPPED_INDICES, 2, replace=False)
        features[:, indices] = features[:, indices[::-1]]
        return features, indices
    if fault == "unit":
        factors = [0.001, 0.01, 100, 1000]
        if index in NARROW_INDICES:
            factors += [2.2, 1 / 2.54]
        features[:, index] *= rng.choice(factors)
    elif fault == "missing":
        features[:, index] = np.nan
    else:
        features[: len(features) * 4 // 5, index] = LEVEL_COUNTS[index]
    return features, [index]


def make_column(name, level_count):
    """Return a category with `level_count` levels, or a number if that is 0."""
    kind = "category" if level_count else "number"
    return Column(name, kind, levels=tuple(map(str, range(level_count))))


def find_drifted_names(schema, drift_reference, features, outputs):
    counts = count_drift_histograms(schema, drift_reference.edges, features, outputs)
    return set(detect_drift(schema, drift_reference, counts).moved)


def measure_stationary_rates(
    *, training_size, batch_size, column_count, batch_count, first_names=(), seed=0
):
    """Return the false alarm rate, then the detection rate of each of `FAULTS`.

    The first columns are named `first_names`. The first column also serves as the model's output.
    """
    rng = np.random.default_rng(seed)
    names = [*first_names, *(f"x{index}" for index in range(len(first_names), column_count))]
    columns = tuple(
        make_column(name, LEVEL_COUNTS.get(index % DISTRIBUTION_COUNT, 0))
        for index, name in enumerate(names)
    )
    schema = Schema(columns, Target("y", "regression"))
    alarms = np.full((batch_count, 1 + len(FAULTS)), np.nan)
    for batch_index in range(batch_count):
        has_new_training_set = batch_index % BATCHES_PER_TRAINING_SET == 0
        if has_new_training_set:
            features = draw_features(rng, training_size, column_count)
            rows = EncodedRows(
                features=features,
                target=features[:, 0],
                weight=np.ones(training_size),
                group=np.arange(training_size),
            )
            drift_reference = build_drift_reference(schema, rows, features[:, :1])
        healthy = draw_features(rng, batch_size, column_count)
        drifted_names = find_drifted_names(schema, drift_reference, healthy, healthy[:, :1])
        alarms[batch_index, 0] = bool(drifted_names)
        if batch_size >= MIN_LARGE_BATCH_SIZE and not has_new_training_set:
            continue
        for fault_index, fault in enumerate(FAULTS, start=1):
            corrupted, indices = corrupt_features(rng, healthy, fault)
            drifted_names = find_drifted_names(schema, drift_reference, corrupted, corrupted[:, :1])
            alarms[batch_index, fault_index] = all(names[i] in drifted_names for i in indices)
    return np.nanmean(alarms, axis=0)


def draw_panel(rng, steps, store_count):
    """Return `PANEL_COLUMNS` and a forecast, for each store in each of the months `steps`."""
    step = np.repeat(steps, store_count)
    row_count = len(step)
    season = np.sin(2 * np.pi * step / 12)
    temperature = 12 + 9 * season + np.repeat(rng.normal(0, 2, len(steps)), store_count)
    visitors = rng.lognormal(5 + 0.01 * step + 0.3 * season, 0.3)
    price = rng.normal(20, 3, row_count)
    promo = rng.random(row_count) < 0.3
    store = np.tile(np.arange(store_count), len(steps))
    store_age = 100 + 30 * step + 200 * (store % 5)
    year = 2015 + step // 12
    month = 1 + step % 12
    columns = [step, year, month, temperature, visitors, price, promo, store_age, store]
    forecast = 100 + 2 * step + 20 * season + 0.1 * visitors - price + 10 * promo
    return np.array(columns, float).T, forecast[:, None]


def corrupt_panel(rng, features, fault, store_count):
    """Return a copy of `features` with `fault`, and the name of the corrupted column."""
    columns = dict(zip(PANEL_COLUMNS, features.T, strict=True))
    match fault:
        case "unit":
            name = "price"
            values = columns[name] * rng.choice([0.01, 100, 2.2, 1 / 2.54])
        case "unit of a seasonal column":
            name = "visitors"
            values = columns[name] * rng.choice([0.001, 0.01, 100, 1000])
        case "far time":
            name, offset = [("year", -2000), ("year", 30), ("step", 1000)][rng.integers(3)]
            values = columns[name] + offset
        case "missing":
            name = str(rng.choice(PANEL_COLUMNS[:-1]))
            values = np.nan
        case "unseen":
            name = "store"
            values = store_count
        case "Fahrenheit":
            name = "temperature"
            values = columns[name] * 1.8 + 32
        case "negated season":
            name = "temperature"
            values = -columns[name] - 10
        case "trend reset to 0":
            name = "store_age"
            values = 0
    corrupted = features.copy()
    corrupted[:, PANEL_COLUMNS.index(name)] = values
    return corrupted, name


def build_panel_reference(schema, features, outputs):
    """Return the drift reference of a model that is split by the first column of `features`."""
    steps = features[:, 0].astype(int)
    rows = EncodedRows(
        features=features, target=outputs[:, 0], weight=np.ones(len(features)), group=steps
    )
    time_names = np.array(PANEL_COLUMNS)[find_time_like_features(features, 0)].tolist()
    drift_reference = replace(
        build_drift_reference(schema, rows, outputs), nonstationary_columns=tuple(time_names)
    )
    return add_time_variation(drift_reference, schema, features, times=steps)


def measure_panel_rates(*, month_count, store_count, batch_month_count, batch_count, seed=0):
    """Return the false alarm rate, then the detection rate of each of `PANEL_FAULTS`.

    Each batch starts within a year of the end of the `month_count` training months.
    """
    rng = np.random.default_rng(seed)
    columns = [make_column(name, store_count if name == "store" else 0) for name in PANEL_COLUMNS]
    schema = Schema(tuple(columns), Target("y", "regression"))
    alarms = []
    for batch_index in range(batch_count):
        if batch_index % BATCHES_PER_TRAINING_SET == 0:
            features, outputs = draw_panel(rng, np.arange(month_count), store_count)
            drift_reference = build_panel_reference(schema, features, outputs)
        steps = month_count + rng.integers(12) + np.arange(batch_month_count)
        healthy, outputs = draw_panel(rng, steps, store_count)
        batch_alarms = [bool(find_drifted_names(schema, drift_reference, healthy, outputs))]
        for fault in PANEL_FAULTS:
            corrupted, name = corrupt_panel(rng, healthy, fault, store_count)
            drifted_names = find_drifted_names(schema, drift_reference, corrupted, outputs)
            batch_alarms.append(name in drifted_names)
        alarms.append(batch_alarms)
    return np.mean(alarms, axis=0)


def format_rates(rates):
    return [f"{rate:.1%}" for rate in rates]


def print_stationary_rates():
    print_header("Training rows", "columns", "batch", "false alarms", *FAULTS)
    cases = product((500, 10_000), (10, 200), (50, 1_000, 100_000))
    for training_size, column_count, batch_size in cases:
        rates = measure_stationary_rates(
            training_size=training_size,
            batch_size=batch_size,
            column_count=column_count,
            batch_count=100 if batch_size >= MIN_LARGE_BATCH_SIZE else 300,
        )
        print_row(f"{training_size:,}", column_count, f"{batch_size:,}", *format_rates(rates))


def print_calendar_name_rates():
    print_header("Calendar names: training rows", "batch", "false alarms", *FAULTS)
    for training_size, batch_size in product((500, 10_000), (50, 1_000)):
        rates = measure_stationary_rates(
            training_size=training_size,
            batch_size=batch_size,
            column_count=DISTRIBUTION_COUNT,
            batch_count=300,
            first_names=CALENDAR_NAMES,
        )
        print_row(f"{training_size:,}", f"{batch_size:,}", *format_rates(rates))


def print_panel_rates():
    print_header("Training months", "stores", "months in a batch", "false alarms", *PANEL_FAULTS)
    for month_count, store_count, batch_month_count in product((30, 120), (5, 200), (1, 6)):
        rates = measure_panel_rates(
            month_count=month_count,
            store_count=store_count,
            batch_month_count=batch_month_count,
            batch_count=300,
        )
        print_row(month_count, store_count, batch_month_count, *format_rates(rates))


def main():
    print_stationary_rates()
    print_calendar_name_rates()
    print_panel_rates()


if __name__ == "__main__":
    main()

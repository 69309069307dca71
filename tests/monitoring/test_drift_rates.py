"""False alarm and detection rates of drift detection, over many seeded synthetic batches."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from ann_exp.datatypes.folds import EncodedRows
from ann_exp.monitoring.drift import detect_drift
from ann_exp.monitoring.drift_counts import count_drift_histograms
from ann_exp.monitoring.reference_fitting import build_drift_reference
from ann_exp.monitoring.time_variation import add_time_variation
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.schema import Schema, Target

BATCH_COUNT = 50
BATCHES_PER_TRAINING_SET = 10
MAX_FALSE_ALARM_RATE = 0.02
STORE_COUNT = 20
TRAINING_MONTH_COUNT = 60
# The category code that equals the level count stands for an unseen level.
LEVEL_COUNTS = {"uniform_category": 6, "zipf_category": 300, "store": STORE_COUNT}
NUMERIC_NAMES = ["normal", "lognormal", "poisson", "mostly_zero", "incomplete", "student", "age"]
CALENDAR_NAMES = ["year", "month", "week", "quarter", "day", "weekday", "period", "season", "yr"]


def draw_stationary_columns(rng, row_count):
    return {
        "normal": rng.normal(50, 10, row_count),
        "lognormal": rng.lognormal(8, 1, row_count),
        "poisson": rng.poisson(3, row_count),
        "uniform_category": rng.integers(LEVEL_COUNTS["uniform_category"], size=row_count),
        "mostly_zero": rng.exponential(200, row_count) * (rng.random(row_count) < 0.3),
        "incomplete": np.where(rng.random(row_count) < 0.1, np.nan, rng.random(row_count)),
        "student": rng.standard_t(2, row_count),
        "zipf_category": np.minimum(rng.zipf(1.4, row_count) - 1, LEVEL_COUNTS["zipf_category"]),
        "age": rng.integers(18, 80, row_count),
        "flag": rng.random(row_count) < 0.2,
    }


def draw_stationary_faults(rng, columns):
    """Return the columns that each fault replaces."""
    name = rng.choice(NUMERIC_NAMES)
    factors = [0.001, 0.01, 100, 1000]
    if name in ("normal", "age"):
        factors += [2.2, 1 / 2.54]
    first, second = rng.choice(
        ["normal", "lognormal", "poisson", "incomplete", "student"], 2, replace=False
    )
    category = rng.choice(["uniform_category", "zipf_category"])
    codes = columns[category].copy()
    codes[: len(codes) * 4 // 5] = LEVEL_COUNTS[category]
    return {
        "unit": {name: columns[name] * rng.choice(factors)},
        "swap": {first: columns[second], second: columns[first]},
        "missing": {rng.choice(NUMERIC_NAMES): np.nan},
        "unseen": {category: codes},
    }


def draw_panel_columns(rng, steps):
    """Return the features of each store in the months `steps`, and a forecast from them."""
    step = np.repeat(steps, STORE_COUNT)
    store = np.tile(np.arange(STORE_COUNT), len(steps))
    season = np.sin(2 * np.pi * step / 12)
    columns = {
        "step": step,
        "year": 2015 + step // 12,
        "month": 1 + step % 12,
        "temperature": 12 + 9 * season + np.repeat(rng.normal(0, 2, len(steps)), STORE_COUNT),
        "visitors": rng.lognormal(5 + 0.01 * step + 0.3 * season, 0.3),
        "price": rng.normal(20, 3, len(step)),
        "promo": rng.random(len(step)) < 0.3,
        "store_age": 100 + 30 * step + 200 * (store % 5),
        "store": store,
    }
    effects = 0.1 * columns["visitors"] - columns["price"] + 10 * columns["promo"]
    return columns, 100 + 2 * step + 20 * season + effects


def draw_panel_faults(rng, columns):
    """Return the columns that each fault replaces."""
    time_name, offset = [("year", -2000), ("year", 30), ("step", 1000)][rng.integers(3)]
    numeric_names = [name for name in columns if name not in LEVEL_COUNTS]
    return {
        "unit": {"price": columns["price"] * rng.choice([0.01, 100, 2.2, 1 / 2.54])},
        "seasonal unit": {"visitors": columns["visitors"] * rng.choice([0.001, 0.01, 100, 1000])},
        "far time": {time_name: columns[time_name] + offset},
        "missing": {rng.choice(numeric_names): np.nan},
        "unseen": {"store": STORE_COUNT},
        "Fahrenheit": {"temperature": columns["temperature"] * 1.8 + 32},
        "negated season": {"temperature": -columns["temperature"] - 10},
        "trend reset": {"store_age": 0},
    }


def make_schema(names, aliases=()):
    """Return a schema of the columns `names`, with the first ones renamed to `aliases`."""
    columns = []
    for index, name in enumerate(names):
        levels = tuple(map(str, range(LEVEL_COUNTS.get(name, 0))))
        alias = aliases[index] if index < len(aliases) else name
        columns.append(Column(alias, "category" if levels else "number", levels=levels))
    return Schema(tuple(columns), Target("y", "regression"))


def stack_columns(columns):
    return np.array(np.broadcast_arrays(*columns.values()), float).T


def build_reference(schema, columns, outputs):
    rows = EncodedRows(
        features=stack_columns(columns),
        target=outputs,
        weight=np.ones(len(outputs)),
        group=np.arange(len(outputs)),
    )
    return build_drift_reference(schema, rows, outputs[:, None])


def detect_faults(*, schema, reference, columns, outputs, faults):
    """Return whether the healthy `columns` alarm, and whether each of `faults` is detected."""
    schema_names = dict(zip(columns, schema.names, strict=True))

    def find_drifted_names(batch):
        features = stack_columns(batch)
        counts = count_drift_histograms(schema, reference.edges, features, outputs[:, None])
        return detect_drift(schema, reference, counts).moved

    alarms = {"healthy": bool(find_drifted_names(columns))}
    for fault, replacements in faults.items():
        drifted_names = find_drifted_names(columns | replacements)
        alarms[fault] = all(schema_names[name] in drifted_names for name in replacements)
    return alarms


def compute_rates(alarms):
    return {key: np.mean([batch[key] for batch in alarms]) for key in alarms[0]}


@cache
def measure_stationary_rates(training_size, batch_size, aliases=()):
    rng = np.random.default_rng(0)
    alarms = []
    for _ in range(BATCH_COUNT // BATCHES_PER_TRAINING_SET):
        training = draw_stationary_columns(rng, training_size)
        schema = make_schema(training, aliases)
        reference = build_reference(schema, training, training["normal"])
        for _ in range(BATCHES_PER_TRAINING_SET):
            columns = draw_stationary_columns(rng, batch_size)
            batch_alarms = detect_faults(
                schema=schema,
                reference=reference,
                columns=columns,
                outputs=columns["normal"],
                faults=draw_stationary_faults(rng, columns),
            )
            alarms.append(batch_alarms)
    return compute_rates(alarms)


@cache
def measure_panel_rates():
    rng = np.random.default_rng(0)
    alarms = []
    for _ in range(BATCH_COUNT // BATCHES_PER_TRAINING_SET):
        training, outputs = draw_panel_columns(rng, np.arange(TRAINING_MONTH_COUNT))
        schema = make_schema(training)
        reference = build_reference(schema, training, outputs)
        reference = replace(reference, nonstationary_columns=("step", "year"))
        reference = add_time_variation(
            reference, schema, stack_columns(training), times=training["step"]
        )
        for _ in range(BATCHES_PER_TRAINING_SET):
            columns, outputs = draw_panel_columns(rng, [TRAINING_MONTH_COUNT + rng.integers(12)])
            batch_alarms = detect_faults(
                schema=schema,
                reference=reference,
                columns=columns,
                outputs=outputs,
                faults=draw_panel_faults(rng, columns),
            )
            alarms.append(batch_alarms)
    return compute_rates(alarms)


@pytest.mark.parametrize("batch_size", [50, 1000])
def test_stationary_false_alarm_rate_is_low(batch_size):
    assert measure_stationary_rates(2000, batch_size)["healthy"] <= MAX_FALSE_ALARM_RATE


@pytest.mark.parametrize("batch_size", [50, 1000])
@pytest.mark.parametrize("fault", ["unit", "swap", "missing", "unseen"])
def test_stationary_fault_is_always_detected(batch_size, fault):
    assert measure_stationary_rates(2000, batch_size)[fault] == 1


def test_calendar_names_do_not_change_alarm_rates():
    expected = measure_stationary_rates(500, 200)
    assert measure_stationary_rates(500, 200, tuple(CALENDAR_NAMES)) == expected


def test_panel_false_alarm_rate_is_low():
    assert measure_panel_rates()["healthy"] <= MAX_FALSE_ALARM_RATE


@pytest.mark.parametrize(
    "fault",
    ["unit", "seasonal unit", "far time", "missing", "unseen", "negated season", "trend reset"],
)
def test_panel_fault_is_always_detected(fault):
    assert measure_panel_rates()[fault] == 1


def test_fahrenheit_is_detected_in_most_months():
    # In Fahrenheit, the coldest months lie just above the training range in Celsius.
    assert measure_panel_rates()["Fahrenheit"] >= 0.9

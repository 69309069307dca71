"""Amounts, counts and sentinels are not inferred as classes, and real classes and prices pass."""

import numpy as np
import pandas as pd
import pytest

from ann_exp.config.loading import load_experiment
from ann_exp.errors import InputError
from ann_exp.ingestion.tables import ingest_tables, read_experiment_table

ROW_COUNT = 600
TENTHS = np.random.default_rng(0).integers(10, 120, ROW_COUNT)


def ingest_target(values, name="y", features=None, **settings):
    noise = np.random.default_rng(0).normal(size=len(values))
    frame = pd.DataFrame({"x": noise, **(features or {}), name: values})
    experiment = load_experiment(None, {"target": name, **settings})
    return ingest_tables(experiment, read_experiment_table(experiment, frame), None)


def infer_task(values, name="y", **settings):
    return ingest_target(values, name, **settings).columns.schema.target.task


def repeat_labels(row_counts):
    return np.repeat(list(row_counts), list(row_counts.values()))


@pytest.mark.parametrize(
    ("format_amount", "factor"),
    [
        (lambda n: f"${n / 10} B", 1e8),
        (lambda n: f"${n / 10}B" if n > 50 else f"${n}00 M", 1e8),
        (lambda n: f"{n / 10} Lac" if n > 50 else f"{n}0000", 1e4),
        (lambda n: f"Rs. {n / 100} Cr" if n > 90 else f"Rs. {n} Lakh", 1e5),
        (lambda n: f"{n // 10},{n % 10} Mio. €", 1e5),
        (lambda n: f"${n}/month", 1),
    ],
)
def test_amounts_imply_regression(format_amount, factor):
    ingested = ingest_target(list(map(format_amount, TENTHS)))
    np.testing.assert_allclose(ingested.rows.target, TENTHS * factor, rtol=1e-15)


@pytest.mark.parametrize("labels", [("$10", "$20", "$50"), ("$1 M", "$2 M", "$1 B")])
def test_few_amounts_imply_regression(labels):
    assert infer_task(np.resize(labels, 90)) == "regression"


@pytest.mark.parametrize(
    "format_amount",
    [lambda n: f"${n} a month", lambda n: f"{n} zł", lambda n: f"{n} sq ft" if n % 3 else str(n)],
)
def test_unreadable_amounts_raise_until_task_is_set(format_amount):
    labels = list(map(format_amount, TENTHS))
    with pytest.raises(InputError, match=r"most are amounts.*--task multiclass"):
        infer_task(labels)
    assert infer_task(labels, task="multiclass") == "multiclass"


@pytest.mark.parametrize("mean", [0.08, 0.3, 1, 2])
def test_counts_are_never_classes(mean):
    for seed in range(5):
        counts = np.random.default_rng(seed).poisson(mean, 2500)
        assert infer_task(counts, "claim_count") == "regression"
        try:
            outcome = infer_task(counts)
        except InputError as error:
            outcome = str(error)
        assert outcome == "regression" or "--task regression for a count" in outcome


@pytest.mark.parametrize(
    "row_counts",
    [
        {0: 300, 1: 150, 2: 50},
        {0: 164, 1: 55, 2: 36, 3: 35, 4: 13},
        {1: 400, 2: 100, 3: 40, 4: 10, 5: 3},
        {0: 5, 1: 10, 2: 40, 3: 100, 4: 200, 5: 150},
        {-1: 120, 0: 250, 1: 200},
        {-1: 30, 0: 500, 1: 35},
        {-2: 10, -1: 40, 0: 200, 1: 200, 2: 90},
        dict.fromkeys(range(10), 30),
        {3: 50, 6: 50, 9: 50},
        {"1 star": 50, "2 stars": 50, "3 stars": 50},
        {"$0-$10": 50, "$10-$50": 50, "$50+": 50},
        {f"{n} {chr(97 + n) * 3}": 10 for n in range(20)},
    ],
)
def test_class_codes_and_ratings_stay_classes(row_counts):
    assert infer_task(repeat_labels(row_counts)) == "multiclass"


@pytest.mark.parametrize("sentinel", [-1, -9, 9, 99, 999])
@pytest.mark.parametrize("labels", [(0, 1), (1, 2), ("no", "yes")])
def test_sentinel_among_two_labels_raises(labels, sentinel):
    values = repeat_labels({labels[0]: 400, labels[1]: 170, sentinel: 30})
    with pytest.raises(InputError, match=f"--missing y={sentinel} "):
        infer_task(values)
    assert infer_task(values, missing=f"y={sentinel}") == "binary"


def test_price_of_999_among_prices_that_end_in_9_is_not_sentinel():
    prices = np.resize([49, 79, 99, 149, 199, 249, 299, 999], ROW_COUNT)
    assert len(ingest_target(prices).rows.target) == ROW_COUNT
    with pytest.raises(InputError, match="--missing y=9999999"):
        ingest_target(np.where(prices == 999, 9_999_999, prices))


def test_price_of_999_that_the_product_determines_is_not_sentinel():
    products = np.arange(ROW_COUNT) % 7
    prices = np.array([20, 50, 80, 120, 150, 300, 999])[products]
    assert len(ingest_target(prices, features={"product": products}).rows.target) == ROW_COUNT
    with pytest.raises(InputError, match="--missing y=999"):
        ingest_target(np.where(products == 6, 999, TENTHS), features={"product": products})


@pytest.mark.parametrize("labels", [("None", "Type 1", "Type 2"), ("N", "T", "Y")])
def test_label_that_resembles_missing_or_boolean_is_class(labels):
    ingested = ingest_target(np.resize(labels, ROW_COUNT))
    assert ingested.columns.schema.target.labels == labels
    assert len(ingested.rows.target) == ROW_COUNT


def test_ambiguous_missing_marker_raises_until_declared():
    labels = np.resize(["male", "female", "male", "NA"], 400)
    with pytest.raises(InputError, match=r"--missing y=NA.*--kind y=category"):
        ingest_target(labels)
    assert len(ingest_target(labels, missing="y=NA").rows.target) == 300
    assert len(ingest_target(labels, kind="y=category").columns.schema.target.labels) == 3

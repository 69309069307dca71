"""Drift detection for a model without a split by time."""

import numpy as np
import pytest

from ann_exp.monitoring.drift import DriftReport, detect_drift, detect_feature_drift
from ann_exp.monitoring.drift_counts import count_drift_histograms
from ann_exp.monitoring.reference_fitting import build_drift_reference
from ann_exp.runtime.parsing.table import make_table_from_frame
from ann_exp.runtime.schema import parse_feature_matrix
from tests.support import find_public_table, make_customers, make_dataset, make_reviews

TRAINING_ROW_COUNT = 2000


@pytest.fixture(scope="module")
def customers():
    return make_dataset(make_customers(TRAINING_ROW_COUNT))


def make_constant_outputs(dataset, row_count):
    return np.full((row_count, dataset.schema.target.output_count), 0.5)


def build_reference(dataset):
    outputs = make_constant_outputs(dataset, len(dataset.train))
    return build_drift_reference(dataset.schema, dataset.train, outputs)


def parse_features(dataset, frame):
    return parse_feature_matrix(dataset.schema.features, make_table_from_frame(frame))


def detect_in_matrix(dataset, features):
    """Count `features` in two chunks, as a scoring job would, and test the sum."""
    reference = build_reference(dataset)
    first_counts, second_counts = (
        count_drift_histograms(
            dataset.schema, reference.edges, chunk, make_constant_outputs(dataset, len(chunk))
        )
        for chunk in np.array_split(features, 2)
    )
    return detect_drift(dataset.schema, reference, first_counts + second_counts)


def detect_in_frame(dataset, frame):
    return detect_in_matrix(dataset, parse_features(dataset, frame))


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("heart_failure", "DEATH_EVENT"),
        ("churn", "Exited"),
        ("titanic", "Survived"),
        ("california_housing", "median_house_value"),
        ("penguins_raw", "Species"),
    ],
)
def test_holdout_rows_raise_no_alarm_at_any_batch_size(name, target):
    dataset = make_dataset(find_public_table(name), target=target)
    rng = np.random.default_rng(0)
    holdout = dataset.test.features
    for batch_size in [50] * 20 + [1_000_000]:
        indices = rng.choice(len(holdout), batch_size, replace=batch_size > len(holdout))
        assert detect_in_matrix(dataset, holdout[indices]).moved == {}


@pytest.mark.parametrize("row_count", [50, 20_000])
def test_healthy_batch_gives_empty_report(customers, row_count):
    assert detect_in_frame(customers, make_customers(row_count, seed=1)) == DriftReport()


@pytest.mark.parametrize("row_count", [50, 20_000])
@pytest.mark.parametrize("factor", [12, 0.001, 1.6])
def test_only_rescaled_feature_is_reported(customers, row_count, factor):
    batch = make_customers(row_count, seed=1)
    batch["income"] *= factor
    assert list(detect_in_frame(customers, batch).moved) == ["income"]


def test_few_unseen_levels_and_missing_values_are_counted_without_alarm(customers):
    batch = make_customers(300, seed=1)
    batch.loc[:2, "country"] = "Atlantis"
    batch.loc[:1, "income"] = np.nan
    expected = DriftReport(unseen_categories={"country": 3}, new_missing={"income": 2})
    assert detect_in_frame(customers, batch) == expected


def test_many_unseen_levels_and_missing_values_alarm(customers):
    batch = make_customers(300, seed=1)
    batch.loc[:100, ["country", "income"]] = ["Atlantis", np.nan]
    assert set(detect_in_frame(customers, batch).moved) == {"country", "income"}


def test_far_values_are_counted_without_alarm(customers):
    batch = make_customers(300, seed=1)
    batch.loc[[0, 200], "age"] = [-999, 3000]
    batch.loc[1, "age"] = make_customers(TRAINING_ROW_COUNT).age.max() + 5
    assert detect_in_frame(customers, batch) == DriftReport(far_values={"age": 2})


@pytest.mark.parametrize(("joined", "expected"), [("2031-05-17", []), (None, ["joined"])])
def test_dates_and_months_may_advance_but_not_be_missing(joined, expected):
    months = np.arange(TRAINING_ROW_COUNT) % 12 + 1
    dataset = make_dataset(make_customers(TRAINING_ROW_COUNT).assign(month=months))
    batch = make_customers(500, seed=1).assign(joined=joined, month=5)
    assert list(detect_in_frame(dataset, batch).moved) == expected


@pytest.mark.parametrize(
    ("date", "is_drifted"), [("1970-01-01", True), ("2099-12-31", True), ("2027-03-01", False)]
)
def test_dates_alarm_only_decades_from_training_range(customers, date, is_drifted):
    batch = make_customers(300, seed=1).assign(joined=date)
    assert ("joined" in detect_in_frame(customers, batch).moved) == is_drifted


def test_text_drift_is_described_by_length():
    batch = make_reviews(200, seed=1)
    batch["review"] *= 3
    report = detect_in_frame(make_dataset(make_reviews(600)), batch)
    assert "of lengths are outside" in report.moved["review"]


def test_feature_drift_needs_no_model_outputs(customers):
    batch = make_customers(300, seed=1).assign(income=1e6)
    features = parse_features(customers, batch)
    report = detect_feature_drift(customers.schema, build_reference(customers), features)
    assert report.columns == ["income"]
    assert report == detect_in_matrix(customers, features)

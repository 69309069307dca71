"""Target leakage in the values of one column, and in sums of columns."""

import numpy as np
import pytest

from ann_exp.errors import InputError
from tests.support import find_public_table, make_customers, make_dataset

CLASSIFICATION = make_customers()
REGRESSION = make_customers(task="regression")
HAS_LEFT = CLASSIFICATION.left == "Yes"
NOISE = np.random.default_rng(0).normal(size=len(REGRESSION))
NOISY_TARGET = REGRESSION.left + 20 * NOISE  # The target's standard deviation is about 230.

TARGET_COPIES = {
    "identical": CLASSIFICATION.assign(leak=CLASSIFICATION.left),
    "numeric codes": CLASSIFICATION.assign(leak=np.where(HAS_LEFT, 3, 7)),
    "other labels": CLASSIFICATION.assign(leak=np.where(HAS_LEFT, "gone", "here")),
    "other unit": REGRESSION.assign(leak=REGRESSION.left * 1.8 + 32),
    "logarithm": REGRESSION.assign(leak=np.log(REGRESSION.left)),
    "partly missing": REGRESSION.assign(leak=REGRESSION.left.where(NOISE < 1)),
}


def make_small_panel():
    """Return six visits of each of 20 customers, who are too few to be inferred as entities."""
    customers = make_customers(20).drop(columns=["customer_id", "joined"])
    visits = customers.loc[customers.index.repeat(6)].reset_index(drop=True)
    return visits.assign(spend=NOISE[: len(visits)])


@pytest.mark.parametrize("case", TARGET_COPIES)
def test_target_copy_raises(case):
    with pytest.raises(InputError, match=r"'leak' is a copy.*--drop leak.*--keep leak"):
        make_dataset(TARGET_COPIES[case])


@pytest.mark.parametrize("case", TARGET_COPIES)
def test_drop_removes_target_copy(case):
    assert "leak" not in make_dataset(TARGET_COPIES[case], drop="leak").schema.names


@pytest.mark.parametrize("case", TARGET_COPIES)
def test_keep_allows_target_copy(case):
    assert "leak" in make_dataset(TARGET_COPIES[case], keep="leak").schema.names


def test_column_present_in_one_class_raises():
    reasons = np.random.default_rng(1).choice(["moved", "price", "service"], len(HAS_LEFT))
    with pytest.raises(InputError, match="--drop cancel_reason"):
        make_dataset(CLASSIFICATION.assign(cancel_reason=np.where(HAS_LEFT, reasons, "")))


def test_amount_nonzero_in_one_class_raises():
    is_refunded = HAS_LEFT & (CLASSIFICATION.index % 4 > 0)
    with pytest.raises(InputError, match="--drop refund"):
        make_dataset(CLASSIFICATION.assign(refund=CLASSIFICATION.income * is_refunded))


def test_columns_that_sum_to_target_raise():
    tax = (50 * NOISE).round(2)
    frame = REGRESSION.assign(net=REGRESSION.left - tax, tax=tax, collinear=REGRESSION.age)
    with pytest.raises(InputError, match="'net', 'tax' add up to"):
        make_dataset(frame)


def test_bike_sharing_addends_raise():
    with pytest.raises(InputError, match="--drop casual --drop registered"):
        make_dataset(find_public_table("bike_sharing_hour"), target="cnt")


def test_noisy_target_copy_warns():
    (warning,) = make_dataset(REGRESSION.assign(hint=NOISY_TARGET)).summary.warnings
    assert "'hint' is suspiciously predictive" in warning


@pytest.mark.parametrize("frame", [CLASSIFICATION, REGRESSION], ids=["binary", "regression"])
def test_legitimate_features_have_no_warnings(frame):
    assert make_dataset(frame).summary.warnings == []


def test_time_column_is_exempt_only_in_time_split():
    frame = REGRESSION.assign(week=NOISY_TARGET)
    assert make_dataset(frame, split={"time": "Week"}).summary.warnings == []
    assert make_dataset(frame).summary.warnings != []


def test_weighted_sum_of_features_does_not_raise():
    frame = REGRESSION.assign(left=30 * REGRESSION.age + 0.5 * REGRESSION.income)
    assert {"age", "income"} <= set(make_dataset(frame).schema.names)


def test_attribute_of_small_panel_warns_without_raising():
    (warning,) = make_dataset(make_small_panel()).summary.warnings
    assert "entities, each of which has one class" in warning


def test_target_copy_in_small_panel_raises():
    panel = make_small_panel()
    with pytest.raises(InputError, match="'leak' is a copy"):
        make_dataset(panel.assign(leak=panel.left))


def test_numeric_status_code_with_many_levels_raises():
    codes = 2 * np.random.default_rng(1).integers(8, size=len(HAS_LEFT)) + HAS_LEFT
    with pytest.raises(InputError, match="'status' alone determines"):
        make_dataset(CLASSIFICATION.assign(status=100 + codes))

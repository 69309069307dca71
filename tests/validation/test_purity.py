"""Values and ranges that occur in one class only are suspicious, unlike gradual tails."""

import numpy as np
import pandas as pd
import pytest

from tests.support import make_customers, make_dataset

ROW_COUNT = 1_500
CUSTOMERS = make_customers(ROW_COUNT)
HAS_LEFT = (CUSTOMERS.left == "Yes").to_numpy()


def list_suspicious_columns(**columns):
    return make_dataset(CUSTOMERS.assign(**columns)).summary.suspicious_columns


def sample_leavers(fraction):
    return HAS_LEFT & (np.random.default_rng(1).random(ROW_COUNT) < fraction)


def test_several_pure_levels_are_suspicious_together():
    reasons = np.random.default_rng(2).choice(["price", "moved", "service"], ROW_COUNT)
    status = np.where(sample_leavers(0.7), "closed_" + reasons, "active")
    assert list_suspicious_columns(status=status) == ["status"]


@pytest.mark.parametrize("overwritten_fee", [0, 60], ids=["extreme", "central"])
def test_amount_overwritten_in_one_class_is_suspicious(overwritten_fee):
    fees = np.random.default_rng(2).normal(60, 18, ROW_COUNT).round(2)
    assert list_suspicious_columns(fee=np.where(sample_leavers(0.4), overwritten_fee, fees)) == [
        "fee"
    ]


@pytest.mark.parametrize("is_date", [False, True], ids=["number", "date"])
def test_pure_range_is_suspicious(is_date):
    ages = np.random.default_rng(2).random(ROW_COUNT) * np.where(HAS_LEFT, 120, 30)
    dates = pd.Timestamp("2025-06-30") - pd.to_timedelta(ages.round(), "D")
    assert list_suspicious_columns(last_invoice=dates if is_date else ages) == ["last_invoice"]


@pytest.mark.parametrize("separation", [1, 2, 3])
def test_pure_tail_of_strong_feature_is_not_suspicious(separation):
    scores = np.random.default_rng(2).normal(separation * HAS_LEFT)
    assert list_suspicious_columns(score=scores) == []


def test_rare_levels_that_are_pure_by_chance_are_not_suspicious():
    towns = np.random.default_rng(2).integers(600, size=ROW_COUNT)
    assert list_suspicious_columns(town=[f"t{town}" for town in towns]) == []

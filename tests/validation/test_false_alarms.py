"""Sentinel and leakage checks stop on real sentinels, and accept heavy tails and rare labels."""

import numpy as np
import pandas as pd
import pytest

from ann_exp.errors import InputError
from ann_exp.validation.sentinels import find_sentinel_value
from tests.support import count_rows, make_customers, make_dataset

TARGET_DISTRIBUTIONS = {
    "pareto": lambda random, size: (100 * random.pareto(1.1, size)).round(2),
    "whole pareto": lambda random, size: (10 * random.pareto(0.9, size)).round(),
    "lognormal": lambda random, size: random.lognormal(0, 2.5, size),
    "mostly zero": lambda random, size: (
        (random.random(size) < 0.05) * random.lognormal(7, 2, size).round()
    ),
    "counts": lambda random, size: random.negative_binomial(0.3, 0.02, size) * 1.0,
    "both tails": lambda random, size: random.standard_t(1.5, size).round(2),
    "degrees": lambda random, size: random.normal(12, 5, size).round(),
}


def make_claims():
    """Return claims whose amount `y` is mostly 0, and in under 1% of rows very large."""
    random = np.random.default_rng(0)
    small_amounts = np.where(random.random(5000) < 0.05, random.uniform(1, 99, 5000), 0)
    is_large = random.random(5000) < 0.008
    amounts = np.where(is_large, random.uniform(5e3, 4e4, 5000), small_amounts).round(2)
    return pd.DataFrame(
        {"risk": random.random(5000).round(4), "age": random.integers(18, 80, 5000), "y": amounts}
    )


def test_large_targets_are_never_dropped():
    claims = make_claims()
    assert count_rows(make_dataset(claims, target="y")) == len(claims)


def test_holdout_targets_beyond_training_range_are_never_dropped():
    claims = make_claims()
    test_claims = claims[-2000:]
    dataset = make_dataset(claims[claims.y < 100], test=test_claims, target="y")
    assert dataset.test.target.tolist() == test_claims.y.tolist()


def test_frequent_sentinel_raises_until_declared_missing_or_kept():
    random = np.random.default_rng(0)
    readings = np.where(random.random(200) < 0.15, -200, random.uniform(0.5, 5.5, 200).round(1))
    frame = pd.DataFrame({"x": random.normal(size=200), "gas": readings})
    with pytest.raises(InputError, match=r"--missing gas=-200.*--keep gas"):
        make_dataset(frame, target="gas")
    assert make_dataset(frame, target="gas", missing="gas=-200").train.target.min() > 0
    assert count_rows(make_dataset(frame, target="gas", keep="gas")) == len(frame)


def test_single_sentinel_in_training_or_test_table_raises():
    frame = make_customers(task="regression")
    with_sentinel = frame.assign(left=[9_999_999, *frame.left[1:]])
    for source, test in ((with_sentinel, None), (frame, with_sentinel[:30])):
        with pytest.raises(InputError, match="--missing left=9999999"):
            make_dataset(source, test=test)


@pytest.mark.parametrize("distribution", TARGET_DISTRIBUTIONS)
def test_sentinel_false_positives_are_rare(distribution):
    draw_targets = TARGET_DISTRIBUTIONS[distribution]
    samples = [
        draw_targets(np.random.default_rng(seed), size)
        for seed in range(100)
        for size in (100, 2000)
    ]
    assert sum(find_sentinel_value(sample) is not None for sample in samples) <= 1


@pytest.mark.parametrize("row_count", [60, 400, 3000])
def test_rare_label_with_strong_and_sparse_features_is_not_leakage(row_count):
    for seed in range(10):
        random = np.random.default_rng(seed)
        frame = pd.DataFrame(random.normal(size=(row_count, 4)), columns=list("abcd"))
        ranks = (2 * frame.a + random.normal(size=row_count)).rank(ascending=False)
        is_positive = ranks <= max(row_count // 50, 4)
        frame.loc[random.random(row_count) < 0.9, "b"] = np.nan
        assert count_rows(make_dataset(frame.assign(left=is_positive))) == row_count

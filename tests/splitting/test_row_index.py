"""The split, the gate and `evaluate` agree on which rows are the same row."""

import numpy as np
import pandas as pd
import pytest

from ann_exp.evaluation.bootstrap import compute_bootstrap_intervals
from ann_exp.evaluation.comparison import (
    TooFewRowsError,
    compare_predictions,
    make_holdout_comparison_set,
    pair_predictions,
)
from ann_exp.evaluation.gate import judge_comparison
from ann_exp.evaluation.metrics import compute_metrics
from ann_exp.runtime.parsing.table import make_table_from_frame
from ann_exp.splitting.row_identity import compute_bootstrap_groups
from ann_exp.splitting.row_index import TRAIN, match_rows
from tests.support import (
    fit_linear_model,
    get_holdout_positions,
    make_customers,
    make_dataset,
    make_predictions,
)

MIN_WIN_RATE = 0.8


def make_linear_table(row_count, seed=0):
    """Return four features, of which `a` matters most, and a nearly separable binary target."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(row_count, 4)).round(4), columns=list("abcd"))
    scores = 2 * frame.a + frame.b + random.normal(0, 0.5, row_count)
    return frame.assign(left=np.where(scores > 0, "stay", "leave"))


def make_panel():
    """Return eight rows of each of 300 customers, each with one income and target rate."""
    random = np.random.default_rng(0)
    customers = np.arange(300).repeat(8)
    return pd.DataFrame(
        {
            "customer_id": [f"C{customer}" for customer in customers],
            "income": random.normal(size=300).round(3)[customers],
            "spend": random.normal(size=len(customers)).round(2),
            "left": random.binomial(1, random.random(300)[customers]),
        }
    )


def make_monthly_panel(first_month, seed=0):
    """Return ten months of 100 customers."""
    months = pd.date_range(first_month, periods=10, freq="MS").strftime("%Y-%m-%d")
    return make_linear_table(1_000, seed).assign(
        customer_id=[f"C{row % 100}" for row in range(1_000)], month=months.repeat(100)
    )


def make_daily_sales():
    """Return two rows for each of 1,000 days, with only categorical features beside the date."""
    random = np.random.default_rng(0)
    stores = random.integers(30, size=2_000)
    return pd.DataFrame(
        {
            "when": pd.date_range("2020-01-01", periods=1_000).strftime("%Y-%m-%d").repeat(2),
            "store": [f"s{store}" for store in stores],
            "item": [f"i{item}" for item in random.integers(20, size=2_000)],
            "left": random.normal(random.normal(size=30)[stores]).round(3),
        }
    )


def split_column(frame, column, **settings):
    """Return the training values and the holdout values of `column`."""
    holdout_indices = get_holdout_positions(make_dataset(frame, **settings))
    return frame[column].drop(holdout_indices), frame[column][holdout_indices]


def compare_linear_models(challenger_dataset, champion_dataset):
    """Return the paired holdout predictions of the datasets' linear models, and the verdict."""
    paired = pair_predictions(
        make_holdout_comparison_set(challenger_dataset),
        fit_linear_model(challenger_dataset)[1],
        fit_linear_model(champion_dataset)[0],
        champion_dataset.row_index,
    )
    return paired, judge_comparison(compare_predictions(paired, "log_loss"), MIN_WIN_RATE)


def count_training_matches(dataset, frame):
    matches = match_rows(dataset.row_index, dataset.schema, make_table_from_frame(frame))
    return np.sum(matches.same == TRAIN)


def test_entity_column_is_id_by_default():
    assert make_dataset(make_panel()).schema.ids == ("customer_id",)


@pytest.mark.parametrize(
    ("name", "drop"), [("customer_id", []), ("customer_id", "customer_id"), ("Customer", [])]
)
def test_entity_stays_in_one_split(name, drop):
    frame = make_panel().rename(columns={"customer_id": name})
    training_ids, holdout_ids = split_column(frame, name, drop=drop)
    assert not set(training_ids) & set(holdout_ids)


@pytest.mark.parametrize(
    ("frame", "settings"),
    [
        (make_panel(), {"kind": "customer_id=category"}),
        (make_panel(), {"test": make_panel()[::9]}),
        (make_monthly_panel("2023-01-01"), {"time": "month"}),
    ],
    ids=["declared category", "shared with test file", "time split"],
)
def test_entity_column_is_feature_if_test_rows_have_known_entities(frame, settings):
    assert "customer_id" in make_dataset(frame, **settings).schema.names


def test_only_placeholder_id_is_in_both_splits():
    rows = np.arange(1_000)
    ids = np.where(rows % 10 < 3, "unknown", [f"c{row % 350}" for row in rows])
    frame = make_linear_table(len(rows)).assign(customer_id=ids)
    training_ids, holdout_ids = split_column(frame, "customer_id")
    assert set(training_ids) & set(holdout_ids) == {"unknown"}


def test_dropped_time_column_still_orders_split():
    training_days, holdout_days = split_column(make_daily_sales(), "when", time="when", drop="when")
    assert training_days.max() < holdout_days.min()


def test_later_months_of_known_entities_are_new_rows():
    settings = {"time": "month", "id": "customer_id"}
    champion = make_dataset(make_monthly_panel("2023-01-01"), **settings)
    challenger = make_dataset(make_monthly_panel("2023-11-01", seed=1), **settings)
    paired, verdict = compare_linear_models(challenger, champion)
    assert verdict.passed
    assert len(paired.champion.rows) == len(challenger.test)


def test_champion_outputs_are_aligned_by_label():
    frame = make_linear_table(600)
    is_rare = frame.index % 100 == 0
    # The rare label sorts last for the champion and first for the challenger.
    champion = make_dataset(frame.assign(left=frame.left.mask(is_rare, "unknown")))
    challenger = make_dataset(
        frame.assign(left=frame.left.mask(is_rare, "deceased")),
        [(champion.schema, champion.row_index)],
        drop="a",
    )
    paired, verdict = compare_linear_models(challenger, champion)
    assert not verdict.passed
    assert compute_metrics(paired.champion)["accuracy"] > 0.85


def test_row_counter_does_not_match_rows_across_files(tmp_path):
    train_path = tmp_path / "train.csv"
    test_path = tmp_path / "test.csv"
    make_linear_table(600).to_csv(train_path, index=True)
    make_linear_table(200, seed=1).to_csv(test_path, index=True)
    paired, verdict = compare_linear_models(
        make_dataset(train_path, test=test_path), make_dataset(train_path, test=test_path, drop="a")
    )
    assert verdict.passed
    assert len(paired.champion.rows) == 200


def test_float32_copies_match_training_rows():
    frame = make_customers(1_500)
    float32_frame = frame.astype({"age": np.float32, "income": np.float32})
    assert count_training_matches(make_dataset(frame), float32_frame) == 0.8 * len(frame)


@pytest.mark.parametrize(
    "columns", [["customer_id", "age", "country", "member", "left"], ["country", "member", "left"]]
)
def test_discrete_rows_match_only_in_indexed_table(columns):
    frame = make_customers(1_500)[columns]
    dataset = make_dataset(frame)
    assert count_training_matches(dataset, frame) == 0.8 * len(frame)
    assert count_training_matches(dataset, make_customers(1_500, seed=1)[columns]) == 0


@pytest.mark.parametrize(
    ("frame", "settings"),
    [(make_panel(), {"group": "customer_id"}), (make_daily_sales(), {"time": "when"})],
    ids=["group", "time"],
)
def test_bootstrap_intervals_are_reproduced_from_raw_holdout_rows(frame, settings):
    dataset = make_dataset(frame, **settings)
    predictions = fit_linear_model(dataset)[1]
    holdout_indices = get_holdout_positions(dataset)
    order = np.argsort(holdout_indices)
    table = make_table_from_frame(frame.iloc[holdout_indices[order]])
    groups = compute_bootstrap_groups(dataset.row_index.identity, dataset.schema, table)
    reordered = make_predictions(
        predictions.task, predictions.target[order], predictions.outputs[order], groups
    )
    actual = compute_bootstrap_intervals(reordered)
    for metric, expected in compute_bootstrap_intervals(predictions).items():
        assert actual[metric] == pytest.approx(expected)


def test_champion_trained_on_holdout_groups_is_incomparable():
    frame = make_customers(1_500).assign(shop=[f"s{row % 50}" for row in range(1_500)])
    with pytest.raises(TooFewRowsError):
        compare_linear_models(make_dataset(frame, group="shop"), make_dataset(frame))

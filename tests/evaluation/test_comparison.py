from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from ann_exp.config.experiment import DEFAULT_WIN_SHARE
from ann_exp.evaluation.comparison import (
    MIN_COMPARISON_ROWS,
    IncomparableModelsError,
    PairedPredictions,
    compare_predictions,
    make_holdout_comparison_set,
    pair_predictions,
)
from ann_exp.evaluation.metrics import Predictions
from ann_exp.runtime.trained_model import TrainedModel
from ann_exp.splitting.dataset import SplitDataset
from tests.support import (
    fit_linear_model,
    get_holdout_positions,
    make_customers,
    make_dataset,
    make_predictions,
)

ROW_COUNT = 600


class FittedVersion(NamedTuple):
    dataset: SplitDataset
    model: TrainedModel
    holdout_predictions: Predictions


def fit_version(frame, earlier_versions=(), **settings):
    dataset = make_dataset(frame, earlier_versions, **settings)
    return FittedVersion(dataset, *fit_linear_model(dataset))


def pair_versions(challenger, champion):
    return pair_predictions(
        make_holdout_comparison_set(challenger.dataset),
        challenger.holdout_predictions,
        champion.model,
        champion.dataset.row_index,
    )


def count_common_holdout_rows(first, second):
    first_rows = set(get_holdout_positions(first.dataset))
    return len(first_rows & set(get_holdout_positions(second.dataset)))


@pytest.fixture(scope="module")
def champion():
    return fit_version(make_customers(ROW_COUNT))


@pytest.fixture(scope="module")
def weaker_version(champion):
    """A model with the champion's holdout, but without one informative feature."""
    earlier_versions = [(champion.dataset.schema, champion.dataset.row_index)]
    return fit_version(make_customers(ROW_COUNT), earlier_versions, drop="age")


@pytest.mark.parametrize("metric", ["log_loss", "accuracy", "roc_auc"])
def test_only_better_model_wins(champion, weaker_version, metric):
    def compute_win_rate(first, second):
        return compare_predictions(pair_versions(first, second), metric).win_rate

    assert compute_win_rate(champion, weaker_version) >= DEFAULT_WIN_SHARE
    assert compute_win_rate(weaker_version, champion) < DEFAULT_WIN_SHARE
    assert compute_win_rate(champion, champion) < DEFAULT_WIN_SHARE


@pytest.mark.parametrize("metric", ["log_loss", "accuracy", "roc_auc"])
def test_difference_is_antisymmetric_and_inside_its_interval(champion, weaker_version, metric):
    forward = compare_predictions(pair_versions(champion, weaker_version), metric).difference
    backward = compare_predictions(pair_versions(weaker_version, champion), metric).difference
    assert forward.value == pytest.approx(-backward.value)
    assert forward.low < forward.value < forward.high


def test_training_rows_of_champion_are_excluded():
    champion = fit_version(make_customers(2000), split={"random_state": 1})
    challenger = fit_version(make_customers(2000), split={"random_state": 2})
    row_count = len(pair_versions(challenger, champion).champion.rows)
    assert row_count == count_common_holdout_rows(champion, challenger)
    assert row_count > MIN_COMPARISON_ROWS


def test_training_rows_of_challenger_are_excluded(champion):
    training_rows = make_customers(100, seed=2)
    new_rows = make_customers(40, seed=1)
    challenger = fit_version(training_rows, test=pd.concat([new_rows, training_rows[:30]]))
    assert len(pair_versions(challenger, champion).champion.rows) == len(new_rows)


def test_edited_training_rows_without_id_are_excluded():
    max_unmatched_count = 5  # Matching by partial row hashes may miss a few rows.
    frame = make_customers(2000).drop(columns="customer_id")
    frame["score"] = make_customers(2000, seed=1).income
    champion = fit_version(frame)
    challenger = fit_version(frame.assign(income=frame.income.round()), split={"random_state": 1})
    row_count = len(pair_versions(challenger, champion).champion.rows)
    assert row_count <= count_common_holdout_rows(champion, challenger) + max_unmatched_count


def test_outputs_are_aligned_if_positive_labels_differ(champion):
    paired = pair_versions(fit_version(make_customers(ROW_COUNT), positive="No"), champion)
    np.testing.assert_allclose(paired.champion.outputs, paired.challenger.outputs, atol=0.1)


@pytest.mark.parametrize(
    ("frame", "settings", "expected_reason"),
    [
        (make_customers(ROW_COUNT), {"target": "member"}, "another target"),
        (make_customers(ROW_COUNT, task="regression"), {}, "another task"),
        (make_customers(ROW_COUNT, task="multiclass"), {}, "other labels"),
        (make_customers(ROW_COUNT).drop(columns="age"), {}, "columns that are gone: 'age'"),
        (make_customers(ROW_COUNT)[:100], {"split": {"random_state": 3}}, "too few"),
        (
            make_customers(ROW_COUNT, seed=5).assign(age=["young", "old"] * (ROW_COUNT // 2)),
            {},
            "cannot read",
        ),
    ],
)
def test_incomparable_models_raise_with_reason(champion, frame, settings, expected_reason):
    challenger = fit_version(frame, **settings)
    with pytest.raises(IncomparableModelsError, match=expected_reason):
        pair_versions(challenger, champion)


@pytest.mark.parametrize("factor", [100, 0.01])
def test_rescaled_target_is_incomparable(factor):
    frame = make_customers(ROW_COUNT, task="regression")
    challenger = fit_version(frame.assign(left=frame.left * factor))
    champion = fit_version(frame)
    with pytest.raises(IncomparableModelsError, match="other units"):
        pair_versions(challenger, champion)


def test_clearly_higher_cost_overrides_lower_log_loss():
    rng = np.random.default_rng(0)
    true_probabilities = np.where(rng.random(8000) < 0.5, 0.02, 0.6)
    target = (rng.random(8000) < true_probabilities).astype(int)

    def make_cost_predictions(probabilities):
        predictions = make_predictions("binary", target, probabilities[:, None])
        return predictions._replace(threshold=0.1, costs=(1.0, 9.0))

    always_positive = make_cost_predictions(np.maximum(true_probabilities, 0.101))
    underconfident = make_cost_predictions(np.minimum(true_probabilities, 0.2))
    without_costs = PairedPredictions(always_positive._replace(costs=()), underconfident)
    assert compare_predictions(without_costs, "log_loss").win_rate > DEFAULT_WIN_SHARE

    comparison = compare_predictions(PairedPredictions(always_positive, underconfident), "log_loss")
    assert comparison.metric == "cost"
    assert comparison.is_clear_loss

import numpy as np
import pytest

from ann_exp.evaluation.comparison import PairedPredictions, compare_predictions
from ann_exp.evaluation.metrics import MetricEstimate
from ann_exp.evaluation.safeguards import (
    find_corrupted_features,
    find_narrowed_features,
    is_near_perfect_jump,
    is_target_corrupted,
)
from ann_exp.runtime.parsing.table import make_table_from_frame
from tests.support import fit_linear_model, make_customers, make_dataset, make_predictions

IMPORTANCES = {"income": 0.5, "age": 0.3, "country": 0.2, "member": 0.0}


@pytest.fixture(scope="module")
def champion():
    return fit_linear_model(make_dataset(make_customers(800)))[0]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ()),
        ({"income": lambda frame: frame.income * 1.4}, ()),
        ({"income": lambda frame: frame.income * 100}, ("income",)),
        ({"income": lambda frame: frame.income / 100}, ("income",)),
        ({"age": None}, ("age",)),
        ({"country": lambda frame: "code " + frame.country}, ("country",)),
        ({"country": lambda frame: frame.country.where(frame.index % 2 > 0, "Peru")}, ()),
        ({"member": None}, ()),
    ],
)
def test_only_corrupted_important_features_are_found(champion, changes, expected):
    features = champion.score_table(
        make_table_from_frame(make_customers(200, seed=1).assign(**changes))
    ).features
    assert find_corrupted_features(champion, features, IMPORTANCES) == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ()),
        ({"country": "France"}, ("country",)),
        ({"country": lambda frame: frame.country.replace("NA", "France")}, ()),
        ({"age": 40}, ("age",)),
    ],
)
def test_only_features_that_lost_most_values_are_narrowed(champion, changes, expected):
    table = make_table_from_frame(make_customers(200, seed=1).assign(**changes))
    features = champion.score_table(table).features
    assert find_narrowed_features(champion, features, IMPORTANCES) == expected


def make_regression(noise, seed=0):
    signal = 100 + 10 * np.random.default_rng(0).normal(size=300)
    target = signal + 5 * np.random.default_rng(1).normal(size=300)
    outputs = target + noise * np.random.default_rng(seed + 2).normal(size=300) if noise else signal
    return make_predictions("regression", target, outputs[:, None])


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda target: target, False),
        (lambda target: target + 40, False),
        (lambda target: 2 * target - 100, False),
        (lambda target: 200 - target, True),
        (lambda target: target * 100, True),
        (lambda target: target * 0, True),
        (lambda target: target[::-1], True),
    ],
)
def test_only_rescaled_absent_or_misaligned_targets_are_corrupted(change, expected):
    honest = make_regression(0)
    changed = make_predictions("regression", change(honest.target), honest.outputs)
    scores = {"mae": MetricEstimate(4.0, 3.5, 4.5)}
    assert is_target_corrupted(changed, changed, scores) is expected


def test_new_relation_that_the_challenger_learned_is_not_corruption():
    honest = make_regression(0)
    champion = make_predictions("regression", honest.target[::-1], honest.outputs)
    challenger = champion._replace(outputs=honest.outputs[::-1])
    assert not is_target_corrupted(champion, challenger, {})


def test_labels_that_have_not_arrived_are_corrupted():
    probabilities = np.random.default_rng(0).uniform(0.1, 0.5, (300, 1))
    predictions = make_predictions("binary", np.zeros(300, int), probabilities)
    assert is_target_corrupted(predictions, predictions, {})


@pytest.mark.parametrize(
    ("challenger_noise", "champion_test_r2", "expected"),
    [(0.3, 0.8, True), (3.0, 0.8, False), (0.3, 0.995, False)],
)
def test_only_a_new_near_perfect_score_is_a_jump(challenger_noise, champion_test_r2, expected):
    paired = PairedPredictions(make_regression(challenger_noise), make_regression(0))
    scores = {"r2": MetricEstimate(*[champion_test_r2] * 3)}
    assert is_near_perfect_jump(compare_predictions(paired, "rmse"), scores) is expected

"""The decision threshold for a rare positive label, with and without misclassification costs."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import ann_exp
from ann_exp.results.jobs import TrainResult
from tests.workflows.training_options import TWO_LAYER_OPTIONS

FALSE_POSITIVE_COST = 1
FALSE_NEGATIVE_COST = 99


class TrainResults(NamedTuple):
    without_costs: TrainResult
    with_costs: TrainResult


def make_fraud_table(row_count, seed):
    """Return rows from a logistic model in `a`, of which about 2% are positive."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, 3)).round(4), columns=list("abc"))
    return frame.assign(left=rng.random(row_count) < 1 / (1 + np.exp(4.5 - 1.3 * frame.a)))


@pytest.fixture(scope="module")
def results(module_directory):
    """Versions 1 and 2 of the registered model "fraud"."""
    frame = make_fraud_table(6000, 0)
    costs = {"cost_fp": FALSE_POSITIVE_COST, "cost_fn": FALSE_NEGATIVE_COST}
    return TrainResults(
        without_costs=ann_exp.train(frame, name="fraud", **TWO_LAYER_OPTIONS),
        with_costs=ann_exp.train(frame, name="fraud", **costs, **TWO_LAYER_OPTIONS),
    )


def test_threshold_is_lowered_for_rare_label(results):
    result = results.without_costs
    assert result.threshold < 0.3
    assert "rare" in result.threshold_reason
    assert result.test["recall"] > 0.1


def test_lift_table_shows_gain_among_top_rows(results):
    lifts = {row.share: row.lift for row in results.without_costs.top}
    assert list(lifts) == [0.01, 0.05, 0.1, 0.2]
    assert lifts[0.1] > 2


def test_costs_determine_threshold(results):
    expected = FALSE_POSITIVE_COST / (FALSE_POSITIVE_COST + FALSE_NEGATIVE_COST)
    assert results.with_costs.threshold == expected


def test_gate_compares_by_cost_if_thresholds_differ(results):
    assert results.with_costs.promoted
    assert "Difference in cost" in results.with_costs.reason


@pytest.mark.usefixtures("results")
def test_evaluate_reports_cost_of_model_and_of_constant_decisions():
    rows = make_fraud_table(5000, 1)
    is_flagged = ann_exp.load("fraud").predict(rows).prediction
    costs = ann_exp.evaluate("fraud", rows, quiet=True).costs
    false_positive_costs = FALSE_POSITIVE_COST * ~rows.left
    false_negative_costs = FALSE_NEGATIVE_COST * rows.left
    expected = {
        "model": np.where(is_flagged, false_positive_costs, false_negative_costs).mean(),
        "flag_everyone": false_positive_costs.mean(),
        "flag_no_one": false_negative_costs.mean(),
    }
    assert costs == pytest.approx(expected)
    assert costs["model"] < min(costs["flag_everyone"], costs["flag_no_one"])

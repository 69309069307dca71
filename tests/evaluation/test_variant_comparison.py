"""Stored holdout predictions are paired by row, and compared as the gate compares them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from ann_exp.evaluation.comparison import (
    bootstrap_difference,
    make_holdout_comparison_set,
    pair_predictions,
)
from ann_exp.evaluation.holdout_predictions import make_dataset_predictions
from ann_exp.evaluation.shared_rows import RowMatching, find_shared_rows
from ann_exp.evaluation.variant_comparison import Outcome, compare_variants
from ann_exp.reporting.comparison_summaries import describe_outcome
from tests.support import fit_linear_model, make_customers, make_dataset


def fit_variant(frame, **settings):
    dataset = make_dataset(frame, **settings)
    predictions = fit_linear_model(dataset)[1]._replace(costs=dataset.schema.costs)
    return make_dataset_predictions(dataset, predictions)


@cache
def get_baseline():
    return fit_variant(make_customers())


def list_outcomes(*stored):
    return [evidence.outcome for evidence in compare_variants(stored, None).variants[1:]]


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_differences_equal_those_of_the_gate(task):
    frame = make_customers(task=task)
    champion = make_dataset(frame)
    champion_model, champion_predictions = fit_linear_model(champion)
    challenger = make_dataset(frame.sample(frac=1, random_state=0), drop="age")
    challenger_predictions = fit_linear_model(challenger)[1]
    paired = pair_predictions(
        make_holdout_comparison_set(challenger),
        challenger_predictions,
        champion_model,
        champion.row_index,
    )
    stored = [
        make_dataset_predictions(champion, champion_predictions),
        make_dataset_predictions(challenger, challenger_predictions),
    ]
    evidence = compare_variants(stored, None).variants[1]
    assert evidence.outcome is Outcome.WORSE
    assert list(evidence.comparisons) == challenger_predictions.metric_names
    for metric, comparison in evidence.comparisons.items():
        expected = bootstrap_difference(paired, metric)
        assert comparison.difference == pytest.approx(expected.difference, abs=1e-9)


def test_outcomes_follow_the_interval():
    frame = make_customers()
    weaker = fit_variant(frame, drop="age")
    assert list_outcomes(weaker, get_baseline()) == [Outcome.BETTER]
    assert list_outcomes(get_baseline(), get_baseline()) == [Outcome.INDISTINGUISHABLE]


def test_other_positive_label_and_costs_are_aligned():
    frame = make_customers()
    baseline = fit_variant(frame, cost_fp=1, cost_fn=3)
    flipped = fit_variant(frame, positive="No", cost_fp=3, cost_fn=1)
    comparisons = compare_variants([baseline, flipped], None).variants[1].comparisons
    assert comparisons["log_loss"].row_count == 80
    for metric in ("log_loss", "precision", "cost"):
        assert comparisons[metric].difference.value == pytest.approx(0, abs=1e-3)


def test_other_costs_are_not_compared():
    frame = make_customers()
    stored = [fit_variant(frame, cost_fp=1, cost_fn=cost) for cost in (2, 3)]
    comparison = compare_variants(stored, None)
    assert comparison.costs_differ
    assert "cost" not in comparison.variants[1].comparisons


@pytest.mark.parametrize(
    ("frame", "settings", "outcome", "phrase"),
    [
        (make_customers(), {"target": "member"}, Outcome.OTHER_TARGET, "another target"),
        (make_customers(task="regression"), {}, Outcome.OTHER_TASK, "another task"),
        (make_customers().replace({"Yes": "a", "No": "b"}), {}, Outcome.OTHER_LABELS, "labels"),
        (make_customers(), {"weight": "age"}, Outcome.OTHER_WEIGHTS, "weights ('age', not none)"),
        (make_customers().iloc[:, 2:], {}, Outcome.OTHER_COLUMNS, "other columns"),
        (make_customers(seed=1), {}, Outcome.NO_SHARED_ROWS, "share no holdout rows"),
        (make_customers()[:60], {}, Outcome.TOO_FEW_ROWS, "too few holdout rows"),
    ],
)
def test_incomparable_variant_is_explained_and_leaves_others_alone(
    frame, settings, outcome, phrase
):
    baseline = get_baseline()
    variant = fit_variant(frame, **settings)
    _, evidence, other = compare_variants([baseline, variant, baseline], None).variants
    assert evidence.outcome is outcome
    assert not evidence.comparisons
    assert other.decisive_comparison.row_count == 80
    assert phrase in describe_outcome(
        evidence, name="b", stored=variant, baseline_name="a", baseline_stored=baseline
    )


def test_rows_must_be_new_to_all_variants():
    baseline = get_baseline()
    indices = np.arange(80)
    first = replace(baseline, unseen_mask=indices < 50)
    second = replace(baseline, unseen_mask=indices >= 20)
    third = replace(baseline, unseen_mask=indices >= 45)
    evidence = compare_variants([baseline, first, second], None).variants[1]
    assert sorted(evidence.shared_rows.indices[0]) == list(range(20, 50))
    assert list_outcomes(baseline, first, third) == [Outcome.TOO_FEW_JOINT_ROWS] * 2


def test_relabelled_rows_are_not_shared():
    baseline = get_baseline()
    target_values = baseline.target_values.copy()
    target_values[:7] = 1 - target_values[:7]
    shared_rows = find_shared_rows([baseline, replace(baseline, target_values=target_values)])
    assert sorted(shared_rows.indices[1]) == list(range(7, 80))
    assert shared_rows.changed_count == 7


def test_table_with_another_column_is_paired_by_id():
    frame = make_customers()
    champion = make_dataset(frame)
    wider = frame.assign(noise=np.random.default_rng(5).normal(size=len(frame)))
    variant = fit_variant(wider, previous_splits=[(champion.schema, champion.row_index)])
    shared_rows = find_shared_rows([get_baseline(), variant])
    assert shared_rows.matching is RowMatching.ID
    assert len(shared_rows) == 80


def test_equal_rows_are_all_shared():
    frame = make_customers()[["country", "member", "left"]]
    stored = [fit_variant(frame), fit_variant(frame[::-1], drop="member")]
    assert len(find_shared_rows(stored)) == len(stored[0].outputs)


def test_training_rows_of_a_test_file_are_not_shared():
    frame = make_customers()
    test = pd.concat([make_customers(50, seed=1), frame[:30]])
    stored = [fit_variant(frame, test=test), fit_variant(frame, test=test, drop="member")]
    assert len(find_shared_rows(stored)) == 50

from types import SimpleNamespace

import pytest

from ann_exp.evaluation.comparison import PairedComparison
from ann_exp.evaluation.gate import Basis, GateDecision
from ann_exp.evaluation.metrics import MetricEstimate
from ann_exp.evaluation.safeguards import Concern, ConcernKind
from ann_exp.reporting.recommendation import list_changes, make_recommendation
from ann_exp.reporting.report_records import GateEvidence, TrainingProfile


def make_result(**fields):
    """Return the gate's fields of a `TrainResult`, by default those of a refused version 2."""
    defaults = {"version": 2, "champion": 1, "standing": "challenger"}
    return SimpleNamespace(**defaults | {"promoted": False, "held": False} | fields)


def make_gate(win_rate, passed, basis=Basis.SERVING_MODELS, **fields):
    """Return the evidence of a comparison on 400 rows, with an rmse of 9 against 10."""
    comparison = PairedComparison(
        predictions=SimpleNamespace(champion=SimpleNamespace(rows=range(400))),
        metric="rmse",
        challenger_score=9,
        champion_score=10,
        difference=MetricEstimate(-1, -2, 0),
        win_rate=win_rate,
        loss_rate=1 - win_rate,
    )
    return GateEvidence(
        decision=GateDecision(passed, basis, comparison, 0.9), incumbent=1, **fields
    )


CONCERNS = [Concern(ConcernKind.CORRUPTED_FEATURE, ("age",))]


@pytest.mark.parametrize(
    ("result", "gate", "action", "explanation"),
    [
        (make_result(promoted=True), make_gate(1, True), "Use this", "is clearly better than"),
        (make_result(promoted=True), make_gate(0.92, True), "Use this", "probably better"),
        (make_result(promoted=True), make_gate(0.5, True, Basis.FRESHER_DATA), "Use", "not proven"),
        (make_result(), make_gate(0.6, False), "Keep using version 1", "not clearly better"),
        (make_result(), make_gate(0, False), "Keep using version 1", "clearly worse"),
        (make_result(), GateEvidence(incumbent=1), "Keep using", "could not be compared"),
        (
            make_result(champion=None),
            make_gate(0, False, Basis.NAIVE_BASELINE),
            "Do not use",
            "worse than repeating",
        ),
        (make_result(held=True), make_gate(1, True), "Decide whether", "Version 1 stays in use"),
        (
            make_result(held=True),
            make_gate(1, True, concerns=CONCERNS),
            "Have the data checked",
            "version 1 relies on 'age'",
        ),
        (make_result(standing="unchanged"), GateEvidence(), "No action", "same model"),
        (make_result(version=None), GateEvidence(), "Treat this model", "not registered"),
    ],
)
def test_recommendation_follows_the_gate(result, gate, action, explanation):
    recommendation = make_recommendation(result, gate, cautions=[])
    assert recommendation.action.startswith(action)
    assert explanation in recommendation.explanation


def test_caution_makes_a_promotion_unfavorable():
    arguments = (make_result(promoted=True), make_gate(1, True))
    assert make_recommendation(*arguments, cautions=[]).is_favorable
    assert not make_recommendation(*arguments, cautions=["It runs low."]).is_favorable


def test_changes_name_the_error_the_rows_and_the_columns():
    previous = TrainingProfile(row_count=1000, column_names=["age", "city"])
    profile = TrainingProfile(row_count=1500, column_names=["age", "income"])
    assert list_changes(make_result(), make_gate(1, True, incumbent_profile=previous), profile) == [
        "On 400 rows that neither had learned from, its error is 10% lower than that of version 1.",
        "It learned from 1,500 rows, and version 1 from 1,000.",
        "It also reads 'income'.",
        "It no longer reads 'city'.",
    ]

"""What a non-technical reader should do with a model, and what changed since the last version."""

from collections.abc import Sequence
from typing import NamedTuple

from ann_exp.errors import quote_names
from ann_exp.evaluation.comparison import CLEAR_WIN_RATE
from ann_exp.evaluation.gate import Basis, GateDecision
from ann_exp.reporting.gate_verdicts import format_concern_causes
from ann_exp.reporting.number_formats import format_percentage
from ann_exp.reporting.report_records import GateEvidence, TrainingProfile
from ann_exp.results.jobs import TrainResult

BASELINE_BASES = (Basis.CONSTANT_BASELINE, Basis.NAIVE_BASELINE, Basis.SCALED_NAIVE_BASELINE)
MAX_LISTED_COLUMN_COUNT = 5


class Recommendation(NamedTuple):
    """An `action` in the imperative, and its `explanation`."""

    action: str
    explanation: str
    is_favorable: bool = False


def make_recommendation(
    result: TrainResult, gate: GateEvidence, cautions: Sequence[str]
) -> Recommendation:
    """Recommend an action for `result`. With any `cautions`, it is not favorable."""
    if result.version is None:
        return Recommendation(
            "Treat this model as an experiment.",
            "It was not registered, so it has no version and is not in use. To be put to use, it "
            "must be registered, and pass the checks that every version faces.",
        )
    status = "No version is in use."
    if result.champion:
        status = f"Version {result.champion} stays in use."
    if result.standing == "unchanged":
        return Recommendation(
            "No action is needed.", f"This is the same model as version {result.version}. {status}"
        )
    if result.held and gate.concerns:
        causes = format_concern_causes(gate.concerns, f"version {gate.incumbent}")
        return Recommendation(
            "Have the data checked before you approve this version.",
            f"It waits for approval, because {causes}. {status}",
        )
    grounds = _explain_decision(gate)
    if result.held:
        return Recommendation(
            "Decide whether to approve this version.",
            f"{grounds} It waits for approval. {status}",
            is_favorable=not cautions,
        )
    if result.promoted:
        return Recommendation(
            "Use this version with caution." if cautions else "Use this version.",
            f"{grounds} It is now the version in use.",
            is_favorable=not cautions,
        )
    if result.champion:
        return Recommendation(f"Keep using version {result.champion}.", grounds)
    return Recommendation("Do not use this version.", f"{grounds} {status}")


def _explain_decision(gate: GateEvidence) -> str:
    decision = gate.decision
    incumbent = f"version {gate.incumbent}"
    if decision is None:
        return f"This version could not be compared fairly with {incumbent}."
    if decision.basis is Basis.CONSTANT_BASELINE:
        rating = "clearly" if decision.passed else "not clearly"
        return (
            f"Over its validation and test rows, this version is {rating} better than giving every "
            "row the same answer."
        )
    if decision.basis in BASELINE_BASES:
        return "This version is clearly worse than repeating the most recent known values."
    if decision.basis is Basis.FRESHER_DATA and decision.passed:
        return (
            f"This version has learned from newer data than {incumbent}. It is not proven to be "
            "better, and it is not clearly worse."
        )
    return f"This version is {_rate_comparison(decision)} than {incumbent}."


def _rate_comparison(decision: GateDecision) -> str:
    comparison = decision.comparison
    if decision.passed:
        return "clearly better" if comparison.win_rate >= CLEAR_WIN_RATE else "probably better"
    return "clearly worse" if comparison.is_clear_loss else "not clearly better"


def list_changes(result: TrainResult, gate: GateEvidence, profile: TrainingProfile) -> list[str]:
    """Say how the version in `result`, which has `profile`, differs from the one it had to beat."""
    if result.version is None or result.standing == "unchanged":
        return []
    if gate.incumbent is None:
        return ["No version was in use before this one, so there is nothing to compare it with."]
    incumbent = f"version {gate.incumbent}"
    changes = []
    if gate.decision and gate.decision.basis not in BASELINE_BASES:
        changes.append(_describe_error_change(gate.decision, incumbent))
    if gate.incumbent_profile:
        changes += _list_profile_changes(profile, gate.incumbent_profile, incumbent)
    return changes


def _describe_error_change(decision: GateDecision, incumbent: str) -> str:
    comparison = decision.comparison
    increase = comparison.relative_error_increase
    if not increase:
        change = "the same as"
    elif increase > 1:  # A percentage is unbounded if the incumbent has almost no error.
        change = "more than twice"
    else:
        direction = "higher" if increase > 0 else "lower"
        change = f"{format_percentage(abs(increase))} {direction} than"
    sentence = (
        f"On {comparison.row_count:,} rows that neither had learned from, its error is {change} "
        f"that of {incumbent}."
    )
    if decision.basis is not Basis.SERVING_MODELS:
        sentence += " That comparison used fits that were made without those rows."
    return sentence


def _list_profile_changes(
    profile: TrainingProfile, previous: TrainingProfile, incumbent: str
) -> list[str]:
    changes = []
    if previous.row_count:  # The training rows of an external model are unknown.
        changes.append(
            f"It learned from {profile.row_count:,} rows, and {incumbent} from "
            f"{previous.row_count:,}."
        )
    added = [name for name in profile.column_names if name not in previous.column_names]
    removed = [name for name in previous.column_names if name not in profile.column_names]
    if added:
        changes.append(f"It also reads {quote_names(added, MAX_LISTED_COLUMN_COUNT)}.")
    if removed:
        changes.append(f"It no longer reads {quote_names(removed, MAX_LISTED_COLUMN_COUNT)}.")
    if not added and not removed:
        changes.append("It reads the same columns.")
    return changes

"""The gate's decisions and concerns, in words."""

from collections.abc import Sequence

from ann_exp.errors import quote_names
from ann_exp.evaluation.comparison import CLEAR_WIN_RATE, PairedComparison
from ann_exp.evaluation.gate import Basis, GateDecision
from ann_exp.evaluation.metric_definitions import METRICS
from ann_exp.evaluation.safeguards import Concern, ConcernKind
from ann_exp.reporting.number_formats import format_number

UNKNOWN_TRAINING_ROWS = "Nobody can tell from an external model which rows it was trained on."
_METHODS = {
    Basis.BACKTEST: "No row is new to this version, so a backtest stands in for it: its recipe, "
    "trained without those rows. Version {version} is the model that serves.",
    Basis.RECIPES: "Too few rows are new to the models that serve, so their recipes were "
    "compared, each trained without those rows.",
}
_CONCERNS = {
    ConcernKind.LEAKAGE: "it reads {columns}, which gives the target away",
    ConcernKind.SUSPECTED_LEAKAGE: "{columns} is newly and suspiciously predictive, which may be "
    "target leakage",
    ConcernKind.DROPPED_COLUMN: "it reads {columns}, which this registered model drops",
    ConcernKind.NEAR_PERFECT_SCORE: "its score has jumped to near perfect, which usually means "
    "that a column leaks the target, or that it was trained on these rows",
    ConcernKind.CORRUPTED_FEATURE: "{champion} relies on {columns}, which in the new rows is "
    "blank, recoded or in other units",
    ConcernKind.NARROWED_FEATURE: "{champion} relies on {columns}, most of whose values this "
    "table lacks",
    ConcernKind.CORRUPTED_TARGET: "the targets of the new rows look incomplete, rescaled, inverted "
    "or attached to the wrong rows",
}


def format_decision(decision: GateDecision, champion_version: int | None) -> str:
    """Explain `decision`, which concerns a baseline or the version `champion_version`."""
    comparison = decision.comparison
    if decision.basis is Basis.CONSTANT_BASELINE:
        return _format_constant_decision(decision)
    if decision.basis in (Basis.NAIVE_BASELINE, Basis.SCALED_NAIVE_BASELINE):
        rows = f"on the earliest {comparison.row_count:,} holdout rows"
        if decision.basis is Basis.SCALED_NAIVE_BASELINE:
            rows += ", with each series' errors divided by its usual naive error"
        return (
            f"It clearly loses to the naive baseline on the rows that come next: {rows}, "
            f"{_format_scores(comparison)}."
        )
    champion = f"version {champion_version}"
    if decision.basis is Basis.FRESHER_DATA:
        return _format_fresher_data_decision(decision, champion)
    outcome = "It beats" if decision.passed else "It does not clearly beat"
    if comparison.loss_rate >= CLEAR_WIN_RATE:
        outcome = "It is worse than"
    sentences = [
        f"{outcome} {champion}: it wins in {comparison.win_rate:.1%} of resamples "
        f"({_format_rate(decision.required_win_rate)} needed) of {comparison.row_count:,} rows "
        "that neither trained on.",
        _format_difference(comparison, champion),
    ]
    if method := _METHODS.get(decision.basis):
        sentences.append(method.format(version=champion_version))
    return " ".join(sentences)


def _format_constant_decision(decision: GateDecision) -> str:
    comparison = decision.comparison
    evidence = (
        f"in {comparison.win_rate:.1%} of resamples of {comparison.row_count:,} rows that it was "
        f"not trained on ({_format_rate(decision.required_win_rate)} needed): "
        f"{_format_scores(comparison)}"
    )
    if decision.passed:
        return f"It beats the constant baseline {evidence}."
    return f"It is not clearly better than the constant baseline. It wins {evidence}."


def _format_fresher_data_decision(decision: GateDecision, champion: str) -> str:
    comparison = decision.comparison
    evidence = f"on {comparison.row_count:,} rows that neither saw, {_format_scores(comparison)}"
    if decision.passed:
        return (
            f"It passes for its fresher data, not for a proven gain. The rows after the training "
            f"of {champion} cannot tell the two apart, and its recipe is not clearly worse: "
            f"{evidence}."
        )
    return (
        f"Its recipe is clearly worse than that of {champion}, which its fresher data does not "
        f"excuse: {evidence}."
    )


def _format_rate(rate: float) -> str:
    return f"{100 * rate:.3g}%"


def _format_scores(comparison: PairedComparison) -> str:
    return (
        f"its {comparison.metric} is {format_number(comparison.challenger_score, 4)} against "
        f"{format_number(comparison.champion_score, 4)}"
    )


def _format_difference(comparison: PairedComparison, champion: str) -> str:
    direction = "higher" if METRICS[comparison.metric].greater_is_better else "lower"
    return (
        f"Difference in {comparison.metric} from {champion}: {comparison.difference}, where "
        f"{direction} is better."
    )


def format_concerns(concerns: Sequence[Concern]) -> str:
    """Say why a version with these `concerns` needs approval."""
    causes = format_concern_causes(concerns, "the champion")
    return f"It waits for a person, because {causes}. If that is as it should be, promote it."


def format_concern_causes(concerns: Sequence[Concern], champion: str) -> str:
    """Complete the clause "because ..." for `concerns`. `champion` names the champion."""
    return "; and because ".join(
        _CONCERNS[concern.kind].format(columns=quote_names(concern.columns), champion=champion)
        for concern in concerns
    )

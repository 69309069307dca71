"""Judge a new version against the baselines and the champion. Nothing is written here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ann_exp.config.experiment import ExperimentConfig
from ann_exp.datatypes.tags import REFIT_TAG
from ann_exp.errors import CorruptArtifactError, quote_names
from ann_exp.evaluation.bootstrap import compute_bootstrap_intervals
from ann_exp.evaluation.comparison import (
    IncomparableModelsError,
    PairedComparison,
    PairedPredictions,
)
from ann_exp.evaluation.export_checks import find_export_concern
from ann_exp.evaluation.gate import (
    Basis,
    Challenger,
    Champion,
    FittedModel,
    GateDecision,
    NaiveEvidence,
    compare_with_constant,
    find_loss_to_naive,
    judge_challenger,
    judge_first_version,
)
from ann_exp.evaluation.metrics import MetricEstimates
from ann_exp.evaluation.safeguards import (
    Concern,
    ConcernKind,
    is_near_perfect_jump,
)
from ann_exp.monitoring.drift import detect_feature_drift
from ann_exp.reporting.gate_verdicts import UNKNOWN_TRAINING_ROWS, format_concerns, format_decision
from ann_exp.results.registry import ModelVersion
from ann_exp.tracking.registry.versions import (
    load_model,
    load_pre_refit_model,
    load_row_index,
    read_importances,
    read_test_scores,
    resolve_version,
)
from ann_exp.tracking.store import Store

SUSPICIOUS_COLUMNS_TAG = "mlflow.ann_exp.suspicious_columns"


@dataclass(frozen=True)
class GateInput:
    """The evidence about a new version."""

    experiment: ExperimentConfig
    metric: str
    challenger: Challenger
    against_constant: PairedPredictions
    against_naive: NaiveEvidence | None = None
    suspicious_columns: Sequence[str] = ()  # They need approval unless the champion had them.
    concerns: Sequence[Concern] = ()  # They need approval in any case.


@dataclass(frozen=True)
class Verdict:
    passed: bool  # the comparison
    reason: str
    concerns: Sequence[Concern] = ()  # for which a version that passed needs approval
    decisive_comparison: PairedComparison | None = None
    # The key is a column heading.
    champion_scores: dict[str, MetricEstimates] = field(default_factory=dict)
    decision: GateDecision | None = None  # None if there was no fair comparison
    champion: Champion | None = None  # the one that it was compared with


def judge_version(
    store: Store, version: ModelVersion, champion_number: int | None, gate_input: GateInput
) -> Verdict:
    """Judge `version` against the version `champion_number`, or as a first version if None."""
    constant = compare_with_constant(gate_input.against_constant, gate_input.metric)
    if champion_number is None:
        return _judge_first_version(constant, gate_input)
    try:
        champion_version = resolve_version(store, f"{version.name}/{champion_number}")
        champion = load_champion(store, champion_version)
        decision = judge_challenger(
            gate_input.challenger, champion, gate_input.metric, gate_input.experiment.win_share
        )
    except (IncomparableModelsError, CorruptArtifactError) as error:
        cause = str(error).rstrip(".")
        return Verdict(
            passed=False,
            reason=f"There is no fair comparison with version {champion_number}, so it is not "
            f"replaced: {cause}.",
        )

    comparison = decision.comparison
    sentences = [format_decision(decision, champion_number)]
    passed = decision.passed
    final_decision = decision
    concerns: list[Concern] = []
    if passed and constant.loss_rate > 0.5:
        passed = False
        final_decision = judge_first_version(constant)
        sentences.insert(0, format_decision(final_decision, None))
    elif passed:
        concerns = list(_find_concerns(store, champion_version, champion, decision, gate_input))
    if version.is_external or champion_version.is_external:
        sentences.append(UNKNOWN_TRAINING_ROWS)
    if concerns:
        sentences.insert(0, format_concerns(concerns))
    elif decision.basis in (Basis.SERVING_MODELS, Basis.BACKTEST):
        features = comparison.predictions.champion.rows.features
        model = champion.serving.model
        if drifted := sorted(
            detect_feature_drift(model.schema, model.drift_reference, features).columns
        ):
            sentences.append(
                f"Since version {champion_number} was trained, {quote_names(drifted)} moved."
            )
    heading = f"version {champion_number}"
    if comparison.row_count < len(gate_input.challenger.predictions.rows):
        heading += f" ({comparison.row_count:,} of the rows)"
    return Verdict(
        passed=passed,
        reason=" ".join(sentences),
        concerns=concerns,
        decisive_comparison=None if decision.basis is Basis.FRESHER_DATA else comparison,
        champion_scores={heading: compute_bootstrap_intervals(comparison.predictions.champion)},
        decision=final_decision,
        champion=champion,
    )


def load_champion(store: Store, version: ModelVersion) -> Champion:
    """Load the model that `version` serves and, if it was refitted, the model before the refit."""
    serving = FittedModel(load_model(store, version), load_row_index(store, version))
    if REFIT_TAG not in version.tags:
        return Champion(serving)
    return Champion(serving, FittedModel(*load_pre_refit_model(store, version)))


def _judge_first_version(constant: PairedComparison, gate_input: GateInput) -> Verdict:
    decision = judge_first_version(constant)
    if decision.passed and gate_input.against_naive:
        decision = find_loss_to_naive(gate_input.against_naive, gate_input.metric) or decision
    reason = format_decision(decision, None)
    concerns = gate_input.concerns if decision.passed else ()
    if concerns:
        reason = f"{format_concerns(concerns)} {reason}"
    return Verdict(
        passed=decision.passed,
        reason=reason,
        concerns=concerns,
        decisive_comparison=decision.comparison,
        decision=decision,
    )


def _find_concerns(
    store: Store,
    champion_version: ModelVersion,
    champion: Champion,
    decision: GateDecision,
    gate_input: GateInput,
) -> Iterator[Concern]:
    """Yield the reasons for which a version that passed with `decision` needs approval."""
    yield from gate_input.concerns
    accepted_columns = _list_accepted_suspects(champion_version, champion)
    table = gate_input.challenger.comparison_set.holdout.table
    accepted_headers = table.find_columns(accepted_columns).values()
    new_suspects = [name for name in gate_input.suspicious_columns if name not in accepted_headers]
    if new_suspects:
        yield Concern(ConcernKind.SUSPECTED_LEAKAGE, tuple(new_suspects))
    test_scores = read_test_scores(store, champion_version)
    if is_near_perfect_jump(decision.comparison, test_scores):
        yield Concern(ConcernKind.NEAR_PERFECT_SCORE)
    importances = read_importances(store, champion_version)
    concern = find_export_concern(
        gate_input.challenger, champion, decision, importances=importances, test_scores=test_scores
    )
    if concern:
        yield concern


def _list_accepted_suspects(champion_version: ModelVersion, champion: Champion) -> list[str]:
    """Return the suspiciously predictive columns with which `champion` became the champion."""
    if SUSPICIOUS_COLUMNS_TAG in champion_version.tags:
        return champion_version.tags[SUSPICIOUS_COLUMNS_TAG].splitlines()[1:]
    return champion.serving.model.schema.names  # Releases up to 0.3.0 did not record them.


def format_suspicious_columns(columns: Sequence[str]) -> str:
    """Return the value of `SUSPICIOUS_COLUMNS_TAG`: the number of `columns`, then one a line."""
    return "\n".join([str(len(columns)), *columns])

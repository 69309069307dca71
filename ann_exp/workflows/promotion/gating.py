"""Register a version, apply the gate's verdict to it, and move the aliases accordingly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from ann_exp.datatypes.tags import (
    CHAMPION,
    DIGEST_TAG,
    JUDGED_AGAINST_TAG,
    REASON_TAG,
    TEST_SCORE_TAG_PREFIX,
    VERDICT_TAG,
    GateVerdict,
)
from ann_exp.evaluation.gate import Champion, GateDecision
from ann_exp.evaluation.metrics import MetricEstimates
from ann_exp.evaluation.safeguards import Concern
from ann_exp.reporting.registry_summaries import format_uncompared_note
from ann_exp.results.jobs import GateOutcome, VersionStanding
from ann_exp.results.registry import ModelVersion
from ann_exp.tracking.registry.alias_history import (
    list_previous_champions,
    load_alias_history,
    lock_aliases,
    refresh_version_descriptions,
    set_champion,
)
from ann_exp.tracking.registry.versions import (
    add_version,
    annotate_version,
    find_latest_version,
    find_version,
    get_aliases,
    resolve_version,
    set_challenger,
)
from ann_exp.tracking.store import Store
from ann_exp.tracking.store_errors import suppress_mlflow_errors
from ann_exp.workflows.promotion.verdict import (
    SUSPICIOUS_COLUMNS_TAG,
    GateInput,
    Verdict,
    format_suspicious_columns,
    judge_version,
)

CONCERNS_TAG = "concerns"  # on a version that a safeguard held


@dataclass(frozen=True)
class GateResult:
    version: ModelVersion
    outcome: GateOutcome
    rivals: dict[str, MetricEstimates]  # the champion that it was compared with, if any
    # These have their defaults if an earlier command judged the version.
    decision: GateDecision | None = None
    concerns: Sequence[Concern] = ()
    incumbent: int | None = None  # the version that it had to beat
    champion: Champion | None = None  # the models of `incumbent`, if they could be compared


def format_score_tags(scores: MetricEstimates, metric: str) -> dict[str, str]:
    """Return version tags for `metric` and for the first two of the test `scores`."""
    metric_names = dict.fromkeys([metric, *list(scores)[:2]])
    return {
        TEST_SCORE_TAG_PREFIX + name: str(scores[name]) for name in metric_names if name in scores
    }


def register_once(
    store: Store, name: str, *, model_id: str, run_id: str, tags: dict[str, str]
) -> ModelVersion:
    """Register `model_id` under `name`, unless a version has the digest that is among `tags`."""
    with suppress_mlflow_errors("RESOURCE_ALREADY_EXISTS"):
        store.client.create_registered_model(name)
    with lock_aliases(store, name):  # An identical command may be running.
        existing = find_latest_version(store, name, tags[DIGEST_TAG])
        return existing or add_version(store, name, model_id, run_id, tags)


def apply_gate(store: Store, version: ModelVersion, gate_input: GateInput) -> GateResult:
    """Judge `version` unless it was judged before, and give it the alias that it has earned."""
    name = version.name
    number = version.version
    judge_against = cache(partial(judge_version, store, version, gate_input=gate_input))
    if VERDICT_TAG not in version.tags:
        # A backtest trains networks, which must not block a rollback. The lock then finds the
        # verdict in the cache, unless the champion has changed meanwhile.
        judge_against(_find_incumbent(store, version))
    verdict = None
    incumbent = None
    standing: VersionStanding = "unchanged"
    with lock_aliases(store, name):
        version = resolve_version(store, f"{name}/{number}")  # Another process may have judged it.
        if VERDICT_TAG in version.tags:
            reason = _describe_earlier_verdict(store, version)
        else:
            incumbent = _find_incumbent(store, version)
            verdict = _apply_verdict(store, version, incumbent, judge_against, gate_input)
            reason = verdict.reason
            standing = "new model" if incumbent is None else "challenger"
            version = resolve_version(store, f"{name}/{number}")
        champion = get_aliases(store, name).get(CHAMPION)
        refresh_version_descriptions(store, name)
    outcome = version.tags[VERDICT_TAG]
    # A pipeline that does not expect to wait for approval must hear of a safeguard's hold.
    is_unexpected_hold = CONCERNS_TAG in version.tags and not gate_input.experiment.hold
    passed = champion == number or (
        outcome in (GateVerdict.PROMOTED, GateVerdict.HELD) and not is_unexpected_hold
    )
    release = GateOutcome(
        model=name,
        version=number,
        promoted=outcome == GateVerdict.PROMOTED and standing != "unchanged",
        passed=passed,
        held=outcome == GateVerdict.HELD and not _was_champion(store, version),
        reason=reason,
        standing=standing,
        champion=champion,
        failed_on=["refused"] if gate_input.experiment.fail_on and not passed else [],
    )
    if not verdict:
        return GateResult(version, release, rivals={})
    return GateResult(
        version,
        release,
        rivals=verdict.champion_scores,
        decision=verdict.decision,
        concerns=verdict.concerns,
        incumbent=incumbent,
        champion=verdict.champion,
    )


def _was_champion(store: Store, version: ModelVersion) -> bool:
    return any(
        change.to_version == version.version for change in load_alias_history(store, version.name)
    )


def _describe_earlier_verdict(store: Store, version: ModelVersion) -> str:
    """Restate the verdict of `version`. A later rollback by a person is not undone."""
    prefix = f"It is identical to version {version.version}"
    champion = get_aliases(store, version.name).get(CHAMPION)
    if champion == version.version:
        return f"{prefix}, which is the champion."
    if _was_champion(store, version):
        return f"{prefix}, which was champion and has since been replaced or removed."
    description = f"{prefix}, whose verdict then was: {version.tags[REASON_TAG]}"
    if champion and version.tags.get(JUDGED_AGAINST_TAG) != str(champion):
        description += f" {format_uncompared_note(champion)}"
    return description


def _find_incumbent(store: Store, version: ModelVersion) -> int | None:
    """Return the version that `version` must beat, or did beat if it has been promoted."""
    history = load_alias_history(store, version.name)
    for change in history:
        if change.to_version == version.version:
            return change.from_version
    if champion := get_aliases(store, version.name).get(CHAMPION):
        return champion
    # If the champion was deleted, the one before it is still the one to beat.
    for number in list_previous_champions(history):
        if find_version(store, version.name, number):
            return number
    return None


def _apply_verdict(
    store: Store,
    version: ModelVersion,
    incumbent: int | None,
    judge_against: Callable[[int | None], Verdict],
    gate_input: GateInput,
) -> Verdict:
    """Tag `version` with its verdict against `incumbent`, and move the locked aliases."""
    name = version.name
    promotions = [
        change for change in load_alias_history(store, name) if change.to_version == version.version
    ]
    if promotions:  # by a command that died before it could tag the version
        verdict = Verdict(passed=True, reason=promotions[0].reason)
    else:
        verdict = judge_against(incumbent)
    if incumbent and not verdict.passed and CHAMPION not in get_aliases(store, name):
        remedy = f"The champion was removed; `ann-exp rollback` restores version {incumbent}."
        verdict = replace(verdict, reason=f"{verdict.reason} {remedy}")

    tags = {
        REASON_TAG: verdict.reason,
        SUSPICIOUS_COLUMNS_TAG: format_suspicious_columns(gate_input.suspicious_columns),
    }
    if comparison := verdict.decisive_comparison:
        tags["win_share"] = f"{comparison.win_rate:.3f}"
    if comparison and incumbent:
        tags["difference"] = str(comparison.difference)
    if incumbent:
        tags[JUDGED_AGAINST_TAG] = str(incumbent)
    if verdict.concerns:
        tags[CONCERNS_TAG] = ", ".join(concern.kind.name.lower() for concern in verdict.concerns)
    annotate_version(store, version, tags)
    if not verdict.passed:
        outcome = GateVerdict.NOT_PROMOTED
    elif (verdict.concerns or gate_input.experiment.hold) and not promotions:
        outcome = GateVerdict.HELD
    else:
        outcome = GateVerdict.PROMOTED
    if outcome != GateVerdict.PROMOTED:
        set_challenger(store, version)
    elif not promotions:
        set_champion(store, name, version.version, "gate", verdict.reason)
    annotate_version(store, version, {VERDICT_TAG: outcome})
    return verdict

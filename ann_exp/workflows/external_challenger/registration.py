"""Log an external model to MLflow, register it as a model version, and apply the promotion gate."""

import json

from ann_exp.datatypes.tags import (
    DATA_HASH_TAG,
    DESCRIPTION_TAG,
    DIGEST_TAG,
    EXTERNAL_TAG,
    NAME_TAG,
    ROLE_TAG,
    SEARCH_RUN_TAG,
    RunRole,
)
from ann_exp.evaluation.bootstrap import compute_bootstrap_intervals
from ann_exp.evaluation.importance import compute_external_importances
from ann_exp.evaluation.metrics import MetricEstimates
from ann_exp.reporting.training_summaries import format_challenge_description
from ann_exp.results.jobs import ChallengeResult
from ann_exp.tracking.registry.alias_history import refresh_version_descriptions
from ann_exp.tracking.registry.external_artifacts import compute_external_digest, log_external_model
from ann_exp.tracking.registry.model_settings import SettingsUpdate, save_model_settings
from ann_exp.tracking.registry.version_descriptions import format_run_name
from ann_exp.tracking.registry.versions import (
    IMPORTANCE_FILE,
    annotate_version,
    find_latest_version,
)
from ann_exp.tracking.runs import (
    RunUpdate,
    create_run,
    filter_unlogged_params,
    find_launcher_run,
    make_score_metrics,
    manage_run_status,
    update_run,
)
from ann_exp.tracking.searches.stored_predictions import log_holdout_predictions
from ann_exp.tracking.store import Store, get_or_create_experiment
from ann_exp.workflows.external_challenger.scoring import ExternalChallenger
from ann_exp.workflows.promotion.gating import (
    GateResult,
    apply_gate,
    format_score_tags,
    register_once,
)
from ann_exp.workflows.promotion.verdict import GateInput

RUN_NAME = "external model"


def register_external_challenger(
    store: Store,
    challenger: ExternalChallenger,
    gate_input: GateInput,
    *,
    origin: str,
    data_hash: str,
    settings_update: SettingsUpdate,
    notes: list[str],
) -> ChallengeResult:
    """Register `challenger`, unless a version has the same digest, and judge it in a new run.

    `origin` is the model's URI without credentials, and `data_hash` identifies the labelled table.
    """
    name = gate_input.experiment.name
    scores = compute_bootstrap_intervals(challenger.predictions)
    digest = compute_external_digest(challenger.pyfunc, challenger.model)
    experiment_id = get_or_create_experiment(store, name)
    run_id = find_launcher_run(store, experiment_id)
    if not run_id:
        run_id = create_run(store, experiment_id, RUN_NAME, {})
    target = challenger.model.schema.target
    params = {
        "origin": origin,
        "target": target.name,
        "task": target.task,
        "metric": gate_input.metric,
        "test_rows": len(challenger.predictions.rows),
    }
    with manage_run_status(store, run_id):
        run_update = RunUpdate(
            params=filter_unlogged_params(store, run_id, params),
            metrics=make_score_metrics("test", scores),
            tags={ROLE_TAG: RunRole.EXTERNAL_MODEL, DATA_HASH_TAG: data_hash},
            files={
                "experiment.yaml": gate_input.experiment.to_yaml(),
                IMPORTANCE_FILE: _serialize_importances(challenger),
            },
        )
        update_run(store, run_id, run_update)
        log_holdout_predictions(store, run_id, challenger.holdout_predictions)

        version = find_latest_version(store, name, digest)
        if not version:
            model_id = log_external_model(
                store,
                experiment_id,
                run_id,
                challenger.pyfunc,
                challenger.model,
                challenger.row_index,
            )
            tags = format_score_tags(scores, gate_input.metric) | {
                DATA_HASH_TAG: data_hash,
                EXTERNAL_TAG: origin,
                SEARCH_RUN_TAG: run_id,
                DIGEST_TAG: digest,
            }
            version = register_once(store, name, model_id=model_id, run_id=run_id, tags=tags)
        save_model_settings(store, name, target, settings_update)
        result = _make_challenge_result(
            apply_gate(store, version, gate_input),
            scores,
            metric=gate_input.metric,
            row_count=len(challenger.predictions.rows),
            run_id=run_id,
            notes=notes,
        )

        description = format_challenge_description(result, origin)
        run_name = format_run_name(RUN_NAME, version.version, result.champion)
        update_run(
            store, run_id, RunUpdate(tags={NAME_TAG: run_name, DESCRIPTION_TAG: description})
        )
        if result.standing != "unchanged":
            link = f"[The run that judged it](#/experiments/{experiment_id}/runs/{run_id})"
            annotate_version(store, version, {}, f"{link}\n\n{description}")
            refresh_version_descriptions(store, name)
    return result


def _serialize_importances(challenger: ExternalChallenger) -> str:
    importances = compute_external_importances(
        challenger.model, challenger.model_output, challenger.predictions.rows
    )
    return json.dumps(importances, indent=1)


def _make_challenge_result(
    gate_result: GateResult,
    scores: MetricEstimates,
    *,
    metric: str,
    row_count: int,
    run_id: str,
    notes: list[str],
) -> ChallengeResult:
    if metric not in scores:  # A model that gives only labels has no metric of probabilities.
        metric = next(iter(scores))
    outcome = gate_result.outcome
    return ChallengeResult(
        model=outcome.model,
        version=outcome.version,
        promoted=outcome.promoted,
        passed=outcome.passed,
        held=outcome.held,
        reason=outcome.reason,
        standing=outcome.standing,
        champion=outcome.champion,
        failed_on=outcome.failed_on,
        metric=metric,
        test_rows=row_count,
        test={name: score.value for name, score in scores.items()},
        test_intervals=scores,
        rivals=gate_result.rivals,
        run_id=run_id,
        notes=notes,
    )

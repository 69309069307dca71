"""Register the winner of a search as a model version, and put it through the promotion gate."""

import hashlib

from ann_exp.datatypes.tags import (
    DATA_HASH_TAG,
    DIGEST_TAG,
    REFIT_TAG,
    SEARCH_RUN_TAG,
    SEED_TAG,
    VERDICT_TAG,
)
from ann_exp.evaluation.comparison import make_holdout_comparison_set
from ann_exp.evaluation.gate import Challenger, Timeline
from ann_exp.reporting.training_summaries import REFIT_NOTE
from ann_exp.runtime.serialization.model_format import serialize_model
from ann_exp.runtime.trained_model import TrainedModel
from ann_exp.tracking.registry.model_settings import save_model_settings
from ann_exp.tracking.runs import RunUpdate, update_run
from ann_exp.tracking.searches.search_runs import SearchRuns
from ann_exp.tracking.searches.search_tags import WINNER_MODEL_TAG, WINNER_RUN_TAG
from ann_exp.workflows.promotion.gating import (
    GateResult,
    apply_gate,
    format_score_tags,
    register_once,
)
from ann_exp.workflows.promotion.verdict import GateInput
from ann_exp.workflows.train.holdout_evaluation import HoldoutEvaluation
from ann_exp.workflows.train.model_logging import PendingExport, log_exported_model
from ann_exp.workflows.train.preparation import TrainingJob
from ann_exp.workflows.train.round_trip import check_round_trip


def register_and_gate(
    job: TrainingJob,
    runs: SearchRuns,
    exports: list[PendingExport],
    evaluation: HoldoutEvaluation,
    timeline: Timeline | None,
) -> GateResult | None:
    """Log all `exports`, and register and gate the first, which is the winner.

    Return None, and leave the registry untouched, if the experiment of `job` has --no-register.

    `evaluation` holds the winner's holdout scores, and `timeline` describes a time split.
    """
    store = runs.store
    name = job.experiment.name
    winner = exports[0]
    model = winner.package.model
    is_refitted = winner.package.pre_refit is not None
    model_ids = [log_exported_model(runs, export) for export in exports]

    tags = make_version_tags(job, runs, exports, evaluation)
    winner_tags = {
        WINNER_MODEL_TAG: model_ids[0],
        WINNER_RUN_TAG: winner.run_id,
        DIGEST_TAG: tags[DIGEST_TAG],
    }
    update_run(store, runs.parent_run_id, RunUpdate(tags=winner_tags))
    if not job.experiment.register_model:
        return None

    version = register_once(store, name, model_id=model_ids[0], run_id=winner.run_id, tags=tags)
    if VERDICT_TAG not in version.tags:  # A version that has a verdict was checked before.
        check_round_trip(store, version, model, job.dataset)
    save_model_settings(
        store, name, job.dataset.schema.target, job.settings_update, version.version
    )

    challenger = Challenger(
        comparison_set=make_holdout_comparison_set(job.dataset),
        predictions=evaluation.test,
        is_refitted=is_refitted,
        timeline=timeline,
    )
    gate_input = GateInput(
        experiment=job.experiment,
        metric=job.metric,
        challenger=challenger,
        against_constant=evaluation.against_constant,
        against_naive=evaluation.against_naive,
        suspicious_columns=job.dataset.summary.suspicious_columns,
    )
    return apply_gate(store, version, gate_input)


def make_version_tags(
    job: TrainingJob, runs: SearchRuns, exports: list[PendingExport], evaluation: HoldoutEvaluation
) -> dict[str, str]:
    """Return the tags with which the winner, the first of `exports`, is registered."""
    package = exports[0].package
    tags = format_score_tags(evaluation.scores, job.metric) | {
        SEED_TAG: str(job.experiment.seed),
        DATA_HASH_TAG: job.data_hash,
        SEARCH_RUN_TAG: runs.parent_run_id,
        DIGEST_TAG: _compute_version_digest(package.model, job.fingerprint),
    }
    if package.pre_refit is not None:
        tags[REFIT_TAG] = REFIT_NOTE
    return tags


def _compute_version_digest(model: TrainedModel, search_fingerprint: str) -> str:
    """Return the content hash by which a repeated command finds its version in the registry."""
    return hashlib.sha256(serialize_model(model) + search_fingerprint.encode()).hexdigest()

"""Collect what the HTML report shows from the steps of a training job, and render it."""

import numpy as np

from ann_exp.evaluation.periods import TimeRange
from ann_exp.reporting.html_report import render_html_report
from ann_exp.reporting.report_records import (
    GateEvidence,
    MemberRecord,
    ReportInput,
    SplitMethod,
    SplitRecord,
    TrainingProfile,
)
from ann_exp.results.jobs import TrainResult
from ann_exp.splitting.row_index import TRAIN
from ann_exp.workflows.promotion.gating import GateResult
from ann_exp.workflows.train.holdout_evaluation import HoldoutEvaluation
from ann_exp.workflows.train.model_selection import ModelSelection
from ann_exp.workflows.train.preparation import TrainingJob
from ann_exp.workflows.train.search_step import SearchResult


def build_report(
    job: TrainingJob,
    search_result: SearchResult,
    selection: ModelSelection,
    *,
    evaluation: HoldoutEvaluation,
    result: TrainResult,
    gate_result: GateResult | None,
    trained_at: str,
) -> str:
    """Return the HTML report of `job`. `gate_result` is None if no version was registered."""
    final_dataset = job.full_dataset or job.dataset
    report_input = ReportInput(
        trained_at=trained_at,
        registered_at=gate_result.version.created if gate_result else None,
        registered_by=job.registered_by,
        target=job.dataset.schema.target,
        profile=TrainingProfile(
            row_count=len(final_dataset.train), column_names=final_dataset.schema.names
        ),
        gate=_collect_gate_evidence(gate_result),
        suspicious_columns=job.dataset.summary.suspicious_columns,
        holdout_predictions=evaluation.test,
        periods=evaluation.periods,
        partial_dependences=evaluation.partial_dependences,
        plots=evaluation.plots,
        baseline_names=list(evaluation.baselines),
        members=_list_members(search_result, selection),
        split=_make_split_record(job),
        lineage=job.lineage,
        seed=job.experiment.seed,
    )
    return render_html_report(result, report_input)


def _collect_gate_evidence(gate_result: GateResult | None) -> GateEvidence:
    if gate_result is None:
        return GateEvidence()
    incumbent_profile = None
    if gate_result.champion:
        serving = gate_result.champion.serving
        incumbent_profile = TrainingProfile(
            row_count=int(np.sum(serving.rows.split_labels == TRAIN)),
            column_names=serving.model.schema.names,
        )
    return GateEvidence(
        decision=gate_result.decision,
        concerns=gate_result.concerns,
        incumbent=gate_result.incumbent,
        incumbent_profile=incumbent_profile,
    )


def _list_members(search_result: SearchResult, selection: ModelSelection) -> list[MemberRecord]:
    """Describe each member of the winner of `selection`, under its name in the leaderboard."""
    configs = {trial.config.number: trial.config for trial in search_result.ranked_trials}
    members = []
    for key, weight in selection.winner.member_weights.items():
        if isinstance(key, int):
            members.append(MemberRecord(f"trial {key}", weight, configs[key].params))
        else:
            members.append(MemberRecord(f"{key} baseline", weight, {}))
    return members


def _make_split_record(job: TrainingJob) -> SplitRecord:
    dataset = job.dataset
    random_state = job.experiment.split.random_state
    training_range = None
    if job.time_split:
        times = job.time_split.training_times
        training_range = TimeRange(float(times[0]), float(times[-1]))
    if job.lineage.test_data:
        method = SplitMethod.TEST_FILE
    elif job.time_split:
        method = SplitMethod.TIME
    elif random_state is not None:
        method = SplitMethod.RANDOM
    else:
        method = SplitMethod.CONTENT_HASH
    return SplitRecord(
        method=method,
        fold_count=len(job.folds.splits),
        group_column=None if job.time_split else dataset.row_index.identity.group,
        random_state=random_state,
        training_range=training_range,
        refit_row_count=len(job.full_dataset.train) if job.full_dataset else None,
    )

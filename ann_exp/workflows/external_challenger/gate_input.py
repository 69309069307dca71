"""Prepare an external model for the promotion gate, and check its inputs for target leakage."""

from collections.abc import Iterable

import numpy as np

from ann_exp.config.experiment import ExperimentConfig
from ann_exp.evaluation.comparison import PairedPredictions, make_table_comparison_set
from ann_exp.evaluation.constant_predictions import make_constant_predictions
from ann_exp.evaluation.gate import Challenger
from ann_exp.evaluation.importance import is_column_used
from ann_exp.evaluation.metric_definitions import choose_metric
from ann_exp.evaluation.safeguards import Concern, ConcernKind
from ann_exp.validation.leakage import find_leakage
from ann_exp.validation.leakage_findings import Severity
from ann_exp.workflows.external_challenger.scoring import ExternalChallenger
from ann_exp.workflows.promotion.verdict import GateInput


def make_gate_input(experiment: ExperimentConfig, challenger: ExternalChallenger) -> GateInput:
    """Gather the evidence about `challenger`.

    A column that leaks the target, or that `experiment` drops, counts only if the model uses it.
    """
    target = challenger.model.schema.target
    table = challenger.model_output.table
    predictions = challenger.predictions
    metric = choose_metric(target.task, experiment.metric)
    flagged_columns = _find_leaking_columns(experiment, challenger)

    concerns = []
    dropped_columns = _select_used_columns(challenger, table.find_columns(experiment.drop).values())
    if dropped_columns:
        concerns.append(Concern(ConcernKind.DROPPED_COLUMN, dropped_columns))
    leaking_columns = _select_used_columns(
        challenger, [name for name in flagged_columns[Severity.STOP] if name not in dropped_columns]
    )
    if leaking_columns:
        concerns.append(Concern(ConcernKind.LEAKAGE, leaking_columns))

    unseen_mask = np.ones(len(table), bool)
    comparison_set = make_table_comparison_set(table, target, predictions.target, unseen_mask)
    constant_predictions = make_constant_predictions(predictions, metric)
    return GateInput(
        experiment=experiment,
        metric=metric,
        challenger=Challenger(comparison_set, predictions),
        against_constant=PairedPredictions(predictions, constant_predictions),
        suspicious_columns=_select_used_columns(challenger, flagged_columns[Severity.SUSPICIOUS]),
        concerns=concerns,
    )


def _find_leaking_columns(
    experiment: ExperimentConfig, challenger: ExternalChallenger
) -> dict[Severity, list[str]]:
    """Return the columns that the leakage checks flag in the table of `challenger`, by severity."""
    table = challenger.model_output.table
    rows = challenger.predictions.rows
    # A trend over the time column is no leakage.
    exempt_columns = table.find_columns([*experiment.keep, experiment.split.time or ""]).values()
    findings = find_leakage(
        challenger.model.schema,
        table,
        features=rows.features,
        target=rows.target,
        kept=exempt_columns,
        groups=None if experiment.split.time else rows.group,
    )
    columns_by_severity: dict[Severity, list[str]] = {severity: [] for severity in Severity}
    for finding in findings:
        columns_by_severity[finding.severity].extend(finding.columns)
    return columns_by_severity


def _select_used_columns(challenger: ExternalChallenger, headers: Iterable[str]) -> tuple[str, ...]:
    """Return those of `headers` whose values affect the outputs of `challenger`."""
    return tuple(
        header
        for header in headers
        if is_column_used(challenger.model, challenger.model_output, header)
    )

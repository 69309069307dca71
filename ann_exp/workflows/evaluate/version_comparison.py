"""`evaluate --against`: compare the evaluated version with another by a paired bootstrap."""

from ann_exp.config.experiment import DEFAULT_WIN_SHARE
from ann_exp.errors import InputError
from ann_exp.evaluation.bootstrap import compute_bootstrap_intervals
from ann_exp.evaluation.comparison import (
    IncomparableModelsError,
    compare_predictions,
    make_table_comparison_set,
    pair_predictions,
)
from ann_exp.evaluation.gate import judge_comparison
from ann_exp.evaluation.metric_definitions import list_metric_names
from ann_exp.reporting.gate_verdicts import format_decision
from ann_exp.results.jobs import VersionComparison
from ann_exp.runtime.schema import Target
from ann_exp.tracking.registry.model_settings import load_model_settings
from ann_exp.tracking.registry.versions import load_model, load_row_index, resolve_version
from ann_exp.tracking.store import Store
from ann_exp.workflows.evaluate.evaluation_data import EvaluationData


def compare_with_version(
    store: Store, reference: str, *, target: Target, data: EvaluationData
) -> VersionComparison:
    """Compare the predictions in `data` with the version `reference`, as if that were the champion.

    `target` is that of the evaluated version.
    """
    other_version = resolve_version(store, reference)
    predictions = data.predictions
    settings = load_model_settings(store, other_version.name)
    task_metrics = list_metric_names(predictions.task)
    metric = settings.get("metric")
    if metric not in task_metrics:  # It is unset, or that of another task.
        metric = task_metrics[0]
    comparison_set = make_table_comparison_set(
        data.model_output.table, target, predictions.target, data.is_new
    )
    other_model = load_model(store, other_version)
    other_row_index = load_row_index(store, other_version)
    try:
        paired = pair_predictions(comparison_set, predictions, other_model, other_row_index)
        comparison = compare_predictions(paired, metric)
    except IncomparableModelsError as error:
        raise InputError(f"There is no fair comparison with {reference}: {error}.") from None
    decision = judge_comparison(comparison, settings.get("win_share", DEFAULT_WIN_SHARE))
    return VersionComparison(
        model=other_version.name,
        version=other_version.version,
        rows=comparison.row_count,
        metric=comparison.metric,
        difference=comparison.difference,
        win_share=comparison.win_rate,
        reason=format_decision(decision, other_version.version),
        intervals=compute_bootstrap_intervals(paired.champion),
    )

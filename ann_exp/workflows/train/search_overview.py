"""Describe a finished search where the MLflow UI keeps it in view: on its experiment and winner."""

from collections.abc import Mapping

from ann_exp.datatypes.tags import DESCRIPTION_TAG
from ann_exp.escaping import escape_markdown
from ann_exp.evaluation.metric_definitions import METRICS, convert_to_loss, list_leaderboard_metrics
from ann_exp.evaluation.metrics import MetricEstimates
from ann_exp.tracking.experiment_descriptions import RANKING_MARKER, update_experiment_description
from ann_exp.tracking.markdown import format_link, format_table
from ann_exp.tracking.run_names import format_score
from ann_exp.tracking.runs import RunUpdate, update_run
from ann_exp.tracking.saved_views import LEARNING_CURVE_METRICS
from ann_exp.tracking.searches.search_runs import SearchRuns
from ann_exp.tracking.ui_paths import get_artifact_path, get_metric_chart_path, get_run_path
from ann_exp.workflows.train.holdout_evaluation import HoldoutEvaluation
from ann_exp.workflows.train.model_selection import ModelCandidate, ModelSelection
from ann_exp.workflows.train.preparation import TrainingJob
from ann_exp.workflows.train.search_step import SearchResult

MAX_RANKED_TRIAL_COUNT = 4
_HYPERPARAMETER_PLOT = "settings"


def publish_search_overview(
    job: TrainingJob,
    runs: SearchRuns,
    search_result: SearchResult,
    *,
    selection: ModelSelection,
    evaluation: HoldoutEvaluation,
) -> None:
    """Describe the winner on its run, and rank the best of `runs` on their experiment."""
    store = runs.store
    winner = selection.winner
    links = _format_links(runs, search_result, evaluation)
    description = _describe_winner(winner, evaluation.scores, job.metric)
    winner_update = RunUpdate(tags={DESCRIPTION_TAG: f"{links}\n\n{description}"})
    update_run(store, runs.run_ids[winner.key], winner_update)

    search_name = store.client.get_run(runs.parent_run_id).info.run_name
    direction = "higher" if METRICS[job.metric].greater_is_better else "lower"
    paragraphs = [
        f"{RANKING_MARKER}{escape_markdown(search_name)}. {links}",
        _format_ranking(job, runs, search_result, winner=winner, evaluation=evaluation),
        f"A run's name has its cv_{job.metric}, where {direction} is better. A star marks the "
        "champion. If a reload hides the columns, pick the view Leaderboard at the top right.",
    ]
    update_experiment_description(store, runs.experiment_id, ranking="\n\n".join(paragraphs))


def _format_links(
    runs: SearchRuns, search_result: SearchResult, evaluation: HoldoutEvaluation
) -> str:
    experiment_id = runs.experiment_id
    parent_id = runs.parent_run_id
    best_number = search_result.ranked_trials[0].config.number
    best_run_id = runs.run_ids[search_result.run_keys[best_number]]
    paths = {"Report": get_artifact_path(experiment_id, parent_id, "report.html")}
    if _HYPERPARAMETER_PLOT in evaluation.plots:  # A search with few trials has none.
        plot_file = f"plots/{_HYPERPARAMETER_PLOT}.png"
        paths["Hyperparameter plot"] = get_artifact_path(experiment_id, parent_id, plot_file)
    paths[f"Learning curves of trial {best_number}"] = get_metric_chart_path(
        experiment_id, best_run_id, LEARNING_CURVE_METRICS
    )
    paths["The search's run"] = get_run_path(experiment_id, parent_id)
    return " · ".join(format_link(text, path) for text, path in paths.items())


def _describe_winner(winner: ModelCandidate, test_scores: MetricEstimates, metric: str) -> str:
    metrics = dict.fromkeys([metric, *list(test_scores)[:2]])
    scores = ", ".join(f"{name} {test_scores[name]}" for name in metrics if name in test_scores)
    return escape_markdown(
        f"The search's winner: {winner.description}. Test scores, with 95% intervals: {scores}."
    )


def _format_ranking(
    job: TrainingJob,
    runs: SearchRuns,
    search_result: SearchResult,
    *,
    winner: ModelCandidate,
    evaluation: HoldoutEvaluation,
) -> str:
    """Tabulate the `winner`, the best trials and the baselines, by their cross-validated score."""
    metric = job.metric
    # Each entry is a run's label, its cross-validated scores and its test scores, by run key.
    entries: dict[str, tuple[str, Mapping[str, float], MetricEstimates]] = {}
    for trial in search_result.ranked_trials[:MAX_RANKED_TRIAL_COUNT]:
        label = f"trial {trial.config.number}"
        if trial.status != "complete":
            label += f" ({trial.status})"
        entries[search_result.run_keys[trial.config.number]] = (label, trial.scores, {})
    for name, cv_scores in search_result.baselines.validation_scores.items():
        key = f"{name} baseline"
        entries[key] = (key, cv_scores, evaluation.baselines.get(name, {}))
    entries[winner.key] = (f"{winner.name} (winner)", winner.scores, evaluation.scores)

    losses = {
        key: convert_to_loss(metric, scores[metric])
        for key, (_, scores, _) in entries.items()
        if metric in scores
    }
    # A winner that consists of the linear baseline ties with it.
    ranked_keys = sorted(losses, key=lambda key: (losses[key], key != winner.key)) or [winner.key]
    test_metrics = dict.fromkeys([metric, list_leaderboard_metrics(job.folds.task)[0]])
    rows = [["Run", f"cv_{metric}", *(f"test_{name}" for name in test_metrics)]]
    for key in ranked_keys:
        label, scores, test_scores = entries[key]
        rows.append(
            [
                format_link(label, get_run_path(runs.experiment_id, runs.run_ids[key])),
                format_score(scores[metric]) if metric in scores else "",
                *(escape_markdown(str(test_scores.get(name, ""))) for name in test_metrics),
            ]
        )
    return format_table(rows)

"""Plots of a hyperparameter search: learning curves, optimization history and sampled values.

The last two correspond to Optuna's `plot_optimization_history` and `plot_slice`, but need no study.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ann_exp.datatypes.hyperparameters import HYPERPARAMETERS, Hyperparameter
from ann_exp.datatypes.trials import TrialResult
from ann_exp.evaluation.metric_definitions import METRICS, convert_to_loss
from ann_exp.reporting.plots.figures import (
    BLUE,
    GREY,
    ORANGE,
    Margins,
    add_legend_below,
    create_axes,
    render_figure,
)

MIN_TRIAL_COUNT = 8  # for the plot of hyperparameters
MIN_UNMARKED_EPOCH_COUNT = 15  # Shorter learning curves get a marker at each epoch.
MAX_LABELLED_VALUE_COUNT = 3  # Of more numeric values, only the extremes are labelled.


def render_search_plots(
    trials: Sequence[TrialResult],
    best_trial: TrialResult,
    metric: str,
    linear_score: float | None,
) -> dict[str, bytes]:
    """Render the plots of `trials`, which are in the order in which they ran, keyed by plot name.

    `linear_score` is the cross-validated `metric` of the linear baseline.
    """
    plots = {}
    for name in ("loss", "accuracy"):
        if name in best_trial.history:
            plots[f"{name}_curves"] = render_figure(
                partial(_draw_learning_curves, best_trial, name)
            )
    if metric in best_trial.scores:
        plots["search_history"] = render_figure(
            partial(_draw_optimization_history, trials, metric, linear_score)
        )
        if len(trials) >= MIN_TRIAL_COUNT:
            plots["settings"] = render_figure(partial(_draw_hyperparameters, trials, metric))
    return plots


def _draw_learning_curves(trial: TrialResult, name: str) -> Figure:
    """Plot the training and validation values of `name` in the history of `trial`, by epoch."""
    is_classifier = "accuracy" in trial.history
    figure, axes = create_axes(
        f"{name.capitalize()} of trial {trial.config.number}",
        x_label="epoch",
        y_label=name if is_classifier else "squared error of the standardized target",
    )
    epochs = np.arange(1, trial.epochs_run + 1)
    marker = "." if len(epochs) < MIN_UNMARKED_EPOCH_COUNT else ""
    for key, label, color in ((name, "training", BLUE), (f"val_{name}", "validation", ORANGE)):
        if key in trial.history:
            axes.plot(epochs, trial.history[key], color=color, label=label, marker=marker)
    axes.axvline(trial.best_epoch, color=GREY, linestyle=":", label="weights kept")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return figure


def _draw_optimization_history(
    trials: Sequence[TrialResult], metric: str, linear_score: float | None
) -> Figure:
    """Plot the cross-validated `metric` of each of `trials`, and the best value so far."""
    figure, axes = create_axes(
        "Search history",
        x_label="trial",
        y_label=f"cross-validated {metric}",
    )
    numbers = np.array([trial.config.number for trial in trials])
    scores = np.array([trial.scores.get(metric, np.nan) for trial in trials])
    is_pruned = np.array([trial.status == "pruned" for trial in trials])
    is_ensemble_only = np.array([trial.config.stopping.is_ensemble_only for trial in trials])
    is_ensemble_only &= ~is_pruned
    complete_scores = np.where(is_pruned | is_ensemble_only, np.nan, scores)
    pick_better = np.fmax if METRICS[metric].greater_is_better else np.fmin
    pick_worse = np.fmin if METRICS[metric].greater_is_better else np.fmax
    running_best = pick_better.accumulate(np.where(is_pruned, np.nan, scores))
    axes.plot(numbers, complete_scores, "o", color=BLUE, markersize=4, label="complete")
    axes.step(numbers, running_best, where="post", color=ORANGE, label="best so far")
    if linear_score is not None:
        axes.axhline(linear_score, color=GREY, linestyle=":", label="linear baseline")

    # A few very poor trials would compress the y axis, so their scores are clipped.
    median_pruned_score = np.median(scores[is_pruned]) if is_pruned.any() else np.nan
    worst_shown = pick_worse.reduce([*complete_scores, median_pruned_score, linear_score or np.nan])
    clipped_scores = pick_better(scores, worst_shown)
    clipped_groups = (
        (is_pruned, "x", "pruned (clipped at the edge)"),
        (is_ensemble_only, "^", "no early stop (clipped)"),
    )
    for mask, marker, label in clipped_groups:
        if mask.any():
            axes.plot(numbers[mask], clipped_scores[mask], marker, color=GREY, ms=4, label=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend_below(figure, axes, *axes.get_legend_handles_labels())
    return figure


def _draw_hyperparameters(trials: Sequence[TrialResult], metric: str) -> Figure:
    """Draw a strip plot of each varied hyperparameter, with the best quarter of `trials` marked.

    So few trials, which vary all hyperparameters at once, support no estimate of importance.
    """
    is_best = _mask_best_trials(trials, metric)
    all_values = {each.name: _collect_values(trials, each) for each in HYPERPARAMETERS}
    all_values["early_stopping"] = np.array(
        [trial.config.params["early_stopping"] for trial in trials]
    )
    varied_values = {name: values for name, values in all_values.items() if len(set(values)) > 1}
    varied_values["early_stopping"] = all_values["early_stopping"]  # shown even if it is constant
    log_scaled_names = {each.name for each in HYPERPARAMETERS if each.scale == "log"}
    figure, axes = create_axes(
        f"The hyperparameters of {len(trials)} trials",
        x_label=f"orange: the best {is_best.sum()} by {metric}; grey: the rest",
        size=(3.9, 0.52 * max(len(varied_values), 2)),
        margins=Margins(left=1.3, bottom=0.45, right=0.45),
    )
    jitter = np.random.default_rng(0).uniform(-0.17, 0.17, len(trials))
    for row, (name, values) in enumerate(varied_values.items()):
        distinct_values, value_indices = np.unique(values, return_inverse=True)
        positions = _scale_to_unit_interval(distinct_values, is_log_scaled=name in log_scaled_names)
        _label_values(axes, distinct_values, positions=positions, row=row)
        x = positions[value_indices]
        y = row + jitter
        for mask, color in ((~is_best, GREY), (is_best, ORANGE)):
            axes.plot(x[mask], y[mask], "o", color=color, markersize=4, markeredgewidth=0)
    names = list(varied_values)
    axes.set_yticks(range(len(names)), names)
    axes.set(xticks=[], xlim=(-0.1, 1.1), ylim=(len(names) - 0.3, -0.4))
    axes.spines["bottom"].set_visible(False)
    return figure


def _mask_best_trials(trials: Sequence[TrialResult], metric: str) -> np.ndarray:
    """Mask the complete trials that are in the best quarter of `trials` by `metric`."""
    losses = {
        index: convert_to_loss(metric, trial.scores[metric])
        for index, trial in enumerate(trials)
        if trial.status == "complete" and metric in trial.scores
    }
    best_indices = sorted(losses, key=losses.__getitem__)[: len(trials) // 4]
    return np.isin(np.arange(len(trials)), best_indices)


def _collect_values(trials: Sequence[TrialResult], hyperparameter: Hyperparameter) -> np.ndarray:
    """Return the value of `hyperparameter` in each trial, or the maximum over its layers."""
    values = []
    for trial in trials:
        value = trial.config.get_hyperparameter(hyperparameter)
        values.append(max(value) if isinstance(value, tuple) else value)
    return np.array(values)


def _scale_to_unit_interval(sorted_values: np.ndarray, *, is_log_scaled: bool) -> np.ndarray:
    """Map `sorted_values` to positions from 0 to 1. A single value is centred."""
    if len(sorted_values) == 1:
        return np.array([0.5])
    positions: np.ndarray = sorted_values
    if sorted_values.dtype.kind == "U":
        positions = np.arange(len(sorted_values))
    elif is_log_scaled and sorted_values[0] > 0:
        positions = np.log(sorted_values)
    return np.asarray((positions - positions[0]) / np.ptp(positions))


def _label_values(
    axes: Axes, sorted_values: np.ndarray, *, positions: np.ndarray, row: int
) -> None:
    """Write `sorted_values` at their `positions` below the strip at `row`."""
    is_text = sorted_values.dtype.kind == "U"
    indices: Sequence[int] = range(len(sorted_values))
    if not is_text and len(sorted_values) > MAX_LABELLED_VALUE_COUNT:
        indices = (0, -1)
    for index in indices:
        text = sorted_values[index] if is_text else f"{sorted_values[index]:g}"
        axes.text(positions[index], row + 0.27, text, ha="center", va="top", size=8)

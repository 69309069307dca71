"""Plots of a classifier: confusion matrix, ROC, precision-recall, calibration and class scores."""

import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.metrics import confusion_matrix, precision_recall_curve, roc_curve

from ann_exp.evaluation.calibration import compute_calibration_curve
from ann_exp.evaluation.metrics import Predictions, compute_metrics
from ann_exp.reporting.classification_report import compute_class_scores, get_sample_weight
from ann_exp.reporting.number_formats import format_number
from ann_exp.reporting.plots.figures import (
    BLUE,
    GREY,
    ORANGE,
    Margins,
    add_legend_below,
    create_axes,
    set_row_labels,
)
from ann_exp.reporting.plots.labels import estimate_label_width, shorten_labels
from ann_exp.runtime.labels import predict_class_indices
from ann_exp.runtime.schema import Target

MAX_CLASS_COUNT = 30
MAX_CURVE_COUNT = 8
MAX_NOTE_LINE_LENGTH = 62
CURVE_AXES_SIZE = (3.6, 3.4)
UNIT_AXIS_LIMITS = (-0.02, 1.02)
MIN_JOINED_BIN_SIZE = 10  # A smaller calibration bin is drawn apart from the curve.

# Plots the curve of one class, given the axes, which rows have that class, and its probabilities.
type CurvePlotter = Callable[[Axes, np.ndarray, np.ndarray], list[Line2D]]


def draw_confusion_matrix(predictions: Predictions, target: Target) -> Figure:
    """Draw the weighted confusion matrix of `predictions`, shaded by row-normalized counts."""
    class_indices = _select_frequent_classes(predictions, target, MAX_CLASS_COUNT)
    counts = confusion_matrix(
        predictions.target,
        predict_class_indices(predictions.outputs, predictions.threshold),
        labels=np.arange(len(target.labels)),
        sample_weight=predictions.rows.weight,
    )
    row_fractions = counts / counts.sum(axis=1, keepdims=True).clip(1e-300)
    shown_cells = np.ix_(class_indices, class_indices)

    labels = shorten_labels([target.labels[index] for index in class_indices], may_wrap=True)
    label_width = estimate_label_width(labels)
    side_length = float(np.clip(0.5 * len(labels), 3.4, 8))
    tick_style: dict[str, Any] = {}
    tick_label_height = 0.1
    if label_width - 0.2 > side_length / len(labels):  # The labels are wider than a cell.
        tick_style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        tick_label_height = 0.75 * label_width
    title = _format_title("Confusion matrix", target, MAX_CLASS_COUNT)
    if get_sample_weight(predictions) is not None:
        title += ", weighted"
    figure, axes = create_axes(
        title,
        x_label="predicted",
        y_label="actual (shaded by fraction of row)",
        size=(side_length, side_length),
        margins=Margins(left=label_width + 0.35, bottom=0.5 + tick_label_height),
    )
    axes.imshow(row_fractions[shown_cells], cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(labels)), labels, **tick_style)
    axes.set_yticks(range(len(labels)), labels)
    _annotate_cells(axes, counts[shown_cells], row_fractions[shown_cells])
    return figure


def _annotate_cells(axes: Axes, counts: np.ndarray, row_fractions: np.ndarray) -> None:
    """Write `counts` in the cells. Only a small matrix also shows zeros and `row_fractions`."""
    has_large_cells = len(counts) <= 6
    font_size = 10 if len(counts) <= 12 else 7
    for (row, column), count in np.ndenumerate(counts):
        if count or has_large_cells:
            fraction = row_fractions[row, column]
            text = f"{count:,.0f}\n{fraction:.0%}" if has_large_cells else f"{count:.0f}"
            color = "white" if fraction > 0.55 else "black"
            axes.text(column, row, text, ha="center", va="center", color=color, size=font_size)


def draw_roc_curves(predictions: Predictions, target: Target) -> Figure:
    """Draw the one-vs-rest ROC curves of `predictions`, with the chance diagonal."""

    def plot_curve(axes: Axes, is_positive: np.ndarray, scores: np.ndarray) -> list[Line2D]:
        false_positive_rates, true_positive_rates, _ = roc_curve(
            is_positive, scores, sample_weight=get_sample_weight(predictions)
        )
        return axes.plot(false_positive_rates, true_positive_rates)

    figure, axes = _draw_one_vs_rest(predictions, target, title="ROC curve", plot_curve=plot_curve)
    axes.set(xlabel="false positive rate", ylabel="true positive rate")
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    return figure


def draw_precision_recall_curves(predictions: Predictions, target: Target) -> Figure:
    """Draw the one-vs-rest precision-recall curves of `predictions`.

    A binary task also gets the operating point of its threshold, and the prevalence as a line.
    """

    def plot_curve(axes: Axes, is_positive: np.ndarray, scores: np.ndarray) -> list[Line2D]:
        precision, recall, _ = precision_recall_curve(
            is_positive,
            scores,
            drop_intermediate=True,
            sample_weight=get_sample_weight(predictions),
        )
        return axes.step(recall, precision, where="post")

    figure, axes = _draw_one_vs_rest(
        predictions, target, title="Precision and recall", plot_curve=plot_curve
    )
    axes.set(xlabel="recall", ylabel="precision")
    if target.task == "binary":
        operating_point = compute_metrics(predictions, ["recall", "precision"])
        if operating_point.keys() == {"recall", "precision"}:
            axes.plot(operating_point["recall"], operating_point["precision"], "o", color=ORANGE)
            threshold = format_number(predictions.threshold)
            axes.set_xlabel(f"recall (the dot is the threshold, {threshold})")
        prevalence = np.average(predictions.target, weights=predictions.rows.weight)
        axes.axhline(prevalence, color=GREY, linestyle=":")
    return figure


def _draw_one_vs_rest(
    predictions: Predictions, target: Target, *, title: str, plot_curve: CurvePlotter
) -> tuple[Figure, Axes]:
    """Call `plot_curve` for the positive class, or for each frequent class of a multiclass task."""
    if target.task == "binary":
        class_indices = np.array([1])
    else:
        class_indices = _select_frequent_classes(predictions, target, MAX_CURVE_COUNT)
    # A curve needs both positive and negative rows.
    row_counts = np.bincount(predictions.target, minlength=len(target.labels))[class_indices]
    class_indices = class_indices[(row_counts > 0) & (row_counts < len(predictions.target))]
    labels = shorten_labels([target.labels[index] for index in class_indices], may_wrap=True)
    figure, axes = create_axes(
        _format_title(title, target, MAX_CURVE_COUNT),
        size=CURVE_AXES_SIZE,
        margins=Margins(left=0.75),
    )
    lines = []
    for class_index in class_indices:
        output_index = class_index if target.task == "multiclass" else 0
        is_positive = predictions.target == class_index
        lines += plot_curve(axes, is_positive, predictions.outputs[:, output_index])
    if lines:
        add_legend_below(figure, axes, lines, labels)
    axes.set(xlim=UNIT_AXIS_LIMITS, ylim=UNIT_AXIS_LIMITS)
    return figure, axes


def draw_calibration_curve(predictions: Predictions, target: Target) -> Figure:
    """Draw a reliability diagram of the positive class, or of the top class if there are many."""
    figure, axes = create_axes(
        "Calibration", size=CURVE_AXES_SIZE, margins=Margins(left=0.75, bottom=1.0)
    )
    if target.task == "multiclass":
        axes.set(xlabel="probability of the predicted class", ylabel="fraction correct")
    else:
        axes.set(xlabel="predicted probability", ylabel="fraction of positives")
    means, frequencies, row_counts = compute_calibration_curve(predictions)
    errors = _compute_agresti_coull_errors(frequencies, row_counts)
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    is_joined = row_counts >= MIN_JOINED_BIN_SIZE
    for mask, style, color in ((is_joined, "o-", BLUE), (~is_joined, "x", GREY)):
        if mask.any():
            axes.errorbar(
                means[mask],
                frequencies[mask],
                errors[:, mask],
                fmt=style,
                color=color,
                elinewidth=0.8,
            )
    axes.set(xlim=UNIT_AXIS_LIMITS, ylim=UNIT_AXIS_LIMITS)
    # Bins often crowd at one end, where a count beside each marker would be illegible.
    counts_text = ", ".join(map(str, row_counts))
    note = textwrap.fill(
        f"Rows in each bin, from left to right: {counts_text}", MAX_NOTE_LINE_LENGTH
    )
    figure.text(0.5, 0.02, note, ha="center", va="bottom", size=9)
    return figure


def _compute_agresti_coull_errors(frequencies: np.ndarray, row_counts: np.ndarray) -> np.ndarray:
    """Return the distances from `frequencies` down and up to their 95% Agresti-Coull bounds."""
    adjusted_counts = row_counts + 4
    centers = (frequencies * row_counts + 2) / adjusted_counts
    half_widths = 1.96 * np.sqrt(centers * (1 - centers) / adjusted_counts)
    errors = [frequencies - centers + half_widths, centers + half_widths - frequencies]
    return np.asarray(np.maximum(errors, 0))


def draw_class_scores(predictions: Predictions, target: Target) -> Figure:
    """Draw a grouped bar chart of the precision, recall and F1 of each class of `target`."""
    class_indices = _select_frequent_classes(predictions, target, MAX_CLASS_COUNT)
    scores = compute_class_scores(predictions, class_indices)
    names = shorten_labels([target.labels[index] for index in class_indices], may_wrap=True)
    labels = [f"{name} ({count:,})" for name, count in zip(names, scores.row_counts, strict=True)]
    row_height = 0.36 + 0.15 * max(label.count("\n") for label in labels)
    figure, axes = create_axes(
        _format_title("Scores by class", target, MAX_CLASS_COUNT),
        x_label="score (rows in brackets)",
        size=(3.6, max(row_height * len(labels), 1.5)),
        margins=Margins(left=estimate_label_width(labels) + 0.1),
    )
    positions = np.arange(len(labels))
    bar_height = 0.27
    axes.barh(positions - bar_height, scores.precision, bar_height, color=BLUE, label="precision")
    axes.barh(positions, scores.recall, bar_height, color=ORANGE, label="recall")
    axes.barh(positions + bar_height, scores.f1, bar_height, color=GREY, label="F1")
    set_row_labels(axes, labels)
    axes.set_xlim(0, 1)
    add_legend_below(figure, axes, *axes.get_legend_handles_labels())
    return figure


def _select_frequent_classes(
    predictions: Predictions, target: Target, max_class_count: int
) -> np.ndarray:
    """Return the sorted indices of the `max_class_count` classes with the most rows."""
    row_counts = np.bincount(predictions.target, minlength=len(target.labels))
    return np.sort(np.argsort(-row_counts, kind="stable")[:max_class_count])


def _format_title(title: str, target: Target, max_class_count: int) -> str:
    """Add to `title` that only `max_class_count` classes are shown, if `target` has more."""
    if len(target.labels) <= max_class_count:
        return title
    return f"{title} ({max_class_count} of {len(target.labels)} classes)"

"""Overlay the curves of several variants on the same rows.

The plots have no legend, because the page names each variant's color in text that can wrap.
"""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from ann_exp.evaluation.calibration import compute_calibration_curve
from ann_exp.evaluation.metrics import Predictions
from ann_exp.reporting.plots.classification_plots import UNIT_AXIS_LIMITS
from ann_exp.reporting.plots.figures import GREY, Margins, create_axes, render_figure

AXES_SIZE = (2.8, 2.8)  # The text is still readable on a screen of 360 pixels.
MARGINS = Margins(left=0.65, bottom=0.55, right=0.2, top=0.35)
QUANTILE_LEVELS = np.linspace(0.01, 0.99, 99)
MAX_CURVE_POINT_COUNT = 1_000

type Curve = tuple[np.ndarray, np.ndarray]
type PredictionsByColor = Mapping[str, Predictions]


def render_comparison_plots(variants: PredictionsByColor) -> dict[str, bytes]:
    """Return the SVG plots of `variants` by name. Hard labels have no curves."""
    first = next(iter(variants.values()))
    draw_functions = {"errors": _draw_errors, "absolute_errors": _draw_absolute_errors}
    if first.task != "regression":
        variants = {color: item for color, item in variants.items() if not item.are_labels}
        draw_functions = {"calibration": _draw_calibration}
        if len(np.unique(first.target)) > 1:
            ranking_functions = {"roc": _draw_roc, "precision_recall": _draw_precision_recall}
            draw_functions = ranking_functions | draw_functions
    if not variants:
        return {}
    return {
        name: render_figure(partial(draw_figure, variants), "svg")
        for name, draw_figure in draw_functions.items()
    }


def _draw_roc(variants: PredictionsByColor) -> Figure:
    def compute_curve(predictions: Predictions) -> Curve:
        is_positive, scores, weights = _pool_classes(predictions)
        false_positive_rates, true_positive_rates, _ = roc_curve(
            is_positive, scores, sample_weight=weights
        )
        return false_positive_rates, true_positive_rates

    figure, axes = _overlay_curves(variants, compute_curve, "ROC curve")
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    _label_unit_axes(axes, "false positive rate", "true positive rate")
    return figure


def _draw_precision_recall(variants: PredictionsByColor) -> Figure:
    def compute_curve(predictions: Predictions) -> Curve:
        is_positive, scores, weights = _pool_classes(predictions)
        precision, recall, _ = precision_recall_curve(is_positive, scores, sample_weight=weights)
        return recall, precision

    figure, axes = _overlay_curves(
        variants, compute_curve, "Precision and recall", drawstyle="steps-post"
    )
    _label_unit_axes(axes, "recall", "precision")
    return figure


def _draw_calibration(variants: PredictionsByColor) -> Figure:
    def compute_curve(predictions: Predictions) -> Curve:
        probabilities, frequencies, _ = compute_calibration_curve(predictions)
        return probabilities, frequencies

    figure, axes = _overlay_curves(variants, compute_curve, "Calibration", marker=".")
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    _label_unit_axes(axes, "predicted probability", "observed frequency")
    return figure


def _draw_errors(variants: PredictionsByColor) -> Figure:
    compute_curve = partial(_compute_error_distribution, is_absolute=False)
    figure, axes = _overlay_curves(variants, compute_curve, "Errors")
    axes.axvline(0, color=GREY, linestyle=":")
    _label_distribution_axes(axes, "predicted minus actual")
    return figure


def _draw_absolute_errors(variants: PredictionsByColor) -> Figure:
    compute_curve = partial(_compute_error_distribution, is_absolute=True)
    figure, axes = _overlay_curves(variants, compute_curve, "Absolute errors")
    _label_distribution_axes(axes, "absolute error")
    return figure


def _compute_error_distribution(predictions: Predictions, is_absolute: bool) -> Curve:
    """Return the weighted percentiles of the errors, without the extremes that fill the axis."""
    errors = predictions.outputs[:, 0] - predictions.target
    if is_absolute:
        errors = abs(errors)
    quantiles = np.quantile(
        errors, QUANTILE_LEVELS, weights=predictions.rows.weight, method="inverted_cdf"
    )
    return quantiles, QUANTILE_LEVELS


def _pool_classes(predictions: Predictions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return binary outcomes with their scores and weights, pooled over a multiclass task."""
    outputs = predictions.outputs
    weights = predictions.rows.weight
    if predictions.task == "binary":
        return predictions.target == 1, outputs[:, 0], weights
    is_positive = predictions.target[:, None] == np.arange(outputs.shape[1])
    return is_positive.ravel(), outputs.ravel(), np.repeat(weights, outputs.shape[1])


def _overlay_curves(
    variants: PredictionsByColor,
    compute_curve: Callable[[Predictions], Curve],
    title: str,
    *,
    drawstyle: str = "default",
    marker: str = "",
) -> tuple[Figure, Axes]:
    """Plot the curve of each of `variants`, thinned to `MAX_CURVE_POINT_COUNT` points."""
    figure, axes = create_axes(title, size=AXES_SIZE, margins=MARGINS)
    # The first line is wider, so that it shows under a variant that is close to it.
    line_width = 2.6
    for color, predictions in variants.items():
        x, y = compute_curve(predictions)
        indices = np.unique(np.linspace(0, len(x) - 1, MAX_CURVE_POINT_COUNT).round().astype(int))
        axes.plot(
            x[indices],
            y[indices],
            color=color,
            linewidth=line_width,
            drawstyle=drawstyle,
            marker=marker,
        )
        line_width = 1.3
    return figure, axes


def _label_unit_axes(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set(xlabel=x_label, ylabel=y_label, xlim=UNIT_AXIS_LIMITS, ylim=UNIT_AXIS_LIMITS)


def _label_distribution_axes(axes: Axes, x_label: str) -> None:
    axes.set(xlabel=x_label, ylabel="cumulative fraction of rows", ylim=UNIT_AXIS_LIMITS)
    axes.locator_params(axis="x", nbins=4)

"""Scatter plots of a regression's errors: predicted against actual values, and residuals."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ann_exp.evaluation.metrics import Predictions
from ann_exp.reporting.plots.figures import BLUE, GREY, Margins, create_axes
from ann_exp.reporting.plots.labels import shorten_label
from ann_exp.runtime.schema import Target

MAX_POINT_COUNT = 5_000
MIN_DENSE_POINT_COUNT = 500  # From this many points on, the markers are more transparent.


def draw_predicted_vs_actual(predictions: Predictions, target: Target) -> Figure:
    """Plot `predictions` against the actual values of `target`, with the identity line."""
    actual = predictions.target
    figure, axes = _draw_scatter_plot(actual, predictions.outputs[:, 0], "Predicted against actual")
    axes.set(xlabel=f"actual {shorten_label(target.name)}", ylabel="predicted")
    axes.axline((actual.mean(), actual.mean()), slope=1, color=GREY, linestyle=":")
    return figure


def draw_residuals(predictions: Predictions, target: Target) -> Figure:
    """Plot the residuals of `predictions` against the predicted values of `target`."""
    predicted = predictions.outputs[:, 0]
    figure, axes = _draw_scatter_plot(predicted, predictions.target - predicted, "Residuals")
    axes.set(xlabel=f"predicted {shorten_label(target.name)}", ylabel="actual minus predicted")
    axes.axhline(0, color=GREY, linestyle=":")
    return figure


def _draw_scatter_plot(x: np.ndarray, y: np.ndarray, title: str) -> tuple[Figure, Axes]:
    """Plot a strided sample of at most `MAX_POINT_COUNT` points of `x` and `y`."""
    figure, axes = create_axes(title, size=(4.6, 3.6), margins=Margins(left=1.15))
    stride = 1 + len(x) // MAX_POINT_COUNT
    alpha = 0.6 if len(x) < MIN_DENSE_POINT_COUNT else 0.25
    axes.plot(x[::stride], y[::stride], ".", color=BLUE, alpha=alpha, markeredgewidth=0)
    axes.locator_params(nbins=6)
    return figure, axes

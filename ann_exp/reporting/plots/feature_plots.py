"""Plots that explain a model: permutation importances and partial dependence curves."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ann_exp.evaluation.partial_dependence import PartialDependence
from ann_exp.reporting.plots.figures import (
    BLUE,
    Margins,
    add_legend_below,
    create_axes,
    render_figure,
    set_date_ticks,
    set_row_labels,
)
from ann_exp.reporting.plots.labels import estimate_label_width, shorten_label, shorten_labels
from ann_exp.runtime.schema import Target

MAX_BAR_COUNT = 20
MAX_CLASS_COUNT = 4


def render_feature_plots(
    importances: dict[str, float],
    loss_name: str,
    curves: Sequence[PartialDependence],
    target: Target,
) -> dict[str, bytes]:
    """Render a bar chart of `importances` and a plot of each of `curves`, keyed by plot name."""
    plots = {
        "permutation_importance": render_figure(partial(_draw_importances, importances, loss_name))
    }
    output_range = max((np.ptp(curve.outputs, axis=0).max() for curve in curves), default=0)
    for number, curve in enumerate(curves, start=1):
        draw_figure = partial(draw_partial_dependence, curve, target, output_range)
        plots[format_effect_plot_name(number)] = render_figure(draw_figure)
    return plots


def format_effect_plot_name(number: int) -> str:
    """Return the plot name of the partial dependence curve with this `number`, counted from 1."""
    return f"effect_{number}"


def _draw_importances(importances: dict[str, float], loss_name: str) -> Figure:
    names = list(importances)[:MAX_BAR_COUNT]
    labels = shorten_labels(names)
    title = "Permutation importance"
    if len(importances) > MAX_BAR_COUNT:
        title += f" (top {MAX_BAR_COUNT} of {len(importances)})"
    figure, axes = create_axes(
        title,
        x_label=f"increase in test {loss_name} when shuffled",
        size=(3.8, max(0.26 * len(names), 1.2)),
        margins=Margins(left=estimate_label_width(labels) + 0.1),
    )
    axes.barh(range(len(names)), [importances[name] for name in names], color=BLUE)
    set_row_labels(axes, labels)
    axes.locator_params(axis="x", nbins=5)
    return figure


def draw_partial_dependence(
    curve: PartialDependence, target: Target, output_range: float
) -> Figure:
    """Plot `curve`, for the classes whose probability varies most if there are many.

    The output axis covers at least `output_range`, so that the plots of all columns are comparable.
    """
    output_indices = np.sort(np.argsort(-np.ptp(curve.outputs, axis=0))[:MAX_CLASS_COUNT])
    outputs = curve.outputs[:, output_indices]
    class_labels = []
    if target.task == "multiclass":
        class_labels = shorten_labels([target.labels[i] for i in output_indices], may_wrap=True)
    column_label = shorten_label(curve.column)
    title = f"Partial dependence on {column_label}"
    if isinstance(curve.values, list):  # Category levels go on the y axis.
        level_labels = shorten_labels(curve.values)
        figure, axes = create_axes(
            title,
            x_label=_format_output_label(target),
            size=(4.0, max(0.28 * len(level_labels), 1.4)),
            margins=Margins(left=estimate_label_width(level_labels) + 0.1),
        )
        lines = axes.plot(outputs, range(len(level_labels)), "o")
        set_row_labels(axes, level_labels)
        axes.grid(axis="y", alpha=0.3)
    else:
        figure, axes = create_axes(
            title,
            x_label=column_label,
            y_label=_format_output_label(target),
            size=(4.2, 2.9),
            margins=Margins(left=1.05, bottom=0.65),
        )
        lines = axes.plot(curve.values, outputs, marker=".")
    _extend_output_axis(axes, outputs, output_range, is_x_axis=isinstance(curve.values, list))
    _set_x_ticks(axes, np.asarray(curve.values))
    if class_labels:
        add_legend_below(figure, axes, lines, class_labels)
    else:
        lines[0].set_color(BLUE)
    return figure


def _format_output_label(target: Target) -> str:
    if target.task == "regression":
        return f"mean predicted {shorten_label(target.name)}"
    if target.task == "binary":
        return f"mean probability of {shorten_label(target.labels[1])}"
    return "mean probability"


def _extend_output_axis(
    axes: Axes, outputs: np.ndarray, output_range: float, *, is_x_axis: bool
) -> None:
    """Center `output_range` on `outputs`, but do not extend non-negative outputs below 0."""
    lowest_output = outputs.min()
    start = (lowest_output + outputs.max() - output_range) / 2
    if lowest_output >= 0:
        start = max(start, 0)
    start = min(start, lowest_output)
    end = start + output_range
    axes.update_datalim([(start, start), (end, end)], updatex=is_x_axis, updatey=not is_x_axis)
    axes.autoscale_view()


def _set_x_ticks(axes: Axes, values: np.ndarray) -> None:
    """Give the x axis date ticks or integer ticks, if the grid `values` are such."""
    if values.dtype.kind == "M":
        set_date_ticks(axes)
    elif values.dtype.kind == "f" and not np.any(values % 1):
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    else:
        axes.locator_params(axis="x", nbins=5)

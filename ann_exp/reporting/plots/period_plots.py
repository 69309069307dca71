"""The plot of a split by time: the mean prediction and the mean actual value in each period."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ann_exp.evaluation.periods import PeriodEvaluation
from ann_exp.reporting.period_summary import convert_to_datetimes
from ann_exp.reporting.plots.figures import (
    BLUE,
    ORANGE,
    Margins,
    add_legend_below,
    create_axes,
    render_figure,
    set_date_ticks,
)
from ann_exp.reporting.plots.labels import shorten_label
from ann_exp.runtime.schema import Target


def render_period_plots(evaluation: PeriodEvaluation | None, target: Target) -> dict[str, bytes]:
    """Plot `evaluation`, keyed by plot name, if it has a bias and several periods."""
    if evaluation is None or evaluation.overall.bias is None or len(evaluation.periods) < 2:
        return {}
    return {"by_period": render_figure(lambda: _draw_period_means(evaluation, target))}


def _draw_period_means(evaluation: PeriodEvaluation, target: Target) -> Figure:
    y_label = f"mean {shorten_label(target.name)}"
    if target.task == "binary":
        y_label = f"fraction of {shorten_label(target.labels[1])}"
    figure, axes = create_axes(
        "Predicted and actual by period",
        x_label=shorten_label(evaluation.time_column.name),
        y_label=y_label,
        size=(4.2, 2.6),
        margins=Margins(left=1.15, bottom=0.65),
    )
    time_ranges = np.array([period.time_range for period in evaluation.periods])
    times = time_ranges.mean(axis=1)
    is_date = evaluation.time_column.kind == "date"
    if is_date:
        times = convert_to_datetimes(times)
    actual = np.array([period.mean_actual for period in evaluation.periods])
    predicted = actual + np.array([period.bias for period in evaluation.periods])
    lines = axes.plot(times, actual, "o-", color=ORANGE)
    lines += axes.plot(times, predicted, "s-", color=BLUE)
    if is_date:
        set_date_ticks(axes)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    add_legend_below(figure, axes, lines, ["actual", "predicted"])
    return figure

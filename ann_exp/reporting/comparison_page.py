"""Render the result of `compare` as one self-contained HTML page, from a Jinja template."""

import base64
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from ann_exp.evaluation.metric_definitions import METRICS
from ann_exp.evaluation.metrics import Predictions
from ann_exp.reporting import comparison_summaries
from ann_exp.reporting.plots.comparison_plots import render_comparison_plots
from ann_exp.results.comparison import CompareResult
from ann_exp.runtime.schema import Target

# Black for the baseline, and then Okabe and Ito's palette, which suits color-blind readers.
VARIANT_COLORS = (
    "#1d2430",
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#882255",
    "#999933",
    "#7b5cd6",
)
PLOT_CAPTIONS = {
    "roc": "The nearer the top left corner, the better. The dotted line is chance.",
    "precision_recall": "The nearer the top right corner, the better.",
    "calibration": "Near the dotted line, predicted probabilities match observed frequencies.",
    "errors": "The steeper, the better. Left of the dotted line, a prediction is too low.",
    "absolute_errors": "The fraction of rows with at most this error. Higher is better.",
}


def render_comparison_page(
    result: CompareResult, predictions: Sequence[Predictions | None], target: Target | None
) -> str:
    """Return the page for `result`, with the curves of each variant that has `predictions`.

    `target` is that of the baseline, or None if the baseline has no stored predictions.
    """
    colors = VARIANT_COLORS[: len(result.variants)]
    predictions_by_color = {
        color: item for color, item in zip(colors, predictions, strict=True) if item
    }
    plots = render_comparison_plots(predictions_by_color) if predictions_by_color else {}
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    source = Path(__file__).with_name("comparison.html").read_text("utf-8")
    return environment.from_string(source).render(
        result=result,
        target=target,
        summaries=comparison_summaries,
        metrics=METRICS,
        colors=colors,
        has_curves=[bool(item and not item.are_labels) for item in predictions],
        plots={
            PLOT_CAPTIONS[name]: f"data:image/svg+xml;base64,{base64.b64encode(image).decode()}"
            for name, image in plots.items()
        },
    )

"""Embed the plots of a training run in its HTML report, with captions that state any omissions."""

import base64
import re
from typing import Literal, NamedTuple

from ann_exp.errors import pluralize
from ann_exp.evaluation.partial_dependence import PartialDependence
from ann_exp.reporting.plots.feature_plots import MAX_CLASS_COUNT, format_effect_plot_name
from ann_exp.reporting.plots.figures import DPI, is_png
from ann_exp.reporting.report_records import ReportInput
from ann_exp.runtime.schema import Target

POINTS_PER_INCH = 72

type ReportSection = Literal["performance", "periods", "features", "search"]

# The captions of each section's plots, by plot name, in the order in which they are shown.
PLOT_CAPTIONS: dict[ReportSection, dict[str, str]] = {
    "performance": {
        "confusion_matrix": "Each row is a true label. Correct predictions lie on the diagonal.",
        "per_class_scores": "Precision, recall and F1 of each class.",
        "roc_curve": "The nearer the top left corner, the better. The dotted line is chance.",
        "precision_recall_curve": "Higher recall (rightwards) costs precision (downwards).",
        "calibration": "Near the dotted line, predicted probabilities match observed frequencies. "
        "The bars are 95% intervals, and a grey cross is a bin with too few rows to judge.",
        "predicted_vs_actual": "Perfect predictions would lie on the dotted line.",
        "residuals": "Errors should scatter evenly around zero.",
    },
    "periods": {"by_period": "The gap between the two lines is the bias."},
    "features": {
        "permutation_importance": "Permutation importance: the longer the bar, the more the model "
        "relies on that column. On a small holdout, the lengths are noisy.",
    },
    "search": {
        "loss_curves": "The best trial's loss after each epoch. Lower is better.",
        "accuracy_curves": "The same network's accuracy after each epoch.",
        "search_history": "Each mark is one trial. Unpromising trials were pruned.",
        "settings": "Each dot is one trial. Where the orange dots gather, that value may help. The "
        "trials are few and vary several hyperparameters at once, so this is only a hint.",
    },
}


class EmbeddedPlot(NamedTuple):
    """The attributes of an inline `<figure>`. `width` is in CSS pixels."""

    data_url: str
    width: int
    caption: str


def embed_plots(report_input: ReportInput) -> dict[ReportSection, list[EmbeddedPlot]]:
    """Group the plots of `report_input` by section."""
    plots = report_input.plots
    sections = {}
    for section, captions in PLOT_CAPTIONS.items():
        sections[section] = [
            embed_plot(plots[name], caption) for name, caption in captions.items() if name in plots
        ]
    for number, curve in enumerate(report_input.partial_dependences, start=1):
        caption = describe_partial_dependence(curve, report_input.target)
        sections["features"].append(embed_plot(plots[format_effect_plot_name(number)], caption))
    return sections


def describe_partial_dependence(curve: PartialDependence, target: Target) -> str:
    """Caption the plot of `curve`, with the values, rows and labels of `target` that it omits."""
    sentences = [f"The mean prediction if every row had that value of “{curve.column}”."]
    if curve.omitted_level_count:
        level_count = len(curve.values) + curve.omitted_level_count
        sentences.append(
            f"It shows {len(curve.values)} of {level_count:,} values: of the test rows' values, "
            "the most common, and those with the highest and lowest predictions."
        )
    if curve.omitted_row_count:
        sentences.append(
            f"It omits {pluralize(curve.omitted_row_count, 'test row')} whose value is missing or "
            "beyond the curve."
        )
    if len(target.labels) > MAX_CLASS_COUNT:
        sentences.append(
            f"It shows the {MAX_CLASS_COUNT} of {len(target.labels)} labels that vary most."
        )
    return " ".join(sentences)


def embed_plot(image: bytes, caption: str) -> EmbeddedPlot:
    """Convert the PNG or SVG `image` to a data URL, and read its width."""
    if is_png(image):
        media_type = "image/png"
        width = int.from_bytes(image[16:20])  # the first field of the IHDR chunk
    else:
        media_type = "image/svg+xml"
        width_in_points = float(re.findall(rb'width="([\d.]+)pt"', image)[0])
        width = round(width_in_points / POINTS_PER_INCH * DPI)
    data_url = f"data:{media_type};base64,{base64.b64encode(image).decode()}"
    return EmbeddedPlot(data_url, width, caption)

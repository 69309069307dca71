"""Choose and render the diagnostic plots of a model's predictions for its task.

The plots correspond to the `Display` classes of `sklearn.metrics`. They are drawn directly, because
they need shortened labels, several classes on one axes and annotations that those classes lack.
"""

from functools import partial

from ann_exp.evaluation.metrics import Predictions
from ann_exp.reporting.plots import classification_plots, regression_plots
from ann_exp.reporting.plots.figures import render_figure
from ann_exp.runtime.schema import Target

REGRESSION_PLOTS = {
    "predicted_vs_actual": regression_plots.draw_predicted_vs_actual,
    "residuals": regression_plots.draw_residuals,
}
BINARY_PLOTS = {
    "confusion_matrix": classification_plots.draw_confusion_matrix,
    "roc_curve": classification_plots.draw_roc_curves,
    "precision_recall_curve": classification_plots.draw_precision_recall_curves,
    "calibration": classification_plots.draw_calibration_curve,
}
MULTICLASS_PLOTS = BINARY_PLOTS | {"per_class_scores": classification_plots.draw_class_scores}
PLOTS_BY_TASK = {
    "regression": REGRESSION_PLOTS,
    "binary": BINARY_PLOTS,
    "multiclass": MULTICLASS_PLOTS,
}


def render_performance_plots(predictions: Predictions, target: Target) -> dict[str, bytes]:
    """Render every plot of `predictions` for the task of `target`, keyed by plot name."""
    return {
        name: render_figure(partial(draw_figure, predictions, target))
        for name, draw_figure in PLOTS_BY_TASK[target.task].items()
    }

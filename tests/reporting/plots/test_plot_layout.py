import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from ann_exp.evaluation.partial_dependence import PartialDependence
from ann_exp.reporting.plots import classification_plots, feature_plots
from ann_exp.reporting.plots.figures import render_figure
from ann_exp.runtime.schema import Target
from tests.support import make_predictions


def draw_with_project_style(draw_figure, *arguments):
    """Return the figure of `draw_figure(*arguments)`, laid out as it is in the report."""
    figures = []

    def draw_and_keep_figure():
        figures.append(draw_figure(*arguments))
        return figures[0]

    render_figure(draw_and_keep_figure)
    assert isinstance(figures[0].canvas, FigureCanvasAgg)
    return figures[0]


@pytest.mark.parametrize(
    "draw_figure", [classification_plots.draw_roc_curves, classification_plots.draw_class_scores]
)
@pytest.mark.parametrize(("label_count", "word_count"), [(3, 1), (4, 12), (8, 1), (12, 12)])
def test_legend_lies_inside_the_figure_and_below_the_axes(draw_figure, label_count, word_count):
    labels = tuple(f"{index} " + "Complaint " * word_count for index in range(label_count))
    outputs = np.random.default_rng(0).dirichlet(np.ones(label_count), 120)
    predictions = make_predictions("multiclass", np.arange(120) % label_count, outputs)
    figure = draw_with_project_style(draw_figure, predictions, Target("y", "multiclass", labels))
    box = figure.legends[0].get_window_extent()
    assert 0 <= box.x0 < box.x1 <= figure.bbox.x1
    assert 0 <= box.y0 < box.y1 <= figure.axes[0].xaxis.label.get_window_extent().y0


def test_whole_number_column_has_whole_ticks():
    curve = PartialDependence("products", np.array([1.0, 2.0, 3.0]), np.array([[1], [2], [4.0]]))
    figure = draw_with_project_style(
        feature_plots.draw_partial_dependence, curve, Target("y", "regression"), 3.0
    )
    assert not np.any(figure.axes[0].get_xticks() % 1)


def test_large_ticks_are_abbreviated_without_scientific_notation():
    curve = PartialDependence("volume", np.array([0, 2e9]), np.array([[1], [2.0]]))
    figure = draw_with_project_style(
        feature_plots.draw_partial_dependence, curve, Target("y", "regression"), 1.0
    )
    assert {"500M", "1.5B"} <= {label.get_text() for label in figure.axes[0].get_xticklabels()}


def test_calibration_states_bin_counts_and_does_not_join_a_single_row():
    probabilities = np.append(np.linspace(0, 0.2, 39), 0.99)
    predictions = make_predictions("binary", np.arange(40) % 2, probabilities[:, None])
    figure = draw_with_project_style(
        classification_plots.draw_calibration_curve, predictions, Target("y", "binary", ("a", "b"))
    )
    assert figure.texts[0].get_text().endswith("20, 19, 1")
    joined_curve = figure.axes[0].containers[0].lines[0]
    assert max(joined_curve.get_xdata()) < 0.2

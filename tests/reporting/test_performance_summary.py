from types import SimpleNamespace

from ann_exp.evaluation.metrics import MetricEstimate
from ann_exp.reporting.performance_summary import format_comparison_lines


def make_scores(error):
    estimate = MetricEstimate(error, error - 0.1, error + 0.1)
    return {"rmse": estimate, "mae": estimate}


def make_regression_result(rival_name):
    """Return the fields of a `TrainResult` whose error is 1, against a rival's error of 2."""
    return SimpleNamespace(
        task="regression",
        version=2,
        positive=None,
        threshold=None,
        test_intervals=make_scores(1.0),
        rivals={rival_name: make_scores(2.0)},
    )


def test_baseline_without_description_is_not_called_champion():
    result = make_regression_result("tree")
    assert format_comparison_lines(result, ["tree"], is_linear_winner=False) == [
        "The tree baseline is off by 2.00 on average. "
        "Counting large errors more, this model is clearly better on the test rows."
    ]


def test_rival_that_is_no_baseline_is_called_champion():
    result = make_regression_result("version 1")
    assert format_comparison_lines(result, ["linear"], is_linear_winner=False) == [
        "The model in use at the time, version 1, is off by 2.00 on average."
    ]


def test_linear_winner_is_not_compared_with_itself():
    result = make_regression_result("linear")
    (line,) = format_comparison_lines(result, ["linear"], is_linear_winner=True)
    assert line.startswith("No network beat the linear baseline")

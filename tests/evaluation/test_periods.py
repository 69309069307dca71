import numpy as np
import pytest

from ann_exp.evaluation.coverage import IntervalCoverage
from ann_exp.evaluation.periods import evaluate_periods
from ann_exp.reporting.period_summary import list_period_warnings, make_period_table
from ann_exp.runtime.parsing.column import Column
from tests.support import make_predictions

TIMES = np.repeat(np.arange(16.0), 50)


def evaluate_regression(shift=0.0, coverage=0.9, noise_scale=10.0):
    """Evaluate noisy predictions that are `shift` too high, for the first 16 days of 1970."""
    rng = np.random.default_rng(0)
    target = rng.normal(1000, 100, len(TIMES))
    outputs = target + shift + rng.normal(0, noise_scale, len(TIMES))
    intervals = IntervalCoverage(0.9, rng.random(len(TIMES)) < coverage, np.ones(len(TIMES)))
    predictions = make_predictions("regression", target, outputs[:, None], TIMES.astype(int))
    return evaluate_periods(
        predictions, TIMES, time_column=Column("day", "date"), intervals=intervals
    )


def test_periods_partition_the_holdout_without_dividing_a_time():
    periods = evaluate_regression().periods
    assert [period.time_range for period in periods] == [(day, day + 1) for day in range(0, 16, 2)]
    assert sum(period.row_count for period in periods) == len(TIMES)


def test_each_period_has_its_own_bias_and_error():
    periods = evaluate_regression(shift=-(TIMES // 2), noise_scale=0).periods
    assert [period.bias for period in periods] == pytest.approx(-np.arange(8))
    assert [period.error for period in periods] == pytest.approx(np.arange(8))


def test_unbiased_and_calibrated_model_has_no_warning():
    assert list_period_warnings(evaluate_regression()) == []


def test_bias_that_is_tiny_beside_the_target_has_no_warning():
    assert list_period_warnings(evaluate_regression(shift=0.5, noise_scale=0.1)) == []


@pytest.mark.parametrize(("shift", "direction"), [(-20, "low"), (20, "high")])
def test_clear_bias_warning_names_direction_and_period(shift, direction):
    (warning,) = list_period_warnings(evaluate_regression(shift=shift))
    assert f"ran too {direction} in the test period, 1970-01-01 to 1970-01-16" in warning


def test_bias_in_the_later_half_alone_has_warning():
    (warning,) = list_period_warnings(evaluate_regression(shift=-7.0 * (TIMES >= 8)))
    assert "too low in the later half of the test period, 1970-01-09 to 1970-01-16" in warning


def test_clear_undercoverage_has_warning():
    (warning,) = list_period_warnings(evaluate_regression(coverage=0.7))
    assert "90% prediction intervals were too narrow" in warning


def test_binary_bias_compares_mean_probability_with_prevalence():
    target = (np.arange(len(TIMES)) % 5 < 2).astype(int)
    predictions = make_predictions("binary", target, np.full((len(TIMES), 1), 0.2))
    evaluation = evaluate_periods(
        predictions, TIMES, time_column=Column("t", "number"), intervals=None
    )
    (warning,) = list_period_warnings(evaluation)
    assert "expect 20% of the rows to be positive, and 40% were" in warning


def test_multiclass_table_has_only_error_rates():
    target = np.arange(len(TIMES)) % 4
    predictions = make_predictions("multiclass", target, np.tile([0.4, 0.2, 0.2, 0.2], (800, 1)))
    evaluation = evaluate_periods(
        predictions, TIMES, time_column=Column("t", "number"), intervals=None
    )
    table = make_period_table(evaluation)
    assert table[:2] == [["period", "rows", "error rate"], ["0 to 1", "100", "75%"]]

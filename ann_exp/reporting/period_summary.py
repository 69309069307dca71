"""Describe the scores by period of a split by time: their table, and their warnings."""

import numpy as np

from ann_exp.evaluation.periods import PeriodEvaluation, PeriodScores, TimeRange
from ann_exp.reporting.number_formats import format_number, format_percentage
from ann_exp.runtime.parsing.column import Column

SECONDS_PER_DAY = 86_400
MAX_TIME_DECIMAL_COUNT = 2


def convert_to_datetimes(days: np.ndarray) -> np.ndarray:
    """Convert `days` since 1970, which may be fractional, to datetimes in seconds."""
    return np.asarray(np.round(days * SECONDS_PER_DAY).astype("datetime64[s]"))


def format_time_range(time_range: TimeRange, time_column: Column) -> str:
    """Format `time_range` as dates or as numbers, according to the type of `time_column`."""
    if time_column.kind == "date":
        has_time_of_day = any(time % 1 for time in time_range)
        datetimes = convert_to_datetimes(np.array(time_range))
        iso_texts = np.datetime_as_string(datetimes, unit="m" if has_time_of_day else "D")
        texts = [text.replace("T", " ") for text in iso_texts]
    else:
        # Times under 1 keep their significant digits, as rounding could make them all 0.
        texts = [
            np.format_float_positional(
                time, MAX_TIME_DECIMAL_COUNT, fractional=abs(time) >= 1, trim="-"
            )
            for time in time_range
        ]
    return " to ".join(dict.fromkeys(texts))


def make_period_table(evaluation: PeriodEvaluation) -> list[list[str]]:
    """Return a header row, a row for each period of `evaluation`, and one for all of them."""
    rows = [
        {"period": format_time_range(period.time_range, evaluation.time_column)}
        | _format_period_scores(period, evaluation)
        for period in evaluation.periods
    ]
    rows.append({"period": "all"} | _format_period_scores(evaluation.overall, evaluation))
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def _format_period_scores(period: PeriodScores, evaluation: PeriodEvaluation) -> dict[str, str]:
    """Format the scores that `period` has, by column heading."""
    cells = {"rows": f"{period.row_count:,}"}
    if evaluation.task != "regression":
        cells["error rate"] = format_percentage(period.error)
    if period.mean_actual is None or period.bias is None:
        return cells
    if evaluation.task == "binary":
        cells["positive rows"] = format_percentage(period.mean_actual)
        cells["bias"] = f"{100 * period.bias:+.1f} points"
        return cells
    cells["mean actual"] = format_number(period.mean_actual, 4)
    cells["error (mae)"] = format_number(period.error)
    cells["bias"] = format_number(period.bias, show_sign=True)
    if period.coverage is not None:
        cells["coverage"] = format_percentage(period.coverage)
    return cells


def list_period_warnings(evaluation: PeriodEvaluation | None) -> list[str]:
    """Warn of a clear bias or undercoverage in `evaluation`, which is None without a time split."""
    if evaluation is None:
        return []
    warnings = []
    overall = evaluation.overall
    if evaluation.biased_period:
        warnings.append(_describe_bias(evaluation.biased_period, evaluation))
    if evaluation.is_undercovered and overall.coverage is not None:
        warnings.append(
            f"Its {evaluation.confidence_level:.0%} prediction intervals were too narrow: their "
            f"coverage in the test period was only {format_percentage(overall.coverage)}."
        )
    return warnings


def _describe_bias(period: PeriodScores, evaluation: PeriodEvaluation) -> str:
    assert period.bias is not None
    assert period.mean_actual is not None
    direction = "high" if period.bias > 0 else "low"
    time_range = format_time_range(period.time_range, evaluation.time_column)
    extent = "the test period"
    if period.row_count < evaluation.overall.row_count:
        extent = "the later half of the test period"
    opening = f"Its predictions ran too {direction} in {extent}, {time_range}"
    if evaluation.task == "binary":
        return (
            f"{opening}: this bias made it expect "
            f"{format_percentage(period.mean_actual + period.bias)} of the rows to be positive, "
            f"and {format_percentage(period.mean_actual)} were."
        )
    return (
        f"{opening}: their bias was {format_number(period.bias, show_sign=True)}, where the "
        f"average actual value was {format_number(period.mean_actual)}."
    )

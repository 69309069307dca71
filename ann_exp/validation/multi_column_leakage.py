"""Check combinations of columns for target leakage.

The combinations are sums (found by least squares), differences of dates, feature crosses of two
discrete columns, and comparisons of two numbers.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.schema import Schema
from ann_exp.validation.dependence import (
    MIN_DETERMINING_R2,
    MIN_ROW_COUNT,
    ROUNDING_TOLERANCE,
    compute_leave_one_out_r2,
    is_target_determined,
)
from ann_exp.validation.leakage_findings import (
    LeakageFinding,
    TargetSample,
    make_stop_finding,
    make_suspicious_finding,
)

MAX_PAIR_ROW_COUNT = 4_000
MAX_PAIR_COLUMN_COUNT = 50  # The work grows with its square.
MAX_DATE_COUNT = 12
MAX_LEVEL_COUNT = 64
MIN_MINORITY_COUNT = 15
MAX_COMPARISON_ERROR_FRACTION = 0.02  # Of the rows of the smaller class.
MIN_DURATION_CORRELATION = 0.995
MAX_ADDEND_COUNT = 1_000  # The work grows with its cube.
MAX_ADDEND_MISSING_FRACTION = 0.3
MAX_SUM_ERROR_FRACTION = 0.01  # Of the rows.
MIN_PIVOT = 1e-9  # A column with a smaller QR pivot is a linear combination of earlier ones.


def find_addend_columns(
    schema: Schema, column_values: Mapping[str, np.ndarray], target: np.ndarray
) -> list[str]:
    """Return the columns whose sum or difference is `target`, or an empty list.

    Columns without missing values are tried first. Numeric class labels count as numbers.
    """
    if schema.target.task != "regression":
        try:
            target = np.array(schema.target.labels, float)[target.astype(int)]
        except ValueError:
            return []
    missing_fractions = {
        column.name: np.isnan(column_values[column.name]).mean()
        for column in schema.features
        if column.kind != "category"
    }
    largest_fraction = max(missing_fractions.values(), default=0.0)
    for max_fraction in sorted({0.0, min(largest_fraction, MAX_ADDEND_MISSING_FRACTION)}):
        names = [name for name, fraction in missing_fractions.items() if fraction <= max_fraction]
        if not 2 <= len(names) <= MAX_ADDEND_COUNT:
            continue
        numbers = np.column_stack([column_values[name] for name in names])
        complete_rows = np.flatnonzero(~np.isnan(numbers).any(axis=1))[: 2 * len(names) + 1000]
        if len(complete_rows) < len(names) + MIN_ROW_COUNT:
            continue
        numbers = numbers[complete_rows]
        totals = target[complete_rows]
        scale = np.ptp(np.quantile(totals, [0.2, 0.8])) or totals.std()
        signs = _fit_signs(numbers, totals)
        is_error = abs(numbers @ signs - totals) > ROUNDING_TOLERANCE * scale
        if np.count_nonzero(signs) > 1 and is_error.mean() <= MAX_SUM_ERROR_FRACTION:
            return [name for name, sign in zip(names, signs, strict=True) if sign]
    return []


def _fit_signs(numbers: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the least-squares coefficients of `totals` on `numbers`, rounded to -1, 0 or 1.

    Of collinear columns, only the first gets a coefficient.
    """
    norms = np.linalg.norm(numbers, axis=0)
    normalized = numbers / np.where(norms, norms, 1)
    is_independent = abs(np.diag(np.linalg.qr(normalized, mode="r"))) > MIN_PIVOT
    coefficients = np.linalg.lstsq(normalized[:, is_independent], totals)[0] / norms[is_independent]
    signs = np.zeros(len(norms))
    signs[is_independent] = np.clip(np.round(coefficients), -1, 1)
    return signs


def check_column_pairs(
    columns: Sequence[Column], column_values: Mapping[str, np.ndarray], sample: TargetSample
) -> Iterator[LeakageFinding]:
    """Check the date differences, feature crosses and comparisons among `columns`."""
    date_names = [column.name for column in columns if column.kind == "date"]
    for first, second in combinations(date_names[:MAX_DATE_COUNT], 2):
        days = np.round(column_values[first] - column_values[second], 6)
        if is_target_determined(days, sample) or (
            sample.is_regression and _is_rounded_duration(days, sample.target)
        ):
            yield make_stop_finding((first, second), "differ by a duration that determines")

    # A target may legitimately follow an exact rule, so the remaining checks never stop a run.
    target = sample.independent_target
    independent_values = {
        column.name: column_values[column.name][sample.independent_rows] for column in columns
    }
    for pair in _find_determining_crosses(independent_values, target, sample.is_regression):
        yield make_suspicious_finding(pair, "together they determine the target")
    if not sample.is_regression and target.max() == 1:
        ordered_values = {
            column.name: independent_values[column.name]
            for column in columns
            if column.kind in ("number", "date")
        }
        for pair in _find_determining_comparisons(ordered_values, target == 1):
            yield make_suspicious_finding(pair, "comparing them gives the class")


def _is_rounded_duration(days: np.ndarray, target: np.ndarray) -> bool:
    """Return whether `target` is the duration `days` in a coarser unit, such as whole months."""
    is_present = ~np.isnan(days)
    if is_present.sum() < max(len(days) / 2, MIN_ROW_COUNT):
        return False
    days = days[is_present]
    target = target[is_present]
    if not (days.std() and target.std()):
        return False
    return bool(abs(np.corrcoef(days, target)[0, 1]) >= MIN_DURATION_CORRELATION)


def _find_determining_crosses(
    column_values: Mapping[str, np.ndarray], target: np.ndarray, is_regression: bool
) -> Iterator[tuple[str, str]]:
    """Yield the pairs of discrete columns whose feature cross nearly determines `target`."""
    step = 1 + len(target) // MAX_PAIR_ROW_COUNT
    target = target[::step]
    codes: dict[str, np.ndarray] = {}
    for name, values in column_values.items():
        column_codes, levels = pd.factorize(values[::step], use_na_sentinel=False)
        if 2 <= len(levels) <= MAX_LEVEL_COUNT and len(codes) < MAX_PAIR_COLUMN_COUNT:
            codes[name] = column_codes
    if len(target) - pd.Series(target).value_counts().iloc[0] < MIN_MINORITY_COUNT:
        return
    screening_target = target
    if not is_regression:
        # A cross that determines the class also determines any function of it. The parity of the
        # classes' ranks by size is a balanced one, which takes a single pass to test.
        class_ranks = np.argsort(np.argsort(-np.bincount(target.astype(np.intp))))
        screening_target = class_ranks[target.astype(np.intp)] % 2.0
    for first, second in combinations(codes, 2):
        cross = codes[first] * MAX_LEVEL_COUNT + codes[second]
        screening_r2 = compute_leave_one_out_r2(cross, screening_target, is_regression=True)
        if screening_r2 < MIN_DETERMINING_R2:
            continue
        if compute_leave_one_out_r2(cross, target, is_regression) >= MIN_DETERMINING_R2:
            yield first, second


def _find_determining_comparisons(
    column_values: Mapping[str, np.ndarray], is_positive: np.ndarray
) -> Iterator[tuple[str, str]]:
    """Yield the pairs of columns for which `>`, `<` or `==` gives `is_positive` or its negation."""
    step = 1 + len(is_positive) // MAX_PAIR_ROW_COUNT
    is_positive = is_positive[::step]
    minority_count = min(is_positive.sum(), np.sum(~is_positive))
    if minority_count < MIN_MINORITY_COUNT:
        return
    max_error_count = MAX_COMPARISON_ERROR_FRACTION * minority_count
    names = list(column_values)[:MAX_PAIR_COLUMN_COUNT]
    sampled_values = {name: column_values[name][::step].copy() for name in names}
    for (first, left), (second, right) in combinations(sampled_values.items(), 2):
        for outcome in (left > right, left < right, left == right):
            error_count = np.count_nonzero(outcome != is_positive)
            if min(error_count, len(outcome) - error_count) <= max_error_count:
                yield first, second
                break

"""Check one column for target leakage: its values, its missingness, its date parts and its text."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from ann_exp.errors import quote_names
from ann_exp.runtime.parsing.cells import MISSING_MARKERS, cast_to_text, factorize_cells
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.text_features import normalize_distinct_texts
from ann_exp.schema_inference.category_levels import has_multiword_levels
from ann_exp.schema_inference.identifiers import MIN_ENTITY_COUNT
from ann_exp.validation.dependence import (
    MIN_DETERMINING_R2,
    MIN_SUSPICIOUS_R2,
    compute_column_r2,
    has_complete_separation,
    is_target_copy,
    is_target_determined,
)
from ann_exp.validation.leakage_findings import (
    LeakageFinding,
    TargetSample,
    make_stop_finding,
    make_suspicious_finding,
)
from ann_exp.validation.purity import (
    compute_pure_coverage,
    compute_pure_interval_coverage,
    compute_pure_level_coverage,
)
from ann_exp.validation.text_leakage import (
    compute_quoted_fraction,
    extract_numbers,
    find_pure_terms,
)

# Coverage is the fraction of a class that lies in a subset of rows with no other class.
MIN_STOP_COVERAGE = 0.5
MIN_SUSPICIOUS_COVERAGE = 0.1
MIN_LEVEL_COVERAGE = 0.3  # By a set of levels, to be suspicious.
MIN_INTERVAL_COVERAGE = 0.5  # By an interval. Large legitimate amounts may cover a smaller part.
MIN_WORD_COVERAGE = 0.25  # By a pure word among other predictive words, to be suspicious.
MIN_TERM_SCORE = 0.95
MAX_DISCRETE_VALUE_COUNT = 10
MIN_MODE_FRACTION = 0.2  # For a regression's mode, such as a claim of 0, to count as a class.
MAX_QUOTING_ROW_COUNT = 1_000
DATE_PART_NAMES = ("month", "day of the month", "weekday", "time of day")


def check_column_values(
    column: Column, values: np.ndarray, sample: TargetSample
) -> LeakageFinding | None:
    """Return the most severe finding in the parsed `values` of `column`, if there is one."""
    names = [column.name]
    is_category = column.kind == "category"
    independent_values = values[sample.independent_rows]
    target = sample.independent_target
    is_ordered = sample.is_regression and not is_category
    if is_target_copy(independent_values, target, is_ordered=is_ordered):
        return make_stop_finding(names, "is a copy or relabelling of")

    is_missing = _find_missing_values(column, values)
    missingness_coverage = compute_pure_coverage(sample.classes, is_missing, ~is_missing)
    if missingness_coverage >= MIN_STOP_COVERAGE:
        return make_stop_finding(names, "is present, or is missing, in one class only, and reveals")
    r2 = compute_column_r2(
        independent_values, target, is_category=is_category, is_regression=sample.is_regression
    )
    if not sample.is_regression:
        if not is_category and _compute_nonzero_coverage(values, sample) >= MIN_STOP_COVERAGE:
            return make_stop_finding(names, "is nonzero in one class only, and reveals")
        if r2 >= MIN_DETERMINING_R2 or (
            not is_category and has_complete_separation(values, sample.classes)
        ):
            return make_stop_finding(names, "alone determines")

    if r2 >= MIN_SUSPICIOUS_R2 and not _is_series_identifier(column, values, sample):
        return make_suspicious_finding(names, f"alone it explains {r2:.0%} of the target")
    if missingness_coverage >= MIN_SUSPICIOUS_COVERAGE:
        return make_suspicious_finding(names, "it is present, or is missing, in one class only")
    return _check_pure_values(column, independent_values, sample)


def _find_missing_values(column: Column, values: np.ndarray) -> np.ndarray:
    if column.kind != "category":
        return np.isnan(values)
    missing_codes = [
        code for code, level in enumerate(column.levels) if level.lower() in MISSING_MARKERS
    ]
    return np.isin(values, missing_codes)


def _compute_nonzero_coverage(values: np.ndarray, sample: TargetSample) -> float:
    """Return the pure coverage of the nonzero `values` of an amount, such as a refund.

    Flags and other discrete columns are exempt: they may legitimately decide many cases.
    """
    if len(pd.unique(values)) <= MAX_DISCRETE_VALUE_COUNT:
        return 0.0
    return compute_pure_coverage(sample.classes, abs(values) > 0)


def _is_series_identifier(column: Column, values: np.ndarray, sample: TargetSample) -> bool:
    """Return whether `column` has many levels whose targets differ in scale but overlap.

    The targets of stores overlap, and those of bins of the target do not.
    """
    if not sample.is_regression or len(column.levels) < MIN_ENTITY_COUNT:
        return False
    ranks = pd.Series(sample.target).rank().to_numpy()
    r2 = compute_column_r2(values, ranks, is_category=True, is_regression=True)
    return r2 < MIN_DETERMINING_R2


def _check_pure_values(
    column: Column, independent_values: np.ndarray, sample: TargetSample
) -> LeakageFinding | None:
    """In a binary task, look for levels or an interval of values that only one class has."""
    classes = sample.independent_classes
    if sample.is_regression or classes.max() != 1:
        return None
    subset = "set"
    coverage = compute_pure_level_coverage(independent_values, classes)
    if coverage < MIN_LEVEL_COVERAGE:
        if column.kind == "category":
            return None
        subset = "range"
        coverage = compute_pure_interval_coverage(independent_values, classes)
        if coverage < MIN_INTERVAL_COVERAGE:
            return None
    reason = f"a {subset} of its values occurs in one class only, and covers {coverage:.0%} of it"
    return make_suspicious_finding([column.name], reason)


def check_date_parts(
    name: str, parts: np.ndarray, sample: TargetSample
) -> Iterator[LeakageFinding]:
    """Check the features of the date `name`. `parts` has its days, then `DATE_PART_NAMES`."""
    for part_name, values in zip(DATE_PART_NAMES, parts.T[1:], strict=False):
        if not np.nanmax(values, initial=0) > np.nanmin(values, initial=np.inf):
            continue
        if is_target_determined(values, sample):
            yield make_stop_finding([name], f"has a {part_name} that determines")
            continue
        if sample.is_regression:
            continue  # Legitimate seasonality may explain nearly all of a quantity.
        independent_values = values[sample.independent_rows]
        r2 = compute_column_r2(
            independent_values, sample.independent_target, is_category=False, is_regression=False
        )
        coverage = compute_pure_coverage(sample.independent_classes, independent_values > 0)
        if r2 >= MIN_SUSPICIOUS_R2:
            reason = f"its {part_name} alone nearly determines the class"
            yield make_suspicious_finding([name], reason)
        elif coverage >= MIN_STOP_COVERAGE:
            yield make_suspicious_finding([name], f"its {part_name} is recorded for one class only")


def check_text_cells(
    column: Column, cells: pa.Array, sample: TargetSample
) -> Iterator[LeakageFinding]:
    """Check the numbers and the terms in `cells`, if `column` gets text features."""
    if column.kind == "category" and not has_multiword_levels(factorize_cells(cells)[0]):
        return
    cells = cells.take(sample.independent_rows)
    target = sample.independent_target
    classes = sample.independent_classes
    if sample.is_regression:
        yield from _check_quoted_numbers(column.name, cells, target)
        if len(pd.unique(target)) <= MAX_DISCRETE_VALUE_COUNT:
            classes = pd.factorize(target)[0]
        elif classes.mean() < MIN_MODE_FRACTION:
            return
    if len(pd.unique(classes)) >= 2:
        yield from _check_terms(column, cells, classes)


def _check_terms(column: Column, cells: pa.Array, classes: np.ndarray) -> Iterator[LeakageFinding]:
    texts, text_indices = normalize_distinct_texts(cells, column.missing)
    evidence = find_pure_terms(texts.take(text_indices), classes)
    if evidence is None:
        return
    names = [column.name]
    term = quote_names([evidence.term])
    coverage = evidence.class_coverage
    # Legitimate text has many predictive terms. Leakage is one phrase in unpredictive text.
    if evidence.single_term_score >= MIN_TERM_SCORE or (
        evidence.is_isolated and coverage >= MIN_STOP_COVERAGE
    ):
        yield make_stop_finding(names, f"contains {term} in one class only, and reveals")
    elif evidence.few_terms_score >= MIN_TERM_SCORE:
        yield make_suspicious_finding(names, f"a few terms, such as {term}, determine the target")
    elif (
        coverage >= MIN_STOP_COVERAGE
        or (evidence.is_word and coverage >= MIN_WORD_COVERAGE)
        or (evidence.is_isolated and coverage >= MIN_SUSPICIOUS_COVERAGE)
    ):
        reason = f"{term} occurs in one class only, and covers {coverage:.0%} of it"
        yield make_suspicious_finding(names, reason)


def _check_quoted_numbers(
    name: str, cells: pa.Array, target: np.ndarray
) -> Iterator[LeakageFinding]:
    """Check whether the text `cells` of the column `name` contain the regression `target`."""
    step = 1 + len(target) // MAX_QUOTING_ROW_COUNT
    target = target[::step]
    numbers = extract_numbers(cast_to_text(cells[::step]).to_pylist())
    quoted_fraction = compute_quoted_fraction(numbers, target)
    if quoted_fraction >= MIN_STOP_COVERAGE or any(
        is_target_copy(values, target, is_ordered=True) for values in numbers.T
    ):
        yield make_stop_finding([name], "contains a number that is a copy of")
    elif quoted_fraction >= MIN_SUSPICIOUS_COVERAGE:
        reason = f"it contains the target's value in {quoted_fraction:.0%} of the rows"
        yield make_suspicious_finding([name], reason)

"""Detect target leakage: features that reveal the target and would be unknown at prediction time.

This module samples the rows, runs the checks of `column_leakage` and `multi_column_leakage`, and
turns their findings into an error or into warnings.
"""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ann_exp.errors import InputError
from ann_exp.runtime.parsing.table import Table
from ann_exp.runtime.schema import Schema
from ann_exp.schema_inference.entities import MIN_INFERRED_ENTITY_COUNT
from ann_exp.schema_inference.identifiers import MIN_ENTITY_COUNT
from ann_exp.validation.column_leakage import (
    check_column_values,
    check_date_parts,
    check_text_cells,
)
from ann_exp.validation.dependence import MAX_BIN_COUNT, MIN_SUSPICIOUS_R2, compute_column_r2
from ann_exp.validation.leakage_findings import (
    LeakageFinding,
    Severity,
    TargetSample,
    make_stop_finding,
    make_suspicious_finding,
)
from ann_exp.validation.multi_column_leakage import check_column_pairs, find_addend_columns

MAX_ROW_COUNT = 10_000
MAX_TARGETS_PER_GROUP = 1.2  # On average, for the target to count as constant within entities.
MIN_SMALL_PANEL_SIZE = 10  # In entities.
MIN_PANEL_ATTRIBUTE_COUNT = 2


def check_leakage(
    schema: Schema,
    table: Table,
    features: np.ndarray,
    target: np.ndarray,
    kept: Collection[str],
    groups: np.ndarray | None = None,
) -> dict[str, str]:
    """Raise `InputError` on a `Severity.STOP` finding, or return each suspicious column's warning.

    The parameters are those of `find_leakage`.
    """
    findings = find_leakage(
        schema, table, features=features, target=target, kept=kept, groups=groups
    )
    stop_findings = [finding for finding in findings if finding.severity is Severity.STOP]
    if stop_findings:
        raise InputError(_format_leakage_error(schema, table.source, stop_findings))
    return {
        name: f"{finding.description}. If it is not known at prediction time, that is target "
        f"leakage: add {_format_options('--drop', finding.columns)}."
        for finding in findings
        for name in finding.columns
    }


def find_leakage(
    schema: Schema,
    table: Table,
    features: np.ndarray,
    target: np.ndarray,
    kept: Collection[str],
    groups: np.ndarray | None = None,
) -> list[LeakageFinding]:
    """Return the findings of target leakage among the features of `schema`.

    `schema` has its category levels. `table` holds the raw cells, `features` their feature matrix,
    and `target` the values or class indices, all of the same rows. Columns in `kept` are exempt.
    `groups` is equal for the rows of one entity, if the split keeps those together.
    """
    if set(schema.names) <= set(kept):
        return []
    step = 1 + len(features) // MAX_ROW_COUNT
    column_features = {
        name: features[::step, feature_slice]
        for name, feature_slice in zip(schema.names, schema.feature_slices, strict=True)
    }
    column_values = {name: values[:, 0] for name, values in column_features.items()}
    sample = _make_target_sample(
        target[::step],
        groups=None if groups is None else groups[::step],
        is_regression=schema.target.task == "regression",
    )
    findings = []
    panel_key = _find_small_panel_key(schema, column_values, sample)
    if panel_key:
        first_rows = np.unique(column_values[panel_key], return_index=True)[1]
        sample = replace(sample, independent_rows=np.sort(first_rows))
        if panel_key not in kept:
            reason = f"it identifies {len(first_rows)} entities, each of which has one class"
            findings.append(make_suspicious_finding([panel_key], reason))
    headers = table.find_columns(schema.names)
    for column in schema.features:
        if column.name in kept:
            continue
        column_findings = []
        if value_finding := check_column_values(column, column_values[column.name], sample):
            column_findings.append(value_finding)
        if column.kind == "date":
            column_findings += check_date_parts(column.name, column_features[column.name], sample)
        elif column.kind in ("text", "category"):
            cells = table.columns[headers[column.name]][::step]
            column_findings += check_text_cells(column, cells, sample)
        if column_findings:
            findings.append(max(column_findings, key=_is_stop_finding))
    if any(map(_is_stop_finding, findings)):
        return findings
    addends = find_addend_columns(schema, column_values, sample.target)
    if set(addends) - set(kept):
        return [*findings, make_stop_finding(addends, "add up to")]
    flagged_names = {name for finding in findings for name in finding.columns}
    return findings + _find_pair_leakage(
        schema, column_values, sample, flagged_names=flagged_names, kept=kept
    )


def _is_stop_finding(finding: LeakageFinding) -> bool:
    return finding.severity is Severity.STOP


def _make_target_sample(
    target: np.ndarray, groups: np.ndarray | None, is_regression: bool
) -> TargetSample:
    target = target.astype(float)
    # In a regression, missingness can reveal the mode of the target, such as a claim of 0.
    classes = target == pd.Series(target).mode()[0] if is_regression else target
    independent_rows = np.arange(len(target))
    if groups is not None:
        # Where an entity's target is constant, any of its attributes predicts its other rows.
        is_repeat = pd.DataFrame({"group": groups, "target": target}).duplicated()
        first_rows = np.flatnonzero(~is_repeat)
        max_count = MAX_TARGETS_PER_GROUP * len(pd.unique(groups))
        if MIN_INFERRED_ENTITY_COUNT <= len(first_rows) <= max_count:
            independent_rows = first_rows
    return TargetSample(
        target=target,
        classes=classes.astype(np.intp),
        is_regression=is_regression,
        independent_rows=independent_rows,
    )


def _find_small_panel_key(
    schema: Schema, column_values: Mapping[str, np.ndarray], sample: TargetSample
) -> str | None:
    """Return a column that identifies a few entities with one class each, if there is one.

    The split does not group so few entities, so any of their attributes determines the class.
    They differ from the levels of a leaky status code in having several numeric attributes.
    """
    if sample.is_regression or len(sample.independent_rows) < len(sample.target):
        return None
    min_entity_count = max(MIN_SMALL_PANEL_SIZE, 2 * len(schema.target.labels))
    number_names = [column.name for column in schema.features if column.kind == "number"]
    for name, keys in column_values.items():
        entity_count = len(pd.unique(keys))
        if not min_entity_count <= entity_count <= min(MAX_BIN_COUNT, len(keys) / 2):
            continue
        _, first_rows, entities = np.unique(keys, return_index=True, return_inverse=True)
        representatives = first_rows[entities]
        if not np.array_equal(sample.target, sample.target[representatives]):
            continue
        attribute_count = sum(
            np.array_equal(values, values[representatives], equal_nan=True)
            and len(pd.unique(values)) >= entity_count / 2
            for values in map(column_values.__getitem__, number_names)
        )
        if attribute_count >= MIN_PANEL_ATTRIBUTE_COUNT:
            return name
    return None


def _find_pair_leakage(
    schema: Schema,
    column_values: Mapping[str, np.ndarray],
    sample: TargetSample,
    *,
    flagged_names: Collection[str],
    kept: Collection[str],
) -> list[LeakageFinding]:
    """Return findings of pairs, each with a column that is neither `kept` nor in an earlier one.

    A column that predicts the target alone does so in any pair too. So `flagged_names` are left
    out, and so are `kept` columns that would have been flagged.
    """
    columns = []
    for column in schema.features:
        if column.name in flagged_names:
            continue
        if column.name in kept:
            r2 = compute_column_r2(
                column_values[column.name],
                sample.target,
                is_category=column.kind == "category",
                is_regression=sample.is_regression,
            )
            if r2 >= MIN_SUSPICIOUS_R2:
                continue
        columns.append(column)
    findings = []
    reported_names = set(kept)
    for finding in check_column_pairs(columns, column_values, sample):
        if not reported_names.issuperset(finding.columns):
            reported_names.update(finding.columns)
            findings.append(finding)
    return findings


def _format_leakage_error(schema: Schema, source: str, findings: Sequence[LeakageFinding]) -> str:
    names = list(dict.fromkeys(name for finding in findings for name in finding.columns))
    descriptions = "; ".join(finding.description for finding in findings)
    message = (
        f"{source} has target leakage for {schema.target.name!r}: {descriptions}. A model would "
        f"score well on the holdout and fail on new rows. Add {_format_options('--drop', names)}, "
        f"or, if this is known at prediction time, {_format_options('--keep', names)}."
    )
    for column in schema.features:
        if column.name in names and len(column.levels) >= MIN_ENTITY_COUNT:
            option = _format_options("--group", [column.name])
            return f"{message} If {column.name!r} identifies an entity, add {option} instead."
    return message


def _format_options(option: str, names: Sequence[str]) -> str:
    return " ".join(f"{option} {shlex.quote(name)}" for name in names)

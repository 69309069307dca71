"""Infer a table's schema: each column's role, type and cell format.

The user's configuration takes precedence over the heuristics of `type_detection`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ann_exp.config.experiment import TaskConfig
from ann_exp.errors import InputError
from ann_exp.runtime.parsing.cells import cast_to_text, match_pattern
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.column_types import COLUMN_TYPES
from ann_exp.runtime.parsing.numbers import NumberFormat
from ann_exp.runtime.parsing.table import Table
from ann_exp.runtime.schema import Schema, Target
from ann_exp.schema_inference.cell_formats import (
    detect_decimal_separators,
    infer_date_format,
    infer_number_format,
    infer_number_notation,
)
from ann_exp.schema_inference.identifiers import count_entities
from ann_exp.schema_inference.type_detection import DetectedType, IdentifierKind, detect_column_type

# An entity id becomes a feature if this fraction of the test rows have entities from training.
MIN_ENTITY_OVERLAP = 0.2
_USER_REASON = "set by you"


@dataclass(frozen=True)
class ColumnDecision:
    """The role that inference gave to a column, and the explanation for the user."""

    column: str
    # A key of `COLUMN_TYPES`, or "id", "weight", "constant" or "dropped".
    kind: str
    reason: str


class InferredSchema(NamedTuple):
    # Categorical columns have no levels yet, since those are fitted on the training rows alone.
    schema: Schema
    # The schema with the dropped columns included.
    full_schema: Schema
    decisions: list[ColumnDecision]
    # The number of distinct values of each id column that repeats, even if it is dropped.
    entities: dict[str, int]


def infer_schema(
    table: Table, test_table: Table | None, config: TaskConfig, target: Target
) -> InferredSchema:
    """Infer the schema of `table` for predicting `target`, subject to the user's `config`.

    `test_table` is the user's test set, which decides whether an entity id becomes a feature.
    """
    missing_by_header = key_by_header(table, config.missing, "missing")
    declared_types = _collect_declared_types(table, config)
    dropped_names = table.require_columns(config.drop, "which `drop` names")
    is_target_id = target.name in declared_types and declared_types[target.name].kind == "id"
    if target.name in dropped_names or is_target_id:
        raise InputError(f"{target.name!r} is the target, so it cannot be dropped or be an id.")
    listed_features = table.require_columns(config.features, "which --feature names")
    if target.name in listed_features:
        raise InputError(f"{target.name!r} is the target, so it cannot be a --feature.")
    weight = infer_weight_column(table, config, target)
    if config.costs and target.task != "binary":
        raise InputError(
            f"Costs choose a binary model's threshold, and this task is {target.task}."
        )

    decisions = []
    columns = []
    entity_counts = {}
    for name, cells in table.columns.items():
        if name == target.name or is_unnamed_and_empty(name, cells):
            continue
        if weight and name == weight.name:
            reason = "how much each row counts; not a feature"
            decisions.append(ColumnDecision(name, "weight", reason))
            continue
        missing = missing_by_header.get(name, ())
        number_format = infer_number_notation(table, name, missing)
        detected = declared_types.get(name) or _detect_type_for_split(
            table,
            name,
            missing=missing,
            number_format=number_format,
            time_name=config.split.time,
            test_table=test_table,
        )
        if detected.kind == "id" and (entity_count := count_entities(cells)):
            entity_counts[name] = entity_count
        if detected.kind in COLUMN_TYPES:
            columns.append(Column(name, detected.kind, missing, number_format=number_format))
        if name in dropped_names:
            decisions.append(ColumnDecision(name, "dropped", _USER_REASON))
        elif listed_features and name not in listed_features and detected.kind in COLUMN_TYPES:
            decisions.append(ColumnDecision(name, "dropped", "not listed with --feature"))
        else:
            decisions.append(ColumnDecision(name, detected.kind, detected.reason))

    _check_listed_features(listed_features, decisions)
    excluded_names = {decision.column for decision in decisions if decision.kind == "dropped"}
    columns = infer_cell_formats(columns, table)
    columns.sort(key=lambda column: column.kind == "category")
    features = tuple(column for column in columns if column.name not in excluded_names)
    if not features:
        raise _build_no_features_error(table.source, decisions)
    ids = tuple(decision.column for decision in decisions if decision.kind == "id")
    return InferredSchema(
        schema=Schema(features=features, target=target, ids=ids, weight=weight, costs=config.costs),
        full_schema=Schema(tuple(columns), target),
        decisions=decisions,
        entities=entity_counts,
    )


def infer_weight_column(table: Table, config: TaskConfig, target: Target) -> Column | None:
    """Return the sample-weight column of `table` that `config` names, if there is one."""
    if not config.weight:
        return None
    (name,) = table.require_columns([config.weight], "which --weight names")
    if name == target.name:
        raise InputError(f"{name!r} is the target, so it cannot be the weight too.")
    column = Column(name, "number", number_format=infer_number_notation(table, name, ()))
    return infer_cell_formats([column], table)[0]


def infer_cell_formats(columns: Sequence[Column], table: Table) -> list[Column]:
    """Return `columns` with the number and date formats that they have in `table`."""
    separators_by_name = {
        column.name: detect_decimal_separators(
            table.columns[column.name], column.number_format, column.missing
        )
        for column in columns
        if column.kind == "number"
    }
    table_separators = frozenset().union(*separators_by_name.values())

    def add_format(column: Column) -> Column:
        if column.kind == "number":
            number_format = infer_number_format(
                column.number_format,
                table,
                column.name,
                missing=column.missing,
                proven_separators=separators_by_name[column.name] or table_separators,
            )
            return replace(column, number_format=number_format)
        if column.kind == "date":
            column = replace(
                column, date_format=infer_date_format(table, column.name, column.missing)
            )
        return replace(column, number_format=NumberFormat())

    return [add_format(column) for column in columns]


def key_by_header[Value](
    table: Table, values_by_name: Mapping[str, Value], option: str
) -> dict[str, Value]:
    """Return the user's `values_by_name` of `option`, keyed by the matching headers of `table`."""
    headers = table.require_columns(list(values_by_name), f"which `{option}` names")
    return dict(zip(headers, values_by_name.values(), strict=True))


def _collect_declared_types(table: Table, config: TaskConfig) -> dict[str, DetectedType]:
    """Return the column types that `config` sets, by header of `table`."""
    declared_types = {
        name: DetectedType(kind, _USER_REASON)
        for name, kind in key_by_header(table, config.columns, "columns").items()
    }
    if config.split.group:
        (name,) = table.require_columns([config.split.group], "which --group names")
        declared_types.setdefault(name, DetectedType("id", "rows are split by it"))
    for name in table.require_columns(config.id, "which `id` names"):
        declared_types[name] = DetectedType("id", _USER_REASON)
    return declared_types


def _check_listed_features(names: Sequence[str], decisions: Sequence[ColumnDecision]) -> None:
    """Raise `InputError` if `decisions` make one of the features in `names` an id or the weight."""
    for decision in decisions:
        if decision.column not in names:
            continue
        if decision.kind == "weight":
            raise InputError(f"{decision.column!r} is the --weight, so it cannot be a --feature.")
        if decision.kind == "id":
            raise InputError(
                f"--feature names {decision.column!r}, which is an id ({decision.reason}). List "
                "the features without it, or set its type with --kind COLUMN=KIND."
            )


def is_unnamed_and_empty(name: str, cells: pa.Array) -> bool:
    """Return whether `name` is a placeholder from `normalize_headers`, and `cells` are empty."""
    return name.startswith("column ") and not match_pattern(cast_to_text(cells), ".").any()


def _detect_type_for_split(
    table: Table,
    name: str,
    *,
    missing: Sequence[str],
    number_format: NumberFormat,
    time_name: str | None,
    test_table: Table | None,
) -> DetectedType:
    """Call `detect_column_type`, and make an id a feature if it generalizes to the holdout.

    `time_name` names the column of a time split, and `test_table` is the user's test set.
    """
    is_time_column = name in table.find_columns([time_name or ""]).values()
    detected = detect_column_type(
        table, name, missing=missing, number_format=number_format, is_time_column=is_time_column
    )
    if detected.identifier_kind is IdentifierKind.ROW_COUNTER and is_time_column:
        return DetectedType("number", "the time")
    if detected.identifier_kind is IdentifierKind.ENTITY:
        if time_name:
            return DetectedType("category", "an entity, learned because the split is by time")
        if test_table and _has_entity_overlap(table, test_table, name):
            return DetectedType("category", "an entity, learned because the test rows share them")
    return detected


def _has_entity_overlap(table: Table, test_table: Table, name: str) -> bool:
    """Return whether enough rows of `test_table` have a value of `name` that `table` has too."""
    test_header = test_table.find_columns([name]).get(name)
    if test_header is None:
        return False
    test_entities = cast_to_text(test_table.columns[test_header])
    test_entities = test_entities.filter(match_pattern(test_entities, "."))
    overlap = np.mean(pc.is_in(test_entities, cast_to_text(table.columns[name])))
    return bool(overlap >= MIN_ENTITY_OVERLAP)


def _build_no_features_error(source: str, decisions: Sequence[ColumnDecision]) -> InputError:
    listing = "; ".join(f"{decision.column!r}: {decision.kind}" for decision in decisions[:10])
    remedy = "Add columns, or set a column's type with --kind COLUMN=KIND."
    if any(decision.kind == "dropped" for decision in decisions):
        remedy = f"A column is dropped if --drop names it, or if --feature omits it. {remedy}"
    return InputError(
        f"{source} has no column to learn from beside the target ({listing or 'there is none'}). "
        f"{remedy}"
    )

"""Describe for the user how a table's columns were typed and how its rows were split."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ann_exp.errors import pluralize, quote_names
from ann_exp.runtime.schema import Schema
from ann_exp.schema_inference.feature_types import ColumnDecision
from ann_exp.splitting.row_index import RowHashIndex

MIN_CLASS_ROW_COUNT = 10  # A smaller class gets a warning.
MIN_REPORTED_COLLISION_PROBABILITY = 0.01


@dataclass(frozen=True)
class DatasetSummary:
    """The decisions, notes and warnings that the training summary prints about a table."""

    source: str
    task_reason: str
    decisions: list[ColumnDecision]
    entities: list[str]  # The entity columns that are learned as categories.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    suspicious_columns: list[str] = field(default_factory=list)  # Possible target leakage.


def add_level_counts(
    decisions: Sequence[ColumnDecision], schema: Schema, text_columns: Collection[str]
) -> list[ColumnDecision]:
    """Return `decisions`, with the levels of each category in `schema` described in its reason."""
    column_levels = {
        column.name: column.levels for column in schema.features if column.kind == "category"
    }

    def describe_levels(decision: ColumnDecision) -> ColumnDecision:
        levels = column_levels.get(decision.column)
        if not levels:
            return decision
        level_count = pluralize(len(levels), "value")
        if "" in levels:
            level_count += ", a blank among them"
        clauses = [decision.reason, level_count]
        if decision.column in text_columns:
            clauses.append("their words are learned too")
        if len({level.casefold() for level in levels}) < len(levels):
            clauses.append("letter case counts")
        return replace(decision, reason="; ".join(filter(None, clauses)))

    return [describe_levels(decision) for decision in decisions]


def list_split_notes(row_index: RowHashIndex, is_new_test_row: np.ndarray) -> list[str]:
    """Return notes on the groups, entities and duplicates of `row_index`, and on test overlap."""
    identity = row_index.identity
    notes = []
    if identity.group and not identity.time:
        notes.append(f"The rows of each {identity.group!r} stay on one side of every split.")
    if identity.entity_columns:
        names = quote_names(column.name for column in identity.entity_columns)
        notes.append(
            f"Rows that agree in {names} have equal or similar targets, so they count as one "
            "entity and stay on one side of every split. Missing and common values are exempt."
        )
    elif (
        identity.duplicates_are_distinct
        and identity.collision_probability > MIN_REPORTED_COLLISION_PROBABILITY
    ):
        notes.append(
            "The columns allow so few combinations that equal rows count as separate cases."
        )
    duplicate_count = len(row_index.content_hashes) - len(np.unique(row_index.content_hashes))
    if duplicate_count:
        notes.append(
            f"{duplicate_count:,} duplicate rows: each stays on one side of every split with its "
            "copies."
        )
    overlap_count = int(np.sum(~is_new_test_row))
    if overlap_count:
        notes.append(
            f"{overlap_count:,} of the {len(is_new_test_row):,} test rows are also among the "
            "training rows (overlap). They are kept, so the test scores may be too good."
        )
    return notes


def list_rare_class_warnings(labels: Sequence[object], target: np.ndarray) -> list[str]:
    """Return a warning if any of the class `labels` is rare among the class indices `target`."""
    if not labels:
        return []
    counts = np.bincount(target, minlength=len(labels))
    rare_labels = [
        label for label, count in zip(labels, counts, strict=True) if count < MIN_CLASS_ROW_COUNT
    ]
    if not rare_labels:
        return []
    return [
        f"Too rare to judge, with under {MIN_CLASS_ROW_COUNT} rows: "
        f"class {quote_names(rare_labels)}."
    ]

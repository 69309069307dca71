"""Describe a training dataset for the terminal: its task, column types and engineered features."""

from collections.abc import Sequence

from ann_exp.errors import quote_names
from ann_exp.reporting.number_formats import format_number
from ann_exp.reporting.text_tables import format_text_table
from ann_exp.runtime.encoder import MAX_ONE_HOT_LEVELS, FeatureEncoder
from ann_exp.runtime.schema import Schema
from ann_exp.schema_inference.feature_types import ColumnDecision
from ann_exp.splitting.dataset import SplitDataset

MAX_LISTED_COLUMN_COUNT = 40
MAX_COLUMN_NAME_LENGTH = 40
MAX_LISTED_TERM_COUNT = 12
# A single-feature term with no more buckets holds a number's bins or a low-cardinality category.
MAX_UNLISTED_BUCKET_COUNT = 2 * MAX_ONE_HOT_LEVELS + 2
NON_FEATURE_REMARKS = {"id": "carried to the predictions", "constant": "not used"}


def describe_column_decision(decision: ColumnDecision) -> str:
    """Give the reason for a column's inferred type, and its use if it is not a feature."""
    remark = NON_FEATURE_REMARKS.get(decision.kind)
    return f"{decision.reason}; {remark}" if remark else decision.reason


def describe_dataset(dataset: SplitDataset) -> str:
    """Describe the split, the target and the inferred column types of `dataset`."""
    summary = dataset.summary
    target = dataset.schema.target
    task = f"{target.task} ({summary.task_reason})"
    if target.task == "binary":
        task += f"; the positive label is {quote_names(target.labels[1:])} (see --positive)"
    lines = [
        f"{summary.source}: {len(dataset.train.target):,} rows to train on, "
        f"{len(dataset.test.target):,} held out.",
        f"Target {target.name!r}: {task}.",
        *_format_column_lines(summary.decisions),
        *summary.notes,
    ]
    return "\n".join(line for line in lines if line)


def _format_column_lines(decisions: Sequence[ColumnDecision]) -> list[str]:
    """Tabulate `decisions`. Of a wide table, only the first non-numeric columns are listed."""
    listed = decisions
    if len(decisions) > MAX_LISTED_COLUMN_COUNT:
        non_numeric = [decision for decision in decisions if decision.kind != "number"]
        listed = non_numeric[:MAX_LISTED_COLUMN_COUNT]
    rows = []
    for decision in listed:
        name = decision.column[:MAX_COLUMN_NAME_LENGTH]
        rows.append((name, decision.kind, describe_column_decision(decision)))
    lines = [format_text_table(rows)]
    unlisted_count = len(decisions) - len(listed)
    if unlisted_count:
        lines.append(f"  {unlisted_count:,} columns are not listed here. The report has them all.")
    return lines


def describe_derived_features(schema: Schema, encoder: FeatureEncoder) -> list[str]:
    """Describe the high-cardinality terms, feature crosses and trend that `encoder` has learned."""
    feature_columns = [
        column
        for column, feature_slice in zip(schema.features, schema.feature_slices, strict=True)
        for _ in range(feature_slice.start, feature_slice.stop)
    ]
    notes = []
    term_names = _list_term_names(encoder, [column.name for column in feature_columns])
    if term_names:
        notes.append(
            "Also learned as high-cardinality categories or feature crosses: "
            f"{', '.join(term_names[:MAX_LISTED_TERM_COUNT])}."
        )
    if encoder.trend:
        slope = encoder.trend.slope[-1].item()
        time_column = feature_columns[encoder.trend.feature_index]
        unit = "a day" if time_column.kind == "date" else f"for each unit of {time_column.name!r}"
        if slope:
            change = format_number(slope, show_sign=True)
            notes.append(f"Predictions follow the target's trend, of about {change} {unit}.")
    return notes


def _list_term_names(encoder: FeatureEncoder, feature_names: Sequence[str]) -> list[str]:
    """Name the crosses and high-cardinality terms of `encoder`, as in `'store' with 'year'`."""
    crosses = encoder.feature_crosses
    if not crosses:
        return []
    term_names = []
    for term in crosses.terms:
        is_cross = bool(term.stride)
        if is_cross or term.bucket_count > MAX_UNLISTED_BUCKET_COUNT:
            first = feature_names[crosses.discretizers[term.first].feature_index]
            second = feature_names[crosses.discretizers[term.second].feature_index]
            term_names.append(repr(first) if first == second else f"{first!r} with {second!r}")
    return list(dict.fromkeys(term_names))


def describe_naive_forecast(series_columns: Sequence[str], season_length: int) -> str:
    """Say what the naive baseline repeats for each series that `series_columns` identify."""
    repeated = "last value" if season_length == 1 else f"last season of {season_length} time steps"
    series = f" of each {quote_names(series_columns)}" if series_columns else ""
    return f"The naive baseline repeats the {repeated}{series}."

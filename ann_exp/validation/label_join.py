"""Join delayed labels to the rows that were scored: an inner join on id, entity and time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ann_exp.errors import InputError, pluralize, quote_names
from ann_exp.runtime.parsing.cells import cast_to_text
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.table import Table
from ann_exp.runtime.schema import parse_feature_matrix
from ann_exp.validation.labelled_rows import LabelledTable

MAX_EXAMPLE_COUNT = 3
MILLISECONDS_PER_DAY = 86_400_000


@dataclass(frozen=True)
class LabelJoinSummary:
    """The key columns of a label join, and how many keys had each outcome."""

    by: list[str]
    matched: int
    missing_labels: int
    missing_rows: int
    repeated: int


@dataclass(frozen=True)
class JoinColumns:
    """The columns that can match a row with its label."""

    requested_ids: Sequence[str]  # From --id. They replace `model_ids` and `entities`.
    model_ids: Sequence[str]
    entities: Sequence[str]  # Each entity has one row for each time.
    time: Column | None  # The column of a time split.


def join_labels(
    table: Table, labels: LabelledTable, key_columns: JoinColumns
) -> tuple[LabelledTable, LabelJoinSummary]:
    """Return the inner join of `table` and `labels` on some of `key_columns`, and its summary.

    A key with several rows, or with conflicting labels, is ambiguous and is left out.
    """
    key_names = _choose_join_columns(table, labels.table, key_columns)
    row_keys = _make_join_keys(table, key_names, key_columns.time)
    label_keys = _make_join_keys(labels.table, key_names, key_columns.time)
    distinct_labels = pd.DataFrame({"key": label_keys, "target": labels.target}).drop_duplicates()
    distinct_keys = distinct_labels.key
    ambiguous_keys = pd.concat(
        [row_keys[row_keys.duplicated()], distinct_keys[distinct_keys.duplicated()]]
    ).unique()
    usable_keys = distinct_keys[~distinct_keys.isin(ambiguous_keys) & (distinct_keys != "")]
    matches = pd.Index(usable_keys).get_indexer(row_keys)
    row_indices = np.flatnonzero(matches >= 0)
    if not len(row_indices):
        raise InputError(
            f"No {quote_names(key_names)} has one row in {table.source} and one label in "
            f"{labels.table.source}. {_explain_empty_join(row_keys, label_keys)}"
        )
    label_indices = usable_keys.index.to_numpy()[matches[row_indices]]

    keys_without_label = row_keys[~row_keys.isin(label_keys)].unique()
    keys_without_row = label_keys[~label_keys.isin(row_keys)].unique()
    redundant_keys = label_keys[label_keys.duplicated() & ~label_keys.isin(ambiguous_keys)].unique()
    notes = [
        *table.notes,
        *labels.notes,
        f"Joined {len(row_indices):,} rows to their labels by {quote_names(key_names)}.",
    ]
    for keys, outcome in (
        (keys_without_label, f"of {table.source} without a label: left out"),
        (keys_without_row, f"of {labels.table.source} without a row: left out"),
        (ambiguous_keys, "repeated, with several rows or with labels that disagree: left out"),
        (redundant_keys, "repeated with the same label: counted once"),
    ):
        if len(keys):
            examples = quote_names(keys[:MAX_EXAMPLE_COUNT])
            if len(keys) > MAX_EXAMPLE_COUNT:
                examples += ", ..."
            notes.append(f"{pluralize(len(keys), 'id')} {outcome} ({examples}).")

    summary = LabelJoinSummary(
        by=key_names,
        matched=len(row_indices),
        missing_labels=len(keys_without_label),
        missing_rows=len(keys_without_row),
        repeated=len(ambiguous_keys) + len(redundant_keys),
    )
    joined = _append_new_columns(table.take(row_indices), labels.table.take(label_indices))
    return LabelledTable(joined, labels.target[label_indices], notes), summary


def _explain_empty_join(row_keys: pd.Series, label_keys: pd.Series) -> str:
    """Return examples of `row_keys` and `label_keys`, and the likeliest remedy."""
    remedy = "If an id has several rows, name the columns that tell them apart with --id."
    match_without_zeros = row_keys.str.lstrip("0").isin(label_keys.str.lstrip("0")).any()
    if match_without_zeros and not row_keys.isin(label_keys).any():
        remedy = "One file has lost the ids' leading zeros. Export that column as text."
    return (
        f"The first has {quote_names(row_keys[:MAX_EXAMPLE_COUNT])}, and the second "
        f"{quote_names(label_keys[:MAX_EXAMPLE_COUNT])}. {remedy}"
    )


def _append_new_columns(table: Table, labels: Table) -> Table:
    """Return `table` with the columns that only `labels` has, such as a sample weight."""
    shared_names = table.find_columns(labels.columns)
    new_columns = {
        name: cells for name, cells in labels.columns.items() if name not in shared_names
    }
    return replace(table, columns=table.columns | new_columns)


def _choose_join_columns(table: Table, labels: Table, key_columns: JoinColumns) -> list[str]:
    """Return the ids that `table` and `labels` share, then the entities and the time if needed."""

    def find_shared_columns(names: Sequence[str]) -> list[str]:
        return list(labels.find_columns(table.find_columns(names)))

    requested_ids = key_columns.requested_ids
    model_ids = key_columns.model_ids
    for input_table in (table, labels):
        input_table.require_columns(requested_ids, "which --id names")
    ids = find_shared_columns(requested_ids or model_ids)
    time_names = [key_columns.time.name] if key_columns.time else []
    extra_columns = find_shared_columns(
        time_names if requested_ids else [*key_columns.entities, *time_names]
    )
    if not ids and not extra_columns:
        known_names = [*dict.fromkeys([*model_ids, *key_columns.entities, *time_names])]
        model_id_note = "The model has no id column."
        if known_names:
            model_id_note = f"The model's ids are {quote_names(known_names)}."
        raise InputError(
            f"{table.source} and {labels.source} share no id to join by. {model_id_note} "
            "Name the column with --id."
        )

    # An entity's label belongs to one time, even if each file happens to have one row of it.
    entity_headers = table.find_columns(key_columns.entities).values()
    id_headers = table.find_columns(ids).values()
    has_row_id = any(header not in entity_headers for header in id_headers)
    if has_row_id and not any(
        _make_join_keys(input_table, ids, key_columns.time).duplicated().any()
        for input_table in (table, labels)
    ):
        return ids
    return ids + [
        name for name in extra_columns if table.find_columns([name])[name] not in id_headers
    ]


def _get_key_texts(table: Table, header: str, time: Column | None) -> pa.Array:
    """Return the cells under `header` as text. A date in `time` gets one spelling, ISO 8601."""
    if not (time and time.kind == "date" and header in table.find_columns([time.name]).values()):
        return cast_to_text(table.columns[header])
    days = parse_feature_matrix([time], table)[:, 0]
    instants = np.round(days * MILLISECONDS_PER_DAY).astype("datetime64[ms]")
    return pa.array(np.where(np.isnan(days), "", np.datetime_as_string(instants, unit="auto")))


def _make_join_keys(table: Table, names: Sequence[str], time: Column | None) -> pd.Series:
    """Return the columns `names` of `table` as one text for each row.

    Dates in `time` are normalized, and the `.0` of an integer stored as a float is removed.
    """
    parts = [
        pc.replace_substring_regex(_get_key_texts(table, header, time), r"^(\d+)\.0$", r"\1")
        for header in table.find_columns(names).values()
    ]
    return pc.binary_join_element_wise(*parts, " | ").to_pandas()

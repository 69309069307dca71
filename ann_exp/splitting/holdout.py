"""Assign each row of a table to the training set or to the holdout.

The default is a stratified group holdout ordered by content hash, so it depends on neither the seed
nor the row order. The alternatives are a time split and scikit-learn's `train_test_split`.

The holdout is chosen on the table's default columns, so that all variants of one table share it. It
changes only where a variant's own columns link a holdout row to a training row.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ann_exp.config.experiment import SplitConfig
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.numbers import parse_numbers
from ann_exp.runtime.parsing.table import InvalidCells, Table, raise_for_invalid_cells
from ann_exp.runtime.schema import Schema, parse_feature_matrix
from ann_exp.schema_inference.cell_formats import infer_number_notation
from ann_exp.schema_inference.feature_types import (
    InferredSchema,
    infer_cell_formats,
)
from ann_exp.schema_inference.identifiers import is_entity_column
from ann_exp.splitting.default_columns import infer_default_columns
from ann_exp.splitting.hashing import enumerate_duplicates, find_connected_groups, hash_array
from ann_exp.splitting.row_identity import RowIdentityConfig, hash_row_contents, list_link_keys
from ann_exp.splitting.row_index import (
    TEST,
    TRAIN,
    UNKNOWN,
    RowHashIndex,
    build_row_index,
    match_rows,
)
from ann_exp.splitting.splitters import (
    find_time_cutoff,
    select_stable_holdout,
    split_random_holdout,
)
from ann_exp.validation.labelled_rows import LabelledTable

# Training rows may move to their duplicates in the holdout until it has grown by this fraction.
MAX_HOLDOUT_GROWTH = 0.1

type PreviousSplits = Sequence[tuple[Schema, RowHashIndex]]


@dataclass(frozen=True)
class RowAssignment:
    """The training rows and the holdout rows of a table."""

    train_indices: np.ndarray
    test_indices: np.ndarray
    groups: np.ndarray  # One for each row of the table. A group is never divided.
    row_index: RowHashIndex  # Its split labels record this assignment.

    def sort_rows_by_group(self) -> np.ndarray:
        """Return all row indices by group. In the default split no previous split changes them."""
        indices = np.concatenate([self.train_indices, self.test_indices])
        return np.asarray(indices[np.argsort(self.groups[indices], kind="stable")])


def assign_all_rows_to_training(
    split: SplitConfig, columns: InferredSchema, rows: LabelledTable
) -> RowAssignment:
    """Return an assignment of `rows` with no holdout. The training rows are sorted by group."""
    row_index = index_table_rows(split, columns, rows.table)
    order, groups = _order_and_group_rows(split, columns, rows, row_index)
    return RowAssignment(
        train_indices=order, test_indices=order[:0], groups=groups, row_index=row_index
    )


def assign_holdout_rows(
    split: SplitConfig,
    columns: InferredSchema,
    rows: LabelledTable,
    previous_splits: PreviousSplits,
    declared_names: Collection[str] = (),
) -> RowAssignment:
    """Hold out `split.holdout` of `rows`. Only the default split follows `previous_splits`.

    `declared_names` are the columns whose type or missing markers the user has set.
    """
    table = rows.table
    row_index = index_table_rows(split, columns, table)
    previous_labels = np.full(len(table), UNKNOWN)
    if not split.time and split.random_state is None:
        row_index = replace(row_index, holdout_fraction=split.holdout)
        previous_labels = _find_previous_split_labels(
            previous_splits,
            table,
            holdout_fraction=split.holdout,
            learns_entities=bool(list_learned_entities(columns.schema, table)),
        )
    assignment = _assign_from_default_columns(
        split,
        columns,
        rows,
        row_index=row_index,
        previous_labels=previous_labels,
        declared_names=declared_names,
    ) or _assign_groups(split, columns, rows, row_index=row_index, previous_labels=previous_labels)
    split_labels = row_index.split_labels.copy()
    split_labels[assignment.test_indices] = TEST
    return replace(assignment, row_index=replace(row_index, split_labels=split_labels))


def _assign_groups(
    split: SplitConfig,
    columns: InferredSchema,
    rows: LabelledTable,
    *,
    row_index: RowHashIndex,
    previous_labels: np.ndarray,
) -> RowAssignment:
    """Split the groups of `rows` that `row_index` defines. Its split labels are not updated."""
    order, groups = _order_and_group_rows(split, columns, rows, row_index)
    if split.time:
        cutoff = find_time_cutoff(groups[order], split.holdout)
        train_indices, test_indices = np.split(order, [cutoff])
    elif split.random_state is not None:
        train_indices, test_indices = split_random_holdout(
            groups, split.holdout, split.random_state
        )
    else:
        is_holdout = select_stable_holdout(
            groups[order],
            _get_holdout_strata(split, rows)[order],
            split.holdout,
            previous_labels[order],
        )
        train_indices = order[~is_holdout]
        test_indices = order[is_holdout]
    return RowAssignment(
        train_indices=train_indices, test_indices=test_indices, groups=groups, row_index=row_index
    )


def _assign_from_default_columns(
    split: SplitConfig,
    columns: InferredSchema,
    rows: LabelledTable,
    *,
    row_index: RowHashIndex,
    previous_labels: np.ndarray,
    declared_names: Collection[str],
) -> RowAssignment | None:
    """Split `rows` on their default columns, and then keep the groups of `row_index` undivided.

    Return None if `columns` are the default columns, if the split is by time, or if the default
    columns leave too few groups for a holdout.
    """
    if split.time:
        return None
    table = rows.table
    # Whether an entity is held out or learned is a choice of split, which the user's types decide.
    group_headers = table.find_columns([split.group or ""]).values()
    declared_headers = [
        header
        for header in table.find_columns(declared_names).values()
        if header not in (*columns.entities, *group_headers)
        and not is_entity_column(header, table.columns[header])
    ]
    default_columns = infer_default_columns(columns, table, declared_headers)
    if default_columns.schema == columns.schema:
        return None
    default_assignment = _assign_groups(
        split,
        default_columns,
        rows,
        row_index=index_table_rows(split, default_columns, table),
        previous_labels=previous_labels,
    )
    if not len(default_assignment.test_indices):
        return None
    link_keys = list_link_keys(row_index.identity, columns.schema, table, row_index.content_hashes)
    return _merge_linked_groups(
        default_assignment,
        link_keys,
        strata=_get_holdout_strata(split, rows),
        split=split,
        previous_labels=previous_labels,
    )


def _merge_linked_groups(
    assignment: RowAssignment,
    link_keys: Sequence[np.ndarray],
    *,
    strata: np.ndarray,
    split: SplitConfig,
    previous_labels: np.ndarray,
) -> RowAssignment:
    """Merge the groups of `assignment` that `link_keys` connect, and move each to one set.

    Merged groups with rows in both sets go to the holdout, by descending fraction of holdout rows,
    until it has grown by `MAX_HOLDOUT_GROWTH`. A row whose previous label is `TRAIN` keeps its
    group in the training set.
    """
    if split.random_state is None:
        order = assignment.sort_rows_by_group()
    else:
        order = np.concatenate([assignment.train_indices, assignment.test_indices])
    group_keys = assignment.groups + 1  # A key of 0 is `NO_ID`.
    groups = find_connected_groups([keys[order] for keys in (group_keys, *link_keys)])
    if groups.max() == assignment.groups.max():
        return assignment
    was_holdout = np.isin(order, assignment.test_indices)
    holdout_shares = np.bincount(groups, was_holdout) / np.bincount(groups)
    labels = np.full(len(order), UNKNOWN)
    labels[holdout_shares[groups] == 1] = TEST
    labels[holdout_shares[groups] == 0] = TRAIN
    labels[~was_holdout & (previous_labels[order] == TRAIN)] = TRAIN
    ranks = np.argsort(np.argsort(-holdout_shares, kind="stable"))
    growth = MAX_HOLDOUT_GROWTH * min(split.holdout, 1 - split.holdout)
    is_holdout = select_stable_holdout(ranks[groups], strata[order], split.holdout + growth, labels)
    by_group = np.argsort(groups, kind="stable")
    return replace(
        assignment,
        train_indices=order[by_group][~is_holdout[by_group]],
        test_indices=order[by_group][is_holdout[by_group]],
        groups=groups[np.argsort(order)],
    )


def _get_holdout_strata(split: SplitConfig, rows: LabelledTable) -> np.ndarray:
    """Return the class indices of `rows`. A regression or a random split has a single stratum."""
    if rows.target.dtype.kind == "i" and split.random_state is None:
        return rows.target
    return np.zeros(len(rows.table), int)


def index_table_rows(split: SplitConfig, columns: InferredSchema, table: Table) -> RowHashIndex:
    """Return the row index of `table`, in which every row is a training row.

    The group is `split.group`, or else the entity of `columns` that has the most values.
    """
    entity_sizes = columns.entities
    group = max(entity_sizes, key=entity_sizes.__getitem__, default=None)
    if split.group:
        (group,) = table.require_columns([split.group], "which --group names")
    return build_row_index(
        columns.schema,
        table,
        ids=[name for name in columns.schema.ids if name not in (*entity_sizes, group)],
        group=group,
        time=_infer_time_column(split.time, columns.full_schema, table) if split.time else None,
        infer_entities=not list_learned_entities(columns.schema, table),
    )


def list_learned_entities(schema: Schema, table: Table) -> list[str]:
    """Return the entity columns of `table` that `schema` uses as categorical features."""
    return [
        column.name
        for column in schema.features
        if column.kind == "category" and is_entity_column(column.name, table.columns[column.name])
    ]


def parse_times(time_column: Column, table: Table) -> np.ndarray:
    """Return the `time_column` of `table` as numbers. Raise `InputError` if a value is missing."""
    times = parse_feature_matrix([time_column], table)[:, 0]
    (header,) = table.find_columns([time_column.name]).values()
    remedy = "A time split needs a time in every row. Fill in the missing ones, or remove the rows."
    raise_for_invalid_cells(table, [InvalidCells(header, np.isnan(times), "is no time", remedy)])
    return times


def _infer_time_column(name: str, full_schema: Schema, table: Table) -> Column:
    """Return the column `name` as a number or a date, even if `full_schema` has it as neither."""
    (header,) = table.require_columns([name], "which --time names")
    for column in full_schema.features:
        if column.name == header and column.kind in ("number", "date"):
            return column
    number_format = infer_number_notation(table, header, ())
    is_numeric = parse_numbers(table.columns[header], number_format).is_invalid.mean() < 0.5
    column = Column(header, "number" if is_numeric else "date", number_format=number_format)
    return infer_cell_formats([column], table)[0]


def _find_previous_split_labels(
    previous_splits: PreviousSplits, table: Table, holdout_fraction: float, learns_entities: bool
) -> np.ndarray:
    """Return each row's label in the last of `previous_splits` that has it, or `UNKNOWN`.

    Only splits with this `holdout_fraction` count. If the new model `learns_entities`, a new row
    of a known entity is free to go to either set.
    """
    labels = np.full(len(table), UNKNOWN)
    for schema, row_index in previous_splits:
        if row_index.holdout_fraction != holdout_fraction:
            continue
        matches = match_rows(row_index, schema, table)
        matched = matches.same if learns_entities and row_index.identity.group else matches.related
        labels = np.where(matched == UNKNOWN, labels, matched)
    return labels


def _order_and_group_rows(
    split: SplitConfig, columns: InferredSchema, rows: LabelledTable, row_index: RowHashIndex
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices sorted by group and then by content hash, and each row's group.

    In a time split a group is one time. With `split.random_state`, file order replaces hash order.
    """
    table = rows.table
    identity = row_index.identity
    # The hashes cover dropped columns too, so that the order is the same whichever are dropped.
    sort_keys = hash_row_contents(
        RowIdentityConfig(single_precision=False), columns.full_schema, table
    )
    order = np.lexsort((row_index.content_hashes, rows.target, sort_keys))
    if identity.duplicates_are_distinct:
        sort_keys[order] = enumerate_duplicates(sort_keys[order])
    if identity.time:
        groups = np.unique(parse_times(identity.time, table), return_inverse=True)[1]
    else:
        link_keys = list_link_keys(identity, columns.schema, table, row_index.content_hashes)
        if split.random_state is not None:
            order = np.arange(len(table))
        groups = find_connected_groups([keys[order] for keys in link_keys])[np.argsort(order)]
        if split.random_state is None:
            # A large group tends to contain a small hash, and so to be numbered first. Hashing
            # each group's smallest hash again removes that bias.
            smallest_keys = sort_keys[order][np.unique(groups[order], return_index=True)[1]]
            groups = np.argsort(np.argsort(hash_array(smallest_keys)))[groups]
    return order[np.argsort(groups[order], kind="stable")], groups

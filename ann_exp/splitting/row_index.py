"""Index a model's training and holdout rows by hash, and look up the rows of later tables.

The split, the gate and `evaluate` use this index to prevent train-test contamination. A row matches
by its content hash, its id, its entity, or the hash of half of its columns (partition-based
near-duplicate detection, which survives an edit in the other half).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import bdtrc

from ann_exp.runtime.parsing.cells import cast_to_text, match_pattern
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.numbers import NumberFormat, parse_numbers
from ann_exp.runtime.parsing.table import Table
from ann_exp.runtime.schema import Schema, parse_feature_matrix, read_target
from ann_exp.schema_inference.entities import (
    NO_ID,
    EntitySearchInput,
    find_common_rows,
    find_entity_columns,
    get_max_linked_size,
)
from ann_exp.schema_inference.identifiers import is_row_counter
from ann_exp.splitting.hashing import (
    compute_duplicate_fraction,
    compute_key_collision_rate,
    find_connected_groups,
    find_duplicated_keys,
    hash_array,
    hash_ids,
)
from ann_exp.splitting.row_identity import (
    NEGLIGIBLE_PROBABILITY,
    RowIdentityConfig,
    compute_entity_keys,
    distinguish_duplicates,
    hash_columns,
    hash_entity_columns,
    hash_target,
)

# The split labels.
TRAIN = 0
TEST = 1
UNKNOWN = -1

MIN_LARGE_ROW_COUNT = 200_000  # A larger table stores one pair of partial hashes, and not three.
MIN_PARTIAL_UNIQUENESS = 0.99  # The distinct partial hashes over the distinct rows.
MIN_PARTIAL_HASH_COUNT = 20
MIN_DUPLICATE_FRACTION = 0.05  # Below it, rows with equal features always go to the same split.
MIN_DUPLICATE_KAPPA = 0.6  # Cohen's kappa of equal rows' targets. Distinct observations have less.
MAX_DEPENDENCE_FACTOR = 100  # Correlated columns may make equal rows this many times as common.


@dataclass(frozen=True)
class RowHashIndex:
    """Hashes of the rows that a model was trained and tested on. It holds none of their values."""

    identity: RowIdentityConfig
    content_hashes: np.ndarray
    partial_hashes: np.ndarray  # [column subsets, rows]. Each subset is half of the features.
    id_hashes: np.ndarray  # Of the group column if there is one, or else of the id columns.
    split_labels: np.ndarray  # `TRAIN` or `TEST`.
    holdout_fraction: float  # 0 if later tables are not to inherit this split.
    # The hashes of `identity.entity_columns`, or empty if there are none.
    entities: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))

    @property
    def duplicate_keys(self) -> np.ndarray:
        """Keys that are equal for duplicate rows, and for the rows of one inferred entity."""
        if not self.identity.entity_columns:
            return self.content_hashes
        return np.where(self.entities == NO_ID, self.content_hashes, self.entities)


class RowMatches(NamedTuple):
    """The split label of each row in an index: `TRAIN`, `TEST` or `UNKNOWN`."""

    same: np.ndarray  # The label of exactly this row.
    related: np.ndarray  # The label of this row, of its entity, or of an earlier version of it.


def build_row_index(
    schema: Schema,
    table: Table,
    *,
    ids: Sequence[str],
    group: str | None,
    time: Column | None,
    infer_entities: bool,
) -> RowHashIndex:
    """Index `table`, with every row labelled `TRAIN`.

    `ids`, `group` and `time` go into its `RowIdentityConfig`. `infer_entities` looks for entities
    that have no id column, unless there is a `time`.
    """
    identity = RowIdentityConfig(select_stable_id_columns(ids, table), group, time)
    column_keys = list(hash_columns(identity, schema, table))
    subset_count = 6 if len(table) < MIN_LARGE_ROW_COUNT else 2
    partial_hashes = _compute_partial_hashes(column_keys, subset_count, len(table))
    feature_keys = partial_hashes[0] + partial_hashes[1]
    min_distinct_count = max(
        MIN_PARTIAL_UNIQUENESS * len(pd.unique(feature_keys)), MIN_PARTIAL_HASH_COUNT
    )
    for hashes in partial_hashes:
        if len(pd.unique(hashes)) < min_distinct_count:
            hashes[:] = NO_ID  # These columns do not identify a row.

    target_keys = hash_target(schema, table)
    identity = _classify_duplicates(
        identity, table, column_keys=column_keys, feature_keys=feature_keys, target_keys=target_keys
    )
    if identity.duplicates_are_distinct:
        partial_hashes[:, find_duplicated_keys(feature_keys)] = NO_ID
    row_index = RowHashIndex(
        identity=identity,
        content_hashes=distinguish_duplicates(identity, schema, table, feature_keys),
        partial_hashes=partial_hashes,
        id_hashes=_hash_group_or_ids(identity, table),
        split_labels=np.full(len(table), TRAIN, np.int8),
        holdout_fraction=0.0,
    )
    if time or not infer_entities:
        return row_index
    return _add_inferred_entities(
        row_index, schema, table, column_keys=column_keys, target_keys=target_keys
    )


def _compute_partial_hashes(
    column_keys: Iterable[np.ndarray], subset_count: int, row_count: int
) -> np.ndarray:
    """Return [`subset_count`, `row_count`] sums of `column_keys`.

    Each bit of the column index divides the columns into two subsets, which add up to the row.
    """
    partial_hashes = np.zeros((subset_count, row_count), np.uint64)
    for column_index, keys in enumerate(column_keys):
        for bit in range(subset_count // 2):
            partial_hashes[2 * bit + (column_index >> bit & 1)] += keys
    return partial_hashes


def _classify_duplicates(
    identity: RowIdentityConfig,
    table: Table,
    *,
    column_keys: Sequence[np.ndarray],
    feature_keys: np.ndarray,
    target_keys: np.ndarray,
) -> RowIdentityConfig:
    """Return `identity` with `duplicates_are_distinct` and `collision_probability` set.

    Equal rows are true duplicates if chance does not explain them, or if they are few.
    """
    independent_collision_rate = 1.0
    for keys in column_keys:
        independent_collision_rate *= compute_key_collision_rate(keys)
    # The fraction of rows that would equal another, if the columns were independent.
    expected_fraction = float(-np.expm1(-len(table) * independent_collision_rate))
    observed_fraction = compute_duplicate_fraction(feature_keys)
    chance_agreement = compute_key_collision_rate(target_keys)
    agreement = compute_key_collision_rate(feature_keys + target_keys) / (
        compute_key_collision_rate(feature_keys) or 1
    )
    kappa = (agreement - chance_agreement) / (1 - chance_agreement or 1)
    are_true_duplicates = (
        expected_fraction < NEGLIGIBLE_PROBABILITY
        or (observed_fraction > 2 * expected_fraction and kappa > MIN_DUPLICATE_KAPPA)
        or observed_fraction < MIN_DUPLICATE_FRACTION
    )
    if are_true_duplicates and not _has_common_rows(identity, table, feature_keys, target_keys):
        collision_probability = min(
            observed_fraction + expected_fraction, MAX_DEPENDENCE_FACTOR * expected_fraction, 1.0
        )
        return replace(identity, collision_probability=collision_probability)
    id_keys = hash_ids(identity.observation_id_columns, table)
    repeated_fraction = compute_duplicate_fraction(feature_keys + target_keys + id_keys)
    return replace(
        identity,
        duplicates_are_distinct=True,
        collision_probability=min(repeated_fraction + 1 / len(table), 1.0),
    )


def _has_common_rows(
    identity: RowIdentityConfig, table: Table, feature_keys: np.ndarray, target_keys: np.ndarray
) -> bool:
    """Return whether equal rows, such as all-zero days, would form a group too large to split."""
    if identity.time:
        return False
    if find_common_rows(feature_keys, target_keys).mean() >= MIN_DUPLICATE_FRACTION:
        return True
    if not identity.group:
        return False
    group_keys = hash_ids([identity.group], table)
    largest_size = np.bincount(find_connected_groups([group_keys, feature_keys])).max()
    return bool(largest_size > get_max_linked_size(find_connected_groups([group_keys])))


def _add_inferred_entities(
    row_index: RowHashIndex,
    schema: Schema,
    table: Table,
    *,
    column_keys: Sequence[np.ndarray],
    target_keys: np.ndarray,
) -> RowHashIndex:
    """Return `row_index` with the entities that `find_entity_columns` finds in `table`, if any."""
    # Duplicates stay together already, so one of each is searched, whatever the file's order.
    content_hashes = row_index.content_hashes
    order = np.argsort(hash_array(content_hashes + target_keys))
    rows = order[~pd.Series(content_hashes[order]).duplicated().to_numpy()]

    def parse_ordered_column(column_index: int) -> np.ndarray | None:
        column = schema.features[column_index]
        if column.kind not in ("number", "date"):
            return None
        return np.asarray(parse_feature_matrix([column], table)[rows, 0])

    regression_target = None if schema.target.labels else read_target(schema.target, table)[rows]
    id_keys = np.where(row_index.id_hashes == NO_ID, content_hashes, row_index.id_hashes)
    column_indices = find_entity_columns(
        EntitySearchInput(
            column_keys=[keys[rows] for keys in column_keys],
            is_category=[column.kind == "category" for column in schema.features],
            parse_ordered_column=parse_ordered_column,
            target_keys=target_keys[rows],
            regression_target=regression_target,
            id_keys=id_keys[rows],
        )
    )
    if not column_indices:
        return row_index
    entity_columns = tuple(schema.features[index] for index in column_indices)
    identity = replace(row_index.identity, entity_columns=entity_columns)
    entity_keys = compute_entity_keys(identity, schema, table)
    if len(pd.unique(entity_keys)) < 2 * len(schema.target.labels):
        return row_index  # The columns identify the classes, which cannot be held out.
    return replace(row_index, identity=identity, entities=entity_keys)


def match_rows(row_index: RowHashIndex, schema: Schema, table: Table) -> RowMatches:
    """Look up each row of `table` in `row_index`, which belongs to the model with `schema`."""
    identity = row_index.identity
    unknown = np.full(len(table), UNKNOWN, np.int8)

    def look_up_labels(keys: np.ndarray, indexed_keys: np.ndarray) -> np.ndarray:
        labels = unknown.copy()
        for label in (TEST, TRAIN):  # A key with both labels counts as `TRAIN`.
            is_match = np.isin(keys, indexed_keys[row_index.split_labels == label])
            labels[is_match & (keys != NO_ID)] = label
        return labels

    id_labels = look_up_labels(_hash_group_or_ids(identity, table), row_index.id_hashes)
    key_labels = id_labels
    if identity.entity_columns:
        entity_keys = hash_entity_columns(identity, schema, table)
        key_labels = _fill_unknown(id_labels, look_up_labels(entity_keys, row_index.entities))
    required_names = [*schema.names, schema.target.name]
    if len(table.find_columns(required_names)) < len(required_names):
        return RowMatches(same=unknown, related=key_labels)

    partial_hashes = _compute_partial_hashes(
        hash_columns(identity, schema, table), len(row_index.partial_hashes), len(table)
    )
    partial_labels = unknown
    for keys, indexed_keys in zip(partial_hashes, row_index.partial_hashes, strict=True):
        partial_labels = _fill_unknown(look_up_labels(keys, indexed_keys), partial_labels)
    feature_keys = partial_hashes[0] + partial_hashes[1]
    content_hashes = distinguish_duplicates(identity, schema, table, feature_keys)
    same = look_up_labels(content_hashes, row_index.content_hashes)
    related = _fill_unknown(same, _fill_unknown(key_labels, partial_labels))
    if identity.group:
        related[id_labels == TRAIN] = TRAIN

    # Without a matching id or entity, equal rows prove nothing if chance explains them.
    lacks_key = key_labels == UNKNOWN
    if _are_chance_matches(row_index, same[lacks_key], content_hashes):
        same[lacks_key] = UNKNOWN
    return RowMatches(same=same, related=related)


def _fill_unknown(labels: np.ndarray, fallback_labels: np.ndarray) -> np.ndarray:
    return np.where(labels == UNKNOWN, fallback_labels, labels)


def _are_chance_matches(
    row_index: RowHashIndex, labels: np.ndarray, content_hashes: np.ndarray
) -> bool:
    """Return whether collisions explain the `TRAIN` matches among `labels`, by a binomial test.

    They never do if `content_hashes` starts with the indexed rows: that is the indexed table
    itself, perhaps with rows appended.
    """
    match_count = int(np.sum(labels == TRAIN))
    if not match_count:
        return False
    p_value = bdtrc(match_count - 1, len(labels), row_index.identity.collision_probability)
    if not p_value > NEGLIGIBLE_PROBABILITY:
        return False
    leading_hashes = content_hashes[: len(row_index.content_hashes)]
    return not np.array_equal(np.sort(leading_hashes), np.sort(row_index.content_hashes))


def select_stable_id_columns(names: Sequence[str], table: Table) -> tuple[str, ...]:
    """Return the id columns `names` but for row counters, which start again in every file."""

    def is_unpadded_counter(cells: pa.Array) -> bool:
        is_counter = is_row_counter(parse_numbers(cells, NumberFormat()).values)
        return is_counter and not match_pattern(cast_to_text(cells), r"^0\d").any()

    return tuple(
        name
        for name, header in table.find_columns(names).items()
        if not is_unpadded_counter(table.columns[header])
    )


def _hash_group_or_ids(identity: RowIdentityConfig, table: Table) -> np.ndarray:
    names = identity.group_columns or select_stable_id_columns(identity.id_columns, table)
    return hash_ids(names, table)

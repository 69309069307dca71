"""Define when two rows are the same row, and hash rows accordingly (row fingerprinting).

Rows with equal features are usually duplicates. But where the columns allow few combinations they
are distinct observations, and are told apart by their target, their id and an occurrence count.
Columns that identify an entity link its rows in either case.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.table import Table
from ann_exp.runtime.schema import Schema, parse_column, read_target
from ann_exp.schema_inference.entities import (
    NO_ID,
    drop_chaining_keys,
    find_common_rows,
    get_max_linked_size,
)
from ann_exp.splitting.hashing import (
    compute_key_collision_rate,
    enumerate_duplicates,
    find_connected_groups,
    find_duplicated_keys,
    hash_array,
    hash_ids,
    hash_numbers,
    hash_text_cells,
    hash_texts,
    salt_hashes,
)

NEGLIGIBLE_PROBABILITY = 1e-3
MIN_BOOTSTRAP_GROUP_COUNT = 5  # Resampling fewer groups would show almost no variance.
MIN_RESAMPLED_TIME_COUNT = 10


@dataclass(frozen=True)
class RowIdentityConfig:
    """How the rows of one table are told apart."""

    id_columns: tuple[str, ...] = ()  # Together they identify a row.
    group: str | None = None  # The entity column, or the column that --group names.
    time: Column | None = None  # In a time split, a row at another time is another row.
    duplicates_are_distinct: bool = False  # Whether equal rows are distinct observations.
    collision_probability: float = 0.0  # That a new row equals some indexed row by chance.
    single_precision: bool = True  # Whether numbers that are equal as float32 count as equal.
    entity_columns: tuple[Column, ...] = ()  # The features that together identify an entity.

    @property
    def is_format_1(self) -> bool:
        """Whether the index was stored in format 1, the only one that hashed float64 values."""
        return not self.single_precision

    @property
    def group_columns(self) -> list[str]:
        return [self.group] if self.group else []

    @property
    def observation_id_columns(self) -> list[str]:
        """The ids that tell equal rows apart. Format 1 used only the occurrence count."""
        return [] if self.is_format_1 else [*self.id_columns, *self.group_columns]


def hash_columns(identity: RowIdentityConfig, schema: Schema, table: Table) -> Iterator[np.ndarray]:
    """Yield the salted hashes of each feature of `schema`, then of the time if it is no feature."""
    headers = table.find_columns(schema.names).values()
    for column, header in zip(schema.features, headers, strict=True):
        if column.kind in ("category", "text"):
            hashes = hash_text_cells(table.columns[header], column.missing)
        else:
            hashes = hash_numbers(
                parse_column(column, table, header).values,
                single_precision=identity.single_precision and column.kind != "date",
            )
        yield salt_hashes(column.name, hashes)
    time_keys = _hash_times(identity, table)
    if time_keys is not None and identity.time not in schema.features:
        yield time_keys


def _hash_times(identity: RowIdentityConfig, table: Table) -> np.ndarray | None:
    """Return the hashes of `identity.time`, or None if there is no such column in `table`."""
    if not identity.time:
        return None
    headers = table.find_columns([identity.time.name])
    if not headers:
        return None
    times = parse_column(identity.time, table, headers[identity.time.name]).values
    return hash_numbers(times, single_precision=False)


def hash_target(schema: Schema, table: Table, single_precision: bool = True) -> np.ndarray:
    """Hash the target values or the class indices of `table`."""
    return hash_numbers(read_target(schema.target, table), single_precision=single_precision)


def hash_row_contents(identity: RowIdentityConfig, schema: Schema, table: Table) -> np.ndarray:
    """Hash each row's parsed features, so that neither spelling nor column order matters."""
    feature_keys = sum(hash_columns(identity, schema, table), np.zeros(len(table), np.uint64))
    return distinguish_duplicates(identity, schema, table, feature_keys)


def distinguish_duplicates(
    identity: RowIdentityConfig, schema: Schema, table: Table, feature_keys: np.ndarray
) -> np.ndarray:
    """Mix the target, ids and occurrence count into `feature_keys`, if duplicates are distinct.

    Otherwise the target is left out: a relabelled row is still one that the model has seen.
    """
    if not identity.duplicates_are_distinct:
        return feature_keys
    target_keys = hash_target(schema, table, identity.single_precision)
    id_keys = hash_ids(identity.observation_id_columns, table)
    return hash_array(enumerate_duplicates(hash_array(feature_keys ^ target_keys) + id_keys))


def hash_entity_columns(identity: RowIdentityConfig, schema: Schema, table: Table) -> np.ndarray:
    """Hash `identity.entity_columns`. A row gets `NO_ID` if all are missing or any is absent."""
    entity_schema = replace(schema, features=identity.entity_columns)
    keys = np.full(len(table), NO_ID, np.uint64)
    if len(table.find_columns(entity_schema.names)) < len(entity_schema.names):
        return keys
    is_missing = np.ones(len(table), bool)
    column_hashes = hash_columns(identity, entity_schema, table)
    for column, column_keys in zip(identity.entity_columns, column_hashes, strict=True):
        if column.kind in ("category", "text"):
            missing_key = hash_texts([""])
        else:
            missing_key = hash_numbers(np.array([np.nan]), single_precision=False)
        is_missing &= column_keys == salt_hashes(column.name, missing_key)
        keys += column_keys
    keys[is_missing] = NO_ID
    return keys


def compute_entity_keys(identity: RowIdentityConfig, schema: Schema, table: Table) -> np.ndarray:
    """Return a key for each row's inferred entity, or `NO_ID` where its values are common ones."""
    keys = hash_entity_columns(identity, schema, table)
    keys[find_common_rows(keys, hash_target(schema, table))] = NO_ID
    return keys


def list_link_keys(
    identity: RowIdentityConfig, schema: Schema, table: Table, content_hashes: np.ndarray
) -> list[np.ndarray]:
    """Return key columns such that rows with a key in common are not independent.

    Ids and groups always link rows. Duplicates link groups only up to `get_max_linked_size`.
    """
    link_keys = [hash_ids(identity.id_columns, table), hash_ids(identity.group_columns, table)]
    duplicate_keys = [content_hashes]
    if identity.entity_columns:
        duplicate_keys.append(compute_entity_keys(identity, schema, table))
    if identity.duplicates_are_distinct and not schema.target.labels:
        # Distinct observations seldom have exactly the same target, if it is finely measured.
        target_keys = hash_target(schema, table)
        is_repeated = find_duplicated_keys(target_keys)
        collision_rate = compute_key_collision_rate(target_keys[is_repeated])
        if collision_rate * is_repeated.mean() ** 2 < NEGLIGIBLE_PROBABILITY:
            duplicate_keys.append(sum(hash_columns(identity, schema, table), target_keys))
    if not identity.group:
        return link_keys + duplicate_keys
    max_size = get_max_linked_size(find_connected_groups(link_keys))
    if np.bincount(find_connected_groups(link_keys + duplicate_keys)).max() <= max_size:
        return link_keys + duplicate_keys
    for keys in duplicate_keys:
        link_keys.append(drop_chaining_keys(find_connected_groups(link_keys), keys, max_size))
    return link_keys


def compute_bootstrap_groups(
    identity: RowIdentityConfig, schema: Schema, table: Table
) -> np.ndarray:
    """Return each row's cluster for a cluster bootstrap, as a key that ignores the row order.

    The clusters are times or linked rows. If those are too few, each row is its own cluster.
    """
    content_hashes = hash_row_contents(identity, schema, table)
    row_keys = enumerate_duplicates(content_hashes)
    time_keys = _hash_times(identity, table)
    if time_keys is not None:
        return time_keys if len(pd.unique(time_keys)) >= MIN_RESAMPLED_TIME_COUNT else row_keys
    components = find_connected_groups(list_link_keys(identity, schema, table, content_hashes))
    groups = pd.Series(row_keys).groupby(components).transform("min").to_numpy()
    return groups if len(pd.unique(groups)) >= MIN_BOOTSTRAP_GROUP_COUNT else row_keys

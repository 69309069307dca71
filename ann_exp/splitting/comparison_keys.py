"""Key the test rows of a search, so that the predictions of several searches can be paired.

A key hashes the parsed values of a table's default columns. It depends on neither the columns that
a model uses, nor the row order, nor the spelling of the file.
"""

from dataclasses import dataclass, replace

import numpy as np

from ann_exp.config.experiment import TaskConfig
from ann_exp.runtime.parsing.cells import make_lookup_key
from ann_exp.runtime.parsing.table import Table
from ann_exp.runtime.schema import Schema
from ann_exp.schema_inference.feature_types import InferredSchema
from ann_exp.splitting.default_columns import infer_default_columns, list_declared_names
from ann_exp.splitting.hashing import hash_ids
from ann_exp.splitting.holdout import list_learned_entities
from ann_exp.splitting.row_identity import RowIdentityConfig, hash_row_contents
from ann_exp.splitting.row_index import select_stable_id_columns


@dataclass(frozen=True)
class ComparisonKeys:
    """The hashes of some rows. Equal rows have equal hashes, and the target is in neither."""

    content_hashes: np.ndarray
    content_columns: tuple[str, ...]  # The sorted lookup keys of the columns that they cover.
    id_hashes: np.ndarray  # `NO_ID` for a row without an id.
    id_columns: tuple[str, ...]


def infer_key_schema(config: TaskConfig, columns: InferredSchema, table: Table) -> Schema:
    """Return the features and ids of `table` that identify its rows, whatever `config` sets."""
    declared_names = [
        *list_declared_names(config),
        *list_learned_entities(columns.full_schema, table),
        *filter(None, [config.split.group, config.split.time]),
    ]
    default_columns = infer_default_columns(columns, table, declared_names)
    names = [*default_columns.schema.ids, *default_columns.entities]
    ids = select_stable_id_columns(list(dict.fromkeys(names)), table)
    return replace(default_columns.schema, ids=ids)


def compute_comparison_keys(key_schema: Schema, table: Table) -> ComparisonKeys:
    """Hash those columns of `key_schema` that `table` has. A test file may lack unused ones."""
    headers = table.find_columns(key_schema.names)
    features = tuple(column for column in key_schema.features if column.name in headers)
    ids = list(table.find_columns(key_schema.ids))
    return ComparisonKeys(
        content_hashes=hash_row_contents(
            RowIdentityConfig(), replace(key_schema, features=features), table
        ),
        content_columns=tuple(sorted(map(make_lookup_key, headers))),
        id_hashes=hash_ids(ids, table),
        id_columns=tuple(sorted(map(make_lookup_key, ids))),
    )

"""The cache key of a hyperparameter search: a SHA-256 hash of its configuration and its dataset.

A search resumes from stored trials only if its fingerprint is equal. The hashed fields are listed
explicitly, so a new configuration field does not invalidate stored searches until it is added here.
"""

import hashlib
from typing import Any

import numpy as np
from pydantic_core import to_json

from ann_exp.config.experiment import ExperimentConfig
from ann_exp.runtime.serialization.stored_formats import StoredFormat
from ann_exp.splitting.dataset import SplitDataset
from ann_exp.splitting.hashing import hash_text_cells

# Increment the version when stored trials can no longer be mixed with new ones. There are no
# migrations: a search in an older format keeps its runs, but is not resumed.
SEARCH_FORMAT = StoredFormat("search", 2)

# The hashed fields of each configuration section, in hashing order; "" is the top level. Read
# options are omitted because the parsed rows are hashed. The trial count and the options that
# apply after the last trial are omitted because they do not affect any trial's result.
_HASHED_FIELDS = {
    "": "name id drop keep columns missing split network space metric seed round_size effort costs",
    "split": "holdout folds validation group time random_state",
    "network": "plain scaling drop_first initializer schedule early_stopping patience min_delta",
    "space": "layers width dropout hidden optimizer learning_rate weight_decay batch_size "
    "epochs head",
}


def compute_search_fingerprint(experiment: ExperimentConfig, dataset: SplitDataset) -> str:
    """Return the fingerprint of `experiment`, whose search space is resolved, on `dataset`."""
    config_json = to_json(_select_hashed_fields(experiment, "")).decode()
    parts = (SEARCH_FORMAT.version, config_json, _hash_dataset(dataset))
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _select_hashed_fields(value: Any, name: str) -> Any:
    """Return the hashed fields of `value` if `name` is a section, and `value` itself otherwise."""
    if name not in _HASHED_FIELDS:
        return value
    return {
        field: _select_hashed_fields(getattr(value, field), field)
        for field in _HASHED_FIELDS[name].split()
    }


def _hash_dataset(dataset: SplitDataset) -> str:
    """Hash the parsed rows and the splits of `dataset`, so the file format does not matter."""
    schema = dataset.schema
    features = [
        (column.name, column.kind, column.missing, column.levels) for column in schema.features
    ]
    target = (schema.target.name, schema.target.task, schema.target.labels)
    digest = hashlib.sha256(to_json((features, target, schema.ids)))
    arrays = (
        dataset.train.features,
        dataset.train.target,
        dataset.train.weight,
        dataset.train.group,
        dataset.test.features,
        dataset.test.target,
        dataset.test.weight,
        *(fold.validation for fold in dataset.splits),
    )
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    for cells in dataset.texts.columns.values():
        digest.update(hash_text_cells(cells, ()).data)
    return digest.hexdigest()

"""Store what is needed to rebuild a search, as the artifact `record.npz` of its parent run.

The record depends on no other run or version, so it outlives `prune` and deleted versions.
"""

import json
from dataclasses import dataclass
from numbers import Real
from typing import Any

from numpy import ndarray

from ann_exp.config.experiment import ExperimentConfig
from ann_exp.config.loading import Settings
from ann_exp.datatypes.lineage import Lineage
from ann_exp.datatypes.trials import TrialResult
from ann_exp.runtime.serialization.archive import deserialize_record, serialize_record
from ann_exp.runtime.serialization.model_format import COLUMN_RECORD
from ann_exp.runtime.serialization.stored_formats import StoredField, StoredFormat, StoredRecord
from ann_exp.splitting.table_digest import TableDigest
from ann_exp.tracking.artifact_formats import CHECKPOINT_RECORD
from ann_exp.tracking.lineage import deserialize_lineage, serialize_lineage
from ann_exp.tracking.runs import RunUpdate, update_run
from ann_exp.tracking.store import Store, download_artifact

SEARCH_RECORD_FORMAT = StoredFormat("search record", 1)
SEARCH_RECORD_FILE = "record.npz"

# `SearchRecord.lineage` says where the tables are, without credentials.
_UNRECORDED_SETTINGS = {"data", "query", "download", "test_data"}


@dataclass(frozen=True, kw_only=True)
class RecordedTrial:
    result: TrialResult  # without its weights and its predictions
    run_key: str  # the key of its run, which holds its checkpoint
    has_weights: bool  # whether it kept them, and so could be selected


@dataclass(frozen=True, kw_only=True)
class SearchRecord:
    """The inputs of a finished search, and its trials."""

    lineage: Lineage
    experiment: ExperimentConfig  # with the inherited settings and the resolved defaults
    model_settings: Settings  # what registering the winner stores on the registered model
    previous_model_settings: Settings  # those of the registered model when the search ran
    fingerprint: str
    table_digest: TableDigest
    test_table_digest: TableDigest | None
    split_labels: ndarray  # `TRAIN` or `TEST`, for each labelled row in the table's order
    task_reason: str
    notes: tuple[str, ...]  # on what the search inherited
    trials: tuple[RecordedTrial, ...]  # best first
    seconds: float
    is_complete: bool  # false if the timeout ended the search

    @property
    def lineage_json(self) -> str:
        return serialize_lineage(self.lineage)

    @property
    def settings_json(self) -> str:
        experiment = self.experiment.model_dump(
            mode="json", exclude_none=True, exclude=_UNRECORDED_SETTINGS
        )
        return json.dumps([experiment, self.model_settings, self.previous_model_settings])


def _build_search_record(*, lineage_json: str, settings_json: str, **fields: Any) -> SearchRecord:
    experiment, model_settings, previous_model_settings = json.loads(settings_json)
    return SearchRecord(
        lineage=deserialize_lineage(lineage_json),
        experiment=ExperimentConfig.model_validate(experiment),
        model_settings=model_settings,
        previous_model_settings=previous_model_settings,
        **fields,
    )


_TABLE_DIGEST_RECORD = StoredRecord(
    "TableDigest",
    TableDigest,
    columns=StoredField("columns", [COLUMN_RECORD]),
    column_hashes=StoredField("column_hashes", ndarray),
    row_hashes=StoredField("row_hashes", ndarray),
)
_TRIAL_RECORD = StoredRecord(
    "RecordedTrial",
    RecordedTrial,
    result=StoredField("result", CHECKPOINT_RECORD),
    run_key=StoredField("run_key", str),
    has_weights=StoredField("has_weights", bool),
)
_SEARCH_RECORD = StoredRecord(
    "SearchRecord",
    _build_search_record,
    lineage=StoredField("lineage_json", str),
    settings=StoredField("settings_json", str),
    fingerprint=StoredField("fingerprint", str),
    table_digest=StoredField("table_digest", _TABLE_DIGEST_RECORD),
    test_table_digest=StoredField("test_table_digest", _TABLE_DIGEST_RECORD.or_none),
    split_labels=StoredField("split_labels", ndarray),
    task_reason=StoredField("task_reason", str),
    notes=StoredField("notes", tuple),
    trials=StoredField("trials", [_TRIAL_RECORD]),
    seconds=StoredField("seconds", Real),
    is_complete=StoredField("is_complete", bool),
)


def save_search_record(store: Store, run_id: str, record: SearchRecord) -> None:
    content = serialize_record(SEARCH_RECORD_FORMAT, _SEARCH_RECORD, record)
    update_run(store, run_id, RunUpdate(files={SEARCH_RECORD_FILE: content}))


def load_search_record(store: Store, run: Any) -> SearchRecord | None:
    """Return the record of the parent `run`. Releases up to 0.3.0 wrote none."""
    try:
        content = download_artifact(store, f"{run.info.artifact_uri}/{SEARCH_RECORD_FILE}")
    except FileNotFoundError:
        return None
    return deserialize_record(SEARCH_RECORD_FORMAT, _SEARCH_RECORD, content)

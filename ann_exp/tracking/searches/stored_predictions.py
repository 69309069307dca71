"""Store the holdout predictions of a search's winner as an artifact of its parent run."""

from numbers import Real
from typing import Any

from numpy import ndarray

from ann_exp.evaluation.holdout_predictions import HoldoutPredictions
from ann_exp.runtime.serialization.archive import deserialize_record, serialize_record
from ann_exp.runtime.serialization.model_format import SCHEMA_RECORD
from ann_exp.runtime.serialization.stored_formats import StoredField, StoredFormat, StoredRecord
from ann_exp.splitting.comparison_keys import ComparisonKeys
from ann_exp.tracking.runs import RunUpdate, update_run
from ann_exp.tracking.store import Store, download_artifact

HOLDOUT_PREDICTIONS_FILE = "holdout_predictions.npz"
HOLDOUT_PREDICTIONS_FORMAT = StoredFormat("file of holdout predictions", 1)

_KEYS_RECORD = StoredRecord(
    "ComparisonKeys",
    ComparisonKeys,
    content_hashes=StoredField("content_hashes", ndarray),
    content_columns=StoredField("content_columns", tuple),
    id_hashes=StoredField("id_hashes", ndarray),
    id_columns=StoredField("id_columns", tuple),
)
HOLDOUT_PREDICTIONS_RECORD = StoredRecord(
    "HoldoutPredictions",
    HoldoutPredictions,
    schema=StoredField("schema", SCHEMA_RECORD),
    threshold=StoredField("threshold", Real),
    outputs=StoredField("outputs", ndarray),
    target_values=StoredField("target_values", ndarray),
    weights=StoredField("weights", ndarray),
    groups=StoredField("groups", ndarray),
    unseen_mask=StoredField("unseen_mask", ndarray),
    keys=StoredField("keys", _KEYS_RECORD),
)


def log_holdout_predictions(store: Store, run_id: str, predictions: HoldoutPredictions) -> None:
    """Write `predictions` to the run `run_id`."""
    content = serialize_record(HOLDOUT_PREDICTIONS_FORMAT, HOLDOUT_PREDICTIONS_RECORD, predictions)
    update_run(store, run_id, RunUpdate(files={HOLDOUT_PREDICTIONS_FILE: content}))


def load_holdout_predictions(store: Store, run: Any) -> HoldoutPredictions | None:
    """Return the predictions of the MLflow `run`, or None if it has stored none."""
    try:
        content = download_artifact(store, f"{run.info.artifact_uri}/{HOLDOUT_PREDICTIONS_FILE}")
    except FileNotFoundError:
        return None
    return deserialize_record(HOLDOUT_PREDICTIONS_FORMAT, HOLDOUT_PREDICTIONS_RECORD, content)

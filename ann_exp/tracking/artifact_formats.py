"""The serialization schemas of row hash indexes, trial checkpoints and external models.

These are stored as MLflow artifacts. Record names and keys are part of the stored formats, so many
differ from the Python names.
"""

from numbers import Real

from numpy import ndarray, uint64, zeros

from ann_exp.datatypes.trials import (
    ArchitectureConfig,
    EarlyStoppingConfig,
    FitResult,
    TrainingConfig,
    TrialConfig,
    TrialResult,
)
from ann_exp.external_models.adapter import ExternalInput, ExternalModel
from ann_exp.runtime.serialization.model_format import (
    COLUMN_RECORD,
    DRIFT_REFERENCE_RECORD,
    MEMBER_RECORD,
    SCHEMA_RECORD,
)
from ann_exp.runtime.serialization.stored_formats import (
    StoredContent,
    StoredField,
    StoredFormat,
    StoredRecord,
)
from ann_exp.splitting.hashing import compute_duplicate_fraction
from ann_exp.splitting.row_identity import RowIdentityConfig
from ann_exp.splitting.row_index import RowHashIndex

_ROW_IDENTITY_RECORD = StoredRecord(
    "Rule",
    RowIdentityConfig,
    id_columns=StoredField("id_columns", tuple),
    group=StoredField("group", str | None),
    time=StoredField("time", COLUMN_RECORD.or_none),
    counted=StoredField("duplicates_are_distinct", bool),
    chance=StoredField("collision_probability", Real),
    single_precision=StoredField("single_precision", bool),
    entity_columns=StoredField("entity_columns", [COLUMN_RECORD]),
)
ROW_INDEX_RECORD = StoredRecord(
    "RowMemory",
    RowHashIndex,
    rule=StoredField("identity", _ROW_IDENTITY_RECORD),
    content=StoredField("content_hashes", ndarray),
    halves=StoredField("partial_hashes", ndarray),
    ids=StoredField("id_hashes", ndarray),
    sides=StoredField("split_labels", ndarray),
    holdout=StoredField("holdout_fraction", Real),
    entities=StoredField("entities", ndarray),
)


def _add_row_identity(content: StoredContent) -> StoredContent:
    """Migrate a row index from format 1, which had no record of how rows are identified."""
    duplicates_are_distinct = content["counted"]
    collision_probability = 1.0
    if not duplicates_are_distinct:
        collision_probability = compute_duplicate_fraction(content["content"])
    identity = {
        "id_columns": content["id_columns"],
        "group": None,
        "time": None,
        "counted": duplicates_are_distinct,
        "chance": collision_probability,
        "single_precision": False,
    }
    return content | {"rule": identity}


def _add_entity_columns(content: StoredContent) -> StoredContent:
    """Migrate a row index from format 2, which had no entity hashes."""
    identity = content["rule"] | {"entity_columns": ()}
    return content | {"rule": identity, "entities": zeros(0, uint64)}


ROW_INDEX_FORMAT = StoredFormat(
    "list of row hashes", 3, {1: _add_row_identity, 2: _add_entity_columns}
)

_ARCHITECTURE_RECORD = StoredRecord(
    "Design",
    ArchitectureConfig,
    widths=StoredField("widths", tuple),
    padded_width=StoredField("padded_width", int),
    dropout=StoredField("dropout", tuple),
    bin_gain=StoredField("bin_gain", Real),
    head=StoredField("head", str),
    plain=StoredField("plain", bool),
    initializer=StoredField("initializer", str),
)
_TRAINING_RECORD = StoredRecord(
    "Training",
    TrainingConfig,
    optimizer=StoredField("optimizer", str),
    learning_rate=StoredField("learning_rate", Real),
    weight_decay=StoredField("weight_decay", Real),
    batch_size=StoredField("batch_size", int),
    epochs=StoredField("epochs", int),
    schedule=StoredField("schedule", str),
    averaging=StoredField("weight_average_decay", Real),
)
_EARLY_STOPPING_RECORD = StoredRecord(
    "Stopping",
    EarlyStoppingConfig,
    patience=StoredField("patience", int | None),
    min_delta=StoredField("min_delta", Real),
    for_ensemble=StoredField("is_ensemble_only", bool),
    hurdles=StoredField("pruning_thresholds", tuple),
)
_TRIAL_CONFIG_RECORD = StoredRecord(
    "Candidate",
    TrialConfig,
    number=StoredField("number", int),
    seed=StoredField("seed", int),
    design=StoredField("architecture", _ARCHITECTURE_RECORD),
    training=StoredField("training", _TRAINING_RECORD),
    stopping=StoredField("stopping", _EARLY_STOPPING_RECORD),
    sampled=StoredField("sampled_params", dict),
)
_FIT_RESULT_RECORD = StoredRecord(
    "Fitted",
    FitResult,
    member=StoredField("member", MEMBER_RECORD),
    predictions=StoredField("predictions", ndarray),
)
CHECKPOINT_RECORD = StoredRecord(
    "Trial",
    TrialResult,
    candidate=StoredField("config", _TRIAL_CONFIG_RECORD),
    status=StoredField("status", str),
    curves=StoredField("history", dict),
    seconds=StoredField("seconds", Real),
    best_epoch=StoredField("best_epoch", int),
    fitted=StoredField("fit_result", _FIT_RESULT_RECORD.or_none),
    scores=StoredField("scores", dict),
    note=StoredField("note", str),
)


# It has no migration: only a search of the current format is resumed, and reads its checkpoints.
CHECKPOINT_FORMAT = StoredFormat("checkpoint", 2)

_EXTERNAL_INPUT_RECORD = StoredRecord(
    "Input",
    ExternalInput,
    column=StoredField("column", COLUMN_RECORD),
    dtype=StoredField("dtype", str),
)
EXTERNAL_MODEL_RECORD = StoredRecord(
    "Outside",
    ExternalModel,
    schema=StoredField("schema", SCHEMA_RECORD),
    threshold=StoredField("threshold", Real),
    profile=StoredField("drift_reference", DRIFT_REFERENCE_RECORD),
    inputs=StoredField("inputs", [_EXTERNAL_INPUT_RECORD]),
    labels=StoredField("labels", tuple),
    gives_probabilities=StoredField("gives_probabilities", bool),
)
EXTERNAL_MODEL_FORMAT = StoredFormat("external model's description", 2, {1: dict})

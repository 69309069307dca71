"""The names and values of the MLflow tags that several packages read or write.

Existing stores hold these strings, so a value must never change. The MLflow UI hides tags whose
names start with `mlflow.`, so internal bookkeeping uses the prefix `mlflow.ann_exp.`.
"""

from enum import StrEnum

MAX_TAG_LENGTH = 5_000  # Also limits descriptions. PostgreSQL enforces it, and SQLite does not.

# Aliases of a registered model.
CHAMPION = "champion"
CHALLENGER = "challenger"

# Tags of a registered model.
HEALTH_TAG = "health"  # the `ModelHealth` of its champion
AWAITING_APPROVAL_TAG = "awaiting_approval"  # the numbers of the held versions, if there are any

# Tags of a run that MLflow defines.
DESCRIPTION_TAG = "mlflow.note.content"
NAME_TAG = "mlflow.runName"
PARENT_TAG = "mlflow.parentRunId"

# Tags of a run.
ROLE_TAG = "role"  # a `RunRole`
ERROR_TAG = "error"  # why the run failed
DRIFTED_TAG = "drifted"  # the names of the drifted columns of a scoring job

# Tags of both runs and model versions.
DATA_HASH_TAG = "data_hash"
VERDICT_TAG = "verdict"  # a version's `GateVerdict`, or the degradation verdict of an evaluation

# Tags of a model version.
DIGEST_TAG = "mlflow.ann_exp.digest"  # the content hash that identifies a repeated registration
EXTERNAL_TAG = "outside"  # present on an external model
JUDGED_AGAINST_TAG = "judged_against"  # the version that the gate compared it with
REASON_TAG = "reason"  # the explanation of its verdict
REFIT_TAG = "refit"  # present on a model that was refitted on the holdout rows too
SEARCH_RUN_TAG = "search_run_id"  # the parent run, which holds the report
SEED_TAG = "seed"
TEST_SCORE_TAG_PREFIX = "test_"  # followed by a metric's name


class GateVerdict(StrEnum):
    """The outcome of the promotion gate, which is stored in a version's `VERDICT_TAG`."""

    PROMOTED = "promoted"
    HELD = "held"  # It passed, and waits for manual approval.
    NOT_PROMOTED = "not promoted"
    BROKEN = "broken"  # Its artifacts failed the round-trip check.


class ModelHealth(StrEnum):
    """What the latest jobs of a champion show. The first member that applies is its health."""

    FAILING = "failing"
    DEGRADED = "degraded"
    DRIFTED = "drifted"
    HEALTHY = "healthy"
    UNMONITORED = "unmonitored"  # It has no jobs, or there is no champion.


class RunRole(StrEnum):
    """What a run records, which is stored in its `ROLE_TAG`."""

    SEARCH = "search"  # the parent run of a hyperparameter search
    TRIAL = "trial"
    BASELINE = "baseline"
    ENSEMBLE = "ensemble"
    EXTERNAL_MODEL = "outside"  # a `challenge` command
    PREDICT = "predict"
    EVALUATE = "evaluate"
    INTERRUPTED = "interrupted"  # a child run that a crashed process left incomplete

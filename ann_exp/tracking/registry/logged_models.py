"""Load a logged model by its ID, whether or not a version has registered it."""

from contextlib import suppress
from typing import NamedTuple

from ann_exp.errors import CorruptArtifactError
from ann_exp.runtime.serialization.model_format import deserialize_model
from ann_exp.runtime.trained_model import TrainedModel
from ann_exp.tracking.registry.packaging import MODEL_PATH, get_pre_refit_path
from ann_exp.tracking.store import Store, download_artifact
from ann_exp.tracking.store_errors import NOT_FOUND_CODE, suppress_mlflow_errors


class LoggedModels(NamedTuple):
    pre_refit: TrainedModel  # It has not seen the holdout rows.
    refitted: TrainedModel | None


def load_logged_models(store: Store, model_id: str, *, is_refitted: bool) -> LoggedModels | None:
    """Return the models in the package `model_id`, or None if it is deleted or unreadable."""
    with suppress_mlflow_errors(NOT_FOUND_CODE), suppress(FileNotFoundError, CorruptArtifactError):
        location = store.client.get_logged_model(model_id).artifact_location
        model = deserialize_model(download_artifact(store, f"{location}/{MODEL_PATH}"))
        if not is_refitted:
            return LoggedModels(pre_refit=model, refitted=None)
        content = download_artifact(store, f"{location}/{get_pre_refit_path(MODEL_PATH)}")
        return LoggedModels(pre_refit=deserialize_model(content), refitted=model)
    return None

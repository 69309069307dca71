"""Load an external model, which is any MLflow pyfunc, and log a copy of it to the store.

Loading a pyfunc executes its code.
"""

import hashlib
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd

from ann_exp.errors import CorruptArtifactError
from ann_exp.external_models.adapter import ExternalModel
from ann_exp.external_models.import_scope import ImportScope, isolate_pickled_classes
from ann_exp.runtime.serialization.archive import serialize_record
from ann_exp.splitting.row_index import RowHashIndex
from ann_exp.tracking.artifact_formats import (
    EXTERNAL_MODEL_FORMAT,
    EXTERNAL_MODEL_RECORD,
    ROW_INDEX_FORMAT,
    ROW_INDEX_RECORD,
)
from ann_exp.tracking.registry.packaging import complete_logged_model
from ann_exp.tracking.store import Store
from ann_exp.tracking.store_errors import redact_store_credentials

EXTERNAL_METADATA_PATH = "ann_exp/outside.npz"
EXTERNAL_ROW_INDEX_PATH = "ann_exp/rows.npz"

_PANDAS_DTYPE_BY_MLFLOW_TYPE = {
    "double": "float64",
    "float": "float32",
    "long": "int64",
    "integer": "int32",
    "boolean": "bool",
    "datetime": "datetime64[ns]",
    "string": "object",
}
_LIGHTGBM_PLACEHOLDER_NAME = re.compile(r"Column_\d+")  # for a model fitted on a NumPy array


@dataclass(frozen=True)
class LoadedPyfunc:
    """A loaded external model. Call it with a DataFrame to get its raw outputs."""

    directory: tempfile.TemporaryDirectory[str]  # The model may read its files at any time.
    pyfunc: Any
    native_model: Any  # such as a scikit-learn estimator, or None if the flavor does not expose it
    import_scope: ImportScope

    def __call__(self, rows: pd.DataFrame) -> Any:
        with self.import_scope.activate():
            return self._predict(rows)

    def _predict(self, rows: pd.DataFrame) -> Any:
        """Predict `rows` with `predict_proba` if possible. A classifier's pyfunc returns labels."""
        estimator = self.native_model
        booster = getattr(estimator, "booster_", estimator)
        if getattr(booster, "pandas_categorical", None):  # LightGBM needs the category dtype.
            categorical_columns = rows.select_dtypes(exclude=["number", "bool"])
            rows = rows.astype(dict.fromkeys(categorical_columns, "category"))
        if hasattr(estimator, "predict_proba") and hasattr(estimator, "classes_"):
            columns = [f"probability_{label}" for label in estimator.classes_]
            features = rows if hasattr(estimator, "feature_names_in_") else rows.to_numpy()
            return pd.DataFrame(estimator.predict_proba(features), columns=columns)
        return self.pyfunc.predict(rows)

    @property
    def inputs(self) -> dict[str, str]:
        """The pandas dtype of each named input column, or "" where the dtype is unknown."""
        schema = self.pyfunc.metadata.get_input_schema()
        if schema and schema.has_input_names():
            return {
                spec.name: _PANDAS_DTYPE_BY_MLFLOW_TYPE.get(getattr(spec.type, "name", ""), "")
                for spec in schema.inputs
            }
        with self.import_scope.activate():
            names = getattr(self.native_model, "feature_names_in_", None)  # scikit-learn
            if names is None:
                names = getattr(self.native_model, "feature_name", list)()  # LightGBM
        return {
            str(name): "" for name in names if not _LIGHTGBM_PLACEHOLDER_NAME.fullmatch(str(name))
        }

    @property
    def takes_matrix(self) -> bool:
        """Whether the model identifies its inputs by position instead of by name."""
        if self.inputs:
            return False
        return self.native_model is not None or bool(self.pyfunc.metadata.get_input_schema())

    @property
    def model_directory(self) -> Path:
        """The outermost downloaded directory that has an MLmodel file."""
        manifests = Path(self.directory.name).rglob("MLmodel")
        return min(manifests, key=lambda path: len(path.parts)).parent


def load_pyfunc(store: Store, uri: str) -> LoadedPyfunc:
    """Download and load the pyfunc at `uri`, with its modules isolated from other models'."""
    # On Windows, a file that the model keeps open cannot be deleted.
    directory = tempfile.TemporaryDirectory(prefix="ann-exp-", ignore_cleanup_errors=True)
    try:
        # MLflow would percent-decode a plain path.
        source_uri = Path(uri).resolve().as_uri() if Path(uri).exists() else uri
        path = mlflow.artifacts.download_artifacts(
            source_uri, dst_path=directory.name, tracking_uri=store.uri
        )
        import_scope = ImportScope(Path(path), _list_code_directories(Path(path)))
        with import_scope.activate(), isolate_pickled_classes():
            pyfunc = mlflow.pyfunc.load_model(path, suppress_warnings=True)
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        message = (
            f"{uri} does not load as an MLflow pyfunc. Check the URI, and that the libraries "
            "that the model needs are installed in the same environment as ann-exp. "
            f"{type(error).__name__}: {first_line[:300]}"
        )
        # A chained traceback could reveal the credentials in `uri`.
        cause = error if redact_store_credentials(uri) == uri else None
        raise CorruptArtifactError(redact_store_credentials(message)) from cause
    try:
        native_model = pyfunc.get_raw_model()
    except NotImplementedError:
        native_model = None
    return LoadedPyfunc(
        directory=directory, pyfunc=pyfunc, native_model=native_model, import_scope=import_scope
    )


def _list_code_directories(model_directory: Path) -> list[Path]:
    """Return the directories that hold the `code_paths` of the model in `model_directory`."""
    flavors = mlflow.models.Model.load(str(model_directory)).flavors.values()
    names = {flavor["code"] for flavor in flavors if flavor.get("code")}
    return [model_directory / name for name in sorted(names)]


def compute_external_digest(pyfunc: LoadedPyfunc, model: ExternalModel) -> str:
    """Hash the files of `pyfunc` and the metadata of `model`, to detect a repeated challenge."""
    digest = hashlib.sha256(serialize_record(EXTERNAL_MODEL_FORMAT, EXTERNAL_MODEL_RECORD, model))
    for path in sorted(pyfunc.model_directory.rglob("*")):
        if path.is_file() and path.suffix != ".pyc":
            digest.update(path.read_bytes())
    return digest.hexdigest()


def log_external_model(
    store: Store,
    experiment_id: str,
    run_id: str,
    pyfunc: LoadedPyfunc,
    model: ExternalModel,
    row_index: RowHashIndex,
) -> str:
    """Log a copy of `pyfunc` with `model`'s metadata and `row_index`, and return its model ID.

    The copy keeps the version usable if the original is changed or deleted.
    """
    client = store.client
    model_id = str(client.create_logged_model(experiment_id, "external model", run_id).model_id)
    client.log_model_artifacts(model_id, str(pyfunc.model_directory))
    metadata = serialize_record(EXTERNAL_MODEL_FORMAT, EXTERNAL_MODEL_RECORD, model)
    files = {
        EXTERNAL_METADATA_PATH: metadata,
        EXTERNAL_ROW_INDEX_PATH: serialize_record(ROW_INDEX_FORMAT, ROW_INDEX_RECORD, row_index),
    }
    complete_logged_model(store, files, model_id=model_id, run_id=run_id)
    return model_id

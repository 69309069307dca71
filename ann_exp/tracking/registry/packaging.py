"""Package a trained model as an MLflow model with the pyfunc and Keras flavors, without pickle.

The package includes a copy of `ann_exp.runtime`, so it loads without ann-exp or TensorFlow. This
does the job of `mlflow.pyfunc.save_model`, which would pin the Python patch version and copy the
working directory's uv project files into the model.
"""

import hashlib
import io
import sys
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
import pyarrow as pa
import yaml
from mlflow.entities import LoggedModelOutput
from mlflow.models import Model as MlflowModel
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, ParamSchema, ParamSpec, Schema

from ann_exp.errors import AnnExpError
from ann_exp.runtime.labels import cast_labels, list_probability_columns
from ann_exp.runtime.parsing.table import Table
from ann_exp.runtime.predictive_model import make_unique_names
from ann_exp.runtime.serialization.archive import serialize_record
from ann_exp.runtime.serialization.model_format import MODEL_FILE, serialize_model
from ann_exp.runtime.trained_model import TrainedModel
from ann_exp.splitting.row_index import RowHashIndex
from ann_exp.tracking.artifact_formats import ROW_INDEX_FORMAT, ROW_INDEX_RECORD
from ann_exp.tracking.runs import write_temporary_directory
from ann_exp.tracking.store import Store
from ann_exp.tracking.store_errors import (
    NOT_FOUND_CODE,
    suppress_mlflow_errors,
    suppress_permission_error,
)

MODEL_PATH = f"data/{MODEL_FILE}"
KERAS_PATH = "data/model.keras"
ROW_INDEX_PATH = "data/rows.npz"

_RUNTIME_PACKAGE_PREFIX = "ann_exp_scorer_"
_RUNTIME_REQUIREMENTS = ("mlflow", "numpy", "pandas", "pyarrow", "scipy")
_MLFLOW_TYPE_BY_ARROW_TYPE = {pa.int64(): "long", pa.bool_(): "boolean", pa.string(): "string"}


@dataclass(frozen=True)
class InputHeaders:
    """The column headers of the training data, which the model signature must accept."""

    columns: tuple[str, ...]  # with normalized whitespace
    raw_headers: tuple[str, ...]  # as in the source, in the same order
    index_names: tuple[str, ...]  # the columns that were levels of a pandas index

    @classmethod
    def from_table(cls, table: Table) -> InputHeaders:
        return cls(tuple(table.columns), table.raw_headers, table.index_names)


@dataclass(frozen=True)
class ModelPackage:
    """The contents of a logged model, other than its Keras export."""

    model: TrainedModel
    row_index: RowHashIndex
    headers: InputHeaders
    pre_refit: ModelPackage | None = None  # of a refitted model: its fit without the holdout rows


def get_pre_refit_path(path: str) -> str:
    """Return the artifact path of the pre-refit model's counterpart of `path`."""
    return path.replace("data/", "twin/")


def find_logged_model(store: Store, run_id: str, model: TrainedModel) -> str | None:
    """Return the ID under which `run_id` has logged `model`. Delete a partly logged copy."""
    model_id = store.client.get_run(run_id).data.tags.get(_make_model_tag(model))
    if not model_id:
        return None
    with suppress_mlflow_errors(NOT_FOUND_CODE):
        if store.client.get_logged_model(model_id).status == "READY":
            return str(model_id)
        with suppress_permission_error():  # An account with EDIT permission cannot delete.
            store.client.delete_logged_model(model_id)
    return None


def log_model(
    store: Store,
    experiment_id: str,
    run_id: str,
    package: ModelPackage,
    keras_export: tuple[bytes, str],
    params: Mapping[str, object],
) -> str:
    """Log `package` as an output of `run_id`, and return its model ID.

    `keras_export` is the content of the `.keras` file and the version of Keras that wrote it.
    """
    keras_content, keras_version = keras_export
    logged_model = store.client.create_logged_model(
        experiment_id,
        name="model",
        source_run_id=run_id,
        params={name: str(value) for name, value in params.items()},
    )
    model_id = str(logged_model.model_id)
    store.client.set_tag(run_id, _make_model_tag(package.model), model_id, synchronous=True)

    runtime_package, runtime_files = _bundle_runtime_code()
    signature = _build_signature(package.model, package.headers)
    mlmodel = MlflowModel(run_id=run_id, model_id=model_id, signature=signature)
    mlmodel.add_flavor(
        "keras",
        data="data",
        keras_version=keras_version,
        keras_backend="tensorflow",
        save_exported_model=False,
    )
    mlflow.pyfunc.add_to_model(
        mlmodel,
        loader_module=f"{runtime_package}.runtime.pyfunc",
        data="data",
        code="code",
        conda_env="conda.yaml",
        python_env="python_env.yaml",
    )
    files: dict[str, bytes | str] = {
        **_serialize_package(package),
        KERAS_PATH: keras_content,
        **runtime_files,
        **_build_environment_files(),
        "MLmodel": mlmodel.to_yaml(),
    }
    complete_logged_model(store, files, model_id=model_id, run_id=run_id)
    return model_id


def complete_logged_model(
    store: Store, files: Mapping[str, bytes | str], *, model_id: str, run_id: str
) -> None:
    """Upload `files` to the logged model `model_id`, link it to `run_id`, and mark it READY."""
    with write_temporary_directory(files) as directory:
        store.client.log_model_artifacts(model_id, str(directory))
    store.client.log_outputs(run_id, [LoggedModelOutput(model_id, step=0)])
    store.client.finalize_logged_model(model_id, "READY")


def discard_logged_model(store: Store, run_id: str, model: TrainedModel) -> None:
    """Unlink `model` from `run_id`, so that the next command logs it again."""
    store.client.set_tag(run_id, _make_model_tag(model), "", synchronous=True)


def check_keras_file(content: bytes) -> None:
    """Raise `AnnExpError` unless `content` is a ZIP archive with valid checksums."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(content)) as archive:
        if archive.testzip() is None:
            return
    raise AnnExpError("Its Keras file is corrupt.")


def predict_as_pyfunc(uri: str, rows: pd.DataFrame) -> Any:
    """Predict `rows` with the pyfunc at `uri`, and then restore `sys.path` and `sys.modules`."""
    original_path = list(sys.path)
    original_modules = set(sys.modules)
    try:
        with write_temporary_directory({}) as directory:
            pyfunc = mlflow.pyfunc.load_model(uri, suppress_warnings=True, dst_path=str(directory))
            return pyfunc.predict(rows)
    finally:
        sys.path = original_path
        for name in set(sys.modules) - original_modules:
            if name.startswith(_RUNTIME_PACKAGE_PREFIX):
                del sys.modules[name]


def _serialize_package(package: ModelPackage) -> dict[str, bytes]:
    """Return the model and row index files of `package` by artifact path."""
    files = {
        MODEL_PATH: serialize_model(package.model),
        ROW_INDEX_PATH: serialize_record(ROW_INDEX_FORMAT, ROW_INDEX_RECORD, package.row_index),
    }
    if package.pre_refit:
        for path, content in _serialize_package(package.pre_refit).items():
            files[get_pre_refit_path(path)] = content
    return files


def _make_model_tag(model: TrainedModel) -> str:
    """Return the name of the run tag that holds the logged model ID of `model`.

    It includes a content hash, because one trial yields different models if the same rows are
    formatted differently.
    """
    digest = hashlib.sha256(serialize_model(model)).hexdigest()
    return f"mlflow.ann_exp.model.{digest[:16]}"


def _build_signature(model: TrainedModel, headers: InputHeaders) -> ModelSignature:
    params = [
        ParamSpec("reasons", "long", default=0),
        ParamSpec("interval", "double", default=0.0),
        ParamSpec("threshold", "double", default=0.0),
    ]
    return ModelSignature(
        inputs=_build_input_schema(model, headers),
        outputs=_build_output_schema(model),
        params=ParamSchema(params),
    )


def _build_input_schema(model: TrainedModel, headers: InputHeaders) -> Schema:
    """Return an input schema that accepts any type, since `model` parses the values itself.

    Each of MLflow's specific types rejects ordinary input, such as integers with a missing value.
    """
    feature_names = model.schema.names
    raw_header_by_name = dict(zip(headers.columns, headers.raw_headers, strict=False))
    specs = []
    for name in dict.fromkeys([*feature_names, *model.identifier_columns]):
        # MLflow matches names exactly, so a header with extra whitespace is accepted in both forms.
        accepted_names = dict.fromkeys([name, raw_header_by_name.get(name) or name])
        # MLflow rejects a DataFrame in which a required input is a level of the index.
        is_required = (
            len(accepted_names) == 1 and name in feature_names and name not in headers.index_names
        )
        specs += [ColSpec(AnyType(), header, required=is_required) for header in accepted_names]
    return Schema([*specs])


def _build_output_schema(model: TrainedModel) -> Schema:
    target = model.schema.target
    prediction_type = "double"
    if target.labels:
        prediction_type = _MLFLOW_TYPE_BY_ARROW_TYPE.get(cast_labels(target.labels).type, "double")
    probability_columns = list_probability_columns(target)
    reserved_names = ["prediction", *probability_columns, "model_version"]
    identifier_columns = make_unique_names(model.identifier_columns, reserved_names)
    return Schema(
        [
            *(ColSpec(AnyType(), name, required=False) for name in identifier_columns),
            ColSpec(prediction_type, "prediction"),
            *(ColSpec("double", name) for name in probability_columns),
        ]
    )


@cache
def _bundle_runtime_code() -> tuple[str, dict[str, bytes]]:
    """Return the package name of the copied runtime, and its source files by artifact path.

    The name includes a content hash, so models from different releases can share a process.
    """
    root = Path(__file__).parents[2]
    paths = [root / "errors.py", *sorted(root.glob("runtime/**/*.py"))]
    sources = {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
    sources["__init__.py"] = b""
    digest = hashlib.sha256(b"".join(sources.values())).hexdigest()
    package_name = _RUNTIME_PACKAGE_PREFIX + digest[:10]
    files = {f"code/{package_name}/{path}": content for path, content in sources.items()}
    return package_name, files


@cache
def _build_environment_files() -> dict[str, str]:
    """Return the pip, conda and virtualenv files that pin the runtime's dependencies."""
    requirements = [f"{name}=={version(name)}" for name in _RUNTIME_REQUIREMENTS]
    python_version = f"{sys.version_info.major}.{sys.version_info.minor}"  # any patch release
    conda_environment = {
        "name": "ann-exp-model",
        "channels": ["conda-forge"],
        "dependencies": [f"python={python_version}", "pip", {"pip": requirements}],
    }
    virtual_environment = {
        "python": python_version,
        "build_dependencies": ["pip"],
        "dependencies": ["-r requirements.txt"],
    }
    return {
        "requirements.txt": "\n".join(requirements) + "\n",
        "conda.yaml": yaml.safe_dump(conda_environment),
        "python_env.yaml": yaml.safe_dump(virtual_environment),
    }

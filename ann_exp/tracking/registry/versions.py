"""Look up, register and load model versions in the MLflow Model Registry."""

import json
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ann_exp.datatypes.tags import (
    CHALLENGER,
    CHAMPION,
    DIGEST_TAG,
    MAX_TAG_LENGTH,
    REASON_TAG,
    REFIT_TAG,
    ROLE_TAG,
    SEARCH_RUN_TAG,
    GateVerdict,
    RunRole,
)
from ann_exp.errors import CorruptArtifactError, InputError, quote_names, suggest_name
from ann_exp.evaluation.metrics import MetricEstimates
from ann_exp.external_models.adapter import ExternalModel
from ann_exp.results.registry import ModelVersion
from ann_exp.runtime.predictive_model import PredictiveModel
from ann_exp.runtime.schema import Target
from ann_exp.runtime.serialization.archive import deserialize_record
from ann_exp.runtime.serialization.model_format import deserialize_model
from ann_exp.splitting.row_index import RowHashIndex
from ann_exp.tracking.artifact_formats import (
    EXTERNAL_MODEL_FORMAT,
    EXTERNAL_MODEL_RECORD,
    ROW_INDEX_FORMAT,
    ROW_INDEX_RECORD,
)
from ann_exp.tracking.registry.external_artifacts import (
    EXTERNAL_METADATA_PATH,
    EXTERNAL_ROW_INDEX_PATH,
    load_pyfunc,
)
from ann_exp.tracking.registry.packaging import MODEL_PATH, ROW_INDEX_PATH, get_pre_refit_path
from ann_exp.tracking.runs import format_timestamp, parse_logged_scores
from ann_exp.tracking.store import Store, download_artifact, fetch_all_pages
from ann_exp.tracking.store_errors import (
    INVALID_PARAMETER_CODE,
    NOT_FOUND_CODE,
    suppress_mlflow_errors,
)

IMPORTANCE_FILE = "permutation_importance.json"
MAX_STATUS_LINE_LENGTH = 800  # reserved for the line that `version_descriptions` prepends
MAX_LISTED_MODELS = 30
MAX_LISTED_VERSIONS = 20


def get_registered_model(store: Store, name: str) -> Any:
    """Return MLflow's entity for the model `name`, or raise `InputError` with the known names."""
    with suppress_mlflow_errors(NOT_FOUND_CODE, INVALID_PARAMETER_CODE):
        return store.client.get_registered_model(name)
    if _has_search_runs(store, name):
        raise InputError(
            f"{name!r} has searches, but no registered version. `ann-exp runs` lists them, and "
            "`ann-exp register` adds one as a version."
        )
    names = list_model_names(store)
    hint = "Train one first."
    if names:
        hint = f"The models are {quote_names(names, MAX_LISTED_MODELS)}."
    raise InputError(f"There is no model {name!r}{suggest_name(name, names)}. {hint}")


def _has_search_runs(store: Store, name: str) -> bool:
    """Return whether the experiment `name` has a finished search."""
    with suppress_mlflow_errors(NOT_FOUND_CODE, INVALID_PARAMETER_CODE):
        experiment = store.client.get_experiment_by_name(name)
        if experiment and experiment.lifecycle_stage == "active":
            query = f"tags.{ROLE_TAG} = '{RunRole.SEARCH}' AND attributes.status = 'FINISHED'"
            return bool(store.client.search_runs([experiment.experiment_id], query, max_results=1))
    return False


def normalize_model_name(name: str) -> str:
    """Map a tutorial's `name`, such as `tutorials/churn`, to its model name, which has no slash."""
    return re.sub(r"^tutorials/(?=\D)", "tutorials_", name)


def make_name_filter(name: str) -> str:
    """Return the MLflow search filter for the versions of the model `name`."""
    return f'name = "{name}"' if "'" in name else f"name = '{name}'"


def list_model_names(store: Store) -> list[str]:
    return [model.name for model in fetch_all_pages(store.client.search_registered_models)]


def get_aliases(store: Store, name: str) -> dict[str, int]:
    """Return the version number of each alias of the model `name`."""
    aliases = get_registered_model(store, name).aliases
    return {alias: int(number) for alias, number in aliases.items()}


def list_versions(store: Store, name: str) -> list[ModelVersion]:
    """Return the versions of the model `name`, oldest first."""
    entities = fetch_all_pages(store.client.search_model_versions, make_name_filter(name))
    return sorted(map(convert_version, entities), key=lambda version: version.version)


def find_latest_version(store: Store, name: str, digest: str | None = None) -> ModelVersion | None:
    """Return the latest version of `name`, or the latest with the content hash `digest`."""
    query = make_name_filter(name)
    if digest:
        query += f" AND tags.`{DIGEST_TAG}` = '{digest}'"
    entities = store.client.search_model_versions(
        query, max_results=1, order_by=["version_number DESC"]
    )
    return convert_version(entities[0]) if entities else None


def find_version(store: Store, name: str, number: int) -> ModelVersion | None:
    with suppress_mlflow_errors(NOT_FOUND_CODE):
        return convert_version(store.client.get_model_version(name, str(number)))
    return None


def convert_version(entity: Any) -> ModelVersion:
    """Return the record of MLflow's model version `entity`."""
    return ModelVersion(
        name=entity.name,
        version=int(entity.version),
        run_id=entity.run_id,
        created=format_timestamp(entity.creation_timestamp),
        tags=dict(entity.tags),
    )


def resolve_version(store: Store, reference: str) -> ModelVersion:
    """Return the version that `reference` names, or raise `InputError`.

    `reference` is `NAME`, `NAME@ALIAS` or `NAME/VERSION`, optionally after `models:/`. `NAME` alone
    means the champion.
    """
    reference = normalize_model_name(reference.strip().removeprefix("models:/"))
    name, separator, selector = reference.partition("@" if "@" in reference else "/")
    aliases = get_aliases(store, name)
    is_alias = separator != "/"
    if not separator:
        selector = CHAMPION

    version = None
    if selector == "latest":
        version = find_latest_version(store, name)
    elif is_alias and selector in aliases:
        version = find_version(store, name, aliases[selector])
    elif not is_alias and re.fullmatch(r"v?[0-9]{1,9}", selector):
        version = find_version(store, name, int(selector.removeprefix("v")))
    if version:
        return version

    versions = list_versions(store, name)
    if is_alias and selector == CHAMPION and versions:
        latest = versions[-1]
        raise InputError(
            f"{name!r} has no champion. {_explain_missing_champion(latest)}\n"
            + format_promotion_hint(latest.name, latest.version)
        )
    if is_alias:
        missing = f"alias {selector!r}{suggest_name(selector, aliases)}"
    else:
        missing = f"version {selector}"
    alias_list = ", ".join(f"@{alias} (version {number})" for alias, number in aliases.items())
    version_list = ", ".join(str(version.version) for version in versions[-MAX_LISTED_VERSIONS:])
    raise InputError(
        f"{name!r} has no {missing}. Its aliases: {alias_list or 'none'}. "
        f"Its versions: {version_list or 'none'}."
    )


def _explain_missing_champion(latest: ModelVersion) -> str:
    if latest.verdict == GateVerdict.HELD:
        return f"Version {latest.version} waits for approval."
    if latest.verdict == GateVerdict.NOT_PROMOTED:
        return f"Version {latest.version} was refused. {latest.tags.get(REASON_TAG, '')}"
    return f"If it had one, `ann-exp rollback {shlex.quote(latest.name)}` restores that."


def format_promotion_hint(name: str, number: int) -> str:
    return (
        f"To use it anyway, score with {shlex.quote(f'{name}/{number}')}, or run: "
        f"ann-exp promote {shlex.quote(name)} {number}"
    )


def add_version(
    store: Store, name: str, model_id: str, run_id: str, tags: Mapping[str, str]
) -> ModelVersion:
    """Register the logged model `model_id` as a new version of the model `name`."""
    entity = store.client.create_model_version(
        name, source=f"models:/{model_id}", run_id=run_id, tags=dict(tags), model_id=model_id
    )
    return convert_version(entity)


def annotate_version(
    store: Store, version: ModelVersion, tags: Mapping[str, str], description: str = ""
) -> None:
    """Set the `description` of `version`, and then its `tags` in order. Long text is truncated."""
    number = str(version.version)
    if description:
        description = description[: MAX_TAG_LENGTH - MAX_STATUS_LINE_LENGTH]
        store.client.update_model_version(version.name, number, description)
    for key, value in tags.items():
        store.client.set_model_version_tag(version.name, number, key, str(value)[:MAX_TAG_LENGTH])


def set_challenger(store: Store, version: ModelVersion) -> None:
    store.client.set_registered_model_alias(version.name, CHALLENGER, str(version.version))


def load_model(store: Store, version: ModelVersion) -> PredictiveModel:
    """Load `version` for prediction. Loading an external model executes its code."""
    if version.is_external:
        metadata = _read_external_metadata(store, version)
        pyfunc = load_pyfunc(store, _get_artifact_uri(store, version))
        return replace(metadata, predict_function=pyfunc)
    return deserialize_model(read_version_file(store, version, MODEL_PATH))


def read_target(store: Store, version: ModelVersion) -> Target:
    """Return the target of `version`, without executing an external model's code."""
    if version.is_external:
        return _read_external_metadata(store, version).schema.target
    return load_model(store, version).schema.target


def load_row_index(store: Store, version: ModelVersion) -> RowHashIndex:
    """Load the hashes of the rows that `version` was trained and tested on."""
    path = EXTERNAL_ROW_INDEX_PATH if version.is_external else ROW_INDEX_PATH
    return _read_row_index(store, version, path)


def load_pre_refit_model(
    store: Store, version: ModelVersion
) -> tuple[PredictiveModel, RowHashIndex]:
    """Load the model that was evaluated on the holdout of `version`, and its row index.

    It is the version's own model, unless that was refitted on the holdout rows too.
    """
    if REFIT_TAG not in version.tags:
        return load_model(store, version), load_row_index(store, version)
    model = deserialize_model(read_version_file(store, version, get_pre_refit_path(MODEL_PATH)))
    return model, _read_row_index(store, version, get_pre_refit_path(ROW_INDEX_PATH))


def read_experiment_file(store: Store, version: ModelVersion) -> bytes:
    """Return the YAML configuration that `version` was trained with."""
    return _read_search_artifact(store, version, "experiment.yaml")


def read_importances(store: Store, version: ModelVersion) -> dict[str, float]:
    """Return the permutation importances of `version`, or none if their artifact is missing."""
    with suppress(CorruptArtifactError):
        return dict(json.loads(_read_search_artifact(store, version, IMPORTANCE_FILE)))
    return {}


def read_test_scores(store: Store, version: ModelVersion) -> MetricEstimates:
    """Return the holdout scores of `version`, or none if its run is missing."""
    with suppress_mlflow_errors(NOT_FOUND_CODE):
        run_id = version.tags.get(SEARCH_RUN_TAG, version.run_id)
        return parse_logged_scores(store.client.get_run(run_id).data.metrics, "test")
    return {}


def read_version_file(store: Store, version: ModelVersion, path: str) -> bytes:
    """Return the artifact `path` of `version`, or raise `CorruptArtifactError`."""
    return _read_artifact(store, version, _get_artifact_uri(store, version), path)


def _read_external_metadata(store: Store, version: ModelVersion) -> ExternalModel:
    content = read_version_file(store, version, EXTERNAL_METADATA_PATH)
    return deserialize_record(EXTERNAL_MODEL_FORMAT, EXTERNAL_MODEL_RECORD, content)


def _read_row_index(store: Store, version: ModelVersion, path: str) -> RowHashIndex:
    content = read_version_file(store, version, path)
    return deserialize_record(ROW_INDEX_FORMAT, ROW_INDEX_RECORD, content)


def _read_search_artifact(store: Store, version: ModelVersion, path: str) -> bytes:
    """Return the artifact `path` of the parent run of the search that produced `version`."""
    with suppress_mlflow_errors(NOT_FOUND_CODE):
        if run_id := version.tags.get(SEARCH_RUN_TAG):
            artifact_uri = store.client.get_run(run_id).info.artifact_uri
            return _read_artifact(store, version, artifact_uri, path)
    raise CorruptArtifactError(
        f"The search run of version {version.version} of {version.name!r} does not exist."
    )


def _get_artifact_uri(store: Store, version: ModelVersion) -> str:
    return str(store.client.get_model_version_download_uri(version.name, str(version.version)))


def _read_artifact(store: Store, version: ModelVersion, artifact_uri: str, path: str) -> bytes:
    try:
        return download_artifact(store, f"{artifact_uri}/{path}")
    except FileNotFoundError as error:
        cause = "Its artifacts were deleted, or ann-exp did not register it."
        if not store.database and artifact_uri.startswith(("/", "file:")):
            cause = (
                f"The store holds only the artifact URI, {artifact_uri}, which is a local path on "
                "the training machine. To share models, use an MLflow server that serves artifacts."
            )
        raise CorruptArtifactError(
            f"Version {version.version} of {version.name!r} has no {path}. {cause}"
        ) from error

"""Store a search's `Lineage` as MLflow's own datasets and source tags, and as `lineage.json`."""

import json
from dataclasses import asdict

from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelInput

from ann_exp.datatypes.lineage import DataSource, GitRevision, Lineage
from ann_exp.datatypes.tags import MAX_TAG_LENGTH
from ann_exp.errors import CorruptArtifactError
from ann_exp.launcher_context import LAUNCHER_RUN_ID
from ann_exp.results.registry import ModelVersion
from ann_exp.runtime.serialization.stored_formats import StoredFormat
from ann_exp.tracking.runs import RunUpdate, update_run
from ann_exp.tracking.store import Store, download_artifact

LINEAGE_FORMAT = StoredFormat("lineage record", 1)
LINEAGE_FILE = "lineage.json"
COMMAND_TAG = "command"
MAX_DATASET_DIGEST_LENGTH = 32  # MLflow's database column holds 36 characters.
MAX_DATASET_NAME_LENGTH = 500

_SOURCE_TYPE_BY_KIND = {"path": "local", "query": "sql", "memory": "code"}
_LOGGED_MODEL_PREFIX = "models:/m-"


def log_lineage(store: Store, run_id: str, lineage: Lineage) -> None:
    """Log `lineage` to the parent run `run_id`, where the MLflow UI shows its parts."""
    files = {LINEAGE_FILE: serialize_lineage(lineage)}
    tags = _make_revision_tags(lineage)
    if run_id != LAUNCHER_RUN_ID.get():  # The source of a run of `mlflow run` is the project.
        tags |= _make_source_tags(lineage)
    tags = {name: value[:MAX_TAG_LENGTH] for name, value in tags.items() if value}
    update_run(store, run_id, RunUpdate(tags=tags, files=files))
    datasets = [_make_dataset_input(lineage.data, "training")]
    if lineage.test_data:
        datasets.append(_make_dataset_input(lineage.test_data, "testing"))
    store.client.log_inputs(run_id, datasets)


def load_lineage(store: Store, run_id: str) -> Lineage | None:
    """Return the lineage of the parent run `run_id`. Releases up to 0.3.0 recorded none."""
    artifact_uri = store.client.get_run(run_id).info.artifact_uri
    try:
        content = download_artifact(store, f"{artifact_uri}/{LINEAGE_FILE}")
    except FileNotFoundError:
        return None
    return deserialize_lineage(content)


def serialize_lineage(lineage: Lineage) -> str:
    return json.dumps({"format": LINEAGE_FORMAT.version} | asdict(lineage), indent=1)


def deserialize_lineage(content: str | bytes) -> Lineage:
    """Parse the result of `serialize_lineage`, or raise `CorruptArtifactError`."""
    try:
        document = json.loads(content)
        fields = LINEAGE_FORMAT.migrate(document["format"], document)
        return Lineage(
            data=DataSource(**fields["data"]),
            test_data=DataSource(**fields["test_data"]) if fields["test_data"] else None,
            caller=fields["caller"],
            command=fields["command"],
            directory=fields["directory"],
            git=GitRevision(**fields["git"]) if fields["git"] else None,
            libraries=fields["libraries"],
        )
    except (KeyError, TypeError, ValueError) as error:
        message = f"A saved {LINEAGE_FORMAT.name} is damaged ({error})."
        raise CorruptArtifactError(message) from error


def log_model_input(store: Store, run_id: str, version: ModelVersion) -> None:
    """Link the run `run_id` of a scoring job to the logged model of `version`, if it has one."""
    source = store.client.get_model_version(version.name, str(version.version)).source or ""
    if source.startswith(_LOGGED_MODEL_PREFIX):
        model_input = LoggedModelInput(source.removeprefix("models:/"))
        store.client.log_inputs(run_id, models=[model_input])


def _make_source_tags(lineage: Lineage) -> dict[str, str]:
    """Return the tags from which the MLflow UI shows a run's source."""
    return {
        "mlflow.source.name": "ann-exp" if lineage.caller == "command" else lineage.command,
        "mlflow.source.type": "NOTEBOOK" if lineage.caller == "notebook" else "LOCAL",
    }


def _make_revision_tags(lineage: Lineage) -> dict[str, str]:
    """Return the tags for the command and the Git revision of `lineage`."""
    tags = {COMMAND_TAG: lineage.command}
    if git := lineage.git:
        tags["mlflow.source.git.commit"] = git.commit
        tags["mlflow.source.git.branch"] = git.branch
        tags["mlflow.source.git.repoURL"] = git.remote
        if git.is_dirty is not None:
            tags["mlflow.source.git.dirty"] = str(git.is_dirty).lower()
    return tags


def _make_dataset_input(source: DataSource, context: str) -> DatasetInput:
    """Describe `source` with its own digest, since MLflow's covers only the first rows."""
    description: dict[str, object] = {"uri": source.location}
    if source.kind == "query":
        description["query"] = source.query[:MAX_TAG_LENGTH]
    elif source.kind == "memory":
        description = {"tags": {}}
    profile = {"num_rows": source.row_count, "num_elements": source.row_count * source.column_count}
    dataset = Dataset(
        name=source.name[:MAX_DATASET_NAME_LENGTH],
        digest=source.digest[:MAX_DATASET_DIGEST_LENGTH],
        source_type=_SOURCE_TYPE_BY_KIND[source.kind],
        source=json.dumps(description),
        profile=json.dumps(profile),
    )
    return DatasetInput(dataset, [InputTag("mlflow.data.context", context)])

"""Read from the model registry what a new version inherits: settings and row assignments."""

from contextlib import suppress
from dataclasses import dataclass, field

from ann_exp.datatypes.tags import CHAMPION
from ann_exp.errors import CorruptArtifactError, InputError
from ann_exp.results.registry import ModelVersion
from ann_exp.runtime.schema import Schema
from ann_exp.splitting.row_index import RowHashIndex
from ann_exp.tracking.registry.alias_history import load_alias_history
from ann_exp.tracking.registry.model_settings import StoredSettings, read_stored_settings
from ann_exp.tracking.registry.versions import (
    find_latest_version,
    find_version,
    get_aliases,
    list_versions,
    load_pre_refit_model,
)
from ann_exp.tracking.store import Store, is_store_present, open_store


@dataclass(frozen=True, kw_only=True)
class RegistrySnapshot:
    """The state of one registered model. The defaults describe a model that does not exist yet.

    Attributes:
        splits: The schema and the train/holdout assignment of the latest version, and then those
            of the champion.
        champion: The version number of the champion.
        stored: The settings that earlier commands stored.
        inherits: Whether `stored` applies to this command. It is false with --fresh.
    """

    splits: list[tuple[Schema, RowHashIndex]] = field(default_factory=list)
    champion: int | None = None
    stored: StoredSettings = field(default_factory=StoredSettings)
    inherits: bool = True


def load_registry_snapshot(name: str, inherits: bool) -> RegistrySnapshot:
    """Return the state of the registered model `name`, without creating a store.

    Corrupt settings raise `InputError` if `inherits` is true, and are ignored otherwise.
    """
    if not is_store_present():
        return RegistrySnapshot()
    with open_store() as store:
        latest = find_latest_version(store, name)
        if latest is None:
            return RegistrySnapshot()
        load_alias_history(store, name)  # This rejects a newer format before the search, not after.
        champion_number = get_aliases(store, name).get(CHAMPION)
        champion = find_version(store, name, champion_number) if champion_number else None
        if latest.is_external:
            # An external model's rows were not split, so the last search's split still applies.
            latest = _find_latest_trained_version(store, name) or latest
        versions = [] if latest == champion else [latest]
        if champion:
            versions.append(champion)
        splits = _load_splits(store, versions)
        try:
            stored = read_stored_settings(store, name, ignore_damage=not inherits)
        except CorruptArtifactError as error:
            raise InputError(f"{error} To train without its settings, add --fresh.") from error
        return RegistrySnapshot(
            splits=splits,
            champion=champion_number if champion else None,
            stored=stored,
            inherits=inherits,
        )


def _find_latest_trained_version(store: Store, name: str) -> ModelVersion | None:
    for version in reversed(list_versions(store, name)):
        if not version.is_external:
            return version
    return None


def _load_splits(store: Store, versions: list[ModelVersion]) -> list[tuple[Schema, RowHashIndex]]:
    """Return the schema and the row index of each of `versions` whose artifacts are readable."""
    splits = {}
    for version in versions:
        with suppress(CorruptArtifactError):  # The gate reports that it cannot be compared.
            model, row_index = load_pre_refit_model(store, version)
            splits[version.version] = (model.schema, row_index)
    return list(splits.values())

"""Store the settings that belong to a registered model in its hidden tags.

The tags form an append-only log. An entry holds only what one command changed, under a tag name of
its own, so concurrent commands do not overwrite each other and no tag is ever deleted. The JSON of
an entry is split over part tags, and its header tag, which is written last, commits it.

Each entry has a scope: a target, as a regression or a classification. The champion's scope is in
effect, so the settings of a version with another target apply once that version is promoted.
Likewise, a list of features is logged for its version, and the champion's list is in effect.
"""

import json
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from ann_exp.config.experiment import ExperimentConfig
from ann_exp.config.loading import Settings
from ann_exp.datatypes.tags import CHAMPION, GateVerdict
from ann_exp.errors import CorruptArtifactError
from ann_exp.results.registry import ModelVersion
from ann_exp.runtime.parsing.cells import make_lookup_key
from ann_exp.runtime.schema import Target
from ann_exp.runtime.serialization.stored_formats import StoredFormat
from ann_exp.tracking.registry.versions import (
    find_version,
    get_aliases,
    get_registered_model,
    list_versions,
    read_experiment_file,
    read_target,
)
from ann_exp.tracking.store import Store

SETTINGS_FORMAT = StoredFormat("list of model settings", 1)

# Every field of `ExperimentConfig` is in one of these two tuples.
MODEL_SETTINGS = (
    "target",
    "task",
    "positive",
    "id",
    "features",
    "drop",
    "keep",
    "columns",
    "missing",
    "split",
    "weight",
    "cost_fp",
    "cost_fn",
    "by",
    "encoding",
    "decimal",
    "date_order",
    "metric",
    "refit",
    "win_share",
    "hold",
)
RUN_SETTINGS = (
    "name",
    "data",
    "query",
    "download",
    "test_data",
    "network",
    "space",
    "effort",
    "trials",
    "timeout",
    "seed",
    "workers",
    "round_size",
    "ensemble",
    "logged_models",
    "fail_on",
    "run_name",
    "description",
    "tags",
    "register_model",
)
COLUMN_LISTS = ("drop", "id", "keep", "by")
COLUMN_MAPPINGS = ("columns", "missing")

MAX_PART_LENGTH = 4_000  # ASCII characters; MLflow limits a tag's value to 5,000
_TAG_PREFIX = "mlflow.ann_exp.settings."
_HEADER_TAG = re.compile(re.escape(_TAG_PREFIX) + r"(\d+)-[0-9a-f]+")

# In the log, this mapping from a version number to its list stands for the setting `features`.
_FEATURES_BY_VERSION = "features_by_version"

# The key is a setting's name and, for a per-column setting, the column.
type _FlatSettings = dict[tuple[str, str | None], Any]


class SettingsScope(NamedTuple):
    """The prediction problem that a set of settings describes."""

    target: str  # normalized by `normalize_column_name`
    is_regression: bool

    @classmethod
    def from_target(cls, target: Target) -> SettingsScope:
        return cls(normalize_column_name(target.name), target.task == "regression")


@dataclass(frozen=True)
class StoredSettings:
    """A registered model's settings, as they were at one moment."""

    by_scope: dict[SettingsScope, Settings] = field(default_factory=dict)
    target: Target | None = None  # of the champion, or else of the latest version
    scope: SettingsScope | None = None  # the one in effect
    is_logged: bool = True  # false if `by_scope[scope]` came from a version's experiment.yaml

    @property
    def explicit(self) -> Settings:
        """The settings in effect that a user set explicitly."""
        return dict(self.by_scope[self.scope]) if self.scope else {}

    @property
    def inferred(self) -> Settings:
        """What training inferred about the target. A binary one may still gain a rare label."""
        if self.target is None:
            return {}
        if self.target.task == "binary":
            return {"positive": self.target.labels[1]}
        return {"task": self.target.task}


@dataclass(frozen=True)
class SettingsUpdate:
    """The `settings` that a command resolved, starting from `stored`."""

    stored: StoredSettings
    settings: Settings


def normalize_column_name(name: str) -> str:
    """Return `name` without the case, spaces and underscores that `Table.find_columns` ignores."""
    return make_lookup_key(name).replace(" ", "").replace("_", "")


def extract_model_settings(experiment: ExperimentConfig) -> Settings:
    """Return the `MODEL_SETTINGS` of `experiment` that differ from their defaults."""
    return experiment.model_dump(mode="json", include=set(MODEL_SETTINGS), exclude_defaults=True)


def load_model_settings(store: Store, name: str) -> Settings:
    """Return the settings in effect for the registered model `name`, in `MODEL_SETTINGS` order.

    A setting that has its default value is left out. The result is empty if nothing is stored and
    no version has an experiment.yaml to fall back on.
    """
    stored = read_stored_settings(store, name, ignore_damage=True)
    settings = stored.inferred | stored.explicit
    return {setting: settings[setting] for setting in MODEL_SETTINGS if setting in settings}


def read_stored_settings(store: Store, name: str, ignore_damage: bool) -> StoredSettings:
    """Replay the log of the registered model `name`, and select the scope in effect.

    Releases up to 0.3.0 wrote no log, so a scope without entries falls back on the experiment.yaml
    of the champion, or else of the latest version. If the champion's is needed and unreadable,
    raise `CorruptArtifactError` unless `ignore_damage` is true.
    """
    by_scope = _replay_log(get_registered_model(store, name).tags)
    features_by_scope = {
        scope: settings.pop(_FEATURES_BY_VERSION, {}) for scope, settings in by_scope.items()
    }
    champion = get_aliases(store, name).get(CHAMPION)
    if champion:
        versions = list(filter(None, [find_version(store, name, champion)]))
    else:
        versions = list(reversed(list_versions(store, name)))
    for version in versions:
        if version.verdict == GateVerdict.BROKEN:
            continue
        try:
            stored = _select_scope(store, version, by_scope)
        except CorruptArtifactError:
            if champion and not (by_scope or ignore_damage):
                raise
            continue
        if stored.scope and (features_by_version := features_by_scope.get(stored.scope)):
            source_number = _find_feature_source(store, version)
            if features := features_by_version.get(str(source_number)):
                stored.by_scope[stored.scope]["features"] = features
        return stored
    return StoredSettings(by_scope, scope=next(reversed(by_scope), None))


def save_model_settings(
    store: Store, name: str, target: Target, update: SettingsUpdate, version: int | None = None
) -> None:
    """Log what `update` changes, in the scope of `target`. The model `name` must be registered.

    The features of `update` are logged for `version`, which is None for an external model.
    """
    scope = SettingsScope.from_target(target)
    old_items = flatten_settings(update.stored.by_scope.get(scope, {}))
    new_items = flatten_settings(update.settings | {"target": target.name})
    old_items.pop(("features", None), None)
    features = new_items.pop(("features", None), None)
    if scope == update.stored.scope and not update.stored.is_logged:
        # Index 0 sorts before the changes of a concurrent command that migrates the same settings.
        _write_entry(store, name, index=0, scope=scope, changes=old_items)
    changes: _FlatSettings = {item: None for item in old_items if item not in new_items}
    changes |= {item: value for item, value in new_items.items() if old_items.get(item) != value}
    tags = get_registered_model(store, name).tags
    logged_features = _replay_log(tags).get(scope, {}).get(_FEATURES_BY_VERSION, {})
    if version and features != logged_features.get(str(version)):
        changes[_FEATURES_BY_VERSION, str(version)] = features
    if changes:
        headers = _list_headers(tags)
        last_index = headers[-1][0] if headers else 0
        _write_entry(store, name, index=last_index + 1, scope=scope, changes=changes)


def _find_feature_source(store: Store, version: ModelVersion) -> int | None:
    """Return the number of `version`, or, if it is external, that of the last promoted search."""
    if not version.is_external:
        return version.version
    for other in reversed(list_versions(store, version.name)):
        if not other.is_external and other.verdict == GateVerdict.PROMOTED:
            return other.version
    return None


def _select_scope(
    store: Store, version: ModelVersion, by_scope: dict[SettingsScope, Settings]
) -> StoredSettings:
    """Select the scope of `version`. If `by_scope` lacks it, read the version's experiment.yaml."""
    target = None
    with suppress(CorruptArtifactError):
        target = read_target(store, version)
    if target and SettingsScope.from_target(target) in by_scope:
        return StoredSettings(by_scope, target, SettingsScope.from_target(target))

    document = yaml.safe_load(read_experiment_file(store, version))
    fields = {name: document[name] for name in MODEL_SETTINGS if name in document}
    # `trials` is not extracted, but a split without validation rows is valid only with one trial.
    settings = extract_model_settings(
        ExperimentConfig.model_validate(fields | {"name": "any", "trials": 1})
    )
    if target is None:
        is_regression = settings.get("task") == "regression"
        scope = SettingsScope(normalize_column_name(settings["target"]), is_regression)
        scope = next((other for other in by_scope if other.target == scope.target), scope)
    else:
        scope = SettingsScope.from_target(target)
        if target.task == "binary" and settings.get("task") == "multiclass":
            del settings["task"]  # 0.3.0 wrote this for every retrained classifier
    return StoredSettings(
        by_scope={scope: settings} | by_scope,
        target=target,
        scope=scope,
        is_logged=scope in by_scope,
    )


def _list_headers(tags: Mapping[str, str]) -> list[tuple[int, str]]:
    """Return the index and the header tag of each committed entry, oldest first."""
    matches = filter(None, map(_HEADER_TAG.fullmatch, tags))
    return sorted((int(match[1]), match[0]) for match in matches)


def _read_entries(tags: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """Yield the committed log entries in `tags`, oldest first."""
    for _, header_tag in _list_headers(tags):
        header = json.loads(tags[header_tag])
        SETTINGS_FORMAT.check_version(header["format"])
        parts = [tags[f"{header_tag}.{number}"] for number in range(header["part_count"])]
        yield SETTINGS_FORMAT.migrate(header["format"], json.loads("".join(parts)))


def _replay_log(tags: Mapping[str, str]) -> dict[SettingsScope, Settings]:
    """Return the settings of each scope, with the most recently changed scope last."""
    items_by_scope: dict[SettingsScope, _FlatSettings] = {}
    for entry in _read_entries(tags):
        scope = SettingsScope(entry["target"], entry["is_regression"])
        changes = {(setting, column): value for setting, column, value in entry["changes"]}
        items = items_by_scope.pop(scope, {}) | changes
        items_by_scope[scope] = {item: value for item, value in items.items() if value is not None}
    return {scope: unflatten_settings(items) for scope, items in items_by_scope.items()}


def _write_entry(
    store: Store, name: str, *, index: int, scope: SettingsScope, changes: _FlatSettings
) -> None:
    """Append `changes` to the log. A value of None revokes its item."""
    rows = [[setting, column, value] for (setting, column), value in changes.items()]
    text = json.dumps(scope._asdict() | {"changes": rows}, separators=(",", ":"))
    header_tag = f"{_TAG_PREFIX}{index:05}-{uuid.uuid4().hex}"
    offsets = range(0, len(text), MAX_PART_LENGTH)
    for number, offset in enumerate(offsets):
        part = text[offset : offset + MAX_PART_LENGTH]
        store.client.set_registered_model_tag(name, f"{header_tag}.{number}", part)
    header = {"format": SETTINGS_FORMAT.version, "part_count": len(offsets)}
    store.client.set_registered_model_tag(name, header_tag, json.dumps(header))


def flatten_settings(settings: Settings) -> _FlatSettings:
    """Split per-column `settings` into one item for each column, which changes independently."""
    items: _FlatSettings = {}
    for setting, value in settings.items():
        if setting in COLUMN_LISTS:
            items |= {(setting, column): True for column in value}
        elif setting in COLUMN_MAPPINGS:
            items |= {(setting, column): option for column, option in value.items()}
        else:
            items[setting, None] = value
    return items


def unflatten_settings(items: _FlatSettings) -> Settings:
    """Reverse `flatten_settings`."""
    settings: Settings = {}
    for (setting, column), value in items.items():
        if setting in COLUMN_LISTS:
            settings.setdefault(setting, []).append(column)
        elif setting in (*COLUMN_MAPPINGS, _FEATURES_BY_VERSION):
            settings.setdefault(setting, {})[column] = value
        else:
            settings[setting] = value
    return settings

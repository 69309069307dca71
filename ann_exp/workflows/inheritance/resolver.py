"""Resolve a command's experiment from its options, the inherited settings and its table."""

from dataclasses import dataclass

from ann_exp.config.experiment import ExperimentConfig
from ann_exp.config.loading import CommandSettings, Settings
from ann_exp.errors import InputError, suggest_name
from ann_exp.ingestion.inherited_options import (
    READING_OPTIONS,
    ReadResult,
    read_with_inherited_options,
)
from ann_exp.io.reading import Source
from ann_exp.runtime.parsing.table import Table
from ann_exp.tracking.registry.model_settings import (
    COLUMN_LISTS,
    COLUMN_MAPPINGS,
    SettingsUpdate,
    extract_model_settings,
    normalize_column_name,
)
from ann_exp.workflows.inheritance.inherited_settings import (
    InheritedSettings,
    select_inherited_settings,
)
from ann_exp.workflows.inheritance.notes import (
    format_dropped_feature_notes,
    format_inheritance_notes,
    format_revocation_notes,
)
from ann_exp.workflows.inheritance.positive_label import apply_inherited_positive_label
from ann_exp.workflows.inheritance.registry_snapshot import RegistrySnapshot

# For each inherited list that a command adds to, the settings whose columns are removed from it.
_REVOKED_BY = {
    "drop": ("target", "keep", "id", "columns"),
    "id": ("target", "keep", "drop", "columns"),
    "keep": ("drop",),
}
_LOCALE_DEPENDENT_TYPES = ("number", "date")


@dataclass(frozen=True, kw_only=True)
class ResolvedExperiment:
    """A command's experiment, resolved against its table."""

    experiment: ExperimentConfig  # it names only columns that the table has
    table: Table
    settings_update: SettingsUpdate  # for `save_model_settings`
    notes: list[str]


class ExperimentResolver:
    """Combines the settings that `command` states with those stored in `snapshot`.

    A stated setting overrides an inherited one, except that `drop`, `id` and `keep` accumulate.

    Attributes:
        merged_config: The experiment with the inherited settings, before any table is read. It
            lacks the inherited `drop`, `id` and `keep`, which are matched against the table.
    """

    def __init__(self, snapshot: RegistrySnapshot, command: CommandSettings) -> None:
        self._snapshot = snapshot
        self._command = command
        self._stated = command.stated_config

        stored_target = snapshot.stored.explicit.get("target") if snapshot.inherits else None
        target = command.resolve_target(stored_target)
        self._inherited = InheritedSettings()
        if snapshot.inherits:
            self._inherited = select_inherited_settings(snapshot.stored, command, target)
        for item in command.unset:
            self._inherited.unset(item)

        explicit = self._inherited.explicit
        self._inherited_lists = {setting: explicit.pop(setting, []) for setting in _REVOKED_BY}
        self.merged_config = command.build_experiment(explicit | {"target": target})
        if explicit.get("hold") and not self._is_stated("hold"):  # also with an experiment file
            self.merged_config = self.merged_config.model_copy(update={"hold": True})

    def read_table(self, source: Source) -> ReadResult:
        """Read `source` with the stated read options, and the inherited ones that fit it."""
        inherited_options = [
            name
            for name in READING_OPTIONS
            if name in self._inherited.explicit and not self._is_stated(name)
        ]
        return read_with_inherited_options(
            self.merged_config, source, inherited_options, self._list_locale_independent_columns()
        )

    def resolve(self, source: Source) -> ResolvedExperiment:
        """Read the training table from `source`, and apply the settings that fit its columns."""
        table, experiment, revoked_options, read_notes = self.read_table(source)
        self._require_inherited_columns(table)
        column_lists = {setting: self._merge_column_list(setting, table) for setting in _REVOKED_BY}
        experiment = experiment.model_copy(update=column_lists)
        experiment, absent_columns = self._remove_absent_columns(experiment, table)
        experiment, target_notes = self._apply_inherited_task(experiment, table)

        # The stored settings keep the absent columns, and omit what was only inferred.
        config_to_store = self.merged_config.model_copy(
            update=column_lists | dict.fromkeys(revoked_options)
        )
        new_settings = extract_model_settings(config_to_store)
        if "positive" in new_settings:
            new_settings["positive"] = experiment.positive or new_settings["positive"]

        stored = self._snapshot.stored
        revocation_notes = []
        if experiment.register_model:  # Otherwise nothing is stored, so nothing is revoked.
            revocation_notes = format_revocation_notes(stored.explicit, new_settings)
        return ResolvedExperiment(
            experiment=experiment,
            table=table,
            settings_update=SettingsUpdate(stored, new_settings),
            notes=[
                *format_inheritance_notes(self._filter_inherited(new_settings), absent_columns),
                *revocation_notes,
                *format_dropped_feature_notes(self._list_dropped_features(experiment, table)),
                *read_notes,
                *target_notes,
            ],
        )

    def _is_stated(self, setting: str) -> bool:
        return setting in self._stated.model_fields_set

    def _list_dropped_features(self, experiment: ExperimentConfig, table: Table) -> list[str]:
        """Return the stated features that an inherited drop of `experiment` leaves out."""
        inherited_drops = [name for name in experiment.drop if name not in self._stated.drop]
        dropped_headers = table.find_columns(inherited_drops).values()
        feature_headers = table.find_columns(self._stated.features).values()
        return [header for header in feature_headers if header in dropped_headers]

    def _list_locale_independent_columns(self) -> list[str]:
        """Return the columns that are known not to be parsed as numbers or dates."""
        columns = [*self._stated.drop, *self._stated.id]
        for name, column_type in self.merged_config.columns.items():
            if column_type not in _LOCALE_DEPENDENT_TYPES:
                columns.append(name)
        columns += self._inherited_lists["drop"]
        columns += self._inherited_lists["id"]
        for schema, _ in self._snapshot.splits:
            columns += schema.ids
            for feature in schema.features:
                if feature.kind not in _LOCALE_DEPENDENT_TYPES:
                    columns.append(feature.name)
            if schema.target.labels:
                columns.append(schema.target.name)
        return columns

    def _require_inherited_columns(self, table: Table) -> None:
        """Raise `InputError` if `table` lacks an inherited feature, time, group or weight."""
        merged = self.merged_config
        dropped = set(map(normalize_column_name, [*self._inherited_lists["drop"], *merged.drop]))
        features = [name for name in merged.features if normalize_column_name(name) not in dropped]
        for setting, column, stated_column in (
            ("time", merged.split.time, self._stated.split.time),
            ("group", merged.split.group, self._stated.split.group),
            ("weight", merged.weight, self._stated.weight),
            *(("feature", name, self._stated.features) for name in features),
        ):
            if column and not stated_column and not table.find_columns([column]):
                raise InputError(
                    f"{table.source} has no column {column!r}"
                    f"{suggest_name(column, table.columns)}, which is the registered model's "
                    f"--{setting}. Add the column, or revoke the setting with --unset {setting}."
                )

    def _merge_column_list(self, setting: str, table: Table) -> tuple[str, ...]:
        """Return the inherited, unrevoked columns of `setting`, and then the stated ones.

        Stating an empty list revokes all inherited columns.
        """
        stated = getattr(self._stated, setting)
        if self._is_stated(setting) and not stated:
            return ()
        superseded = list(stated)
        for revoking_setting in _REVOKED_BY[setting]:
            superseded += self._list_revoking_columns(revoking_setting)
        superseded_headers = set(table.find_columns(superseded).values())

        inherited = list(dict.fromkeys(self._inherited_lists[setting]))
        headers = table.find_columns(inherited)
        remaining = [
            name
            for name in inherited
            if name not in superseded and headers.get(name) not in superseded_headers
        ]
        return (*remaining, *stated)

    def _list_revoking_columns(self, setting: str) -> list[str]:
        """Return the columns that the command names in `setting`.

        An experiment file repeats its keys on every run, so only its new entries count. Otherwise
        a drop that was added with an option would last for one run.
        """
        if setting == "target":
            return [self.merged_config.target]
        stated = getattr(self._stated, setting)
        if not self._command.file:
            return list(stated)
        stored = self._snapshot.stored.explicit.get(setting, {})
        options = self._command.options
        if setting == "columns":
            option_columns = set(map(str, options.get("columns", ())))
            return [
                name
                for name, column_type in stated.items()
                if name in option_columns or stored.get(name) != column_type
            ]
        if setting in options:  # The option replaces the file's list.
            return list(stated)
        return [name for name in stated if name not in stored]

    def _remove_absent_columns(
        self, experiment: ExperimentConfig, table: Table
    ) -> tuple[ExperimentConfig, list[str]]:
        """Return `experiment` without the inherited columns that `table` lacks, and their names.

        A column that only this command names stays, so that a misspelled name is still reported.
        """
        update: Settings = {}
        absent_columns: list[str] = []
        if not self._stated.features:  # An absent one is dropped, or it would have been reported.
            update["features"] = (
                tuple(table.find_columns(experiment.features)) or experiment.features
            )
        for setting in (*COLUMN_LISTS, *COLUMN_MAPPINGS):
            entries = getattr(experiment, setting)
            required = set(getattr(self._stated, setting))
            if setting == "drop":
                required -= set(self._inherited_lists["drop"])
            present = table.find_columns(entries)
            remaining = [name for name in entries if name in present or name in required]
            absent_columns += [name for name in entries if name not in remaining]
            if setting in COLUMN_MAPPINGS:
                update[setting] = {name: entries[name] for name in remaining}
            else:
                update[setting] = tuple(remaining)
        return experiment.model_copy(update=update), list(dict.fromkeys(absent_columns))

    def _apply_inherited_task(
        self, experiment: ExperimentConfig, table: Table
    ) -> tuple[ExperimentConfig, list[str]]:
        """Return `experiment` with the inherited task and positive label, and notes on them."""
        inferred = self._inherited.inferred
        if experiment.task is None and "task" in inferred:
            experiment = experiment.model_copy(update={"task": inferred["task"]})
        positive = experiment.positive or inferred.get("positive")
        if positive is None or self._is_stated("positive") or experiment.task == "regression":
            return experiment, []
        previous_target = self._snapshot.stored.target
        previous_labels = previous_target.labels if previous_target else ()
        return apply_inherited_positive_label(experiment, table, positive, previous_labels)

    def _filter_inherited(self, settings: Settings) -> Settings:
        """Return the part of `settings` that came from the registered model, target first."""
        explicit = self._inherited.explicit
        inherited = {
            name: settings[name]
            for name in ("target", *explicit)
            if name in explicit and name in settings and not self._is_stated(name)
        }
        for section in ("split", *COLUMN_MAPPINGS):
            entries = settings.get(section, {})
            inherited[section] = {
                key: value
                for key, value in explicit.get(section, {}).items()
                if entries.get(key) == value
            }
        for setting, inherited_columns in self._inherited_lists.items():
            stated = getattr(self._stated, setting)
            inherited[setting] = [
                name
                for name in settings.get(setting, ())
                if name in inherited_columns and name not in stated
            ]
        return {name: value for name, value in inherited.items() if value not in ([], {})}

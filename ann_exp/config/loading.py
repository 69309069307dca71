"""Merge layers of settings into a validated experiment.

A command's options override its experiment file or, if it has none, the settings that it inherits
from the registered model. The file and the options are parsed once, into `CommandSettings`.
"""

import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ann_exp.config.experiment import (
    EvaluationOptions,
    ExperimentConfig,
    ModelNameConfig,
    PartialExperimentConfig,
)
from ann_exp.config.experiment_files import find_experiment_file, read_experiment_file
from ann_exp.config.short_options import expand_short_options
from ann_exp.errors import InputError
from ann_exp.urls import is_url, redact_url

type Settings = dict[str, Any]

_MAX_NAME_LENGTH = 100
_SPLIT_METHODS = frozenset({"group", "time", "random_state"})


@dataclass(frozen=True, kw_only=True)
class CommandSettings:
    """The settings that one command states, before any are inherited.

    Attributes:
        name: The validated name of the experiment and of the registered model.
        file: The experiment file, if the command has one.
        base_settings: The contents of `file`, or else only the location of the table.
        options: The command's options, with the keys of `ExperimentConfig`.
        unset: The `SETTING` or `SETTING=COLUMN` items of the --unset option.
    """

    name: str
    file: Path | None
    base_settings: Settings
    options: Settings
    unset: tuple[str, ...]

    @cached_property
    def stated_config(self) -> PartialExperimentConfig:
        """The validated settings, with nothing inherited."""
        return _validate_settings(
            PartialExperimentConfig, self._merge_layers({}), self.file, self.options
        )

    def resolve_target(self, inherited_target: str | None) -> str:
        """Return the target column. `inherited_target` applies only without an experiment file."""
        target = self._merge_layers({"target": inherited_target}).get("target")
        if not target:
            remedy = "Name it with --target COLUMN"
            if self.file:
                remedy = f"Add `target: COLUMN` to {self.file}"
            raise InputError(f"Which column should be predicted? {remedy}.")
        return str(target)

    def build_experiment(self, inherited: Settings) -> ExperimentConfig:
        """Return the complete experiment. `inherited` applies only without an experiment file."""
        self.resolve_target(inherited.get("target"))
        return _validate_settings(
            ExperimentConfig, self._merge_layers(inherited), self.file, self.options
        )

    def _merge_layers(self, inherited: Settings) -> Settings:
        defaults = self.base_settings if self.file else self.base_settings | inherited
        return _override_settings(defaults, self.options) | {"name": self.name}


def parse_command_settings(
    dataset: str | None, options: Mapping[str, Any], in_memory_keys: Collection[str] = ()
) -> CommandSettings:
    """Read the experiment file of a command, if it has one, and parse its options.

    Args:
        dataset: A built-in name, an experiment file, the path of a table or a database URL. It is
            None for an in-memory table.
        options: The command's options. Those that are None are ignored.
        in_memory_keys: Which of `data` and `test_data` the caller supplies as in-memory tables.
            They replace the tables that the file names.
    """
    file = find_experiment_file(dataset)
    base_settings = read_experiment_file(file) if file else {"data": dataset}
    overrides = expand_short_options(_drop_none_values(options))
    unset = overrides.pop("unset", ())
    name = _choose_name(dataset, file, overrides.get("name") or base_settings.get("name"))

    for key in in_memory_keys:
        base_settings.pop(key, None)
    if "data" in overrides or "data" in in_memory_keys:
        base_settings.pop("download", None)
    has_table = "data" in in_memory_keys or (base_settings | overrides).get("data")
    if file and not has_table:
        raise InputError(f"{file} names no table. Add `data: FILE` to it, or pass --data FILE.")
    return CommandSettings(
        name=name,
        file=file,
        base_settings=base_settings,
        options=overrides,
        unset=(unset,) if isinstance(unset, str) else tuple(unset),
    )


def load_experiment(dataset: str | None, options: Mapping[str, Any]) -> ExperimentConfig:
    """Return the experiment that `dataset` and `options` define, with nothing inherited."""
    return parse_command_settings(dataset, options).build_experiment({})


def parse_evaluation_options(options: Mapping[str, Any]) -> EvaluationOptions:
    """Validate those `options` of `evaluate` that name columns."""
    settings = expand_short_options(_drop_none_values(options))
    return _validate_settings(EvaluationOptions, settings)


def resolve_experiment_name(dataset: str | None, name: str | None) -> str:
    """Return `name`, or else the name in the experiment file, or else the stem of `dataset`."""
    file = find_experiment_file(dataset)
    if file and not name:
        name = read_experiment_file(file).get("name")
    return _choose_name(dataset, file, name)


def format_settings(value: Any) -> str:
    """Return `value`, a mapping of settings or one of its values, as one line of text."""
    if isinstance(value, dict):
        entries = []
        for name, item in value.items():
            if isinstance(item, dict):
                entries.append(f"{name} ({format_settings(item)})")
            else:
                entries.append(f"{name} {format_settings(item)}")
        return "; ".join(entries)
    if isinstance(value, list):
        return ", ".join(map(format_settings, value))
    return shlex.quote(str(value))


def _drop_none_values(options: Mapping[str, Any]) -> Settings:
    return {name: value for name, value in options.items() if value is not None}


def _choose_name(dataset: str | None, file: Path | None, explicit_name: str | None) -> str:
    """Return the validated `explicit_name`, or else a name derived from `file` or `dataset`."""
    name = explicit_name
    if not name:
        if dataset and is_url(dataset):
            dataset = redact_url(dataset)
        file_name = Path(file or dataset or "table").name
        stem = Path(file_name.removesuffix(".gz")).stem
        name = re.sub(r"[/\\:@%#?'\"]", "_", stem)[:_MAX_NAME_LENGTH].strip()
    return _validate_settings(ModelNameConfig, {"name": name}, file).name


def _override_settings(defaults: Settings, overrides: Settings) -> Settings:
    """Return `defaults` updated with `overrides`, merging the nested sections key by key.

    So an option for one column leaves the other columns alone. A split method in `overrides`
    replaces the method in `defaults`, and keeps the section's other keys.
    """
    merged = defaults | overrides
    for section in ("columns", "missing", "split", "tags"):
        default_entries = defaults.get(section)
        new_entries = overrides.get(section)
        if isinstance(default_entries, dict) and isinstance(new_entries, dict) and new_entries:
            if section == "split" and _SPLIT_METHODS & new_entries.keys():
                default_entries = {
                    key: value
                    for key, value in default_entries.items()
                    if key not in _SPLIT_METHODS
                }
            merged[section] = default_entries | new_entries
    return merged


def _validate_settings[Config: BaseModel](
    config_class: type[Config],
    settings: Settings,
    file: Path | None = None,
    option_names: Collection[str] = (),
) -> Config:
    """Validate `settings`, and raise `InputError` with one line for each invalid value.

    A line names `file`, unless the value came from one of the options in `option_names`.
    """
    try:
        return config_class.model_validate(settings)
    except ValidationError as error:
        lines = [_format_error(details, file, option_names) for details in error.errors()]
        raise InputError("\n".join(dict.fromkeys(lines))) from None


def _format_error(details: ErrorDetails, file: Path | None, option_names: Collection[str]) -> str:
    # Pydantic appends the member of a union that it tried to the location of an error.
    key_path = [str(part) for part in details["loc"] if part not in ("int", "float")]
    message = details["msg"].removeprefix("Value error, ")
    if details["type"] not in ("value_error", "missing"):
        message = f"{message[0].lower()}{message[1:]}, not {details['input']!r}"
    if key_path and key_path[0] in option_names:
        file = None
    return ": ".join(str(part) for part in (file, ".".join(key_path), message) if part)

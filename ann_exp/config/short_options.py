"""Expand the options whose names or forms differ from the keys of an experiment."""

from collections.abc import Mapping
from typing import Any

from ann_exp.errors import InputError

FIELD_BY_OPTION = {"feature": "features", "tag": "tags", "register": "register_model"}


def expand_short_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options` with the keys and the nesting of `ExperimentConfig`.

    `kind` moves into `columns`, `group` and `time` move into `split`, and `COLUMN=VALUE` strings
    become mappings. The options in `FIELD_BY_OPTION` are renamed. `fresh` is left out, because it
    belongs to a command and not to an experiment.
    """
    settings = {name: value for name, value in options.items() if name != "fresh"}
    for option, field in FIELD_BY_OPTION.items():
        if option in settings:
            if field in settings:
                raise InputError(f"`{option}` and `{field}` are the same setting. Give only one.")
            settings[field] = settings.pop(option)
    if _is_assignment_list(settings.get("tags")):
        assignments = _parse_assignments(settings["tags"], "tag", "KEY=VALUE, such as team=risk")
        settings["tags"] = {key: values[-1] for key, values in assignments.items()}
    if _is_assignment_list(settings.get("missing")):
        settings["missing"] = _parse_assignments(
            settings["missing"], "missing", "COLUMN=VALUE, such as age=-1"
        )

    column_types: Any = settings.pop("kind", None)
    if _is_assignment_list(column_types):
        assignments = _parse_assignments(column_types, "kind", "COLUMN=VALUE, such as zip=category")
        column_types = {column: values[-1] for column, values in assignments.items()}
    _update_section(settings, "columns", column_types)

    split_columns = {key: settings.pop(key) for key in ("group", "time") if key in settings}
    _update_section(settings, "split", split_columns)
    return settings


def _is_assignment_list(value: Any) -> bool:
    return isinstance(value, str | list | tuple)


def _parse_assignments(assignments: Any, option: str, syntax: str) -> dict[str, list[str]]:
    """Parse one or several `COLUMN=VALUE` strings into a mapping from each column to its values.

    `option` and `syntax` are for the error message.
    """
    if isinstance(assignments, str):
        assignments = [assignments]
    values_by_column: dict[str, list[str]] = {}
    for assignment in assignments:
        column, separator, value = str(assignment).partition("=")
        if not (column and separator):
            raise InputError(f"--{option} takes {syntax}, not {assignment!r}.")
        values_by_column.setdefault(column, []).append(value)
    return values_by_column


def _update_section(settings: dict[str, Any], section: str, entries: Any) -> None:
    """Add `entries` to `settings[section]`. A value of the wrong type is left for validation."""
    existing = settings.get(section) or {}
    if not entries or not isinstance(existing, dict):
        return
    settings[section] = existing | entries if isinstance(entries, dict) else entries

"""Merge a recorded search's settings with those that its registered model has gained since."""

from collections.abc import Sequence

from ann_exp.config.loading import Settings
from ann_exp.tracking.registry.model_settings import (
    flatten_settings,
    normalize_column_name,
    unflatten_settings,
)
from ann_exp.workflows.inheritance.inherited_settings import InheritedSettings

_GATE_SETTINGS = ("hold", "win_share")
# The features belong to the version, and the drops are merged through `list_added_drops`.
_SEARCH_SETTINGS = ("features", "drop")


def list_added_drops(previous: Settings, current: Settings, unset: Sequence[str] = ()) -> list[str]:
    """Return the dropped columns of `current` that `previous` lacks and `unset` does not revoke."""
    remaining = InheritedSettings(explicit=dict(current))
    for item in unset:
        remaining.unset(item)
    previous_keys = set(map(normalize_column_name, previous.get("drop", ())))
    return [
        column
        for column in remaining.explicit.get("drop", ())
        if normalize_column_name(column) not in previous_keys
    ]


def merge_model_settings(
    recorded: Settings, *, previous: Settings, current: Settings, added_drops: Sequence[str]
) -> Settings:
    """Return the `recorded` settings of a search, with `added_drops` and the changes since.

    `previous` and `current` are the registered model's settings at the search and now. This is a
    three-way merge: an item follows `current`, unless the search changed it. If `current` is for
    another target, only its gate settings count.
    """
    recorded_items = flatten_settings(recorded)
    previous_items = flatten_settings(previous)
    current_items = flatten_settings(current)
    merged = dict(recorded_items)
    for item in previous_items | current_items:
        setting, _ = item
        is_applicable = setting in _GATE_SETTINGS or (
            _have_same_problem(recorded, current) and setting not in _SEARCH_SETTINGS
        )
        if is_applicable and recorded_items.get(item) == previous_items.get(item):
            merged[item] = current_items.get(item)
    merged |= flatten_settings({"drop": added_drops})
    return unflatten_settings({item: value for item, value in merged.items() if value is not None})


def _have_same_problem(first: Settings, second: Settings) -> bool:
    """Return whether the settings `first` and `second` name the same target and the same task."""
    targets = {normalize_column_name(settings.get("target", "")) for settings in (first, second)}
    return len(targets) == 1 and first.get("task") == second.get("task")

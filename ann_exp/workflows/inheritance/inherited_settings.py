"""Select the stored settings that a command inherits, and revoke those that --unset names."""

from dataclasses import dataclass, field

from ann_exp.config.loading import CommandSettings, Settings
from ann_exp.errors import InputError, quote_names, suggest_name
from ann_exp.tracking.registry.model_settings import (
    COLUMN_LISTS,
    COLUMN_MAPPINGS,
    MODEL_SETTINGS,
    StoredSettings,
    normalize_column_name,
)

# These are not inherited when the task changes, or when the target changes.
_TASK_SETTINGS = ("task", "positive", "metric", "cost_fp", "cost_fn")
_TARGET_SETTINGS = (*_TASK_SETTINGS, "keep", "features")
_SAFETY_SETTINGS = ("drop", "hold")  # the only ones that an experiment file inherits
_SPLIT_COLUMN_SETTINGS = ("time", "group")
_UNSET_ALIASES = {"kind": "columns", "feature": "features", "cost_fp": "costs", "cost_fn": "costs"}
_MAX_LISTED_SETTING_COUNT = 30


@dataclass(frozen=True)
class InheritedSettings:
    """The settings of the registered model that apply to one command.

    Attributes:
        explicit: Those that a user gave to an earlier command.
        inferred: Those that an earlier command inferred from its table, such as the task.
    """

    explicit: Settings = field(default_factory=dict)
    inferred: Settings = field(default_factory=dict)

    def unset(self, item: str) -> None:
        """Revoke the setting that `item` names, in the form `SETTING` or `SETTING=COLUMN`."""
        name, column = _parse_unset_item(item)
        if column is not None:
            self._unset_column(name, column)
        elif name in _SPLIT_COLUMN_SETTINGS:
            split = dict(self.explicit.get("split", {}))
            split.pop(name, None)
            self.explicit["split"] = split
        else:
            settings = ("cost_fp", "cost_fn") if name == "costs" else (name,)
            for setting in settings:
                self.explicit.pop(setting, None)
                self.inferred.pop(setting, None)

    def _unset_column(self, setting: str, column: str) -> None:
        entries = self.explicit.get(setting, [])
        if column in entries:  # An exact match wins, so that `a_b` does not also revoke `ab`.
            remaining = [name for name in entries if name != column]
        else:
            normalized = normalize_column_name(column)
            remaining = [name for name in entries if normalize_column_name(name) != normalized]
        if setting in COLUMN_MAPPINGS:
            self.explicit[setting] = {name: entries[name] for name in remaining}
        else:
            self.explicit[setting] = remaining


def select_inherited_settings(
    stored: StoredSettings, command: CommandSettings, target: str
) -> InheritedSettings:
    """Return the `stored` settings that apply to `command`, which predicts the column `target`."""
    if not stored.scope:
        return InheritedSettings()
    target = normalize_column_name(target)
    is_regression = stored.scope.is_regression
    if command.stated_config.task:
        is_regression = command.stated_config.task == "regression"

    if (target, is_regression) == stored.scope:
        explicit = stored.explicit
        inferred = dict(stored.inferred)
    else:
        is_same_target = target == stored.scope.target
        excluded = _TASK_SETTINGS if is_same_target else _TARGET_SETTINGS
        explicit = {name: value for name, value in stored.explicit.items() if name not in excluded}
        inferred = {}
        for scope, scope_settings in stored.by_scope.items():
            if scope.target == target:  # This target was trained before, but not promoted.
                explicit["drop"] = [*explicit.get("drop", ()), *scope_settings.get("drop", ())]
                explicit["hold"] = explicit.get("hold") or scope_settings.get("hold")

    if command.file:
        return InheritedSettings(
            explicit={name: explicit[name] for name in _SAFETY_SETTINGS if explicit.get(name)}
        )
    return InheritedSettings(
        explicit={name: value for name, value in explicit.items() if value is not None},
        inferred=inferred,
    )


def _parse_unset_item(item: str) -> tuple[str, str | None]:
    """Return the setting that `item` names, and its column if `item` is `SETTING=COLUMN`."""
    raw_name, separator, column = str(item).partition("=")
    name = raw_name.strip().replace("-", "_")
    name = _UNSET_ALIASES.get(name, name)
    valid_names = [*MODEL_SETTINGS, *_SPLIT_COLUMN_SETTINGS, "costs"]
    valid_names.remove("target")
    if name not in valid_names:
        raise InputError(
            f"--unset takes a setting of the registered model, not {raw_name!r}"
            f"{suggest_name(name, valid_names)}. "
            f"Those are {quote_names(valid_names, _MAX_LISTED_SETTING_COUNT)}."
        )
    if not separator:
        return name, None
    if name not in (*COLUMN_LISTS, *COLUMN_MAPPINGS):
        raise InputError(f"--unset {raw_name} takes no column, but got {item!r}.")
    return name, column

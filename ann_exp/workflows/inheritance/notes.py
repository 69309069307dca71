"""The notes that tell the user which settings a command inherited and which it revoked."""

from ann_exp.config.loading import Settings, format_settings
from ann_exp.errors import quote_names
from ann_exp.tracking.registry.model_settings import normalize_column_name


def format_inheritance_notes(inherited: Settings, absent_columns: list[str]) -> list[str]:
    """Describe the `inherited` settings, and the `absent_columns` that the table lacks."""
    notes = []
    if inherited:
        notes.append(
            "Settings from the registered model (see --unset and --fresh): "
            f"{format_settings(inherited)}."
        )
    if absent_columns:
        notes.append(
            f"The table has no column {quote_names(absent_columns)}. The registered model keeps "
            "its settings, which apply again when the column returns."
        )
    return notes


def format_dropped_feature_notes(columns: list[str]) -> list[str]:
    """Describe the `columns` that are listed as features, but that the registered model drops."""
    if not columns:
        return []
    return [
        f"--feature names {quote_names(columns)}, which the registered model drops, and the drop "
        "wins. To use such a column, add --unset drop=COL."
    ]


def format_revocation_notes(
    old_settings: Settings, new_settings: Settings, subject: str = "This command"
) -> list[str]:
    """Say that `subject` revokes the drops and the hold that only `old_settings` has."""
    notes = []
    dropped = set(map(normalize_column_name, new_settings.get("drop", ())))
    restored_columns = [
        name for name in old_settings.get("drop", ()) if normalize_column_name(name) not in dropped
    ]
    if restored_columns:
        notes.append(f"{subject} revokes the drop of {quote_names(restored_columns)}.")
    if old_settings.get("hold") and not new_settings.get("hold"):
        notes.append(f"{subject} revokes --hold, so versions no longer wait for approval.")
    return notes

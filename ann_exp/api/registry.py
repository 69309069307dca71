"""The public functions that list and change the model registry."""

# The result types are imported late, and `inspect.signature` would fail on their bare names.
from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ann_exp.errors import InputError

if TYPE_CHECKING:
    from ann_exp.results.registry import AliasChange, PruneResult, RegisteredModel


def models(
    name: str | None = None, plot: str | PathLike[str] | None = None
) -> list[RegisteredModel]:
    """List the versions, aliases and history of the model `name`, or of all models.

    If `plot` is given, a timeline of the model's scoring jobs is saved to that file.
    """
    plot_path = None
    if plot is not None:
        plot_path = Path(plot).expanduser()
        is_image = plot_path.suffix.lower() in (".png", ".svg")
        if not (name and is_image and plot_path.parent.is_dir()):
            raise InputError(
                "--plot needs a model's name, and a .png or .svg file in an existing directory."
            )

    from ann_exp.workflows.registry_operations import list_registered_models

    return list_registered_models(name, plot_path)


def prune(
    name: str, *, yes: bool = False, refused: bool = False, variants: bool = False
) -> PruneResult:
    """List the runs and artifacts of the model `name` that are no longer needed.

    With `yes`, delete them. With `refused`, include the refused versions that have no alias.
    With `variants`, include the named and the unregistered searches that no version uses.
    """
    from ann_exp.workflows.search_operations import prune_model

    return prune_model(name, include_refused=refused, include_variants=variants, delete=yes)


def promote(name: str, version: int | str, reason: str | None = None) -> AliasChange:
    """Make `version` the champion of `name`, overriding the gate, and record `reason`.

    A version that did not load back from the registry cannot be promoted.
    """
    from ann_exp.workflows.registry_operations import promote_manually

    return promote_manually(name, version, reason)


def rollback(name: str, reason: str | None = None) -> AliasChange:
    """Restore the previous champion of `name`. Each further call goes one step further back."""
    from ann_exp.workflows.registry_operations import roll_back

    return roll_back(name, reason)

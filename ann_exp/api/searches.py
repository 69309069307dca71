"""The public functions that list and compare searches."""

# The result types are imported late, and `inspect.signature` would fail on their bare names.
from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ann_exp.api.arguments import check_output_file
from ann_exp.errors import InputError

if TYPE_CHECKING:
    from ann_exp.results.comparison import CompareResult
    from ann_exp.results.searches import SearchSummary

MAX_REF_COUNT = 10  # Each variant needs its own color in the plots.


def runs(name: str) -> list[SearchSummary]:
    """List the searches of the model `name`, registered or not, oldest first."""
    from ann_exp.workflows.search_operations import list_searches

    return list_searches(name)


def compare(
    name: str, *refs: str | int, output: str | PathLike[str] | None = None
) -> CompareResult:
    """Show how searches of `name` differ, and compare their scores with those of the first.

    Args:
        name: The name of the experiment and of the registered model.
        *refs: Version numbers, aliases, run names or run IDs. The first is the baseline.
        output: The HTML file to write the comparison to, with overlaid curves.
    """
    for ref in refs:
        if not isinstance(ref, str | int) and not hasattr(ref, "__index__"):
            raise InputError(
                f"A REF is a version number, an alias, a run name or a run ID, not {ref!r}. "
                "Pass each as an argument of its own."
            )
    if not 2 <= len(refs) <= MAX_REF_COUNT:
        raise InputError(
            f"compare takes from 2 to {MAX_REF_COUNT} REFs after the name {name!r}, but got "
            f"{len(refs)}. A REF is a version number, an alias, a run name or a run ID."
        )
    output_path = None if output is None else Path(output).expanduser()
    if output_path:
        _check_page_path(output_path)
    from ann_exp.workflows.compare.comparison_job import run_comparison

    return run_comparison(name, refs, output_path)


def _check_page_path(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path} must end in .html, since --output is an HTML page.")
    check_output_file(path)

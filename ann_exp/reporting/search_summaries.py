"""Format the output of `runs`: a table with one row for each search."""

import shlex
from collections.abc import Sequence

from ann_exp.reporting.text_tables import TableCell, format_text_table
from ann_exp.results.searches import SearchSummary

SHORT_HASH_LENGTH = 8  # A run ID of this length is still a valid reference.
MAX_TAGS_LENGTH = 60
_STATUS_WORDS = {"RUNNING": "running", "KILLED": "interrupted", "FAILED": "failed"}


def describe_searches(name: str, searches: Sequence[SearchSummary]) -> str:
    """Return a table of the `searches` of the model `name`."""
    if not searches:
        return f"{name} has no searches."
    rows: list[list[TableCell]] = [
        ["run", "name", "started (UTC)", "data", "metric", "cv", "test", "version", "tags"],
        *map(_make_row, searches),
    ]
    lines = [f"Searches of {name}:", format_text_table(rows)]
    if len({search.data_hash for search in searches}) > 1:
        lines.append("Searches with different data may have been tested on different rows.")
    if len(searches) > 1:
        lines.append(f"To test a difference, run: ann-exp compare {shlex.quote(name)} REF REF")
    return "\n".join(lines)


def _make_row(search: SearchSummary) -> list[TableCell]:
    metric = search.metric or ""
    data_hash = (search.data_hash or "")[:SHORT_HASH_LENGTH]
    return [
        search.run_id[:SHORT_HASH_LENGTH],
        search.run_name or "",
        search.started[:16].replace("T", " "),
        f"{search.data} ({data_hash})" if search.data else data_hash,
        metric,
        f"{search.cv[metric]:.4g}" if metric in search.cv else "",
        search.test.get(metric, ""),
        _describe_version(search),
        _format_tags(search.tags),
    ]


def _describe_version(search: SearchSummary) -> str:
    if search.version is None:
        return _STATUS_WORDS.get(search.status, "none")
    return " ".join([str(search.version), *(f"@{alias}" for alias in search.aliases)])


def _format_tags(tags: dict[str, str]) -> str:
    text = ", ".join(f"{key}={' '.join(value.split())}" for key, value in tags.items())
    if len(text) > MAX_TAGS_LENGTH:
        return f"{text[: MAX_TAGS_LENGTH - 3]}..."
    return text

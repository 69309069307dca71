"""Describe the result of `export` for the terminal."""

from ann_exp.errors import pluralize, quote_names
from ann_exp.results.exports import ExportFormat, ExportResult


def format_export_summary(result: ExportResult) -> str:
    """Return the lines that say what was written, how it was checked and what it takes."""
    lines = [
        f"Exported version {result.version} of {result.model!r} to {result.output}.",
        f"On {pluralize(result.checked_rows, 'generated row')}, it differs from `predict` by at "
        f"most {result.max_difference:.2g}.",
    ]
    if result.format is ExportFormat.KERAS:
        reference = f"{result.model}/{result.version}"
        lines.append(f"Its input is the matrix of ann_exp.load({reference!r}).keras_inputs(rows).")
    for dtype in dict.fromkeys(item.dtype for item in result.inputs):
        names = [item.name for item in result.inputs if item.dtype == dtype]
        lines.append(f"Inputs of type {dtype}: {quote_names(names)}.")
    return "\n".join(lines)

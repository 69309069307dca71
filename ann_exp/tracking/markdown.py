"""Build the Markdown of descriptions that link to other pages of the MLflow UI."""

from collections.abc import Sequence

from ann_exp.escaping import escape_markdown


def format_link(text: str, path: str) -> str:
    """Return a link to `path`, with `text` escaped."""
    return f"[{escape_markdown(text)}]({path})"


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Return a table of `rows`, whose cells are Markdown. The first row is the header."""
    # The UI gives cells no padding.
    lines = [f"| {'&emsp;| '.join(cells)} |" for cells in rows]
    lines.insert(1, "|---" * len(rows[0]) + "|")
    return "\n".join(lines)

"""The lines that the terminal summaries of several commands have in common."""

from collections.abc import Sequence

from ann_exp.evaluation.segments import Segments
from ann_exp.reporting.number_formats import format_number
from ann_exp.reporting.text_tables import format_text_table, make_segment_table


def format_fail_on_lines(failed_on: Sequence[str]) -> list[str]:
    """Name the `--fail-on` conditions in `failed_on`, if there are any."""
    if not failed_on:
        return []
    return [f"A condition of --fail-on holds: {', '.join(failed_on)}."]


def format_threshold_lines(threshold: float | None, reason: str) -> list[str]:
    """State a decision `threshold` and its `reason`. The default threshold has no reason."""
    if threshold is None or not reason:
        return []
    return [f"Threshold {format_number(threshold)}, {reason}."]


def format_cost_lines(costs: dict[str, float]) -> list[str]:
    """Compare the model's expected cost with that of the constant decisions, if `costs` are set."""
    if not costs:
        return []
    texts = {policy: format_number(cost, 4) for policy, cost in costs.items()}
    return [
        f"Expected cost for each row: {texts['model']} with the model, "
        f"{texts['flag_everyone']} flagging everyone, and {texts['flag_no_one']} "
        "flagging no one."
    ]


def format_segment_lines(segments: Segments) -> list[str]:
    """Format a titled table of scores for each column of `segments`."""
    lines = []
    for column, column_segments in segments.items():
        lines.append(f"By {column!r}:")
        lines.append(format_text_table(make_segment_table(column_segments)))
    return lines

"""Build tables of scores, and align tables as plain text for the terminal."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

from ann_exp.evaluation.metric_definitions import METRICS
from ann_exp.evaluation.metrics import MetricEstimate, MetricEstimates
from ann_exp.evaluation.segments import Segment

MAX_SEGMENT_METRIC_COUNT = 3
MAX_SEGMENT_VALUE_LENGTH = 60

type TableCell = str | MetricEstimate  # Each output format renders an estimate in its own way.


def format_text_table(rows: Sequence[Sequence[TableCell]]) -> str:
    """Align `rows` in indented columns. A wide character, as in Chinese, takes two positions."""
    text_rows = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*text_rows, strict=True)]
    lines = []
    for row in text_rows:
        padded_cells = map(set_cell_size, row, widths, strict=True)
        lines.append("  " + "  ".join(padded_cells).rstrip())
    return "\n".join(lines)


def make_score_table(scores_by_heading: dict[str, MetricEstimates]) -> list[list[TableCell]]:
    """Return a header row, and a row for each metric of the first of `scores_by_heading`."""
    columns = list(scores_by_heading.values())
    table: list[list[TableCell]] = [["", *scores_by_heading]]
    for metric in columns[0]:
        table.append([metric, *(scores.get(metric, "") for scores in columns)])
    return table


def make_segment_table(segments: Sequence[Segment]) -> list[list[TableCell]]:
    """Return a header row, and a row with the main metrics for each of `segments`."""
    metrics = [
        name
        for name, definition in METRICS.items()
        if definition.shown_for_segments and any(name in segment.scores for segment in segments)
    ][:MAX_SEGMENT_METRIC_COUNT]
    table: list[list[TableCell]] = [["value", "rows", *metrics, ""]]
    for segment in segments:
        value = segment.value[:MAX_SEGMENT_VALUE_LENGTH]
        scores = [segment.scores.get(metric, "") for metric in metrics]
        remark = "too small to judge" if segment.too_small else ""
        table.append([value, f"{segment.rows:,}", *scores, remark])
    return table

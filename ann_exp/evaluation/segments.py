"""Sliced evaluation: metrics with intervals for each value of the columns that `--by` names."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ann_exp.errors import InputError
from ann_exp.evaluation.bootstrap import compute_bootstrap_intervals
from ann_exp.evaluation.metric_definitions import convert_to_loss
from ann_exp.evaluation.metrics import MetricEstimates, Predictions
from ann_exp.runtime.parsing.cells import factorize_cells, normalize_text
from ann_exp.runtime.parsing.table import Table

MAX_SEGMENT_COUNT = 200
MIN_SEGMENT_ROW_COUNT = 30
MIN_ROW_COUNT_PER_LABEL = 5


class Segment(NamedTuple):
    """The scores of the rows that have one `value` in a column."""

    value: str
    rows: int
    scores: MetricEstimates
    too_small: bool  # It has too few rows, or too few of one label, for reliable scores.


type Segments = dict[str, list[Segment]]  # by column


def read_segment_values(table: Table, column_names: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the normalized text of every row of `table`, for each of `column_names`."""
    segment_values = {}
    for header in table.require_columns(column_names, "which --by names"):
        texts, text_indices = factorize_cells(table.columns[header])
        values = np.array([normalize_text(text) or "(blank)" for text in texts], object)
        segment_count = len(set(values))
        if segment_count > MAX_SEGMENT_COUNT:
            raise InputError(
                f"--by scores each value of a column, up to {MAX_SEGMENT_COUNT}, and {header!r} "
                f"has {segment_count:,}. Add a column that groups them, and name that."
            )
        segment_values[header] = values[text_indices]
    return segment_values


def score_segments(predictions: Predictions, segment_values: dict[str, np.ndarray]) -> Segments:
    """Score `predictions` in each segment of each column of `segment_values`, largest first."""
    segments_by_column = {}
    for column, values in segment_values.items():
        segments = [
            _score_segment(value, predictions.take(row_indices))
            for value, row_indices in pd.Series(values).groupby(values).indices.items()
        ]
        segments_by_column[column] = sorted(segments, key=lambda segment: -segment.rows)
    return segments_by_column


def find_worst_segment(segments: Sequence[Segment], metric: str) -> Segment | None:
    """Return the worst of `segments` by `metric`, or None unless two are large enough to judge."""
    judged = [segment for segment in segments if not segment.too_small and metric in segment.scores]
    if len(judged) < 2:
        return None
    return max(judged, key=lambda segment: convert_to_loss(metric, segment.scores[metric].value))


def _score_segment(value: str, predictions: Predictions) -> Segment:
    row_count = len(predictions.rows)
    is_too_small = row_count < MIN_SEGMENT_ROW_COUNT
    if predictions.task == "binary":
        label_counts = np.bincount(predictions.target, minlength=2)
        is_too_small |= bool(label_counts.min() < MIN_ROW_COUNT_PER_LABEL)
    return Segment(
        value=value,
        rows=row_count,
        scores=compute_bootstrap_intervals(predictions),
        too_small=is_too_small,
    )

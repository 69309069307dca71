"""Streaming batch prediction: score a table in chunks, in a thread pool, with bounded memory.

Chunks are written in input order, and their drift counts are summed on the way.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ann_exp.io.database_output import DatabaseOutput
from ann_exp.io.database_writer import write_database_chunks
from ann_exp.io.readers.read_options import ReadOptions
from ann_exp.io.reading import Source, read_partitions
from ann_exp.io.spool import open_spool
from ann_exp.io.writing import is_delimited_path, serialize_chunk, write_chunks
from ann_exp.monitoring.drift_counts import DriftCounts, count_drift_histograms
from ann_exp.runtime.parsing.table import Table
from ann_exp.runtime.predictive_model import (
    ModelOutput,
    PredictionOptions,
    PredictiveModel,
    align_predictions,
    to_data_frame,
)
from ann_exp.workflows.predict.rejects import RejectCollector, locate_rejects, score_readable_rows

type RowCountCallback = Callable[[int], None]


@dataclass(frozen=True)
class BatchPredictor:
    """A loaded model version, and the options with which a job scores every chunk."""

    model: PredictiveModel
    version: int
    run_id: str  # This distinguishes versions with the same number in different registries.
    read_options: ReadOptions
    options: PredictionOptions
    thread_count: int


@dataclass(frozen=True)
class ScoringStatistics:
    """The additive statistics of scored rows. `drift_counts` is None before the first chunk."""

    row_count: int = 0
    drift_counts: DriftCounts | None = None
    notes: tuple[str, ...] = ()
    rejected_row_count: int = 0  # These rows are not part of `row_count`.

    def __add__(self, other: ScoringStatistics) -> ScoringStatistics:
        if self.drift_counts and other.drift_counts:
            drift_counts: DriftCounts | None = self.drift_counts + other.drift_counts
        else:
            drift_counts = self.drift_counts or other.drift_counts
        return ScoringStatistics(
            row_count=self.row_count + other.row_count,
            drift_counts=drift_counts,
            notes=(*self.notes, *other.notes),
            rejected_row_count=self.rejected_row_count + other.rejected_row_count,
        )


@dataclass(frozen=True)
class _ScoredChunk[Chunk]:
    """The input chunk `table`, its formatted predictions, and the rows that have none."""

    table: Table
    statistics: ScoringStatistics
    predictions: Chunk
    invalid_rows: list[pa.Table]


def predict_source(
    predictor: BatchPredictor,
    source: Source,
    *,
    output: Path | DatabaseOutput | None,
    rejects: RejectCollector | None,
    on_progress: RowCountCallback,
) -> tuple[ScoringStatistics, pd.DataFrame | None]:
    """Score `source`. Write the predictions to `output`, or return them if it is None.

    Unreadable rows go to `rejects`, or are an error if it is None. `on_progress` gets the total
    row count after each chunk.
    """
    partitions = read_partitions(source, predictor.read_options)
    if output is None:
        return _predict_to_frame(
            predictor, source, partitions, rejects=rejects, on_progress=on_progress
        )
    if isinstance(output, Path):
        statistics = predict_to_file(
            predictor,
            next(partitions),
            output,
            as_text=is_delimited_path(output),
            rejects=rejects,
            on_progress=on_progress,
        )
    else:
        statistics = _predict_chunks(
            predictor,
            partitions,
            format_chunk=lambda model_output, _: _format_output(predictor, model_output, False),
            consume_chunks=lambda chunks: write_database_chunks(output, chunks),
            rejects=rejects,
            on_progress=on_progress,
        )
    return statistics, None


def _predict_to_frame(
    predictor: BatchPredictor,
    source: Source,
    partitions: Iterable[Iterable[Table]],
    *,
    rejects: RejectCollector | None,
    on_progress: RowCountCallback,
) -> tuple[ScoringStatistics, pd.DataFrame]:
    """Score the `partitions` of `source`. The predictions keep the index of a pandas table."""
    model = predictor.model
    chunks: list[tuple[pd.DataFrame, np.ndarray]] = []

    def format_frame(model_output: ModelOutput, _is_first: bool) -> tuple[pd.DataFrame, np.ndarray]:
        frame = to_data_frame(model.format_predictions(model_output, predictor.options))
        return frame, model_output.table.positions

    statistics = _predict_chunks(
        predictor,
        partitions,
        format_chunk=format_frame,
        consume_chunks=chunks.extend,
        rejects=rejects,
        on_progress=on_progress,
    )
    predictions = pd.concat([frame for frame, _ in chunks], ignore_index=True)
    if statistics.rejected_row_count and isinstance(source, pd.DataFrame):
        source = source.iloc[np.concatenate([positions for _, positions in chunks])]
    return statistics, align_predictions(source, predictions, model.identifier_columns)


def predict_to_file(
    predictor: BatchPredictor,
    tables: Iterable[Table],
    output_path: Path,
    *,
    as_text: bool,
    rejects: RejectCollector | None = None,
    on_progress: RowCountCallback | None = None,
) -> ScoringStatistics:
    """Score the chunks `tables`, and write them to `output_path` with a `model_version` column.

    If `as_text` is true, the predictions are formatted for a delimited text file.
    """

    def serialize_predictions(model_output: ModelOutput, is_first: bool) -> Any:
        predictions = _format_output(predictor, model_output, as_text)
        return serialize_chunk(output_path, predictions, is_first)

    return _predict_chunks(
        predictor,
        [tables],
        format_chunk=serialize_predictions,
        consume_chunks=lambda chunks: write_chunks(output_path, chunks),
        rejects=rejects,
        on_progress=on_progress,
    )


def _format_output(predictor: BatchPredictor, model_output: ModelOutput, as_text: bool) -> pa.Table:
    """Return the predictions of `model_output`, with a `model_version` column."""
    predictions = predictor.model.format_predictions(model_output, predictor.options, as_text)
    versions = pa.array(np.full(len(model_output.table), predictor.version))
    return predictions.append_column("model_version", versions)


def _predict_chunks[Chunk](
    predictor: BatchPredictor,
    partitions: Iterable[Iterable[Table]],
    *,
    format_chunk: Callable[[ModelOutput, bool], Chunk],
    consume_chunks: Callable[[Iterator[Chunk]], None],
    rejects: RejectCollector | None,
    on_progress: RowCountCallback | None,
) -> ScoringStatistics:
    """Score `partitions` and apply `format_chunk` in threads, and pass them to `consume_chunks`.

    The second argument of `format_chunk` is true for the first chunk of a partition.
    """
    total = ScoringStatistics()

    def predict_chunk(item: tuple[int, Table]) -> _ScoredChunk[Chunk]:
        index, table = item
        model = predictor.model
        if rejects:
            model_output, invalid_rows = score_readable_rows(model, table)
        else:
            model_output = model.score_table(table)
            invalid_rows = []
        drift_counts = count_drift_histograms(
            model.schema, model.drift_reference.edges, model_output.features, model_output.outputs
        )
        row_count = len(model_output.table)
        statistics = ScoringStatistics(
            row_count, drift_counts, rejected_row_count=len(table) - row_count
        )
        return _ScoredChunk(table, statistics, format_chunk(model_output, index == 0), invalid_rows)

    def generate_partition_chunks(tables: Iterable[Table]) -> Iterator[Chunk]:
        nonlocal total
        with ExitStack() as stack:
            invalid_spool = stack.enter_context(open_spool()) if rejects else None
            for scored in map_in_order(predict_chunk, enumerate(tables), predictor.thread_count):
                total += scored.statistics
                if invalid_spool:
                    invalid_spool.extend(scored.invalid_rows)
                if on_progress:
                    on_progress(total.row_count)
                yield scored.predictions
            # A reader's notes and malformed row count are complete in its last chunk.
            last_table = scored.table
            total += ScoringStatistics(
                notes=last_table.notes, rejected_row_count=last_table.malformed_row_count
            )
            if rejects and invalid_spool:
                rejects.spool.extend(locate_rejects(invalid_spool, last_table))

    def generate_chunks() -> Iterator[Chunk]:
        for tables in partitions:
            yield from generate_partition_chunks(tables)
        if rejects and rejects.on_complete:
            rejects.on_complete(total.row_count, total.rejected_row_count)

    consume_chunks(generate_chunks())
    return total


def map_in_order[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> Iterator[Result]:
    """Apply `function` to `items` in threads. Read at most `thread_count` items ahead."""
    with ThreadPoolExecutor(thread_count) as pool:
        yield from pool.map(function, items, buffersize=thread_count)

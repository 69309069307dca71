"""Post-process a reader's chunks: number the rows, attach the read options, drop a total row."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from ann_exp.errors import InputError
from ann_exp.io.readers.read_options import ReadOptions
from ann_exp.io.readers.total_row import drop_total_row
from ann_exp.runtime.parsing.table import Table


def finalize_chunks(
    read_chunks: Callable[[], Iterator[Table]], read_options: ReadOptions
) -> Iterator[Table]:
    """Yield at least one chunk from `read_chunks()`. The last chunk has all the notes.

    `read_chunks` is called a second time if a possible total row has to be verified.
    """

    def read_numbered_chunks() -> Iterator[Table]:
        return _number_rows(read_chunks(), read_options)

    chunks = read_numbered_chunks()
    pending_chunk = next(chunks)  # One chunk of lookahead identifies the last one.
    for chunk in chunks:
        if len(chunk):
            yield pending_chunk
            pending_chunk = chunk
        else:
            pending_chunk = replace(
                pending_chunk, notes=chunk.notes, malformed_row_count=chunk.malformed_row_count
            )
    yield drop_total_row(pending_chunk, read_numbered_chunks)


def _number_rows(chunks: Iterator[Table], read_options: ReadOptions) -> Iterator[Table]:
    """Give `chunks` consecutive row positions, and the parsing options of `read_options`."""
    row_offset = 0
    for chunk in chunks:
        if not chunk.columns:
            raise InputError(f"{chunk.source} is empty. It needs a header, and rows below it.")
        yield replace(
            chunk,
            positions=chunk.positions + row_offset,
            decimal=read_options.decimal,
            date_order=read_options.date_order,
        )
        row_offset += len(chunk)

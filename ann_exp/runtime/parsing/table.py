"""Hold unparsed rows as Arrow columns, build them from data frames, and report invalid cells."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ...errors import InputError, pluralize, quote_names, redact_credentials, suggest_name
from .arrow_types import (
    cast_to_numbers_or_text,
    convert_polars_frame,
    get_storage_type,
    is_polars_frame,
    restore_extension_types,
)
from .cells import AmbiguityKind, cast_to_text, make_lookup_key
from .dates import DateOrder
from .numbers import DecimalSeparator

_MAX_LISTED_ITEMS = 10  # An error message lists at most this many cells or absent columns.
_MAX_LISTED_HEADERS = 30
_DATA_FRAME_SOURCE = "the DataFrame"


def _strip_separators(header: str) -> str:
    return header.replace(" ", "").replace("_", "")


def _format_row_numbers(positions: Sequence[int]) -> list[str]:
    return [f"row {position + 1:,}" for position in positions]


class SourceRow(NamedTuple):
    """The `line` on which a row of a file starts. A malformed row has a `problem` and a `text`."""

    line: int
    problem: str = ""
    text: str = ""


@dataclass(frozen=True)
class Table:
    """A table or one chunk of it. Each column holds text, or numbers if the source typed them."""

    columns: dict[str, pa.Array]
    # The zero-based position of each row in its source.
    positions: np.ndarray
    # The name of the source in messages.
    source: str = _DATA_FRAME_SOURCE
    # Formats `positions` for messages, as in "line 7".
    describe_positions: Callable[[Sequence[int]], list[str]] = _format_row_numbers
    # The user's `--decimal` and `--date-order`.
    decimal: DecimalSeparator | None = None
    date_order: DateOrder | None = None
    # True for a text file whose delimiter is not a comma, and which may have decimal commas.
    has_non_comma_delimiter: bool = False
    # The result of `get_storage_type` for the columns that have one.
    storage_types: Mapping[str, str] = field(default_factory=dict)
    # The headers before whitespace normalization.
    raw_headers: tuple[str, ...] = ()
    # Messages about the reader's decisions, up to and including this chunk.
    notes: tuple[str, ...] = ()
    # The columns that were levels of a pandas index.
    index_names: tuple[str, ...] = ()
    # Reads the source again, with its malformed rows. None if its rows have no line numbers.
    scan_rows: Callable[[], Iterator[SourceRow]] | None = None
    # In the last chunk of a source, the number of malformed rows that the reader skipped.
    malformed_row_count: int = 0

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, indices: np.ndarray) -> Table:
        """Return the rows at `indices`."""
        columns = {name: cells.take(indices) for name, cells in self.columns.items()}
        return replace(self, columns=columns, positions=self.positions[indices])

    def find_columns(self, names: Iterable[str]) -> dict[str, str]:
        """Map each of `names` that this table has to its header, ignoring case and separators.

        `Customer Id` matches `customer_id`, unless it is an exact match for another of `names`.
        """
        key_by_name = {name: make_lookup_key(name) for name in names}
        requested_keys = set(key_by_name.values())
        exact_matches = {make_lookup_key(header): header for header in self.columns}
        loose_matches = {
            _strip_separators(key): header
            for key, header in exact_matches.items()
            if key not in requested_keys
        }
        headers = {}
        for name, key in key_by_name.items():
            header = exact_matches.get(key) or loose_matches.get(_strip_separators(key))
            if header:
                headers[name] = header
        return headers

    def require_columns(self, names: Sequence[str], role: str) -> list[str]:
        """Return the header for each of `names`, or raise InputError for those that are absent.

        `role` is a clause for the message, such as "which is the target".
        """
        headers = self.find_columns(names)
        absent_names = [name for name in names if name not in headers]
        if not absent_names:
            return [headers[name] for name in names]
        unmatched_headers = [header for header in self.columns if header not in headers.values()]
        listing = ", ".join(
            f"{name!r}{suggest_name(name, unmatched_headers)}"
            for name in absent_names[:_MAX_LISTED_ITEMS]
        )
        if len(absent_names) > _MAX_LISTED_ITEMS:
            listing += f" and {len(absent_names) - _MAX_LISTED_ITEMS} more"
        raise InputError(
            f"{self.source} has no column {listing}, {role}. "
            f"Its columns are {quote_names(self.columns, _MAX_LISTED_HEADERS)}. "
            "Correct the name, or add the column."
        )


class InvalidCells(NamedTuple):
    """The cells of `column`, selected by the boolean mask `rows`, that have the same problem."""

    column: str
    rows: np.ndarray
    problem: str
    remedy: str
    ambiguity: AmbiguityKind | None = None  # None if the cells have no valid interpretation


class InvalidCellsError(InputError):
    """A table has cells that cannot be parsed. The message quotes some of them.

    `redacted_summary` has the cell count and the first cell's location and problem, but no cell
    content, so it may be stored where the rows must not be. `groups` selects all the cells.
    """

    # Unpickling calls the class with `message` alone, and then restores the attributes.
    def __init__(
        self, message: str, redacted_summary: str = "", groups: Sequence[InvalidCells] = ()
    ) -> None:
        super().__init__(message)
        self.groups = groups
        self.redacted_summary = redact_credentials(redacted_summary)


def raise_for_invalid_cells(table: Table, groups: Iterable[InvalidCells]) -> None:
    """Raise one InvalidCellsError for all cells of `table` that `groups` select, if any."""
    groups = [group for group in groups if group.rows.any()]
    if not groups:
        return
    examples_per_group = max(2, _MAX_LISTED_ITEMS // len(groups))
    examples = [
        (int(index), group)
        for group in groups
        for index in np.flatnonzero(group.rows)[:examples_per_group]
    ]
    examples = sorted(examples, key=lambda example: example[0])[:_MAX_LISTED_ITEMS]
    locations = table.describe_positions([int(table.positions[index]) for index, _ in examples])

    cell_count = sum(int(group.rows.sum()) for group in groups)
    headline = f"{table.source} has {pluralize(cell_count, 'cell')} that cannot be read:"
    lines = [headline]
    for location, (index, group) in zip(locations, examples, strict=True):
        cell = cast_to_text(table.columns[group.column][index : index + 1])
        content = quote_names(cell.to_pylist())
        lines.append(f"  {location}, column {group.column!r}: {content} {group.problem}")
    if cell_count > len(examples):
        lines.append(f"  and {cell_count - len(examples):,} more")
    lines += dict.fromkeys(group.remedy for _, group in examples)

    _, first_group = examples[0]
    summary = f"{headline} {locations[0]}, column {first_group.column!r}: it {first_group.problem}."
    raise InvalidCellsError("\n".join(lines), summary, groups)


def normalize_headers(headers: Iterable[object], source: str) -> list[str]:
    """Collapse whitespace in `headers`, name the empty ones, and reject duplicates in `source`."""
    names = [
        " ".join(str(header).split()) or f"column {number}"
        for number, header in enumerate(headers, 1)
    ]
    counts = Counter(map(make_lookup_key, names))
    duplicates = [name for name in names if counts[make_lookup_key(name)] > 1]
    if duplicates:
        raise InputError(
            f"{source} has duplicate column names in its header: {quote_names(duplicates)}. "
            "Rename or remove all but one of each."
        )
    return names


def make_table_from_arrays(
    headers: Sequence[object], arrays: Iterable[pa.Array | pa.ChunkedArray], source: str
) -> Table:
    """Build a table from `headers` and Arrow `arrays` of any type. `source` is its name."""
    columns = {}
    storage_types = {}
    for name, cells in zip(normalize_headers(headers, source), arrays, strict=True):
        if storage_type := get_storage_type(cells.type):
            storage_types[name] = storage_type
        try:
            columns[name] = cast_to_numbers_or_text(cells)
        except (OverflowError, pa.ArrowException) as error:
            raise InputError(
                f"{source}: column {name!r} holds values of type {cells.type} that cannot be read "
                f"({error}). Remove that column."
            ) from error
    row_count = len(next(iter(columns.values()), ()))
    return Table(
        columns=columns,
        positions=np.arange(row_count),
        source=source,
        storage_types=storage_types,
        raw_headers=tuple(map(str, headers)),
    )


def make_table_from_frame(frame: Any) -> Table:
    """Build a table from `frame`, which is a pandas, Polars or Arrow table."""
    if isinstance(frame, pd.DataFrame):
        return _convert_pandas_frame(frame)
    if not hasattr(frame, "__arrow_c_stream__"):
        raise InputError(
            f"Rows must be a pandas, Polars or Arrow table, not {type(frame).__name__}."
        )
    if is_polars_frame(frame):
        frame = convert_polars_frame(frame)
    arrow_table = pa.table(frame)
    arrays = restore_extension_types(arrow_table)
    return make_table_from_arrays(arrow_table.column_names, arrays, _DATA_FRAME_SOURCE)


def _convert_pandas_frame(frame: pd.DataFrame) -> Table:
    """Convert `frame`. A named index level becomes a column, unless one has that name already."""
    columns = list(frame.items())
    used_keys = {make_lookup_key(str(name)) for name in frame.columns}
    for level, name in enumerate(frame.index.names):
        if name is not None and make_lookup_key(str(name)) not in used_keys:
            used_keys.add(make_lookup_key(str(name)))
            columns.append((name, pd.Series(frame.index.get_level_values(level))))
    arrays = []
    for name, values in columns:
        try:
            arrays.append(convert_to_arrow(values))
        except UnicodeEncodeError as error:
            raise build_surrogate_error(f"{_DATA_FRAME_SOURCE}, column {name!r}", error) from error
    table = make_table_from_arrays([name for name, _ in columns], arrays, _DATA_FRAME_SOURCE)
    return replace(table, index_names=tuple(table.columns)[frame.shape[1] :])


def build_surrogate_error(location: str, error: UnicodeEncodeError) -> InputError:
    """Describe the lone surrogate that `error` reports, in the text at `location`."""
    return InputError(
        f"{location}: the text has the lone surrogate {error.object[error.start]!a}, which is half "
        "of a character such as an emoji. Remove it, or export the text untruncated."
    )


def convert_to_arrow(values: Any) -> pa.Array:
    """Return `values` as an Arrow array, which holds strings if their Python types are mixed."""
    try:
        return pa.array(values, from_pandas=True)
    except pa.ArrowException, OverflowError, TypeError:
        texts = pd.Series(values, dtype=object).map(str, na_action="ignore")
        return pa.array(texts, from_pandas=True)

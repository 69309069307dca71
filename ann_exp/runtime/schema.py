"""Define a model's input schema, and parse a table into its feature matrix, target and weights."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from ..errors import quote_names
from .arrays import Task
from .parsing.arrow_types import PERIOD_PREFIX, compute_period_ordinals
from .parsing.cells import (
    BOOLEAN_VALUES,
    MISSING_MARKERS,
    ParsedCells,
    are_boolean_words,
    cast_to_text,
    factorize_cells,
    make_lookup_key,
    make_text_lookup,
    map_texts,
)
from .parsing.column import Column
from .parsing.column_types import COLUMN_TYPES
from .parsing.column_types.number import parse_number_column
from .parsing.numbers import NumberFormat, parse_numeric_sentinels
from .parsing.table import InvalidCells, Table, raise_for_invalid_cells

UNKNOWN_LABEL = -1
_MAX_SUGGESTED_MARKER_LENGTH = 40


@dataclass(frozen=True)
class Target:
    """The target column, and the task that it defines."""

    name: str
    task: Task
    # The class labels as the data spells them. In a binary task the positive label is last.
    labels: tuple[str, ...] = ()
    # The user's missing-value markers.
    missing: tuple[str, ...] = ()
    number_format: NumberFormat = NumberFormat()

    @property
    def output_count(self) -> int:
        return len(self.labels) if self.task == "multiclass" else 1


@dataclass(frozen=True)
class Schema:
    """The role and format of each column that a model uses."""

    # In the order of the feature matrix, where categorical columns come last.
    features: tuple[Column, ...]
    target: Target
    ids: tuple[str, ...] = ()
    # The column of sample weights.
    weight: Column | None = None
    # The costs of a false positive and of a false negative.
    costs: tuple[float, ...] = ()

    @property
    def names(self) -> list[str]:
        """The names of the features."""
        return [column.name for column in self.features]

    @property
    def missing_markers(self) -> list[str]:
        """The user's missing-value markers for the target and all features."""
        feature_markers = (marker for column in self.features for marker in column.missing)
        return [*self.target.missing, *feature_markers]

    @property
    def numeric_width(self) -> int:
        """The number of matrix columns that precede the categorical ones."""
        return sum(
            COLUMN_TYPES[column.kind].width for column in self.features if column.kind != "category"
        )

    @property
    def feature_slices(self) -> list[slice]:
        """The slice of matrix columns that each feature occupies."""
        return _compute_feature_slices(self.features)


def _compute_feature_slices(features: Sequence[Column]) -> list[slice]:
    offsets = accumulate((COLUMN_TYPES[column.kind].width for column in features), initial=0)
    return [slice(start, stop) for start, stop in pairwise(offsets)]


def parse_feature_matrix(features: Sequence[Column], table: Table) -> np.ndarray:
    """Parse the `features` of `table` into a float64 matrix with one row for each table row.

    Numbers are unscaled, with NaN for missing values, and categories are ordinal codes. Raise
    InvalidCellsError if any cell is invalid or ambiguous.
    """
    headers = table.require_columns([column.name for column in features], "which the model needs")
    slices = _compute_feature_slices(features)
    matrix = np.empty((len(table), slices[-1].stop), order="F")
    invalid_cells: list[InvalidCells] = []
    has_other_separator = False
    for column, header, feature_slice in zip(features, headers, slices, strict=True):
        parsed = parse_column(column, table, header)
        invalid_cells += _list_invalid_cells(parsed, column, table, header=header)
        matrix[:, feature_slice] = COLUMN_TYPES[column.kind].expand_features(parsed.values[None])
        stored_separator = column.number_format.decimal or "point"
        if column.kind == "number" and parsed.proven_conventions - {stored_separator}:
            has_other_separator = True
    if has_other_separator and not invalid_cells and not table.decimal:
        # The table uses another decimal separator than training did. That changes no value, but
        # the cells whose value depends on the stored separator are rejected.
        for column, header in zip(features, headers, strict=True):
            if column.kind == "number" and not column.number_format.has_small_values:
                parsed = parse_number_column(column, table, header, flag_ambiguous=True)
                invalid_cells += _list_invalid_cells(parsed, column, table, header=header)
    raise_for_invalid_cells(table, invalid_cells)
    return matrix


def make_sentinel_matrix(schema: Schema) -> np.ndarray:
    """Return the numeric missing-value sentinels of `schema`, padded with infinity.

    The shape is [maximum sentinel count, matrix columns].
    """
    sentinels_by_feature = [
        parse_numeric_sentinels(column.missing) if column.kind == "number" else []
        for column in schema.features
    ]
    slices = schema.feature_slices
    matrix = np.full((max(map(len, sentinels_by_feature)), slices[-1].stop), np.inf, np.float32)
    for sentinels, feature_slice in zip(sentinels_by_feature, slices, strict=True):
        matrix[: len(sentinels), feature_slice.start] = sentinels
    return matrix


def parse_column(column: Column, table: Table, header: str) -> ParsedCells:
    """Parse the cells of `table` under `header` as `column`, without raising for invalid cells."""
    storage_type = table.storage_types.get(header, "")
    expects_ordinals = column.parser_version == 1 and column.kind != "date"
    if expects_ordinals and storage_type.startswith(PERIOD_PREFIX):
        frequency = storage_type.removeprefix(PERIOD_PREFIX)
        ordinals = compute_period_ordinals(table.columns[header], frequency)
        table = replace(table, columns={header: ordinals})
    return COLUMN_TYPES[column.kind].parse(column, table, header)


def read_target(target: Target, table: Table) -> np.ndarray:
    """Return the `target` of each row of `table`: a number, or a result of `encode_labels`."""
    (header,) = table.require_columns([target.name], "which is the target")
    if target.task == "regression":
        column = Column(target.name, "number", target.missing, number_format=target.number_format)
        return parse_feature_matrix([column], table)[:, 0]
    return encode_labels(target, table.columns[header])


def read_weights(schema: Schema, table: Table) -> np.ndarray:
    """Return the sample weight of each row of `table`, which is 1 without `schema.weight`."""
    return read_weight_column(schema.weight, table)


def read_weight_column(column: Column | None, table: Table) -> np.ndarray:
    """Return the non-negative sample weights in `column` of `table`, or ones if it is None."""
    if column is None:
        return np.ones(len(table))
    (header,) = table.require_columns([column.name], "which holds the rows' weights")

    def reject_weights(mask: np.ndarray, problem: str) -> None:
        remedy = "Every labelled row needs a weight of 0 or more. Correct these cells."
        cells = InvalidCells(column=header, rows=mask, problem=problem, remedy=remedy)
        raise_for_invalid_cells(table, [cells])

    reject_weights(parse_number_column(column, table, header).is_invalid, "is not a number")
    weights = parse_feature_matrix([column], table)[:, 0]
    reject_weights(~(weights >= 0), "is a negative or missing weight")
    return weights


def encode_labels(target: Target, cells: pa.Array) -> np.ndarray:
    """Return the index in `target.labels` of each of `cells`, like scikit-learn's `LabelEncoder`.

    A missing label is NaN, and an unknown one is `UNKNOWN_LABEL`.
    """
    label_keys = set(map(make_lookup_key, target.labels))
    missing_keys = {*MISSING_MARKERS, *map(make_lookup_key, target.missing)} - label_keys
    index_by_text = dict.fromkeys(missing_keys, np.nan)
    index_by_text |= _map_boolean_synonyms(target.labels, cells)
    index_by_text |= {label: index for index, label in enumerate(target.labels)}
    return map_texts(cells, make_text_lookup(index_by_text, UNKNOWN_LABEL))


def _map_boolean_synonyms(labels: Sequence[str], cells: pa.Array) -> dict[str, int]:
    """If `labels` are boolean, map the other boolean literals in `cells` to their label indices."""
    label_keys = set(map(make_lookup_key, labels))
    if len(label_keys) != 2 or not label_keys <= BOOLEAN_VALUES.keys():
        return {}
    texts, _ = factorize_cells(cells)
    literals = set(map(make_lookup_key, texts)) & BOOLEAN_VALUES.keys()
    if not are_boolean_words(label_keys | literals):
        return {}
    index_by_value = {
        BOOLEAN_VALUES[make_lookup_key(label)]: index for index, label in enumerate(labels)
    }
    return {literal: index_by_value[BOOLEAN_VALUES[literal]] for literal in literals - label_keys}


def _list_invalid_cells(
    parsed: ParsedCells, column: Column, table: Table, *, header: str
) -> list[InvalidCells]:
    """Describe the ambiguous and invalid cells of `parsed`, for `raise_for_invalid_cells`."""
    groups = [
        InvalidCells(
            column=header,
            rows=ambiguity.mask,
            problem=ambiguity.problem,
            remedy=ambiguity.remedy,
            ambiguity=ambiguity.kind,
        )
        for ambiguity in parsed.ambiguities
        if ambiguity.mask.any()
    ]
    if not parsed.is_invalid.any():
        return groups
    problem = COLUMN_TYPES[column.kind].parse_error
    if column.kind == "number" and column.number_format.unit:
        problem += f" in {quote_names([column.number_format.unit])}, the unit of that column"
    elif column.kind == "number" and table.decimal:
        problem += f" with --decimal {table.decimal}"
    (first_text,) = cast_to_text(table.columns[header].filter(parsed.is_invalid)[:1]).to_pylist()
    missing_argument = shlex.quote(f"{header}={first_text[:_MAX_SUGGESTED_MARKER_LENGTH]}")
    kind_argument = shlex.quote(f"{header}=category")
    correction = "Correct or empty these cells."
    if column.kind == "number" and column.number_format.unit:
        correction = "A column cannot mix units: convert these cells, or correct or empty them."
    remedy = (
        f"{correction} In training you can instead add --missing "
        f"{missing_argument}, --kind {kind_argument} or --drop {shlex.quote(header)}."
    )
    groups.append(
        InvalidCells(column=header, rows=parsed.is_invalid, problem=problem, remedy=remedy)
    )
    return groups

"""Read a table with the read options that it inherits from the registered model.

`encoding`, `decimal` and `date_order` override format detection. That is correct for the file that
they were set for, but a later file may use another convention. An inherited option that the new
file contradicts is revoked.
"""

import codecs
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ann_exp.config.experiment import ExperimentConfig
from ann_exp.errors import InputError, quote_names
from ann_exp.ingestion.tables import read_experiment_table
from ann_exp.io.readers.directory import list_partitions
from ann_exp.io.readers.text_file import iterate_lines
from ann_exp.io.reading import Source
from ann_exp.runtime.parsing.cells import ParsedCells, has_numeric_type, match_pattern
from ann_exp.runtime.parsing.dates import DateFormat, parse_dates
from ann_exp.runtime.parsing.numbers import parse_numbers
from ann_exp.runtime.parsing.table import Table
from ann_exp.schema_inference.cell_formats import (
    infer_number_notation,
    is_within_parse_error_tolerance,
    sample_distinct_texts,
)

READING_OPTIONS = ("encoding", "decimal", "date_order")

# These encode non-ASCII text as ASCII bytes, so their files are always valid UTF-8 too.
_SEVEN_BIT_ENCODINGS = ("iso2022", "utf-7", "hz")
_OPPOSITE_CONVENTIONS = {
    "point": "comma",
    "comma": "point",
    "day-first": "month-first",
    "month-first": "day-first",
}


class ReadResult(NamedTuple):
    table: Table
    experiment: ExperimentConfig  # It has the options that `table` was read with.
    revoked: list[str]  # These are the inherited options that `table` contradicts.
    notes: list[str]


class _ConventionEvidence(NamedTuple):
    """What the cells of one column show about its decimal separator or its date order."""

    proven_conventions: frozenset[str]
    depends_on_convention: bool  # The two conventions parse some cell differently.


# The arguments are a table, a column's header, its distinct texts, and the inherited convention.
type _EvidenceFinder = Callable[[Table, str, pa.Array, str], _ConventionEvidence | None]


def read_with_inherited_options(
    experiment: ExperimentConfig,
    source: Source,
    inherited_options: Collection[str],
    ignored_columns: Collection[str],
) -> ReadResult:
    """Read `source`, without those `inherited_options` of `experiment` that it contradicts.

    `ignored_columns` are known not to be numbers or dates, and give no evidence. Raise `InputError`
    if one column contradicts an option and another column is ambiguous.
    """
    if "encoding" in inherited_options and _is_utf8(source, experiment.encoding):
        experiment = experiment.model_copy(update={"encoding": "utf-8"})
    table = read_experiment_table(experiment, source)

    evidence_finders: dict[str, _EvidenceFinder] = {
        "decimal": _find_decimal_evidence,
        "date_order": _find_date_order_evidence,
    }
    revoked_options = []
    notes = []
    for option, find_evidence in evidence_finders.items():
        if option not in inherited_options:
            continue
        convention = getattr(experiment, option)
        evidence = _collect_evidence(table, ignored_columns, convention, find_evidence)
        if conflict := _describe_conflict(table.source, option, convention, evidence):
            revoked_options.append(option)
            notes.append(f"{conflict}, so the table is read without that option.")
    if revoked_options:
        experiment = experiment.model_copy(update=dict.fromkeys(revoked_options))
        table = read_experiment_table(experiment, source)
    return ReadResult(table=table, experiment=experiment, revoked=revoked_options, notes=notes)


def _describe_conflict(
    source_name: str, option: str, convention: str, evidence: dict[str, _ConventionEvidence]
) -> str | None:
    """Name the columns whose `evidence` contradicts `convention`, the value of `option`.

    Return None if there are none. Raise `InputError` if another column is ambiguous.
    """
    opposite = _OPPOSITE_CONVENTIONS[convention]
    contradicting_columns = [
        header for header, column in evidence.items() if column.proven_conventions == {opposite}
    ]
    if not contradicting_columns:
        return None
    flag = f"--{option.replace('_', '-')}"
    conflict = (
        f"{source_name}: {quote_names(contradicting_columns)} contradicts the registered model's "
        f"{flag} {convention}"
    )
    ambiguous_columns = [
        header
        for header, column in evidence.items()
        if column.depends_on_convention and not column.proven_conventions
    ]
    if ambiguous_columns:
        raise InputError(
            f"{conflict}, and {quote_names(ambiguous_columns)} could be read either way. "
            f"Pass {flag} {opposite} or {flag} {convention}."
        )
    return conflict


def _is_utf8(source: Source, encoding: str) -> bool:
    """Return whether `source` is UTF-8. Non-ASCII text in `encoding` almost never is."""
    if not isinstance(source, Path) or not source.exists():
        return False
    if codecs.lookup(encoding).name.startswith(_SEVEN_BIT_ENCODINGS):
        return False
    paths = list_partitions(source)[0] if source.is_dir() else [source]
    utf8_paths = []
    non_utf8_paths = []
    for path in paths:
        try:
            # Unlike `any`, `sum` decodes every line.
            if sum(not line.isascii() for line in iterate_lines(path, "utf-8")):
                utf8_paths.append(path)
        except InputError:
            non_utf8_paths.append(path)
    if utf8_paths and non_utf8_paths:
        raise InputError(
            f"{utf8_paths[0]} is UTF-8 and {non_utf8_paths[0]} is not, so the registered model's "
            f"--encoding {encoding} would misread one of them. Save every partition in one "
            "encoding."
        )
    return not non_utf8_paths


def _collect_evidence(
    table: Table, ignored_columns: Collection[str], convention: str, find_evidence: _EvidenceFinder
) -> dict[str, _ConventionEvidence]:
    """Apply `find_evidence` to each text column of `table`, and return the results by header."""
    ignored_headers = set(table.find_columns(ignored_columns).values())
    evidence_by_header = {}
    for header, cells in table.columns.items():
        if header in ignored_headers or has_numeric_type(cells):
            continue
        evidence = find_evidence(table, header, sample_distinct_texts(cells, ()), convention)
        if evidence is not None:
            evidence_by_header[header] = evidence
    return evidence_by_header


def _find_decimal_evidence(
    table: Table, header: str, texts: pa.Array, _separator: str
) -> _ConventionEvidence | None:
    """Return None unless `texts` are numbers, and some contain a point or a comma."""
    if not match_pattern(texts, r"[.,]\d").any():
        return None
    number_format = infer_number_notation(table, header, ())
    parsed = parse_numbers(texts, number_format, flag_ambiguous=True)
    if not is_within_parse_error_tolerance(int(parsed.is_invalid.sum()), len(texts)):
        return None
    with_point = parse_numbers(texts, number_format, decimal="point")
    with_comma = parse_numbers(texts, number_format, decimal="comma")
    return _ConventionEvidence(
        parsed.proven_conventions, _has_different_values(with_point, with_comma)
    )


def _find_date_order_evidence(
    _table: Table, _header: str, texts: pa.Array, date_order: str
) -> _ConventionEvidence | None:
    """Return None unless `texts` are dates, and some start with a numeric day and month."""
    if not match_pattern(texts, r"^\d\d?[/.-] ?\d\d?[/.-]").any():
        return None
    day_first = parse_dates(texts, DateFormat("day-first"))
    month_first = parse_dates(texts, DateFormat("month-first"))
    parsed = day_first if date_order == "day-first" else month_first
    if not is_within_parse_error_tolerance(int(parsed.is_invalid.sum()), len(texts)):
        return None
    return _ConventionEvidence(
        parsed.proven_conventions, _has_different_values(day_first, month_first)
    )


def _has_different_values(first: ParsedCells, second: ParsedCells) -> bool:
    return not np.array_equal(first.values, second.values, equal_nan=True)

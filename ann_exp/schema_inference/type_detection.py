"""Detect one column's semantic type with an ordered list of heuristics.

The types are constant, boolean, id, category, number, date and text. Each heuristic uses the
column's header, its cardinality or the patterns of its cells, and the first that matches decides.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ann_exp.runtime.parsing.arrow_types import PERIOD_PREFIX
from ann_exp.runtime.parsing.cells import (
    ParsedCells,
    are_boolean_words,
    cast_to_text,
    is_missing,
    make_lookup_key,
    match_pattern,
    normalize_text,
)
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.column_types import COLUMN_TYPES
from ann_exp.runtime.parsing.dates import DateFormat
from ann_exp.runtime.parsing.numbers import NumberFormat, parse_numbers
from ann_exp.runtime.parsing.table import Table, make_table_from_arrays
from ann_exp.runtime.text_features import UNSPACED_SCRIPT_PATTERN
from ann_exp.schema_inference.cell_formats import (
    MAX_NUMERIC_LEVEL_COUNT,
    MAX_SAMPLE_TEXTS,
    are_masked_codes,
    describe_clock_format,
    has_tolerable_errors,
    is_within_parse_error_tolerance,
)
from ann_exp.schema_inference.date_notation import (
    are_numeric_periods,
    are_version_numbers,
    infer_period_unit,
)
from ann_exp.schema_inference.identifiers import (
    MIN_ENTITY_COUNT,
    is_entity_column,
    is_id_header,
    is_row_counter,
    is_serial_number_header,
)

MAX_SAMPLE_ROWS = 20_000
MAX_TRIAL_PARSE_TEXTS = 500
MAX_LOW_CARDINALITY = 50  # A column with at most this many values is profiled on all rows.
MAX_BOUNDED_LEVELS = 50  # More distinct numbers beside `<1` are measurements, and not a scale.
MAX_PLACEHOLDER_COUNT = 3  # A numeric column may have this many words such as `unknown`.

_QUANTITY_PATTERN = r"^\W?[\d.,]+\s?[\pL°%/²+]{1,5}$|\d:\d|^[\d.]+ ?[-–x/] ?[\d.]+\pL*$|^\d[\d.,]* "
_SPACED_CODE_PATTERN = r"^[A-Z][A-Z\d-]{0,5}( [A-Z\d-]*\d[A-Z\d-]*)+$"
_YYYYMMDD_PATTERN = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])$"
_OPEN_BOUND_PATTERN = (
    r"(?i)^([<>≤≥]=?|(under|over|below|above|up to|(less|more) than) ) ?\p{Sc}?\d"
    r"|\d ?(\+|(or|and) (more|less|over|under|above|below))( \pL+)?$"
)


class IdentifierKind(Enum):
    """The kinds of id that may become a feature, depending on how the rows are split."""

    ROW_COUNTER = auto()
    ENTITY = auto()


class DetectedType(NamedTuple):
    # A key of `COLUMN_TYPES`, "id" or "constant".
    kind: str
    # The explanation for the user.
    reason: str = ""
    identifier_kind: IdentifierKind | None = None


@dataclass(frozen=True)
class _ColumnProfile:
    """A column, with cardinality statistics from a sample of its rows."""

    table: Table
    name: str
    missing: Sequence[str]
    is_time_column: bool
    # The distinct non-missing texts of the sample.
    texts: pa.Array
    sample_size: int
    present_count: int

    @property
    def cells(self) -> pa.Array:
        return self.table.columns[self.name]

    @property
    def storage_type(self) -> str:
        return self.table.storage_types.get(self.name, "")

    @property
    def distinct_count(self) -> int:
        return len(self.texts)

    @property
    def is_mostly_distinct(self) -> bool:
        return self.distinct_count > max(self.present_count / 2, 10)


def detect_column_type(
    table: Table,
    name: str,
    *,
    missing: Sequence[str],
    number_format: NumberFormat,
    is_time_column: bool,
) -> DetectedType:
    """Detect the type of the column `name` of `table`, whose missing markers are `missing`.

    `number_format` is the result of `infer_number_notation`, and `is_time_column` is true for the
    column by which the rows are split in time.
    """
    profile = _profile_column(table, name, missing=missing, is_time_column=is_time_column)
    return (
        _detect_low_cardinality_type(profile)
        or _detect_periods(profile)
        or _detect_type_from_metadata(profile)
        or _detect_open_ended_scale(profile)
        or _detect_quantities(profile, number_format)
        or _detect_numeric_type(profile, number_format)
        or _detect_code_category(profile)
        or _detect_type_by_parsing(profile)
        or _detect_string_type(profile)
    )


def is_number_column(cells: pa.Array, parsed: ParsedCells) -> bool:
    """Return whether nearly all `cells` are numbers, given the result `parsed` of parsing them.

    Many distinct numbers beside a few frequent placeholders, such as `unknown`, also qualify.
    """
    invalid_count = int(parsed.is_invalid.sum())
    number_count = int((~np.isnan(parsed.values)).sum())
    if is_within_parse_error_tolerance(invalid_count, invalid_count + number_count):
        return True
    placeholder_count = pc.count_distinct(cells.filter(parsed.is_invalid)).as_py()
    return bool(
        placeholder_count <= MAX_PLACEHOLDER_COUNT
        and len(np.unique(parsed.values)) > MAX_NUMERIC_LEVEL_COUNT
    )


def _profile_column(
    table: Table, name: str, *, missing: Sequence[str], is_time_column: bool
) -> _ColumnProfile:
    # Counting distinct cells is the slow step, so a high-cardinality column is only sampled.
    cells = table.columns[name]
    sample = cells.take(np.arange(0, len(cells), 1 + len(cells) // MAX_SAMPLE_ROWS))
    if pc.count_distinct(sample).as_py() <= MAX_LOW_CARDINALITY:
        sample = cells
    value_counts = pc.value_counts(cast_to_text(sample))
    is_present = ~is_missing(value_counts.field("values"), missing)
    return _ColumnProfile(
        table=table,
        name=name,
        missing=missing,
        is_time_column=is_time_column,
        texts=value_counts.field("values").filter(is_present),
        sample_size=len(sample),
        present_count=int(np.asarray(value_counts.field("counts"))[is_present].sum()),
    )


def _detect_low_cardinality_type(profile: _ColumnProfile) -> DetectedType | None:
    """Detect an empty, constant or boolean column, or a category with a single level."""
    if not profile.present_count:
        return DetectedType("constant", "empty")
    if profile.distinct_count > MAX_LOW_CARDINALITY:
        return None
    normalized_texts = set(map(normalize_text, profile.texts.to_pylist()))
    if len(normalized_texts) == 1 and profile.present_count == profile.sample_size:
        return DetectedType("constant", "the same in every row")
    keys = set(map(make_lookup_key, normalized_texts))
    if are_boolean_words(keys):
        return DetectedType("boolean", " or ".join(sorted(keys)[:4]))
    if len(keys) == 1:
        return DetectedType("category")
    return None


def _detect_periods(profile: _ColumnProfile) -> DetectedType | None:
    """Detect pandas Periods, and periods that are written as numbers such as 202401."""
    may_be_periods = profile.is_time_column or profile.storage_type != "category"
    if profile.storage_type.startswith(PERIOD_PREFIX) or (
        may_be_periods and are_numeric_periods(profile.name, profile.texts, profile.is_time_column)
    ):
        return DetectedType("date", "periods, each read as the date of its first day")
    return None


def _detect_type_from_metadata(profile: _ColumnProfile) -> DetectedType | None:
    """Detect an id by the column's header, or a category by its storage type."""
    if is_entity_column(profile.name, profile.cells):
        reason = "an entity, since its values repeat: not learned (see --kind)"
        return DetectedType("id", reason, IdentifierKind.ENTITY)
    if is_id_header(profile.name):
        if profile.is_mostly_distinct:
            return DetectedType("id", "named like an id, and mostly distinct")
        return DetectedType("category", "named like an id")
    if profile.storage_type == "category":
        return DetectedType("category", "stored as a category")
    return None


def _detect_open_ended_scale(profile: _ColumnProfile) -> DetectedType | None:
    """Detect an ordinal scale of a few numbers and a bound, such as `<1`, 1 to 20, and `>20`."""
    if profile.is_mostly_distinct or profile.distinct_count > MAX_BOUNDED_LEVELS:
        return None
    has_bound = match_pattern(profile.texts, _OPEN_BOUND_PATTERN).any()
    if has_bound and match_pattern(profile.texts, r"^\W?\d[\d.,]*( ?\pL+)?$").mean() > 0.5:
        return DetectedType("category", "a scale with an open end, such as <1 or 20+")
    return None


def _detect_quantities(profile: _ColumnProfile, number_format: NumberFormat) -> DetectedType | None:
    """Detect amounts, measurements and durations, which `number_format` has identified."""
    if number_format.notation == "magnitude":
        reason = "amounts, multiplied by their thousand, lakh, million and so on"
        return DetectedType("number", reason)
    if number_format.unit:
        return DetectedType("number", f"numbers in {number_format.unit}")
    if number_format.notation != "duration":
        return None
    texts = profile.texts
    if match_pattern(texts, r"^\d+:\d\d$").any() and match_pattern(texts, r"^\d+:\d\d:").any():
        reason = "not understood as times: beside h:mm:ss, 4:03 could be h:mm or m:ss"
        return DetectedType("text", reason)
    return DetectedType("number", "times or durations, in seconds" + describe_clock_format(texts))


def _detect_numeric_type(
    profile: _ColumnProfile, number_format: NumberFormat
) -> DetectedType | None:
    """If the cells parse with `number_format`, tell quantities from codes, ids and dates."""
    texts = profile.texts
    parsed = parse_numbers(profile.cells, number_format, profile.missing)
    if not is_number_column(profile.cells, parsed):
        return None
    if not pa.types.is_floating(profile.cells.type) and _are_numeric_codes(texts):
        kind = "id" if profile.is_mostly_distinct else "category"
        return DetectedType(kind, "digits with leading zeros, or too many for a quantity")
    if is_row_counter(parsed.values):
        return DetectedType("id", "counts the rows", IdentifierKind.ROW_COUNTER)
    if (
        is_serial_number_header(profile.name)
        and profile.distinct_count > 0.95 * profile.present_count
        and match_pattern(texts, r"^\d+$").all()
    ):
        return DetectedType("id", "named like a serial number, and nearly all distinct")
    if match_pattern(texts, _YYYYMMDD_PATTERN).all():
        return DetectedType("date", "dates written as digits")
    reason = "numbers"
    if number_format.notation == "size":
        reason += ", with k for 1,000 and so on"
    missing_count = int(np.isnan(parsed.values).sum())
    if missing_count:
        reason += f", {missing_count:,} missing"
    return DetectedType("number", reason)


def _are_numeric_codes(texts: pa.Array) -> bool:
    """Return whether `texts` are too long for quantities, or are systematically zero-padded."""
    if match_pattern(texts, r"^\d{16,}$").any():
        return True
    is_padded = match_pattern(texts, r"^0\d+$")
    if not is_padded.any():
        return False
    are_times_of_day = len(texts) > 60 and match_pattern(texts, r"^([01]\d|2[0-4])[0-5]\d$").all()
    if are_times_of_day:
        return False
    # A few leading zeros among numbers of different widths are typing errors.
    has_fixed_width = len(pc.unique(pc.binary_length(texts))) == 1
    return has_fixed_width or not has_tolerable_errors(is_padded)


def _detect_code_category(profile: _ColumnProfile) -> DetectedType | None:
    """Detect masked codes such as 860xx, and version numbers that would parse as dates."""
    if are_masked_codes(profile.texts):
        return DetectedType("category", "masked codes")
    expects_dates = profile.is_time_column or profile.table.date_order
    if not expects_dates and are_version_numbers(profile.texts):
        return DetectedType("category", "version numbers; if they are dates, add --date-order")
    return None


def _detect_type_by_parsing(profile: _ColumnProfile) -> DetectedType | None:
    """Return the first column type with an `inference_reason` that parses nearly all texts."""
    name = profile.name
    texts = profile.texts
    sample = make_table_from_arrays([name], [texts[:MAX_TRIAL_PARSE_TEXTS]], profile.table.source)
    date_format = DateFormat(period_unit=infer_period_unit(name, texts[:MAX_SAMPLE_TEXTS]))
    for kind, column_type in COLUMN_TYPES.items():
        if column_type.inference_reason:
            parsed = column_type.parse(Column(name, kind, date_format=date_format), sample, name)
            if has_tolerable_errors(parsed.is_invalid):
                return DetectedType(kind, column_type.inference_reason)
    return None


def _detect_string_type(profile: _ColumnProfile) -> DetectedType:
    """Choose among id, text and category by the cardinality and the words in each cell."""
    texts = profile.texts
    mean_word_count = np.mean(pc.list_value_length(pc.utf8_split_whitespace(texts)))
    if match_pattern(texts, UNSPACED_SCRIPT_PATTERN + "{4}").mean() > 0.5:
        # Scripts such as Chinese have no spaces, so their cells count as short phrases.
        mean_word_count = 3
    is_nearly_unique = profile.distinct_count > 0.9 * profile.present_count
    if is_nearly_unique and match_pattern(texts, _SPACED_CODE_PATTERN).mean() > 0.9:
        return DetectedType("id", "nearly all distinct codes")
    are_distinct_phrases = profile.is_mostly_distinct and mean_word_count >= 2.5
    are_sentences = profile.distinct_count > MIN_ENTITY_COUNT and mean_word_count >= 6
    if are_distinct_phrases or are_sentences:
        return DetectedType("text", "free text: its length, words and n-grams are learned")
    if not is_nearly_unique or profile.distinct_count <= 10:
        return DetectedType("category")
    if match_pattern(texts, _QUANTITY_PATTERN).mean() > 0.5:
        return DetectedType("text", "not understood as numbers, so its n-grams are learned")
    if mean_word_count > 1.5:
        return DetectedType("text", "names or phrases: their words and n-grams are learned")
    return DetectedType("id", "nearly all distinct")

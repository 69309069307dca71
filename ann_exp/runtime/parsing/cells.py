"""Convert raw cells to text, and normalize text into keys for matching names, labels and levels.

Training, batch scoring, the pyfunc and the scoring server all parse cells through this module,
`numbers` and `dates`. A cell's value depends on the cell, the stored column format and the user's
options, and never on another row.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from decimal import Decimal
from enum import Enum, auto
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Version 1 is that of ann-exp 0.3.0 and earlier. It measures and truncates a text before Unicode
# normalization, and reads a pandas Period as its ordinal. A stored model keeps its version.
PARSER_VERSION = 2
MISSING_MARKERS = [
    "",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "nat",
    "<na>",
    "null",
    "none",
    "?",
    "-",
    "--",
    ".",
]
_TRUE_FALSE_PAIRS = (("true", "false"), ("yes", "no"), ("y", "n"), ("t", "f"), ("1", "0"))
BOOLEAN_VALUES = {
    token: value
    for pair in _TRUE_FALSE_PAIRS
    for token, value in zip(pair, (1.0, 0.0), strict=True)
}
PLAIN_NUMBER_PATTERN = r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"
SHORT_DECIMAL_PATTERN = r"-?[0-9]+[.,][0-9]{1,2}"
NUMERIC_KEY_PATTERN = r"[+-]?[0-9]+(\.[0-9]+)?(e[+-][0-9]{1,2})?"

_CHARACTER_REPLACEMENTS = str.maketrans({"’": "'", "\0": None})
_MAX_EXACT_INTEGER = 2**53  # float64 represents every integer below this exactly.


class AmbiguityKind(Enum):
    """The reason that a well-formed cell has no single interpretation."""

    DECIMAL_SEPARATOR = auto()
    PERCENT_SCALE = auto()
    CURRENCY_CONFLICT = auto()
    DATE_ORDER = auto()
    DATE_ORDER_CONFLICT = auto()
    CENTURY = auto()
    MISSING_YEAR = auto()
    NULL_LEVEL = auto()


class Ambiguity(NamedTuple):
    """The cells, selected by `mask`, that are ambiguous, with the text for an error message."""

    kind: AmbiguityKind
    mask: np.ndarray
    problem: str
    remedy: str


class ParsedCells(NamedTuple):
    """The result of parsing one column."""

    # float64, with NaN for missing and invalid cells.
    values: np.ndarray
    # True for the cells that cannot be parsed as the column's type.
    is_invalid: np.ndarray
    ambiguities: Sequence[Ambiguity] = ()
    # The decimal separators or date orders that are the only valid ones for at least one cell.
    proven_conventions: frozenset[str] = frozenset()

    def get_ambiguity_mask(self, kind: AmbiguityKind) -> np.ndarray:
        """Return a mask of the cells that have an ambiguity of `kind`."""
        mask = np.zeros(len(self.values), bool)
        for ambiguity in self.ambiguities:
            if ambiguity.kind is kind:
                mask |= ambiguity.mask
        return mask


def has_numeric_type(cells: pa.Array) -> bool:
    return bool(pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type))


def cast_to_text(cells: pa.Array) -> pa.Array:
    """Return `cells` as trimmed strings, with "" for null and all digits for an integral float."""
    if pa.types.is_floating(cells.type):
        values = cells.to_numpy(zero_copy_only=False)
        is_integer = (abs(values) < _MAX_EXACT_INTEGER) & (values == np.floor(values))
        integers = pa.array(np.where(is_integer, values, 0).astype(np.int64))
        texts = pc.if_else(is_integer, integers.cast(pa.string()), cells.cast(pa.string()))
        cells = pc.if_else(np.isnan(values), None, texts)
    return pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")


def normalize_unicode(texts: pa.Array) -> pa.Array:
    """Return `texts` in NFC, so that canonically equivalent texts have the same code points."""
    if pc.all(pc.string_is_ascii(texts)).as_py():
        return texts
    return pc.utf8_normalize(texts, "NFC")


def normalize_text(text: str) -> str:
    """Return `text` in NFKC with collapsed whitespace. `1.0` and `1,0` become `1`."""
    normalized = unicodedata.normalize("NFKC", text).translate(_CHARACTER_REPLACEMENTS)
    normalized = " ".join(normalized.split())
    if re.fullmatch(SHORT_DECIMAL_PATTERN, normalized):
        return normalized.replace(",", ".").removesuffix(".0")
    return normalized


@lru_cache(maxsize=16_384)
def make_lookup_key(text: str) -> str:
    """Return the normalized, case-folded key by which the name, label or level `text` matches."""
    return normalize_text(text).casefold()


def make_numeric_key(key: str) -> str:
    """Return `key` as it is after a round trip through a number: `007` becomes `7`."""
    if not re.fullmatch(NUMERIC_KEY_PATTERN, key):
        return key
    number = format(Decimal(key), "f")
    return number.rstrip("0").rstrip(".") if "." in number else number


def make_natural_sort_key(text: str) -> str:
    """Return `text` with zero-padded numbers, so that `part-2` sorts before `part-10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text)


def make_text_lookup(mapping: Mapping[str, float], default: float) -> Callable[[str], float]:
    """Return a function that maps a text to its value in `mapping`, or to `default`.

    It tries a case-sensitive match, then a case-insensitive one, and then a numeric one.
    """
    value_by_text = {normalize_text(text): value for text, value in mapping.items()}
    value_by_key: dict[str, float] = {}
    for text, value in value_by_text.items():
        key = make_lookup_key(text)
        # If `AA` and `aa` have different values, `aA` matches neither.
        is_unique = value_by_key.get(key, value) is value
        value_by_key[key] = value if is_unique else default
    value_by_number = {make_numeric_key(key): value for key, value in value_by_key.items()}
    # Unlike a closure, a partial can be pickled.
    return partial(_look_up_text, value_by_text, value_by_number | value_by_key, default)


def _look_up_text(
    value_by_text: Mapping[str, float], value_by_key: Mapping[str, float], default: float, text: str
) -> float:
    normalized = normalize_text(text)
    if normalized in value_by_text:
        return value_by_text[normalized]
    key = normalized.casefold()
    if key in value_by_key:
        return value_by_key[key]
    return value_by_key.get(make_numeric_key(key), default)


def factorize_cells(cells: pa.Array) -> tuple[list[str], np.ndarray]:
    """Return the distinct `cells` as text, and each cell's index into them, as `pd.factorize` does.

    Cells that differ only in their padding give separate, equal texts.
    """
    if not (pa.types.is_string(cells.type) or pa.types.is_integer(cells.type)):
        cells = cast_to_text(cells)
    encoded = pc.dictionary_encode(cells, null_encoding="encode")
    return cast_to_text(encoded.dictionary).to_pylist(), encoded.indices.to_numpy()


def count_by_key(keys: Sequence[str], indices: np.ndarray) -> Counter[str]:
    """Return the row count of each of `keys`, given each row's index into them in `indices`."""
    counts: Counter[str] = Counter()
    for key, count in zip(keys, np.bincount(indices).tolist(), strict=True):
        counts[key] += count
    return counts


def map_texts(cells: pa.Array, convert: Callable[[str], float]) -> np.ndarray:
    """Apply `convert` to the text of each of `cells`, with one call for each distinct cell."""
    texts, indices = factorize_cells(cells)
    return np.array([convert(text) for text in texts], float).take(indices)


def are_boolean_words(tokens: Collection[str]) -> bool:
    """Return whether all `tokens` are boolean literals, and both true and false occur.

    A single character counts only beside its opposite or its full form: with `Y` and `N`, a `T`
    may mean a tie.
    """

    def is_boolean_literal(token: str) -> bool:
        pair = next((pair for pair in _TRUE_FALSE_PAIRS if token in pair), None)
        if pair is None:
            return False
        is_abbreviation = any(other != token and other.startswith(token) for other in tokens)
        return len(token) > 1 or is_abbreviation or set(pair) <= set(tokens)

    if not all(map(is_boolean_literal, tokens)):
        return False
    return len({BOOLEAN_VALUES[token] for token in tokens}) == 2


def is_missing(texts: pa.Array, missing: Sequence[str]) -> np.ndarray:
    """Return a mask of the `texts` that are in `MISSING_MARKERS` or `missing`, in any case."""
    markers = pa.array([*MISSING_MARKERS, *(marker.strip().lower() for marker in missing)])
    return np.asarray(pc.is_in(pc.utf8_lower(texts), markers))


def match_pattern(texts: pa.Array, pattern: str) -> np.ndarray:
    """Return a mask of the `texts` that contain a match of the RE2 expression `pattern`."""
    return np.asarray(pc.match_substring_regex(texts, pattern))

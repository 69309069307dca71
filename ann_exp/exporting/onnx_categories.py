"""Map the strings of a category to ordinal codes in an ONNX graph, as `Column.lookup_code` does."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from itertools import groupby, islice, permutations, product

import numpy as np

from ann_exp.exporting.onnx_arrays import OnnxArrayModule
from ann_exp.exporting.onnx_graph import GraphTensor
from ann_exp.exporting.onnx_strings import (
    decompose_text,
    look_up_texts,
    match_texts,
    normalize_texts,
    partition_texts,
    replace_first,
    select_texts,
)
from ann_exp.runtime.parsing.cells import (
    NUMERIC_KEY_PATTERN,
    SHORT_DECIMAL_PATTERN,
    make_lookup_key,
    make_numeric_key,
    normalize_text,
)
from ann_exp.runtime.parsing.column import PANDAS_NULL_MARKERS, Column

MAX_MARK_ORDER_COUNT = 64  # The orders of a level's combining marks that the graph lists.
_NUMBER_CHARACTERS = "0123456789+-.,e"
# float64 distinguishes all numbers of up to 15 significant digits. This pattern matches the others.
_LONG_NUMBER_PATTERN = r"[^e]*[1-9](\.?\d){14,}\.?[1-9].*"


def encode_category(xp: OnnxArrayModule, column: Column, texts: GraphTensor) -> GraphTensor:
    """Return the code of each of `texts`: by exact match, then by any case, then by number."""
    unseen_code = len(column.levels)
    known_texts = ["", *PANDAS_NULL_MARKERS, *column.levels, *map(make_lookup_key, column.missing)]
    code_by_text = {normalize_text(text): column.lookup_code(text) for text in known_texts}
    code_by_key: dict[str, float] = {}
    for text, code in code_by_text.items():
        key = make_lookup_key(text)
        code_by_key[key] = code if code_by_key.get(key, code) == code else unseen_code
    code_by_number = {make_numeric_key(key): code for key, code in code_by_key.items()}
    # If `12` and `012` are both levels, `0012` is the first.
    code_by_number = {key: code_by_key.get(key, code) for key, code in code_by_number.items()}

    table = _make_lookup_table(code_by_number | code_by_key, fold_case=True)
    keys = _normalize_levels(xp, texts, table, fold_case=True)
    codes = look_up_texts(xp, keys, table, _look_up_numbers(xp, column, keys, code_by_number))
    if any(code_by_key[make_lookup_key(text)] != code for text, code in code_by_text.items()):
        table = _make_lookup_table(code_by_text, fold_case=False)
        codes = look_up_texts(
            xp, _normalize_levels(xp, texts, table, fold_case=False), table, codes
        )
    message = f"column {column.name!r} has a number of over 15 digits that is not in plain form"
    return xp.graph.add_assertion(codes, xp.isnan(codes), message)


def _make_lookup_table(code_by_text: Mapping[str, float], *, fold_case: bool) -> dict[str, float]:
    """Return `code_by_text` with the keys that `_normalize_levels` can produce."""
    return {
        key: code
        for text, code in code_by_text.items()
        for key in _iterate_mark_orders(decompose_text(text, fold_case=fold_case))
    }


def _iterate_mark_orders(text: str) -> Iterator[str]:
    """Yield the canonically equivalent orders of the combining marks of `text`.

    The graph decomposes each character separately, so it does not sort the marks.
    """
    if text.isascii():
        yield text
        return
    orders_by_run = []
    for is_mark, characters in groupby(text, lambda item: bool(unicodedata.combining(item))):
        run = tuple(characters)
        orders = permutations(run) if is_mark else [run]
        orders_by_run.append(list(map("".join, islice(orders, MAX_MARK_ORDER_COUNT))))
    for variant in map("".join, islice(product(*orders_by_run), MAX_MARK_ORDER_COUNT)):
        if unicodedata.normalize("NFKD", variant) == text:
            yield variant


def _normalize_levels(
    xp: OnnxArrayModule, texts: GraphTensor, table: Mapping[str, float], *, fold_case: bool
) -> GraphTensor:
    """Normalize `texts` for a lookup in `table`. `1.0` and `1,0` become `1`."""
    keys = normalize_texts(xp, texts, [*table, _NUMBER_CHARACTERS], fold_case=fold_case)
    if not any(re.fullmatch(NUMERIC_KEY_PATTERN, key) for key in table):
        return keys
    is_decimal = match_texts(xp, keys, SHORT_DECIMAL_PATTERN)
    keys = xp.where(is_decimal, replace_first(xp, keys, ",", "."), keys)
    is_integer = is_decimal & match_texts(xp, keys, r".*\.0")
    return xp.where(is_integer, partition_texts(xp, keys, ".").head, keys)


def _look_up_numbers(
    xp: OnnxArrayModule, column: Column, keys: GraphTensor, code_by_number: Mapping[str, float]
) -> GraphTensor | float:
    """Return the code of the level that each of `keys` equals as a number: `007` equals `7`.

    It is NaN where float64 cannot decide whether they are equal.
    """
    unseen_code = float(len(column.levels))
    code_by_value = {
        float(key): np.nan if re.fullmatch(_LONG_NUMBER_PATTERN, key) else code
        for key, code in code_by_number.items()
        if re.fullmatch(NUMERIC_KEY_PATTERN, key) and key != "-0"
    }
    if not code_by_value:
        return unseen_code
    level_values = np.array(sorted(code_by_value))
    level_codes = np.array([code_by_value[value] for value in level_values])

    # A number in plain form is a key of the lookup table if it is a level. `-0` is not `0`.
    is_plain = match_texts(xp, keys, r"-?(0|[1-9]\d*)(\.\d*[1-9])?|-[0.]+(e.*)?")
    is_number = match_texts(xp, keys, NUMERIC_KEY_PATTERN) & ~is_plain
    values = xp.cast(select_texts(xp, is_number, keys, "0"), float)
    indices = xp.searchsorted(level_values[:-1], values)
    is_match = is_number & xp.equal(xp.take(level_values, indices), values)
    is_long = match_texts(xp, keys, _LONG_NUMBER_PATTERN)
    return xp.where(is_match, xp.where(is_long, np.nan, xp.take(level_codes, indices)), unseen_code)

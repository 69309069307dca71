"""String functions for an ONNX graph, which has no operator to replace, trim or case-fold text.

Each takes and returns a vector with at least one element.
"""

import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ann_exp.exporting.onnx_arrays import OnnxArrayModule
from ann_exp.exporting.onnx_graph import STRING, GraphTensor, make_sample
from ann_exp.runtime.parsing.cells import normalize_text

ML_DOMAIN = "ai.onnx.ml"
# Its Tokenizer is the only operator that splits a string into characters. The standard
# StringNormalizer depends on the locales of the machine.
CONTRIB_DOMAIN = "com.microsoft"

_CODE_POINT_LIMIT = 0x30000  # No later character has a decomposition or a case mapping.
_UNKNOWN_CHARACTER = "\N{LATIN SMALL LIGATURE FI}"  # It decomposes, so no normalized text has it.
_PADDING = "padding"  # It is longer than a character, and so is no token.


class Partition(NamedTuple):
    """The parts of each text before and after a separator, as `str.partition` gives them."""

    head: GraphTensor
    tail: GraphTensor
    has_separator: GraphTensor


def decompose_text(text: str, *, fold_case: bool) -> str:
    """Return what `normalize_texts` makes of `text`, except that it keeps the outer spaces."""
    # The brackets keep `normalize_text` from trimming spaces and from rewriting a number.
    normalized = normalize_text(f"[{text}]")[1:-1]
    return unicodedata.normalize("NFKD", normalized.casefold() if fold_case else normalized)


@cache
def _build_character_mapping(fold_case: bool) -> dict[str, str]:
    """Return the characters that `decompose_text` changes, with their replacements."""
    characters = (
        character
        for character in map(chr, range(_CODE_POINT_LIMIT))
        if not (character.isalpha() and _is_normal_character(character))
        and unicodedata.category(character) not in ("Cn", "Co", "Cs")
    )
    mapping = {
        character: decompose_text(character, fold_case=fold_case) for character in characters
    }
    return {character: text for character, text in mapping.items() if character != text}


def _is_normal_character(character: str) -> bool:
    return unicodedata.is_normalized("NFKD", character) and character == character.casefold()


def normalize_texts(
    xp: OnnxArrayModule, texts: GraphTensor, vocabulary: Iterable[str], *, fold_case: bool
) -> GraphTensor:
    """Apply `decompose_text` to each character of `texts`, and trim and collapse whitespace.

    A character that no text of `vocabulary` has is replaced, which keeps the lookup table small.
    """
    alphabet = {" ", *chain.from_iterable(vocabulary)}
    mapping = {character: character for character in sorted(alphabet)} | {_PADDING: ""}
    for character, replacement in _build_character_mapping(fold_case).items():
        if alphabet.issuperset(replacement):
            mapping[character] = replacement
    characters = xp.graph.add_node(
        "Tokenizer",
        [texts],
        make_sample(STRING),
        domain=CONTRIB_DOMAIN,
        mark=0,
        mincharnum=1,
        pad_value=_PADDING,
        separators=[""],
    )
    replacements = xp.graph.add_node(
        "LabelEncoder",
        [characters],
        make_sample(STRING),
        domain=ML_DOMAIN,
        keys_strings=list(mapping),
        values_strings=list(mapping.values()),
        default_string=_UNKNOWN_CHARACTER,
    )
    words, _ = _split_texts(xp, _join_rows(xp, replacements), delimiter=" ")
    spaced_words = xp.where(match_texts(xp, words, ".+"), concatenate_texts(xp, " ", words), words)
    return partition_texts(xp, _join_rows(xp, spaced_words), " ").tail


def map_distinct_texts(
    xp: OnnxArrayModule, texts: GraphTensor, convert: Callable[[GraphTensor], GraphTensor]
) -> GraphTensor:
    """Apply `convert` to the distinct values of `texts`, which may have no elements."""
    # The added missing value gives `convert` at least one element.
    padded = xp.concatenate([texts, np.array([""], STRING)], 0)
    samples = [make_sample(STRING), make_sample(np.int64), make_sample(np.int64)]
    distinct, _, indices = xp.graph.add_multi_output_node("Unique", [padded], samples, sorted=0)
    return _drop_last_row(xp, xp.take(convert(distinct), indices))


def look_up_texts(
    xp: OnnxArrayModule, texts: GraphTensor, mapping: Mapping[str, float], default: Any
) -> GraphTensor:
    """Return the value in `mapping` of each of `texts`, or else `default`, as float64."""
    indices = xp.graph.add_node(
        "LabelEncoder",
        [texts],
        make_sample(np.int64),
        domain=ML_DOMAIN,
        keys_strings=list(mapping),
        values_int64s=list(range(len(mapping))),
        default_int64=-1,
    )
    return xp.where(indices < 0, default, xp.take(np.array([*mapping.values()], float), indices))


def match_texts(xp: OnnxArrayModule, texts: GraphTensor, pattern: str) -> GraphTensor:
    """Return a mask of the `texts` that the RE2 expression `pattern` matches in full."""
    return xp.graph.add_node("RegexFullMatch", [texts], make_sample(bool), pattern=pattern)


def select_texts(
    xp: OnnxArrayModule, condition: GraphTensor, texts: GraphTensor, default: str
) -> GraphTensor:
    """Return `texts` where `condition` is true, and `default` elsewhere."""
    return xp.where(condition, texts, xp.graph.add_constant(default))


def concatenate_texts(xp: OnnxArrayModule, *parts: GraphTensor | str) -> GraphTensor:
    """Concatenate the corresponding elements of `parts`."""
    result = xp.graph.add_constant(parts[0])
    for part in parts[1:]:
        result = xp.graph.add_node("StringConcat", [result, part], make_sample(STRING))
    return result


def partition_texts(xp: OnnxArrayModule, texts: GraphTensor, separator: str) -> Partition:
    """Split each of `texts` at its first `separator`."""
    # The added row gives the result two columns, even if no text has the separator.
    padded = xp.concatenate([texts, np.array([f"0{separator}0"], STRING)], 0)
    parts, counts = _split_texts(xp, padded, delimiter=separator, maxsplit=1)
    parts = _drop_last_row(xp, parts)
    head, tail = (
        xp.graph.add_node("Gather", [parts, index], make_sample(STRING), axis=1) for index in (0, 1)
    )
    return Partition(head, tail, _drop_last_row(xp, counts) > 1)


def replace_first(xp: OnnxArrayModule, texts: GraphTensor, old: str, new: str) -> GraphTensor:
    """Replace the first occurrence of `old` in each of `texts` by `new`."""
    head, tail, has_separator = partition_texts(xp, texts, old)
    return xp.where(has_separator, concatenate_texts(xp, head, new, tail), texts)


def _split_texts(
    xp: OnnxArrayModule, texts: GraphTensor, **attributes: Any
) -> tuple[GraphTensor, GraphTensor]:
    """Return the parts of each of `texts`, padded with "", and their counts."""
    samples = [make_sample(STRING), make_sample(np.int64)]
    parts, counts = xp.graph.add_multi_output_node("StringSplit", [texts], samples, **attributes)
    return parts, counts


def _join_rows(xp: OnnxArrayModule, matrix: GraphTensor) -> GraphTensor:
    """Concatenate the strings in each row of `matrix`."""
    graph = xp.graph
    shape = graph.add_node("Shape", [matrix], make_sample(np.int64))
    row_count = graph.add_node("Gather", [shape, [0]], shape.sample)
    column_count = graph.add_node("Gather", [shape, 1], shape.sample)
    empty_texts = graph.add_node("Expand", ["", row_count], matrix.sample)

    def append_column(texts: GraphTensor, index: GraphTensor) -> GraphTensor:
        column = graph.add_node("Gather", [matrix, index], matrix.sample, axis=1)
        return concatenate_texts(xp, texts, column)

    return graph.add_fold_loop(column_count, empty_texts, append_column)


def _drop_last_row(xp: OnnxArrayModule, values: GraphTensor) -> GraphTensor:
    return xp.graph.add_node("Slice", [values, [0], [-1], [0]], make_sample(values.dtype))

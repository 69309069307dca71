"""Detect a target whose values resemble class labels but are counts, amounts or sentinels.

These heuristics prevent a regression from being trained as a classification, and a missing-value
sentinel such as 99 from becoming a class.
"""

import re
import shlex
from collections import Counter

import numpy as np

from ann_exp.errors import InputError, quote_names
from ann_exp.runtime.parsing.cells import are_boolean_words, make_lookup_key
from ann_exp.schema_inference.cell_formats import CURRENCY_SIGN_PATTERN

MAX_ADJACENT_SENTINEL_FRACTION = 0.12  # A -1 beside 0 in more of the rows is a class.
MAX_SCALE_ASYMMETRY = 4 / 3  # This bounds the ratio of rows of -1 and 1, if both are classes.
MAX_TAIL_FRACTION = 0.02  # The highest value of a count has at most this fraction of the rows.
MAX_TAIL_ROWS = 5  # With so few rows, the highest value cannot be learned as a class.
MAX_CLASS_NUMBERS = 12  # More distinct quantities are not class labels.
MAX_UNIT_COUNT = 6  # More distinct suffixes are descriptions, as in `1 Apple` and `2 Pear`.
_SENTINEL_PATTERN = re.compile(r"-\d+|9+[6-9]|9|7{2,}|8{2,}|255")
_COUNT_HEADER_PATTERN = re.compile(
    r"(?i:(^|[\W_])(counts?|cnt|freq(uency)?|qty|quantity|units)($|[\W_]))"
    r"|(?i:^(n|nb|num|no[\W_]of|number)[\W_])|^(n|[nN]um|[nN]umber)[A-Z]|[a-z](Count|Nb)$"
    r"|(?i:(claim|visit|order|accident|defect|goal|purchase|call|event)s$)"
)
_CLASS_HEADER_PATTERN = re.compile(
    r"(?i)class|label|categor|type|status|grade|level|stage|severity|rating|stars|code|segment"
)
_QUANTITY_PATTERN = re.compile(
    r"[~≈(+-]?(?P<prefix>[A-Z]{0,2}[$€£¥₹₩₽₺] ?|(?:Rs\.?|[A-Z]{3}) )?-?"
    r"(?P<number>\d(?:[\d.,' ]*\d)?)(?P<suffix> ?[^\d\s][^\d]{0,15})?"
)


def check_sentinel_labels(label_counts: Counter[str], source: str, name: str) -> None:
    """Raise InputError if a label such as -1 or 99 lies outside a run of class codes.

    `label_counts` has the row count of each label of the target `name` in the table `source`.
    """
    sentinels = _find_sentinel_labels(label_counts)
    if not sentinels:
        return
    row_count = sum(label_counts[label] for label in sentinels)
    options = " ".join(f"--missing {shlex.quote(f'{name}={label}')}" for label in sentinels)
    classes = sorted(label for label in label_counts if label not in sentinels)
    raise InputError(
        f"{source}: the target {name!r} is {quote_names(sentinels)} in {row_count:,} of "
        f"{label_counts.total():,} rows, and otherwise {quote_names(classes)}, so that looks like "
        f"a sentinel for a missing value. If it is one, add {options} to leave those rows out. "
        "If it is real, add --task multiclass or --task regression."
    )


def _find_sentinel_labels(label_counts: Counter[str]) -> list[str]:
    """Return the labels in `label_counts` that look like sentinels, and not like classes."""
    suspect_values = {
        label: int(make_lookup_key(label))
        for label in label_counts
        if _SENTINEL_PATTERN.fullmatch(make_lookup_key(label))
    }
    class_keys = {make_lookup_key(label) for label in label_counts if label not in suspect_values}
    if not suspect_values or len(class_keys) < 2:
        return []
    if all(re.fullmatch("[0-9]+", key) for key in class_keys):
        codes = sorted(map(int, class_keys))
        if codes[0] > 1 or codes[-1] - codes[0] + 1 != len(codes):
            return []
    elif are_boolean_words(class_keys):
        return list(suspect_values)
    else:
        return []
    values = set(suspect_values.values())

    def is_sentinel(label: str, value: int) -> bool:
        if value == 9:
            return codes[-1] <= 5
        extends_codes = codes[0] == 0 and value < 0 and values >= set(range(value, 0))
        if extends_codes:
            return -2 not in values and not _is_negative_class(label_counts, label, value)
        # Beside codes from 1 and another suspect value, -1 may belong to a scale without a zero.
        return not (value == -1 and codes[0] == 1 and len(values) > 1)

    return [label for label, value in suspect_values.items() if is_sentinel(label, value)]


def _is_negative_class(label_counts: Counter[str], label: str, value: int) -> bool:
    """Return whether `label`, whose negative `value` adjoins 0, is frequent enough for a class."""
    fraction = label_counts[label] / label_counts.total()
    if fraction > MAX_ADJACENT_SENTINEL_FRACTION:
        return True
    # In a scale such as -1, 0, 1 the negative side is about as frequent as the positive one.
    opposite_count = sum(
        count for text, count in label_counts.items() if make_lookup_key(text) == str(-value)
    )
    ratio = opposite_count / label_counts[label]
    return fraction > MAX_TAIL_FRACTION and 1 / MAX_SCALE_ASYMMETRY <= ratio <= MAX_SCALE_ASYMMETRY


def is_count_target(values: np.ndarray, source: str, name: str) -> bool:
    """Return whether the few distinct integers `values` are counts, and not class codes or ratings.

    The frequencies of a count decay until the sample runs out, whereas the highest class or
    rating keeps a substantial fraction of the rows. Raise InputError if the target `name` in the
    table `source` could be either.
    """
    if values.min() not in (0, 1) or values.max() > 4 * MAX_CLASS_NUMBERS:
        return False
    frequencies = np.bincount((values - values.min()).astype(int))
    mode = int(frequencies.argmax())
    tail = frequencies[mode:]
    # A rise of up to two standard errors is sampling noise.
    is_decreasing = np.all(np.diff(tail) <= 2 * np.sqrt(tail[:-1] + tail[1:]))
    if not is_decreasing or 2 * mode >= len(frequencies) - 1 or 2 * tail[-1] > tail[0]:
        return False
    if _COUNT_HEADER_PATTERN.search(name):
        return True
    top_fraction = tail[-1] / len(values)
    has_sparse_tail = tail[-1] <= MAX_TAIL_ROWS and top_fraction <= 2 * MAX_TAIL_FRACTION
    if values.min() == 1 or _CLASS_HEADER_PATTERN.search(name):
        return False
    if has_sparse_tail and np.count_nonzero(frequencies) > 3:
        return True
    if not (has_sparse_tail or top_fraction <= MAX_TAIL_FRACTION):
        return False
    raise InputError(
        f"{source}: the target {name!r} has the integers 0 to {values.max():.0f}, and only "
        f"{tail[-1]:,} of {len(values):,} rows have the highest, so it could be a count or a class "
        "code. Add --task regression for a count, or --task multiclass for classes."
    )


def check_amount_labels(label_counts: Counter[str], source: str, name: str) -> None:
    """Raise InputError if the non-numeric target `name` has mostly amounts in `label_counts`."""
    amounts = {
        label: match for label in label_counts if (match := _QUANTITY_PATTERN.fullmatch(label))
    }
    if 2 * sum(label_counts[label] for label in amounts) <= label_counts.total():
        return
    number_count = len({match["number"] for match in amounts.values()})
    units = {(match["suffix"] or "").strip().lower() for match in amounts.values()}
    has_currency = 2 * sum(
        bool(re.search(CURRENCY_SIGN_PATTERN, label)) for label in amounts
    ) > len(amounts)
    has_few_units = len(units) <= max(MAX_UNIT_COUNT, number_count / 4)
    if (number_count > MAX_CLASS_NUMBERS and has_few_units) or (has_currency and number_count > 2):
        raise InputError(
            f"{source}: the target {name!r} has {len(label_counts):,} labels, and most are amounts "
            f"such as {quote_names(list(amounts)[:3])}, but they cannot all be read in one unit. "
            "Write them as numbers in one unit (--task regression lists the cells that cannot be "
            "read), or add --task multiclass if they are classes."
        )

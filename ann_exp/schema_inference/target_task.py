"""Infer the task (binary, multiclass or regression) and the class labels from the target column.

This is the counterpart of scikit-learn's `type_of_target` and `unique_labels` for unparsed cells.
"""

import re
import shlex
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ann_exp.config.experiment import TaskConfig
from ann_exp.errors import InputError, quote_names
from ann_exp.runtime.arrays import Task
from ann_exp.runtime.parsing.cells import (
    BOOLEAN_VALUES,
    MISSING_MARKERS,
    PLAIN_NUMBER_PATTERN,
    are_boolean_words,
    count_by_key,
    factorize_cells,
    make_lookup_key,
    make_natural_sort_key,
    match_pattern,
    normalize_text,
)
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.numbers import NumberFormat, parse_numbers
from ann_exp.runtime.parsing.table import Table
from ann_exp.runtime.schema import Target
from ann_exp.schema_inference.cell_formats import (
    describe_clock_format,
    infer_number_notation,
    sample_distinct_texts,
)
from ann_exp.schema_inference.class_labels import (
    check_amount_labels,
    check_sentinel_labels,
    is_count_target,
)
from ann_exp.schema_inference.feature_types import infer_cell_formats, key_by_header
from ann_exp.schema_inference.type_detection import is_number_column

MAX_CLASS_COUNT = 500
MAX_INTEGER_CLASSES = 5  # More distinct integers are a regression target,
MAX_CONSECUTIVE_CLASSES = 12  # unless they are consecutive and start at 0 or 1.
_LABEL_POLARITIES = BOOLEAN_VALUES | {
    "positive": 1.0,
    "pos": 1.0,
    "+": 1.0,
    "negative": 0.0,
    "neg": 0.0,
}
# Programs write these for a missing value, and they are never the name of a class.
_UNAMBIGUOUS_MISSING_MARKERS = {"", "#n/a", "nan", "nat", "<na>", "null"}


def infer_target(table: Table, config: TaskConfig) -> tuple[Target, str]:
    """Return the target of `table` that `config` names, and the reason for its task."""
    (name,) = table.require_columns([config.target], "which is to be the target")
    cells = table.columns[name]
    missing = key_by_header(table, config.missing, "missing").get(name, ())
    number_format = infer_number_notation(table, name, missing)
    is_declared_category = key_by_header(table, config.columns, "columns").get(name) == "category"
    label_counts, ambiguous_labels = _count_labels(cells, missing, is_declared_category)

    if config.task is not None:
        task = config.task
        reason = "as set, now or for the champion"
    elif is_declared_category or table.storage_types.get(name) == "category":
        task = "multiclass"
        reason = "a category"
    else:
        task, reason = _infer_task(
            table, name, number_format=number_format, missing=missing, label_counts=label_counts
        )

    if task == "regression":
        _check_target_varies(label_counts, table.source, name)
        if number_format.notation == "duration":
            reason += ", in seconds" + describe_clock_format(sample_distinct_texts(cells, missing))
        column = Column(name, "number", missing, number_format=number_format)
        number_format = _infer_target_number_format(column, table)
        return Target(name, task, missing=missing, number_format=number_format), reason

    _check_ambiguous_labels(ambiguous_labels, table.source, name)
    if not is_declared_category:
        label_counts = _merge_label_variants(label_counts, table.source, name)
    _check_target_varies(label_counts, table.source, name)
    _check_class_count(label_counts, table.source, name, task=task)
    labels = _sort_labels(label_counts)
    if len(labels) == 2:
        task = "binary"
        reason = "two labels"
        labels = _move_positive_label_last(labels, label_counts, config.positive)
    return Target(name, task, labels=tuple(labels), missing=missing), reason


def _infer_task(
    table: Table,
    name: str,
    *,
    number_format: NumberFormat,
    missing: Sequence[str],
    label_counts: Counter[str],
) -> tuple[Task, str]:
    """Return the task that the target column `name` of `table` implies, and the reason for it."""
    label_count = len(label_counts)
    if label_count == 2:
        return "multiclass", "2 labels"
    cells = table.columns[name]
    parsed = parse_numbers(cells, number_format, missing)
    if not is_number_column(cells, parsed):
        check_sentinel_labels(label_counts, table.source, name)
        check_amount_labels(label_counts, table.source, name)
        return "multiclass", f"{label_count} labels"
    values = parsed.values[~np.isnan(parsed.values)]
    distinct_values = np.unique(values)
    # Invalid cells among numbers imply regression, so that parsing the target reports them.
    if parsed.is_invalid.any() or not _may_be_class_codes(distinct_values):
        return "regression", f"{label_count:,} different numbers"
    has_currency = match_pattern(pa.array(label_counts), r"\p{Sc}").any()
    if has_currency or number_format.notation == "magnitude":
        return "regression", f"{label_count} different amounts"
    check_sentinel_labels(label_counts, table.source, name)
    if len(distinct_values) > 2 and is_count_target(values, table.source, name):
        return "regression", f"counts up to {distinct_values[-1]:.0f}"
    return "multiclass", f"{len(distinct_values)} whole numbers, taken as labels"


def _may_be_class_codes(values: np.ndarray) -> bool:
    """Return whether the sorted, distinct `values` are few enough integers to be class codes."""
    if not len(values) or not np.all(values % 1 == 0):
        return False
    are_consecutive = values[0] in (0, 1) and values[-1] - values[0] + 1 == len(values)
    return len(values) <= (MAX_CONSECUTIVE_CLASSES if are_consecutive else MAX_INTEGER_CLASSES)


def _infer_target_number_format(target: Column, table: Table) -> NumberFormat:
    """Infer the format of `target`, whose decimal separator other columns of `table` may prove."""
    numeric_columns = [
        Column(name, "number")
        for name, cells in list(table.columns.items())[:20]
        if name != target.name and not parse_numbers(cells[:50], NumberFormat()).is_invalid.any()
    ]
    return infer_cell_formats([target, *numeric_columns], table)[0].number_format


def _count_labels(
    cells: pa.Array, missing: Sequence[str], is_declared_category: bool
) -> tuple[Counter[str], list[str]]:
    """Return the row count of each label in `cells`, in descending order, without `missing`.

    Also return the texts that could be either a label or a missing value. There are none if
    `is_declared_category` is true, since only an empty cell is then missing by default.
    """
    text_counts = count_by_key(*factorize_cells(cells))
    texts = sorted(text_counts, key=lambda text: (-text_counts[text], text))
    if is_declared_category:
        missing_keys = {""}
        ambiguous_keys: set[str] = set()
    else:
        missing_keys, ambiguous_keys = _classify_missing_markers(texts[:MAX_CLASS_COUNT])
    missing_keys = missing_keys | set(map(make_lookup_key, missing))

    label_counts: Counter[str] = Counter()
    canonical_labels: dict[str, str] = {}
    ambiguous_labels = []
    for text in texts:
        if len(label_counts) > MAX_CLASS_COUNT:
            # This cannot be a classification, so an approximate count of the labels suffices.
            label_counts[text] = text_counts[text]
            continue
        key = make_lookup_key(text)
        if key in missing_keys:
            continue
        if key in ambiguous_keys:
            ambiguous_labels.append(text)
        else:
            label = canonical_labels.setdefault(normalize_text(text), text)
            label_counts[label] += text_counts[text]
    return label_counts, ambiguous_labels


def _classify_missing_markers(texts: Sequence[str]) -> tuple[set[str], set[str]]:
    """Return the `MISSING_MARKERS` that mean missing among `texts`, and those that are ambiguous.

    The remaining markers are labels.
    """
    markers = set(MISSING_MARKERS)
    labels = [text for text in texts if make_lookup_key(text) not in markers]
    keys = set(map(make_lookup_key, labels))
    if are_boolean_words(keys) or all(re.fullmatch(PLAIN_NUMBER_PATTERN, key) for key in keys):
        return markers - {"none"}, {"none"}
    # Among words, None is a class such as no treatment. Among codes, NA may be North America.
    label_markers = {"none"}
    if all(re.fullmatch("[A-Z]{2,5}", label) for label in labels):
        label_markers.add("na")
    if "+" in keys:
        label_markers |= {"-", "--"}
    return _UNAMBIGUOUS_MISSING_MARKERS, markers - _UNAMBIGUOUS_MISSING_MARKERS - label_markers


def _merge_label_variants(label_counts: Counter[str], source: str, name: str) -> Counter[str]:
    """Merge case variants and boolean synonyms in `label_counts` into their commonest form.

    Raise InputError if a short label has a frequent case variant, which may be another class.
    """
    are_boolean = are_boolean_words(set(map(make_lookup_key, label_counts)))
    merged_counts: Counter[str] = Counter()
    canonical_labels: dict[object, str] = {}
    for text, count in label_counts.most_common():
        key = make_lookup_key(text)
        label = canonical_labels.setdefault(BOOLEAN_VALUES[key] if are_boolean else key, text)
        is_frequent_variant = label != text and count > 0.1 * label_counts[label]
        if is_frequent_variant and len(text) <= 2 and not are_boolean:
            raise InputError(
                f"{source}: in the target {name!r}, {quote_names([label, text])} could be one "
                f"label or two. Spell them alike, or add --kind {shlex.quote(f'{name}=category')} "
                "for two."
            )
        merged_counts[label] += count
    return merged_counts


def _check_ambiguous_labels(ambiguous_labels: Sequence[str], source: str, name: str) -> None:
    if not ambiguous_labels:
        return
    missing_argument = shlex.quote(f"{name}={ambiguous_labels[0]}")
    kind_argument = shlex.quote(f"{name}=category")
    raise InputError(
        f"{source}: in the target {name!r}, {quote_names(ambiguous_labels)} could be a label or a "
        f"missing value. Add --missing {missing_argument} to leave those rows out, or "
        f"--kind {kind_argument} to learn it."
    )


def _check_target_varies(label_counts: Counter[str], source: str, name: str) -> None:
    if len(label_counts) >= 2:
        return
    content = f"only the value {quote_names(label_counts)}" if label_counts else "no values"
    raise InputError(
        f"{source}: the target column {name!r} has {content}, so there is nothing to learn. "
        "Rows with a missing target are left out: fill those in, or choose another --target."
    )


def _check_class_count(label_counts: Counter[str], source: str, name: str, *, task: Task) -> None:
    class_count = len(label_counts)
    if task == "binary" and class_count > 2:
        raise InputError(
            f"{source}: a binary target has 2 labels, but {name!r} has {class_count:,}: "
            f"{quote_names(label_counts)}. Correct them, or use --task multiclass."
        )
    row_count = label_counts.total()
    if class_count > min(MAX_CLASS_COUNT, max(row_count // 2, 2)):
        raise InputError(
            f"{source}: the target column {name!r} has {class_count:,} labels in "
            f"{row_count:,} rows. The limit is {MAX_CLASS_COUNT}, with two rows a label on "
            "average. Merge labels, choose another --target, or use --task regression for numbers."
        )


def _sort_labels(label_counts: Counter[str]) -> list[str]:
    """Sort the labels of `label_counts` numerically if possible, and otherwise in natural order."""
    try:
        return sorted(label_counts, key=lambda label: float(make_lookup_key(label)))
    except ValueError:
        return sorted(
            label_counts, key=lambda label: (make_natural_sort_key(make_lookup_key(label)), label)
        )


def _move_positive_label_last(
    labels: list[str], label_counts: Counter[str], positive: str | None
) -> list[str]:
    """Order the two sorted `labels` as negative and positive.

    The positive one is `positive` if that is set. Otherwise it is the larger number, a word such as
    `yes`, or the minority class in `label_counts`.
    """
    if positive is not None:
        positive_key = make_lookup_key(positive)
        if positive_key not in map(make_lookup_key, labels):
            raise InputError(
                f"--positive is {positive!r}, but the labels are {quote_names(labels)}."
            )
        return sorted(
            labels, key=lambda label: (make_lookup_key(label) == positive_key, label == positive)
        )
    if all(re.fullmatch(r"-?[\d.]+", make_lookup_key(label)) for label in labels):
        return labels
    return sorted(
        labels,
        key=lambda label: (
            _LABEL_POLARITIES.get(make_lookup_key(label), 0.5),
            -label_counts[label],
        ),
    )

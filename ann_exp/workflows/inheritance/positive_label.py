"""Map a binary model's inherited positive label to the class labels of a new table.

An export may spell the same classes differently, as `yes`/`no` in one month and `1`/`0` in the
next. Choosing the wrong one would invert precision, recall and the costs.
"""

from collections.abc import Sequence

from ann_exp.config.experiment import ExperimentConfig
from ann_exp.errors import InputError, quote_names
from ann_exp.runtime.parsing.cells import BOOLEAN_VALUES, make_lookup_key, make_numeric_key
from ann_exp.runtime.parsing.table import Table
from ann_exp.schema_inference.target_task import infer_target

_TRUTH_VALUES = BOOLEAN_VALUES | {"positive": 1.0, "pos": 1.0, "negative": 0.0, "neg": 0.0}


def apply_inherited_positive_label(
    experiment: ExperimentConfig, table: Table, positive: str, previous_labels: Sequence[str]
) -> tuple[ExperimentConfig, list[str]]:
    """Return `experiment` with the label of `table` that means `positive`, and notes for the user.

    `previous_labels` are as for `map_positive_label`. If the target is no longer binary, the result
    has no positive label. Raise `InputError` if neither label certainly means `positive`.
    """
    experiment = experiment.model_copy(update={"positive": None})
    target, _ = infer_target(table, experiment)
    if target.task == "regression":  # A numeric binary target has gained a third label.
        experiment = experiment.model_copy(update={"task": "multiclass"})
        target, _ = infer_target(table, experiment)
    if target.task != "binary":
        return experiment, []

    label = map_positive_label(positive, target.labels, previous_labels)
    if label is None:
        raise InputError(
            f"{table.source}: the registered model's positive label is {positive!r}, but "
            f"{target.name!r} has the labels {quote_names(target.labels)}. "
            "Spell them as before, or train with --positive LABEL."
        )
    notes = []
    if make_lookup_key(label) != make_lookup_key(positive):
        notes.append(f"The positive label {positive!r} is spelled {label!r} in this table.")
    return experiment.model_copy(update={"positive": label}), notes


def map_positive_label(
    positive: str, labels: Sequence[str], previous_labels: Sequence[str]
) -> str | None:
    """Return the one of two `labels` that means `positive`, or None if that is not certain.

    `previous_labels` are those that `positive` was chosen from, or empty if they are unknown.
    """
    keys = [_normalize_label(label) for label in labels]
    positive_key = _normalize_label(positive)
    previous_keys = set(map(_normalize_label, previous_labels))
    if len(previous_keys) == 2 and positive_key in previous_keys and previous_keys != set(keys):
        # An integer label has meaning only beside the other: 1 is "yes" beside 0, but not beside 2.
        was_boolean = {_TRUTH_VALUES.get(key) for key in previous_keys} == {0.0, 1.0}
        is_integer = positive_key.lstrip("-").isdigit()
        if is_integer and (positive_key in keys or not was_boolean):
            return None
    if positive in labels:
        return positive
    if keys.count(positive_key) == 1:
        return labels[keys.index(positive_key)]
    truth_values = [_TRUTH_VALUES.get(key) for key in keys]
    if positive_key in _TRUTH_VALUES and set(truth_values) == {0.0, 1.0}:
        return labels[truth_values.index(_TRUTH_VALUES[positive_key])]
    return None


def _normalize_label(label: str) -> str:
    return make_numeric_key(make_lookup_key(label))

"""Column types and the task are inferred from the cells unless the user declares them."""

import numpy as np
import pandas as pd
import pytest

from ann_exp.errors import InputError
from tests.support import make_customers, make_dataset

ROW_COUNT = 200
NUMBERS = np.random.default_rng(0).normal(size=ROW_COUNT).round(3).astype(str).tolist()
DISTINCT_INTEGERS = np.random.default_rng(0).choice(10**6, ROW_COUNT, replace=False)


def repeat_values(*values):
    return np.resize(np.array(values, object), ROW_COUNT)


def infer_kind(values, name="extra", **settings):
    dataset = make_dataset(make_customers(ROW_COUNT).assign(**{name: values}), **settings)
    return next(decision.kind for decision in dataset.summary.decisions if decision.column == name)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([" ", "NA", *NUMBERS[2:]], "number"),
        (DISTINCT_INTEGERS, "number"),
        (repeat_values("1", "2", "3", "A1", "B2"), "category"),
        (repeat_values("0", "1", "2", "0", "1", "2", "3+"), "category"),
        (repeat_values("02134", "10001", "94110"), "category"),
        (repeat_values("TRUE", "false", ""), "boolean"),
        (repeat_values("x", ""), "category"),
        ([f"{number} kg" for number in NUMBERS], "number"),
        ([f"EUR {i}.50" for i in range(ROW_COUNT)], "number"),
        ([f"SKU {i % 50}" for i in range(ROW_COUNT)], "category"),
        (repeat_values("same"), "constant"),
        (repeat_values(""), "constant"),
        (np.arange(ROW_COUNT), "id"),
        ([f"{10**18 + 7 * i}" for i in range(ROW_COUNT)], "id"),
        ([f"A-{i:x}" for i in range(ROW_COUNT)], "id"),
        ([f"note number {i} of many" for i in range(ROW_COUNT)], "text"),
        (repeat_values("20240131", "20230605", "20221111"), "date"),
    ],
)
def test_kind_is_inferred_from_cells(values, kind):
    assert infer_kind(values) == kind


def test_declared_kind_overrides_inference():
    assert infer_kind(repeat_values(1, 2, 3), columns={"EXTRA": "category"}) == "category"


@pytest.mark.parametrize("words", [["12abc"], ["unknown"] * 40])
def test_words_among_numbers_raise_until_declared_missing(words):
    values = [*words, *NUMBERS[len(words) :]]
    with pytest.raises(InputError, match=f"row 1, column 'extra': '{words[0]}' is not a number"):
        infer_kind(values)
    assert infer_kind(values, missing={"extra": words[0]}) == "number"


def test_serial_number_is_id():
    assert infer_kind(DISTINCT_INTEGERS, "Account Number") == "id"


def test_pandas_categorical_of_integers_is_category():
    assert infer_kind(pd.Categorical(np.arange(ROW_COUNT) % 7)) == "category"


@pytest.mark.parametrize(
    "values",
    [
        [f"{10 + row / 10} {'kmpl' if row % 50 else 'km/kg'}" for row in range(ROW_COUNT)],
        [
            str(201_900_000_000 + 37 * row) if row % 35 else f"2019QZ{row:06}"
            for row in range(ROW_COUNT)
        ],
    ],
    ids=["second unit", "codes that are mostly digits"],
)
def test_error_for_mixed_column_lists_every_remedy(values):
    with pytest.raises(InputError, match=r"--missing .*--kind .*--drop"):
        infer_kind(values)


@pytest.mark.parametrize(
    ("values", "task", "labels"),
    [
        (repeat_values(1, -1), "binary", ("-1", "1")),
        (repeat_values("Yes", "Yes", "yes ", "Yes", "No"), "binary", ("No", "Yes")),
        (repeat_values("good", "good", "bad"), "binary", ("good", "bad")),
        (repeat_values("None", "Insomnia", "Apnea"), "multiclass", ("Apnea", "Insomnia", "None")),
        (repeat_values("1.1", "1.10", "2.a"), "multiclass", ("1.1", "1.10", "2.a")),
        (repeat_values("EU", "NA", "APAC"), "multiclass", ("APAC", "EU", "NA")),
        (repeat_values("male", "female", "male", "#N/A"), "binary", ("male", "female")),
        (repeat_values("Positive", "Positive", "Negative"), "binary", ("Negative", "Positive")),
        (["Y", "FALSE", *repeat_values("Yes", "No")[2:]], "binary", ("No", "Yes")),
        ([f"{number} kg" for number in NUMBERS], "regression", ()),
        (repeat_values(*range(11)), "multiclass", tuple(map(str, range(11)))),
        (repeat_values(*range(3, 10)), "regression", ()),
        (NUMBERS, "regression", ()),
    ],
)
def test_task_and_labels_are_inferred_from_target(values, task, labels):
    target = make_dataset(make_customers(ROW_COUNT).assign(left=values)).schema.target
    assert (target.task, target.labels) == (task, labels)


def test_target_with_unique_labels_raises():
    with pytest.raises(InputError, match="200 labels in 200 rows"):
        make_dataset(make_customers(ROW_COUNT).assign(left=[f"name {i}" for i in range(ROW_COUNT)]))


def test_word_in_numeric_target_raises():
    with pytest.raises(InputError, match="row 1, column 'left': 'oops'"):
        make_dataset(make_customers(ROW_COUNT).assign(left=["oops", *NUMBERS[1:]]))

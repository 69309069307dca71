"""Mapping an inherited positive label to respelled class labels."""

import pytest

from ann_exp.workflows.inheritance.positive_label import map_positive_label


@pytest.mark.parametrize(
    ("positive", "previous_labels", "labels", "expected"),
    [
        ("no", ("yes", "no"), ("0", "1"), "0"),
        ("Yes", ("No", "Yes"), ("False", "True"), "True"),
        ("0", ("1", "0"), ("N", "Y"), "N"),
        ("1", ("0", "1"), ("0.0", "1.0"), "1.0"),
        ("churned", ("stayed", "churned"), ("Active", "CHURNED"), "CHURNED"),
        ("churned", ("stayed", "churned"), ("0", "1"), None),
        ("1", ("0", "1"), ("1", "2"), None),
        ("1", ("2", "1"), ("no", "yes"), None),
        ("yes", ("no", "yes"), ("1", "2"), None),
    ],
)
def test_positive_label_is_mapped_only_if_unambiguous(positive, previous_labels, labels, expected):
    assert map_positive_label(positive, labels, previous_labels) == expected

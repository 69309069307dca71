"""Validation of the whitespace in an experiment's name."""

import pytest

from ann_exp.errors import InputError
from tests.support import make_customers, make_dataset


def test_name_with_surrounding_spaces_is_rejected():
    with pytest.raises(InputError, match="spaces at either end"):
        make_dataset(make_customers(), name=" a ")

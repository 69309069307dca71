"""Levels are case-folded unless case matters, and words such as `NA` remain levels."""

import numpy as np
import pandas as pd
import pytest

from ann_exp.errors import InputError
from tests.schema_inference.helpers import get_feature, parse_values
from tests.support import make_customers, make_dataset

ROW_COUNT = 400


def fit_column(values, **settings):
    frame = make_customers(ROW_COUNT).assign(extra=np.resize(values, ROW_COUNT))
    return get_feature(make_dataset(frame, **settings), "extra")


def test_na_is_level():
    assert "na" in get_feature(make_dataset(make_customers(200)), "country").levels


def test_none_is_level():
    frame = make_customers(ROW_COUNT).assign(cover=np.resize(["none", "part", "full"], ROW_COUNT))
    decisions = make_dataset(frame).summary.decisions
    (decision,) = (decision for decision in decisions if decision.column == "cover")
    assert decision.reason == "3 values"


def test_numerically_equal_codes_are_distinct_levels():
    column = fit_column(["250.1", "250.10", "007", "V45"])
    assert column.levels == ("007", "250.1", "250.10", "v45")
    # pandas reads 007 as 7, which must still match. 8 gets the code for unseen levels.
    assert [column.lookup_code(text) for text in ("250.1", "250.10", "7", "8")] == [1, 2, 0, 4]


def test_case_is_kept_if_it_predicts_target():
    random = np.random.default_rng(0)
    allele_counts = random.integers(3, size=600)
    frame = pd.DataFrame(
        {
            "genotype": np.array(["AA", "Aa", "aa"])[allele_counts],
            "z": random.normal(size=600),
            "left": allele_counts + random.normal(size=600),
        }
    )
    assert get_feature(make_dataset(frame), "genotype").levels == ("AA", "Aa", "aa")


def test_case_is_folded_if_uninformative():
    assert fit_column(["Rome", "rome", "Oslo"]).levels == ("oslo", "rome")


def test_case_is_kept_in_declared_category():
    column = fit_column(["Rome", "rome", "Oslo"], kind="extra=category")
    assert column.levels == ("Oslo", "Rome", "rome")


def test_null_that_matches_two_levels_raises():
    column = fit_column(["None", "Gold", "NA"])
    with pytest.raises(InputError, match="keep_default_na"):
        parse_values(column, ["Gold", None])

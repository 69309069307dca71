"""Properties of the holdout and fold splitters."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ann_exp.splitting.hashing import find_connected_groups
from ann_exp.splitting.row_index import UNKNOWN
from ann_exp.splitting.splitters import make_stratified_group_folds, select_stable_holdout

GROUPS_AND_STRATA = st.lists(
    st.tuples(st.integers(1, 40), st.integers(0, 2)), min_size=20, max_size=150
)


@given(rows=GROUPS_AND_STRATA, fold_count=st.integers(2, 5), seed=st.integers(0, 9))
def test_folds_partition_rows_without_dividing_groups(rows, fold_count, seed):
    groups, strata = np.array(rows).T
    folds = make_stratified_group_folds(groups, strata, fold_count, seed)
    assert sorted(np.concatenate([fold.validation for fold in folds])) == list(range(len(rows)))
    for fold in folds:
        assert len(fold.train) + len(fold.validation) == len(rows)
        assert not set(groups[fold.train]) & set(groups[fold.validation])


@given(rows=GROUPS_AND_STRATA, holdout_fraction=st.floats(0.1, 0.5))
def test_holdout_does_not_divide_groups(rows, holdout_fraction):
    keys, strata = np.array(rows).T
    is_holdout = select_stable_holdout(
        find_connected_groups([keys]), strata, holdout_fraction, np.full(len(rows), UNKNOWN)
    )
    assert not set(keys[is_holdout]) & set(keys[~is_holdout])
    assert not is_holdout.all()

"""The ridge solver, and cross-fitting without target leakage."""

import numpy as np
import pytest
from scipy.sparse import random_array
from sklearn.linear_model import Ridge

from ann_exp.evaluation.out_of_fold import compute_cv_scores
from ann_exp.features.sparse_ridge import plan_cross_fits, solve_ridge
from ann_exp.training.baselines.linear import fit_linear
from tests.support import make_cross_validation_data, make_customers, make_dataset, make_reviews


def test_each_fit_matches_scikit_learn_ridge():
    rng = np.random.default_rng(0)
    design = random_array((300, 40), density=0.2, rng=0, dtype=np.float32).tocsr()
    target = design @ rng.normal(size=40)
    masks = rng.random((300, 2)) < 0.7
    coefficients = solve_ridge(design, target[:, None], masks, np.ones(1))
    for fit_index, mask in enumerate(masks.T):
        centered_target = target[mask] - target[mask].mean()
        expected = Ridge(1, fit_intercept=False).fit(design[mask], centered_target).coef_
        np.testing.assert_allclose(coefficients[:, fit_index], expected, atol=0.08)


@pytest.mark.parametrize("split", [{}, {"folds": 1}, {"group": "shop"}, {"time": "joined"}])
def test_cross_fit_excludes_predicted_group_and_validation_rows(split):
    dataset = make_dataset(make_customers().assign(shop=np.arange(400) % 40), split=split)
    rows = dataset.train
    by_time = "time" in split
    plan = plan_cross_fits(rows, dataset.splits, by_time)
    for fold, fit_indices in zip(dataset.splits, plan.out_of_fold_fits, strict=True):
        for row_index in (*fold.train, *fold.validation):
            is_training = plan.training_masks[:, fit_indices[row_index]]
            assert not is_training[fold.validation].any()
            assert rows.group[row_index] not in rows.group[is_training]
            if by_time:
                assert not is_training[row_index:].any()


def test_shuffled_labels_score_at_chance_with_high_cardinality_category_and_text():
    rng = np.random.default_rng(0)
    frame = make_reviews(1500)
    frame["code"] = [f"c{number}" for number in rng.integers(900, size=len(frame))]
    frame["left"] = rng.permutation(frame.left)
    folds = make_cross_validation_data(frame)
    assert compute_cv_scores(folds, fit_linear(folds).predictions, "log_loss")["roc_auc"] < 0.55

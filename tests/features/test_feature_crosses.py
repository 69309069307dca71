"""Selection and fitting of high-cardinality features and feature crosses."""

import numpy as np
import pandas as pd
import pytest

from ann_exp.evaluation.metrics import compute_metrics
from tests.support import (
    fit_linear_model,
    make_cross_validation_data,
    make_customers,
    make_dataset,
    make_store_sales,
)

SALES = make_store_sales(6000)


@pytest.fixture(scope="module")
def model_and_holdout_predictions():
    return fit_linear_model(make_dataset(SALES))


def test_cross_of_store_and_year_is_learned(model_and_holdout_predictions):
    _, holdout_predictions = model_and_holdout_predictions
    assert compute_metrics(holdout_predictions)["r2"] > 0.7


def test_unseen_store_is_predicted_near_mean(model_and_holdout_predictions):
    model, _ = model_and_holdout_predictions
    predictions = model.predict(SALES[:50].assign(store=999_999)).prediction
    assert abs(predictions - SALES.left.mean()).max() < 0.3 * SALES.left.std()


def test_unseen_store_does_not_get_weights_of_adjacent_store():
    model, _ = fit_linear_model(make_dataset(make_store_sales(5000)))
    unseen_stores = [1071, 1072, 1076]
    adjacent_stores = [1070, 1077]
    batch = pd.DataFrame({"store": unseen_stores + adjacent_stores, "year": 2016})
    *unseen_predictions, below, above = model.predict(batch).prediction
    assert np.ptp(unseen_predictions) < 0.05 * abs(below - above)


def test_table_without_interactions_gets_no_cross_fitted_features():
    assert make_cross_validation_data(make_customers(3000)).cross_fitted_features.shape[-1] == 0

import numpy as np
import pandas as pd
import pytest

from ann_exp.evaluation.partial_dependence import MAX_GRID_SIZE, compute_partial_dependences
from ann_exp.reporting.report_figures import describe_partial_dependence
from tests.support import fit_linear_model, make_dataset

ROW_COUNT = 5_000


@pytest.fixture(scope="module")
def model_and_curves():
    """Fit a model in which the rarest city and the rarest product count matter most."""
    rng = np.random.default_rng(0)
    city_weights = np.linspace(4, 1, 20)
    city_indices = rng.choice(20, ROW_COUNT, p=city_weights / city_weights.sum())
    product_counts = rng.choice([1, 2, 3, 4], ROW_COUNT, p=[0.5, 0.45, 0.04, 0.01])
    incomes = rng.normal(size=ROW_COUNT)
    frame = pd.DataFrame(
        {
            "city": [f"city {chr(ord('a') + index)}" for index in city_indices],
            "products": product_counts,
            "income": incomes,
            "left": 5 * (city_indices == 19)
            + product_counts
            + incomes
            + rng.normal(size=ROW_COUNT),
        }
    )
    dataset = make_dataset(frame)
    model, predictions = fit_linear_model(dataset)
    importances = dict.fromkeys(model.schema.names, 1.0)
    curves = compute_partial_dependences(model, predictions.rows, importances)
    return model, {curve.column: curve for curve in curves}


def test_levels_are_sorted_and_include_a_rare_extreme(model_and_curves):
    curve = model_and_curves[1]["city"]
    assert len(curve.values) == MAX_GRID_SIZE
    assert curve.values[0] == "city t"
    assert np.all(np.diff(curve.outputs[:, 0]) <= 0)


def test_number_with_few_values_keeps_the_rarest(model_and_curves):
    assert list(model_and_curves[1]["products"].values) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("column", "expected"), [("city", "12 of 20 values"), ("income", "omits 20 test rows")]
)
def test_caption_states_omissions(model_and_curves, column, expected):
    model, curves = model_and_curves
    assert expected in describe_partial_dependence(curves[column], model.schema.target)

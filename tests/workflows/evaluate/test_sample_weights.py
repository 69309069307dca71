"""A sample weight of n is equivalent to n copies of a row, in training and in `evaluate`."""

import numpy as np
import pandas as pd
import pytest

import ann_exp
from ann_exp import InputError
from tests.support import make_customers
from tests.workflows.training_options import TWO_LAYER_OPTIONS

pytestmark = pytest.mark.usefixtures("module_directory")

POSITIVE_WEIGHT = 4
WEIGHTED_TARGET_MEAN = POSITIVE_WEIGHT / (POSITIVE_WEIGHT + 1)


def make_weighted_table():
    """Return rows whose balanced 0/1 target is independent of the only feature."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=800).round(4), "left": rng.integers(2, size=800)})
    return frame.assign(w=np.where(frame.left, POSITIVE_WEIGHT, 1))


@pytest.fixture(scope="module", params=["binary", "regression"])
def result(request, module_directory):
    task = request.param
    return ann_exp.train(
        make_weighted_table(), name=f"weighted_{task}", weight="w", task=task, **TWO_LAYER_OPTIONS
    )


@pytest.fixture
def reference(result):
    return f"{result.model}/{result.version}"


def test_weight_column_is_not_a_feature(reference):
    assert ann_exp.load(reference).schema.names == ["x"]


def test_weights_alone_do_not_beat_constant_baseline(result):
    constant_loss = result.rivals["constant"][result.metric].value
    assert not result.promoted
    assert result.rivals["linear"][result.metric].value == pytest.approx(constant_loss, rel=0.03)


def test_model_learns_weighted_target_mean(reference):
    outputs = ann_exp.load(reference).predict(make_weighted_table()).iloc[:, -1]
    assert outputs.mean() == pytest.approx(WEIGHTED_TARGET_MEAN, abs=0.04)


def test_weighted_evaluation_equals_evaluation_of_repeated_rows(reference):
    frame = make_weighted_table()
    frame.loc[:9, "w"] = 0
    repeated_frame = frame.loc[frame.index.repeat(frame.w)].assign(w=1)
    weighted = ann_exp.evaluate(reference, frame, quiet=True)
    repeated = ann_exp.evaluate(reference, repeated_frame, quiet=True)
    assert weighted.metrics == pytest.approx(repeated.metrics, rel=1e-5)
    assert np.array(weighted.top) == pytest.approx(np.array(repeated.top), rel=1e-2)


def test_unweighted_rows_are_not_compared_with_weighted_holdout_scores(reference):
    evaluation = ann_exp.evaluate(reference, make_weighted_table().drop(columns="w"), quiet=True)
    assert "at training" not in evaluation.reason
    assert "do not compare" in evaluation.notes[0]


@pytest.mark.parametrize("invalid_weight", ["-1", None, "heavy"])
def test_invalid_weight_error_names_row(invalid_weight):
    row_number = 42
    weights = ["1"] * 100
    weights[row_number - 1] = invalid_weight
    with pytest.raises(InputError, match=rf"(?s)row {row_number}, column 'w'.*needs a weight"):
        ann_exp.train(make_customers(100).assign(w=weights), weight="w", **TWO_LAYER_OPTIONS)

"""An ONNX file predicts as the scorer does, for each kind of feature, link and ensemble."""

from dataclasses import replace
from functools import cache

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from ann_exp.errors import AnnExpError, InputError
from ann_exp.exporting.onnx_model import build_onnx_model
from ann_exp.exporting.probe_rows import make_probe_rows
from ann_exp.exporting.verification import verify_onnx_model
from ann_exp.runtime.links import LOG_LINK, NO_TREND_LINK
from ann_exp.runtime.mlp import DenseLayer, MlpMember
from tests.exporting.helpers import assert_onnx_matches_scorer
from tests.support import (
    fit_linear_model,
    make_cross_validation_data,
    make_customers,
    make_dataset,
    make_store_sales,
)


def make_mixed_rows(task, seed=0):
    """Return customers with missing values, a high-cardinality category and epoch seconds."""
    frame = make_customers(seed=seed, task=task)
    frame["shop"] = [f"Shop{index % (50 + seed)}" for index in range(len(frame))]
    frame["seen"] = 1_700_000_000 + frame.index % 97
    frame = frame.astype(str)
    for step, name in enumerate(["income", "shop", "member", "joined"], 9):
        frame.loc[::step, name] = ""
    return frame


@cache
def fit_mixed_model(task):
    return fit_linear_model(make_dataset(make_mixed_rows(task)))[0]


def make_network(input_count, output_count, **settings):
    """Return a member with random weights, for five folds."""
    rng = np.random.default_rng(output_count)
    layers = tuple(
        DenseLayer(*(rng.normal(0, 0.2, (5, size, width)).astype("float32") for size in (count, 1)))
        for count, width in ((input_count, 8), (8, output_count))
    )
    return MlpMember(layers, **settings)


def assert_export_matches(model, text_rows):
    content = build_onnx_model(model, {})
    verify_onnx_model(content, model, make_probe_rows(model))
    assert_onnx_matches_scorer(content, model, text_rows)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_ensemble_of_linear_member_and_network_matches(task):
    model = fit_mixed_model(task)
    (linear,) = model.members
    network = make_network(
        linear.input_kernel.shape[1], linear.output_count, weight=0.4, soft_clip_limit=7.0
    )
    model = replace(model, members=(replace(linear, weight=0.6), network), threshold=0.37)
    assert_export_matches(model, make_mixed_rows(task, seed=1))


@pytest.mark.parametrize("link", [LOG_LINK, "ordinal"])
def test_regression_link_with_binned_inputs_matches(link):
    model = fit_mixed_model("regression")
    encoder = make_cross_validation_data(make_mixed_rows("regression")).encoder
    assert encoder.bin_count
    input_count = model.members[0].input_kernel.shape[1] + encoder.bin_count
    if link == LOG_LINK:
        network = make_network(input_count, 1, link=link)
    else:
        network = make_network(input_count, encoder.target_edges.shape[-1] - 1)
    model = replace(model, encoder=encoder, members=(network,))
    assert_export_matches(model, make_mixed_rows("regression", seed=1))


def test_feature_crosses_match():
    model, _ = fit_linear_model(make_dataset(make_store_sales(4000)))
    assert model.encoder.feature_crosses
    rows = make_store_sales(300, seed=1)
    rows.loc[::7, "store"] += 3
    assert_export_matches(model, rows.astype(str))


@pytest.mark.parametrize("link", ["", NO_TREND_LINK])
def test_trend_matches_beyond_training_range(link):
    days = np.arange(900)
    frame = pd.DataFrame({"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")})
    frame["left"] = 100 + days / 2 + np.random.default_rng(0).normal(size=len(days))
    model, _ = fit_linear_model(make_dataset(frame[:700], time="day"))
    assert model.encoder.trend
    model = replace(model, members=(replace(model.members[0], link=link),))
    assert_export_matches(model, frame[650:].astype(str))


def test_percentages_pass_verification():
    frame = make_customers()
    frame["income"] = [f"{value / 10:.1f}%" for value in frame.income]
    model, _ = fit_linear_model(make_dataset(frame))
    assert verify_onnx_model(build_onnx_model(model, {}), model, make_probe_rows(model)) < 1e-5


@pytest.mark.parametrize("labels", [("0", "1"), ("False", "True"), ("0.5", "1.5")])
def test_prediction_has_type_of_labels(labels):
    model = fit_mixed_model("binary")
    schema = replace(model.schema, target=replace(model.schema.target, labels=labels))
    assert_export_matches(replace(model, schema=schema), make_mixed_rows("binary"))


@pytest.mark.parametrize("row_count", [0, 1])
def test_batch_may_be_empty_or_entirely_missing(row_count):
    session = onnxruntime.InferenceSession(build_onnx_model(fit_mixed_model("multiclass"), {}))
    inputs = {
        column.name: np.full((row_count, 1), "", object)
        if column.type == "tensor(string)"
        else np.full((row_count, 1), np.nan)
        for column in session.get_inputs()
    }
    predictions, probabilities = session.run(None, inputs)
    assert predictions.shape == (row_count,)
    np.testing.assert_allclose(probabilities.sum(axis=1), np.ones(row_count), atol=1e-6)


def test_feature_with_name_of_output_is_refused():
    model, _ = fit_linear_model(
        make_dataset(make_customers().rename(columns={"age": "prediction"}))
    )
    with pytest.raises(InputError, match="name of an output: 'prediction'"):
        build_onnx_model(model, {})


def test_verification_detects_other_threshold():
    model = fit_mixed_model("binary")
    content = build_onnx_model(replace(model, threshold=0.6), {})
    with pytest.raises(AnnExpError, match="other labels"):
        verify_onnx_model(content, model, make_probe_rows(model))


def test_verification_detects_wrong_encoding_of_unseen_level():
    model = fit_mixed_model("regression")
    tables = tuple(table.copy() for table in model.encoder.category_tables)
    tables[0][:, -1] += np.linspace(0, 1, tables[0].shape[-1])
    changed_model = replace(model, encoder=replace(model.encoder, category_tables=tables))
    with pytest.raises(AnnExpError, match="differs from the scorer"):
        verify_onnx_model(build_onnx_model(changed_model, {}), model, make_probe_rows(model))

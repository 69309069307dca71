"""Each fold's preprocessing: freedom from leakage, memory limits and numeric range."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ann_exp.datatypes.folds import Fold
from ann_exp.features import encoder_fitting, training_inputs
from ann_exp.features.encoder_fitting import fit_encoder, select_encoder_fold
from ann_exp.features.training_inputs import encode_training_inputs
from ann_exp.runtime.encoder import SOFT_CLIP_LIMIT
from ann_exp.runtime.feature_transformers import (
    TransformContext,
    append_bin_features,
    compute_estimator_inputs,
    encode_features,
    list_source_features,
)
from tests.support import make_cross_validation_data, make_customers, make_reviews, make_store_sales

FEATURE_VALUES = st.one_of(st.floats(-1e300, 1e300), st.sampled_from([np.nan, 0.0, 1.0]))


def add_shop_column(frame, level_count):
    numbers = np.random.default_rng(1).integers(level_count, size=len(frame))
    return frame.assign(shop=[f"s{number}" for number in numbers])


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_encoder_does_not_depend_on_validation_rows(task):
    folds = make_cross_validation_data(add_shop_column(make_customers(task=task), 60))
    level_counts = [table.shape[1] - 1 for table in folds.encoder.category_tables]

    def serialize_fold_encoders(features, target):
        encoder = fit_encoder(
            features,
            target,
            folds.rows.weight,
            folds.splits,
            task=task,
            output_count=1,
            level_counts=level_counts,
            max_bin_count=8,
        )
        return [pickle.dumps(select_encoder_fold(encoder, fold_index)) for fold_index in (0, 1)]

    features = folds.rows.features.copy()
    target = folds.rows.target.copy()
    validation_indices = folds.splits[0].validation
    features[validation_indices, :2] *= 50  # Two numeric features.
    features[validation_indices, -1] = 0  # The shop's code.
    target[validation_indices] = 1
    original = serialize_fold_encoders(folds.rows.features, folds.rows.target)
    changed = serialize_fold_encoders(features, target)
    assert original[0] == changed[0]
    assert original[1] != changed[1]


def test_target_encoding_excludes_the_rows_own_target():
    folds = make_cross_validation_data(add_shop_column(make_customers(), 150))
    row_index = folds.splits[0].train[0]
    flipped = folds.rows.target.copy()
    flipped[row_index] = 1 - flipped[row_index]
    before = encode_training_inputs(folds)
    after = encode_training_inputs(replace(folds, rows=replace(folds.rows, target=flipped)))
    np.testing.assert_array_equal(before[0, row_index], after[0, row_index])
    assert not np.array_equal(before[0], after[0])


def test_validation_rows_are_encoded_as_at_inference():
    folds = make_cross_validation_data(add_shop_column(make_customers(), 150))
    fold_index = 2
    indices = folds.splits[fold_index].validation
    expected = encode_features(np, folds.encoder, folds.rows.features[indices])[fold_index]
    np.testing.assert_array_equal(encode_training_inputs(folds)[fold_index, indices], expected)


def test_large_table_gets_fewer_inputs_in_half_precision(monkeypatch):
    frame = add_shop_column(make_customers(), 20)
    default_inputs = encode_training_inputs(make_cross_validation_data(frame))
    monkeypatch.setattr(training_inputs, "MAX_FLOAT32_VALUE_COUNT", 0)
    monkeypatch.setattr(encoder_fitting, "MAX_INPUT_VALUE_COUNT", default_inputs.size * 2 // 3)
    reduced_inputs = encode_training_inputs(make_cross_validation_data(frame))
    assert reduced_inputs.nbytes <= default_inputs.nbytes / 3


@pytest.mark.parametrize("make_table", [make_customers, make_reviews, make_store_sales])
def test_each_input_has_one_source_feature(make_table):
    folds = make_cross_validation_data(make_table(2000))
    context = TransformContext(np, folds.encoder)
    (inputs,) = compute_estimator_inputs(
        context, folds.rows.features[:3], [SOFT_CLIP_LIMIT]
    ).values()
    assert len(list_source_features(folds.encoder)) == inputs.shape[-1]


@given(arrays(float, (30, 2), elements=FEATURE_VALUES))
def test_inputs_are_finite_and_bounded_for_any_numbers(features):
    splits = [Fold(np.arange(20), np.arange(20, 30))]
    target = np.arange(30) % 2
    encoder = fit_encoder(
        features,
        target,
        np.ones(30),
        splits,
        task="binary",
        output_count=1,
        level_counts=[],
        max_bin_count=4,
    )
    inputs = append_bin_features(np, encoder.bins, encode_features(np, encoder, features))
    assert abs(inputs).max() <= SOFT_CLIP_LIMIT + 1e-3

"""The compiled MLP trainer, with Keras as the reference implementation."""

from dataclasses import replace
from functools import cache
from itertools import chain

import keras
import numpy as np
import pytest

from ann_exp.datatypes.trials import (
    ArchitectureConfig,
    EarlyStoppingConfig,
    TrainingConfig,
    TrialConfig,
)
from ann_exp.exporting.keras_model import build_keras_model, serialize_keras_model
from ann_exp.features.encoder_fitting import select_encoder_fold
from ann_exp.runtime.ensemble import predict_in_batches
from ann_exp.training.mlp.epochs import (
    initialize_parameters,
    iterate_epochs,
    make_dropout_noise,
    plan_epochs,
)
from ann_exp.training.mlp.prepared_folds import prepare_folds
from ann_exp.training.mlp.trainer import fit_mlp
from tests.support import make_cross_validation_data, make_customers, replace_hyperparameters

LEARNING_RATE = 0.01
PATIENCE = 4
PLAIN_CONFIG = TrialConfig(
    number=0,
    seed=0,
    architecture=ArchitectureConfig(
        widths=(12, 7), padded_width=16, dropout=(0.0, 0.0), plain=True
    ),
    training=TrainingConfig(
        optimizer="adam",
        learning_rate=LEARNING_RATE,
        weight_decay=0.0,
        batch_size=32,
        epochs=3,
        schedule="constant",
    ),
    stopping=EarlyStoppingConfig(),
)
TUNED_CONFIG = replace_hyperparameters(
    PLAIN_CONFIG,
    plain=False,
    schedule="cosine",
    dropout=(0.2, 0.2),
    optimizer="adamw",
    weight_decay=0.1,
    epochs=12,
    bin_gain=0.5,
    weight_average_decay=0.5,
    patience=PATIENCE,
)
KERAS_LOSSES = {
    "binary": lambda: keras.losses.BinaryCrossentropy(from_logits=True),
    "multiclass": lambda: keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    "regression": keras.losses.MeanSquaredError,
}
TASKS_AND_HEADS = [("binary", ""), ("multiclass", ""), ("regression", ""), ("regression", "steps")]


@cache
def prepare_plain_folds(task):
    return prepare_folds(make_cross_validation_data(make_customers(200, task=task), bins=0))


@cache
def prepare_binned_folds(task):
    """Return folds with bins, missing values and a target-encoded category."""
    frame = make_customers(task=task)
    frame.loc[::9, "income"] = np.nan
    frame["shop"] = [f"s{index % 50}" for index in range(len(frame))]
    return prepare_folds(make_cross_validation_data(frame))


@cache
def fit_tuned_trial(task, head, seed):
    config = replace(replace_hyperparameters(TUNED_CONFIG, head=head), seed=seed)
    return fit_mlp(prepare_binned_folds(task), config).fit_result


def initialize_training(prepared, config):
    rng = np.random.default_rng(0)
    parameters = initialize_parameters(prepared, config.architecture, rng)
    return parameters, list(plan_epochs(prepared.folds, config, rng))


def train_parameters(prepared, parameters, plans):
    *_, (trained, _) = iterate_epochs(prepared, PLAIN_CONFIG, parameters, iter(plans))
    return trained


def convert_to_keras_weights(parameters, fold_index, model):
    """Return one fold's kernels and biases, without padding, in the shapes that `model` has."""
    arrays = chain(*zip(parameters.kernels, parameters.biases, strict=True))
    weights = []
    for array, template in zip(arrays, model.get_weights(), strict=True):
        row_count, column_count = np.atleast_2d(template).shape
        weights.append(array[fold_index, :row_count, :column_count].reshape(template.shape))
    return weights


@pytest.mark.parametrize(
    ("task", "optimizer_name", "weight_decay", "optimizer_class"),
    [
        ("binary", "adam", 0, keras.optimizers.Adam),
        ("binary", "adamw", 0.3, keras.optimizers.AdamW),
        ("binary", "rmsprop", 0.3, keras.optimizers.RMSprop),
        ("binary", "sgd", 0.3, keras.optimizers.SGD),
        ("multiclass", "adam", 0, keras.optimizers.Adam),
        ("regression", "sgd", 0, keras.optimizers.SGD),
    ],
)
def test_optimizer_steps_match_keras(task, optimizer_name, weight_decay, optimizer_class):
    prepared = prepare_plain_folds(task)
    fold_index = 3
    config = replace_hyperparameters(
        PLAIN_CONFIG, optimizer=optimizer_name, weight_decay=weight_decay
    )
    initial, plans = initialize_training(prepared, config)
    model = keras.Sequential(
        [
            keras.Input(prepared.inputs.shape[-1:]),
            *(keras.layers.Dense(width, "relu") for width in config.architecture.widths),
            keras.layers.Dense(prepared.folds.output_count),
        ]
    )
    model.set_weights(convert_to_keras_weights(initial, fold_index, model))
    optimizer = optimizer_class(LEARNING_RATE, weight_decay=weight_decay)
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    model.compile(optimizer, KERAS_LOSSES[task]())
    inputs = prepared.inputs.reshape(-1, prepared.inputs.shape[-1])
    target = prepared.target.ravel()

    epochs = iterate_epochs(prepared, config, initial, iter(plans))
    for plan, (trained, _) in zip(plans, epochs, strict=True):
        for row_indices in plan.batches[:, fold_index]:
            model.train_on_batch(inputs[row_indices], target[row_indices])
        actual_weights = convert_to_keras_weights(trained, fold_index, model)
        for actual, expected in zip(actual_weights, model.get_weights(), strict=True):
            np.testing.assert_allclose(actual, expected, atol=2e-4)
    assert abs(trained.kernels[0] - initial.kernels[0]).max() > 0.005


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_padding_does_not_change_predictions(optimizer):
    config = replace_hyperparameters(
        TUNED_CONFIG, dropout=(0.0, 0.0), widths=(12, 12), optimizer=optimizer, epochs=3
    )
    prepared = prepare_binned_folds("binary")
    unpadded = fit_mlp(prepared, replace_hyperparameters(config, padded_width=12)).fit_result
    padded = fit_mlp(prepared, replace_hyperparameters(config, padded_width=16)).fit_result
    np.testing.assert_allclose(padded.predictions, unpadded.predictions, atol=1e-4)


def test_stacked_folds_train_independently():
    stacked = prepare_plain_folds("binary")
    folds = stacked.folds
    fold_index = 2
    initial, plans = initialize_training(stacked, PLAIN_CONFIG)
    single = prepare_folds(
        replace(
            folds,
            cross_fitted_features=folds.cross_fitted_features[:1],
            splits=(folds.splits[fold_index],),
            encoder=select_encoder_fold(folds.encoder, fold_index),
        )
    )
    single_initial = initial.map_arrays(lambda array: array[[fold_index]])
    single_plans = [
        plan._replace(batches=plan.batches[:, [fold_index]] % len(folds.rows)) for plan in plans
    ]
    stacked_arrays = chain(*train_parameters(stacked, initial, plans))
    single_arrays = chain(*train_parameters(single, single_initial, single_plans))
    for stacked_array, single_array in zip(stacked_arrays, single_arrays, strict=True):
        np.testing.assert_allclose(stacked_array[fold_index], single_array[0], atol=1e-5)


def test_batches_cover_exactly_the_training_rows():
    folds = prepare_plain_folds("binary").folds
    for plan in plan_epochs(folds, PLAIN_CONFIG, np.random.default_rng(0)):
        for fold_index, fold in enumerate(folds.splits):
            row_indices = plan.batches[:, fold_index].ravel() - fold_index * len(folds.rows)
            assert set(row_indices) == set(fold.train)


def test_dropout_raises_training_loss():
    prepared = prepare_plain_folds("binary")
    baseline = fit_mlp(prepared, PLAIN_CONFIG)
    regularized = fit_mlp(prepared, replace_hyperparameters(PLAIN_CONFIG, dropout=(0.5, 0.5)))
    assert regularized.history["loss"][-1] > baseline.history["loss"][-1]


def test_dropout_rate_is_exact_for_each_unit():
    is_kept = make_dropout_noise(batch_size=32, width=16) >= 0.25
    np.testing.assert_allclose(is_kept.mean(axis=(0, 1)), 0.75)


@pytest.mark.parametrize(("task", "head"), TASKS_AND_HEADS)
def test_returned_member_reproduces_out_of_fold_predictions(task, head):
    folds = prepare_binned_folds(task).folds
    result = fit_tuned_trial(task, head, 0)
    features = folds.rows.features[folds.splits[0].validation]
    encoder = select_encoder_fold(folds.encoder, 0)
    actual = predict_in_batches(task, encoder, [result.member.select_fold(0)], features)
    np.testing.assert_allclose(actual, result.predictions[: len(features)], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("task", "head"), TASKS_AND_HEADS)
def test_keras_export_matches_numpy_ensemble(task, head, tmp_path):
    folds = prepare_binned_folds(task).folds
    features = folds.rows.features
    members = [
        replace(fit_tuned_trial(task, head, 0).member, weight=0.75),
        replace(fit_tuned_trial(task, "", 1).member, weight=0.25),
    ]
    income_index = 1
    sentinel = -1
    sentinels = np.full((1, features.shape[1]), np.inf, np.float32)
    sentinels[0, income_index] = sentinel
    model = build_keras_model(task, folds.encoder, members, sentinels, np.zeros(features.shape[1]))
    path = tmp_path / "model.keras"
    path.write_bytes(serialize_keras_model(model))
    loaded = keras.saving.load_model(path)
    expected = predict_in_batches(task, folds.encoder, members, features)
    for inputs in (features, np.nan_to_num(features, nan=sentinel)):
        np.testing.assert_allclose(
            loaded.predict(inputs, verbose=0), expected, rtol=1e-4, atol=1e-5
        )


def test_early_stopping_keeps_best_epoch():
    config = replace_hyperparameters(TUNED_CONFIG, epochs=200, learning_rate=0.03)
    result = fit_mlp(prepare_binned_folds("binary"), config)
    assert result.epochs_run == result.best_epoch + PATIENCE
    assert result.epochs_run < config.training.epochs
    assert result.best_epoch == result.history["val_loss"].argmin() + 1


def test_trial_is_pruned_at_first_exceeded_threshold():
    config = replace_hyperparameters(TUNED_CONFIG, pruning_thresholds=((2, 99.0), (3, 0.0)))
    result = fit_mlp(prepare_binned_folds("regression"), config)
    assert (result.status, result.epochs_run) == ("pruned", 3)


def test_diverged_trial_fails_without_weights():
    config = replace_hyperparameters(TUNED_CONFIG, optimizer="sgd", learning_rate=1e9)
    result = fit_mlp(prepare_binned_folds("regression"), config)
    assert (result.status, result.fit_result) == ("failed", None)


def test_deadline_stops_trial_and_keeps_weights():
    result = fit_mlp(prepare_binned_folds("regression"), TUNED_CONFIG, deadline=0)
    assert (result.status, result.epochs_run) == ("stopped", 1)
    assert len(result.fit_result.member.layers) == len(TUNED_CONFIG.architecture.widths) + 1


def test_steps_head_reports_squared_error_of_its_predictions():
    prepared = prepare_binned_folds("regression")
    result = fit_mlp(prepared, replace_hyperparameters(TUNED_CONFIG, head="steps", epochs=30))
    target = prepared.folds.rows.target[prepared.folds.validation_indices]
    relative_error = np.mean((result.fit_result.predictions[:, 0] - target) ** 2) / target.var()
    assert relative_error < 0.5
    assert result.history["val_loss"].min() == pytest.approx(relative_error, rel=0.02)

"""Sampling trial configurations from the portfolio and with TPE."""

from dataclasses import fields

import numpy as np
import pytest

from ann_exp.config.experiment import SpaceConfig
from ann_exp.datatypes.hyperparameters import HYPERPARAMETERS
from ann_exp.tuning.portfolio import PORTFOLIO_SIZE
from ann_exp.tuning.search_space import HyperparameterRanges
from tests.tuning.fake_trials import make_fake_trial, make_search_space, sample_configs


@pytest.fixture(scope="module")
def default_configs():
    return tuple(sample_configs(make_search_space(), count=60))


def test_every_hyperparameter_has_a_range():
    range_names = {field.name for field in fields(HyperparameterRanges)} - {"hidden"}
    assert {hyperparameter.name for hyperparameter in HYPERPARAMETERS} == range_names


def test_sampling_order_is_stable(default_configs):
    """Another order would change every seeded search. The third trial samples all but `head`."""
    assert list(default_configs[2].sampled_params) == [
        "layers",
        "width_1",
        "width_2",
        "dropout",
        "optimizer",
        "weight_decay",
        "batch_size",
        "learning_rate",
        "epochs",
        "bin_gain",
    ]


def test_resumed_search_samples_as_uninterrupted_search(default_configs):
    resumed = sample_configs(make_search_space(), count=40, stored_configs=default_configs[:17])
    assert tuple(resumed) == default_configs[:40]


def test_seed_changes_samples_after_the_portfolio(default_configs):
    reseeded = sample_configs(make_search_space(), seed=1, count=20)
    assert [config.params for config in reseeded[PORTFOLIO_SIZE:]] != [
        config.params for config in default_configs[PORTFOLIO_SIZE:20]
    ]


def test_every_hyperparameter_varies(default_configs):
    for name in default_configs[0].params:
        assert len({config.params[name] for config in default_configs}) > 1, name
    optimizers = {config.training.optimizer for config in default_configs}
    assert optimizers == set(SpaceConfig().optimizer)
    assert any(len(set(config.architecture.widths)) > 1 for config in default_configs)


def test_later_samples_approach_the_optimum(default_configs):
    losses = [make_fake_trial(config).scores["log_loss"] for config in default_configs[30:]]
    assert np.median(losses) < 0.6


def test_trials_reuse_few_compiled_programs(default_configs):
    program_shapes = {
        (
            config.architecture.layer_count,
            config.architecture.padded_width,
            config.training.batch_size,
            config.training.optimizer == "muon",
        )
        for config in default_configs[:50]
    }
    assert len(program_shapes) <= 6


def test_samples_stay_within_user_space():
    space = {"layers": 3, "width": [5, 9], "learning_rate": [0.1, 0.2], "optimizer": "sgd"}
    for config in sample_configs(make_search_space(space=space | {"epochs": 7}), count=15):
        assert config.architecture.layer_count == 3
        assert config.training.optimizer == "sgd"
        assert config.training.epochs == 7
        assert all(5 <= width <= 9 for width in config.architecture.widths)
        assert 0.1 <= config.training.learning_rate <= 0.2


def test_only_two_portfolio_trials_skip_early_stopping(default_configs):
    numbers = [config.number for config in default_configs if config.stopping.patience is None]
    assert numbers == [5, 6]


def test_ensemble_only_trials_are_pruned_at_the_constant_loss(default_configs):
    thresholds = [
        threshold
        for config in default_configs
        if config.stopping.patience is None
        for _, threshold in config.stopping.pruning_thresholds
    ]
    assert thresholds
    balanced_class_entropy = np.log(2)
    np.testing.assert_allclose(thresholds, balanced_class_entropy, rtol=0, atol=0.01)


def test_plain_networks_always_stop_early():
    configs = sample_configs(make_search_space(network={"plain": True}))
    assert all(config.stopping.patience for config in configs)


@pytest.mark.parametrize(
    ("settings", "expected_heads"),
    [
        ({}, {"steps", "linear"}),
        ({"space": {"head": "linear"}}, {"linear"}),
        ({"network": {"plain": True}}, {"linear"}),
    ],
)
def test_regression_head_is_searched(settings, expected_heads):
    configs = sample_configs(make_search_space("regression", **settings), count=12)
    assert {config.architecture.head for config in configs} == expected_heads


def test_both_bounds_of_integer_range_are_sampled():
    space = make_search_space(space={"layers": [1, 3], "width": [1, 3], "epochs": [1, 2]})
    configs = sample_configs(space)[PORTFOLIO_SIZE:]
    assert {config.architecture.layer_count for config in configs} == {1, 2, 3}
    assert {width for config in configs for width in config.architecture.widths} == {1, 2, 3}
    assert {config.training.epochs for config in configs} == {1, 2}


def test_user_learning_rate_equal_to_default_is_not_multiplied():
    space = make_search_space(space={"learning_rate": [0.001, 0.02], "optimizer": "sgd"})
    assert max(config.training.learning_rate for config in sample_configs(space, count=15)) <= 0.02

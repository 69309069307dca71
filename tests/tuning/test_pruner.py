"""The pruning thresholds of a trial."""

from ann_exp.tuning.pruner import compute_pruning_thresholds
from tests.support import replace_hyperparameters
from tests.tuning.fake_trials import make_fake_trial, make_search_space, sample_configs


def compute_thresholds(loss_curves):
    """Return the thresholds of a 40-epoch trial, after 4-epoch trials with `loss_curves`."""
    space = make_search_space()
    (config,) = sample_configs(space, count=1)
    short_config = replace_hyperparameters(config, epochs=4)
    trials = [make_fake_trial(short_config, losses) for losses in loss_curves]
    return compute_pruning_thresholds(space, replace_hyperparameters(config, epochs=40), trials)


def test_pruning_threshold_follows_best_final_trials():
    early_plateau = [0.5, 0.5, 0.5, 0.5]
    best_final_loss = [0.9, 0.7, 0.4, 0.3]
    thresholds = compute_thresholds([early_plateau] * 6 + [best_final_loss] * 3)
    assert thresholds == ((10, 0.9), (20, 0.7))  # at a quarter and at half of the epochs


def test_no_pruning_before_three_complete_trials():
    assert compute_thresholds([[0.9, 0.7, 0.4, 0.3]] * 2) == ()

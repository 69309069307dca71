"""Search spaces and trial results for testing the tuning package without training a network."""

from functools import cache

import numpy as np

from ann_exp.config.experiment import SearchConfig
from ann_exp.datatypes.trials import TrialResult
from ann_exp.tuning.sampler import TrialSampler
from ann_exp.tuning.search_space import resolve_search_space
from tests.support import make_cross_validation_data, make_customers

OPTIMAL_LEARNING_RATE = 0.005


@cache
def make_folds(task="binary"):
    return make_cross_validation_data(make_customers(task=task))


def make_search_space(task="binary", **settings):
    return resolve_search_space(SearchConfig(**settings), make_folds(task))


def make_fake_trial(config, validation_losses=None):
    """Return a complete trial whose loss depends only on the learning rate of `config`."""
    loss = abs(np.log(config.training.learning_rate / OPTIMAL_LEARNING_RATE)) + 0.1
    history = {"val_loss": np.array(validation_losses or [loss] * config.training.epochs)}
    return TrialResult(
        config=config, status="complete", history=history, seconds=0, scores={"log_loss": loss}
    )


def sample_configs(space, seed=0, count=40, stored_configs=()):
    """Return the configurations of a sequential search that first replays `stored_configs`."""
    sampler = TrialSampler(space, "log_loss", seed)
    configs = []
    for number in range(count):
        is_stored = number < len(stored_configs)
        config = sampler.ask(number, stored_configs[number].sampled_params if is_stored else None)
        sampler.tell(make_fake_trial(config))
        configs.append(config)
    return configs

"""The fingerprint that decides whether a stored hyperparameter search is resumed."""

import pytest

from ann_exp.config.experiment import ExperimentConfig, SplitConfig
from ann_exp.features.pipeline import build_cross_validation_data
from ann_exp.tracking.searches.fingerprint import SEARCH_FORMAT, compute_search_fingerprint
from ann_exp.tuning.search_space import choose_bin_count, resolve_search_space
from tests.support import make_customers, make_dataset

SETTINGS = {"name": "shop", "target": "left"}


@pytest.fixture(scope="module")
def dataset():
    return make_dataset(make_customers())


def compute_fingerprint(dataset, **settings):
    return compute_search_fingerprint(ExperimentConfig(**SETTINGS, **settings), dataset)


def resolve_experiment(dataset):
    """Return the default configuration with the search ranges that training would use."""
    experiment = ExperimentConfig(**SETTINGS)
    bin_count = choose_bin_count(experiment.network, dataset)
    folds = build_cross_validation_data(dataset, experiment.network, bin_count)
    space = resolve_search_space(experiment, folds).ranges.to_config(experiment.space)
    return experiment.model_copy(update={"space": space, "metric": "log_loss"})


def test_new_config_field_does_not_change_fingerprint(dataset):
    class FutureSplitConfig(SplitConfig):
        gap: int = 0

    class FutureExperimentConfig(ExperimentConfig):
        colour: str = "blue"
        split: FutureSplitConfig = FutureSplitConfig()

    actual = compute_search_fingerprint(FutureExperimentConfig(**SETTINGS), dataset)
    assert actual == compute_fingerprint(dataset)


def test_trial_settings_and_rows_change_fingerprint(dataset):
    fingerprints = [
        compute_fingerprint(dataset),
        compute_fingerprint(dataset, seed=1),
        compute_fingerprint(dataset, space={"layers": 1}),
        compute_fingerprint(dataset, network={"plain": True}),
        compute_fingerprint(make_dataset(make_customers(seed=1))),
    ]
    assert len(set(fingerprints)) == len(fingerprints)


def test_trial_and_worker_counts_do_not_change_fingerprint(dataset):
    assert compute_fingerprint(dataset, trials=9, workers=1) == compute_fingerprint(dataset)


def test_fingerprint_of_unresolved_space_is_pinned_to_search_format(dataset):
    assert (SEARCH_FORMAT.version, compute_fingerprint(dataset)[:16]) == (2, "51c4c2329d6c32a3")


def test_fingerprint_of_resolved_space_is_pinned_to_search_format(dataset):
    """A change to the default ranges makes stored searches unresumable, so it fails here."""
    fingerprint = compute_search_fingerprint(resolve_experiment(dataset), dataset)
    assert (SEARCH_FORMAT.version, fingerprint[:16]) == (2, "3b6a49ce5b8f1c01")

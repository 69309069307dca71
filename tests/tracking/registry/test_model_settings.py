"""The log of a registered model's settings, in a real store."""

import pytest

from ann_exp.config.experiment import ExperimentConfig
from ann_exp.errors import NewerFormatError
from ann_exp.runtime.schema import Target
from ann_exp.tracking.registry.model_settings import (
    MODEL_SETTINGS,
    RUN_SETTINGS,
    SettingsUpdate,
    load_model_settings,
    read_stored_settings,
    save_model_settings,
)
from ann_exp.tracking.store import open_store

TARGET = Target("left", "binary", ("no", "yes"), ())


@pytest.fixture(scope="module")
def store(module_directory):
    with open_store("create") as opened_store:
        yield opened_store


@pytest.fixture
def name(store, request):
    """Register a model that only the requesting test uses, and return its name."""
    return store.client.create_registered_model(request.node.name).name


def read_snapshot(store, name):
    return read_stored_settings(store, name, ignore_damage=False)


def save_settings(store, name, stored=None, **settings):
    update = SettingsUpdate(stored or read_snapshot(store, name), settings)
    save_model_settings(store, name, TARGET, update)


def get_tags(store, name):
    return store.client.get_registered_model(name).tags


def test_every_experiment_field_is_classified_as_model_or_run_setting():
    assert sorted([*MODEL_SETTINGS, *RUN_SETTINGS]) == sorted(ExperimentConfig.model_fields)


def test_hundreds_of_drops_fit_the_tag_limit(store, name):
    drops = [f"überflüssige Spalte {number}" for number in range(600)]
    save_settings(store, name, drop=drops, missing={"age": ["-1"]}, refit=False)
    expected = {"target": "left", "drop": drops, "missing": {"age": ["-1"]}, "refit": False}
    assert load_model_settings(store, name) == expected
    tags = get_tags(store, name)
    assert all(tag.startswith("mlflow.") and len(value) <= 5_000 for tag, value in tags.items())


def test_concurrent_commands_keep_each_others_changes(store, name):
    save_settings(store, name, drop=["old"])
    snapshot = read_snapshot(store, name)
    save_settings(store, name, snapshot, drop=["a"], hold=True)
    save_settings(store, name, snapshot, drop=["old", "b"])
    assert load_model_settings(store, name) == {"target": "left", "drop": ["a", "b"], "hold": True}


def test_unchanged_settings_add_no_tag(store, name):
    save_settings(store, name, drop=["a"], hold=True)
    initial_tags = get_tags(store, name)
    save_settings(store, name, drop=["a"], hold=True)
    assert get_tags(store, name) == initial_tags


def test_revocation_deletes_no_tag(store, name):
    save_settings(store, name, drop=["a"], hold=True)
    initial_tags = get_tags(store, name)
    save_settings(store, name)
    assert initial_tags.items() < get_tags(store, name).items()
    assert load_model_settings(store, name) == {"target": "left"}


def test_entry_without_header_is_ignored(store, name):
    save_settings(store, name, drop=["a"])
    store.client.set_registered_model_tag(name, "mlflow.ann_exp.settings.00002-ab.0", '{"tar')
    assert load_model_settings(store, name)["drop"] == ["a"]


def test_newer_format_is_rejected(store, name):
    store.client.set_registered_model_tag(name, "mlflow.ann_exp.settings.00001-a", '{"format": 99}')
    with pytest.raises(NewerFormatError, match="format 99"):
        load_model_settings(store, name)

"""Each setting that can change a model changes a param of the search's run."""

import pytest

from ann_exp.config.experiment import ExperimentConfig, NetworkConfig, SpaceConfig, SplitConfig
from ann_exp.config.loading import load_experiment
from ann_exp.workflows.train.search_params import (
    MAX_PARAM_LENGTH,
    UNLOGGED_FIELDS,
    format_param,
    make_config_params,
)

SECTIONS = {"split": SplitConfig, "network": NetworkConfig, "space": SpaceConfig}
BASE_SETTINGS = {"target": "y", "cost_fp": 1, "cost_fn": 1}
# For each logged field, a value other than its default, and the text of its param.
EXAMPLES = {
    "data": ("exports/may.csv", "may.csv"),
    "test_data": ("exports/june.csv", "june.csv"),
    "query": ("SELECT 1", "SELECT 1"),
    "encoding": ("cp1252", "cp1252"),
    "decimal": ("comma", "comma"),
    "date_order": ("day-first", "day-first"),
    "target": ("z", "z"),
    "task": ("binary", "binary"),
    "positive": ("no", "no"),
    "id": (["row"], "row"),
    "features": (["a", "b, c"], "a, 'b, c'"),
    "drop": (["a"], "a"),
    "keep": (["a"], "a"),
    "columns": ({"zip": "category", "a": "text"}, "a text; zip category"),
    "missing": ({"age": ["-1", "0"]}, "age -1, 0"),
    "weight": ("w", "w"),
    "cost_fp": (2, "2.0"),
    "cost_fn": (3, "3.0"),
    "metric": ("f1", "f1"),
    "effort": ("low", "low"),
    "trials": (7, "7"),
    "timeout": (60, "60.0"),
    "seed": (1, "1"),
    "round_size": (2, "2"),
    "ensemble": (False, "false"),
    "refit": (False, "false"),
    "split.holdout": (0.3, "0.3"),
    "split.folds": (3, "3"),
    "split.validation": (0.1, "0.1"),
    "split.group": ("shop", "shop"),
    "split.time": ("day", "day"),
    "split.random_state": (0, "0"),
    "network.plain": (True, "true"),
    "network.scaling": ("none", "none"),
    "network.drop_first": (True, "true"),
    "network.initializer": ("uniform", "uniform"),
    "network.schedule": ("constant", "constant"),
    "network.early_stopping": (False, "false"),
    "network.patience": (3, "3"),
    "network.min_delta": (0.1, "0.1"),
    "space.layers": ([1, 3], "1 to 3"),
    "space.width": (16, "16"),
    "space.dropout": ([0, 0.5], "0 to 0.5"),
    "space.hidden": ([{"width": 8}], "width 8; dropout 0.0"),
    "space.optimizer": (["sgd", "adam"], "sgd, adam"),
    "space.learning_rate": (0.01, "0.01"),
    "space.weight_decay": (0, "0"),
    "space.batch_size": ([32, 64], "32, 64"),
    "space.epochs": (5, "5"),
    "space.head": ("log", "log"),
}


def make_params(**settings):
    return make_config_params(load_experiment(None, BASE_SETTINGS | settings))


def test_each_field_is_logged_or_declared_irrelevant():
    keys = ExperimentConfig.model_fields.keys() - SECTIONS.keys()
    for name, section in SECTIONS.items():
        keys |= {f"{name}.{key}" for key in section.model_fields}
    assert keys - UNLOGGED_FIELDS == EXAMPLES.keys()


@pytest.mark.parametrize("key", EXAMPLES)
def test_setting_changes_only_its_param(key):
    value, expected = EXAMPLES[key]
    section, _, name = key.rpartition(".")
    params = make_params(**{section: {name: value}} if section else {name: value})
    assert params.items() - make_params().items() == {(key, expected)}


def test_database_password_is_not_logged():
    params = make_params(data="postgresql://ann:secret@127.0.0.1/shop")
    assert "secret" not in params["data"]
    assert params["data"].endswith("/shop")


def test_long_values_fit_and_still_differ():
    columns = [f"column_{number}" for number in range(2_000)]
    first = format_param(columns)
    second = format_param(columns[:-1])
    assert len(first) == len(second) == MAX_PARAM_LENGTH
    assert first != second

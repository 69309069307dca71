"""Loading an experiment from its file and from a command's options."""

import pytest

from ann_exp.config.experiment_files import EXPERIMENTS_DIRECTORY, list_built_in_experiments
from ann_exp.config.loading import load_experiment, parse_command_settings, parse_evaluation_options
from ann_exp.errors import InputError

BUILT_IN_EXPERIMENT_COUNT = 7  # three datasets and four tutorials


def load_from_yaml(directory, text, **options):
    (directory / "mine.yaml").write_text(text, encoding="utf-8")
    return load_experiment(directory / "mine.yaml", options)


def test_built_in_experiments_are_valid_and_have_unique_names():
    names = {load_experiment(name, {}).name for name in list_built_in_experiments()}
    assert len(names) == BUILT_IN_EXPERIMENT_COUNT


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: a.csv\ntaget: y", r"unknown key 'taget' \(did you mean 'target'\?\)"),
        ("data: a.csv\ntarget: y\nspace: {droput: 0.1}", "space: .*did you mean 'dropout'"),
        ("data: a.csv\ntarget: y\ntrials: many", "trials: .*integer.*'many'"),
        ("data: a.csv\ntarget: y\nspace: {width: [64, 8]}", "space.width: the lowest"),
        ("data: a.csv\ntarget: y\nspace: {optimizer: lion}", "'adam', 'adamw'"),
        ("data: a.csv\ntarget: y\nspace: {optimizer: []}", "space.optimizer: .*at least 1"),
        ("data: a.csv\ntarget: y\ntarget: z", "line 3.*given twice"),
        ("data: [a.csv\n", "line 2: not valid YAML"),
        ("data: a.csv\ntarget: y\nname: a/b", "cannot name a model"),
        ("data: a.csv", "Add `target: COLUMN`"),
        ("target: y", "names no table"),
        ("", "must hold settings"),
    ],
)
def test_invalid_file_raises_error_that_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_from_yaml(tmp_path, text)


def test_yaml_scalars_are_typed_by_their_field(tmp_path):
    text = "data: a.csv\ntarget: no\ndrop: [007, on]\nspace: {learning_rate: [1e-3, 1e-2]}"
    experiment = load_from_yaml(tmp_path, text)
    assert experiment.target == "no"
    assert experiment.drop == ("007", "on")
    assert experiment.space.learning_rate.low == 0.001


def test_table_path_and_default_name_follow_the_file(tmp_path):
    experiment = load_from_yaml(tmp_path, "data: a.csv\ntarget: y")
    assert experiment.data == tmp_path / "a.csv"
    assert experiment.name == "mine"


def test_options_override_the_file(tmp_path):
    text = "data: a.csv\ntarget: y\ntrials: 9"
    assert load_from_yaml(tmp_path, text, trials=3, seed=None).trials == 3


def test_invalid_option_is_not_attributed_to_the_file(tmp_path):
    with pytest.raises(InputError, match=r"^trials: "):
        load_from_yaml(tmp_path, "data: a.csv\ntarget: y", trials=0)


def test_unknown_dataset_suggests_built_in_name():
    with pytest.raises(InputError, match="did you mean 'diabetes'"):
        load_experiment("diabetis", {})


def test_in_memory_table_replaces_path_and_download_of_the_file():
    assert "download:" in (EXPERIMENTS_DIRECTORY / "churn.yaml").read_text("utf-8")
    experiment = parse_command_settings("churn", {}, ["data"]).build_experiment({})
    assert experiment.data is None
    assert experiment.download is None


def test_options_are_validated_before_the_target_is_known():
    assert parse_command_settings(None, {"workers": "2"}).stated_config.workers == 2
    with pytest.raises(InputError, match=r"^workers: "):
        _ = parse_command_settings(None, {"workers": 0}).stated_config


def test_evaluation_options_accept_short_forms():
    options = parse_evaluation_options({"missing": ["age=-1", "age=0"], "id": "key", "by": None})
    assert options.missing == {"age": ("-1", "0")}
    assert options.id == ("key",)
    assert options.by == ()

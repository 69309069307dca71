"""How the commands pass their options to the API, and how they report invalid input."""

import inspect

import pytest
import typer
import yaml

from ann_exp import api
from ann_exp.cli import app
from ann_exp.cli.scoring_commands import evaluate_version, predict_table
from ann_exp.cli.training_commands import challenge_champion, train_model
from tests.support import ROOT, run_cli_process


@pytest.mark.parametrize(
    ("command", "function_name"),
    [
        (train_model, "train"),
        (challenge_champion, "challenge"),
        (predict_table, "predict"),
        (evaluate_version, "evaluate"),
    ],
)
def test_every_option_reaches_the_api_under_its_name(command, function_name, monkeypatch):
    api_signature = inspect.signature(getattr(api, function_name))
    received = {}

    def record_arguments(*args, **kwargs):
        arguments = api_signature.bind(*args, **kwargs).arguments
        received.update(arguments.pop("settings", {}), **arguments)

    monkeypatch.setattr(api, function_name, record_arguments)
    parameter_names = inspect.signature(command).parameters.keys() - {"as_json"}
    options = {name: f"value of {name}" for name in parameter_names}
    command(**options)
    assert received == options


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "no file"),
        (["diabetes", "--target", "Outcom"], "did you mean 'Outcome'"),
        (["diabetes", "--metric", "rmse"], "binary task"),
    ],
)
def test_invalid_train_input_prints_error_and_writes_nothing(arguments, message, tmp_path):
    process = run_cli_process("train", *arguments, status=2, cwd=tmp_path)
    assert message in process.stderr
    assert not list(tmp_path.iterdir())


def test_each_command_but_ui_is_an_entry_point():
    entry_points = yaml.safe_load((ROOT / "MLproject").read_text())["entry_points"]
    commands = {entry_point["command"].split()[1] for entry_point in entry_points.values()}
    assert commands == typer.main.get_command(app).commands.keys() - {"ui"}

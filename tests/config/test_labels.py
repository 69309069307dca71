"""The run name, description, tags and other options of a variant are parsed and validated."""

import pytest

from ann_exp.config.loading import load_experiment
from ann_exp.errors import InputError


def load(**options):
    return load_experiment(None, {"target": "y", **options})


def test_options_become_fields():
    experiment = load(
        run_name=" wide ", tag=["team=risk", "query=a=b"], feature="age", register=False
    )
    assert experiment.run_name == "wide"
    assert experiment.tags == {"team": "risk", "query": "a=b"}
    assert experiment.features == ("age",)
    assert not experiment.register_model


def test_tag_option_adds_to_tags_of_experiment_file(tmp_path):
    file = tmp_path / "shop.yaml"
    file.write_text("data: a.csv\ntarget: y\nregister: false\ntag: {team: risk, ticket: 007}\n")
    experiment = load_experiment(str(file), {"tag": ["team=fraud", "owner=ann"]})
    assert experiment.tags == {"team": "fraud", "ticket": "007", "owner": "ann"}
    assert not experiment.register_model


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"run_name": "3"}, "read as a version number"),
        ({"run_name": "champion"}, "read as a version number, an alias"),
        ({"run_name": "a" * 32}, "or a run ID"),
        ({"run_name": " "}, "1 to 100 characters"),
        ({"run_name": "two\nlines"}, "one line"),
        ({"description": "x" * 1_001}, "up to 1,000 characters"),
        ({"description": "a\x00b"}, "control characters"),
        ({"tag": "team"}, "--tag takes KEY=VALUE"),
        ({"tag": "a'b=1"}, "cannot be a key"),
        ({"tag": "Verdict=promoted"}, "reserved"),
        ({"tag": "mlflow.parentRunId=1"}, "reserved"),
        ({"tag": "test_log_loss=0"}, "reserved"),
        ({"feature": "a", "features": ["b"]}, "same setting"),
    ],
)
def test_invalid_label_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        load(**options)

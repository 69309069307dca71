"""How a command's options combine with the registered model's settings. Nothing is trained."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ann_exp.config.loading import parse_command_settings
from ann_exp.errors import InputError
from ann_exp.ingestion.tables import ingest_tables
from ann_exp.runtime.schema import Target
from ann_exp.tracking.registry.model_settings import SettingsScope, StoredSettings
from ann_exp.workflows.inheritance.registry_snapshot import RegistrySnapshot
from ann_exp.workflows.inheritance.resolver import ExperimentResolver
from tests.support import make_customers

pytestmark = pytest.mark.usefixtures("directory")

BINARY_TARGET = Target("left", "binary", ("No", "Yes"), ())
ALL_SETTINGS = {
    "target": "left",
    "task": "binary",
    "positive": "No",
    "id": ["customer_id"],
    "drop": ["member"],
    "keep": ["age"],
    "columns": {"age": "category"},
    "missing": {"age": ["-1"]},
    "split": {"time": "joined", "holdout": 0.3},
    "weight": "income",
    "cost_fp": 1.0,
    "cost_fn": 9.0,
    "by": ["country"],
    "encoding": "cp1252",
    "decimal": "comma",
    "date_order": "day-first",
    "metric": "f1",
    "refit": False,
    "win_share": 0.95,
    "hold": True,
}


def resolve_experiment(stored, source=None, dataset=None, inherits=True, **options):
    """Resolve a command with `options`, for a registered binary model with `stored` settings."""
    scope = SettingsScope.from_target(BINARY_TARGET)
    settings = StoredSettings({scope: {"target": "left"} | stored}, BINARY_TARGET, scope)
    snapshot = RegistrySnapshot(stored=settings, inherits=inherits)
    resolver = ExperimentResolver(snapshot, parse_command_settings(dataset, options))
    return resolver.resolve(make_customers(60) if source is None else source)


def write_experiment(text):
    Path("mine.yaml").write_text(f"data: a.csv\ntarget: left\n{text}")
    return "mine.yaml"


def write_csv(encoding="utf-8", **columns):
    frame = pd.DataFrame({name: np.resize(cells, 40) for name, cells in columns.items()})
    frame["left"] = np.resize(["Yes", "No", "No"], 40)
    frame.to_csv("table.csv", sep=";", index=False, encoding=encoding)
    return Path("table.csv")


def test_every_data_and_gate_setting_is_inherited():
    resolved = resolve_experiment(ALL_SETTINGS)
    experiment_settings = resolved.experiment.model_dump(mode="json", exclude_defaults=True)
    assert experiment_settings == ALL_SETTINGS | {"name": "table"}
    assert resolved.settings_update.settings == ALL_SETTINGS


def test_fresh_inherits_nothing():
    resolved = resolve_experiment(ALL_SETTINGS, inherits=False, target="left")
    assert resolved.settings_update.settings == {"target": "left"}


def test_fresh_requires_target():
    with pytest.raises(InputError, match="--target COLUMN"):
        resolve_experiment(ALL_SETTINGS, inherits=False)


def test_settings_of_absent_column_are_stored_but_not_applied():
    stored = {"drop": ["survey", "age"], "columns": {"zip": "category"}, "by": ["region"]}
    resolved = resolve_experiment(stored, drop=["survey", "member"])
    assert resolved.experiment.drop == ("age", "member")
    assert resolved.experiment.columns == {}
    assert resolved.experiment.by == ()
    expected = stored | {"target": "left", "drop": ["age", "survey", "member"]}
    assert resolved.settings_update.settings == expected


def test_misspelled_drop_is_still_reported():
    resolved = resolve_experiment({"drop": ["age"]}, drop="membr")
    with pytest.raises(InputError, match="did you mean 'member'"):
        ingest_tables(resolved.experiment, resolved.table, None)


@pytest.mark.parametrize(
    ("options", "expected_drop", "expected_keep"),
    [
        ({"keep": "AGE"}, ["member"], ("AGE",)),
        ({"kind": "age=number"}, ["member"], ()),
        ({"id": "age"}, ["member"], ()),
        ({"unset": "drop=Age"}, ["member"], ()),
        ({"unset": ["drop"]}, [], ()),
        ({"drop": []}, [], ()),
        ({"missing": "age=-1"}, ["age", "member"], ()),
    ],
)
def test_option_revokes_inherited_drop(options, expected_drop, expected_keep):
    resolved = resolve_experiment({"drop": ["age", "member"]}, **options)
    assert resolved.settings_update.settings.get("drop", []) == expected_drop
    assert list(resolved.experiment.drop) == expected_drop
    assert resolved.experiment.keep == expected_keep
    assert ("revokes the drop" in resolved.notes[-1]) == ("age" not in expected_drop)


@pytest.mark.parametrize(
    ("setting", "stored"),
    [
        ("time", {"split": {"time": "gone"}}),
        ("group", {"split": {"group": "gone"}}),
        ("weight", {"weight": "gone"}),
    ],
)
def test_absent_time_group_or_weight_column_stops_until_unset(setting, stored):
    with pytest.raises(InputError, match=f"no column 'gone'.*--unset {setting}"):
        resolve_experiment(stored)
    assert resolve_experiment(stored, unset=setting).settings_update.settings == {"target": "left"}


@pytest.mark.parametrize(
    ("item", "message"), [("wieght", "did you mean 'weight'"), ("hold=age", "takes no column")]
)
def test_invalid_unset_is_reported(item, message):
    with pytest.raises(InputError, match=message):
        resolve_experiment({}, unset=item)


def test_different_target_inherits_drops_but_no_metric_or_costs():
    stored = {"drop": ["income", "age"], "metric": "f1", "cost_fp": 1, "cost_fn": 2, "hold": True}
    settings = resolve_experiment(stored, target="income").settings_update.settings
    assert settings == {"target": "income", "drop": ["age"], "hold": True}


def test_experiment_file_inherits_only_drops_and_hold():
    stored = {"drop": ["age"], "hold": True, "metric": "f1"}
    experiment = resolve_experiment(stored, dataset=write_experiment("drop: member")).experiment
    assert experiment.drop == ("age", "member")
    assert experiment.hold
    assert experiment.metric is None


@pytest.mark.parametrize("text", ["drop: []", "keep: age", "columns: {age: number}"])
def test_experiment_file_revokes_drop_and_hold(text):
    dataset = write_experiment(f"hold: false\n{text}")
    experiment = resolve_experiment({"drop": ["age"], "hold": True}, dataset=dataset).experiment
    assert experiment.drop == ()
    assert not experiment.hold


def test_option_revokes_drop_that_experiment_file_does_not():
    dataset = write_experiment("keep: age")
    stored = {"drop": ["age"], "keep": ["age"]}
    assert resolve_experiment(stored, dataset=dataset).experiment.drop == ("age",)
    assert resolve_experiment(stored, dataset=dataset, keep="age").experiment.drop == ()


def test_unchanged_entry_of_experiment_file_revokes_no_drop():
    dataset = write_experiment("columns: {age: number}")
    stored = {"drop": ["age"], "columns": {"age": "number"}}
    assert resolve_experiment(stored, dataset=dataset).experiment.drop == ("age",)
    assert resolve_experiment(stored, dataset=dataset, kind="age=number").experiment.drop == ()


def test_respelled_target_keeps_its_positive_label():
    stored = {"positive": "No", "cost_fp": 1, "cost_fn": 9}
    frame = make_customers(60)
    resolved = resolve_experiment(stored, frame.assign(left=(frame.left == "Yes").astype(int)))
    target = ingest_tables(resolved.experiment, resolved.table, None).columns.schema.target
    assert target.labels[1] == "0"
    assert resolved.experiment.costs == (1, 9)


def test_unmappable_positive_label_requires_positive_option():
    stored = {"positive": "No", "cost_fp": 1, "cost_fn": 9}
    frame = make_customers(60)
    renamed = frame.assign(left=frame.left.map({"Yes": "gone", "No": "here"}))
    for settings in (stored, {}):
        with pytest.raises(InputError, match="--positive LABEL"):
            resolve_experiment(settings, renamed)
    assert resolve_experiment(stored, renamed, positive="here").experiment.positive == "here"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_inherited_encoding_does_not_misread_utf8(encoding):
    resolved = resolve_experiment(
        {"encoding": "cp1252"}, write_csv(encoding, city=["Köln", "Nîmes"])
    )
    assert resolved.table.columns["city"][:2].to_pylist() == ["Köln", "Nîmes"]


@pytest.mark.parametrize(
    ("option", "value", "ambiguous", "contradicting"),
    [
        ("decimal", "comma", ["1,250", "2,500"], ["3.25", "1.250"]),
        ("date_order", "day-first", ["01/02/2024", "01/03/2024"], ["03/25/2024", "03/04/2024"]),
    ],
)
def test_inherited_read_option_applies_unless_file_contradicts_it(
    option, value, ambiguous, contradicting
):
    stored = {option: value}
    assert getattr(resolve_experiment(stored, write_csv(a=ambiguous)).table, option) == value

    resolved = resolve_experiment(stored, write_csv(b=contradicting))
    assert getattr(resolved.table, option) is None
    assert option not in resolved.settings_update.settings
    assert "'b' contradicts" in resolved.notes[-1]

    conflicting_file = write_csv(a=ambiguous, b=contradicting)
    with pytest.raises(InputError, match=r"'b' contradicts.*'a' could be read either way"):
        resolve_experiment(stored, conflicting_file)
    assert getattr(resolve_experiment(stored, conflicting_file, **stored).table, option) == value
    assert (
        getattr(
            resolve_experiment(stored | {"columns": {"b": "category"}}, conflicting_file).table,
            option,
        )
        == value
    )

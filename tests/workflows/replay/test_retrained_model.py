"""Register and reproduce the searches of a model that was retrained on a larger table."""

import json
from pathlib import Path
from types import SimpleNamespace

import mlflow
import pandas as pd
import pytest

import ann_exp
from ann_exp.errors import InputError
from ann_exp.tracking.registry.versions import load_row_index, resolve_version
from ann_exp.tracking.store import open_store
from ann_exp.workflows.replay import reproduction
from tests.support import (
    QUICK_OPTIONS,
    count_rows,
    get_holdout_positions,
    list_runs,
    make_customers,
    make_dataset,
    run_cli,
    save_external_classifier,
)

JANUARY = make_customers()
FEBRUARY = pd.concat([JANUARY, make_customers(300, seed=1)], ignore_index=True)


@pytest.fixture(scope="module")
def project(module_directory):
    """Version 1 is deleted, 2 was retrained, 3 was registered late, and 4 is external."""
    JANUARY.to_csv("january.csv", index=False)
    FEBRUARY.to_csv("february.csv", index=False)
    options = QUICK_OPTIONS | {"target": "left", "name": "churn"}
    client = mlflow.MlflowClient(f"sqlite:///{module_directory}/mlflow.db")
    ann_exp.train("january.csv", **options)
    variant = ann_exp.train("february.csv", **options, run_name="all", register=False)
    retrained = ann_exp.train("february.csv", **options, drop="member", hold=True)
    with pytest.raises(InputError) as refusal:
        ann_exp.register("churn", "all", quiet=True)
    run_count = len(list_runs(client, "churn"))
    registered = ann_exp.register("churn", "all", unset="drop=member", quiet=True)
    added_run_count = len(list_runs(client, "churn")) - run_count
    external_model = save_external_classifier("external", JANUARY)
    ann_exp.challenge("churn", external_model, make_customers(seed=2), quiet=True)
    client.delete_model_version("churn", "1")
    ann_exp.prune("churn", yes=True)
    return SimpleNamespace(
        client=client,
        variant=variant,
        retrained=retrained,
        refusal=str(refusal.value),
        registered=registered,
        added_run_count=added_run_count,
    )


def test_search_logs_its_file_as_a_dataset(project):
    run = project.client.get_run(project.retrained.run_id)
    (dataset,) = [dataset_input.dataset for dataset_input in run.inputs.dataset_inputs]
    assert json.loads(dataset.source) == {"uri": str(Path("february.csv").resolve())}
    assert run.data.tags["data_hash"].startswith(dataset.digest)
    assert run.data.tags["mlflow.source.name"] == str(Path(__file__).resolve())


def test_scoring_job_links_to_its_version(project):
    run = project.client.get_run(ann_exp.predict("churn/2", JANUARY, quiet=True).run_id)
    (model_input,) = run.inputs.model_inputs
    source = project.client.get_model_version("churn", "2").source
    assert source == f"models:/{model_input.model_id}"
    assert "(#/models/churn/versions/2)" in run.data.tags["mlflow.note.content"]


def test_retrained_version_is_reproduced_from_a_shuffled_copy(project):
    with open_store() as store:
        split_labels = load_row_index(store, resolve_version(store, "churn/2")).split_labels
    fresh_dataset = make_dataset(FEBRUARY, drop="member")
    assert count_rows(fresh_dataset) == len(split_labels)
    assert set(get_holdout_positions(fresh_dataset)) != set(split_labels.nonzero()[0])

    copy = FEBRUARY.sample(frac=1, random_state=0)[FEBRUARY.columns[::-1]]
    copy.to_parquet("copy.parquet", index=False)
    run_count = len(list_runs(project.client, "churn"))
    result = json.loads(run_cli("reproduce", "churn/2", "--data", "copy.parquet", "--json").stdout)
    assert (result["matches"], result["max_difference"], result["rows"]) == (True, 0, 700)
    assert len(list_runs(project.client, "churn")) == run_count
    assert len(project.client.search_model_versions()) == 3


def test_copy_in_another_locale_is_read_with_stated_options(project):
    copy = FEBRUARY.assign(joined=pd.to_datetime(FEBRUARY.joined).dt.strftime("%d/%m/%Y"))
    copy.to_csv("locale.csv", index=False, sep=";", decimal=",", encoding="cp1252")
    options = ["--encoding", "cp1252", "--date-order", "day-first", "--decimal", "comma"]
    message = run_cli("reproduce", "churn/2", "--data", "locale.csv", *options).stderr
    assert "identical on all 700 rows" in message


def test_trailing_separator_adds_no_column(project):
    lines = FEBRUARY.to_csv(index=False).splitlines()
    Path("trailing.csv").write_text("".join(f"{line},\n" for line in lines), encoding="utf-8")
    assert ann_exp.reproduce("churn/2", "trailing.csv", quiet=True).matches


def test_other_data_exits_with_2_and_says_what_differs(project):
    FEBRUARY.assign(income=FEBRUARY.income + 1, height=1).to_csv("edited.csv", index=False)
    message = run_cli("reproduce", "churn/2", "--data", "edited.csv", status=2).stderr
    assert "Columns added: 'height'." in message
    assert "Columns with changed values: 'income'." in message
    message = run_cli("reproduce", "churn/2", "--data", "january.csv", status=2).stderr
    assert "It has 400 rows, and the record has 700." in message


def test_other_predictions_exit_with_3_and_name_the_changed_library(project, monkeypatch):
    versions = reproduction.get_library_versions()
    other_model = ann_exp.load("churn/3")
    monkeypatch.setattr(reproduction, "get_library_versions", lambda: versions | {"keras": "99"})
    monkeypatch.setattr(reproduction, "load_model", lambda store, version: other_model)
    message = run_cli("reproduce", "churn/2", status=3).stderr
    assert "is not reproduced" in message
    assert f"keras {versions['keras']} (now 99)" in message


def test_external_version_has_no_record(project):
    assert "is an external model" in run_cli("reproduce", "churn/4", status=2).stderr


def test_register_does_not_bypass_a_later_drop(project):
    assert "'member', which 'churn' has dropped since" in project.refusal
    assert "--unset drop=member" in project.refusal


def test_register_adds_the_logged_model_of_the_same_search(project):
    version = project.client.get_model_version("churn", "3")
    search_tags = project.client.get_run(project.variant.run_id).data.tags
    assert project.registered.run_id == version.tags["search_run_id"] == project.variant.run_id
    assert version.source.removeprefix("models:/") in search_tags.values()
    assert project.registered.test == project.variant.test
    assert project.added_run_count == 0


def test_report_tells_registration_from_training(project):
    assert "A call of ann_exp.train in the script" in project.registered.html
    assert "A call of ann_exp.register in the script" in project.registered.html
    assert "Its registration revokes the drop" in project.registered.html
    assert "ann_exp.register" not in project.retrained.html


def test_register_applies_the_hold_and_revokes_the_drop(project):
    (model,) = ann_exp.models("churn")
    assert model.settings["hold"]
    assert "drop" not in model.settings
    assert not project.registered.promoted


def test_register_is_idempotent_after_prune(project):
    repeated = ann_exp.register("churn", "all", quiet=True)
    assert (repeated.version, repeated.standing) == (3, "unchanged")
    assert len(project.client.search_model_versions()) == 3

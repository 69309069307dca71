"""Named, tagged and unregistered searches, in one store that a sequence of commands fills."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from mlflow import MlflowClient

import ann_exp
from ann_exp.config.labels import is_reserved_tag
from ann_exp.config.loading import parse_command_settings
from ann_exp.errors import InputError
from ann_exp.tracking.searches.search_references import resolve_search_reference
from ann_exp.tracking.store import open_store
from ann_exp.workflows.train.preparation import TrainRequest, prepare_training_job
from tests import support
from tests.support import QUICK_OPTIONS, make_customers

QUOTED_NAME = """it's "100%" `new`"""
TWO_FEATURES = {"feature": ["age", "income"], "drop": "member"}


def train(**options):
    return ann_exp.train("shop.csv", **QUICK_OPTIONS, **options)


def open_client():
    return MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")


def prepare_job(source="shop.csv", **options):
    settings = parse_command_settings(source, {"name": "shop", **options})
    return prepare_training_job(TrainRequest(settings=settings, in_memory_tables={}, fresh=False))


def resolve(ref):
    with open_store() as store:
        return resolve_search_reference(store, "shop", ref)


@pytest.fixture(scope="module")
def searches(module_directory, tmp_path_factory):
    """Three searches are trained, and the other commands reuse their trials."""
    make_customers().to_csv("shop.csv", index=False)
    first = train(target="left", drop="country", register=False, hold=True)
    unregistered_directory = tmp_path_factory.mktemp("unregistered") / "project"
    shutil.copytree(module_directory, unregistered_directory)
    labels = {"run_name": "two", "tag": "team=risk", "description": "Only *two* <b>columns</b>"}
    registered = train(target="left", **TWO_FEATURES, **labels)
    renamed = train(run_name=QUOTED_NAME, tag="team=fraud")
    relabelled = train(run_name="two", tag="ticket=7", description="Age and income", register=False)
    wide = train(run_name="wide", unset=["feature", "drop"], metric="f1", register=False)
    return SimpleNamespace(
        first=first,
        unregistered_directory=unregistered_directory,
        registered=registered,
        renamed=renamed,
        relabelled=relabelled,
        wide=wide,
    )


def test_unregistered_search_needs_and_creates_no_registered_model(searches, monkeypatch):
    result = searches.first
    assert (result.version, result.champion, result.standing) == (None, None, "unregistered")
    monkeypatch.chdir(searches.unregistered_directory)
    assert ann_exp.models() == []
    assert [search.run_id for search in ann_exp.runs("shop")] == [result.run_id]


def test_scoring_with_only_unregistered_searches_suggests_register(searches, monkeypatch):
    monkeypatch.chdir(searches.unregistered_directory)
    with pytest.raises(InputError, match=r"has searches, but no registered version.*register"):
        ann_exp.predict("shop", "shop.csv")


def test_unregistered_search_logs_model_and_report(searches):
    client = open_client()
    reference = resolve("wide")
    assert client.get_logged_model(reference.winner_model_id).status == "READY"
    assert "report.html" in [file.path for file in client.list_artifacts(reference.run_id)]
    assert "version None" not in searches.wide.html


def test_unregistered_search_changes_no_version_alias_or_setting(searches):
    (model,) = ann_exp.models("shop")
    assert searches.wide.champion == 1
    assert [version.version for version in model.versions] == [1]
    assert model.aliases == {"champion": 1}
    assert model.settings == {
        "target": "left",
        "positive": "Yes",
        "features": ["age", "income"],
        "drop": ["member"],
    }
    assert not any("revokes" in note for note in searches.wide.notes)


def test_another_run_name_adds_a_run_but_no_trials_or_version(searches):
    assert searches.renamed.run_id != searches.registered.run_id
    assert (searches.renamed.version, searches.renamed.standing) == (1, "unchanged")
    assert len(support.list_trial_runs(open_client(), "shop")) == 3 * QUICK_OPTIONS["trials"]


def test_same_run_name_updates_labels_of_its_run(searches):
    assert searches.relabelled.run_id == searches.registered.run_id
    tags = resolve("two").run.data.tags
    assert (tags["team"], tags["ticket"]) == ("risk", "7")
    assert tags["mlflow.note.content"].startswith("Age and income\n\nWhen it was registered")


@pytest.mark.usefixtures("searches")
def test_version_keeps_labels_of_search_that_registered_it():
    version = open_client().get_model_version("shop", "1")
    assert (version.tags["run_name"], version.tags["team"]) == ("two", "risk")
    assert "Only &#42;two&#42; &lt;b&gt;columns&lt;/b&gt;" in version.description


@pytest.mark.usefixtures("searches")
def test_all_internal_tags_are_reserved():
    reference = resolve("two")
    keys = {*reference.run.data.tags, *reference.version.tags}
    assert {key for key in keys if not is_reserved_tag(key)} == {"team", "ticket"}


def test_params_tell_variants_apart(searches):
    client = open_client()
    experiment_id = client.get_experiment_by_name("shop").experiment_id
    query = "params.features = 'age, country, income, joined, member' AND params.metric = 'f1'"
    (run,) = client.search_runs([experiment_id], query)
    assert run.info.run_id == searches.wide.run_id
    assert resolve(searches.first.run_id).run.data.params["drop"] == "country"


def test_runs_lists_each_search(searches):
    listed = support.run_cli_json("runs", "shop")
    assert [(row["run_name"], row["version"], row["tags"]) for row in listed] == [
        (None, None, {}),
        ("two", 1, {"team": "risk", "ticket": "7"}),
        (QUOTED_NAME, 1, {"team": "fraud"}),
        ("wide", None, {}),
    ]
    assert listed[-1]["test"]["f1"]["value"] == pytest.approx(searches.wide.test["f1"])
    assert {row["data"] for row in listed} == {"shop.csv"}


@pytest.mark.usefixtures("searches")
def test_runs_suggests_name_of_model():
    with pytest.raises(InputError, match=r"no model 'shops'.*'shop'"):
        ann_exp.runs("shops")


def test_each_form_of_reference_resolves(searches):
    run_id = searches.registered.run_id
    winner_run_id = resolve("two").winner_run_id
    for ref in (1, "v1", "champion", "@champion", "latest", run_id, run_id[:8], winner_run_id):
        reference = resolve(ref)
        assert (reference.run_id, reference.display_name) == (run_id, "two")
        assert reference.version.version == 1
    assert resolve(QUOTED_NAME).run_id == searches.renamed.run_id
    assert resolve("wide").version is None


@pytest.mark.usefixtures("searches")
@pytest.mark.parametrize("ref", ["2", "challenger", "w_de", "%", "", "f" * 32])
def test_unknown_reference_lists_run_names(ref):
    with pytest.raises(InputError, match=r"has no version, alias, run name or run ID.*'wide'"):
        resolve(ref)


def test_ambiguous_run_name_lists_run_ids(searches):
    client = open_client()
    run_id = searches.wide.run_id
    client.update_run(run_id, name="two")
    try:
        with pytest.raises(InputError, match=f"names 2 searches.*{run_id}"):
            resolve("two")
    finally:
        client.update_run(run_id, name="wide")


def test_reused_run_name_is_reported_with_run_id(searches, directory, capsys):
    shutil.copytree(searches.unregistered_directory, directory, dirs_exist_ok=True)
    options = QUICK_OPTIONS | {"target": "left", "register": False, "quiet": False}
    ann_exp.train("shop.csv", **options, drop="country", run_name="same")
    assert "ann-exp register shop same" in capsys.readouterr().err
    result = ann_exp.train("shop.csv", **options, drop="age", run_name="same")
    summary = capsys.readouterr().err
    assert "Another search is named 'same' too" in summary
    assert f"ann-exp register shop {result.run_id}" in summary


@pytest.mark.usefixtures("searches")
def test_listed_features_replace_inherited_ones():
    assert list(prepare_job().dataset.schema.names) == ["age", "income"]
    assert list(prepare_job(feature="joined").dataset.schema.names) == ["joined"]


def test_registering_copy_of_a_version_changes_no_setting(searches, module_directory, directory):
    shutil.copytree(module_directory, directory, dirs_exist_ok=True)
    train(run_name="copy", by="country", register=False)
    (before,) = ann_exp.models("shop")
    assert ann_exp.register("shop", "copy", quiet=True).standing == "unchanged"
    (after,) = ann_exp.models("shop")
    assert after.settings == before.settings


def test_features_of_refused_version_are_inherited_only_after_promotion(
    searches, module_directory, directory
):
    shutil.copytree(module_directory, directory, dirs_exist_ok=True)
    refused = train(feature="joined")
    assert not refused.passed
    assert list(prepare_job().dataset.schema.names) == ["age", "income"]
    ann_exp.promote("shop", refused.version)
    assert list(prepare_job().dataset.schema.names) == ["joined"]
    ann_exp.rollback("shop")
    assert list(prepare_job().dataset.schema.names) == ["age", "income"]


@pytest.mark.usefixtures("searches")
def test_inherited_drop_overrides_feature_until_revoked():
    dataset = prepare_job(feature=["age", "member"]).dataset
    assert list(dataset.schema.names) == ["age"]
    assert any("--unset drop=COL" in note for note in dataset.summary.notes)
    dataset = prepare_job(feature=["age", "member"], unset="drop=member").dataset
    assert list(dataset.schema.names) == ["age", "member"]


@pytest.mark.usefixtures("searches")
def test_absent_inherited_feature_is_reported(tmp_path):
    path = tmp_path / "later.csv"
    make_customers().drop(columns="income").to_csv(path, index=False)
    with pytest.raises(InputError, match=r"no column 'income'.*--unset feature"):
        prepare_job(str(path))


@pytest.mark.usefixtures("searches")
def test_labels_change_no_fingerprint():
    labelled = prepare_job(run_name="x", description="y", tag="z=1", register=False)
    assert labelled.fingerprint == prepare_job().fingerprint


def test_prune_keeps_variants_unless_asked(searches):
    variant_ids = {searches.first.run_id, searches.wide.run_id}
    assert ann_exp.prune("shop", refused=True).items == []
    listed_ids = {item.id for item in ann_exp.prune("shop", variants=True).items}
    assert variant_ids <= listed_ids
    assert searches.registered.run_id not in listed_ids


def test_prune_needs_no_registered_model(searches, directory):
    shutil.copytree(searches.unregistered_directory, directory, dirs_exist_ok=True)
    assert ann_exp.prune("shop", yes=True).items == []
    deleted = support.run_cli_json("prune", "shop", "--variants", "--yes")
    assert searches.first.run_id in {item["id"] for item in deleted["items"]}
    assert open_client().search_logged_models(["1"]) == []

"""The tags `health` and `awaiting_approval`, starting from a store that 0.3.0 wrote.

In it, `sales` has a champion whose last job failed, `external` has two versions, and `reviews` has
a champion and a held version.
"""

import shutil

import mlflow
import pandas as pd
import pytest

import ann_exp
from ann_exp.errors import CorruptArtifactError
from tests.support import ROOT, make_customers, run_cli, run_cli_json

pytestmark = pytest.mark.usefixtures("client")

ROWS = make_customers(seed=7)
DRIFTED_ROWS = ROWS.assign(age=ROWS.age * 12)
INVERTED_ROWS = ROWS.assign(left=ROWS.left.map({"Yes": "No", "No": "Yes"}))


@pytest.fixture
def client(directory):
    shutil.unpack_archive(ROOT / "tests/released/0.3.0.tar.xz", directory)
    return mlflow.MlflowClient("sqlite:///" + str(directory / "mlflow.db"))


def get_health_tag(client, name="external"):
    return client.get_registered_model(name).tags["health"]


def test_models_reports_and_stores_status_of_older_store(client):
    statuses = {
        model["name"]: (model["health"], model["awaiting_approval"])
        for model in run_cli_json("models")
    }
    assert statuses == {
        "external": ("healthy", []),
        "reviews": ("healthy", [2]),
        "sales": ("failing", []),
    }
    assert "failing" in run_cli("models").stdout
    assert run_cli("models", "sales").stdout.startswith("Health: failing.")
    assert get_health_tag(client, "sales") == "failing"
    assert client.get_registered_model("reviews").tags["awaiting_approval"] == "2"


def test_held_version_that_met_another_champion_says_so(client):
    assert "not compared it with the present champion" not in run_cli("models", "reviews").stdout
    client.set_model_version_tag("reviews", "2", "judged_against", "7")
    assert "present champion, version 1" in run_cli("models", "reviews").stdout


def test_drift_is_cleared_by_clean_prediction(client):
    ann_exp.predict("external", DRIFTED_ROWS, quiet=True)
    assert get_health_tag(client) == "drifted"
    ann_exp.predict("external", ROWS, quiet=True)
    assert get_health_tag(client) == "healthy"


def test_degradation_is_cleared_only_by_conclusive_evaluation(client):
    ann_exp.evaluate("external", INVERTED_ROWS, quiet=True)
    ann_exp.predict("external", ROWS, quiet=True)
    assert ann_exp.evaluate("external", ROWS[:19], quiet=True).verdict == "not judged"
    assert get_health_tag(client) == "degraded"
    ann_exp.evaluate("external", ROWS, quiet=True)
    assert get_health_tag(client) == "healthy"


def test_failed_prediction_is_cleared_only_by_successful_prediction(client):
    with pytest.raises(ann_exp.InputError):
        ann_exp.predict("external", ROWS.drop(columns="age"), quiet=True)
    assert get_health_tag(client) == "failing"
    ann_exp.evaluate("external", ROWS, quiet=True)
    assert get_health_tag(client) == "failing"
    ann_exp.predict("external", ROWS, quiet=True)
    assert get_health_tag(client) == "healthy"


def test_champion_that_does_not_load_is_failing(client, directory):
    for path in directory.rglob("model.npz"):
        path.unlink()
    with pytest.raises(CorruptArtifactError):
        ann_exp.predict("reviews", pd.read_csv("reviews_new.csv"), quiet=True)
    assert get_health_tag(client, "reviews") == "failing"


def test_health_follows_record_of_present_champion(client):
    ann_exp.rollback("external")
    assert get_health_tag(client) == "unmonitored"
    ann_exp.evaluate("external/2", INVERTED_ROWS, quiet=True)
    assert get_health_tag(client) == "unmonitored"
    ann_exp.promote("external", 2)
    assert get_health_tag(client) == "degraded"


def test_alias_moved_by_hand_is_noticed(client):
    ann_exp.models()
    client.set_registered_model_alias("external", "champion", "1")
    client.set_registered_model_alias("reviews", "champion", "2")
    external, reviews, _ = ann_exp.models()
    assert external.health == get_health_tag(client) == "unmonitored"
    assert reviews.awaiting_approval == []
    assert "awaiting_approval" not in client.get_registered_model("reviews").tags


def test_rolled_back_version_does_not_await_approval_again(client):
    ann_exp.models()
    ann_exp.promote("reviews", 2)
    ann_exp.rollback("reviews")
    assert "awaiting_approval" not in client.get_registered_model("reviews").tags


def test_model_of_another_tool_gets_no_tag(client, directory):
    client.create_registered_model("foreign")
    client.create_model_version("foreign", directory.as_uri())
    assert ann_exp.models("foreign")[0].health == "unmonitored"
    assert client.get_registered_model("foreign").tags == {}

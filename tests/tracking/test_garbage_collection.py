"""`prune` keeps the files that any registered version resolves to, and frees the others."""

import shutil
from pathlib import Path

import mlflow
import pytest

import ann_exp
from tests.support import QUICK_OPTIONS, make_customers, save_external_rule

ROWS = make_customers(task="regression")


@pytest.fixture(scope="module")
def template(module_directory):
    """A champion, a refused external version, a refused trained one, and the challenger."""
    signal = "1000 + 100 * (rows.age - 48) / 12 + (rows.income - 3000) / 7"
    for index, expression in enumerate([signal, "rows.age * 1.0", None, "rows.age * 2.0"]):
        rows = make_customers(seed=index, task="regression")
        if expression:
            model = save_external_rule(f"rule{index}", expression)
            result = ann_exp.challenge("shop", model, rows, target="left", quiet=True)
        else:
            result = ann_exp.train(rows, target="left", name="shop", drop="income", **QUICK_OPTIONS)
        assert result.promoted == (index == 0)
    return module_directory


@pytest.fixture
def client(template, directory):
    shutil.copytree(template, directory, dirs_exist_ok=True)
    ann_exp.models()  # Opening the store relocates its artifact paths to this copy.
    return mlflow.MlflowClient()


def register_version(client, version):
    mlflow.register_model(f"models:/shop/{version}", "prod")


def register_chain(client, version):
    mlflow.register_model(f"models:/shop/{version}", "staging")
    mlflow.register_model("models:/staging/1", "prod")
    client.delete_registered_model("staging")


def register_alias(client, version):
    client.set_registered_model_alias("shop", "candidate", version)
    client.copy_model_version("models:/shop@candidate", "prod")
    client.delete_registered_model_alias("shop", "candidate")


def copy_version(client, version):
    client.copy_model_version(f"models:/shop/{version}", "prod")


@pytest.mark.parametrize(
    "register", [register_version, register_chain, register_alias, copy_version]
)
@pytest.mark.parametrize("version", ["2", "3"])
def test_artifacts_of_version_registered_under_another_name_are_kept(client, register, version):
    register(client, version)
    files = set(get_artifact_directory(client, "prod", "1").rglob("*"))
    ann_exp.prune("shop", refused=True, yes=True)
    ann_exp.prune("shop", refused=True, yes=True)
    assert files
    assert all(file.exists() for file in files)
    assert Path(mlflow.artifacts.download_artifacts("models:/prod/1"), "MLmodel").exists()


def test_artifacts_of_refused_external_version_are_deleted(client):
    directory = get_artifact_directory(client, "shop", "2")
    ann_exp.prune("shop", yes=True)
    assert (directory / "MLmodel").exists()
    ann_exp.prune("shop", refused=True, yes=True)
    assert not list(directory.rglob("*"))
    assert ann_exp.prune("shop", refused=True).items == []
    for version in (1, 4):  # the champion and the challenger
        assert len(ann_exp.load(f"shop/{version}").predict(ROWS)) == len(ROWS)


def get_artifact_directory(client, name, version):
    return Path.from_uri(client.get_model_version_download_uri(name, version))

"""A project's path may hold the characters that are special in a URI."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import ann_exp
from tests import support
from tests.support import MLFLOW_PATH, QUICK_OPTIONS, ROOT, make_customers, save_external_classifier

DIRECTORY_NAME = "My%20Project? #1 é"


@pytest.fixture(scope="module")
def trained_project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("parent") / DIRECTORY_NAME
    directory.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        assert ann_exp.train(make_customers(), target="left", name="shop", **QUICK_OPTIONS).promoted
    assert list(directory.parent.iterdir()) == [directory]
    return directory


@pytest.fixture
def project(trained_project, tmp_path_factory, monkeypatch):
    """A copy of `trained_project` under the same special name, as the working directory."""
    directory = tmp_path_factory.mktemp("parent") / DIRECTORY_NAME
    shutil.copytree(trained_project, directory)
    monkeypatch.chdir(directory)
    return directory


def test_commands_write_only_inside_project_directory(project, tmp_path):
    save_external_classifier(tmp_path / "model", make_customers())
    model = (tmp_path / "model").rename(project / "model")
    assert ann_exp.challenge("shop", model, make_customers(seed=1), quiet=True).version == 2
    for version in (1, 2):
        assert ann_exp.predict(f"shop/{version}", make_customers(50), quiet=True).rows == 50
    ann_exp.prune("shop", yes=True)
    assert list(project.parent.iterdir()) == [project]


@pytest.mark.slow
def test_mlflow_run_resolves_store_and_relative_database_uri(project):
    with closing(sqlite3.connect("rows.db")) as connection:
        make_customers().to_sql("t", connection)
    options = ["model=shop", "input=sqlite:///rows.db", "query=SELECT * FROM t", "output=out.csv"]
    support.run_process(
        MLFLOW_PATH, "run", ROOT, "-e", "predict", *(f"-P{option}" for option in options)
    )
    assert (project / "out.csv").exists()
    assert list(project.parent.iterdir()) == [project]

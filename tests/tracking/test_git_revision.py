"""The Git revision of the user's directory, read from real repositories."""

import shutil

import pytest

from ann_exp.tracking.git_revision import read_git_revision
from tests.support import run_process

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="Git is not installed")


def run_git(directory, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return run_process("git", *identity, *arguments, cwd=directory).stdout.strip()


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "train.py").write_text("")
    run_git(tmp_path, "init", "--initial-branch", "trunk")
    run_git(tmp_path, "add", ".")
    run_git(tmp_path, "commit", "--message", "Start")
    return tmp_path


@pytest.mark.parametrize("subdirectory", [".", "new [1]"])
def test_files_of_the_store_leave_the_tree_clean(repository, subdirectory):
    directory = repository / subdirectory
    (directory / "mlruns/ann-exp").mkdir(parents=True)
    for name in ("runs.db", "runs.db-wal", "mlruns/ann-exp/model.npz"):
        (directory / name).write_text("content")
    revision = read_git_revision(directory, directory / "runs.db")
    assert revision.commit == run_git(repository, "rev-parse", "HEAD")
    assert (revision.branch, revision.is_dirty) == ("trunk", False)


@pytest.mark.parametrize("name", ["train.py", "untracked.py"])
def test_changed_or_untracked_file_makes_the_tree_dirty(repository, name):
    (repository / name).write_text("changed")
    (repository / "work").mkdir()
    assert read_git_revision(repository / "work", repository.parent / "mlflow.db").is_dirty


def test_remote_has_no_credentials(repository):
    run_git(repository, "remote", "add", "origin", "https://ann:secret@127.0.0.1/team/models.git")
    assert read_git_revision(repository, None).remote == "https://127.0.0.1/team/models.git"


def test_repository_without_a_commit_has_no_revision(tmp_path, capfd):
    run_git(tmp_path, "init")
    assert read_git_revision(tmp_path, None) is None
    assert capfd.readouterr() == ("", "")


def test_missing_git_gives_no_revision(repository, monkeypatch):
    monkeypatch.setenv("PATH", str(repository))
    assert read_git_revision(repository, None) is None

import os

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "MLFLOW_RUN_ID"):
    os.environ.pop(name, None)
if "ANN_EXP_DATA" in os.environ:
    os.environ["ANN_EXP_DATA"] = os.path.abspath(os.environ["ANN_EXP_DATA"])  # noqa: PTH100

from contextlib import nullcontext

import pytest
from hypothesis import settings

from ann_exp.execution.backends import start_workers
from ann_exp.execution.local import open_local_workers

pytest.register_assert_rewrite("tests.support")
settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _isolate_user_directories(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_CACHE_HOME", "XDG_STATE_HOME"):
            patch.setenv(name, str(tmp_path_factory.mktemp("user")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _share_worker_process(_isolate_user_directories):
    """Calls of `ann_exp.train` share a process, so that TensorFlow loads and compiles once."""
    with open_local_workers(None) as shared, pytest.MonkeyPatch.context() as patch:

        def start(threads, scheduler):
            return start_workers(threads, scheduler) if scheduler else nullcontext(shared)

        patch.setattr("ann_exp.workflows.train.training_job.start_workers", start)
        yield


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """An empty current directory, and so a new store."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def module_directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory := tmp_path_factory.mktemp("project"))
        yield directory

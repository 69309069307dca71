import pytest

from ann_exp.workflows.replay import late_registration, reproduction
from ann_exp.workflows.train import training_job


@pytest.fixture(scope="module", autouse=True)
def _replay_on_shared_workers(_share_worker_process):
    """A replay uses the worker process of `ann_exp.train`, which has compiled its programs."""
    with pytest.MonkeyPatch.context() as patch:
        for workflow in (late_registration, reproduction):
            patch.setattr(workflow, "start_workers", training_job.start_workers)
        yield

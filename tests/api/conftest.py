import pytest

from ann_exp.execution.reusable_workers import get_reusable_workers


@pytest.fixture(scope="module", autouse=True)
def _stop_reusable_workers():
    yield
    get_reusable_workers().stop_process()

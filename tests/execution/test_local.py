"""The local worker pool returns each task's result or error, and never hangs."""

import operator
import os
import pickle

import pytest

from ann_exp.errors import AnnExpError
from ann_exp.execution.local import open_local_workers
from ann_exp.execution.worker_process import SharedValue

TIMEOUT_SECONDS = 30


@pytest.fixture
def pool():
    with open_local_workers(2) as worker_pool:
        yield worker_pool


def run_task(pool, task, *arguments):
    return pool.submit(task, *arguments).result(TIMEOUT_SECONDS)


def test_shared_value_replaces_its_handle(pool):
    pool.share(SharedValue("six"), 6)
    assert run_task(pool, operator.mul, SharedValue("six"), 7) == 6 * 7


def test_unpicklable_task_raises_and_pool_stays_usable(pool):
    with pytest.raises(pickle.PicklingError):
        run_task(pool, lambda: 1)
    assert run_task(pool, abs, -1) == 1


def test_task_exception_includes_traceback_and_pool_stays_usable(pool):
    with pytest.raises(AnnExpError, match=r"(?s)Traceback.*ZeroDivisionError"):
        run_task(pool, operator.truediv, 1, 0)
    assert run_task(pool, abs, -1) == 1


def test_worker_process_exit_is_reported(pool):
    with pytest.raises(AnnExpError, match="ended unexpectedly"):
        run_task(pool, os._exit, 1)


def test_worker_stdin_is_null_device(pool):
    """On Windows, a blocking read of standard input would stall the import of NumPy."""
    stdin_status = run_task(pool, os.fstat, 0)
    assert os.path.samestat(stdin_status, os.stat(os.devnull))  # noqa: PTH116

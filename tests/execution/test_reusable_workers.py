"""When the reusable worker process is kept, and when it is replaced."""

import os

import psutil
import pytest

from ann_exp.errors import InputError
from ann_exp.execution import reusable_workers
from ann_exp.execution.reusable_workers import ReusableWorkers
from tests.support import wait_until


@pytest.fixture
def workers():
    workers = ReusableWorkers()
    yield workers
    workers.stop_process()


def get_process_id(workers, thread_count=1):
    with workers.acquire_pool(thread_count) as pool:
        return pool.submit(os.getpid).result()


def test_process_is_reused_up_to_max_use_count(workers, monkeypatch):
    monkeypatch.setattr(reusable_workers, "MAX_USE_COUNT", 2)
    first_id, second_id, third_id = (get_process_id(workers) for _ in range(3))
    assert first_id == second_id != third_id
    assert not psutil.pid_exists(first_id)


def test_other_thread_count_replaces_process(workers):
    assert get_process_id(workers, 1) != get_process_id(workers, 2)


@pytest.mark.parametrize(("error", "is_kept"), [(InputError, True), (KeyboardInterrupt, False)])
def test_only_input_error_keeps_process(workers, error, is_kept):
    process_id = get_process_id(workers)
    with pytest.raises(error), workers.acquire_pool(1):
        raise error
    assert psutil.pid_exists(process_id) == is_kept


def test_killed_process_is_replaced(workers):
    process = psutil.Process(get_process_id(workers))
    process.kill()
    process.wait()
    assert get_process_id(workers) != process.pid


def test_idle_process_exits_after_timeout():
    process_id = get_process_id(ReusableWorkers(idle_timeout_seconds=0.05))
    wait_until(lambda: not psutil.pid_exists(process_id), timeout=10)
    assert not psutil.pid_exists(process_id)

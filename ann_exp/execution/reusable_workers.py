"""A local worker process that outlives a search, like the reusable executor of joblib.

Loading TensorFlow and compiling its programs takes longer than a small search, and cross-validation
runs many searches.
"""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ann_exp.errors import InputError
from ann_exp.execution.local import LocalWorkerPool, WorkerPool, open_local_workers

IDLE_TIMEOUT_SECONDS = 300
# The process keeps every program that it compiles, so it is replaced to bound its memory.
MAX_USE_COUNT = 50


class ReusableWorkers:
    """The owner of at most one worker process, which one thread uses at a time."""

    def __init__(self, idle_timeout_seconds: float = IDLE_TIMEOUT_SECONDS) -> None:
        self._idle_timeout_seconds = idle_timeout_seconds
        self._lock = threading.RLock()
        self._exit_stack = ExitStack()
        self._pool: LocalWorkerPool | None = None
        self._thread_count = 0
        self._use_count = 0
        self._idle_timer: threading.Timer | None = None

    @contextmanager
    def acquire_pool(self, thread_count: int) -> Iterator[WorkerPool]:
        """Wait until no other thread uses the process, and yield its pool of `thread_count`."""
        with self._lock:
            self._cancel_idle_timer()
            try:
                yield self._prepare_pool(thread_count)
            except InputError:
                raise  # No task is running, so the process can be reused.
            except BaseException:
                self.stop_process()
                raise
            finally:
                self._start_idle_timer()

    def stop_process(self) -> None:
        """End the worker process, if there is one. `acquire_pool` starts another."""
        self._cancel_idle_timer()
        self._pool = None
        self._exit_stack.close()

    def _prepare_pool(self, thread_count: int) -> LocalWorkerPool:
        is_reusable = self._thread_count == thread_count and self._use_count < MAX_USE_COUNT
        if not (is_reusable and self._pool and self._pool.is_running()):
            self.stop_process()
            self._pool = self._exit_stack.enter_context(open_local_workers(thread_count))
            self._thread_count = thread_count
            self._use_count = 0
        self._use_count += 1
        return self._pool

    def _start_idle_timer(self) -> None:
        if self._pool:
            self._idle_timer = threading.Timer(self._idle_timeout_seconds, self._stop_idle_process)
            self._idle_timer.daemon = True
            self._idle_timer.start()

    def _cancel_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()

    def _stop_idle_process(self) -> None:
        with self._lock:
            self.stop_process()


# A forked child must neither use nor finalize the workers of its parent, so it keeps that entry.
_workers_by_process_id: dict[int, ReusableWorkers] = {}


def get_reusable_workers() -> ReusableWorkers:
    """Return the `ReusableWorkers` of the current process."""
    return _workers_by_process_id.setdefault(os.getpid(), ReusableWorkers())


@atexit.register
def _stop_reusable_workers() -> None:
    get_reusable_workers().stop_process()

"""The local execution backend: start one worker subprocess, and submit tasks to it by RPC.

The interface is that of `concurrent.futures.Executor`. The server side is in `worker_process`.
"""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import IO, Any, Protocol

from ann_exp.errors import AnnExpError
from ann_exp.execution.worker_process import AUTH_KEY_LENGTH, ExecutorManager, SharedValue

_WORKER_SCRIPT = "from ann_exp.execution.worker_process import serve_tasks; serve_tasks()"
_EXIT_TIMEOUT_SECONDS = 1
_STDERR_TAIL_LINE_COUNT = 3


class WorkerPool(Protocol):
    """The interface of an execution backend."""

    def share(self, handle: SharedValue, value: Any) -> None:
        """Send the large `value` to the workers once. It replaces `handle` in task arguments."""

    def submit[Result](self, task: Callable[..., Result], *arguments: Any) -> Future[Result]:
        """Schedule `task(*arguments)` on a worker. `task` and `arguments` must be picklable."""


def count_usable_cores() -> int:
    """Return the CPU count. Unlike `os.process_cpu_count`, it respects a container's CPU quota."""
    import joblib  # It is slow to import, and is not needed if --workers is set.

    return int(joblib.cpu_count())


class LocalWorkerPool:
    """The `WorkerPool` of one subprocess. Each running task blocks one client thread."""

    def __init__(
        self, process: subprocess.Popen[bytes], stderr_file: IO[bytes], thread_count: int
    ) -> None:
        self._process = process
        self._stderr_file = stderr_file
        self._client_threads = ThreadPoolExecutor(thread_count)
        # Connect in the background, so that the caller continues while the subprocess starts.
        self._proxy_future = self._client_threads.submit(self._connect_to_worker)

    def share(self, handle: SharedValue, value: Any) -> None:
        self._call_worker("store_value", handle, value)

    def submit[Result](self, task: Callable[..., Result], *arguments: Any) -> Future[Result]:
        return self._client_threads.submit(self._call_worker, "run_task", task, arguments)

    def is_running(self) -> bool:
        """Return whether the subprocess has not exited."""
        return self._process.poll() is None

    def shutdown(self) -> None:
        """Kill the subprocess, and cancel the pending tasks."""
        self._process.kill()
        self._client_threads.shutdown(cancel_futures=True)

    def _connect_to_worker(self) -> Any:
        """Send an authentication key, read the server's address, and return an executor proxy."""
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        auth_key = secrets.token_bytes(AUTH_KEY_LENGTH)
        self._process.stdin.write(auth_key)
        address = os.fsdecode(self._process.stdout.readline()).strip()
        manager: Any = ExecutorManager(address, auth_key)
        manager.connect()
        return manager.TaskExecutor()

    def _call_worker(self, method_name: str, *arguments: Any) -> Any:
        """Call the method `method_name` of the subprocess's `TaskExecutor`."""
        try:
            return getattr(self._proxy_future.result(), method_name)(*arguments)
        except EOFError, OSError:
            if self._has_exited():
                raise self._build_worker_exit_error() from None
            raise

    def _has_exited(self) -> bool:
        try:
            self._process.wait(_EXIT_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            return False
        return True

    def _build_worker_exit_error(self) -> AnnExpError:
        self._stderr_file.seek(0)
        stderr_lines = self._stderr_file.read().decode(errors="replace").splitlines()
        stderr_tail = "\n".join(stderr_lines[-_STDERR_TAIL_LINE_COUNT:])
        return AnnExpError(
            "The training process ended unexpectedly, perhaps for lack of memory. Run the same "
            f"command to resume, with fewer --workers if so.\n{stderr_tail}"
        )


@contextmanager
def open_local_workers(thread_count: int | None) -> Iterator[LocalWorkerPool]:
    """Yield a pool that runs `thread_count` tasks at a time, by default one per usable core."""
    with (
        # On Windows, the files of a killed process can stay open briefly.
        tempfile.TemporaryDirectory(
            prefix="ann-exp-", ignore_cleanup_errors=True
        ) as temporary_directory,
        tempfile.TemporaryFile() as stderr_file,
        subprocess.Popen(
            # -P keeps a user's `random.py` in the working directory from shadowing a library.
            [sys.executable, "-P", "-c", _WORKER_SCRIPT],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr_file,
            env=os.environ | {"TMPDIR": temporary_directory, "OPENBLAS_NUM_THREADS": "1"},
        ) as process,
    ):
        pool = LocalWorkerPool(process, stderr_file, thread_count or count_usable_cores())
        try:
            yield pool
        finally:
            pool.shutdown()

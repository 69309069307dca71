"""The worker subprocess: a `multiprocessing` manager server that runs each task on a thread.

It keeps TensorFlow's log output, global settings and memory out of the parent process. It exits
when its standard input closes, which also happens after `kill -9` of the parent.
"""

import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from multiprocessing.managers import BaseManager
from typing import Any, NamedTuple

from ann_exp.errors import AnnExpError

AUTH_KEY_LENGTH = 32
# At the default threshold, garbage collection takes a fifth of the time of importing libraries.
_GC_THRESHOLD = 200_000


class SharedValue(NamedTuple):
    """A handle that replaces, in task arguments, a large value that `WorkerPool.share` sent."""

    name: str


class TaskExecutor:
    """The server-side object that stores shared values and runs tasks."""

    def __init__(self) -> None:
        self._shared_values: dict[SharedValue, Any] = {}

    def store_value(self, handle: SharedValue, value: Any) -> None:
        self._shared_values[handle] = value

    def run_task(self, task: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """Call `task`, with each `SharedValue` in `arguments` replaced by its value."""
        try:
            return task(*map(self._resolve_argument, arguments))
        except AnnExpError, OSError:
            raise
        except Exception:
            # Send the traceback as text, since unpickling the exception may need TensorFlow.
            raise AnnExpError(f"A task failed:\n{traceback.format_exc()}") from None

    def _resolve_argument(self, argument: Any) -> Any:
        if isinstance(argument, SharedValue):
            return self._shared_values[argument]
        return argument


class ExecutorManager(BaseManager):
    """Serve `TaskExecutor` on a socket file in a private directory, to authenticated clients."""


ExecutorManager.register("TaskExecutor", TaskExecutor)


def _detach_stdin() -> int:
    """Move the parent's pipe to a new descriptor, which is returned, and put the null device at 0.

    On Windows, a blocking read of standard input stalls every library that inspects that handle as
    it loads, such as NumPy in a task's thread (numpy/numpy#24290).
    """
    parent_pipe = os.dup(sys.stdin.fileno())
    null_device = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null_device, sys.stdin.fileno())
    os.close(null_device)
    return parent_pipe


def serve_tasks() -> None:
    """Read the authentication key from stdin, write the address to stdout, and serve until EOF."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    gc.set_threshold(_GC_THRESHOLD)
    server = ExecutorManager(authkey=sys.stdin.buffer.read(AUTH_KEY_LENGTH)).get_server()
    parent_pipe = _detach_stdin()
    os.write(sys.stdout.fileno(), os.fsencode(f"{server.address!s}\n"))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.read(parent_pipe, 1)
    os._exit(0)  # Do not wait for running tasks, since their results have no receiver.

"""Run tasks on an existing Dask cluster.

A worker plugin starts a worker process (see `worker_process`) beside each Dask worker for the
duration of the command. The Dask worker only forwards tasks, so it never imports TensorFlow.
"""

import asyncio
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from distributed import Client, KilledWorker, SchedulerPlugin, WorkerPlugin, get_worker

from ann_exp.errors import AnnExpError
from ann_exp.execution.local import WorkerPool, open_local_workers
from ann_exp.execution.worker_process import SharedValue

_CONNECT_TIMEOUT_SECONDS = 10
_FIRST_WORKER_TIMEOUT_SECONDS = 60
_CLOSE_TIMEOUT_SECONDS = 5


@dataclass
class _WorkerProcessPlugin(WorkerPlugin):
    """Run a local worker pool on each Dask worker."""

    name: str

    def setup(self, worker: Any) -> None:
        self._exit_stack = ExitStack()
        self.pool = self._exit_stack.enter_context(open_local_workers(worker.state.nthreads))

    def teardown(self, worker: Any) -> None:
        self._exit_stack.close()


@dataclass
class _BroadcastPlugin(WorkerPlugin):
    """Send `value` to the pool of the plugin `process_plugin_name` on each Dask worker.

    Unlike scattered data, a plugin also reaches workers that join or restart later.
    """

    name: str
    process_plugin_name: str
    handle: SharedValue
    value: Any = field(repr=False)

    def setup(self, worker: Any) -> None:
        worker.plugins[self.process_plugin_name].pool.share(self.handle, self.value)
        self.value = None  # Free the Dask worker's copy.


@dataclass
class _CleanupPlugin(SchedulerPlugin):
    """Unregister the worker plugin `name` when the client `client_id` disconnects or is killed."""

    name: str
    client_id: str

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client_id:
            # The event loop keeps only a weak reference to a task.
            self._unregister_task = asyncio.ensure_future(
                scheduler.unregister_worker_plugin(None, self.name)
            )
            scheduler.remove_plugin(self.name)


class _DaskWorkerPool:
    """The `WorkerPool` of a Dask cluster."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._process_plugin_name = f"ann-exp-{uuid.uuid4().hex}"
        self._executor = client.get_executor(pure=False)
        self._register_plugin(_WorkerProcessPlugin(self._process_plugin_name))

    def share(self, handle: SharedValue, value: Any) -> None:
        plugin = _BroadcastPlugin(
            name=f"{self._process_plugin_name}-{handle.name}",
            process_plugin_name=self._process_plugin_name,
            handle=handle,
            value=value,
        )
        self._register_plugin(plugin)

    def submit[Result](self, task: Callable[..., Result], *arguments: Any) -> Future[Result]:
        forwarded_task = _ForwardedTask(self._process_plugin_name, task, arguments)
        future: Future[Result] = self._executor.submit(forwarded_task)
        return future

    def _register_plugin(self, plugin: _WorkerProcessPlugin | _BroadcastPlugin) -> None:
        self._client.register_plugin(_CleanupPlugin(plugin.name, self._client.id))
        self._client.register_plugin(plugin)


class _ForwardedTask:
    """A Dask task that runs `task(*arguments)` in the Dask worker's worker process.

    It is opaque to Dask, which would otherwise traverse and rebuild `arguments`.
    """

    def __init__(
        self, process_plugin_name: str, task: Callable[..., Any], arguments: tuple[Any, ...]
    ) -> None:
        self.process_plugin_name = process_plugin_name
        self.task = task
        self.arguments = arguments
        self.__name__ = task.__name__

    def __call__(self) -> Any:
        plugin: Any = get_worker().plugins[self.process_plugin_name]
        return plugin.pool.submit(self.task, *self.arguments).result()


def _check_installed_versions(client: Client, address: str) -> None:
    """Raise `AnnExpError` unless the scheduler and every worker have this version of ann-exp."""
    try:
        cluster_versions = {
            client.run_on_scheduler(version, "ann-exp"),
            *client.run(version, "ann-exp").values(),
        }
    except PackageNotFoundError:
        cluster_versions = set()
    local_version = version("ann-exp")
    if cluster_versions != {local_version}:
        raise AnnExpError(
            f"The Dask cluster at {address} needs ann-exp {local_version} on its scheduler and on "
            'every worker. Install it there with: pip install ".[dask]"'
        )


@contextmanager
def open_dask_workers(address: str) -> Iterator[WorkerPool]:
    """Connect to the Dask scheduler at `address`, and yield a pool of its workers."""
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise AnnExpError(
            f"No Dask scheduler answers at {address}. Check --scheduler, such as tcp://HOST:8786."
        ) from error
    try:
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise AnnExpError(f"The Dask cluster at {address} has no workers.") from error
        _check_installed_versions(client, address)
        yield _DaskWorkerPool(client)
    except (KilledWorker, CancelledError) as error:
        raise AnnExpError(
            f"The Dask cluster at {address} lost its scheduler, or a task killed several workers. "
            "Restore it, then run the same command to resume."
        ) from error
    finally:
        with suppress(OSError):
            client.close(timeout=_CLOSE_TIMEOUT_SECONDS)

"""Select the execution backend: a local worker process, or a Dask cluster."""

from contextlib import AbstractContextManager
from importlib.util import find_spec

from ann_exp.errors import InputError
from ann_exp.execution.local import WorkerPool, open_local_workers


def start_workers(
    thread_count: int | None, scheduler_address: str | None
) -> AbstractContextManager[WorkerPool]:
    """Return a worker pool on the Dask cluster at `scheduler_address`, or else on this machine.

    `thread_count` applies only to a local pool, and defaults to the number of usable cores.
    """
    if not scheduler_address:
        return open_local_workers(thread_count)
    if not find_spec("distributed"):
        raise InputError(
            "--scheduler needs the `dask` extra. In the project's directory, run: "
            'uv sync --extra dask (or: pip install ".[dask]")'
        )
    from ann_exp.execution.dask_cluster import open_dask_workers

    return open_dask_workers(scheduler_address)

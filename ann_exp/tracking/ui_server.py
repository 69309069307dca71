"""Run `mlflow server` as a subprocess on the loopback interface, with a single worker."""

import http.client
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import IO

import psutil

from ann_exp.errors import AnnExpError, InputError
from ann_exp.tracking.store_errors import redact_store_credentials

_HOST = "127.0.0.1"
_DEFAULT_PORT = 5000
EPHEMERAL_PORT = 0  # The operating system chooses a free port.


@dataclass(frozen=True)
class LocalServer:
    """A running server. `wait` blocks until it exits, and then raises `AnnExpError`."""

    address: str  # its base URL
    wait: Callable[[], None]


@contextmanager
def run_local_server(store_uri: str, port: int | None) -> Iterator[LocalServer]:
    """Serve `store_uri` until the context exits. If `port` is None, use 5000 or any free port."""
    port = _find_free_port(port)
    variables = {
        # With job execution and its default workers, the server takes 16 processes and 2.5 GB.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        # The URI may contain a password, so it is not passed on the command line.
        "MLFLOW_BACKEND_STORE_URI": store_uri,
    }
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--workers", "1"]
    command += ["--host", _HOST, "--port", str(port)]
    with tempfile.TemporaryFile() as log_file:
        process = subprocess.Popen(
            command, env=os.environ | variables, stdout=log_file, stderr=log_file
        )

        def wait_for_exit() -> None:
            process.wait()
            raise _build_server_exit_error(log_file)

        try:
            while not _is_server_healthy(port):
                if process.poll() is not None:
                    raise _build_server_exit_error(log_file)
                time.sleep(0.1)
            yield LocalServer(f"http://{_HOST}:{port}", wait_for_exit)
        finally:
            _terminate_process_tree(process.pid)
            process.wait()


def _find_free_port(requested_port: int | None) -> int:
    ports = [_DEFAULT_PORT, EPHEMERAL_PORT] if requested_port is None else [requested_port]
    for port in ports:
        with suppress(OSError), socket.create_server((_HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise InputError(f"Port {requested_port} is in use. Choose another --port, or leave it out.")


def _is_server_healthy(port: int) -> bool:
    with (
        suppress(OSError),
        closing(http.client.HTTPConnection(_HOST, port, timeout=2)) as connection,
    ):
        connection.request("GET", "/health")
        return connection.getresponse().status == http.client.OK
    return False


def _terminate_process_tree(pid: int) -> None:
    """Terminate process `pid` and its descendants, and kill those that do not exit in time."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        processes = [*root.children(recursive=True), root]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        _, still_running = psutil.wait_procs(processes, timeout=5)
        for process in still_running:
            process.kill()


def _build_server_exit_error(log_file: IO[bytes]) -> AnnExpError:
    log_file.seek(0)
    log_tail = "\n".join(log_file.read().decode(errors="replace").splitlines()[-5:])
    return AnnExpError(redact_store_credentials(f"The MLflow server stopped:\n{log_tail}"))

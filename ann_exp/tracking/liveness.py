"""Detect crashed processes with file locks and heartbeats.

Each process holds a lease: a lock file that is named by a random token. It periodically writes a
heartbeat, which is that token and a timestamp, to each resource that it owns. On the same machine
the lock is an exact liveness check, because the operating system releases it when the process
dies. From another machine, a process counts as alive until its heartbeat times out.
"""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

HEARTBEAT_INTERVAL_SECONDS = 15
HEARTBEAT_TIMEOUT_SECONDS = 300  # This allows for a server restart and for some clock skew.
MAX_LOCK_FILE_AGE_SECONDS = 7 * 86_400
_TOKEN_LENGTH = 12


@dataclass(frozen=True)
class ProcessLease:
    """This process's identity, with the checks of whether other processes are alive."""

    lock_directory: Path
    token: str

    def format_heartbeat(self) -> str:
        """Return a heartbeat with the current time."""
        # The first field is unused. Older releases that share a server expect three fields.
        return f"- {self.token} {int(time.time())}"

    def is_alive(self, heartbeat: str) -> bool:
        """Return whether the process that wrote `heartbeat` is alive, on any machine."""
        lock_path = self._find_local_lock_file(heartbeat)
        if lock_path is None:
            return self.is_alive_remotely(heartbeat)
        try:
            # Probes are serialized, or one probe could mistake another for the lock's owner.
            with (
                self.get_file_lock("probe"),
                FileLock(lock_path, blocking=False, preserve_lock_file=True),
            ):
                return False
        except Timeout:
            return True

    def is_alive_remotely(self, heartbeat: str) -> bool:
        """Return whether `heartbeat` is from another machine and has not timed out."""
        if self._find_local_lock_file(heartbeat):
            return False
        timestamp = int(heartbeat.split()[2])
        return time.time() - timestamp < HEARTBEAT_TIMEOUT_SECONDS

    def _find_local_lock_file(self, heartbeat: str) -> Path | None:
        """Return the lock file of the process that wrote `heartbeat`, if it ran on this machine.

        Host names and machine IDs cannot decide that, because cloned machines share them.
        """
        token = heartbeat.split()[1]
        path = self.lock_directory / f"{token}.lock"
        return path if token.isalnum() and path.exists() else None

    def get_file_lock(self, name: str) -> FileLock:
        """Return the mutex `name`, which all processes that use `lock_directory` share."""
        return FileLock(self.lock_directory / f"{name}.lock")

    @contextmanager
    def send_heartbeats(self, write_heartbeat: Callable[[str], object]) -> Iterator[None]:
        """Call `write_heartbeat` periodically from a background thread until the context exits."""
        stop_event = threading.Event()

        def run_heartbeat_loop() -> None:
            while not stop_event.wait(HEARTBEAT_INTERVAL_SECONDS):
                with suppress(Exception):  # The main thread reports an unreachable store.
                    write_heartbeat(self.format_heartbeat())

        thread = threading.Thread(target=run_heartbeat_loop, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join(timeout=5)


@contextmanager
def acquire_process_lease(lock_directory: Path) -> Iterator[ProcessLease]:
    """Create a lock file for this process in `lock_directory`, and hold its lock."""
    lock_directory.mkdir(parents=True, exist_ok=True)
    _delete_expired_lock_files(lock_directory)
    lease = ProcessLease(lock_directory, uuid.uuid4().hex[:_TOKEN_LENGTH])
    lock_path = lock_directory / f"{lease.token}.lock"
    # On Windows, filelock would delete the file when it releases the lock.
    with FileLock(lock_path, preserve_lock_file=True):
        yield lease
    # After an exception the file remains, which proves that the process's runs are abandoned.
    with suppress(OSError):  # On Windows, another process's probe may have the file open.
        lock_path.unlink()


def _delete_expired_lock_files(lock_directory: Path) -> None:
    for lock_path in lock_directory.glob("?" * _TOKEN_LENGTH + ".lock"):
        with suppress(OSError):
            if time.time() - lock_path.stat().st_mtime > MAX_LOCK_FILE_AGE_SECONDS:
                lock_path.unlink()

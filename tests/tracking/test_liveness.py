"""Crash detection by file lock on the same machine, and by heartbeat age on another."""

import shutil
import time
from contextlib import suppress

from ann_exp.tracking.liveness import HEARTBEAT_TIMEOUT_SECONDS, acquire_process_lease


def test_local_lock_holder_is_alive_despite_expired_heartbeat(tmp_path):
    with acquire_process_lease(tmp_path) as observer, acquire_process_lease(tmp_path) as other:
        assert observer.is_alive(f"- {other.token} 0")


def test_crashed_local_process_is_dead_despite_recent_heartbeat(tmp_path):
    with acquire_process_lease(tmp_path) as observer:
        with suppress(KeyboardInterrupt), acquire_process_lease(tmp_path) as crashed:
            raise KeyboardInterrupt
        assert not observer.is_alive(crashed.format_heartbeat())
        # The first probe must not delete the lock file.
        assert not observer.is_alive(crashed.format_heartbeat())


def test_process_on_cloned_machine_is_alive(tmp_path):
    with acquire_process_lease(tmp_path / "image"):
        pass
    shutil.copytree(tmp_path / "image", tmp_path / "clone")
    with (
        acquire_process_lease(tmp_path / "image") as first,
        acquire_process_lease(tmp_path / "clone") as second,
    ):
        assert first.is_alive(second.format_heartbeat())
        assert second.is_alive(first.format_heartbeat())


def test_remote_process_is_alive_until_heartbeat_times_out(tmp_path):
    now = int(time.time())
    with acquire_process_lease(tmp_path) as observer:
        assert observer.is_alive(f"- token {now}")
        assert not observer.is_alive(f"- token {now - HEARTBEAT_TIMEOUT_SECONDS - 1}")

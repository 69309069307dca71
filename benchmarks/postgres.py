"""Run a temporary PostgreSQL server on the loopback interface."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.common import create_temporary_directory

USER = PASSWORD = "benchmark"


@contextlib.contextmanager
def run_postgres():
    """Yield the URL of an empty database, and stop its server afterwards."""
    debian_paths = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    initdb = shutil.which("initdb") or max(debian_paths, default=None)
    if not initdb:
        sys.exit("This benchmark needs PostgreSQL's `initdb` and `pg_ctl`.")
    pg_ctl = Path(initdb).resolve().with_name("pg_ctl")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]

    with create_temporary_directory() as directory:
        (directory / "password").write_text(PASSWORD)
        run_program = partial(subprocess.run, cwd=directory, check=True, stdout=subprocess.DEVNULL)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(directory, "nobody")
            run_program = partial(run_program, user="nobody")
        data_flag = f"--pgdata={directory / 'database'}"
        login_flags = [f"--username={USER}", "--auth=scram-sha-256", "--pwfile=password"]
        run_program([initdb, data_flag, *login_flags, "--no-sync"])
        server_flags = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off"
        run_program([pg_ctl, "start", data_flag, "-o", server_flags, "--log=database.log"])
        try:
            yield f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run_program([pg_ctl, "stop", data_flag, "--mode=immediate"])

"""Run the services of docker-compose.yml, MLflow and PostgreSQL, as local loopback processes."""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest
import yaml

from tests.support import (
    MLFLOW_PATH,
    ROOT,
    find_free_port,
    is_url_responding,
    kill_process_tree,
    run_process,
    start_process,
    wait_until,
)

COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
PUBLIC_HOST = "mlflow.example"


@dataclass
class TrackingServer:
    """An MLflow server with authentication, a PostgreSQL backend and local artifacts."""

    directory: Path
    command: list[str]
    environment: dict[str, str]
    port: int
    process: object = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def admin_password(self):
        return self.environment["MLFLOW_AUTH_ADMIN_PASSWORD"]

    @property
    def client_variables(self):
        """The environment variables with which a client logs in as the administrator."""
        return {
            "MLFLOW_TRACKING_URI": self.url,
            "MLFLOW_TRACKING_USERNAME": "admin",
            "MLFLOW_TRACKING_PASSWORD": self.admin_password,
        }

    def start(self):
        log_path = self.directory / "server.log"
        with log_path.open("a") as log:
            self.process = start_process(
                *self.command, env=self.environment, cwd=self.directory, stdout=log, stderr=log
            )
        wait_until(
            lambda: self.process.poll() is not None or is_url_responding(f"{self.url}/health"),
            poll_interval=0.2,
        )
        assert self.process.poll() is None, log_path.read_text()

    def save_snapshot(self):
        """Copy the database and the artifacts, for `restore_snapshot`."""
        self._copy_database("mlflow", "snapshot")
        self._copy_directory("artifacts", "snapshot")

    def restore_snapshot(self):
        """Undo all changes since `save_snapshot`. The running server reconnects by itself."""
        self._copy_database("snapshot", "mlflow")
        self._copy_directory("snapshot", "artifacts")

    def _copy_database(self, source, destination):
        with psycopg.connect(
            host="127.0.0.1",
            port=self.environment["PGPORT"],
            user="mlflow",
            password=self.environment["PGPASSWORD"],
            dbname="postgres",
            autocommit=True,
        ) as connection:
            # PostgreSQL copies only a database that has no connections.
            connection.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s",
                [source],
            )
            connection.execute(f"DROP DATABASE IF EXISTS {destination} WITH (FORCE)")
            connection.execute(f"CREATE DATABASE {destination} TEMPLATE {source}")

    def _copy_directory(self, source, destination):
        shutil.rmtree(self.directory / destination, ignore_errors=True)
        shutil.copytree(self.directory / source, self.directory / destination)


@contextlib.contextmanager
def run_tracking_server(default_permission="MANAGE"):
    """Yield a running `TrackingServer` whose accounts have `default_permission`."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        run_process(sys.executable, ROOT / "deploy/write_env.py", cwd=directory)
        secrets = dict(line.split("=") for line in (directory / ".env").read_text().split())
        with run_postgres(directory, secrets["POSTGRES_PASSWORD"]) as database_port:
            server = _configure_server(directory, secrets, database_port, default_permission)
            try:
                server.start()
                yield server
            finally:
                kill_process_tree(server.process)


def _configure_server(directory, secrets, database_port, default_permission):
    """Translate the Compose service `mlflow` into a local command and its environment."""
    service = COMPOSE["services"]["mlflow"]
    compose_variables = secrets | {"PUBLIC_HOST": PUBLIC_HOST}

    def interpolate(text):
        text = re.sub(r"\$\{(\w+).*\}", lambda match: compose_variables[match[1]], text)
        return text.replace("/app", str(ROOT))

    environment = {name: interpolate(value) for name, value in service["environment"].items()}
    environment |= {"PGHOST": "127.0.0.1", "PGPORT": str(database_port)}
    auth_config = Path(environment["MLFLOW_AUTH_CONFIG_PATH"]).read_text()
    (directory / "auth.ini").write_text(auth_config.replace("MANAGE", default_permission))
    environment["MLFLOW_AUTH_CONFIG_PATH"] = str(directory / "auth.ini")

    port = find_free_port()
    _, _, *compose_flags = service["command"]  # They follow `mlflow server`.
    flags = dict(interpolate(flag).split("=", 1) for flag in compose_flags)
    flags["--host"] = "127.0.0.1"
    flags["--port"] = port
    flags["--artifacts-destination"] = directory / "artifacts"
    return TrackingServer(
        directory=directory,
        command=[MLFLOW_PATH, "server", *(f"{flag}={value}" for flag, value in flags.items())],
        environment=os.environ | environment,
        port=port,
    )


@contextlib.contextmanager
def run_postgres(directory, password):
    """Run PostgreSQL in `directory` with the user and database `mlflow`, and yield its port."""
    debian_paths = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    initdb = shutil.which("initdb") or max(debian_paths, default=None)
    if not initdb:
        pytest.skip("PostgreSQL is not installed")
    binary_directory = Path(initdb).resolve().parent
    port = find_free_port()
    password_file = directory / "password"
    password_file.write_text(password)
    process_options = {"cwd": directory}
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # PostgreSQL refuses to run as root.
        process_options["user"] = "nobody"
        shutil.chown(directory, "nobody")

    data_flag = f"--pgdata={directory / 'database'}"
    login_flags = ["--username=mlflow", "--auth=scram-sha-256", f"--pwfile={password_file}"]
    run_process(initdb, data_flag, *login_flags, "--no-sync", **process_options)
    pg_ctl = binary_directory / "pg_ctl"
    server_flags = ["-o", f"-h 127.0.0.1 -p {port} -k '' -c fsync=off"]
    log_flag = f"--log={directory / 'database.log'}"
    run_process(pg_ctl, "start", data_flag, *server_flags, log_flag, **process_options)
    try:
        connection_flags = ["--host=127.0.0.1", f"--port={port}", "--username=mlflow"]
        environment = os.environ | {"PGPASSWORD": password}
        run_process(binary_directory / "createdb", *connection_flags, "mlflow", env=environment)
        yield port
    finally:
        run_process(pg_ctl, "stop", data_flag, "--mode=immediate", **process_options)

"""Measure the wall time and peak memory of commands, and print results as Markdown tables."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

ANN_EXP = [sys.executable, "-m", "ann_exp"]
ROOT = Path(__file__).parent.parent
MEMORY_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Measurement:
    """The wall time, memory and standard output of one command."""

    seconds: float
    peak_megabytes: float  # The resident memory of the process and its children together.
    stdout: str


def get_data_path(name):
    """Return the path of the public table `name` in the directory `ANN_EXP_DATA`."""
    if "ANN_EXP_DATA" not in os.environ:
        sys.exit("Set ANN_EXP_DATA to the directory of tables that docs/benchmarks.md lists.")
    return Path(os.environ["ANN_EXP_DATA"]).absolute() / f"{name}.csv"


@contextlib.contextmanager
def create_temporary_directory():
    """Yield an empty directory, in which a command starts with a new MLflow store."""
    with tempfile.TemporaryDirectory(prefix="ann-exp-benchmark-") as directory:
        yield Path(directory)


def build_environment(**overrides):
    """Return environment variables that select the local store and disable telemetry."""
    environment = dict(os.environ)
    environment.pop("MLFLOW_TRACKING_URI", None)
    return environment | {"MLFLOW_DISABLE_TELEMETRY": "true", "PYTHONPATH": str(ROOT)} | overrides


def measure_command(command, directory, *, track_memory=False, **variables):
    """Run `command` in `directory` with the environment `variables`, and exit if it fails."""
    command = [str(part) for part in command]
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=directory, env=build_environment(**variables), stdout=stdout, stderr=stderr
        )
        peak_bytes = _poll_peak_memory(process) if track_memory else 0
        status = process.wait()
        seconds = time.perf_counter() - start_time
        stdout.seek(0)
        stderr.seek(0)
        if status != 0:
            sys.exit(f"{' '.join(command)} ended with status {status}:\n{stderr.read()[-3000:]}")
        return Measurement(seconds, peak_bytes / 1e6, stdout.read())


def _poll_peak_memory(process):
    """Wait for `process`, and return the peak resident bytes of its process tree."""
    peak_bytes = 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            parent = psutil.Process(process.pid)
            tree = [parent, *parent.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in tree))
        time.sleep(MEMORY_POLL_SECONDS)
    return peak_bytes


def time_call(function, repeat_count=1):
    """Return the mean seconds of `repeat_count` calls of `function`."""
    start_time = time.perf_counter()
    for _ in range(repeat_count):
        function()
    return (time.perf_counter() - start_time) / repeat_count


def build_script_command(name, *arguments):
    """Return the command that runs the hand-written reference script `name`."""
    return [sys.executable, ROOT / "benchmarks" / "scripts" / f"{name}.py", *arguments]


def run_sections(**sections):
    """Call the functions in `sections` that the command line names, or all of them."""
    for name in sys.argv[1:] or sections:
        sections[name]()


def _format_cell(cell):
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:,.0f}" if cell >= 1000 else f"{cell:.4g}"


def print_row(*cells):
    """Print `cells` as one row of a Markdown table."""
    print("| " + " | ".join(map(_format_cell, cells)) + " |", flush=True)


def print_header(*cells):
    """Start a Markdown table whose column titles are `cells`."""
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")

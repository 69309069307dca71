"""Inject faults: kill searches at 100 random times, and check that each resumes without loss."""

import contextlib
import os
import random
import signal
import sqlite3
import subprocess
from collections import Counter

import ann_exp
from ann_exp.runtime.serialization.model_format import serialize_model
from benchmarks.common import (
    ANN_EXP,
    build_environment,
    create_temporary_directory,
    measure_command,
    print_header,
    print_row,
)

KILL_COUNT = 100
TRIAL_COUNT = 16
TRAIN_COMMAND = [*ANN_EXP, "train", "diabetes", "--trials", str(TRIAL_COUNT)]
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)  # Half are SIGKILL.


def query_store(directory, sql):
    """Return the rows of `sql` from the store in `directory`, or none if it has no store."""
    if not (directory / "mlflow.db").exists():
        return []
    with contextlib.closing(sqlite3.connect(directory / "mlflow.db")) as database:
        return database.execute(sql).fetchall()


def get_finished_trials(directory):
    """Return the run IDs of the finished trials."""
    sql = (
        "SELECT run_uuid FROM runs JOIN tags USING (run_uuid) WHERE key = 'role' "
        "AND value = 'trial' AND status != 'RUNNING' AND lifecycle_stage = 'active'"
    )
    return set(query_store(directory, sql))


def get_search_stage(directory):
    """Return the stage that the search in `directory` has reached."""
    if query_store(directory, "SELECT 1 FROM model_versions"):
        return "registering and promoting"
    finished_count = len(get_finished_trials(directory))
    if finished_count == 0:
        return "starting"
    return "searching" if finished_count < TRIAL_COUNT else "exporting and plotting"


def serialize_champion(directory):
    with contextlib.chdir(directory):
        return serialize_model(ann_exp.load("diabetes"))


def run_until_timeout(directory, timeout, rng):
    """Run the search, signal it after `timeout` seconds, and return whether it finished first."""
    process = subprocess.Popen(
        TRAIN_COMMAND,
        cwd=directory,
        env=build_environment(),
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(timeout)
        assert process.returncode == 0
        return True
    # The signal goes to the command alone, or to its training process as well.
    send_signal = rng.choice([os.kill, os.killpg])
    send_signal(process.pid, rng.choice(SIGNALS))
    process.wait()
    return False


def check_completed_search(directory, earlier_trials, expected_model):
    """Assert that the search kept `earlier_trials`, and registered only `expected_model`."""
    finished_trials = get_finished_trials(directory)
    assert not query_store(directory, "SELECT 1 FROM runs WHERE status = 'RUNNING'")
    assert earlier_trials <= finished_trials
    assert len(finished_trials) == TRIAL_COUNT
    assert len(query_store(directory, "SELECT 1 FROM model_versions")) == 1
    assert serialize_champion(directory) == expected_model


def main():
    rng = random.Random(0)
    kills_by_stage = Counter()
    search_count = 0
    with create_temporary_directory() as directory:
        measure_command(TRAIN_COMMAND, directory)
        expected_model = serialize_champion(directory)
        search_seconds = measure_command([*TRAIN_COMMAND, "--name", "warm"], directory).seconds

    def draw_timeout():
        return rng.uniform(0.3, search_seconds) if kills_by_stage.total() < KILL_COUNT else None

    while kills_by_stage.total() < KILL_COUNT:
        with create_temporary_directory() as directory:
            earlier_trials = set()
            while not run_until_timeout(directory, draw_timeout(), rng):
                kills_by_stage[get_search_stage(directory)] += 1
                finished_trials = get_finished_trials(directory)
                assert earlier_trials <= finished_trials, "A finished trial was lost."
                earlier_trials = finished_trials
                if query_store(directory, "SELECT 1 FROM registered_model_aliases"):
                    assert serialize_champion(directory) == expected_model
            check_completed_search(directory, earlier_trials, expected_model)
            search_count += 1
    print_header("Stage reached", "kills")
    for stage, kill_count in kills_by_stage.items():
        print_row(stage, kill_count)
    print(f"\nAll {search_count} searches ended with the model of the uninterrupted one.")


if __name__ == "__main__":
    main()

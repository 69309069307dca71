"""Output files and directories: resuming, overwrite protection, special files and permissions."""

import os
import shutil
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import xlsxwriter

import ann_exp
from ann_exp import InputError
from tests.support import (
    ANN_EXP_PATH,
    QUICK_OPTIONS,
    make_customers,
    read_csv_as_text,
    run_cli_process,
    run_process,
)

BATCH_ROW_COUNT = 50
PARTITION_ROW_COUNT = 30
PARTITIONED_ROWS = make_customers(300, seed=1)


@pytest.fixture(scope="module", autouse=True)
def _train_model(module_directory):
    ann_exp.train(make_customers(), target="left", name="shop", **QUICK_OPTIONS)
    make_customers(BATCH_ROW_COUNT, seed=1).to_csv("batch.csv", index=False)


@pytest.fixture
def input_directory(tmp_path):
    """`PARTITIONED_ROWS` in three partitions of 100, whose natural order is not alphabetical."""
    directory = tmp_path / "input"
    directory.mkdir()
    PARTITIONED_ROWS[:100].to_csv(directory / "part-2.csv", index=False)
    PARTITIONED_ROWS[100:200].to_parquet(directory / "part-10.parquet")
    PARTITIONED_ROWS[200:].to_csv(directory / "part-11.csv", index=False)
    return directory


def run_predict(source, output=None):
    return ann_exp.predict("shop", source, output, quiet=True)


def write_partitions(directory, names, seed):
    directory.mkdir()
    for name in names:
        make_customers(PARTITION_ROW_COUNT, seed).to_csv(directory / name, index=False)
    return directory


def read_files(directory):
    return {path: path.read_bytes() for path in directory.iterdir()}


def test_rerun_after_failure_scores_only_remaining_partitions(input_directory, tmp_path):
    output_directory = tmp_path / "output"
    last_partition = input_directory / "part-11.csv"
    PARTITIONED_ROWS[200:].assign(age="old").to_csv(last_partition, index=False)
    with pytest.raises(InputError, match=r"part-11\.csv"):
        run_predict(input_directory, output_directory)
    modification_time = (output_directory / "part-2.csv").stat().st_mtime_ns
    assert not (output_directory / "_SUCCESS").exists()

    PARTITIONED_ROWS[200:].assign(country="Atlantis").to_csv(last_partition, index=False)
    result = run_predict(input_directory, output_directory)
    assert result.rows == len(PARTITIONED_ROWS)
    assert result.drift.unseen_categories == {"country": 100}
    assert (output_directory / "part-2.csv").stat().st_mtime_ns == modification_time
    assert (output_directory / "_SUCCESS").exists()


def test_manifests_restore_drift_counts(input_directory, tmp_path):
    PARTITIONED_ROWS[:100].assign(age=3000).to_csv(input_directory / "part-2.csv", index=False)
    expected = run_predict(input_directory, tmp_path / "output").drift
    assert expected.far_values == {"age": 100}
    assert run_predict(input_directory, tmp_path / "output").drift == expected


def test_partitions_are_merged_in_natural_order(input_directory, tmp_path):
    run_predict(input_directory, tmp_path / "merged.csv")
    merged = read_csv_as_text(tmp_path / "merged.csv")
    assert merged.customer_id.tolist() == PARTITIONED_ROWS.customer_id.tolist()


def test_output_of_deleted_partition_is_kept_and_reported(input_directory, tmp_path):
    output_directory = tmp_path / "output"
    run_predict(input_directory, output_directory)
    (input_directory / "part-2.csv").unlink()
    with pytest.raises(InputError, match=r"predictions for other input: 'part-2\.csv'"):
        run_predict(input_directory, output_directory)
    assert len(run_predict(input_directory).predictions) == 200
    assert (output_directory / "part-2.csv").exists()


@pytest.mark.parametrize("name", ["part.csv", "other.csv"])
def test_predictions_for_other_input_are_not_overwritten(tmp_path, name):
    output_directory = tmp_path / "output"
    run_predict(write_partitions(tmp_path / "january", ["part.csv"], seed=1), output_directory)
    expected = read_files(output_directory)
    with pytest.raises(InputError, match=r"predictions for other input: 'part\.csv'"):
        run_predict(write_partitions(tmp_path / "february", [name], seed=2), output_directory)
    assert read_files(output_directory) == expected


def test_file_without_manifest_is_not_overwritten(tmp_path):
    source = write_partitions(tmp_path / "input", ["a.csv"], seed=1)
    output_directory = write_partitions(tmp_path / "output", ["a.csv"], seed=2)
    with pytest.raises(InputError, match=r"did not write.*'a\.csv'"):
        run_predict(source, output_directory)
    (output_directory / "a.csv").unlink()
    assert run_predict(source, output_directory).rows == PARTITION_ROW_COUNT


def test_edited_output_is_not_overwritten(tmp_path):
    source = write_partitions(tmp_path / "input", ["a.csv"], seed=1)
    run_predict(source, tmp_path / "output")
    (tmp_path / "output" / "a.csv").write_text("edited")
    with pytest.raises(InputError, match="changed since"):
        run_predict(source, tmp_path / "output")


def test_each_input_file_is_scored_or_reported_as_skipped(tmp_path):
    source = write_partitions(tmp_path / "input", ["a.txt", "notes.md"], seed=1)
    parquet_rows = make_customers(20, seed=2)
    parquet_rows.to_parquet(source / "more", partition_cols=["member"])
    result = run_predict(source, tmp_path / "output")
    assert result.rows == PARTITION_ROW_COUNT + len(parquet_rows)
    assert "'notes.md'" in result.notes[0]

    workbook_rows = make_customers(5, seed=3)
    with xlsxwriter.Workbook(source / "b.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for row_index, row in enumerate([list(workbook_rows), *workbook_rows.to_numpy()]):
            sheet.write_row(row_index, 0, row)
    assert run_predict(source, tmp_path / "output").rows == result.rows + len(workbook_rows)


def test_output_through_symlink_keeps_link_and_permissions(tmp_path):
    private_file = tmp_path / "private.csv"
    private_file.touch(0o600)
    link = tmp_path / "link.csv"
    link.symlink_to(private_file)
    stale_temporary_file = tmp_path / ".private.csv.0123abcd.partial"
    stale_temporary_file.touch()
    run_predict("batch.csv", link)
    assert link.is_symlink()
    assert stat.S_IMODE(private_file.stat().st_mode) == 0o600
    assert len(read_csv_as_text(private_file)) == BATCH_ROW_COUNT
    assert not stale_temporary_file.exists()


def test_output_to_named_pipe_equals_output_to_file(tmp_path):
    run_predict("batch.csv", tmp_path / "file.csv")
    pipe = tmp_path / "pipe.csv"
    os.mkfifo(pipe)
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_text)
        run_predict("batch.csv", pipe)
    assert received.result() == (tmp_path / "file.csv").read_text()
    assert pipe.is_fifo()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_workbook_on_full_disk_fails_without_traceback(tmp_path):
    output_path = tmp_path / "output.xlsx"
    output_path.symlink_to("/dev/full")
    result = run_cli_process("predict", "shop", "batch.csv", "-o", output_path, status=1)
    assert "disk is full" in result.stderr


@pytest.fixture
def run_in_read_only_project(module_directory, tmp_path):
    """A function that runs a command in a copy of the project, with a read-only home directory."""
    project = shutil.copytree(module_directory, tmp_path / "project")
    home = project / "home"
    home.mkdir()
    environment = os.environ | dict.fromkeys(
        ["HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"], str(home)
    )
    command = [ANN_EXP_PATH]
    if os.geteuid() == 0:  # Root ignores file permissions, unless it drops that capability.
        command = ["setpriv", "--bounding-set=-dac_override", *command]

    def run_command(*arguments, status=0):
        return run_process(*command, *arguments, status=status, cwd=project, env=environment)

    run_process("chmod", "-R", "a-w", project)
    yield run_command
    run_process("chmod", "-R", "u+w", project)


def test_read_only_project_scores_without_logging(run_in_read_only_project, tmp_path):
    output_path = tmp_path / "output.csv"
    result = run_in_read_only_project("predict", "shop", "batch.csv", "-o", output_path)
    assert "was not logged" in result.stderr
    assert len(read_csv_as_text(output_path)) == BATCH_ROW_COUNT


def test_read_only_project_refuses_rollback(run_in_read_only_project):
    assert "read-only" in run_in_read_only_project("rollback", "shop", status=1).stderr

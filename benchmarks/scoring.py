"""Compare the batch scoring time and memory of `ann-exp predict` with a hand-written script's."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import sqlalchemy

from ann_exp.io.database_output import DatabaseOutput
from ann_exp.io.database_writer import write_database_chunks
from benchmarks.common import (
    ANN_EXP,
    build_script_command,
    create_temporary_directory,
    get_data_path,
    measure_command,
    print_header,
    print_row,
    run_sections,
    time_call,
)
from benchmarks.postgres import run_postgres

READERS = {"csv": pd.read_csv, "parquet": pd.read_parquet}
MAX_SAMPLED_ROW_COUNT = 1_000_000  # A larger input repeats these rows.
TEXT_ROW_COUNT = 100_000
CHUNK_ROW_COUNT = 65_536


def write_churn_inputs(directory, row_count):
    """Write `row_count` resampled churn rows to `directory`, as in.csv and in.parquet."""
    table = pyarrow.csv.read_csv(get_data_path("churn"))
    sample_size = min(row_count, MAX_SAMPLED_ROW_COUNT)
    table = table.take(np.random.default_rng(0).integers(len(table), size=sample_size))
    table = pa.concat_tables([table] * (row_count // sample_size))
    pyarrow.csv.write_csv(table, directory / "in.csv")
    pyarrow.parquet.write_table(table, directory / "in.parquet")


def measure_predict(directory, extension, track_memory=False):
    """Measure `ann-exp predict` on the input file with `extension`."""
    command = [*ANN_EXP, "predict", "churn", f"in.{extension}", "-o", f"ann_exp.{extension}"]
    return measure_command(command, directory, track_memory=track_memory)


def print_comparison(row_count, source, seconds, script_seconds):
    print_row(f"{row_count:,}", source, seconds, script_seconds, script_seconds / seconds)


def compare_file_scoring(directory, row_count):
    """Print the best of two runs for each file format, and check that the predictions agree."""
    write_churn_inputs(directory, row_count)
    for extension, read_table in READERS.items():
        script = build_script_command("score", f"in.{extension}", f"script.{extension}")
        timings = [
            (
                measure_predict(directory, extension).seconds,
                measure_command(script, directory).seconds,
            )
            for _ in range(2)
        ]
        actual = read_table(directory / f"ann_exp.{extension}").probability_1
        expected = read_table(directory / f"script.{extension}").probability_1
        np.testing.assert_allclose(actual, expected, atol=1e-4)
        print_comparison(row_count, extension, *np.min(timings, axis=0))


def compare_database_scoring(directory):
    """Score ten copies of the first 100,000 rows of in.parquet, from SQLite and PostgreSQL."""
    rows = pd.read_parquet(directory / "in.parquet")
    query = "SELECT * FROM churn"
    with run_postgres() as postgres_url:
        for url in (f"sqlite:///{directory}/in.db", postgres_url):
            rows[:100_000].to_sql("churn", url, index=False)
            with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
                connection.exec_driver_sql("INSERT INTO churn " + " UNION ALL ".join([query] * 9))
            command = [*ANN_EXP, "predict", "churn", url, "--query", query, "-o", "ann_exp.csv"]
            script = build_script_command("score", url, "script.csv")
            ann_exp_run = measure_command(command, directory, track_memory=True)
            script_run = measure_command(script, directory, track_memory=True)
            source = (
                f"{url.partition(':')[0]}: {ann_exp_run.peak_megabytes:,.0f} MB, "
                f"the script {script_run.peak_megabytes:,.0f}"
            )
            print_comparison(1_000_000, source, ann_exp_run.seconds, script_run.seconds)


def compare_text_scoring(directory):
    """Score text messages with ann-exp and with a scikit-learn TF-IDF pipeline."""
    source = f"{get_data_path('sms_spam')}.gz"
    measure_command([*ANN_EXP, "train", source, "--target", "label"], directory)
    measure_command(build_script_command("score_text", "fit", source), directory)
    rows = pd.read_csv(source).sample(TEXT_ROW_COUNT, replace=True, random_state=0)
    # ann-exp vectorizes a repeated message only once, so each message is made distinct.
    rows["message"] += np.char.add(" ", np.arange(TEXT_ROW_COUNT).astype(str))
    rows.to_csv(directory / "text.csv", index=False)
    command = [*ANN_EXP, "predict", "sms_spam", "text.csv", "-o", "ann_exp.csv"]
    script = build_script_command("score_text", "text.csv", "script.csv")
    seconds = measure_command(command, directory).seconds
    script_seconds = measure_command(script, directory).seconds
    print_comparison(TEXT_ROW_COUNT, "csv of text", seconds, script_seconds)


def measure_memory_growth(directory):
    """Print the peak memory for one million and for ten million rows."""
    print_header("Rows", "format", "seconds", "peak MB")
    for row_count in (1_000_000, 10_000_000):
        write_churn_inputs(directory, row_count)
        for extension in READERS:
            measurement = measure_predict(directory, extension, track_memory=True)
            print_row(f"{row_count:,}", extension, measurement.seconds, measurement.peak_megabytes)


def copy_csv_file(url, path):
    """Load the CSV file `path` with a plain COPY, into a new table that is like `scores`."""
    with (
        sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection,
        connection.connection.cursor() as cursor,
    ):
        cursor.execute("DROP TABLE IF EXISTS copied; CREATE TABLE copied (LIKE scores)")
        with cursor.copy("COPY copied FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(path.read_bytes())
        return cursor.rowcount


def compare_database_output(row_count=1_000_000):
    """Time predictions into PostgreSQL against a plain COPY of them. Print the best of two runs."""
    with create_temporary_directory() as directory, run_postgres() as url:
        measure_command([*ANN_EXP, "train", "churn"], directory)
        write_churn_inputs(directory, row_count)
        command = [*ANN_EXP, "predict", "churn", "in.csv", "-o", url, "--table", "scores"]
        command += ["--if-exists", "replace"]
        job_seconds = min(measure_command(command, directory).seconds for _ in range(2))
        file_seconds = min(measure_predict(directory, "csv").seconds for _ in range(2))

        path = directory / "ann_exp.csv"
        assert copy_csv_file(url, path) == row_count
        copy_seconds = min(time_call(lambda: copy_csv_file(url, path)) for _ in range(2))
        predictions = pyarrow.csv.read_csv(path)
        chunks = [
            predictions.slice(start, CHUNK_ROW_COUNT)
            for start in range(0, row_count, CHUNK_ROW_COUNT)
        ]
        output = DatabaseOutput(url, "scores", "replace")
        load_seconds = min(
            time_call(lambda: write_database_chunks(output, chunks)) for _ in range(2)
        )

    print_header("Rows", "into PostgreSQL", "ann-exp, s", "COPY, s", "ratio")
    print_comparison(row_count, "the load alone", load_seconds, copy_seconds)
    print_comparison(
        row_count,
        "the job, against a job to CSV and COPY",
        job_seconds,
        file_seconds + copy_seconds,
    )


def compare_scoring():
    with create_temporary_directory() as directory:
        measure_command([*ANN_EXP, "train", "churn"], directory)
        print_header("Rows", "format", "ann-exp, s", "script, s", "ratio")
        for row_count in (1_000, 1_000_000):
            compare_file_scoring(directory, row_count)
        compare_database_scoring(directory)
        compare_text_scoring(directory)
        measure_memory_growth(directory)


if __name__ == "__main__":
    run_sections(scoring=compare_scoring, database_output=compare_database_output)

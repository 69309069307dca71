"""Predictions reach SQLite and PostgreSQL in one transaction, and never replace the input."""

import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pytest
import sqlalchemy

from ann_exp import InputError
from ann_exp.io.database_output import DatabaseOutput, check_database_output, quote_identifier
from ann_exp.io.database_writer import write_database_chunks
from ann_exp.io.readers.read_options import ReadOptions
from ann_exp.io.readers.sql_query import SqlQuery
from ann_exp.io.reading import read_partitions
from tests.support import kill_process_tree, start_process
from tests.team import run_postgres

PASSWORD = "s3cret"
PREDICTIONS = pa.table({"id": ["007", "8"], "prediction": [0.1, 2.5], "model_version": [1, 1]})
STORED_ROWS = [("007", 0.1, 1), ("8", 2.5, 1)]
# It stops inside the transaction, after more rows than SQLite's page cache holds.
STALLED_WRITER = """
import sys, time
import pyarrow as pa
from ann_exp.io.database_output import DatabaseOutput
from ann_exp.io.database_writer import _load_batches

batch = pa.record_batch({"id": ["x" * 999] * 9999, "prediction": [0.5] * 9999})

def generate_batches():
    yield batch
    print("loaded", flush=True)
    time.sleep(100)

output = DatabaseOutput(sys.argv[1], "scores", sys.argv[2])
_load_batches(output, batch.schema, generate_batches())
"""


@pytest.fixture(scope="module")
def postgresql_location():
    with (
        tempfile.TemporaryDirectory() as directory,
        run_postgres(Path(directory), PASSWORD) as port,
    ):
        yield f"mlflow:{PASSWORD}@127.0.0.1:{port}/mlflow"


@pytest.fixture(params=["sqlite", "postgresql", "postgresql+psycopg2"])
def url(request, tmp_path):
    """The URL of an empty database."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/shop.db"
    url = f"{request.param}://{request.getfixturevalue('postgresql_location')}"
    run_sql(url, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return url


def run_sql(url, sql):
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        result = connection.exec_driver_sql(sql, execution_options={"no_parameters": True})
        return list(map(tuple, result)) if result.returns_rows else None


def read_rows(url, table_name="scores"):
    return run_sql(url, f"SELECT * FROM {quote_identifier(table_name)}")


def inspect_database(url):
    return sqlalchemy.inspect(sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool))


def write_scores(url, if_exists="fail", chunks=(PREDICTIONS,)):
    write_database_chunks(DatabaseOutput(url, "scores", if_exists), chunks)


def test_existing_table_is_kept_appended_to_or_replaced(url):
    write_scores(url)
    with pytest.raises(InputError, match="Add --if-exists"):
        write_scores(url)
    assert read_rows(url) == STORED_ROWS
    write_scores(url, "append", [PREDICTIONS.select([2, 1, 0])])
    assert read_rows(url) == STORED_ROWS * 2
    write_scores(url, "replace", [pa.table({"other": [1]})])
    assert read_rows(url) == [(1,)]


def test_append_names_an_absent_column(url):
    write_scores(url)
    with pytest.raises(InputError, match="has no column 'city'"):
        write_scores(url, "append", [PREDICTIONS.append_column("city", [["a", "b"]])])


def test_names_and_cells_stay_text(url):
    table_name = 'a.b"; DROP TABLE scores; -- %s :x ?'
    names = ['select "é"', "100% %(x)s", ":y ?", "prediction", "model_version"]
    texts = ["", None, "\\.", 'a,"b"\r\nc', "=1+1", "NULL", "'); --"]
    chunk = pa.table([texts] * len(names), names=names)
    write_scores(url)
    for if_exists in ("fail", "replace", "append"):
        output = DatabaseOutput(url, table_name, if_exists)
        check_database_output(output, SqlQuery(url, "SELECT * FROM scores"))
        write_database_chunks(output, [chunk])
    assert read_rows(url, table_name) == [(text,) * len(names) for text in texts] * 2
    assert [column["name"] for column in inspect_database(url).get_columns(table_name)] == names
    assert read_rows(url) == STORED_ROWS


def test_column_types_follow_all_chunks(url):
    first = {"late": pa.nulls(1, pa.string()), "mixed": [1], "flag": [True], "big": [2**63 - 1]}
    second = {"late": [5], "mixed": ["A7"], "flag": [False], "big": [-1]}
    write_scores(url, chunks=[pa.table(first), pa.table(second)])
    assert read_rows(url) == [(None, "1", True, 2**63 - 1), (5, "A7", False, -1)]


@pytest.mark.parametrize("if_exists", ["fail", "append", "replace"])
def test_killed_writer_leaves_the_database_unchanged(url, if_exists):
    if if_exists != "fail":
        write_scores(url)
    process = start_process(sys.executable, "-c", STALLED_WRITER, url, if_exists)
    try:
        assert process.stdout.readline() == "loaded\n"
    finally:
        kill_process_tree(process)
    if if_exists == "fail":
        assert inspect_database(url).get_table_names() == []
    else:
        assert read_rows(url) == STORED_ROWS


def test_database_error_rolls_back_and_has_no_cell_in_its_first_line(url):
    run_sql(url, "CREATE TABLE scores (id TEXT UNIQUE, prediction FLOAT, model_version INT)")
    with pytest.raises(InputError, match=r"(?i)failed:\n.*unique") as raised:
        write_scores(url, "append", [PREDICTIONS, PREDICTIONS])
    assert PASSWORD not in str(raised.value)
    assert read_rows(url) == []


def test_query_on_the_same_database_streams_into_it(url):
    write_scores(url)
    sql = (
        "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n WHERE x < 20000) "
        "SELECT scores.* FROM scores, n"
    )
    tables = next(read_partitions(SqlQuery(url, sql), ReadOptions()))
    write_scores(url, "append", (pa.table(table.columns) for table in tables))
    assert run_sql(url, "SELECT count(*) FROM scores") == [(40_002,)]


@pytest.mark.parametrize(
    "sql", ["SELECT * FROM SCORES;", "SELECT * FROM recent", "SELECT count(*) FROM scores"]
)
def test_table_that_the_query_reads_is_not_replaced(url, sql):
    write_scores(url)
    run_sql(url, "CREATE VIEW recent AS SELECT * FROM scores")
    source = SqlQuery(url.replace("/shop.db", "/./shop.db").replace("+psycopg2", ""), sql)
    with pytest.raises(InputError, match="the input is never replaced"):
        check_database_output(DatabaseOutput(url, "scores", "replace"), source)
    check_database_output(DatabaseOutput(url, "scores", "append"), source)


def test_wrong_password_is_not_shown(postgresql_location):
    url = f"postgresql://{postgresql_location}".replace(PASSWORD, "wr0ng")
    with pytest.raises(InputError, match="authentication failed") as raised:
        write_scores(url)
    assert "wr0ng" not in str(raised.value)


def test_password_comes_from_the_environment(postgresql_location, monkeypatch):
    monkeypatch.setenv("ANN_EXP_DATABASE_PASSWORD", PASSWORD)
    url = f"postgresql://{postgresql_location}"
    write_database_chunks(DatabaseOutput(url.replace(f":{PASSWORD}", ""), "own"), [PREDICTIONS])
    assert read_rows(url, "own") == STORED_ROWS


@pytest.mark.parametrize(
    ("url_text", "table_name", "if_exists", "message"),
    [
        ("sqlite://", "t", "fail", "is a file"),
        ("sqlite:///absent/a.db", "t", "fail", "no directory"),
        ("sqlite:///a.db", "", "fail", "not a valid name"),
        ("sqlite:///a.db", "t", "update", "fail, append or replace"),
        ("mysql://127.0.0.1/shop", "t", "fail", "not supported"),
        ("postgresql://127.0.0.1/shop", "é" * 32, "fail", "64 bytes"),
    ],
)
def test_invalid_output_is_refused_without_connecting(url_text, table_name, if_exists, message):
    with pytest.raises(InputError, match=message):
        DatabaseOutput(url_text, table_name, if_exists)

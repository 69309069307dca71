"""The SQL reader runs any single SELECT statement, and no statement that writes."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy

from ann_exp import InputError
from ann_exp.io.readers.read_options import ReadOptions
from ann_exp.io.readers.sql_query import _check_select_tokens
from ann_exp.io.reading import make_source, read_table
from ann_exp.runtime.parsing.cells import cast_to_text
from tests.team import run_postgres

LONG_LIST = ", ".join(map(str, range(6_000)))
VALID_QUERIES = [
    "with source as (select * from t), final as (select * from source) select * from final",
    "WITH data AS (SELECT * FROM t), events AS (SELECT * FROM data) SELECT * FROM events",
    "WITH a AS MATERIALIZED (SELECT * FROM t) SELECT * FROM a",
    "WITH RECURSIVE a(x) AS (SELECT 1 UNION SELECT x + 1 FROM a WHERE x < 2) SELECT * FROM a",
    pytest.param(f"SELECT * FROM t WHERE x IN ({LONG_LIST})", id="long"),
    "/* it's; a header */\r\n-- DROP TABLE t;\r\nSELECT * FROM t;\r\n-- the end; really\r\n",
    "SELECT x FROM t WHERE 'a;b%' <> ':c' -- last line",
]
REJECTED_STATEMENTS = [
    "SELECT 1; COMMIT; DELETE FROM t; COMMIT",
    "SELECT 1; ROLLBACK; BEGIN READ WRITE; DROP TABLE t; COMMIT; SELECT 1",
    "SELECT 1 /* ' */; COMMIT; DELETE FROM t; COMMIT -- '",
    "COMMIT; DELETE FROM t RETURNING *",
    "DELETE FROM t RETURNING *",
    "-- nothing",
]


@pytest.fixture(scope="module")
def postgresql_location():
    with (
        tempfile.TemporaryDirectory() as directory,
        run_postgres(Path(directory), "s3cret") as port,
    ):
        location = f"mlflow:s3cret@127.0.0.1:{port}/mlflow"
        engine = sqlalchemy.create_engine(f"postgresql://{location}", poolclass=sqlalchemy.NullPool)
        with engine.begin() as connection:
            connection.exec_driver_sql("CREATE TABLE t AS SELECT 1 AS x UNION SELECT 2")
        yield location


@pytest.fixture(scope="module", params=["sqlite", "postgres", "postgresql+psycopg2"])
def url(request, module_directory):
    if request.param != "sqlite":
        return f"{request.param}://{request.getfixturevalue('postgresql_location')}"
    with closing(sqlite3.connect("shop.db")) as connection:
        connection.execute("CREATE TABLE t AS SELECT 1 AS x UNION SELECT 2")
    return "sqlite:///shop.db"


def read_column(url, sql):
    return cast_to_text(read_table(make_source(url, sql), ReadOptions()).columns["x"]).to_pylist()


@pytest.mark.parametrize("sql", VALID_QUERIES)
def test_single_select_statement_runs(url, sql):
    assert sorted(read_column(f" {url}", sql)) == ["1", "2"]
    _check_select_tokens(sql)


@pytest.mark.parametrize(
    "sql",
    [
        *REJECTED_STATEMENTS,
        r"SELECT '\'; COMMIT; DELETE FROM t; COMMIT; --'",
        "SELECT $$'$$; COMMIT; DELETE FROM t; COMMIT; --'",
        "WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone",
        "SELECT set_config('transaction_read_only', 'off', true) AS x",
        "DO $$ BEGIN COMMIT; DELETE FROM t; COMMIT; END $$",
        "VACUUM INTO 'copy.db'",
        "ATTACH 'copy.db' AS copy",
    ],
)
def test_writing_statement_is_rejected_without_side_effects(url, sql):
    with pytest.raises(InputError, match="one SELECT"):
        read_column(url, sql)
    assert len(read_column(url, "SELECT * FROM t")) == 2
    assert not Path("copy.db").exists()


@pytest.mark.parametrize("sql", REJECTED_STATEMENTS)
def test_token_check_rejects_all_but_single_select(sql):
    with pytest.raises(InputError, match="one SELECT"):
        _check_select_tokens(sql)


@pytest.mark.parametrize("sql_type", ["date", "timestamp", "timestamptz"])
def test_unbounded_dates_are_read_as_text(postgresql_location, sql_type):
    sql = f"SELECT unnest(ARRAY['2024-03-01', 'infinity', '-infinity']::{sql_type}[]) AS x"
    first, *unbounded = read_column(f"postgresql://{postgresql_location}", sql)
    assert first.startswith("2024-03-01")
    assert unbounded == ["infinity", "-infinity"]


@pytest.mark.parametrize("scheme", ["postgresql", "postgresql+psycopg2"])
def test_uuids_are_read_as_text(postgresql_location, scheme):
    expected = "00000000-0000-0000-0000-000000000003"
    sql = f"SELECT '{expected}'::uuid AS x"
    assert read_column(f"{scheme}://{postgresql_location}", sql) == [expected]

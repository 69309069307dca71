"""Training, prediction and evaluation on SQL queries, and on Polars and Arrow tables."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sqlalchemy

import ann_exp
from ann_exp import InputError
from ann_exp.urls import redact_url
from tests import support
from tests.support import QUICK_OPTIONS, make_customers, run_cli
from tests.team import run_postgres

FRAME = make_customers(500)
PASSWORD = "s3cr/et:word"
PASSWORD_PREFIX = "s3cr"  # URL encoding leaves this unchanged.
SELECT_ALL = "SELECT * FROM customers ORDER BY customer_id"


@pytest.fixture(scope="module")
def postgresql_url():
    directory = Path(tempfile.mkdtemp())
    with run_postgres(directory, PASSWORD) as port:
        yield f"postgresql://mlflow:{PASSWORD}@127.0.0.1:{port}/mlflow"
    shutil.rmtree(directory)


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def url(request, module_directory):
    url = (
        "sqlite:///shop.db"
        if request.param == "sqlite"
        else request.getfixturevalue("postgresql_url")
    )
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    types = {"income": sqlalchemy.Numeric(10, 2), "joined": sqlalchemy.Date}
    FRAME.assign(joined=pd.to_datetime(FRAME.joined).dt.date).to_sql(
        "customers", engine, index=False, dtype=types
    )
    return url


@pytest.fixture(scope="module")
def expected(module_directory):
    """Register the model "shop", and return its predictions for `FRAME`."""
    ann_exp.train(FRAME, target="left", name="shop", **QUICK_OPTIONS)
    return ann_exp.load("shop").predict(FRAME)


def read_store_bytes():
    return b"".join(
        path.read_bytes()
        for path in [*Path().glob("mlflow.db*"), *Path().glob("mlruns/**/*.*")]
        if path.is_file()
    )


def assert_password_is_not_stored():
    assert PASSWORD_PREFIX.encode() not in read_store_bytes()


def test_training_on_query_reproduces_model_and_stores_no_password(url, expected):
    result = ann_exp.train(url, query=SELECT_ALL, target="left", name="shop", **QUICK_OPTIONS)
    assert result.standing == "unchanged"
    assert PASSWORD_PREFIX not in repr(result)
    assert_password_is_not_stored()


def test_query_predictions_match_data_frame_predictions(url, expected):
    sql = "-- it's 100% :safe\nSELECT * FROM customers WHERE country NOT LIKE '%;:x' ORDER BY 1;"
    result = ann_exp.predict("shop", url, query=sql, quiet=True)
    pd.testing.assert_frame_equal(result.predictions, expected)
    assert_password_is_not_stored()


def test_evaluate_prints_and_stores_no_password(url, expected):
    process = run_cli("evaluate", "shop", url, "--query", SELECT_ALL, "--json")
    assert PASSWORD_PREFIX not in process.stdout + process.stderr
    assert_password_is_not_stored()


def test_empty_query_result_writes_header_only(url, expected, tmp_path):
    sql = "SELECT * FROM customers WHERE age < 0"
    run_cli("predict", "shop", url, "--query", sql, "-o", tmp_path / "empty.csv")
    assert len(pd.read_csv(tmp_path / "empty.csv")) == 0
    assert_password_is_not_stored()


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM customers",
        "SELECT 1; COMMIT; DROP TABLE customers",
        "WITH gone AS (DELETE FROM customers RETURNING *) SELECT * FROM gone",
        "SELECT * INTO copy FROM customers",
        "SELECT * FROM nowhere",
    ],
)
def test_rejected_query_changes_nothing(url, expected, sql):
    process = run_cli("predict", "shop", url, "--query", sql, "-o", "x.csv", status=2)
    assert PASSWORD_PREFIX not in process.stderr
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    assert sqlalchemy.inspect(engine).get_table_names() == ["customers"]
    assert len(pd.read_sql(SELECT_ALL, engine)) == len(FRAME)
    assert not Path("x.csv").exists()


def test_connection_errors_contain_no_password(postgresql_url, expected):
    wrong_url = postgresql_url.replace("word", "wrong")
    for url, options in (
        (wrong_url, ["--query", SELECT_ALL]),
        (wrong_url, []),
        (wrong_url.replace("/et", "@et"), ["--query", SELECT_ALL]),
    ):
        for command in (["train", url, "--target", "left"], ["evaluate", "shop", url]):
            stderr = run_cli(*command, *options, status=2).stderr
            assert PASSWORD_PREFIX not in stderr
            assert "wrong" not in stderr
    assert_password_is_not_stored()


def test_mlflow_run_prints_and_stores_no_password(postgresql_url, expected):
    parameters = ["model=shop", f"input={postgresql_url}", f"query={SELECT_ALL}", "output=run.csv"]
    options = [f"-P{parameter}" for parameter in parameters]
    process = support.run_process(
        support.MLFLOW_PATH, "run", support.ROOT, "-e", "predict", *options
    )
    assert len(pd.read_csv("run.csv")) == len(FRAME)
    assert PASSWORD_PREFIX not in process.stderr
    assert_password_is_not_stored()


@pytest.mark.parametrize(
    "login", ["u:p@ss?x@h/d", "h/d?password=p@ss", "u:p/ss@h/d?sslmode=require"]
)
def test_redacted_url_has_no_login_or_query(login):
    assert redact_url(f"postgresql://{login}") == "postgresql://h/d"


def test_uuid_and_infinite_date_are_written_as_text(postgresql_url, expected):
    identifier = "00000000-0000-0000-0000-000000000003"
    sql = (
        f"SELECT '{identifier}'::uuid AS id, 'infinity'::date AS valid_to, 40 AS age, "
        "3000 AS income, 'France' AS country, 'yes' AS member, '2021-01-01'::date AS joined"
    )
    ann_exp.predict(
        "shop", postgresql_url, "ids.csv", query=sql, carry=["id", "valid_to"], quiet=True
    )
    written = support.read_csv_as_text("ids.csv")
    assert written.loc[0, ["id", "valid_to"]].tolist() == [identifier, "infinity"]


def test_missing_database_is_not_created(expected):
    with pytest.raises(InputError, match="no database file"):
        ann_exp.predict("shop", "sqlite:///typo.db", query=SELECT_ALL)
    assert not Path("typo.db").exists()


def test_carried_column_may_be_null_in_first_chunk(expected):
    frame = pd.concat([FRAME] * 40, ignore_index=True)  # One fetch has at most 16,384 rows.
    frame["note"] = [None] * (len(frame) - 1) + [7]
    with closing(sqlite3.connect("large.db")) as connection:
        frame.to_sql("rows", connection, index=False, dtype={"note": "INTEGER"})
    ann_exp.predict(
        "shop",
        "sqlite:///large.db",
        "out.parquet",
        query="SELECT * FROM rows",
        carry="note",
        quiet=True,
    )
    assert pd.read_parquet("out.parquet").note.iloc[-1] == "7"


@pytest.mark.parametrize(
    "convert",
    [
        pa.table,
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).with_columns(
            pl.col("country").cast(pl.Categorical), pl.col("joined").str.to_date()
        ),
    ],
)
def test_polars_and_arrow_tables_read_like_pandas(expected, convert):
    rows = convert(FRAME)
    pd.testing.assert_frame_equal(ann_exp.predict("shop", rows, quiet=True).predictions, expected)
    pd.testing.assert_frame_equal(ann_exp.load("shop").predict(rows), expected)
    training_row_count = len(FRAME) * 4 // 5  # The default holdout is a fifth of the rows.
    assert ann_exp.evaluate("shop", rows, quiet=True).trained_rows == training_row_count

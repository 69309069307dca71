"""`predict --output URL --table NAME` writes to a table what it would write to a file."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import ann_exp
from ann_exp import InputError
from tests.support import QUICK_OPTIONS, make_customers, run_cli, run_cli_json

ROWS = make_customers(100, seed=1)


@pytest.fixture(scope="module", autouse=True)
def _train_model(module_directory):
    ann_exp.train(make_customers(), target="left", name="shop", **QUICK_OPTIONS)


@pytest.fixture
def database(tmp_path):
    path = tmp_path / "shop.db"
    with closing(sqlite3.connect(path)) as connection:
        ROWS.to_sql("customers", connection, index=False)
    return path


def read_table(database, name):
    with closing(sqlite3.connect(database)) as connection:
        return pd.read_sql(f"SELECT * FROM {name}", connection)


def make_arguments(database, table_name):
    url = f"sqlite:///{database}"
    query = "SELECT * FROM customers"
    return ["predict", "shop", url, "--query", query, "--output", url, "--table", table_name]


def test_one_sqlite_file_is_both_input_and_output(database):
    result = run_cli_json(*make_arguments(database, "scores"))
    assert (result["output"], result["table"]) == (f"sqlite:///{database}", "scores")
    expected = ann_exp.load("shop").predict(ROWS).assign(model_version=1)
    assert "customer_id" in expected
    pd.testing.assert_frame_equal(read_table(database, "scores"), expected, check_dtype=False)


def test_input_table_is_not_replaced(database):
    result = run_cli(*make_arguments(database, "Customers"), "--if-exists", "replace", status=2)
    assert "the input is never replaced" in result.stderr
    assert read_table(database, "customers").shape == ROWS.shape


def test_mlflow_store_is_not_written():
    with pytest.raises(InputError, match="holds an MLflow store"):
        ann_exp.predict("shop", ROWS, "sqlite:///mlflow.db", table="runs", if_exists="replace")


def test_partitions_go_to_one_table(tmp_path):
    (tmp_path / "input").mkdir()
    ROWS[:60].to_csv(tmp_path / "input/1.csv", index=False)
    ROWS[60:].to_parquet(tmp_path / "input/2.parquet")
    ann_exp.predict("shop", tmp_path / "input", f"sqlite:///{tmp_path}/new.db", table="scores")
    assert list(read_table(tmp_path / "new.db", "scores").customer_id) == list(ROWS.customer_id)


def test_too_many_rejects_leave_the_table_unchanged(database, tmp_path):
    options = {"table": "scores", "if_exists": "replace", "rejects": tmp_path / "rejects.csv"}
    rows = ROWS.astype({"age": str})
    rows.loc[0, "age"] = "old"
    ann_exp.predict("shop", rows, f"sqlite:///{database}", **options)
    rows.loc[:9, "age"] = "old"
    with pytest.raises(InputError, match="10 of 100 rows"):
        ann_exp.predict("shop", rows, f"sqlite:///{database}", **options)
    assert list(read_table(database, "scores").customer_id) == list(ROWS.customer_id[1:])


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("sqlite:///new.db", {}, "add --table NAME"),
        ("scores.csv", {"table": "scores"}, "need a database URL"),
        ("scores.csv", {"if_exists": "append"}, "need a database URL"),
    ],
)
def test_table_options_need_each_other(output, options, message):
    with pytest.raises(InputError, match=message):
        ann_exp.predict("shop", ROWS, output, **options)
    assert not Path("new.db").exists()

"""Passwords are redacted from messages, exceptions and the MLflow store."""

import os
import time
import traceback
from pathlib import Path

import pytest

import ann_exp
from ann_exp.errors import redact_credentials
from ann_exp.urls import is_url, redact_url
from tests import support
from tests.support import MLFLOW_PATH, ROOT, make_customers, run_cli

POSTGRESQL_URL = "postgresql://me:s3cret@127.0.0.1:1/shop"
JDBC_URL = "jdbc:postgresql://127.0.0.1:1/shop?user=me&password=s3cret"
CONNECTION_STRINGS = [
    POSTGRESQL_URL,
    " postgresql://me:s3cret@127.0.0.1:1/shop",
    "postgresql://me:s3cret/s3cret@s3cret s3cret@127.0.0.1:1/shop",
    "postgresql://me@server:s3cret@127.0.0.1:1",
    "postgresql://127.0.0.1:1/shop?user=me&password=s3cret&s3cret",
    "postgres://me:12s3cret?s3cret#s3cret@127.0.0.1:1/shop",
    JDBC_URL,
    "jdbc:postgresql://me:s3cret@127.0.0.1:1/shop",
    "jdbc:sqlserver://127.0.0.1:1;user=me;password={s3cret;s3cret};encrypt=true",
    "jdbc:oracle:thin:me/s3cret@127.0.0.1:1:shop",
    "host=127.0.0.1 port=1 user=me password=s3cret dbname=shop",
    "password = 's3cret \\' s3cret' host=127.0.0.1 port=1",
    "Driver={ODBC Driver 18};Server=127.0.0.1,1;UID=me;PWD=s3cret s3cret;",
    "PWD={s3cret;s3cret};DSN=shop",
    "mssql+pyodbc:///?odbc_connect=Server%3D127.0.0.1%2C1%3BPWD%3Ds3cret",
    "me:s3cret@127.0.0.1:1/shop",
    "me/s3cret@127.0.0.1:1/shop",
    "me/s3cret@localhost:1521/shop",
    "me/s3cret/s3cret@s3cret@localhost:1521:shop",
    'me/"s3cret s3cret"@127.0.0.1/shop',
    "me/s3cret@//localhost/shop",
    "me/s3cret@[::1]:1521/shop",
    "me/s3cret@tcps://localhost/shop",
    "me/s3cret@(DESCRIPTION=(ADDRESS=(HOST=127.0.0.1)(PORT=1)))",
]


@pytest.fixture(scope="module")
def table_path(module_directory):
    make_customers(50).to_csv("shop.csv", index=False)
    return "shop.csv"


@pytest.mark.parametrize("connection_string", CONNECTION_STRINGS)
def test_exceptions_and_their_causes_contain_no_password(table_path, connection_string):
    Path("shop.yaml").write_text(
        f"data: {table_path}\ntarget: left\ntest_data: |-2\n  {connection_string}\n"
    )
    calls = [
        lambda: ann_exp.train(connection_string, target="left"),
        lambda: ann_exp.train(connection_string, target="left", query="SELECT 1"),
        lambda: ann_exp.train(table_path, target="left", test_data=connection_string),
        lambda: ann_exp.train("shop.yaml"),
        lambda: ann_exp.predict("shop", connection_string),
    ]
    for call in calls:
        with pytest.raises(ann_exp.InputError) as raised:
            call()
        assert "s3cret" not in "".join(traceback.format_exception(raised.value))
    assert "s3cret" not in redact_url(connection_string)


@pytest.mark.parametrize(
    "arguments",
    [
        ["train", "host=127.0.0.1", "password=s3cret"],
        ["train", "shop.csv", "--trials", POSTGRESQL_URL],
        [POSTGRESQL_URL],
    ],
)
def test_usage_errors_contain_no_password(arguments):
    assert "s3cret" not in run_cli(*arguments, status=2).stderr


@pytest.mark.parametrize(
    "text",
    [
        "The server at http://127.0.0.1:5000 has no models:/shop@champion.",
        "There is no MLflow store at sqlite:////home/me@corp/mlflow.db.",
        r"There is no file C:\Users\me@corp\shop.csv.",
        "Add --missing password=VALUE, --kind token=category or --missing has_password=0.",
        "It looks like postgresql://user@host/database.",
        "Line 3, column 'email': 'me@example.com' is no number.",
        "There is no file exports/me@corp.com/shop.csv.",
        "There is no file exports/sales@2024-01-01T10:30.csv.",
        "There is no file exports/hosts@10.0.0.1.csv.",
        "Compare shop/2 with shop@champion, or team/shop@champion: 12 versions.",
    ],
)
def test_text_without_credentials_is_unchanged(text):
    assert redact_credentials(text) == text


def test_unclosed_quote_with_many_escapes_is_redacted_without_backtracking():
    assert redact_credentials("host=db password='" + r"\a" * 100) == "host=db "


@pytest.mark.parametrize("path", ["exports/me@corp/shop.csv", "shop@champion", "a/b@10.0.0.1.csv"])
def test_path_with_at_sign_is_not_a_connection_string(path):
    assert not is_url(path)


@pytest.mark.parametrize("unit", ["(a/b", "a/b@", "=a/b@c", "a"])
def test_oracle_login_search_is_linear(unit):
    text = unit * (200_000 // len(unit))  # A quadratic search of this length takes minutes.
    start = time.process_time()
    assert redact_credentials(text) == text
    assert time.process_time() - start < 5


@pytest.mark.slow
@pytest.mark.parametrize("mlflow_options", [[], ["--experiment-name=other", "--env-manager=local"]])
def test_mlflow_run_prints_and_stores_no_password(directory, monkeypatch, mlflow_options):
    monkeypatch.setenv("PATH", f"{support.SCRIPTS}{os.pathsep}{os.environ['PATH']}")
    parameters = {
        "dataset": "host=127.0.0.1 port=1 password=s3cret",
        "test_data": JDBC_URL,
        "target": "left",
    }
    options = [f"-P{name}={value}" for name, value in parameters.items()]
    process = support.run_process(MLFLOW_PATH, "run", ROOT, *options, *mlflow_options, status=1)
    assert "--test-data takes a file" in process.stderr
    assert "s3cret" not in process.stdout + process.stderr
    assert not any(
        b"s3cret" in path.read_bytes() for path in directory.rglob("*") if path.is_file()
    )

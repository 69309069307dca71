"""The lineage of a search names its real source and caller, and holds no credential."""

import sys
from pathlib import Path

from ann_exp.io.readers.sql_query import SqlQuery
from ann_exp.launcher_context import COMMAND_ARGUMENTS, LAUNCH_DIRECTORY_VARIABLE
from ann_exp.runtime.parsing.table import make_table_from_frame
from ann_exp.tracking.lineage import deserialize_lineage, serialize_lineage
from ann_exp.workflows.train.lineage_capture import capture_lineage, describe_source
from tests.support import make_customers

CUSTOMERS = make_customers(30)
TABLE = make_table_from_frame(CUSTOMERS)
IN_MEMORY = describe_source(CUSTOMERS, TABLE)
URL = "postgresql://ann:hunter2@127.0.0.1/shop?sslpassword=hunter3"


def test_query_and_command_are_redacted(directory):
    source = describe_source(SqlQuery(URL, "SELECT * FROM customers"), TABLE)
    with COMMAND_ARGUMENTS.set(["train", URL, f"--data={URL}", "--query", source.query]):
        lineage = capture_lineage(source, None)
    assert source.location == "postgresql://127.0.0.1/shop"
    assert lineage.command == (
        f"ann-exp train {source.location} --data={source.location} "
        "--query 'SELECT * FROM customers'"
    )
    assert "hunter" not in serialize_lineage(lineage)


def test_relative_sqlite_url_becomes_absolute(directory):
    source = describe_source(SqlQuery("sqlite:///shop.db", "SELECT 1"), TABLE)
    assert source.location == f"sqlite:///{directory}/shop.db"


def test_python_call_records_its_script(directory):
    lineage = capture_lineage(IN_MEMORY, IN_MEMORY)
    assert (lineage.caller, lineage.command) == ("script", str(Path(__file__).resolve()))
    assert deserialize_lineage(serialize_lineage(lineage)) == lineage


def test_notebook_cell_records_its_notebook(directory, monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", sys.modules.get("ipykernel"))
    namespace = {
        "__session__": "/project/churn.ipynb",
        "capture": capture_lineage,
        "data": IN_MEMORY,
    }
    lineage = eval("capture(data, None)", namespace)
    assert (lineage.caller, lineage.command) == ("notebook", "/project/churn.ipynb")


def test_launcher_supplies_the_directory_of_the_user(directory, monkeypatch):
    (directory / "user").mkdir()
    monkeypatch.setenv(LAUNCH_DIRECTORY_VARIABLE, str(directory / "user"))
    assert capture_lineage(IN_MEMORY, None).directory == str(directory / "user")

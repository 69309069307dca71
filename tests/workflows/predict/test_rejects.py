"""`predict --rejects` puts every input row in exactly one of its two outputs."""

import csv
import io
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

import ann_exp
from ann_exp import InputError
from ann_exp.tracking.runs import get_scoring_experiment_name
from tests.support import (
    QUICK_OPTIONS,
    list_runs,
    make_customers,
    read_csv_as_text,
    run_cli,
    save_external_classifier,
)

ROWS = make_customers(100, seed=1).astype(str)
FAULTS = ("number", "date", "two cells", "short", "long")


@pytest.fixture(scope="module", autouse=True)
def _train_model(module_directory):
    ann_exp.train(make_customers(), target="left", name="shop", **QUICK_OPTIONS)


@pytest.fixture
def run_predict(tmp_path):
    """Score a source into `output` and rejects.csv, which are in `tmp_path`."""

    def run(source, output="scores.csv", model="shop", **options):
        options = {"rejects": tmp_path / "rejects.csv", "quiet": True} | options
        return ann_exp.predict(model, source, output and tmp_path / output, **options)

    return run


def corrupt_rows(*indices, column="age", cell="old"):
    rows = ROWS.copy()
    rows.loc[list(indices), column] = cell
    return rows


def write_csv(path, rows):
    path.parent.mkdir(exist_ok=True)
    rows.to_csv(path, index=False)
    return path


def write_faulty_csv(path, rows, faults, rng):
    """Write `rows` with `faults`, empty lines and multi-line cells. Return each row's line."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator=str(rng.choice(["\n", "\r\n"])))
    writer.writerow(rows.columns)
    lines = []
    for index, row in enumerate(rows.to_dict("records")):
        fault = faults.get(index)
        if fault in ("number", "two cells"):
            row["income"] = "lots"
        if fault in ("date", "two cells"):
            row["joined"] = "2021-02-30"
        if rng.random() < 0.1:
            row["left"] = 'two\n"lines"'
        if rng.random() < 0.1:
            text.write(rng.choice(["\n", ",,\n", ",,,,,,\n"]))
        cells = list(row.values())
        lines.append(text.getvalue().count("\n") + 1)
        writer.writerow({"short": cells[:3], "long": [*cells, "x"]}.get(fault, cells))
    path.write_text(text.getvalue(), encoding="utf-8", newline="")
    return lines


@pytest.mark.parametrize("seed", range(12))
def test_every_row_is_in_exactly_one_output(seed, run_predict, tmp_path, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr("ann_exp.io.readers.delimited._BLOCK_BYTES", int(rng.integers(300, 3000)))
    rows = make_customers(400, seed=seed)
    # A run of faults at either end fills whole chunks.
    edge_indices = [range(12), range(388, 400), []][seed % 3]
    indices = sorted({*edge_indices, *rng.choice(len(rows), 8).tolist()})
    faults = {index: rng.choice(FAULTS) for index in indices}
    lines = write_faulty_csv(tmp_path / "input.csv", rows, faults, rng)

    result = run_predict(tmp_path / "input.csv")

    scores = pd.read_csv(result.output, dtype={"customer_id": str})
    rejects = read_csv_as_text(result.rejects)
    expected = ann_exp.load("shop").predict(rows.drop(index=indices))
    assert list(scores.customer_id) == list(expected.customer_id)
    np.testing.assert_allclose(scores.probability_Yes, expected.probability_Yes, atol=1e-5)
    assert list(rejects.line) == [str(lines[index]) for index in indices]
    assert list((rejects.customer_id + rejects.unparsed_row).str[:7]) == list(
        rows.customer_id[indices]
    )
    causes = {
        "number": "column 'income' is not a number",
        "date": "column 'joined' is not a date",
        "two cells": "column 'income' is not a number; column 'joined' is not a date",
        "short": "the row has 3 cells, but the header has 7",
        "long": "the row has 8 cells, but the header has 7",
    }
    assert list(rejects.cause) == [causes[fault] for fault in faults.values()]
    assert (result.rows, result.rejected_rows) == (len(scores), len(indices))


def test_five_percent_pass_and_the_run_has_the_count(tmp_path):
    path = write_csv(tmp_path / "input.csv", corrupt_rows(*range(5)))
    outputs = ["--output", tmp_path / "scores.csv", "--rejects", tmp_path / "rejects.csv"]
    assert "Rejected 5 unreadable rows" in run_cli("predict", "shop", path, *outputs).stderr
    metrics = list_runs(MlflowClient("sqlite:///mlflow.db"), get_scoring_experiment_name("shop"))[
        0
    ].data.metrics
    assert (metrics["rows"], metrics["rejected_rows"]) == (95, 5)


@pytest.mark.parametrize("bad_row_count", [6, 100])
def test_over_five_percent_fail_and_change_no_file(bad_row_count, run_predict, tmp_path):
    for name in ("scores.csv", "rejects.csv"):
        (tmp_path / name).write_text("previous")
    with pytest.raises(InputError, match=rf"{bad_row_count} of 100 .*\n  line 1: column 'age'"):
        run_predict(corrupt_rows(*range(bad_row_count), cell="private"))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["previous"] * 2
    run = list_runs(MlflowClient("sqlite:///mlflow.db"), get_scoring_experiment_name("shop"))[0]
    assert (run.info.status, run.data.metrics["rejected_rows"]) == ("FAILED", bad_row_count)
    assert "private" not in str(run.data.tags)


def test_file_of_only_malformed_rows_fails(run_predict, tmp_path):
    (tmp_path / "input.csv").write_text(",".join(ROWS) + "\n" + "1,2,3,4,5,6,7,8\n" * 3)
    with pytest.raises(InputError, match="3 of 3 rows"):
        run_predict(tmp_path / "input.csv")


def test_clean_input_replaces_stale_rejects(run_predict):
    run_predict(corrupt_rows(3))
    rejects = read_csv_as_text(run_predict(ROWS).rejects)
    assert rejects.empty
    assert list(rejects) == ["line", "cause", "unparsed_row", *ROWS]


@pytest.mark.parametrize("extension", ["csv", "parquet", "xlsx"])
def test_rejected_text_stays_text(extension, run_predict, tmp_path):
    rows = corrupt_rows(3, cell="=1+1").assign(line="mine")
    path = run_predict(rows, rejects=tmp_path / f"rejects.{extension}").rejects
    read_workbook = partial(pd.read_excel, engine="calamine")
    readers = {"csv": pd.read_csv, "parquet": pd.read_parquet, "xlsx": read_workbook}
    (row,) = readers[extension](path).itertuples()
    assert (row.line, row.line_input) == (4, "mine")
    assert row.age == ("'=1+1" if extension == "csv" else "=1+1")


def test_returned_predictions_keep_the_index_of_the_scored_rows(run_predict):
    rows = corrupt_rows(0, 50).set_axis(range(1000, 1100))
    predictions = run_predict(rows, None, reasons=1).predictions
    assert list(predictions.index) == list(rows.index.drop([1000, 1050]))
    assert list(predictions.customer_id) == list(rows.customer_id[predictions.index])


def test_query_rows_are_numbered_from_one(run_predict, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        corrupt_rows(7).to_sql("customers", connection, index=False)
    result = run_predict(f"sqlite:///{tmp_path}/shop.db", query="SELECT * FROM customers")
    assert list(pd.read_csv(result.rejects).line) == [8]


def test_workbook_rows_have_the_sheet_row_number(run_predict, tmp_path):
    corrupt_rows(7).to_excel(tmp_path / "input.xlsx", index=False, startrow=2)
    assert list(pd.read_csv(run_predict(tmp_path / "input.xlsx").rejects).line) == [11]


def test_json_line_that_is_not_an_object_is_rejected(run_predict, tmp_path):
    lines = corrupt_rows(7).to_json(orient="records", lines=True).splitlines()
    lines[2] = '{"age": 4'
    (tmp_path / "input.jsonl").write_text("\n".join(["", *lines]))
    result = run_predict(tmp_path / "input.jsonl")
    rejects = read_csv_as_text(result.rejects)
    assert list(rejects.line) == ["4", "9"]
    assert (result.rows, rejects.unparsed_row[0]) == (98, lines[2])


def test_external_model_rejects_rows(run_predict, tmp_path):
    model_path = save_external_classifier(tmp_path / "model", make_customers())
    ann_exp.challenge("shop", model_path, make_customers(seed=2), quiet=True)
    rows = corrupt_rows(4)
    rows.loc[9, "income"] = "lots"
    result = run_predict(rows, model="shop/2")
    ann_exp.promote("shop", 1)
    assert list(pd.read_csv(result.rejects).line) == [5, 10]
    assert result.rows == 98


@pytest.mark.parametrize("output", ["scores", "scores.csv"])
def test_limit_is_for_all_partitions_together(output, run_predict, tmp_path):
    rows = corrupt_rows(0, 1, 2, 90)
    first = write_csv(tmp_path / "input/1.csv", rows[:10])
    second = write_csv(tmp_path / "input/2.csv", rows[10:])
    for _ in range(2):  # A rerun reports the same rejects.
        result = run_predict(tmp_path / "input", output)
        rejects = pd.read_csv(result.rejects)
        assert list(rejects.partition) == [str(first)] * 3 + [str(second)]
        assert list(rejects.line) == [2, 3, 4, 82]
    paths = sorted(result.output.glob("*.csv")) or [result.output]
    scores = pd.concat(map(read_csv_as_text, paths))
    assert list(scores.customer_id) == list(rows.customer_id.drop([0, 1, 2, 90]))
    assert {path.name for path in tmp_path.iterdir()} == {"input", output, "rejects.csv"}
    with pytest.raises(InputError, match="is not a number"):
        run_predict(tmp_path / "input", output, rejects=None)


@pytest.mark.parametrize("output", ["scores", "scores.csv"])
def test_too_many_rejects_publish_no_partition(output, run_predict, tmp_path):
    write_csv(tmp_path / "input/1.csv", ROWS)
    write_csv(tmp_path / "input/2.csv", corrupt_rows(*range(11)))
    with pytest.raises(InputError, match="11 of 200 rows"):
        run_predict(tmp_path / "input", output)
    assert [path.name for path in tmp_path.iterdir()] == ["input"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS.drop(columns="age"), "has no column 'age'"),
        (corrupt_rows(3, column="joined", cell="03/04/2021"), "--date-order"),
    ],
)
def test_problem_of_the_whole_file_stops_the_job(rows, message, run_predict, tmp_path):
    with pytest.raises(InputError, match=message):
        run_predict(rows)
    assert not list(tmp_path.iterdir())


def test_date_against_the_stated_order_is_rejected(run_predict):
    rows = corrupt_rows(3, column="joined", cell="04/25/2021")
    rejects = pd.read_csv(run_predict(rows, date_order="day-first").rejects)
    assert list(rejects.cause) == ["column 'joined' is not day-first"]


def test_unclosed_quote_stops_the_job(run_predict, tmp_path):
    lines = ROWS.to_csv(index=False).splitlines()
    lines[90] = f'"{lines[90]}'
    (tmp_path / "input.csv").write_text("\n".join(lines), encoding="utf-8")
    with pytest.raises(InputError, match="line 91: a quote is not closed"):
        run_predict(tmp_path / "input.csv")


@pytest.mark.parametrize(
    ("source", "output", "rejects", "message"),
    [
        ("input/1.csv", "scores.csv", "input/1.csv", "is the input"),
        ("input/1.csv", "scores.csv", "input/../scores.csv", "is the --output"),
        ("input/1.csv", "scores.csv", "rejects.db", "must end in"),
        ("input", "scores.csv", "input/rejects.csv", "overlaps the input"),
    ],
)
def test_rejects_path_is_checked(source, output, rejects, message, run_predict, tmp_path):
    write_csv(tmp_path / "input/1.csv", ROWS)
    with pytest.raises(InputError, match=message):
        run_predict(tmp_path / source, output, rejects=Path(tmp_path, rejects))

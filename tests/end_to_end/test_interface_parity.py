"""Equal values get equal predictions through every interface, file format and batch size."""

import json
from functools import partial
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import ann_exp
from tests import support
from tests.support import QUICK_OPTIONS

MODEL_URI = "models:/orders/1"
SECRET = "tok_4f9a8b7c6d"


def make_orders(row_count, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "order_id": random.integers(4 * 10**12, 5 * 10**12, row_count),
            "kg": random.integers(1_000, 9_999, row_count) / 1000,
            "rate": random.integers(1, 90, row_count) / 100,
            "product": random.choice([40012345678918, 40012345678925, 40012345678932], row_count),
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(300, size=row_count), "D"),
            "stamp": 1_700_000_000 + random.integers(4_000, size=row_count),
            "use (per h) ": random.choice([0.5, 1.5, 2.5, np.nan], row_count),
            "token": SECRET,
        }
    )
    signal = frame.kg + 9 * frame.rate + frame["product"] % 30 / 5 + frame.stamp % 10_000 / 500
    return frame.assign(y=signal + frame.day.dt.month / 3 + random.normal(size=row_count))


def format_european(frame):
    """Format the cells of `frame` as a European spreadsheet exports them."""
    return frame.assign(
        kg=frame.kg.map("{:.3f}".format).str.replace(".", ","),
        rate=frame.rate.map("{:.0%}".format),
        day=frame.day.dt.strftime("%d/%m/%y"),
    )


def save_workbook(frame, path):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as workbook:
        sheet = workbook.add_worksheet()
        cells = frame.astype(object).where(frame.notna(), None)
        for row_index, row in enumerate([list(frame), *cells.itertuples(index=False)]):
            sheet.write_row(row_index, 0, row)


@pytest.fixture(scope="module")
def trained_model(module_directory):
    format_european(make_orders(600, 0)).to_csv("orders.csv", sep=";", decimal=",", index=False)
    return ann_exp.train("orders.csv", target="y", kind="product=category", **QUICK_OPTIONS)


@pytest.fixture(scope="module")
def post_request(trained_model):
    with support.serve_model(MODEL_URI) as post_request:
        yield post_request


def save_european_csv(frame, path):
    format_european(frame).to_csv(path, sep=";", decimal=",")


def predict_from_file(path, save_table, batch):
    save_table(batch, path)
    return ann_exp.predict(MODEL_URI, path, quiet=True).predictions


def predict_from_served_csv(post_request, batch):
    response = post_request(format_european(batch).to_csv(index=False), "text/csv")
    return pd.DataFrame(response.json()["predictions"])


def predict_from_served_json(post_request, batch):
    records = format_european(batch).to_json(orient="records")
    response = post_request(f'{{"dataframe_records": {records}}}', "application/json")
    return pd.DataFrame(response.json()["predictions"])


def make_csv_lines(row_count):
    frame = format_european(make_orders(row_count, seed=9))
    return frame.to_csv(sep=";", decimal=",", index=False).splitlines()


@pytest.mark.parametrize("seed", range(3))
def test_predictions_match_across_interfaces_formats_and_batches(post_request, seed):
    model = ann_exp.load(MODEL_URI)
    pyfunc = mlflow.pyfunc.load_model(MODEL_URI)
    rows = make_orders(40, seed + 1).drop(columns="y")
    expected = model.predict(rows).prediction
    predictors = [
        partial(predict_from_file, "a.csv", save_european_csv),
        partial(predict_from_file, "a.xlsx", save_workbook),
        partial(predict_from_file, "a.parquet", pd.DataFrame.to_parquet),
        lambda batch: model.predict(format_european(batch)),
        pyfunc.predict,
        lambda batch: pyfunc.predict(format_european(batch).rename(columns=str.strip)),
        partial(predict_from_served_csv, post_request),
        partial(predict_from_served_json, post_request),
    ]
    random = np.random.default_rng(seed)
    for predict in predictors:
        for batch_size in (1, random.integers(2, len(rows))):
            batch = rows.iloc[random.permutation(len(rows))[:batch_size]]
            np.testing.assert_allclose(predict(batch).prediction, expected[batch.index], rtol=1e-5)


def test_server_rejects_invalid_cell_and_quotes_it(post_request):
    response = post_request(make_orders(3, 1).assign(kg="heavy").to_csv(index=False), "text/csv")
    assert response.status_code == 400
    assert "'heavy' is not a number" in response.text


@pytest.mark.usefixtures("trained_model")
def test_cli_predictions_match_in_every_chunk():
    rows = make_orders(50, 9)
    repeat_count = 1500  # enough rows for more than one chunk
    large_table = format_european(pd.concat([rows] * repeat_count))
    large_table.to_csv("large.csv", sep=";", decimal=",", index=False)
    support.run_cli_process("predict", MODEL_URI, "large.csv", "--output", "large_out.csv")
    expected = np.tile(ann_exp.load(MODEL_URI).predict(rows).prediction, repeat_count)
    np.testing.assert_allclose(pd.read_csv("large_out.csv").prediction, expected, rtol=1e-5)


@pytest.mark.usefixtures("trained_model")
def test_long_ids_stored_as_floats_keep_every_digit():
    rows = make_orders(50, 9)
    save_workbook(rows, "ids.xlsx")
    rows.astype({"order_id": float}).to_parquet("ids.parquet")
    for path in ("ids.xlsx", "ids.parquet"):
        ann_exp.predict(MODEL_URI, path, "ids_out.csv", quiet=True)
        written_ids = support.read_csv_as_text("ids_out.csv").order_id.tolist()
        assert written_ids == rows.order_id.astype(str).tolist()


@pytest.mark.usefixtures("trained_model")
def test_drift_artifact_matches_json_output():
    make_orders(50, 9).to_parquet("drift.parquet")
    result = support.run_cli_json("predict", MODEL_URI, "drift.parquet", "-o", "drift_out.csv")
    artifact = mlflow.artifacts.load_text(f"runs:/{result['run_id']}/drift.json")
    assert json.loads(artifact) == result["drift"]


@pytest.mark.usefixtures("trained_model")
def test_keras_export_matches_on_epoch_seconds_column():
    model = ann_exp.load(MODEL_URI)
    rows = make_orders(100, 9)
    outputs = mlflow.keras.load_model(MODEL_URI).predict(model.keras_inputs(rows), verbose=0)
    np.testing.assert_allclose(outputs[:, 0], model.predict(rows).prediction, atol=1e-3)


@pytest.mark.usefixtures("trained_model")
def test_values_of_unused_column_are_not_stored():
    artifacts = [path for path in Path().glob("ml*/**") if path.is_file()]
    assert len(artifacts) >= 20  # The glob did find the artifact directory.
    for path in [*artifacts, Path("mlflow.db")]:
        assert SECRET.encode() not in path.read_bytes(), path


@pytest.mark.usefixtures("trained_model")
@pytest.mark.parametrize("command", [ann_exp.predict, ann_exp.evaluate])
def test_total_row_is_skipped_with_note(command):
    Path("total.csv").write_text("\n".join([*make_csv_lines(30), "Total;150,1;;;;;;;400"]))
    result = command(MODEL_URI, "total.csv", quiet=True)
    assert result.rows == 30
    assert "is a total: left out" in result.notes[0]


@pytest.mark.usefixtures("trained_model")
@pytest.mark.parametrize("command", [ann_exp.predict, ann_exp.evaluate])
def test_units_row_raises_error(command):
    header, *lines = make_csv_lines(30)
    Path("units.csv").write_text("\n".join([header, ";kg;%;;;s;;;EUR", *lines]))
    with pytest.raises(ann_exp.InputError, match="seems to hold units"):
        command(MODEL_URI, "units.csv", quiet=True)

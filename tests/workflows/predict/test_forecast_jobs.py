"""Prediction and evaluation with a model of panel data that was split by time."""

import mlflow
import numpy as np
import pandas as pd
import pytest

import ann_exp
from ann_exp.monitoring.time_variation import TIME_VARIATION_WIDTH
from ann_exp.splitting.row_keys import find_row_keys
from tests.support import QUICK_OPTIONS, make_dataset, read_csv_as_text

KEYS = ["week", "store_id", "item_id"]


def make_panel(first_week, week_count):
    rng = np.random.default_rng(first_week)
    index = pd.MultiIndex.from_product(
        [range(first_week, first_week + week_count), range(1, 5), range(100, 105)], names=KEYS
    )
    frame = index.to_frame(index=False)
    frame["promo"] = rng.integers(2, size=len(frame))
    frame["visitors"] = rng.poisson(200, len(frame))
    signal = frame.week + 10 * frame.store_id + 5 * frame.promo
    frame["units"] = signal + rng.normal(0, 8, len(frame))
    frame["week"] = (pd.Timestamp("2023-01-02") + pd.to_timedelta(frame.week, "W")).astype(str)
    return frame


FUTURE = make_panel(60, 8)
ROWS = FUTURE.drop(columns="units")
LABELS = FUTURE[[*KEYS, "units"]][::-1]


@pytest.fixture(scope="module")
def model_reference(module_directory):
    ann_exp.train(make_panel(0, 60), target="units", time="week", name="sales", **QUICK_OPTIONS)
    return "sales/1"


def test_predictions_carry_time_and_entities(model_reference):
    result = ann_exp.predict(
        model_reference, ROWS, "out.csv", carry="week", fail_on="drift", quiet=True
    )
    assert result.failed_on == []
    output = read_csv_as_text("out.csv")
    assert list(output) == [*KEYS, "prediction", "model_version"]
    assert output[KEYS].equals(ROWS[KEYS].astype(str))


def test_pyfunc_matches_signature_and_loaded_model(model_reference):
    pyfunc = mlflow.pyfunc.load_model(f"models:/{model_reference}")
    predictions = pyfunc.predict(ROWS)
    assert list(predictions) == pyfunc.metadata.get_output_schema().input_names()
    pd.testing.assert_frame_equal(predictions, ann_exp.load(model_reference).predict(ROWS))


def test_keys_in_index_are_not_repeated_as_columns(model_reference):
    model = ann_exp.load(model_reference)
    predictions = model.predict(ROWS.set_index(KEYS)).reset_index()
    pd.testing.assert_frame_equal(predictions, model.predict(ROWS))


def test_time_variation_survives_storage(model_reference):
    model = ann_exp.load(model_reference)
    expected_shape = (len(model.schema.features), TIME_VARIATION_WIDTH)
    assert model.drift_reference.time_variation.shape == expected_shape


@pytest.mark.parametrize("ids", [["store_id", "item_id"], KEYS, None])
def test_label_join_key_includes_time(model_reference, ids):
    labels = LABELS.assign(week=pd.to_datetime(LABELS.week))  # ROWS has them as text.
    result = ann_exp.evaluate(model_reference, ROWS, labels=labels, id=ids, quiet=True)
    assert sorted(result.labels.by) == sorted(KEYS)
    assert result.metrics == pytest.approx(
        ann_exp.evaluate(model_reference, FUTURE, quiet=True).metrics
    )


def test_labels_of_another_week_are_not_joined(model_reference):
    with pytest.raises(ann_exp.InputError, match="'week' has one row"):
        ann_exp.evaluate(model_reference, ROWS[:20], labels=LABELS[:20], id=KEYS[1:], quiet=True)


def make_anonymous_panel():
    """Return a panel whose entity columns have names that do not suggest ids."""
    return make_panel(0, 60).rename(columns={"store_id": "a", "item_id": "b"})


def test_row_keys_of_panel_are_inferred_from_values():
    dataset = make_dataset(make_anonymous_panel(), target="units", split={"time": "week"})
    assert find_row_keys(dataset) == ("week", "a", "b")


def test_row_key_of_single_series_is_time():
    series = make_anonymous_panel().drop_duplicates("week").drop(columns=["a", "b"])
    assert find_row_keys(make_dataset(series, target="units", split={"time": "week"})) == ("week",)


def test_random_split_has_no_row_keys():
    assert find_row_keys(make_dataset(make_anonymous_panel(), target="units")) == ()

"""Training on text, feature crosses, trends and skewed amounts, through every scoring interface."""

from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import ann_exp
from tests.support import QUICK_OPTIONS, make_reviews, make_store_sales

pytestmark = pytest.mark.usefixtures("module_directory")


def assert_flavors_agree(name, rows):
    """Assert that the pyfunc and Keras flavors of version 1 predict as `ann_exp.load` does."""
    uri = f"models:/{name}/1"
    model = ann_exp.load(f"{name}/1")
    expected = model.predict(rows)
    pd.testing.assert_frame_equal(mlflow.pyfunc.load_model(uri).predict(rows), expected)
    outputs = mlflow.keras.load_model(uri).predict(model.keras_inputs(rows), verbose=0)
    np.testing.assert_allclose(outputs, expected.iloc[:, -outputs.shape[1] :], rtol=1e-4, atol=1e-4)


def make_named_reviews(seed):
    """Return reviews with an uninformative `who` column, and a third class that `x` determines."""
    frame = make_reviews(900, seed)
    numbers = np.random.default_rng(seed).integers(700, size=len(frame))
    x = frame.index % 9
    return frame.assign(
        who=[f"Zebulon Quax{number:04}" for number in numbers],
        x=x,
        left=frame.left.where(x < 7, "?!"),
    )


def make_trending_sales(start_day, stop_day):
    rng = np.random.default_rng(start_day)
    days = np.arange(start_day, stop_day)
    frame = pd.DataFrame({"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")})
    frame["x"] = rng.normal(size=len(days)).round(3)
    return frame.assign(y=100 + days / 2 + 5 * frame.x + rng.normal(size=len(days)))


def make_claims(row_count, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, 3)).round(3), columns=list("abc"))
    return frame.assign(y=rng.poisson(np.exp(1.2 * frame.a - 2)) * rng.gamma(4, 250, row_count))


@pytest.fixture(scope="module")
def text_result(module_directory):
    return ann_exp.train(make_named_reviews(0), target="left", name="reviews", **QUICK_OPTIONS)


@pytest.fixture(scope="module")
def trend_results(module_directory):
    """Train a refitted version 1, and a version 2 without a refit, on the same 700 days."""
    sales = make_trending_sales(0, 700)
    first = ann_exp.train(sales, target="y", time="day", name="sales", **QUICK_OPTIONS)
    second = ann_exp.train(sales, name="sales", seed=1, refit=False, **QUICK_OPTIONS)
    return first, second


def test_text_column_is_learned(text_result):
    assert text_result.promoted
    assert text_result.test["roc_auc"] > 0.85


def test_text_columns_have_permutation_importances(text_result):
    uri = f"runs:/{text_result.run_id}/permutation_importance.json"
    importances = mlflow.artifacts.load_dict(uri)
    assert importances["review"] > 0.3 > importances["who"]


@pytest.mark.usefixtures("text_result")
def test_raw_text_is_not_stored():
    paths = [path for path in Path().glob("ml*/**/*.*") if path.is_file()]
    stored = b"".join(path.read_bytes().lower() for path in paths)
    first_row = make_named_reviews(0).iloc[0]
    assert " ".join(first_row.review.split()[:3]).encode() not in stored
    assert first_row.who.lower().encode() not in stored


@pytest.mark.usefixtures("text_result")
def test_text_drift_is_detected_by_length():
    rows = make_named_reviews(1)
    assert ann_exp.predict("reviews", rows, quiet=True).drift.moved == {}
    truncated = rows.assign(review=rows.review.str[:9])
    assert "lengths" in ann_exp.predict("reviews", truncated, quiet=True).drift.moved["review"]


@pytest.mark.usefixtures("text_result")
def test_flavors_agree_on_text_with_missing_values():
    rows = make_named_reviews(1)
    rows.loc[:3, "review"] = None
    assert_flavors_agree("reviews", rows[:60])


def test_keras_model_with_feature_crosses_takes_raw_columns():
    result = ann_exp.train(make_store_sales(5000), target="left", name="stores", **QUICK_OPTIONS)
    assert result.test["r2"] > 0.7
    assert "'store'" in result.notes[-1]
    rows = make_store_sales(50, seed=1).drop(columns="left")
    rows["store"] += rows.index % 2  # Every second store is unseen.
    outputs = mlflow.keras.load_model("models:/stores/1").predict(rows.to_numpy(float), verbose=0)
    expected = ann_exp.load("stores").predict(rows).prediction
    np.testing.assert_allclose(outputs[:, 0], expected, atol=1e-4)


def test_trend_is_extrapolated(trend_results):
    first, _ = trend_results
    assert first.promoted
    assert first.test["rmse"] < 2
    later_sales = make_trending_sales(700, 1000)
    assert ann_exp.evaluate("sales/1", later_sales, quiet=True).metrics["rmse"] < 2


@pytest.mark.usefixtures("trend_results")
def test_flavors_agree_on_trend():
    assert_flavors_agree("sales", make_trending_sales(650, 750))


def test_only_refitted_version_trains_on_holdout(trend_results):
    first, second = trend_results
    sales = make_trending_sales(0, 700)
    assert first.refit
    assert "trained on 700 of" in ann_exp.evaluate("sales/1", sales, quiet=True).notes[0]
    assert not second.refit
    assert "trained on 560 of" in ann_exp.evaluate("sales/2", sales, quiet=True).notes[0]


def test_version_without_refit_cannot_replace_champion_with_later_rows(trend_results):
    _, second = trend_results
    assert not second.promoted
    assert "was trained on later rows than this one" in second.reason


def test_refit_adds_test_levels_and_keeps_pre_refit_scores():
    frame = make_store_sales(400).assign(shop="old", left=lambda rows: rows.year + rows.left)
    frame.loc[:100, "shop"] = "other"
    options = QUICK_OPTIONS | {"target": "left", "test_data": frame[:40].assign(shop="new")}
    unrefitted = ann_exp.train(frame, name="unrefitted", refit=False, **options)
    refitted = ann_exp.train(frame, name="refitted", refit=True, **options)
    assert refitted.test == unrefitted.test

    def load_shop_levels(version):
        schema = ann_exp.load(version).schema
        return schema.features[schema.names.index("shop")].levels

    assert load_shop_levels("unrefitted/1") == ("old", "other")
    assert load_shop_levels("refitted/1") == ("new", "old", "other")


@pytest.mark.parametrize("head", ["log", "linear"])
def test_predicted_amounts_are_non_negative_and_unbiased(head):
    options = QUICK_OPTIONS | {"space": QUICK_OPTIONS["space"] | {"head": head}}
    assert ann_exp.train(make_claims(4000, seed=0), target="y", name=head, **options).promoted
    claims = make_claims(20_000, seed=1)
    predictions = ann_exp.load(head).predict(claims).prediction
    assert predictions.min() >= 0
    assert predictions.mean() == pytest.approx(claims.y.mean(), rel=0.15)
    assert_flavors_agree(head, claims[:50])

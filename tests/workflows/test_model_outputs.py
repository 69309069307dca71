"""What a trained model gives beside predictions: SHAP values, conformal intervals and tables."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import mlflow
import numpy as np
import pandas as pd
import pytest

import ann_exp
from ann_exp import InputError
from ann_exp.runtime.parsing.table import make_table_from_frame
from benchmarks.shapley import compute_exact_shapley
from tests.support import make_customers, make_reviews, make_store_sales, run_cli, serve_model
from tests.workflows.training_options import TWO_LAYER_OPTIONS

NOISE_COLUMN = "c"  # independent of the target, in the tables that have it


def make_heteroscedastic_table(row_count, seed):
    """Return a regression table with a non-negative target, whose noise grows with `b`."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(size=(row_count, 3)).round(4), columns=list("abc"))
    noise = rng.normal(size=row_count) * (0.1 + 2 * frame.b**2)
    return frame.assign(left=(10 * frame.a + 4 * frame.a * frame.b + noise).clip(0).round(4))


def make_trend_table(row_count, seed):
    frame = make_heteroscedastic_table(row_count, seed)
    frame["day"] = np.arange(row_count) + 5_000 * seed
    return frame.assign(left=frame.left + frame.day / 100)


def make_multiclass_table(row_count, seed):
    return make_customers(row_count, seed, "multiclass")


def make_feature_cross_table(row_count, seed):
    return make_store_sales(row_count, seed).assign(c=np.arange(row_count) % 3)


def make_text_table(row_count, seed):
    return make_reviews(row_count, seed).assign(c=np.arange(row_count) % 7)


class TableSpec(NamedTuple):
    make_table: Callable[[int, int], pd.DataFrame]
    training_row_count: int
    train_options: dict


TABLES = {
    "heteroscedastic": TableSpec(make_heteroscedastic_table, 4000, {}),
    "binary": TableSpec(make_customers, 800, {}),
    "multiclass": TableSpec(make_multiclass_table, 800, {}),
    "crosses": TableSpec(make_feature_cross_table, 4000, {}),
    "text": TableSpec(make_text_table, 800, {}),
    "trend": TableSpec(make_trend_table, 800, {"time": "day"}),
}


def make_training_table(name):
    return TABLES[name].make_table(TABLES[name].training_row_count, 0)


@pytest.fixture(scope="module")
def train_model(module_directory):
    """Return a function that trains the model of a table once. No test changes those models."""

    @cache
    def train_model(name):
        options = TWO_LAYER_OPTIONS | TABLES[name].train_options
        return ann_exp.train(make_training_table(name), name=name, **options)

    return train_model


@pytest.fixture(scope="module")
def load_model(train_model):
    return cache(lambda name: ann_exp.load(f"{name}/{train_model(name).version}"))


def explain_new_rows(model, name):
    rows = TABLES[name].make_table(30, 1)
    return rows, model.explain(rows)


@pytest.mark.parametrize("name", TABLES)
def test_shap_values_and_baseline_sum_to_output(load_model, name):
    model = load_model(name)
    rows, explanation = explain_new_rows(model, name)
    outputs = model.score_table(make_table_from_frame(rows)).outputs
    assert list(explanation) == [*model.schema.names, "baseline"]
    np.testing.assert_allclose(explanation.sum(axis=1), outputs.max(axis=1), atol=1e-9)


@pytest.mark.parametrize("name", TABLES)
def test_shap_values_do_not_depend_on_batch(load_model, name):
    model = load_model(name)
    rows, explanation = explain_new_rows(model, name)
    tolerance = 1e-3 * explanation.drop(columns="baseline").to_numpy().std()
    np.testing.assert_allclose(model.explain(rows[7:8]), explanation[7:8], atol=tolerance)


@pytest.mark.parametrize("name", TABLES)
def test_shap_values_approximate_exact_shapley_values(load_model, name):
    model = load_model(name)
    rows, explanation = explain_new_rows(model, name)
    training_table = make_training_table(name)
    background_rows = training_table[:: len(training_table) // 200]
    expected = compute_exact_shapley(
        model,
        model.parse_features(make_table_from_frame(rows)),
        model.parse_features(make_table_from_frame(background_rows)),
    )
    errors = explanation.drop(columns="baseline").to_numpy() - expected
    assert np.sqrt(np.mean(errors**2)) < 0.25 * expected.std()


@pytest.mark.parametrize("name", ["heteroscedastic", "crosses", "text", "trend"])
def test_noise_column_has_small_shap_values(load_model, name):
    _, explanation = explain_new_rows(load_model(name), name)
    mean_magnitudes = explanation.drop(columns="baseline").abs().mean()
    assert mean_magnitudes[NOISE_COLUMN] < 0.06 * mean_magnitudes.max()


def test_shap_background_of_continuous_features_has_no_training_row(load_model):
    training_features = make_training_table("heteroscedastic").drop(columns="left").to_numpy()
    background = load_model("heteroscedastic").shap_background
    background_rows = background.reshape(-1, training_features.shape[1])
    assert not set(map(tuple, background_rows)) & set(map(tuple, training_features))


@pytest.fixture(scope="module")
def interval_rows(load_model):
    """New labelled rows with their predictions and 90% conformal intervals."""
    rows = make_heteroscedastic_table(20_000, 1)
    scored = load_model("heteroscedastic").predict(rows, interval=0.9)
    return scored.assign(
        actual=rows.left,
        is_covered=rows.left.between(scored.lower, scored.upper),
        width=scored.upper - scored.lower,
    )


def test_intervals_have_nominal_marginal_coverage(interval_rows):
    assert 0.88 < interval_rows.is_covered.mean() < 0.92


def test_intervals_of_non_negative_target_are_clipped_at_zero(interval_rows):
    assert interval_rows.lower.min() == 0


@pytest.mark.parametrize("column", ["width", "prediction"])
def test_intervals_cover_in_each_quintile(interval_rows, column):
    quintiles = pd.qcut(interval_rows[column].rank(method="first"), 5)
    assert interval_rows.is_covered.groupby(quintiles).mean().min() > 0.85


def test_intervals_are_narrower_than_constant_width_intervals(interval_rows):
    absolute_errors = (interval_rows.actual - interval_rows.prediction).abs()
    constant_width = 2 * absolute_errors.quantile(interval_rows.is_covered.mean())
    assert interval_rows.width.mean() < 0.85 * constant_width


def test_evaluate_reports_interval_coverage(interval_rows):
    rows = make_heteroscedastic_table(len(interval_rows), 1)
    result = ann_exp.evaluate("heteroscedastic", rows, quiet=True)
    assert result.coverage["coverage"] == pytest.approx(interval_rows.is_covered.mean())


def test_evaluate_reports_target_shift_as_bias(train_model):
    train_model("heteroscedastic")
    rows = make_heteroscedastic_table(20_000, 1)
    result = ann_exp.evaluate("heteroscedastic", rows.assign(left=rows.left + 2), quiet=True)
    assert result.verdict == "worse"
    assert result.bias.value == pytest.approx(-2, abs=0.1)


def test_first_reason_is_column_with_largest_shap_value(load_model):
    model = load_model("heteroscedastic")
    rows = make_heteroscedastic_table(40, 2)
    scored = model.predict(rows, reasons=2)
    top_columns = model.explain(rows).drop(columns="baseline").abs().idxmax(axis=1)
    expected_values = [rows[column][index] for index, column in top_columns.items()]
    assert list(scored.reason_1) == list(top_columns)
    assert [float(value) for value in scored.reason_1_value] == expected_values


def test_cli_pyfunc_and_server_give_same_reasons_and_intervals(load_model, tmp_path):
    uri = "models:/heteroscedastic@champion"
    rows = make_heteroscedastic_table(40, 2)
    params = {"reasons": 2, "interval": 0.8}
    expected = load_model("heteroscedastic").predict(rows, **params)

    input_path = tmp_path / "rows.csv"
    output_path = tmp_path / "predictions.parquet"
    rows.to_csv(input_path, index=False)
    cli_options = ["-o", output_path, "--reasons", 2, "--interval", 0.8]
    run_cli("predict", "heteroscedastic", input_path, *cli_options)
    cli_output = pd.read_parquet(output_path).iloc[:, :-1]  # without the model version
    pyfunc_output = mlflow.pyfunc.load_model(uri).predict(rows, params=params)
    with serve_model(uri) as post:
        body = json.dumps({"dataframe_split": rows.to_dict("split"), "params": params})
        server_output = pd.DataFrame(post(body, "application/json").json()["predictions"])
    for output in (cli_output, pyfunc_output, server_output):
        pd.testing.assert_frame_equal(output, expected, atol=1e-5)


def test_pyfunc_gives_only_prediction_by_default(train_model):
    train_model("heteroscedastic")
    pyfunc = mlflow.pyfunc.load_model("models:/heteroscedastic@champion")
    assert list(pyfunc.predict(make_heteroscedastic_table(40, 2))) == ["prediction"]


@pytest.mark.parametrize(
    ("name", "removed_fields", "options", "expected_message"),
    [
        ("binary", [], {"interval": 0.9}, "for a regression"),
        ("binary", [], {"threshold": 7}, "between 0 and 1"),
        ("binary", [], {"carry": "nothing"}, "--carry names"),
        ("heteroscedastic", [], {"interval": 0.99999}, "too few rows"),
        ("heteroscedastic", ["conformal_calibration"], {"interval": 0.9}, "Retrain"),
        ("binary", ["shap_background"], {"reasons": 1}, "Retrain"),
    ],
)
def test_unsupported_prediction_option_is_rejected(
    load_model, name, removed_fields, options, expected_message
):
    model = replace(load_model(name), **dict.fromkeys(removed_fields))
    with pytest.raises(InputError, match=expected_message):
        model.predict(make_customers(5), **options)


def test_threshold_option_decides_predicted_label(load_model):
    scored = load_model("binary").predict(make_customers(300), threshold=0.9)
    assert ((scored.prediction == "Yes") == (scored.probability_Yes >= 0.9)).all()


@pytest.fixture(scope="module")
def country_segments(train_model):
    """Rows in which one country is rare, and their segments by country."""
    train_model("binary")
    rows = make_customers(500, seed=1)
    rows.loc[:9, "country"] = "Tuvalu"
    result = ann_exp.evaluate("binary", rows, by="country", quiet=True)
    return rows, {segment.value: segment for segment in result.segments["country"]}


def test_small_segment_is_flagged(country_segments):
    _, segments = country_segments
    assert [value for value, segment in segments.items() if segment.too_small] == ["Tuvalu"]


def test_segment_scores_equal_scores_of_its_rows_alone(country_segments):
    rows, segments = country_segments
    expected = ann_exp.evaluate("binary", rows[rows.country == "NA"], quiet=True).intervals
    assert segments["NA"].scores["roc_auc"] == pytest.approx(expected["roc_auc"])


def test_leaderboard_lists_winner_first_with_all_trials_and_baselines(train_model):
    leaderboard = train_model("binary").leaderboard
    assert leaderboard.winner[0]
    assert len(leaderboard) == TWO_LAYER_OPTIONS["trials"] + len(["constant", "linear"])


def test_out_of_fold_table_is_indexed_like_training_frame(train_model):
    out_of_fold = train_model("binary").out_of_fold
    frame = make_training_table("binary")
    columns = ["customer_id", "left"]
    assert len(out_of_fold) == 0.8 * len(frame)  # all but the default holdout
    assert out_of_fold[columns].equals(frame.loc[out_of_fold.index, columns])


def test_out_of_fold_table_reproduces_cross_validated_loss(train_model):
    result = train_model("binary")
    rows = result.out_of_fold
    probabilities = np.where(rows.left == "Yes", rows.probability_Yes, rows.probability_No)
    expected = result.leaderboard.cv_log_loss[0]
    assert -np.log(probabilities).mean() == pytest.approx(expected, rel=1e-4)

"""The gate's verdicts, through `train`, `challenge` and `evaluate`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import ann_exp
from tests import support
from tests.support import QUICK_OPTIONS, make_customers, save_external_rule

pytestmark = pytest.mark.usefixtures("module_directory")

SIGNAL = "(rows.age - 48) / 12 + (rows.income - 3000) / 700 + (rows.country == 'NA') - 0.3"
TRUE_PROBABILITY = f"1 / (1 + np.exp(-1.7 * ({SIGNAL})))"


def make_sales(first_day, last_day, shift_day=10_000):
    """On `shift_day` the level rises by 20. A day's rows are the same in every table."""
    days = np.repeat(np.arange(last_day), 8)
    x, noise = np.random.default_rng(0).normal(size=(len(days), 2)).round(3).T
    frame = pd.DataFrame({"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"), "x": x})
    return frame.assign(y=50 + 5 * x + 20 * (days >= shift_day) + noise)[days >= first_day]


def train_sales(name, frame):
    return ann_exp.train(frame, target="y", time="day", name=name, **QUICK_OPTIONS)


def train_customers(name, frame, **options):
    return ann_exp.train(frame, target="left", name=name, **QUICK_OPTIONS | options)


def test_version_that_learned_a_recent_shift_is_promoted():
    train_sales("shift", make_sales(0, 150))
    result = train_sales("shift", make_sales(0, 170, shift_day=150))
    assert result.promoted
    assert "backtest" in result.reason
    future = make_sales(170, 180, shift_day=150)
    assert ann_exp.evaluate("shift/2", future, against="shift/1", quiet=True).against.win_share == 1


def test_external_model_meets_the_champion_that_serves(tmp_path):
    train_sales("regime", make_sales(0, 150, shift_day=125))
    recent = make_sales(150, 170, shift_day=125)
    uri = save_external_rule(tmp_path / "rule", "60 + 5 * rows.x")  # better than before the refit
    result = ann_exp.challenge("regime", uri, recent, quiet=True)
    assert not result.promoted
    served = ann_exp.evaluate("regime/1", recent, quiet=True).metrics["rmse"]
    assert result.rivals["version 1"]["rmse"].value == pytest.approx(served)


def test_one_more_day_passes_without_a_claim_of_a_gain():
    train_sales("fresh", make_sales(0, 150))
    result = train_sales("fresh", make_sales(0, 151))
    assert result.promoted
    assert "not for a proven gain" in result.reason
    assert "win_share" not in ann_exp.models("fresh")[0].versions[1].tags


def test_export_in_other_units_is_held_and_fails_a_pipeline():
    train_sales("cents", make_sales(0, 150))
    export = make_sales(0, 170).assign(x=lambda frame: frame.x * 100)
    result = ann_exp.train(export, name="cents", fail_on="refused", **QUICK_OPTIONS)
    assert (result.held, result.champion, result.failed_on) == (True, 1, ["refused"])
    assert "relies on 'x'" in result.reason


def test_export_whose_last_targets_are_not_loaded_is_held():
    train_sales("unloaded", make_sales(0, 150))
    export = make_sales(0, 190)
    export.loc[export.index[-24:], "y"] = 0
    result = train_sales("unloaded", export)
    assert (result.held, result.champion) == (True, 1)
    assert "targets of the new rows" in result.reason


def test_first_version_that_loses_to_the_naive_forecast_is_refused():
    random = np.random.default_rng(0)
    frame = pd.MultiIndex.from_product([range(72), range(40)], names=["step", "shop"]).to_frame()
    pattern = random.normal(0, 10, (40, 12))[frame.shop, frame.step % 12]
    frame = frame.assign(shop="shop " + frame.shop.astype(str), y=3.0 * frame.shop + pattern)
    result = ann_exp.train(
        frame.reset_index(drop=True), target="y", time="step", name="seasonal", **QUICK_OPTIONS
    )
    assert not result.promoted
    assert "loses to the naive baseline" in result.reason
    assert result.rivals["naive"]["rmse"].value < 1e-6
    assert "last season of 12 time steps of each 'shop'" in result.naive_forecast


def test_model_that_loses_to_the_median_is_refused_by_mae():
    random = np.random.default_rng(0)
    x = random.uniform(0.05, 0.45, 1500).round(3)
    frame = pd.DataFrame({"x": x, "y": (random.random(1500) < x) * random.uniform(10, 30, 1500)})
    result = ann_exp.train(frame, target="y", metric="mae", name="intermittent", **QUICK_OPTIONS)
    assert not result.promoted
    assert result.rivals["constant"]["mae"].value == pytest.approx(frame.y.mean(), rel=0.25)


def test_constant_baseline_of_a_rare_label_flags_no_row():
    frame = make_customers(600)
    frame["left"] = np.where((frame.left == "Yes") & (frame.index % 5 < 2), "Yes", "No")
    constant = train_customers("rare", frame).rivals["constant"]
    assert constant["recall"].value == 0
    assert constant["accuracy"].value > 0.75


def add_refund(frame):
    return frame.assign(refund=(frame.left == "Yes") * (frame.index % 50 + 1.5))


@pytest.mark.parametrize(
    ("training_table", "options", "expected_cause"),
    [
        (add_refund(make_customers()), {"drop": "refund"}, "which this registered model drops"),
        (make_customers(), {}, "which gives the target away"),
    ],
)
def test_external_model_that_reads_a_leak_is_held(
    tmp_path, training_table, options, expected_cause
):
    train_customers(tmp_path.name, training_table, **options)
    uri = save_external_rule(tmp_path / "rule", "0.01 + 0.98 * (rows.refund > 0)")
    result = ann_exp.challenge(tmp_path.name, uri, add_refund(make_customers(seed=1)), quiet=True)
    assert (result.held, result.champion) == (True, 1)
    assert f"'refund', {expected_cause}" in result.reason


def test_external_model_that_ignores_a_leak_is_promoted(tmp_path):
    train_customers("honest", add_refund(make_customers()).drop(columns="age"), drop="refund")
    uri = save_external_rule(tmp_path / "rule", TRUE_PROBABILITY)
    assert ann_exp.challenge("honest", uri, add_refund(make_customers(seed=1)), quiet=True).promoted


def test_challenge_and_evaluate_agree_on_the_same_rows(tmp_path):
    train_customers("agree", make_customers(), metric="roc_auc", win_share=0.6)
    rows = make_customers(300, seed=1)
    uri = save_external_rule(tmp_path / "rule", TRUE_PROBABILITY)
    challenged = ann_exp.challenge("agree", uri, rows, quiet=True)
    compared = ann_exp.evaluate("agree/2", rows, against="agree/1", quiet=True).against
    assert compared.metric == "roc_auc"
    assert challenged.reason.startswith(compared.reason)


@pytest.mark.slow
def test_concurrent_identical_challenges_add_one_version(tmp_path):
    train_customers("twice", make_customers())
    make_customers(seed=1).to_csv(tmp_path / "rows.csv", index=False)
    arguments = ("challenge", "twice", save_external_rule(tmp_path / "rule", TRUE_PROBABILITY))
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(lambda _: support.run_cli_process(*arguments, tmp_path / "rows.csv"), range(3))
        )
    assert [version.version for version in ann_exp.models("twice")[0].versions] == [1, 2]

"""The gate's choice of evidence, with linear models in place of networks."""

import numpy as np
import pandas as pd
import pytest

from ann_exp.evaluation.comparison import (
    IncomparableModelsError,
    PairedPredictions,
    make_holdout_comparison_set,
)
from ann_exp.evaluation.constant_predictions import make_constant_predictions
from ann_exp.evaluation.gate import (
    Basis,
    Challenger,
    Champion,
    FittedModel,
    NaiveEvidence,
    Timeline,
    compare_with_constant,
    find_loss_to_naive,
    judge_challenger,
    judge_first_version,
)
from tests.support import fit_linear_model, make_customers, make_dataset, make_predictions


def make_days(day_count, shift_day=10_000, first_day=0):
    """The effect of `x` changes sign on `shift_day`. A longer table extends a shorter one."""
    days = np.repeat(np.arange(day_count), 10)
    x, z, noise = np.random.default_rng(0).normal(size=(len(days), 3)).T
    target = np.where(days < shift_day, 1, -1) * 3 * x + 2 * z + noise
    frame = pd.DataFrame({"day": days, "x": x, "z": z, "left": target})
    return frame[frame.day >= first_day]


def fit_all_rows(frame, **settings):
    dataset = make_dataset(frame, test=frame[:1], time="day", **settings)
    return FittedModel(fit_linear_model(dataset)[0], dataset.row_index)


def make_champion(frame):
    dataset = make_dataset(frame, time="day")
    return Champion(
        fit_all_rows(frame), FittedModel(fit_linear_model(dataset)[0], dataset.row_index)
    )


def make_challenger(frame, is_refitted=True, cutoffs=None, **settings):
    dataset = make_dataset(frame, time="day", **settings)
    predictions = fit_linear_model(dataset)[1]
    holdout = dataset.holdout.table.take(dataset.holdout.indices)
    days = frame.day.to_numpy(float)

    def run_backtest(cutoff):
        if cutoffs is not None:
            cutoffs.append(cutoff)
        model = fit_all_rows(frame[frame.day <= cutoff], **settings).model
        return predictions._replace(outputs=model.score_table(holdout).outputs)

    timeline = Timeline(
        column_name="day",
        table=make_dataset(frame, test=frame, time="day").holdout.table,
        times=days,
        holdout_times=days[holdout.positions],
        training_end=days[holdout.positions].min() - 1,
        backtest=run_backtest,
    )
    return Challenger(make_holdout_comparison_set(dataset), predictions, is_refitted, timeline)


def judge(challenger, champion):
    return judge_challenger(challenger, champion, "rmse", 0.8)


def test_backtest_splits_the_period_that_the_champion_never_saw():
    cutoffs = []
    challenger = make_challenger(make_days(120, shift_day=100), cutoffs=cutoffs)
    decision = judge(challenger, make_champion(make_days(100)))
    assert (decision.passed, decision.basis) == (True, Basis.BACKTEST)
    assert (cutoffs, decision.comparison.row_count) == ([109], 100)


def test_serving_champion_is_scored_in_place_of_its_pre_refit_model():
    champion = make_champion(make_days(100, shift_day=80))
    recent = make_days(160, shift_day=80, first_day=100)
    decision = judge(make_challenger(recent), champion)
    errors = champion.serving.model.predict(recent[-120:]).prediction - recent.left[-120:]
    assert decision.comparison.champion_score == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_fresher_data_wins_when_the_new_period_is_one_time_step():
    cutoffs = []
    decision = judge(
        make_challenger(make_days(101), cutoffs=cutoffs), make_champion(make_days(100))
    )
    assert (decision.passed, decision.basis, cutoffs) == (True, Basis.FRESHER_DATA, [79])


def test_fresher_data_does_not_excuse_a_clearly_worse_recipe():
    decision = judge(make_challenger(make_days(101), drop="x"), make_champion(make_days(100)))
    assert (decision.passed, decision.basis) == (False, Basis.FRESHER_DATA)


def test_equal_recipe_on_the_same_table_does_not_pass():
    decision = judge(make_challenger(make_days(100)), make_champion(make_days(100)))
    assert (decision.passed, decision.basis) == (False, Basis.RECIPES)


def test_edited_rows_of_the_champions_period_are_not_new_to_it():
    restated = make_days(100).round(1)
    assert judge(make_challenger(restated), make_champion(make_days(100))).basis is Basis.RECIPES


@pytest.mark.parametrize(("day_count", "is_refitted"), [(90, True), (100, False)])
def test_challenger_with_older_data_than_the_champion_is_incomparable(day_count, is_refitted):
    with pytest.raises(IncomparableModelsError, match="trained on later rows"):
        judge(make_challenger(make_days(day_count), is_refitted), make_champion(make_days(100)))


def test_one_mistyped_time_does_not_make_the_champion_look_fresher():
    mistyped = make_days(100)
    mistyped.loc[500, "day"] = 190  # A more distant value stops the run as an outlier.
    decision = judge(make_challenger(make_days(140, shift_day=100)), make_champion(mistyped))
    assert (decision.passed, decision.basis) == (True, Basis.BACKTEST)


def test_challenger_without_refit_is_compared_as_it_serves():
    challenger = make_challenger(make_days(150, shift_day=60), is_refitted=False)
    decision = judge(challenger, make_champion(make_days(60)))
    assert (decision.passed, decision.basis) == (True, Basis.SERVING_MODELS)


def judge_first(predictions, metric):
    paired = PairedPredictions(predictions, make_constant_predictions(predictions, metric))
    return judge_first_version(compare_with_constant(paired, metric))


@pytest.mark.parametrize("metric", ["log_loss", "accuracy", "roc_auc", "f1", "recall", "mcc"])
def test_first_version_passes_only_with_signal(metric):
    predictions = fit_linear_model(make_dataset(make_customers(1500)))[1]
    assert judge_first(predictions, metric).passed
    assert not judge_first(predictions._replace(outputs=predictions.outputs[::-1]), metric).passed


def test_mean_prediction_of_intermittent_demand_loses_to_zero_by_mae():
    random = np.random.default_rng(0)
    rates = random.uniform(0.05, 0.45, 4000)
    target = 20.0 * (random.random(4000) < rates)
    predictions = make_predictions("regression", target, 20 * rates[:, None])
    assert judge_first(predictions, "rmse").passed
    assert not judge_first(predictions, "mae").passed


def make_naive_evidence(model_noise):
    """One series in ten is a hundred times as large, and the naive error is each one's scale."""
    random = np.random.default_rng(0)
    scales = np.tile([100.0] + [1.0] * 9, 100)
    target = 10 * scales
    model, naive = (
        make_predictions("regression", target, (target + noise * random.normal(size=1000))[:, None])
        for noise in (model_noise(scales), scales)
    )
    return NaiveEvidence(PairedPredictions(model, naive), scales)


@pytest.mark.parametrize(
    ("model_noise", "expected_basis"),
    [
        (lambda scales: 2 * scales, Basis.NAIVE_BASELINE),
        (lambda scales: np.full(len(scales), 5.0), Basis.SCALED_NAIVE_BASELINE),
    ],
)
def test_clear_loss_to_the_naive_forecast_is_refused(model_noise, expected_basis):
    assert find_loss_to_naive(make_naive_evidence(model_noise), "rmse").basis is expected_basis


def test_tie_with_the_naive_forecast_is_not_refused():
    assert find_loss_to_naive(make_naive_evidence(lambda scales: scales), "rmse") is None

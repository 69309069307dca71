"""The promotion gate: decide whether a challenger will beat the champion on the next rows.

A refitted version has trained on every row of its table, so no row can test it directly. The
functions here choose the evidence that is closest to the two models that would serve.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from ann_exp.errors import InputError
from ann_exp.evaluation.comparison import (
    CLEAR_WIN_RATE,
    MIN_COMPARISON_ROWS,
    ComparisonSet,
    IncomparableModelsError,
    PairedComparison,
    PairedPredictions,
    TooFewRowsError,
    bootstrap_difference,
    check_comparable,
    compare_predictions,
    make_unreadable_rows_error,
    pair_predictions,
)
from ann_exp.evaluation.metric_definitions import METRICS
from ann_exp.evaluation.metrics import Predictions
from ann_exp.runtime.parsing.cells import make_lookup_key
from ann_exp.runtime.parsing.table import Table
from ann_exp.runtime.predictive_model import PredictiveModel
from ann_exp.runtime.schema import parse_feature_matrix
from ann_exp.splitting.row_index import TRAIN, RowHashIndex, match_rows

# This is strict because the out-of-fold predictions also chose the winner, and so favor it.
FIRST_VERSION_WIN_RATE = 0.99
# Two fits of one recipe differ by this much, and a bootstrap over rows cannot see that variance.
MAX_ERROR_INCREASE = 0.1
MAX_LAST_GAP_RATIO = 4
MAX_SERIES_SCALE_RATIO = 10  # so that a nearly constant series does not decide alone


class Basis(Enum):
    """What a decision rests on."""

    CONSTANT_BASELINE = auto()
    NAIVE_BASELINE = auto()
    SCALED_NAIVE_BASELINE = auto()  # with every series on one scale
    SERVING_MODELS = auto()  # both versions as they would serve
    BACKTEST = auto()  # the serving champion, and the challenger's recipe without the last rows
    RECIPES = auto()  # both recipes, trained without the comparison rows
    FRESHER_DATA = auto()  # the recipes again, where the challenger need not win


@dataclass(frozen=True)
class GateDecision:
    passed: bool
    basis: Basis
    comparison: PairedComparison
    required_win_rate: float


@dataclass(frozen=True)
class NaiveEvidence:
    """A model and the naive forecast, on the holdout rows that directly follow their training."""

    predictions: PairedPredictions
    error_scales: np.ndarray  # for each row, the usual naive error of its series; 0 if unknown


@dataclass(frozen=True)
class Timeline:
    """What the gate needs from a challenger whose split is by time."""

    column_name: str
    table: Table  # every labelled row, the holdout included
    times: np.ndarray  # of the rows of `table`
    holdout_times: np.ndarray
    training_end: float  # the last time that the model without the holdout was trained on
    # Trains the winner's recipe on the rows up to a time, and predicts every holdout row.
    backtest: Callable[[float], Predictions]


@dataclass(frozen=True)
class Challenger:
    comparison_set: ComparisonSet
    predictions: Predictions  # for that set, from a model that was not trained on it
    is_refitted: bool = False
    timeline: Timeline | None = None


@dataclass(frozen=True)
class FittedModel:
    model: PredictiveModel
    rows: RowHashIndex

    @property
    def is_external(self) -> bool:
        """Whether its training rows are unknown."""
        return not np.any(self.rows.split_labels == TRAIN)


@dataclass(frozen=True)
class Champion:
    serving: FittedModel
    pre_refit: FittedModel | None = None  # None if it was not refitted


def compare_with_constant(paired: PairedPredictions, metric: str) -> PairedComparison:
    """Compare a model by `metric` with the best constant, which is `paired.champion`."""
    model = paired.challenger
    if metric == "recall" and model.task == "binary":
        metric = "log_loss"  # Flagging every row has a recall of 1, which nothing can beat.
    if model.are_labels and METRICS[metric].requires_probabilities:
        metric = "balanced_accuracy"
    try:
        return bootstrap_difference(paired, metric)
    except IncomparableModelsError:
        return bootstrap_difference(paired, model.metric_names[0])


def judge_first_version(constant: PairedComparison) -> GateDecision:
    """Pass a version that clearly beats the `constant` baseline."""
    return judge_comparison(constant, FIRST_VERSION_WIN_RATE, Basis.CONSTANT_BASELINE)


def find_loss_to_naive(evidence: NaiveEvidence, metric: str) -> GateDecision | None:
    """Return a refusal if the model clearly loses to the naive forecast by `metric`.

    A few large series can hide a loss on all the others. So a regression is also compared after
    each series' errors are divided by its scale, as in the MASE and the RMSSE.
    """
    with suppress(IncomparableModelsError):  # `metric` is undefined on these rows.
        comparison = compare_predictions(evidence.predictions, metric)
        if comparison.is_clear_loss:
            return GateDecision(False, Basis.NAIVE_BASELINE, comparison, 1 - CLEAR_WIN_RATE)
    has_scale = evidence.error_scales > 0
    if (
        evidence.predictions.challenger.task != "regression"
        or has_scale.sum() < MIN_COMPARISON_ROWS
    ):
        return None
    scales = evidence.error_scales[has_scale]
    scales = np.maximum(scales, np.median(scales) / MAX_SERIES_SCALE_RATIO)

    def scale_errors(predictions: Predictions) -> Predictions:
        predictions = predictions.take(has_scale)
        rows = replace(predictions.rows, target=predictions.target / scales)
        return predictions._replace(rows=rows, outputs=predictions.outputs / scales[:, None])

    scaled = PairedPredictions(*map(scale_errors, evidence.predictions))
    comparison = bootstrap_difference(scaled, "mae" if metric == "mae" else "rmse")
    if _is_clearly_worse(comparison):
        return GateDecision(False, Basis.SCALED_NAIVE_BASELINE, comparison, 1 - CLEAR_WIN_RATE)
    return None


def judge_comparison(
    comparison: PairedComparison, required_win_rate: float, basis: Basis = Basis.SERVING_MODELS
) -> GateDecision:
    """Pass the challenger if it wins at least `required_win_rate` of the resamples."""
    passed = comparison.win_rate >= required_win_rate
    return GateDecision(passed, basis, comparison, required_win_rate)


def judge_challenger(
    challenger: Challenger, champion: Champion, metric: str, required_win_rate: float
) -> GateDecision:
    """Decide by `metric` whether `challenger` replaces `champion`.

    Raise `IncomparableModelsError` if there is no fair comparison.
    """
    check_comparable(challenger.comparison_set, champion.serving.model)
    if challenger.timeline:
        return _judge_by_time(
            challenger, champion, challenger.timeline, metric, required_win_rate=required_win_rate
        )
    basis = Basis.BACKTEST if challenger.is_refitted else Basis.SERVING_MODELS
    try:
        comparison = _compare(challenger, champion.serving, metric)
        if not champion.pre_refit or _is_conclusive(comparison, required_win_rate):
            return judge_comparison(comparison, required_win_rate, basis)
    except TooFewRowsError:
        if not champion.pre_refit:
            raise
    if not challenger.is_refitted:  # The champion that serves has more rows than its stand-in.
        required_win_rate = max(required_win_rate, CLEAR_WIN_RATE)
    comparison = _compare(challenger, champion.pre_refit, metric)
    return judge_comparison(comparison, required_win_rate, Basis.RECIPES)


def pair_on_new_rows(
    challenger: Challenger, champion: Champion, latest_row_count: int | None = None
) -> PairedPredictions | None:
    """Pair the predictions on the holdout rows that are new to the serving `champion`, if any.

    With a split by time, `latest_row_count` keeps only the last times that hold so many rows.
    """
    comparison_set = challenger.comparison_set
    if timeline := challenger.timeline:
        times = timeline.holdout_times
        is_selected = times > _find_training_end(champion.serving, timeline)
        if latest_row_count:
            is_selected &= times >= np.sort(times)[-latest_row_count:][0]
        comparison_set = comparison_set.restrict(is_selected)
    serving = champion.serving
    try:
        return pair_predictions(
            comparison_set, challenger.predictions, serving.model, serving.rows, min_row_count=1
        )
    except IncomparableModelsError:
        return None


def _judge_by_time(
    challenger: Challenger,
    champion: Champion,
    timeline: Timeline,
    metric: str,
    *,
    required_win_rate: float,
) -> GateDecision:
    champion_end = _find_training_end(champion.serving, timeline)
    is_unseen = timeline.holdout_times > champion_end
    if not (challenger.is_refitted and is_unseen.any()):
        return _judge_without_fresher_data(
            challenger, champion, timeline, metric, required_win_rate=required_win_rate
        )

    # The backtest learns from the first half of the champion's unseen period, and both models
    # predict the second half. It is never scored on rows that chose the challenger's recipe.
    unseen_times = np.unique(timeline.times[timeline.times > champion_end])
    backtest = None
    if len(unseen_times) > 1:
        cutoff = max(unseen_times[(len(unseen_times) - 1) // 2], timeline.training_end)
        backtest = _compare_after(challenger, champion.serving, timeline, cutoff, metric=metric)
    is_external = champion.serving.is_external  # Its data may be as fresh as the challenger's.
    # The backtest lacks the challenger's latest rows, so only a clear loss counts against it.
    if backtest and (
        is_external or backtest.win_rate >= required_win_rate or backtest.is_clear_loss
    ):
        return judge_comparison(backtest, required_win_rate, Basis.BACKTEST)

    recipes = _compare_recipes(challenger, champion, timeline, metric) or backtest
    if recipes is None:
        recipes = _compare(challenger, champion.serving, metric)
    if is_external:
        return judge_comparison(recipes, required_win_rate, Basis.BACKTEST)
    return GateDecision(
        not _is_clearly_worse(recipes), Basis.FRESHER_DATA, recipes, required_win_rate
    )


def _judge_without_fresher_data(
    challenger: Challenger,
    champion: Champion,
    timeline: Timeline,
    metric: str,
    *,
    required_win_rate: float,
) -> GateDecision:
    """Judge a challenger that was not refitted, or whose table has no later rows."""
    has_pre_refit = champion.pre_refit is not None
    if not (challenger.is_refitted and has_pre_refit):
        # The champion's unseen rows, or its own holdout if it was split in another way.
        champion_end = _find_training_end(champion.serving, timeline)
        if comparison := _compare_after(
            challenger, champion.serving, timeline, timeline.training_end, metric=metric
        ):
            basis = Basis.BACKTEST if challenger.is_refitted else Basis.SERVING_MODELS
            return judge_comparison(comparison, required_win_rate, basis)
        if champion_end > timeline.training_end and not challenger.is_refitted:
            raise IncomparableModelsError(
                "that version was trained on later rows than this one, and too few rows are new "
                "to both. Add --refit, or give --test-data with later rows"
            )
        raise TooFewRowsError(int(np.sum(timeline.holdout_times > champion_end)))
    if _has_later_rows(champion.serving, timeline):
        raise IncomparableModelsError(
            f"that version was trained on later rows, by {timeline.column_name!r}, than any in "
            "this table"
        )
    assert champion.pre_refit
    recipes = _compare_recipes(challenger, champion, timeline, metric)
    recipes = recipes or _compare(challenger, champion.pre_refit, metric)
    return judge_comparison(recipes, required_win_rate, Basis.RECIPES)


def _compare(challenger: Challenger, champion: FittedModel, metric: str) -> PairedComparison:
    paired = pair_predictions(
        challenger.comparison_set, challenger.predictions, champion.model, champion.rows
    )
    return compare_predictions(paired, metric)


def _compare_recipes(
    challenger: Challenger, champion: Champion, timeline: Timeline, metric: str
) -> PairedComparison | None:
    """Train the challenger's recipe up to the time at which the champion's holdout began."""
    reference = champion.pre_refit or champion.serving
    cutoff = _find_training_end(reference, timeline)
    # A table of recent rows alone cannot show what the recipe would have learned by then.
    if np.sum(timeline.times <= cutoff) < np.sum(reference.rows.split_labels == TRAIN) / 2:
        return None
    return _compare_after(challenger, reference, timeline, cutoff, metric=metric)


def _compare_after(
    challenger: Challenger, champion: FittedModel, timeline: Timeline, cutoff: float, *, metric: str
) -> PairedComparison | None:
    """Train the challenger's recipe up to `cutoff`, and compare on the later holdout rows.

    Return None if those rows are too few, or if they leave `metric` undefined.
    """
    comparison_set = challenger.comparison_set
    predictions = challenger.predictions
    if cutoff != timeline.training_end:
        is_later = timeline.holdout_times > cutoff
        if is_later.sum() < MIN_COMPARISON_ROWS:
            return None
        comparison_set = comparison_set.restrict(is_later)
        try:
            predictions = timeline.backtest(cutoff)
        except InputError:  # The rows up to `cutoff` are too few to train on.
            return None
    try:
        paired = pair_predictions(comparison_set, predictions, champion.model, champion.rows)
    except TooFewRowsError:
        return None
    try:
        return compare_predictions(paired, metric)
    except IncomparableModelsError:
        return None


def _is_clearly_worse(comparison: PairedComparison) -> bool:
    return comparison.is_clear_loss and comparison.relative_error_increase > MAX_ERROR_INCREASE


def _is_conclusive(comparison: PairedComparison, required_win_rate: float) -> bool:
    return max(comparison.win_rate, comparison.loss_rate) >= required_win_rate


def _find_training_end(champion: FittedModel, timeline: Timeline) -> float:
    """Return the last time of `timeline` that lies in the period that `champion` trained on."""
    if champion.is_external:
        return -np.inf
    try:
        is_seen = match_rows(champion.rows, champion.model.schema, timeline.table).same == TRAIN
    except InputError as error:
        raise make_unreadable_rows_error(error) from error
    if (elapsed := _compute_elapsed_times(champion, timeline)) is not None:
        is_seen |= elapsed <= 0  # Rows of that period may have been edited since.
    return float(timeline.times[is_seen].max(initial=-np.inf))


def _has_later_rows(champion: FittedModel, timeline: Timeline) -> bool:
    elapsed = _compute_elapsed_times(champion, timeline)
    return elapsed is not None and bool(np.nanmax(elapsed) < 0)


def _compute_elapsed_times(champion: FittedModel, timeline: Timeline) -> np.ndarray | None:
    """Return each row's time minus the last training time of `champion`, in the champion's unit.

    Return None if the time column is not one of its features, or if its last value is an outlier.
    """
    model = champion.model
    for column, edges in zip(model.schema.features, model.drift_reference.edges, strict=False):
        if make_lookup_key(column.name) == make_lookup_key(timeline.column_name) and len(edges) > 1:
            if _ends_in_outlier(edges):
                return None
            times = parse_feature_matrix([column], timeline.table)[:, 0]
            # The last two edges of the drift reference enclose the largest training value.
            is_last = (edges[-2] <= times) & (times <= edges[-1])
            return np.where(is_last, 0.0, times - edges[-1])
    return None


def _ends_in_outlier(edges: np.ndarray) -> bool:
    """Tell whether the last of the quantile `edges` is far from the rest, like a mistyped year."""
    gaps = np.diff(edges[::2])
    return len(gaps) > 1 and bool(gaps[-1] > MAX_LAST_GAP_RATIO * gaps[:-1].max())

"""Choose the rows on which the safeguards look for a corrupted export."""

from collections.abc import Mapping

import numpy as np

from ann_exp.errors import InputError
from ann_exp.evaluation.comparison import PairedPredictions
from ann_exp.evaluation.gate import Basis, Challenger, Champion, GateDecision, pair_on_new_rows
from ann_exp.evaluation.metrics import MetricEstimates
from ann_exp.evaluation.safeguards import (
    MIN_CHECKED_ROWS,
    Concern,
    ConcernKind,
    find_corrupted_features,
    find_narrowed_features,
    is_target_corrupted,
)
from ann_exp.runtime.parsing.cells import make_lookup_key
from ann_exp.runtime.predictive_model import PredictiveModel
from ann_exp.runtime.schema import parse_feature_matrix

MAX_SAMPLED_ROWS = 20_000
# Targets that have not been loaded yet affect only the last rows, and the refit learns them.
LATEST_ROW_COUNTS = (MIN_CHECKED_ROWS, 100)


def find_export_concern(
    challenger: Challenger,
    champion: Champion,
    decision: GateDecision,
    *,
    importances: Mapping[str, float],
    test_scores: MetricEstimates,
) -> Concern | None:
    """Return the first sign that the table of `challenger`, which passed, is corrupted.

    `importances` and `test_scores` are those that `champion` had at its training.
    """
    model = champion.serving.model
    samples = _list_new_row_samples(challenger, champion, decision)
    for sample in samples:
        if columns := find_corrupted_features(model, sample.champion.rows.features, importances):
            return Concern(ConcernKind.CORRUPTED_FEATURE, columns)
    if columns := _find_narrowed_columns(challenger, model, importances):
        return Concern(ConcernKind.NARROWED_FEATURE, columns)
    if challenger.timeline and challenger.is_refitted:
        latest = (pair_on_new_rows(challenger, champion, count) for count in LATEST_ROW_COUNTS)
        samples += [_prefer_backtest(sample, decision) for sample in latest if sample]
    for sample in samples:
        if is_target_corrupted(sample.champion, sample.challenger, test_scores):
            return Concern(ConcernKind.CORRUPTED_TARGET)
    return None


def _list_new_row_samples(
    challenger: Challenger, champion: Champion, decision: GateDecision
) -> list[PairedPredictions]:
    """Return the rows of the backtest, if there was one, and all rows new to `champion`."""
    samples = []
    if decision.basis is Basis.BACKTEST:
        samples.append(decision.comparison.predictions)
    if new_rows := pair_on_new_rows(challenger, champion):
        samples.append(_prefer_backtest(new_rows, decision))
    return samples


def _prefer_backtest(sample: PairedPredictions, decision: GateDecision) -> PairedPredictions:
    """A backtest has learned from later rows, so it best shows what can be learned from them."""
    if decision.basis is Basis.BACKTEST:
        return sample._replace(challenger=decision.comparison.predictions.challenger)
    return sample


def _find_narrowed_columns(
    challenger: Challenger, champion: PredictiveModel, importances: Mapping[str, float]
) -> tuple[str, ...]:
    comparison_set = challenger.comparison_set
    table = challenger.timeline.table if challenger.timeline else comparison_set.holdout.table
    indices = np.random.default_rng(0).permutation(len(table))[:MAX_SAMPLED_ROWS]
    try:
        features = parse_feature_matrix(champion.schema.features, table.take(indices))
    except InputError:  # It can read the comparison rows, but not some of the others.
        return ()
    # A holdout has few of the groups by design.
    group_key = make_lookup_key(comparison_set.group_column or "")
    columns = find_narrowed_features(champion, features, importances)
    return tuple(name for name in columns if make_lookup_key(name) != group_key)

"""Precision, recall and lift among the top-ranked rows of a binary classifier (a gains table)."""

from typing import NamedTuple

import numpy as np

from ann_exp.evaluation.metrics import Predictions

LIFT_FRACTIONS = (0.01, 0.05, 0.1, 0.2)


class LiftRow(NamedTuple):
    """The scores of predicting positive only the rows with the highest probabilities."""

    share: float  # the fraction of all rows that is selected
    precision: float
    recall: float
    lift: float  # the precision, divided by that of a random selection


def compute_lift_table(predictions: Predictions) -> list[LiftRow]:
    """Return a row for each of `LIFT_FRACTIONS`, or none unless `predictions` are binary.

    The cumulative gains curve is interpolated across tied probabilities, so that the order of tied
    rows does not matter.
    """
    rows = predictions.rows
    if predictions.task != "binary" or not rows.target.any():
        return []
    # Ranks start at 1, so that both cumulative sums start at 0.
    ranks = np.unique(-predictions.outputs[:, 0], return_inverse=True)[1] + 1
    selected_weight = np.bincount(ranks, rows.weight).cumsum()
    positive_weight = np.bincount(ranks, rows.weight * rows.target).cumsum()
    prevalence = float(positive_weight[-1] / selected_weight[-1])
    recalls = np.interp(
        LIFT_FRACTIONS, selected_weight / selected_weight[-1], positive_weight / positive_weight[-1]
    )
    table = []
    for fraction, recall in zip(LIFT_FRACTIONS, recalls.tolist(), strict=True):
        lift = recall / fraction
        table.append(LiftRow(share=fraction, precision=lift * prevalence, recall=recall, lift=lift))
    return table

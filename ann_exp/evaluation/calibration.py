"""Bin predicted probabilities for a reliability diagram, like `sklearn`'s `calibration_curve`."""

from typing import NamedTuple

import numpy as np

from ann_exp.evaluation.metrics import Predictions

MAX_CALIBRATION_BIN_COUNT = 10
MIN_CALIBRATION_BIN_SIZE = 20
MAX_CALIBRATION_BIN_GAP = 0.3  # between two adjacent probabilities in one bin


class CalibrationCurve(NamedTuple):
    """The weighted mean probability, the observed frequency and the row count of each bin."""

    probabilities: np.ndarray
    frequencies: np.ndarray
    row_counts: np.ndarray


def compute_calibration_curve(predictions: Predictions) -> CalibrationCurve:
    """Bin the probabilities of the positive class, or of the top class if there are many."""
    if predictions.task == "multiclass":
        probabilities = predictions.outputs.max(axis=1)
        outcomes = predictions.outputs.argmax(axis=1) == predictions.target
    else:
        probabilities = predictions.outputs[:, 0]
        outcomes = predictions.target == 1
    bins = _split_into_quantile_bins(probabilities)

    def average_by_bin(values: np.ndarray) -> np.ndarray:
        weights = predictions.rows.weight
        return np.array([np.average(values[rows], weights=weights[rows]) for rows in bins])

    row_counts = np.array([len(rows) for rows in bins])
    return CalibrationCurve(average_by_bin(probabilities), average_by_bin(outcomes), row_counts)


def _split_into_quantile_bins(probabilities: np.ndarray) -> list[np.ndarray]:
    """Return the row indices of equally large bins of `probabilities`, split again at wide gaps.

    A bin that spanned a gap would put a point where the model predicts nothing.
    """
    order = np.argsort(probabilities)
    bin_count = int(np.clip(len(order) // MIN_CALIBRATION_BIN_SIZE, 1, MAX_CALIBRATION_BIN_COUNT))
    quantile_edges = np.arange(1, bin_count) * len(order) // bin_count
    gap_edges = np.flatnonzero(np.diff(probabilities[order]) > MAX_CALIBRATION_BIN_GAP) + 1
    return np.split(order, np.union1d(quantile_edges, gap_edges))

"""The part of DeepSHAP between an estimator's raw outputs and its prediction.

A multiplier (Shrikumar et al. 2017, DeepLIFT) is a secant slope: the change of an output between
a background row and a row, over the change of an input. Arrays are [folds, rows, background rows,
outputs] unless a docstring gives another shape.
"""

from typing import NamedTuple

import numpy as np

from .encoder import FeatureEncoder
from .links import get_inverse_link, has_trend
from .trend import compute_trend

MAX_LOGIT_DIFFERENCE = 300  # Its exponential is still finite in float64.
# The nodes of two-point Gauss-Legendre quadrature on [0, 1]. For both, p * (1 - p) is 1/6.
QUADRATURE_NODES = (0.2113, 0.7887)


class ForwardTrace(NamedTuple):
    """The intermediate values of one member's forward pass. Each array is [folds, rows, ...]."""

    features: np.ndarray
    inputs: np.ndarray
    preactivations: list[np.ndarray]
    predictions: np.ndarray

    @property
    def raw_outputs(self) -> np.ndarray:
        return self.preactivations[-1]


def compute_value_multipliers(
    encoder: FeatureEncoder, link: str, trace: ForwardTrace, background: ForwardTrace
) -> tuple[np.ndarray, np.ndarray | float]:
    """Return the multipliers of a regression's raw outputs, and the attribution of its trend.

    The attribution is [folds, rows], summed over the `background` rows, or 0 without a trend.
    """
    raw_differences = _subtract_pairwise(trace.raw_outputs, background.raw_outputs)
    value_differences = _subtract_pairwise(
        _compute_value_terms(encoder, link, trace.raw_outputs),
        _compute_value_terms(encoder, link, background.raw_outputs),
    )
    trend_differences = np.zeros(1)
    if encoder.trend and has_trend(encoder, link):
        trend_differences = _subtract_pairwise(
            compute_trend(np, encoder.trend, trace.features),
            compute_trend(np, encoder.trend, background.features),
        )
    floor_multipliers = np.ones(1)
    if encoder.is_non_negative:  # The floor at 0 shrinks every attribution by the same factor.
        floored = _subtract_pairwise(trace.predictions, background.predictions)
        unfloored = _sum_last_axis(value_differences) + trend_differences
        floor_multipliers = _compute_secant(floored, unfloored).clip(0, 1)
    multipliers = floor_multipliers * _compute_secant(value_differences, raw_differences)
    if not has_trend(encoder, link):
        return multipliers, 0
    return multipliers, (floor_multipliers * trend_differences).sum(axis=(2, 3))


def compute_log_odds(logits: np.ndarray, class_indices: np.ndarray) -> np.ndarray:
    """Return the log odds of each row's class in `class_indices` against all other classes."""
    if logits.shape[-1] == 1:
        return logits
    _, odds = _compute_odds_against(logits, class_indices)
    return np.asarray(-np.log(_sum_last_axis(odds)))


def compute_log_odds_multipliers(
    trace: ForwardTrace, background: ForwardTrace, class_indices: np.ndarray
) -> np.ndarray:
    """Return the multipliers from each logit to the log odds of each row's class."""
    logits = trace.raw_outputs[:, :, None]
    background_logits = background.raw_outputs[:, None]
    if logits.shape[-1] == 1:
        return np.ones((*logits.shape[:2], *background_logits.shape[2:]))
    margins, odds = _compute_odds_against(logits, class_indices)
    background_margins, background_odds = _compute_odds_against(background_logits, class_indices)
    total_odds = _sum_last_axis(odds)
    background_total_odds = _sum_last_axis(background_odds)
    # The chain rule over the exponential of each margin, and the logarithm of their sum.
    exp_multipliers = _compute_secant(odds - background_odds, margins - background_margins)
    log_multipliers = _compute_secant(
        np.log(background_total_odds / total_odds), total_odds - background_total_odds
    )
    multipliers = exp_multipliers * log_multipliers
    # The row's own class, whose odds are 0, lowers every margin.
    return np.asarray(multipliers - (odds == 0) * _sum_last_axis(multipliers))


def convert_to_probability_attributions(
    background_log_odds: np.ndarray, attributions: np.ndarray
) -> np.ndarray:
    """Return the Shapley values [rows, columns] of a sigmoid of additive `attributions`.

    The sigmoid's argument is `background_log_odds` plus the attributions of the present columns.
    A single multiplier for all columns would inflate attributions that cancel. This uses the
    multilinear extension of Owen (1972) instead: each other column is present with probability p,
    their sum is approximated as normal, and p is integrated by quadrature.
    """
    other_sums = _sum_last_axis(attributions) - attributions
    other_squares = (_sum_last_axis(np.square(attributions)) - np.square(attributions)).clip(0)
    # The probit approximation divides the logit by sqrt(1 + variance * pi / 8), and the variance
    # is other_squares / 6. The factor 0.5 comes from sigmoid(x) = (1 + tanh(x / 2)) / 2.
    scale = 0.5 / np.sqrt(1 + other_squares * np.float32(np.pi / 48))
    contributions = np.zeros_like(attributions)
    for probability in QUADRATURE_NODES:
        absent = background_log_odds.astype(np.float32) + probability * other_sums
        contributions += np.tanh((absent + attributions) * scale) - np.tanh(absent * scale)
    fold_count, _, background_count, _ = contributions.shape
    divisor = 2 * len(QUADRATURE_NODES) * fold_count * background_count
    return np.asarray(np.einsum("frbc->rc", contributions) / divisor)


def _compute_value_terms(encoder: FeatureEncoder, link: str, raw_outputs: np.ndarray) -> np.ndarray:
    """Return each raw output's additive term of the prediction, in the target's unit."""
    if raw_outputs.shape[-1] == 1:
        terms = get_inverse_link("regression", link, 1)(np, encoder, raw_outputs)
    else:  # The ordinal link, before its sum.
        terms = np.diff(encoder.target_edges) * (1 + np.tanh(raw_outputs / 2)) / 2
    return np.asarray(terms * encoder.target_scale)


def _compute_odds_against(
    logits: np.ndarray, class_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's logit minus that of the row's class, and the exponential of that.

    The exponential is set to 0 for the row's own class.
    """
    is_row_class = (np.arange(logits.shape[-1]) == class_indices[:, None])[:, None]
    margins = logits - _sum_last_axis(logits * is_row_class)
    margins = margins.clip(-MAX_LOGIT_DIFFERENCE, MAX_LOGIT_DIFFERENCE)
    return margins, np.exp(margins) * ~is_row_class


def _sum_last_axis(values: np.ndarray) -> np.ndarray:
    """Keep the dimension. For a short axis, `einsum` is several times as fast as `sum`."""
    return np.asarray(np.einsum("...i->...", values)[..., None])


def _subtract_pairwise(values: np.ndarray, background_values: np.ndarray) -> np.ndarray:
    """Subtract each background row from each row. Both arguments are [folds, rows, outputs]."""
    return np.asarray(values[:, :, None] - background_values[:, None])


def _compute_secant(output_change: np.ndarray, input_change: np.ndarray) -> np.ndarray:
    """Return the slope, or 0 where `input_change` is 0."""
    return np.asarray(output_change / np.where(input_change == 0, np.inf, input_change))

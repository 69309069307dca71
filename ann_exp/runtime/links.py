"""Inverse link functions, which turn an estimator's raw outputs into predictions.

They are the counterpart of `sklearn._loss.link`. Arrays are [folds, rows, outputs]. A regression
link yields the standardized target, which `decode_outputs` converts to the target's unit.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import Task, Tensor, compute_sigmoid
from .encoder import FeatureEncoder
from .trend import compute_trend

MAX_LOG_OUTPUT = 10.0  # The log link predicts at most exp(MAX_LOG_OUTPUT) times the mean.

# The link names that stored models hold.
DEFAULT_LINK = ""  # The task's canonical link, or the ordinal link for a binned target.
LOG_LINK = "log"
NO_TREND_LINK = "flat"  # The default link, without the linear trend.
LINK_NAMES = (DEFAULT_LINK, LOG_LINK, NO_TREND_LINK)

# Takes `xp`, the encoder and the raw outputs.
type InverseLink = Callable[[Any, FeatureEncoder, Tensor], Tensor]


def invert_identity_link(_xp: Any, _encoder: FeatureEncoder, raw_outputs: Tensor) -> Tensor:
    return raw_outputs


def invert_log_link(xp: Any, encoder: FeatureEncoder, raw_outputs: Tensor) -> Tensor:
    """Standardize a prediction whose raw output is the logarithm of its ratio to the mean."""
    ratio = xp.exp(xp.minimum(raw_outputs, MAX_LOG_OUTPUT))
    values = xp.multiply(ratio - 1.0, encoder.target_center / encoder.target_scale)
    # The exponential explodes on outliers, so it is capped at twice the largest training target.
    return xp.minimum(values, 2 * encoder.target_edges[:, :, -1:])


def invert_ordinal_link(xp: Any, encoder: FeatureEncoder, raw_outputs: Tensor) -> Tensor:
    """Return the expected target, given a logit for exceeding each bin of the target's range."""
    increments = xp.multiply(compute_sigmoid(xp, raw_outputs), np.diff(encoder.target_edges))
    return xp.add(xp.sum(increments, axis=-1, keepdims=True), encoder.target_edges[:, :, :1])


def invert_logit_link(xp: Any, _encoder: FeatureEncoder, raw_outputs: Tensor) -> Tensor:
    return compute_sigmoid(xp, raw_outputs)


def invert_multinomial_logit_link(xp: Any, _encoder: FeatureEncoder, raw_outputs: Tensor) -> Tensor:
    """Apply the softmax function."""
    exponentials = xp.exp(raw_outputs - xp.max(raw_outputs, axis=-1, keepdims=True))
    return exponentials / xp.sum(exponentials, axis=-1, keepdims=True)


def check_link_name(link: str) -> None:
    if link not in LINK_NAMES:
        raise ValueError(f"link must be one of {LINK_NAMES}, but got {link=}")


def get_inverse_link(task: Task, link: str, output_count: int) -> InverseLink:
    """Resolve the stored name `link` of an estimator that has `output_count` raw outputs."""
    check_link_name(link)
    if task == "binary":
        return invert_logit_link
    if task == "multiclass":
        return invert_multinomial_logit_link
    if link == LOG_LINK:
        return invert_log_link
    return invert_identity_link if output_count == 1 else invert_ordinal_link


def has_trend(encoder: FeatureEncoder, link: str) -> bool:
    """Return whether the predictions of an estimator with `link` include a linear trend."""
    return encoder.trend is not None and link != NO_TREND_LINK


def decode_outputs(
    xp: Any, task: Task, encoder: FeatureEncoder, raw_outputs: Tensor, link: str, features: Tensor
) -> Tensor:
    """Convert each fold's `raw_outputs` to target values or class probabilities.

    The result is [folds, rows, classes] for a multiclass `task`, and otherwise [folds, rows, 1]:
    the value, or the probability of the positive class. Only the trend reads `features`.
    """
    values = get_inverse_link(task, link, raw_outputs.shape[-1])(xp, encoder, raw_outputs)
    if task != "regression":
        return values
    values = xp.add(xp.multiply(values, encoder.target_scale), encoder.target_center)
    if encoder.trend and has_trend(encoder, link):
        values = values + compute_trend(xp, encoder.trend, features)
    return xp.maximum(values, 0.0) if encoder.is_non_negative else values

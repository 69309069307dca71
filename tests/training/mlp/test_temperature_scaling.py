"""Temperature scaling of binary and multiclass logits."""

import numpy as np
import pytest

from ann_exp.runtime.losses import get_default_loss
from ann_exp.training.mlp.epoch_metrics import compute_epoch_metrics
from ann_exp.training.mlp.temperature_scaling import fit_inverse_temperature

pytestmark = pytest.mark.parametrize("task", ["binary", "multiclass"])


def make_calibrated_logits(task):
    """Return logits, and a target that is sampled from them by the Gumbel-max trick."""
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (20_000, 1 if task == "binary" else 4))
    class_logits = np.hstack([0 * logits, logits]) if task == "binary" else logits
    return logits, (class_logits + rng.gumbel(size=class_logits.shape)).argmax(axis=1)


def test_overconfident_logits_are_recalibrated(task):
    logits, target = make_calibrated_logits(task)
    overconfident = 3 * logits
    factor = 1.0
    for _ in range(5):
        factor = fit_inverse_temperature(overconfident, target, factor)
    assert factor == pytest.approx(1 / 3, rel=0.05)
    loss = get_default_loss(task)
    before = compute_epoch_metrics(loss, overconfident, target)
    after = compute_epoch_metrics(loss, factor * overconfident, target)
    assert after["loss"] < before["loss"]


def test_underconfident_logits_are_not_sharpened(task):
    logits, target = make_calibrated_logits(task)
    assert fit_inverse_temperature(logits / 2, target, 1.0) == 1.0

"""Estimate the statistical power of the gate's paired bootstrap test, by simulation.

Each model outputs the true log-odds plus independent noise, so its true log loss is known.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from ann_exp.datatypes.folds import EncodedRows
from ann_exp.evaluation.comparison import PairedPredictions, compare_predictions
from ann_exp.evaluation.gate import judge_comparison
from ann_exp.evaluation.metrics import Predictions, compute_metrics
from benchmarks.common import print_header, print_row

RELATIVE_LOSS_CHANGES = {
    "5% worse": 0.05,
    "1% worse": 0.01,
    "equal": 0.0,
    "1% better": -0.01,
    "5% better": -0.05,
}
CHAMPION_NOISE = 0.7
REPEAT_COUNT = 300
REQUIRED_WIN_RATE = 0.8


def simulate_predictions(row_count, noise_scales, rng):
    """Return one model's predictions for each of `noise_scales`, all on the same rows."""
    logits = rng.normal(-0.7, 1.5, row_count)
    target = (rng.random(row_count) < expit(logits)).astype(int)
    rows = EncodedRows(
        features=np.empty((row_count, 0)),
        target=target,
        weight=np.ones(row_count),
        group=np.arange(row_count),
    )
    return [
        Predictions("binary", rows, expit(logits + scale * rng.normal(size=row_count))[:, None])
        for scale in noise_scales
    ]


def estimate_true_loss(noise_scale):
    """Return the log loss of a model with `noise_scale`, on a large sample."""
    (predictions,) = simulate_predictions(400_000, [noise_scale], np.random.default_rng(0))
    return compute_metrics(predictions, ["log_loss"])["log_loss"]


def solve_noise_scale(relative_change):
    """Return the noise scale whose log loss differs from the champion's by `relative_change`."""
    target_loss = estimate_true_loss(CHAMPION_NOISE) * (1 + relative_change)
    return brentq(lambda scale: estimate_true_loss(scale) - target_loss, 0, 3, xtol=1e-4)


def estimate_promotion_rate(row_count, noise_scale, rng):
    """Return the fraction of challengers with `noise_scale` that pass on `row_count` rows."""
    pass_count = 0
    for _ in range(REPEAT_COUNT):
        challenger, champion = simulate_predictions(row_count, [noise_scale, CHAMPION_NOISE], rng)
        comparison = compare_predictions(PairedPredictions(challenger, champion), "log_loss")
        pass_count += judge_comparison(comparison, REQUIRED_WIN_RATE).passed
    return pass_count / REPEAT_COUNT


def main():
    rng = np.random.default_rng(1)
    noise_scales = [solve_noise_scale(change) for change in RELATIVE_LOSS_CHANGES.values()]
    print_header("Rows compared", *RELATIVE_LOSS_CHANGES)
    for row_count in (60, 150, 2000):
        rates = [estimate_promotion_rate(row_count, scale, rng) for scale in noise_scales]
        print_row(f"{row_count:,}", *(f"{rate:.0%}" for rate in rates))


if __name__ == "__main__":
    main()

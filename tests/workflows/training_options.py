"""Options of `ann_exp.train` that the tests of model outputs, weights and thresholds share."""

from tests.support import QUICK_OPTIONS

# Two hidden layers, so that SHAP values are tested through a composition of nonlinearities.
TWO_LAYER_OPTIONS = QUICK_OPTIONS | {
    "target": "left",
    "space": {"layers": 2, "batch_size": 64, "optimizer": "adamw"},
}

"""The public Python API. The command line calls the same functions.

Each function validates its arguments and delegates to a workflow. Imports are lazy, so that each
function loads only what it needs, and invalid input is reported before MLflow or TensorFlow loads.
"""

from ann_exp.api.exports import export
from ann_exp.api.registry import models, promote, prune, rollback
from ann_exp.api.scoring import evaluate, load, predict
from ann_exp.api.searches import compare, runs
from ann_exp.api.training import challenge, register, reproduce, train

__all__ = [
    "challenge",
    "compare",
    "evaluate",
    "export",
    "load",
    "models",
    "predict",
    "promote",
    "prune",
    "register",
    "reproduce",
    "rollback",
    "runs",
    "train",
]

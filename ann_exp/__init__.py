"""Tune neural networks on tabular data with Optuna, and register and gate them in MLflow.

The public names are imported lazily (PEP 562), because MLflow imports this package as a plugin
whenever it is itself imported.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ann_exp.errors import AnnExpError, InputError

if TYPE_CHECKING:
    from ann_exp.api import (
        challenge,
        compare,
        evaluate,
        export,
        load,
        models,
        predict,
        promote,
        prune,
        register,
        reproduce,
        rollback,
        runs,
        train,
    )
    from ann_exp.api.estimators import AnnClassifier, AnnRegressor

__all__ = [
    "AnnClassifier",
    "AnnExpError",
    "AnnRegressor",
    "InputError",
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


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name in ("AnnClassifier", "AnnRegressor"):  # They import scikit-learn, which is slow.
        return getattr(import_module("ann_exp.api.estimators"), name)
    return getattr(import_module("ann_exp.api"), name)


def __dir__() -> list[str]:
    return __all__

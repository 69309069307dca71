"""The baseline estimators that are fitted once in each search, beside the networks."""

from collections.abc import Callable

from ann_exp.datatypes.folds import CrossValidationData
from ann_exp.datatypes.trials import FitResult
from ann_exp.training.baselines.constant import fit_constant
from ann_exp.training.baselines.linear import fit_linear

CONSTANT = "constant"
LINEAR = "linear"

# Each function takes the folds and the search's metric. Each baseline is logged, and evaluated on
# the holdout. All but the constant may join the ensemble.
BASELINE_FITTERS: dict[str, Callable[[CrossValidationData, str], FitResult]] = {
    LINEAR: lambda folds, _metric: fit_linear(folds),
    CONSTANT: fit_constant,
}

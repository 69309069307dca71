"""The scikit-learn estimators, whose `fit` runs a search that logs and registers nothing.

The training workflow is imported in `fit`, so that an unpickled estimator predicts without MLflow.
"""

from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ann_exp.api.estimator_inputs import (
    convert_to_frame,
    get_dtype_kinds,
    has_column_names,
    make_distinct_headers,
    make_feature_table,
    validate_sample_weight,
    validate_target,
)
from ann_exp.api.scoring import load
from ann_exp.config.experiment import ExperimentConfig
from ann_exp.config.loading import load_experiment
from ann_exp.errors import InputError, pluralize, quote_names
from ann_exp.evaluation.metric_definitions import METRICS, choose_metric
from ann_exp.evaluation.thresholds import DEFAULT_THRESHOLD
from ann_exp.io.readers.read_options import check_column_count
from ann_exp.runtime.arrays import Task
from ann_exp.runtime.labels import cast_labels, expand_class_probabilities, predict_class_indices
from ann_exp.runtime.parsing.table import Table, make_table_from_frame
from ann_exp.runtime.predictive_model import PredictiveModel
from ann_exp.runtime.trained_model import TrainedModel

_MAX_DRAWN_SEED = 2**31 - 1
# The parameters that have the name and the meaning of a keyword of `ann_exp.train`.
_TRAIN_OPTIONS = (
    "effort",
    "trials",
    "timeout",
    "metric",
    "ensemble",
    "space",
    "network",
    "group",
    "time",
    "kind",
    "missing",
)


class _AnnEstimator(BaseEstimator):  # type: ignore[misc]
    """The parameters, the search and the input handling of both estimators."""

    _tasks: ClassVar[tuple[Task, ...]]  # `fit` uses the first, and two labels then make it binary.
    model_: PredictiveModel

    def __init__(
        self,
        *,
        effort: str = "normal",
        trials: int | None = None,
        timeout: float | None = None,
        metric: str | None = None,
        ensemble: bool = True,
        space: dict[str, Any] | None = None,
        network: dict[str, Any] | None = None,
        folds: int | None = None,
        group: str | None = None,
        time: str | None = None,
        kind: dict[str, str] | None = None,
        missing: dict[str, Any] | None = None,
        n_jobs: int | None = -1,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.effort = effort
        self.trials = trials
        self.timeout = timeout
        self.metric = metric
        self.ensemble = ensemble
        self.space = space
        self.network = network
        self.folds = folds
        self.group = group
        self.time = time
        self.kind = kind
        self.missing = missing
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    @classmethod
    def from_registry(cls, model: str) -> Self:
        """Return a fitted estimator for `model`, such as "shop", "shop/2" or "shop@champion"."""
        loaded_model = load(model)
        task = loaded_model.schema.target.task
        if task not in cls._tasks:
            other_class = AnnRegressor if task == "regression" else AnnClassifier
            raise InputError(
                f"{model!r} is a {task} model. Use {other_class.__name__}.from_registry."
            )
        estimator = cls()
        estimator._set_registered_model(loaded_model)
        return estimator

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Search hyperparameters on all rows of `X` and `y`, and keep the best model.

        `X` is an array, a sparse matrix, or a pandas, Polars or Arrow table. `sample_weight` says
        how much each row counts in training and in model selection.
        """
        if hasattr(self, "model_"):
            del self.model_  # A failed call must not pair it with new columns or labels.
        frame = convert_to_frame(X)
        validate_data(self, frame, y, skip_check_array=True)
        row_count, column_count = frame.shape
        check_column_count(column_count, "X")
        if row_count < 2 or not column_count:
            raise InputError(
                f"X has {pluralize(row_count, 'sample')} and {pluralize(column_count, 'feature')}, "
                "so there is nothing to learn."
            )
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(column_count)])
        *headers, target_name, weight_name = make_distinct_headers([*names, "y", "sample_weight"])
        table = make_feature_table(frame, headers)
        weights = validate_sample_weight(sample_weight, row_count)
        vectors = {target_name: self._encode_target(validate_target(y, row_count), weights)}
        if sample_weight is not None:
            vectors[weight_name] = weights
        experiment = self._build_experiment(
            table, target_name, None if sample_weight is None else weight_name
        )
        columns = table.columns | {name: pa.array(values) for name, values in vectors.items()}

        from ann_exp.workflows.train.untracked_training import run_untracked_training

        model, winner = run_untracked_training(
            experiment, replace(table, columns=columns, source="X"), effective_n_jobs(self.n_jobs)
        )
        self._headers = headers
        self._is_registered = False
        self.best_params_ = dict(winner.params)
        self.cv_scores_ = dict(winner.scores)
        self.model_ = self._adapt_model(model, experiment)
        return self

    def _encode_target(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the numbers that the search learns for `y`, whose rows have `weights`."""
        raise NotImplementedError

    def _adapt_model(self, model: TrainedModel, experiment: ExperimentConfig) -> TrainedModel:
        """Return the `model` that the search for `experiment` selected, as `model_` holds it."""
        return model

    def _set_registered_model(self, model: PredictiveModel) -> None:
        self.model_ = model
        self.feature_names_in_ = np.array(model.schema.names, object)
        self.n_features_in_ = len(model.schema.names)
        self._headers = model.schema.names
        self._is_registered = True

    def _build_experiment(
        self, features: Table, target_name: str, weight_name: str | None
    ) -> ExperimentConfig:
        """Validate the parameters, and return them as an experiment on the columns `features`."""
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(_MAX_DRAWN_SEED)
        options = {name: getattr(self, name) for name in _TRAIN_OPTIONS} | {
            "target": target_name,
            "task": self._tasks[0],
            "weight": weight_name,
            "keep": target_name,  # No value of `y` is a sentinel.
            "split": {"folds": self.folds},
            "seed": seed,
        }
        experiment = load_experiment(None, options)
        kinds = get_dtype_kinds(features, [*experiment.columns, experiment.split.group or ""])
        return experiment.model_copy(update={"columns": kinds | experiment.columns})

    def _predict_outputs(self, X: Any) -> np.ndarray:
        """Return `ModelOutput.outputs` for `X`."""
        check_is_fitted(self)
        frame = convert_to_frame(X)
        if self._is_registered and has_column_names(frame):
            table = make_table_from_frame(frame)  # The model finds its columns by name.
        else:
            validate_data(self, frame, reset=False, skip_check_array=True)
            table = make_feature_table(frame, self._headers)
        return self.model_.score_table(replace(table, source="X")).outputs


class AnnClassifier(ClassifierMixin, _AnnEstimator):  # type: ignore[misc]
    """A classifier that searches hyperparameters of neural networks, and ensembles the best.

    Args:
        effort, trials, timeout, metric, ensemble, space, network, group, time, kind, missing: As
            for `ann_exp.train`.
        folds: The number of cross-validation folds of the search. It is `split.folds` there.
        n_jobs: How many trials run at a time, as in joblib. It does not change the model.
        random_state: The seed of the search.

    Attributes:
        classes_: The sorted labels, in the order of the columns of `predict_proba`.
        model_: The fitted model, of the type that `ann_exp.load` returns.
        best_params_: The hyperparameters of the best trial, or the members of the ensemble.
        cv_scores_: Its out-of-fold metrics, which are optimistic because they selected it.
    """

    _tasks = ("multiclass", "binary")
    classes_: np.ndarray

    def predict(self, X: Any) -> np.ndarray:
        """Return the label of each row of `X`. A binary model applies `model_.threshold`."""
        indices = predict_class_indices(self._predict_outputs(X), self.model_.threshold)
        return np.asarray(self._model_labels[indices])

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities for the rows of `X`, with a column for each of `classes_`."""
        probabilities = expand_class_probabilities(self._predict_outputs(X))
        probabilities = probabilities[:, np.argsort(self._model_labels)]
        # The networks compute in float32, whose rounding error `log_loss` would warn about.
        return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))

    def _encode_target(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        check_classification_targets(y)
        # The search gets indices, since it would read a label such as "NA" as a missing value.
        self.classes_, indices = np.unique(y, return_inverse=True)
        self._model_labels = self.classes_
        weighted_classes = self.classes_[np.bincount(indices, weights) > 0]
        if len(weighted_classes) < 2:
            raise InputError(
                f"y has only one class with a weight above 0, {quote_names(weighted_classes)}, "
                "and at least two are needed."
            )
        return indices

    def _adapt_model(self, model: TrainedModel, experiment: ExperimentConfig) -> TrainedModel:
        """Restore the labels, and keep a tuned threshold only if `metric` asks for one."""
        target = replace(model.schema.target, labels=tuple(map(str, self.classes_)))
        model = replace(model, schema=replace(model.schema, target=target))
        if METRICS[choose_metric(target.task, experiment.metric)].tunes_threshold:
            return model
        return replace(model, threshold=DEFAULT_THRESHOLD)

    def _set_registered_model(self, model: PredictiveModel) -> None:
        super()._set_registered_model(model)
        self._model_labels = cast_labels(model.schema.target.labels).to_numpy(zero_copy_only=False)
        self.classes_ = np.sort(self._model_labels)


class AnnRegressor(RegressorMixin, _AnnEstimator):  # type: ignore[misc]
    """A regressor that searches hyperparameters of neural networks, and ensembles the best.

    It has the parameters of `AnnClassifier`, and its attributes except `classes_`.
    """

    _tasks = ("regression",)

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted value for each row of `X`."""
        return self._predict_outputs(X)[:, 0]

    def _encode_target(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        try:
            return y.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"y must hold numbers ({error}). For labels, use AnnClassifier."
            ) from error

"""`AnnClassifier` and `AnnRegressor` in scikit-learn's tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import ann_exp
from ann_exp import AnnClassifier, AnnRegressor, InputError
from tests.support import QUICK_OPTIONS, make_customers, make_reviews, run_python

pytestmark = pytest.mark.usefixtures("module_directory")

QUICK_PARAMETERS = {"trials": 1, "folds": 2, "space": {"layers": 1, "batch_size": 32}}


def make_mixed_frame(seed):
    customers = make_customers(seed=seed)
    features = customers.drop(columns="left").assign(
        age=customers.age.astype(float),
        income=customers.income.mask(customers.index % 20 == 0),
        country=customers.country.astype("category"),
        joined=pd.to_datetime(customers.joined).mask(customers.index % 30 == 0),
        review=make_reviews(len(customers), seed).review,
    )
    return features, customers.left


def make_array_rows(row_count=200):
    features = np.random.default_rng(0).normal(size=(row_count, 3))
    return features, 2 * features[:, 0] - features[:, 1]


@pytest.fixture(scope="module")
def classifier():
    return AnnClassifier(**QUICK_PARAMETERS | {"trials": 2}).fit(*make_mixed_frame(0))


@pytest.fixture(scope="module")
def registered_name(module_directory):
    """A model whose label order, with "No" as the positive label, is not the sorted one."""
    ann_exp.train(make_customers(), target="left", name="shop", positive="No", **QUICK_OPTIONS)
    return "shop"


def test_classifier_learns_from_mixed_columns(classifier):
    assert classifier.score(*make_mixed_frame(1)) > 0.75
    assert {column.name: column.kind for column in classifier.model_.schema.features} == {
        "age": "number",
        "income": "number",
        "member": "boolean",
        "joined": "date",
        "review": "text",
        "country": "category",
    }


def test_pickled_estimator_predicts_without_training_libraries(classifier, tmp_path):
    features, _ = make_mixed_frame(1)
    path = tmp_path / "estimator.pickle"
    path.write_bytes(pickle.dumps((classifier, features, classifier.predict_proba(features))))
    code = (
        f"import pickle, sys; model, X, expected = pickle.load(open({str(path)!r}, 'rb'))\n"
        "print((model.predict_proba(X) == expected).all())\n"
        "print({'mlflow', 'optuna', 'tensorflow'} & set(sys.modules))"
    )
    assert run_python(code).split() == ["True", "set()"]


def test_package_import_does_not_load_scikit_learn():
    code = "import sys, ann_exp; ann_exp.train; print('sklearn' in sys.modules)"
    assert run_python(code).strip() == "False"


def test_clone_fits_same_model_silently_on_one_thread(classifier, directory, capfd):
    features, labels = make_mixed_frame(0)
    other = clone(classifier).set_params(n_jobs=1).fit(features, labels)
    np.testing.assert_array_equal(other.predict_proba(features), classifier.predict_proba(features))
    assert capfd.readouterr() == ("", "")
    assert not list(directory.iterdir())


def test_polars_frame_gets_same_probabilities(classifier):
    features, _ = make_mixed_frame(1)
    np.testing.assert_array_equal(
        classifier.predict_proba(pl.from_pandas(features)), classifier.predict_proba(features)
    )


def test_inspection_tools_find_informative_columns(classifier):
    features, labels = make_mixed_frame(1)
    importances = permutation_importance(classifier, features, labels, n_repeats=2, random_state=0)
    assert set(features.columns[importances.importances_mean.argsort()[-2:]]) == {"age", "income"}
    (by_age,) = partial_dependence(classifier, features, ["age"], grid_resolution=4).average
    assert np.all(np.diff(by_age) > 0)
    by_country = partial_dependence(
        classifier, features, ["country"], categorical_features=["country"]
    )
    assert by_country.grid_values[0][by_country.average.argmax()] == "NA"


@pytest.mark.slow
@pytest.mark.parametrize(
    "labels",
    [
        np.array(["NA", "", "na"]),
        np.array([10, -1, 9], np.int16),
        pd.array([3, 1, 2], "Int64"),
        pd.Categorical(["low", "middle", "high"], ["low", "middle", "high"]),
    ],
    ids=["markers", "int16", "nullable", "categorical"],
)
def test_classes_are_sorted_and_keep_their_dtype(labels):
    features, values = make_array_rows()
    target = labels[np.digitize(values, [-1, 1])]
    estimator = AnnClassifier(**QUICK_PARAMETERS).fit(features, target)
    predictions = estimator.predict(features)
    np.testing.assert_array_equal(estimator.classes_, np.unique(np.asarray(labels)), strict=True)
    assert predictions.dtype == estimator.classes_.dtype
    assert np.mean(predictions == np.asarray(target)) > 0.8
    most_probable = estimator.classes_[estimator.predict_proba(features).argmax(axis=1)]
    np.testing.assert_array_equal(predictions, most_probable)


@pytest.mark.slow
@pytest.mark.parametrize(("metric", "is_tuned"), [(None, False), ("f1", True)])
def test_threshold_of_rare_label_is_tuned_only_for_metric(metric, is_tuned):
    features, values = make_array_rows()
    estimator = AnnClassifier(metric=metric, **QUICK_PARAMETERS).fit(features, values > 3.5)
    assert (estimator.model_.threshold != 0.5) == is_tuned


def test_sample_weight_decides_between_conflicting_rows():
    features, values = make_array_rows()
    is_inverted = np.arange(len(values)) % 2 == 0
    estimator = AnnRegressor(**QUICK_PARAMETERS).fit(
        features, np.where(is_inverted, -values, values), np.where(is_inverted, 0.001, 1)
    )
    assert estimator.score(features, values) > 0.9


@pytest.mark.slow
def test_columns_are_learned_whatever_their_names():
    row_numbers = np.arange(200)
    stores = [f"s{number % 40}" for number in row_numbers]
    features = pd.DataFrame({"id": row_numbers, "y": 1.0, "Y": np.nan, "store_id": stores})
    estimator = AnnRegressor(**QUICK_PARAMETERS).fit(features.rename_axis("row"), 3.0 * row_numbers)
    assert estimator.model_.schema.names == ["id", "y", "Y_", "store_id"]
    assert estimator.score(features, 3.0 * row_numbers) > 0.9


@pytest.mark.slow
def test_grid_search_tunes_pipeline_with_sparse_features():
    levels = np.random.default_rng(0).integers(12, size=(200, 1))
    pipeline = make_pipeline(OneHotEncoder(), AnnRegressor(**QUICK_PARAMETERS))
    spaces = [QUICK_PARAMETERS["space"] | {"epochs": count} for count in np.array([1, 60])]
    search = GridSearchCV(pipeline, {"annregressor__space": spaces}, cv=2, error_score="raise")
    search.fit(levels, np.sin(levels[:, 0]))
    assert search.best_index_ == 1
    assert search.best_score_ > 0.9


@pytest.mark.slow
def test_parallel_cross_validation_fits_serial_models():
    features, values = make_array_rows(400)
    pipeline = make_pipeline(StandardScaler(), AnnRegressor(**QUICK_PARAMETERS))
    serial, parallel = (
        cross_validate(pipeline, features, values, cv=2, n_jobs=job_count, return_estimator=True)
        for job_count in (1, 2)
    )
    assert parallel["test_score"].min() > 0.9
    # All predict in this process, since joblib's limit on BLAS threads changes the rounding.
    for expected, actual in zip(serial["estimator"], parallel["estimator"], strict=True):
        np.testing.assert_array_equal(actual.predict(features), expected.predict(features))


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"effort": "most"}, {}, "effort: input should be 'low'"),
        ({"kind": {"x9": "category"}}, {}, "no column 'x9'"),
        ({}, {"y": [1.0, 2.0]}, "X has 200 rows, but y has 2"),
        ({}, {"y": ["a", "b"] * 100}, "use AnnClassifier"),
        ({}, {"y": [1.0, None] * 100}, "missing value in 100 rows"),
        ({}, {"sample_weight": -1}, "finite numbers of 0 or more"),
    ],
)
def test_invalid_input_leaves_estimator_unfitted(parameters, arguments, message):
    features, values = make_array_rows()
    estimator = AnnRegressor(**parameters)
    with pytest.raises(InputError, match=message):
        estimator.fit(features, **{"y": values} | arguments)
    with pytest.raises(NotFittedError):
        estimator.predict(features)


def test_registered_model_predicts_as_load_does(registered_name):
    rows = make_customers(100, seed=1)
    expected = ann_exp.load(registered_name).predict(rows)
    estimator = pickle.loads(pickle.dumps(AnnClassifier.from_registry(registered_name)))
    reordered_rows = rows.iloc[:, ::-1]
    assert list(estimator.classes_) == ["No", "Yes"]
    assert list(estimator.predict(reordered_rows)) == list(expected.prediction)
    np.testing.assert_allclose(
        estimator.predict_proba(reordered_rows), expected[["probability_No", "probability_Yes"]]
    )


def test_registered_model_of_other_task_is_rejected(registered_name):
    with pytest.raises(InputError, match=r"binary model\. Use AnnClassifier\.from_registry"):
        AnnRegressor.from_registry(registered_name)

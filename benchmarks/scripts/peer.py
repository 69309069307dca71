"""Fit one peer on train.csv in the current directory, and print its error on test.csv.

Usage: peer.py PEER TARGET TASK SECONDS. It runs in the peers' own environment.
"""

import sys

import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

peer, target, task, time_limit = sys.argv[1:]
is_regression = task == "regression"
train = pd.read_csv("train.csv")
test = pd.read_csv("test.csv")
y_train = train.pop(target)
y_test = test.pop(target)
text_columns = list(train.select_dtypes(exclude="number"))
numeric_columns = [name for name in train if name not in text_columns]


def predict_test_rows(model):
    return model.predict(test) if is_regression else model.predict_proba(test)


def run_autogluon(presets="medium_quality"):
    from autogluon.tabular import TabularPredictor

    metric = "root_mean_squared_error" if is_regression else "log_loss"
    model = TabularPredictor(target, task, metric, path="autogluon", verbosity=0)
    model.fit(train.assign(**{target: y_train}), presets=presets, time_limit=float(time_limit))
    return (
        predict_test_rows(model)
        if is_regression
        else predict_test_rows(model)[sorted(y_train.unique())]
    )


def run_autogluon_best():
    return run_autogluon("best_quality")


def run_skrub():
    import skrub

    model = skrub.tabular_pipeline("regressor" if is_regression else "classifier")
    return predict_test_rows(model.fit(train, y_train))


def run_catboost():
    import catboost

    for frame in (train, test):
        frame[text_columns] = frame[text_columns].fillna("")
    model_class = catboost.CatBoostRegressor if is_regression else catboost.CatBoostClassifier
    return predict_test_rows(model_class(cat_features=text_columns, verbose=0).fit(train, y_train))


def run_realmlp():
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    medians = train[numeric_columns].median()
    for frame in (train, test):
        frame[numeric_columns] = frame[numeric_columns].fillna(medians)
        frame[text_columns] = frame[text_columns].fillna("").astype("category")
    if is_regression:
        return predict_test_rows(RealMLP_TD_Regressor(random_state=0).fit(train, y_train))
    model = RealMLP_TD_Classifier(random_state=0, use_ls=False, val_metric_name="cross_entropy")
    return predict_test_rows(model.fit(train, y_train))


def run_linear():
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegressionCV, RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numeric_columns),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), text_columns),
    )
    model = (
        RidgeCV() if is_regression else LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000)
    )
    return predict_test_rows(make_pipeline(columns, model).fit(train, y_train))


PEERS = {
    "autogluon": run_autogluon,
    "autogluon_best": run_autogluon_best,
    "catboost": run_catboost,
    "realmlp": run_realmlp,
    "skrub": run_skrub,
    "linear": run_linear,
}
predicted = PEERS[peer]()
if is_regression:
    print(root_mean_squared_error(y_test, predicted))
else:
    print(log_loss(y_test, predicted, labels=sorted(y_train.unique())))

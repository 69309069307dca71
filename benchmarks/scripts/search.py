"""Train the given trials with Keras or scikit-learn, and print the seconds that each took.

Usage: search.py logged|keras|sklearn|sklearn-bins TABLE TARGET TRIALS.json [DROPPED...]
`logged` is Keras with Optuna and MLflow. The others only train, the last on binned inputs.
"""

import json
import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

mode, table_path, target, trials_path, *dropped = sys.argv[1:]
frame = pd.read_csv(table_path).drop(columns=dropped)
y = frame.pop(target).to_numpy()
x, _, y, _ = train_test_split(
    pd.get_dummies(frame).to_numpy("float32"), y, test_size=0.2, stratify=y
)
trials = json.loads(Path(trials_path).read_text())
if mode == "sklearn-bins":
    quantiles = np.linspace(0, 1, int(os.environ["BINS"]) + 1)
    edges = [np.unique(np.quantile(column, quantiles, method="nearest")) for column in x.T]
    bin_features = [
        (column[:, None] - column_edges[:-1]) / np.diff(column_edges)
        for column, column_edges in zip(x.T, edges, strict=True)
        if len(column_edges) > 2
    ]
    x = np.hstack([x, np.hstack(bin_features).clip(0, 1)]).astype("float32")
if "sklearn" not in mode:
    import keras


def fit_keras(trial, train, validation):
    model = keras.Sequential([keras.Input(x.shape[1:])])
    for width in trial["widths"]:
        model.add(keras.layers.Dense(width, "relu"))
        model.add(keras.layers.Dropout(trial["dropout"]))
    model.add(keras.layers.Dense(1, "sigmoid"))
    settings = {"learning_rate": trial["learning_rate"]}
    name = trial["optimizer"].replace("muon", "adamw")  # Keras's AdamW costs less than Muon.
    optimizer = keras.optimizers.get({"class_name": name, "config": settings})
    model.compile(optimizer, "binary_crossentropy", metrics=["accuracy"])
    return model.fit(
        *train, trial["batch_size"], trial["epochs_run"], 0, validation_data=validation
    ).history


def fit_sklearn(trial, train, _validation):
    epochs = trial["epochs_run"]
    model = MLPClassifier(
        trial["widths"], batch_size=trial["batch_size"], max_iter=epochs, n_iter_no_change=epochs
    )
    with warnings.catch_warnings(action="ignore"):
        return model.fit(*train)


def cross_validate(trial):
    histories = []
    for train, validation in StratifiedKFold(5, shuffle=True).split(x, y):
        scaler = StandardScaler().fit(x[train])
        parts = [(scaler.transform(x[rows]), y[rows]) for rows in (train, validation)]
        histories.append((fit_sklearn if "sklearn" in mode else fit_keras)(trial, *parts))
    return histories


def evaluate_trial(optuna_trial):
    trial = trials[optuna_trial.number]
    with mlflow.start_run(nested=True):
        mlflow.log_params(trial)
        histories = cross_validate(trial)
        curves = {
            name: np.mean([history[name] for history in histories], axis=0) for name in histories[0]
        }
        for epoch in range(trial["epochs_run"]):
            mlflow.log_metrics({name: curve[epoch] for name, curve in curves.items()}, epoch)
    return curves["val_loss"].min()


if mode == "logged":
    import mlflow
    import optuna

    mlflow.set_tracking_uri("sqlite:///script.db")
    mlflow.start_run()
    study = optuna.create_study()
seconds = []
for trial in trials:
    start_time = time.perf_counter()
    if mode == "logged":
        study.optimize(evaluate_trial, n_trials=1)
    else:
        cross_validate(trial)
    seconds.append(time.perf_counter() - start_time)
print(json.dumps(seconds))

"""Score churn rows with the registered Keras model and pandas, as a reference for `predict`.

Usage: score.py INPUT OUTPUT. An INPUT with :// in it is a database with the table `churn`.
"""

import sys

import mlflow
import pandas as pd

NUMERIC_COLUMNS = ["CreditScore", "Age", "Tenure", "Balance", "NumOfProducts"]
NUMERIC_COLUMNS += ["HasCrCard", "IsActiveMember", "EstimatedSalary"]
LEVEL_INDICES = {
    "Geography": {"France": 0, "Germany": 1, "Spain": 2},
    "Gender": {"Female": 0, "Male": 1},
}

source, output = sys.argv[1:]
columns = ["CustomerId", *NUMERIC_COLUMNS, *LEVEL_INDICES]
model = mlflow.keras.load_model("models:/churn@champion")
if "://" in source:
    rows = pd.read_sql(
        "SELECT " + ", ".join(f'"{name}"' for name in columns) + " FROM churn", source
    )
elif source.endswith(".csv"):
    rows = pd.read_csv(source, usecols=columns, engine="pyarrow")
else:
    rows = pd.read_parquet(source, columns=columns)
inputs = rows[NUMERIC_COLUMNS].assign(
    **{name: rows[name].map(indices) for name, indices in LEVEL_INDICES.items()}
)
probability = model.predict(inputs.to_numpy("float32"), batch_size=8192, verbose=0)[:, 0]
predictions = rows[["CustomerId"]].assign(
    prediction=(probability >= 0.5).astype(int),
    probability_0=1 - probability,
    probability_1=probability,
)
if output.endswith(".csv"):
    predictions.to_csv(output, index=False)
else:
    predictions.to_parquet(output, index=False)

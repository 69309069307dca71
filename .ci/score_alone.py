"""Check that a logged pyfunc model predicts without ann-exp, TensorFlow or Keras installed.

Usage: score_alone.py INPUT_CSV EXPECTED_CSV

EXPECTED_CSV is the output of `ann-exp predict` for INPUT_CSV, with the diabetes champion.
"""

import sys
from importlib.util import find_spec

import mlflow
import pandas as pd

for package in ("ann_exp", "tensorflow", "keras"):
    assert find_spec(package) is None, f"{package} must not be installed"

input_path, expected_path = sys.argv[1:]
model = mlflow.pyfunc.load_model("models:/diabetes@champion")
predictions = model.predict(pd.read_csv(input_path))
expected = pd.read_csv(expected_path).drop(columns="model_version")
pd.testing.assert_frame_equal(predictions, expected)
print(f"{len(predictions)} rows agree on Python {sys.version.split()[0]}.")

"""Side effects of the Python API on its caller's process."""

import json

import pytest

from tests.support import run_python

TRAIN_INSIDE_ACTIVE_RUN = """
import json, logging, os, random, sys
import matplotlib, mlflow, numpy as np, optuna
import ann_exp

def capture_state():
    logger_names = ("", "mlflow", "optuna", "alembic")
    _, numpy_key, numpy_position, *_ = np.random.get_state()
    return {
        "active run": mlflow.active_run().info.run_id,
        "tracking URI": mlflow.get_tracking_uri(),
        "environment": dict(os.environ),
        "sys.path": list(sys.path),
        "matplotlib backend": matplotlib.get_backend(),
        "matplotlib settings": dict(matplotlib.rcParams),
        "log levels": [logging.getLogger(name).level for name in logger_names],
        "log handlers": list(logging.root.handlers),
        "random state": random.getstate(),
        "NumPy random state": (numpy_key.tolist(), numpy_position),
    }

matplotlib.use("svg")
import sklearn  # It sets environment variables when it is imported.
with mlflow.start_run() as run:
    before = capture_state()
    ann_exp.train("diabetes", trials=1, quiet=True)
    after = capture_state()
    print(json.dumps({
        "changed": [name for name in before if before[name] != after[name]],
        "is_tensorflow_imported": "tensorflow" in sys.modules,
        "active_run_metrics": mlflow.get_run(run.info.run_id).data.metrics,
    }))
"""


@pytest.mark.usefixtures("directory")
def test_train_leaves_global_state_unchanged():
    assert json.loads(run_python(TRAIN_INSIDE_ACTIVE_RUN)) == {
        "changed": [],
        "is_tensorflow_imported": False,
        "active_run_metrics": {},
    }

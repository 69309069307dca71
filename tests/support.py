"""Table generators and process helpers that the tests share."""

import contextlib
import io
import json
import os
import socket
import subprocess
import sys
import sysconfig
import time
from dataclasses import replace
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import psutil
import pytest
import requests

from ann_exp import cli
from ann_exp.config.experiment import NetworkConfig
from ann_exp.config.loading import load_experiment
from ann_exp.datatypes.folds import EncodedRows
from ann_exp.evaluation.metrics import Predictions
from ann_exp.features.pipeline import build_cross_validation_data
from ann_exp.ingestion.tables import ingest_tables, read_experiment_table
from ann_exp.monitoring.reference_fitting import build_drift_reference
from ann_exp.runtime.trained_model import TrainedModel
from ann_exp.splitting.dataset import split_dataset
from ann_exp.training.baselines.linear import fit_linear
from ann_exp.training.shap_background import make_shap_background

ROOT = Path(__file__).parent.parent
SCRIPTS = Path(sysconfig.get_path("scripts"))
ANN_EXP_PATH, MLFLOW_PATH = str(SCRIPTS / "ann-exp"), str(SCRIPTS / "mlflow")

# With these options a search compiles one XLA program and exports one model.
QUICK_OPTIONS = {
    "trials": 2,
    "logged_models": 1,
    "ensemble": False,
    "space": {"layers": 1, "batch_size": 32},
    "quiet": True,
}


def make_customers(rows=400, seed=0, task="binary"):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "customer_id": [f"{seed:02}{number:05}" for number in range(rows)],
            "age": rng.integers(18, 80, rows),
            "income": rng.normal(3000, 900, rows).round(2),
            "country": rng.choice(["France", "NA", "Côte d'Ivoire"], rows),
            "member": rng.choice(["yes", "no"], rows),
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(900, size=rows), "D"),
        }
    )
    frame["joined"] = frame.joined.dt.strftime("%Y-%m-%d")
    signal = (frame.age - 48) / 12 + (frame.income - 3000) / 700 + (frame.country == "NA") - 0.3
    noisy = signal + rng.normal(size=rows)
    targets = {
        "binary": np.where(noisy > 0, "Yes", "No"),
        "multiclass": np.select([noisy < -1, noisy < 1], ["low", "middle"], "high"),
        "regression": (1000 + 100 * noisy).round(2),
    }
    return frame.assign(left=targets[task])


def make_reviews(rows, seed=0, script="latin"):
    rng = np.random.default_rng(seed)
    first, space = {"latin": (ord("a"), " "), "chinese": (0x4E00, "")}[script]
    words = [
        "".join(map(chr, first + offsets))
        for offsets in np.random.default_rng(0).integers(26, size=(200, 4))
    ]
    liked = rng.random(rows) < 0.5
    texts = [
        space.join(
            words[n]
            for n in rng.permutation([*rng.integers(20, 200, 8), 10 * like + rng.integers(10)])
        )
        for like in liked
    ]
    return pd.DataFrame({"review": texts, "left": np.where(liked, "No", "Yes")})


def make_store_sales(rows, seed=0):
    """Return a table whose target depends only on the cross of `store` and `year`."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(80, 6))
    store, year = rng.integers(80, size=rows), rng.integers(6, size=rows)
    target = (effects - effects.mean(axis=0))[store, year] + 0.3 * rng.normal(size=rows)
    return pd.DataFrame({"store": 1000 + 7 * store, "year": 2015 + year, "left": target})


def read_csv_as_text(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def make_dataset(source, previous_splits=(), test=None, **settings):
    experiment = load_experiment(None, {"target": "left", **settings})
    tables = (
        None if table is None else read_experiment_table(experiment, table)
        for table in (source, test)
    )
    return split_dataset(experiment, ingest_tables(experiment, *tables), previous_splits)


def get_holdout_positions(dataset):
    """Return the positions of the holdout rows of `dataset` in its source."""
    return dataset.holdout.table.positions[dataset.holdout.indices]


def count_rows(dataset):
    return len(dataset.train.target) + len(dataset.test.target)


def fit_linear_model(dataset):
    """Return a linear model of `dataset`, which needs no TensorFlow, and its test predictions."""
    folds = build_cross_validation_data(dataset, NetworkConfig(), 0)
    linear = fit_linear(folds)
    drift_reference = build_drift_reference(dataset.schema, folds.rows, linear.predictions)
    background = make_shap_background(dataset.schema, folds.encoder, folds.rows)
    model = TrainedModel(
        dataset.schema,
        folds.encoder,
        (linear.member,),
        0.5,
        drift_reference,
        np.zeros(0),
        background,
    )
    return model, Predictions(
        folds.task,
        dataset.test,
        model.predict_outputs(
            model.parse_features(dataset.holdout.table.take(dataset.holdout.indices))
        ),
    )


def make_predictions(task, target, outputs, group=None):
    group = np.arange(len(target)) if group is None else group
    return Predictions(
        task, EncodedRows(outputs[:, :0], target, np.ones(len(target)), group), outputs
    )


def replace_hyperparameters(trial_config, **settings):
    """Return `trial_config` with `settings` replaced in whichever of its parts has them."""
    parts = {name: getattr(trial_config, name) for name in ("architecture", "training", "stopping")}
    assert settings.keys() <= {name for part in parts.values() for name in vars(part)}
    for name, part in parts.items():
        parts[name] = replace(part, **{k: v for k, v in settings.items() if k in vars(part)})
    return replace(trial_config, **parts)


def make_cross_validation_data(source, bins=8, **settings):
    network = load_experiment(None, {"target": "left", **settings}).network
    return build_cross_validation_data(make_dataset(source, **settings), network, bins)


def find_public_table(name):
    path = Path(os.environ.get("ANN_EXP_DATA", "nowhere")).absolute() / f"{name}.csv"
    if not path.exists():
        pytest.skip(f"{name}.csv is not in ANN_EXP_DATA")
    return path


def run_process(*command, status=0, **options):
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=240, **options
    )
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


def run_cli_process(*arguments, **options):
    return run_process(ANN_EXP_PATH, *arguments, **options)


def run_cli(*arguments, status=0):
    """Run a command in this process, which saves importing the libraries again."""
    out, errors = io.StringIO(), io.StringIO()
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(errors),
        pytest.raises(SystemExit) as end,
    ):
        cli.run_command(list(map(str, arguments)))
    assert end.value.code == status, errors.getvalue()
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), errors.getvalue())


def run_cli_json(*arguments, **options):
    return json.loads(
        (run_cli_process if options.keys() - {"status"} else run_cli)(
            *arguments, "--json", **options
        ).stdout
    )


def start_process(*command, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(list(map(str, command)), **pipes | options)


def kill_process_tree(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
    process.communicate()


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, timeout=120, poll_interval=0.02):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"condition not met within {timeout} s"
        time.sleep(poll_interval)


def is_url_responding(url):
    with contextlib.suppress(requests.RequestException):
        return requests.get(url, timeout=5).ok
    return False


@contextlib.contextmanager
def serve_model(uri):
    """Serve the model `uri`, and yield a function that posts a body to it."""
    port, path = (
        find_free_port(),
        os.environ | {"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"},
    )
    options = f"--host 127.0.0.1 --port {port} --env-manager local".split()
    server = start_process(
        MLFLOW_PATH, "models", "serve", "-m", uri, *options, env=path, stderr=subprocess.DEVNULL
    )
    try:
        wait_until(lambda: is_url_responding(f"http://127.0.0.1:{port}/ping"), poll_interval=0.2)
        address = f"http://127.0.0.1:{port}/invocations"
        yield lambda body, kind: requests.post(
            address, body, headers={"Content-Type": kind}, timeout=30
        )
    finally:
        kill_process_tree(server)


def list_runs(client, name):
    experiment = client.get_experiment_by_name(name)
    return client.search_runs([experiment.experiment_id]) if experiment else []


def list_trial_runs(client, name):
    return [run for run in list_runs(client, name) if run.data.tags.get("role") == "trial"]


def run_python(code, **options):
    return run_process(sys.executable, "-c", code, **options).stdout


def save_external_classifier(path, frame, columns=("age", "income"), target=None):
    """Save a scikit-learn classifier of `frame` as an MLflow model at `path`."""
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(solver="newton-cholesky").fit(
        frame[list(columns)], frame.left if target is None else target
    )
    mlflow.sklearn.save_model(fitted, path, pip_requirements=[], serialization_format="cloudpickle")
    return str(path)


def save_external_rule(path, expression):
    """Save a pyfunc at `path` that returns `expression`, in which its input is `rows`."""
    source = Path(f"{path}.py")
    source.write_text(
        "import mlflow, numpy as np, pandas as pd\n"
        "class Rule(mlflow.pyfunc.PythonModel):\n"
        "    def predict(self, context, model_input, params=None):\n"
        f"        rows = model_input\n        return {expression}\n"
        "mlflow.models.set_model(Rule())\n"
    )
    mlflow.pyfunc.save_model(path, python_model=str(source), pip_requirements=[])
    return str(path)

"""Write `0.2.0.tar.xz`: a project directory as ann-exp 0.2.0 leaves it.

The archive stands for what users have stored, so it is never made again with a later release.
In a checkout of commit 7f6d1c1, run: uv run python PATH/TO/make_0_2_0.py
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

import ann_exp

SMALL = {"trials": 3, "logged_models": 1, "space": {"layers": 1, "width": 8, "batch_size": 32}}
TARGETS = {"binary": "left", "multiclass": "tier", "regression": "spend"}

# Dies as a killed process does, once three trials are in the store.
KILLED_SEARCH = """
import os, ann_exp
from ann_exp.tracking import searches
log, logged = searches.log_trial, []
def log_then_die(*arguments):
    logged.append(log(*arguments))
    if len(logged) == 3:
        os._exit(9)
searches.log_trial = log_then_die
ann_exp.train("unfinished.yaml")
"""
UNFINISHED = """data: plain.csv
target: left
trials: 6
logged_models: 1
space: {layers: 1, width: 8, batch_size: 32}
"""


def customers(rows, seed):
    """Every kind of column, in spellings whose reading a later release might change."""
    random = np.random.default_rng(seed)
    age, income = random.integers(18, 80, rows), random.normal(3000, 900, rows).round(2)
    discount, shop = random.integers(0, 40, rows), random.integers(40, size=rows)
    joined = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=rows), "D")
    signal = (age - 48) / 12 + (income - 3000) / 700 + discount / 15 + np.sin(shop) - 1.3
    signal += random.normal(size=rows)
    return pd.DataFrame(
        {
            "customer_id": [f"{seed:02}{number:05}" for number in range(rows)],
            "age": np.where(random.random(rows) < 0.05, -1, age),
            "income": [f"{n:,.2f}" if random.random() > 0.05 else "" for n in income],
            "discount": [f"{n}%" for n in discount],
            "weight": [f"{n:.1f} kg" for n in random.normal(75, 12, rows)],
            "country": random.choice(["France", "FRANCE", "NA", "Côte d'Ivoire"], rows),
            "shop": [f"shop {n}" for n in shop],
            "member": random.choice(["yes", "no"], rows),
            "joined": joined.strftime("%d/%m/%y"),
            "left": np.where(signal > 0, "Yes", "No"),
            "tier": np.select([signal < -1, signal < 1], ["low", "middle"], "high"),
            "spend": (1000 + 100 * signal).round(2),
        }
    )


def write_project():
    rows, new = customers(400, 0), customers(60, 1).drop(columns=list(TARGETS.values()))
    new.to_csv("new.csv", index=False)
    for name, target in TARGETS.items():
        others = [other for other in TARGETS.values() if other != target]
        rows.drop(columns=others).to_csv(f"{name}.csv", index=False)
        drop = ["income"] if name == "binary" else []  # which leaves room for a better version
        ann_exp.train(f"{name}.csv", target=target, drop=drop, missing={"age": -1}, **SMALL)
    ann_exp.train("binary.csv", target="left", drop=["income", "age"], **SMALL)
    ann_exp.promote("binary", 2, "Age is going away.")
    ann_exp.rollback("binary", "Age stays after all.")

    rows[["customer_id", "age", "income", "member", "left"]].to_csv("plain.csv", index=False)
    Path("unfinished.yaml").write_text(UNFINISHED)
    Path("parts").mkdir()
    new[:30].to_csv("parts/1.csv", index=False)
    new[30:].assign(age="old").to_csv("parts/2.csv", index=False)
    with contextlib.suppress(ann_exp.InputError):
        ann_exp.predict("regression", "parts", "scored", workers=1)
    new[30:].to_csv("parts/2.csv", index=False)

    for name in TARGETS:
        ann_exp.predict(name, "new.csv", f"expected_{name}.csv")
    history = [asdict(move) for move in ann_exp.models("binary")[0].history]
    Path("expected_history.json").write_text(json.dumps(history, indent=1))
    assert subprocess.run([sys.executable, "-c", KILLED_SEARCH]).returncode == 9


def main():
    assert version("ann-exp") == "0.2.0"
    archive = Path(__file__).resolve().with_name("0.2.0")
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_TRACKING_USERNAME="analyst")
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        write_project()
        shutil.make_archive(str(archive), "xztar", directory)


if __name__ == "__main__":
    main()

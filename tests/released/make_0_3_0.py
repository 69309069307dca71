"""Write `0.3.0.tar.xz`: a project directory as ann-exp 0.3.0 leaves it.

The archive stands for what users have stored, so it is never made again with a later release.
In a checkout of commit 655c197, run: uv run python PATH/TO/make_0_3_0.py

Registered models:
    sales: A regression that is split by time and refitted, with a dropped column.
    reviews: A text model with a yyyymm number column. Version 2 is held.
    external: Its champion, version 2, is a models-from-code pyfunc.

The directory also has an unfinished search, a half-scored directory, and the expected outputs.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import unicodedata
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd

import ann_exp

SMALL = {"trials": 2, "logged_models": 1, "space": {"layers": 1, "width": 8, "batch_size": 32}}
POSITIVE_WORDS = ["délicieux", "génial", "agréable", "réussi"]
NEGATIVE_WORDS = ["déçu", "médiocre", "fâché", "brûlé"]
NEUTRAL_WORDS = ["café", "le", "repas", "était", "très", "service", "crème", "hier", "et", "thé"]

# Exits as a killed process does, once three trials are in the store.
KILLED_SEARCH = """
import os, ann_exp
from ann_exp.tracking import search_runs
log_trial, logged = search_runs.log_trial, []
def log_then_exit(*arguments, **options):
    logged.append(log_trial(*arguments, **options))
    if len(logged) == 3:
        os._exit(9)
search_runs.log_trial = log_then_exit
ann_exp.train("unfinished.yaml")
"""
UNFINISHED = """data: customers.csv
target: left
trials: 4
logged_models: 1
space: {layers: 1, width: 8, batch_size: 32}
"""
EXTERNAL_MODEL = """import mlflow
import numpy as np
import pandas as pd


class Rule(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        logit = 1.7 * ((model_input["age"] - 48) / 12 + (model_input["income"] - 3000) / 700)
        probability = 1 / (1 + np.exp(-logit))
        return pd.DataFrame({"No": 1 - probability, "Yes": probability})


mlflow.models.set_model(Rule())
"""


def make_sales(first_week, week_count, seed):
    random = np.random.default_rng(seed)
    week = np.repeat(np.arange(first_week, first_week + week_count), 4)
    store = np.tile(np.arange(4), week_count)
    price = random.uniform(5, 15, len(week)).round(2)
    units = 200 + 15 * store - 8 * price + 0.2 * week + random.normal(0, 10, len(week))
    dates = pd.Timestamp("2022-01-03") + pd.to_timedelta(7 * week, "D")
    return pd.DataFrame(
        {
            "week": dates.strftime("%Y-%m-%d"),
            "store": np.array(["north", "south", "east", "west"])[store],
            "price": price,
            "revenue": (units * price).round(2),
            "units": units.round(1),
        }
    )


def make_reviews(row_count, seed):
    random = np.random.default_rng(seed)
    is_positive = random.random(row_count) < 0.5
    texts = []
    for positive in is_positive ^ (random.random(row_count) < 0.25):
        opinion = random.choice(POSITIVE_WORDS if positive else NEGATIVE_WORDS)
        texts.append(" ".join(random.permutation([opinion, *random.choice(NEUTRAL_WORDS, 6)])))
    month = 100 * random.integers(2022, 2025, row_count) + random.integers(1, 13, row_count)
    return pd.DataFrame(
        {
            "review_id": [f"r{seed}-{number}" for number in range(row_count)],
            "review": texts,
            "month": month,
            "tip": (random.normal(3, 1, row_count) + 2 * is_positive).round(2),
            "returned": np.where(is_positive, "yes", "no"),
        }
    )


def make_customers(row_count, seed):
    random = np.random.default_rng(seed)
    age = random.integers(18, 80, row_count)
    income = random.normal(3000, 900, row_count).round(2)
    signal = (age - 48) / 12 + (income - 3000) / 700 + random.normal(size=row_count)
    return pd.DataFrame(
        {
            "customer_id": [f"c{seed}-{number}" for number in range(row_count)],
            "age": age,
            "income": income,
            "left": np.where(signal > 0, "Yes", "No"),
        }
    )


def write_sales():
    make_sales(0, 80, seed=0).to_csv("sales.csv", index=False)
    make_sales(0, 120, seed=0)[320:].to_csv("sales_later.csv", index=False)
    new_rows = make_sales(80, 10, seed=1).drop(columns=["units", "revenue"])
    new_rows.to_csv("sales_new.csv", index=False)
    result = ann_exp.train("sales.csv", target="units", time="week", drop="revenue", **SMALL)
    assert result.promoted
    ann_exp.predict("sales", "sales_new.csv", "expected_sales.csv", reasons=2, interval=0.9)

    Path("parts").mkdir()
    new_rows[:20].to_csv("parts/1.csv", index=False)
    new_rows[20:].assign(price="free").to_csv("parts/2.csv", index=False)
    with contextlib.suppress(ann_exp.InputError):
        ann_exp.predict("sales", "parts", "scored", workers=1)
    new_rows[20:].to_csv("parts/2.csv", index=False)
    assert [path.name for path in Path("scored").glob("*.csv")] == ["1.csv"]


def write_reviews():
    make_reviews(400, seed=0).to_csv("reviews.csv", index=False)
    composed = make_reviews(20, seed=1).drop(columns="returned")
    composed.loc[:3, "month"] = [202412, 202501, 202502, 202512]
    decomposed = composed.assign(
        review_id=composed.review_id + "-nfd",
        review=[unicodedata.normalize("NFD", text) for text in composed.review],
    )
    pd.concat([composed, decomposed]).to_csv("reviews_new.csv", index=False)
    first = ann_exp.train("reviews.csv", target="returned", drop="tip", hold=True, **SMALL)
    kinds = {decision.column: decision.kind for decision in first.columns}
    assert first.held
    assert (kinds["review"], kinds["month"]) == ("text", "number")
    ann_exp.promote("reviews", 1, "Approved for the pilot.")
    assert ann_exp.train("reviews.csv", drop=[], **SMALL).held
    ann_exp.predict("reviews", "reviews_new.csv", "expected_reviews.csv", reasons=2)
    ann_exp.predict("reviews/2", "reviews_new.csv", "expected_reviews_2.csv", reasons=2)


def write_external():
    make_customers(400, seed=0).to_csv("customers.csv", index=False)
    recent = make_customers(300, seed=1)
    recent.to_csv("customers_recent.csv", index=False)
    make_customers(40, seed=2).drop(columns="left").to_csv("external_new.csv", index=False)
    ann_exp.train("customers.csv", target="left", drop="income", name="external", **SMALL)
    with tempfile.TemporaryDirectory() as directory:
        source = Path(directory, "rule.py")
        source.write_text(EXTERNAL_MODEL)
        model_path = Path(directory, "model")
        mlflow.pyfunc.save_model(model_path, python_model=str(source), pip_requirements=[])
        assert ann_exp.challenge("external", model_path, "customers_recent.csv").promoted
    ann_exp.predict("external", "external_new.csv", "expected_external.csv")


def write_project():
    write_sales()
    write_reviews()
    write_external()
    histories = {model.name: [asdict(move) for move in model.history] for model in ann_exp.models()}
    Path("expected_history.json").write_text(json.dumps(histories, indent=1))
    Path("unfinished.yaml").write_text(UNFINISHED)
    assert subprocess.run([sys.executable, "-c", KILLED_SEARCH]).returncode == 9


def main():
    assert version("ann-exp") == "0.3.0"
    archive = Path(__file__).resolve().with_name("0.3.0")
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_TRACKING_USERNAME="analyst")
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        write_project()
        shutil.make_archive(str(archive), "xztar", directory)


if __name__ == "__main__":
    main()

"""The ridge model on hashed TF-IDF learns from words and character n-grams."""

import numpy as np
import pandas as pd
import pytest

from ann_exp.evaluation.metrics import compute_metrics
from tests.support import fit_linear_model, make_dataset, make_reviews


@pytest.mark.parametrize("script", ["latin", "chinese"])
def test_single_text_feature_is_learned_in_any_script(script):
    dataset = make_dataset(make_reviews(600, script=script))
    assert [column.kind for column in dataset.schema.features] == ["text"]
    _, holdout_predictions = fit_linear_model(dataset)
    assert compute_metrics(holdout_predictions)["roc_auc"] > 0.9


def test_unseen_job_title_is_predicted_from_its_words():
    rng = np.random.default_rng(0)
    row_count = 900
    ranks = rng.integers(3, size=row_count)
    departments = [4 * chr(ord("a") + index) for index in rng.integers(25, size=row_count)]
    titles = [
        f"{['junior', 'senior', 'chief'][rank]} {department} officer"
        for rank, department in zip(ranks, departments, strict=True)
    ]
    frame = pd.DataFrame({"title": titles, "x": rng.random(row_count)})
    frame["left"] = 10 * ranks + rng.normal(size=row_count)
    model, _ = fit_linear_model(make_dataset(frame))
    batch = pd.DataFrame({"title": ["junior cook", "chief cook"], "x": 0.5})
    junior_prediction, chief_prediction = model.predict(batch).prediction
    assert chief_prediction - junior_prediction > 10

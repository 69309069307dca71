"""Preparing a training job. No model is trained."""

import pytest

from ann_exp.config.loading import parse_command_settings
from ann_exp.workflows.train.preparation import TrainRequest, prepare_training_job
from tests.support import ROOT, find_public_table, make_customers, make_dataset

pytestmark = pytest.mark.usefixtures("directory")

DIABETES_PATH = ROOT / "experiments/diabetes.csv"


@pytest.mark.parametrize(
    ("has_test_data", "refit", "expects_refit"),
    [(False, None, True), (True, None, False), (True, True, True)],
)
def test_test_data_is_trained_on_only_with_explicit_refit(has_test_data, refit, expects_refit):
    frame = make_customers(200).sort_values("joined")
    tables = {"data": frame[:150]}
    if has_test_data:
        tables["test_data"] = frame[150:]
    options = {"target": "left", "time": "joined", "refit": refit}
    settings = parse_command_settings(None, options, tables.keys())
    job = prepare_training_job(
        TrainRequest(settings=settings, in_memory_tables=tables, fresh=False)
    )
    assert (job.full_dataset is not None) == expects_refit


@pytest.mark.parametrize(
    ("name", "target", "expected_task"),
    [
        ("diabetes", "Outcome", "binary"),
        ("churn", "Exited", "binary"),
        ("heart_failure", "DEATH_EVENT", "binary"),
        ("telco_churn", "Churn", "binary"),
        ("titanic", "Survived", "binary"),
        ("bank_marketing", "y", "binary"),
        ("wine_quality_white", "quality", "regression"),
        ("penguins_raw", "Species", "multiclass"),
        ("california_housing", "median_house_value", "regression"),
        ("insurance", "charges", "regression"),
    ],
)
def test_public_table_needs_only_its_target(name, target, expected_task):
    path = DIABETES_PATH if name == "diabetes" else find_public_table(name)
    dataset = make_dataset(path, target=target)
    assert dataset.schema.target.task == expected_task
    assert dataset.summary.warnings == []

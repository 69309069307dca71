import pytest

from ann_exp.errors import InputError
from ann_exp.evaluation.metric_definitions import choose_metric


def test_metric_of_another_task_is_rejected():
    with pytest.raises(InputError, match="rmse, mae, r2"):
        choose_metric("regression", "f1")


@pytest.mark.parametrize(("alias", "expected"), [("auc", "roc_auc"), ("logloss", "log_loss")])
def test_alias_resolves_to_metric_name(alias, expected):
    assert choose_metric("binary", alias) == expected


@pytest.mark.parametrize(
    ("task", "expected"),
    [("regression", "rmse"), ("binary", "log_loss"), ("multiclass", "log_loss")],
)
def test_default_metric_is_loss(task, expected):
    assert choose_metric(task, None) == expected

"""A search that is registered late keeps the safeguards that its model has gained since."""

from ann_exp.workflows.replay.settings_merge import list_added_drops, merge_model_settings


def test_only_later_drops_count_as_added():
    previous = {"drop": ["Customer Id"]}
    current = {"drop": ["customer_id", "refund", "income"]}
    assert list_added_drops(previous, current) == ["refund", "income"]
    assert list_added_drops(previous, current, ["drop=Income"]) == ["refund"]


def test_later_drops_and_gate_settings_are_kept():
    merged = merge_model_settings(
        {"target": "left", "drop": ["age"]},
        previous={},
        current={"hold": True, "win_share": 0.9, "metric": "roc_auc"},
        added_drops=["refund"],
    )
    assert merged == {"target": "left", "drop": ["age", "refund"], "hold": True, "win_share": 0.9}


def test_gate_setting_that_the_search_changed_is_kept():
    merged = merge_model_settings(
        {"hold": True}, previous={}, current={"win_share": 0.9}, added_drops=[]
    )
    assert merged == {"hold": True, "win_share": 0.9}


def test_later_data_settings_are_kept_unless_the_search_changed_them():
    merged = merge_model_settings(
        {"target": "left", "metric": "f1", "by": ["plan"], "features": ["age"]},
        previous={"target": "left", "by": ["plan"], "features": ["age"]},
        current={"target": "left", "metric": "mcc", "missing": {"age": ["-1"]}, "features": ["x"]},
        added_drops=[],
    )
    expected = {"target": "left", "metric": "f1", "missing": {"age": ["-1"]}, "features": ["age"]}
    assert merged == expected

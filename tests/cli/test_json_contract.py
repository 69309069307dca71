"""The keys of --json output and of drift.json, which users' scripts depend on.

The keys are the field names of the result types. A rename must fail here.
"""

import json
import typing

import pytest

from ann_exp.cli.output import list_json_keys, report_result
from ann_exp.evaluation.metrics import MetricEstimate
from ann_exp.monitoring.drift import DriftReport
from ann_exp.results.comparison import CompareResult
from ann_exp.results.exports import ExportResult
from ann_exp.results.jobs import ChallengeResult, EvaluateResult, PredictResult, TrainResult
from ann_exp.results.registry import AliasChange, PruneResult, RegisteredModel
from ann_exp.results.reproduction import ReproduceResult
from ann_exp.results.searches import SearchSummary

GATE_KEYS = "model version promoted passed held reason standing champion failed_on"
HOLDOUT_KEYS = "metric test_rows test test_intervals rivals"
DECISION_KEYS = "threshold costs top segments"
ESTIMATE_KEYS = "value low high"
DRIFT_KEYS = "moved unseen_categories new_missing far_values reliance expected_changes renamed"
ALIAS_CHANGE_KEYS = "at by kind from_version to_version reason"
DATA_SOURCE_KEYS = "kind name location query digest row_count column_count"
NESTED_DECISION_KEYS = {
    "top": "share precision recall lift",
    "segments": "value rows scores too_small",
    "segments.scores": ESTIMATE_KEYS,
}

# For each output, its type, and the keys of the object at each path. The empty path is the root.
CONTRACTS = {
    "train": (
        TrainResult,
        {
            "": f"{GATE_KEYS} {HOLDOUT_KEYS} {DECISION_KEYS} task target positive source "
            "train_rows columns notes warnings threshold_reason naive_forecast refit run_id "
            "run_name description tags report trials search_seconds winner",
            "test_intervals": ESTIMATE_KEYS,
            "rivals": ESTIMATE_KEYS,
            "columns": "column kind reason",
            **NESTED_DECISION_KEYS,
        },
    ),
    "challenge": (
        ChallengeResult,
        {
            "": f"{GATE_KEYS} {HOLDOUT_KEYS} run_id notes",
            "test_intervals": ESTIMATE_KEYS,
            "rivals": ESTIMATE_KEYS,
        },
    ),
    "predict": (
        PredictResult,
        {
            "": "model version rows output run_id drift notes failed_on predictions table rejects "
            "rejected_rows",
            "drift": DRIFT_KEYS,
        },
    ),
    "evaluate": (
        EvaluateResult,
        {
            "": f"{DECISION_KEYS} model version rows run_id verdict reason degraded metrics "
            "intervals trained_rows bias coverage against labels drift notes failed_on",
            "intervals": ESTIMATE_KEYS,
            "bias": ESTIMATE_KEYS,
            "against": "model version rows metric difference win_share reason intervals",
            "against.difference": ESTIMATE_KEYS,
            "against.intervals": ESTIMATE_KEYS,
            "labels": "by matched missing_labels missing_rows repeated",
            "drift": DRIFT_KEYS,
            **NESTED_DECISION_KEYS,
        },
    ),
    "models": (
        RegisteredModel,
        {
            "": "name aliases versions history jobs settings health awaiting_approval",
            "versions": "name version run_id created tags",
            "history": ALIAS_CHANGE_KEYS,
            "jobs": "at kind version input rows drifted verdict metric score run_id status",
            "jobs.score": ESTIMATE_KEYS,
        },
    ),
    "runs": (
        SearchSummary,
        {
            "": "run_id run_name description tags started status data data_hash params metric cv "
            "test version aliases",
            "test": ESTIMATE_KEYS,
        },
    ),
    "compare": (
        CompareResult,
        {
            "": "model variants settings data libraries rows matched_by_id changed_rows notes "
            "output",
            "variants": "name run_id version external outcome reason metric win_share scores "
            "differences",
            "variants.differences": ESTIMATE_KEYS,
        },
    ),
    "reproduce": (
        ReproduceResult,
        {
            "": "model version run_id matches max_difference tolerance threshold_difference rows "
            "trials changed_libraries lineage failed_on",
            "changed_libraries": "name recorded installed",
            "lineage": "data test_data caller command directory git libraries",
            "lineage.data": DATA_SOURCE_KEYS,
            "lineage.test_data": DATA_SOURCE_KEYS,
            "lineage.git": "commit branch is_dirty remote",
        },
    ),
    "export": (
        ExportResult,
        {
            "": "model version output format bytes inputs labels checked_rows max_difference",
            "inputs": "name kind dtype",
        },
    ),
    "prune": (PruneResult, {"": "model deleted bytes items", "items": "kind id search bytes"}),
    "promote and rollback": (AliasChange, {"": ALIAS_CHANGE_KEYS}),
    "drift.json": (DriftReport, {"": DRIFT_KEYS}),
}


def collect_json_keys(annotation, path=()):
    """Return the keys of every record type that is reachable from `annotation`, by path."""
    if isinstance(annotation, typing.TypeAliasType):
        annotation = annotation.__value__
    keys = list_json_keys(annotation)
    keys_by_path = {}
    if keys:
        keys_by_path[".".join(path)] = set(keys)
        field_types = typing.get_type_hints(annotation)
        for key in keys:
            keys_by_path |= collect_json_keys(field_types[key], (*path, key))
    else:
        for argument in typing.get_args(annotation):
            keys_by_path |= collect_json_keys(argument, path)
    return keys_by_path


@pytest.mark.parametrize("output", CONTRACTS)
def test_json_keys_are_stable(output):
    result_type, keys_by_path = CONTRACTS[output]
    expected = {path: set(keys.split()) for path, keys in keys_by_path.items()}
    assert collect_json_keys(result_type) == expected


def test_nested_records_become_objects_and_non_finite_numbers_null(capsys):
    report_result([{"rmse": MetricEstimate(1.5, float("nan"), float("inf"))}], as_json=True)
    expected = [{"rmse": {"value": 1.5, "low": None, "high": None}}]
    assert json.loads(capsys.readouterr().out) == expected

"""Flatten what makes one search differ from another into the MLflow params of its parent run."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from ann_exp.config.experiment import ConfigSection, ExperimentConfig, LabelConfig, Range
from ann_exp.config.loading import format_settings
from ann_exp.io.reading import get_source_name
from ann_exp.urls import redact_url
from ann_exp.workflows.train.preparation import TrainingJob

MAX_PARAM_LENGTH = 6_000  # MLflow's limit

# These cannot change the model. Every other field of `ExperimentConfig` is a param.
UNLOGGED_FIELDS = frozenset(
    {
        *LabelConfig.model_fields,
        "name",
        "register_model",
        "download",
        "workers",
        "logged_models",
        "by",
        "win_share",
        "hold",
        "fail_on",
    }
)


def make_search_params(job: TrainingJob) -> dict[str, str]:
    """Return the params of the search for `job`, with the values that were inferred filled in."""
    schema = job.dataset.schema
    values: dict[str, Any] = {
        "data": get_source_name(job.source),
        "data_hash": job.data_hash,
        "target": schema.target.name,
        "task": job.folds.task,
        "features": sorted(schema.names),
        "feature_count": len(schema.names),
        "trials": job.experiment.trials or "adaptive",
        "refit": job.full_dataset is not None,
        "folds": len(job.folds.splits),
        "train_rows": len(job.dataset.train),
        "test_rows": len(job.dataset.test),
    }
    if job.lineage.test_data:
        values["test_data"] = job.lineage.test_data.name
        values["test_data_hash"] = job.lineage.test_data.digest
    if job.folds.task == "binary":
        values["positive"] = schema.target.labels[1]
    resolved_params = {name: format_param(value) for name, value in values.items()}
    return make_config_params(job.experiment) | resolved_params


def make_config_params(experiment: ExperimentConfig) -> dict[str, str]:
    """Return a param for each setting of `experiment` that has a value, such as `split.time`."""
    settings = {name: value for name, value in experiment if name not in UNLOGGED_FIELDS}
    for name in ("data", "test_data"):
        if isinstance(settings[name], Path):
            settings[name] = get_source_name(settings[name])
        elif settings[name]:
            settings[name] = redact_url(settings[name])
    return {
        name: format_param(value)
        for name, value in _flatten_sections(settings)
        if value not in (None, (), {})
    }


def format_param(value: Any) -> str:
    """Return `value` as text. Text beyond MLflow's limit ends in a hash, so that it differs."""
    text = _format_value(value)
    if len(text) <= MAX_PARAM_LENGTH:
        return text
    suffix = f"... (sha256 {hashlib.sha256(text.encode()).hexdigest()[:12]})"
    return text[: MAX_PARAM_LENGTH - len(suffix)] + suffix


def _flatten_sections(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, ConfigSection) and not isinstance(value, Range):
            yield from _flatten_sections(dict(value), f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _format_value(value: Any) -> str:
    if isinstance(value, Range):
        return str(value.low) if value.low == value.high else f"{value.low} to {value.high}"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        value = dict(sorted(value.items()))
    if isinstance(value, dict | list | tuple):
        return format_settings(to_jsonable_python(value))
    return str(value)

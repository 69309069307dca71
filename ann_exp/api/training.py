"""The public functions that train a model or add a version."""

# The result types are imported late, and `inspect.signature` would fail on their bare names.
from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ann_exp.api.arguments import Data, Names, make_read_options, reject_url, resolve_source
from ann_exp.progress import Progress
from ann_exp.urls import is_url

if TYPE_CHECKING:
    from ann_exp.results.jobs import ChallengeResult, TrainResult
    from ann_exp.results.reproduction import ReproduceResult


def train(
    dataset: Data,
    *,
    target: str | None = None,
    data: Data | None = None,
    test_data: Data | None = None,
    name: str | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> TrainResult:
    """Search hyperparameters, then log, register and gate the best model.

    Args:
        dataset: A built-in name, an experiment file, the path of a table, an in-memory table, or
            a database URL together with `query`.
        target: The column to predict.
        data: The table to train on, in place of the experiment file's.
        test_data: The table to test on, in place of a holdout set.
        name: The name of the experiment and of the registered model.
        scheduler: The address of a Dask scheduler to run the trials on.
        fresh: Whether to revoke all settings of the registered model.
        quiet: Whether to suppress progress and the summary.
        **settings: Any other option of `ann-exp train` or key of the experiment file, such as
            `drop`, `feature`, `trials`, `run_name` or `tag`. They override the file. With
            `register=False`, no version is added, and the result's `version` is None.
    """
    from ann_exp.config.loading import parse_command_settings

    dataset_name = None
    if isinstance(dataset, str | PathLike):
        dataset_name = str(dataset)
    else:
        data = dataset
    reject_url("--test-data", test_data)

    options = settings | {"target": target, "name": name}
    in_memory_tables = {}
    for key, table in (("data", data), ("test_data", test_data)):
        if is_url(table):
            options[key] = table
        elif isinstance(table, str | PathLike):
            options[key] = Path(table).expanduser()
        elif table is not None:
            in_memory_tables[key] = resolve_source(table)
    command_settings = parse_command_settings(dataset_name, options, in_memory_tables.keys())

    from ann_exp.workflows.train.preparation import TrainRequest
    from ann_exp.workflows.train.training_job import run_training

    request = TrainRequest(
        settings=command_settings, in_memory_tables=in_memory_tables, fresh=fresh
    )
    return run_training(request, scheduler, Progress(quiet))


def register(
    name: str,
    run: str,
    data: Data | None = None,
    *,
    test_data: Data | None = None,
    query: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    unset: Names = None,
    hold: bool | None = None,
    fail_on: Names = None,
    workers: int | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> TrainResult:
    """Register the winner of the search `run` as a version of `name`, and gate it.

    `run` is a run name or a run ID. The gate needs the search's rows, so `data` and `test_data` are
    as for `reproduce`. The other keyword arguments are the options of `ann-exp register`.
    """
    from ann_exp.config.experiment import parse_fail_on
    from ann_exp.runtime.predictive_model import to_name_tuple

    fail_conditions = parse_fail_on(fail_on, "refused")
    read_options = _collect_read_options(encoding, decimal, date_order)

    from ann_exp.workflows.replay.late_registration import RegisterRequest, run_registration
    from ann_exp.workflows.replay.recorded_tables import TableOverrides

    request = RegisterRequest(
        name=name,
        run=run,
        overrides=TableOverrides(
            data=data, test_data=test_data, query=query, read_options=read_options
        ),
        unset=to_name_tuple(unset),
        hold=hold,
        fail_on=tuple(fail_conditions),
    )
    return run_registration(
        request, worker_count=workers, scheduler=scheduler, progress=Progress(quiet)
    )


def reproduce(
    model: str,
    data: Data | None = None,
    *,
    test_data: Data | None = None,
    query: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> ReproduceResult:
    """Train the registered `model` again from its record, and compare the predictions.

    `data` and `test_data` default to the recorded locations. If they hold other data than the
    recorded, `InputError` says what differs. Nothing is written to the store.
    """
    read_options = _collect_read_options(encoding, decimal, date_order)

    from ann_exp.workflows.replay.recorded_tables import TableOverrides
    from ann_exp.workflows.replay.reproduction import run_reproduction

    overrides = TableOverrides(
        data=data, test_data=test_data, query=query, read_options=read_options
    )
    return run_reproduction(
        model, overrides, worker_count=workers, scheduler=scheduler, progress=Progress(quiet)
    )


def challenge(
    name: str,
    model_uri: str | PathLike[str],
    data: Data,
    *,
    query: str | None = None,
    label: Names = None,
    quiet: bool = False,
    **settings: Any,
) -> ChallengeResult:
    """Register the MLflow pyfunc at `model_uri` as a version of `name`, and gate it on `data`.

    `data` is a labelled table. Loading the model runs its code. `settings` are the other options
    of `ann-exp challenge`, such as `hold`.
    """
    from ann_exp.config.loading import resolve_experiment_name
    from ann_exp.runtime.predictive_model import to_name_tuple

    source = resolve_source(data, query)
    options = settings | {"name": resolve_experiment_name(None, name)}
    class_labels = [str(class_label) for class_label in to_name_tuple(label)]

    from ann_exp.workflows.challenge import ChallengeRequest, run_challenge

    request = ChallengeRequest(str(model_uri), source, class_labels, options)
    return run_challenge(request, Progress(quiet))


def _collect_read_options(
    encoding: str | None, decimal: str | None, date_order: str | None
) -> dict[str, str]:
    """Validate the read options, and return those that are stated."""
    make_read_options(encoding, decimal, date_order)
    options = {"encoding": encoding, "decimal": decimal, "date_order": date_order}
    return {option: value for option, value in options.items() if value is not None}

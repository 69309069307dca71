"""The `train` and `challenge` commands, which add a version to the model registry."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ann_exp import api
from ann_exp.cli.options import (
    By,
    DateOrder,
    Decimal,
    Encoding,
    FailOnRefused,
    Hold,
    Json,
    Metric,
    Missing,
    Name,
    OptionalText,
    OptionalTexts,
    Query,
    Scheduler,
    Target,
    Unset,
    Workers,
    make_option,
)
from ann_exp.cli.output import report_result
from ann_exp.errors import InputError
from ann_exp.launcher_context import LAUNCHER_RUN_ID

if TYPE_CHECKING:
    from ann_exp.results.jobs import TrainResult

_DATASET_HELP = (
    "A table, a database URL, an experiment YAML file, or a built-in: diabetes, churn, "
    "heart_failure, all (those three) or tutorials/NAME."
)


def train_model(
    dataset: Annotated[str, Argument(metavar="DATASET", help=_DATASET_HELP)],
    target: Target = None,
    query: Query = None,
    data: Annotated[
        OptionalText, make_option("FILE", "Train on this table instead of the experiment's.")
    ] = None,
    test_data: Annotated[
        OptionalText, make_option("FILE", "Test on these rows instead of a holdout set.")
    ] = None,
    feature: Annotated[
        OptionalTexts, make_option("COL", "Use only these columns as features. Repeatable.")
    ] = None,
    drop: Annotated[OptionalTexts, make_option("COL", "Leave a column out. Repeatable.")] = None,
    id: Annotated[
        OptionalTexts, make_option("COL", "Carry a column to the predictions. Repeatable.")
    ] = None,
    keep: Annotated[
        OptionalTexts, make_option("COL", "Use a column although it leaks the target. Repeatable.")
    ] = None,
    missing: Missing = None,
    kind: Annotated[
        OptionalTexts,
        make_option("COL=KIND", "number, category, boolean, date, id or text. Repeatable."),
    ] = None,
    group: Annotated[
        OptionalText, make_option("COL", "Keep each of its values on one side of every split.")
    ] = None,
    time: Annotated[
        OptionalText, make_option("COL", "Test on the latest rows by this column.")
    ] = None,
    unset: Unset = None,
    fresh: Annotated[
        bool, Option("--fresh", help="Revoke all settings of the registered model.")
    ] = False,
    task: Annotated[
        OptionalText, make_option("binary|multiclass|regression", "[default: inferred]")
    ] = None,
    positive: Annotated[
        OptionalText, make_option("LABEL", "Of a binary target. [default: inferred]")
    ] = None,
    metric: Metric = None,
    weight: Annotated[
        OptionalText, make_option("COL", "The sample weight of each row. It is not a feature.")
    ] = None,
    cost_fp: Annotated[float | None, make_option("X", "The cost of a false positive.")] = None,
    cost_fn: Annotated[float | None, make_option("Y", "The cost of a false negative.")] = None,
    by: By = None,
    hold: Hold = None,
    fail_on: FailOnRefused = None,
    name: Annotated[
        OptionalText,
        Option(
            "--name", metavar="NAME", help="Of the experiment and the model. [default: the file's]"
        ),
    ] = None,
    run_name: Annotated[
        OptionalText, make_option("TEXT", "A name for this search, which `compare` accepts.")
    ] = None,
    description: Annotated[
        OptionalText, make_option("TEXT", "Describe this search and its version.")
    ] = None,
    tag: Annotated[
        OptionalTexts, make_option("KEY=VALUE", "Tag this search and its version. Repeatable.")
    ] = None,
    register: Annotated[
        bool | None,
        Option(help="Whether to add a version and gate it. [default: yes]", show_default=False),
    ] = None,
    trials: Annotated[
        int | None, make_option("N", "Networks to try. [default: while they help]")
    ] = None,
    effort: Annotated[
        OptionalText, make_option("low|normal|high", "How much work to do. [default: normal]")
    ] = None,
    timeout: Annotated[
        float | None, make_option("SECONDS", "Stop the search then, and register the best so far.")
    ] = None,
    seed: Annotated[int | None, make_option("N", "[default: 0]")] = None,
    ensemble: Annotated[
        bool | None,
        Option(help="Whether an ensemble of trials may win. [default: yes]", show_default=False),
    ] = None,
    refit: Annotated[
        bool | None,
        Option(
            help="Train the winner again on all rows. [default: with --time and no --test-data]",
            show_default=False,
        ),
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    as_json: Json = False,
) -> None:
    """Search, log, register and gate a model."""
    options: dict[str, Any] = {
        "target": target,
        "query": query,
        "data": data,
        "test_data": test_data,
        "feature": feature,
        "drop": drop,
        "id": id,
        "keep": keep,
        "missing": missing,
        "kind": kind,
        "group": group,
        "time": time,
        "unset": unset,
        "fresh": fresh,
        "task": task,
        "positive": positive,
        "metric": metric,
        "weight": weight,
        "cost_fp": cost_fp,
        "cost_fn": cost_fn,
        "by": by,
        "hold": hold,
        "fail_on": fail_on,
        "name": name,
        "run_name": run_name,
        "description": description,
        "tag": tag,
        "register": register,
        "trials": trials,
        "effort": effort,
        "timeout": timeout,
        "seed": seed,
        "ensemble": ensemble,
        "refit": refit,
        "workers": workers,
        "scheduler": scheduler,
        "encoding": encoding,
        "decimal": decimal,
        "date_order": date_order,
    }
    if dataset == "all":
        report_result(_train_built_in_datasets(options), as_json)
    else:
        report_result(api.train(dataset, **options), as_json)


def _train_built_in_datasets(options: dict[str, Any]) -> list[TrainResult]:
    """Train on each of `BUILT_IN_DATASETS` with the same `options`."""
    from ann_exp.config.experiment_files import BUILT_IN_DATASETS

    for option in ("name", "data", "test_data", "target", "feature"):
        if options[option]:
            raise InputError(f"--{option.replace('_', '-')} belongs to one dataset, not to `all`.")
    with LAUNCHER_RUN_ID.set(None):  # Each dataset has an experiment and a run of its own.
        return [api.train(dataset, **options) for dataset in BUILT_IN_DATASETS]


def challenge_champion(
    name: Name,
    model_uri: Annotated[
        str,
        Argument(metavar="MODEL_URI", help="Any MLflow pyfunc: a directory, runs:/ or models:/."),
    ],
    data: Annotated[
        str, Argument(metavar="FILE", help="Labelled rows that neither model has seen.")
    ],
    query: Query = None,
    label: Annotated[
        OptionalTexts,
        make_option(
            "LABEL", "What its output 0, 1, ... stands for, if it does not say. Repeatable."
        ),
    ] = None,
    target: Target = None,
    metric: Metric = None,
    missing: Missing = None,
    unset: Unset = None,
    hold: Hold = None,
    fail_on: FailOnRefused = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    as_json: Json = False,
) -> None:
    """Register an external model, and gate it. Loading it runs its code."""
    result = api.challenge(
        name,
        model_uri,
        data,
        query=query,
        label=label,
        target=target,
        metric=metric,
        missing=missing,
        unset=unset,
        hold=hold,
        fail_on=fail_on,
        encoding=encoding,
        decimal=decimal,
        date_order=date_order,
    )
    report_result(result, as_json)

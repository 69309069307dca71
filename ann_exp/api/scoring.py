"""The public functions that apply a registered model to rows."""

# The result types are imported late, and `inspect.signature` would fail on their bare names.
from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ann_exp.api.arguments import Data, Names, make_read_options, reject_url, resolve_source
from ann_exp.errors import InputError
from ann_exp.progress import Progress
from ann_exp.urls import is_url, redact_url

if TYPE_CHECKING:
    from ann_exp.io.database_output import DatabaseOutput
    from ann_exp.results.jobs import EvaluateResult, PredictResult
    from ann_exp.runtime.predictive_model import PredictiveModel


def predict(
    model: str,
    input: Data,
    output: str | PathLike[str] | None = None,
    *,
    query: str | None = None,
    table: str | None = None,
    if_exists: str = "fail",
    rejects: str | PathLike[str] | None = None,
    carry: Names = None,
    reasons: int | None = None,
    interval: float | None = None,
    threshold: float | None = None,
    fail_on: Names = None,
    encoding: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> PredictResult:
    """Score the table `input` with the registered `model`, and report drift.

    Predictions are written to `output`, which is a path, or a database URL with a `table`. Without
    it, the result holds them as a DataFrame. The keyword arguments are the options of
    `ann-exp predict`.
    """
    from ann_exp.config.experiment import parse_fail_on
    from ann_exp.runtime.predictive_model import PredictionOptions, to_name_tuple

    source = resolve_source(input, query)
    read_options = make_read_options(encoding, decimal, date_order)
    prediction_options = PredictionOptions(
        carry=to_name_tuple(carry), reasons=reasons or 0, interval=interval, threshold=threshold
    )
    fail_conditions = parse_fail_on(fail_on, "drift")
    destination = _resolve_output(output, table, if_exists)
    reject_url("--rejects", rejects)
    rejects_path = None if rejects is None else Path(rejects).expanduser()
    _check_prediction_paths(
        input_path=source if isinstance(source, Path) else None,
        output_path=destination if isinstance(destination, Path) else None,
        rejects_path=rejects_path,
        scheduler=scheduler,
    )
    if destination and not isinstance(destination, Path):
        from ann_exp.io.database_output import check_database_output

        check_database_output(destination, source)

    from ann_exp.workflows.predict.prediction_job import PredictRequest, run_prediction

    request = PredictRequest(
        reference=model,
        source=source,
        output=destination,
        read_options=read_options,
        prediction_options=prediction_options,
        fail_on=fail_conditions,
        rejects=rejects_path,
    )
    return run_prediction(request, workers, scheduler, Progress(quiet))


def evaluate(
    model: str,
    data: Data,
    *,
    query: str | None = None,
    labels: Data | None = None,
    id: Names = None,
    against: str | None = None,
    by: Names = None,
    interval: float | None = None,
    fail_on: Names = None,
    encoding: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    missing: str | Sequence[str] | Mapping[str, Any] | None = None,
    keep: Names = None,
    quiet: bool = False,
) -> EvaluateResult:
    """Evaluate the registered `model` on the labelled table `data`, and log metrics and plots.

    The result says whether the model has degraded since training. The keyword arguments are the
    options of `ann-exp evaluate`.
    """
    from ann_exp.config.experiment import parse_fail_on
    from ann_exp.config.loading import parse_evaluation_options

    options = parse_evaluation_options({"missing": missing, "keep": keep, "id": id, "by": by})
    fail_conditions = parse_fail_on(fail_on, "degraded", "drift")
    read_options = make_read_options(encoding, decimal, date_order)
    reject_url("--labels", labels)
    source = resolve_source(data, query)
    label_source = None if labels is None else resolve_source(labels)

    from ann_exp.workflows.evaluate.evaluation_data import EvaluationInput
    from ann_exp.workflows.evaluate.evaluation_job import EvaluateRequest, run_evaluation

    evaluation_input = EvaluationInput(
        source, label_source, read_options, options.missing, options.keep, options.id
    )
    request = EvaluateRequest(
        model, evaluation_input, against, options.by, interval, fail_conditions
    )
    return run_evaluation(request, Progress(quiet))


def load(model: str) -> PredictiveModel:
    """Load the registered `model`. The result has `.predict(rows)` and `.explain(rows)`."""
    from ann_exp.workflows.predict.prediction_job import load_registered_model

    return load_registered_model(model)


def _resolve_output(
    output: str | PathLike[str] | None, table: str | None, if_exists: Any
) -> Path | DatabaseOutput | None:
    """Return `output` as a path, or as the database table `table` if it is a URL."""
    if not is_url(output):
        if table is not None or if_exists != "fail":
            raise InputError(
                "--table and --if-exists need a database URL as --output, such as "
                "sqlite:///scores.db."
            )
        return None if output is None else Path(output).expanduser()
    if table is None:
        raise InputError(
            f"{redact_url(str(output))} is a URL. To write to a database, add --table NAME. "
            "A file has to be on this machine."
        )
    from ann_exp.io.database_output import DatabaseOutput

    return DatabaseOutput(str(output).strip(), table, if_exists)


def _check_prediction_paths(
    *,
    input_path: Path | None,
    output_path: Path | None,
    rejects_path: Path | None,
    scheduler: str | None,
) -> None:
    """Raise `InputError` unless `input_path` can be read and the other paths can be written.

    A path is None for a database or an in-memory table. A `scheduler` needs the first two paths.
    """
    from ann_exp.io.readers.directory import list_partitions
    from ann_exp.io.readers.file import check_readable
    from ann_exp.io.writing import check_output_path, check_rejects_path

    is_partitioned = input_path is not None and input_path.is_dir()
    if scheduler and not (is_partitioned and output_path):
        raise InputError(
            "--scheduler scores a directory of partitions into an --output, not one table. "
            "That output cannot be a database."
        )
    if input_path and is_partitioned:
        list_partitions(input_path)
    elif input_path:
        check_readable(input_path)
    if output_path:
        check_output_path(output_path, input_path)
    if rejects_path:
        check_rejects_path(rejects_path, input_path, output_path)

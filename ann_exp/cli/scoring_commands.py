"""The `predict` and `evaluate` commands, which apply a registered version to a table."""

from typing import Annotated

from typer import Argument, Option

from ann_exp import api
from ann_exp.cli.options import (
    By,
    DateOrder,
    Decimal,
    Encoding,
    Json,
    Missing,
    ModelName,
    OptionalText,
    OptionalTexts,
    Query,
    Scheduler,
    Workers,
    make_option,
)
from ann_exp.cli.output import report_result


def predict_table(
    model: ModelName,
    input: Annotated[
        str, Argument(metavar="INPUT", help="A table, a directory of them, or a database.")
    ],
    output: Annotated[
        str,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Ends in .csv, .tsv, .parquet or .xlsx. For a directory, a directory. "
            "With --table, a database URL.",
        ),
    ],
    query: Query = None,
    table: Annotated[
        OptionalText, make_option("NAME", "Write to this table of the --output database.")
    ] = None,
    if_exists: Annotated[
        str, make_option("ACTION", "If the table exists: fail, append or replace. [default: fail]")
    ] = "fail",
    rejects: Annotated[
        OptionalText, make_option("FILE", "Write unreadable rows here, and score the rest.")
    ] = None,
    carry: Annotated[
        OptionalTexts, make_option("COL", "Copy this input column to the output. Repeatable.")
    ] = None,
    reasons: Annotated[
        int | None, make_option("N", "Add each row's N largest SHAP values, with their columns.")
    ] = None,
    interval: Annotated[
        float | None, make_option("LEVEL", "Add lower and upper bounds, as with 0.9.")
    ] = None,
    threshold: Annotated[
        float | None, make_option("P", "Flag rows from this probability up.")
    ] = None,
    fail_on: Annotated[
        OptionalTexts, make_option("drift", "Exit with 3 if the rows have drifted.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    as_json: Json = False,
) -> None:
    """Score a file, and report drift."""
    result = api.predict(
        model,
        input,
        output,
        query=query,
        table=table,
        if_exists=if_exists,
        rejects=rejects,
        carry=carry,
        reasons=reasons,
        interval=interval,
        threshold=threshold,
        fail_on=fail_on,
        workers=workers,
        scheduler=scheduler,
        encoding=encoding,
        decimal=decimal,
        date_order=date_order,
    )
    report_result(result, as_json)


def evaluate_version(
    model: ModelName,
    data: Annotated[str, Argument(metavar="FILE", help="A table, or a database.")],
    query: Query = None,
    labels: Annotated[
        OptionalText, make_option("FILE", "Take the target from this table, joined by id.")
    ] = None,
    id: Annotated[
        OptionalTexts, make_option("COL", "Join by this column. [default: the model's ids]")
    ] = None,
    against: Annotated[
        OptionalText, make_option("MODEL", "Compare with this version, on the same rows.")
    ] = None,
    by: By = None,
    interval: Annotated[
        float | None, make_option("LEVEL", "Check the coverage of these intervals. [default: 0.9]")
    ] = None,
    fail_on: Annotated[
        OptionalTexts, make_option("degraded,drift", "Exit with 3 if one of these holds.")
    ] = None,
    missing: Missing = None,
    keep: Annotated[
        OptionalTexts,
        make_option("TARGET", "Its values are real, though one looks like a sentinel."),
    ] = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    as_json: Json = False,
) -> None:
    """Check on labelled rows whether a version has degraded, and log metrics and plots."""
    result = api.evaluate(
        model,
        data,
        query=query,
        labels=labels,
        id=id,
        against=against,
        by=by,
        interval=interval,
        fail_on=fail_on,
        missing=missing,
        keep=keep,
        encoding=encoding,
        decimal=decimal,
        date_order=date_order,
    )
    report_result(result, as_json)

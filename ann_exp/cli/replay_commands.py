"""The `register` and `reproduce` commands, which rebuild a finished search from its record."""

from typing import Annotated

from typer import Argument

from ann_exp import api
from ann_exp.cli.options import (
    DateOrder,
    Decimal,
    Encoding,
    FailOnRefused,
    Hold,
    Json,
    ModelName,
    Name,
    OptionalText,
    OptionalTexts,
    Query,
    Scheduler,
    Workers,
    make_option,
)
from ann_exp.cli.output import report_result

RecordedData = Annotated[
    OptionalText, make_option("FILE", "The search's table. [default: where it was read]")
]
RecordedTestData = Annotated[
    OptionalText, make_option("FILE", "The search's test file. [default: where it was read]")
]


def register_search(
    name: Name,
    run: Annotated[str, Argument(metavar="RUN", help="The search's run name or run ID.")],
    data: RecordedData = None,
    test_data: RecordedTestData = None,
    query: Query = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    unset: Annotated[
        OptionalTexts,
        make_option("drop=COL", "Revoke a drop that was added after the search. Repeatable."),
    ] = None,
    hold: Hold = None,
    fail_on: FailOnRefused = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Register the winner of an earlier search, and gate it."""
    result = api.register(
        name,
        run,
        data,
        test_data=test_data,
        query=query,
        encoding=encoding,
        decimal=decimal,
        date_order=date_order,
        unset=unset,
        hold=hold,
        fail_on=fail_on,
        workers=workers,
        scheduler=scheduler,
    )
    report_result(result, as_json)


def reproduce_version(
    model: ModelName,
    data: RecordedData = None,
    test_data: RecordedTestData = None,
    query: Query = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Train a version again, and compare the predictions. Exit with 3 if they differ."""
    result = api.reproduce(
        model,
        data,
        test_data=test_data,
        query=query,
        encoding=encoding,
        decimal=decimal,
        date_order=date_order,
        workers=workers,
        scheduler=scheduler,
    )
    report_result(result, as_json)

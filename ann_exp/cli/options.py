"""Typer annotations for the arguments and options that several commands have in common."""

from typing import Annotated, Any

from typer import Argument, Option


def make_option(metavar: str, help: str) -> Any:
    """Return a Typer option whose default, if it has one, is stated in `help`."""
    return Option(metavar=metavar, help=help, show_default=False)


OptionalText = str | None
OptionalTexts = list[str] | None
Json = Annotated[bool, Option("--json", help="Print the result as JSON on standard output.")]
ModelName = Annotated[
    str,
    Argument(
        metavar="MODEL", help="NAME (its champion), NAME@alias, NAME/VERSION or a models:/ URI."
    ),
]
Name = Annotated[str, Argument(metavar="NAME", help="The registered model.")]
Encoding = Annotated[
    OptionalText, make_option("NAME", "The file's text encoding. [default: utf-8]")
]
Decimal = Annotated[
    OptionalText, make_option("point|comma", "The decimal separator, if the file does not show it.")
]
DateOrder = Annotated[
    OptionalText,
    make_option("day-first|month-first", "How to read 03/04/2024, if the file does not show it."),
]
Workers = Annotated[int | None, Option(metavar="N", min=1, help="Cores to use. [default: all]")]
Scheduler = Annotated[OptionalText, make_option("ADDRESS", "Work on this Dask cluster.")]
Missing = Annotated[
    OptionalTexts,
    make_option("COL=VALUE", "A value that means missing in that column. Repeatable."),
]
Reason = Annotated[OptionalText, make_option("TEXT", "Why, for the history.")]

Query = Annotated[
    OptionalText, make_option("SQL", "Read the rows with this SELECT, from a database URL.")
]
By = Annotated[
    OptionalTexts,
    make_option("COL", "Also give the scores for each value of a column. Repeatable."),
]
Target = Annotated[OptionalText, make_option("COL", "The column to predict.")]
Metric = Annotated[OptionalText, make_option("NAME", "What decides. [default: log_loss or rmse]")]
Hold = Annotated[
    bool | None,
    Option(help="Judge the version, but leave promotion to a person.", show_default=False),
]
Unset = Annotated[
    OptionalTexts,
    make_option(
        "SETTING[=COL]", "Revoke a setting of the registered model, as in drop=COL. Repeatable."
    ),
]
FailOnRefused = Annotated[
    OptionalTexts, make_option("refused", "Exit with 3 if the gate does not pass it.")
]

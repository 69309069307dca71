"""The `compare` command."""

from typing import Annotated

from typer import Argument

from ann_exp import api
from ann_exp.cli.options import Json, Name, OptionalText, make_option
from ann_exp.cli.output import report_result
from ann_exp.escaping import escape_control_characters


def compare_searches(
    name: Name,
    refs: Annotated[
        list[str],
        Argument(
            metavar="REF REF...",
            help="Version numbers, aliases, run names or run IDs. The first is the baseline.",
        ),
    ],
    output: Annotated[
        OptionalText, make_option("FILE", "Write one HTML page, with overlaid curves.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show the settings that differ between searches, and their paired scores."""
    result = api.compare(name, *refs, output=output)
    report_result(result, as_json)
    if not as_json:
        from ann_exp.reporting.comparison_summaries import describe_comparison

        print(escape_control_characters(describe_comparison(result)))

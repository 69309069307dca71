"""The model registry commands: `models`, `runs`, `promote`, `rollback`, `prune` and `ui`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ann_exp import api
from ann_exp.cli.options import Json, Name, OptionalText, Reason, make_option
from ann_exp.cli.output import report_result
from ann_exp.escaping import escape_control_characters
from ann_exp.progress import Progress

if TYPE_CHECKING:
    from ann_exp.results.registry import AliasChange


def list_models(
    name: Annotated[
        OptionalText, Argument(metavar="[NAME]", help="The model to show in full.")
    ] = None,
    plot: Annotated[
        OptionalText, make_option("FILE", "Draw its jobs over time, as .png or .svg.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show versions, scores, aliases, settings, promotion history and scoring jobs."""
    from ann_exp.reporting.registry_summaries import describe_model_settings, describe_models

    registered_models = api.models(name, plot)
    report_result(registered_models[0] if name else registered_models, as_json)
    if not as_json:
        print(escape_control_characters(describe_models(registered_models, bool(name))))
        if name:
            print(escape_control_characters(describe_model_settings(registered_models[0].settings)))


def list_searches(name: Name, as_json: Json = False) -> None:
    """List a model's searches, registered or not, with their names, tags, data and scores."""
    from ann_exp.reporting.search_summaries import describe_searches

    searches = api.runs(name)
    report_result(searches, as_json)
    if not as_json:
        print(escape_control_characters(describe_searches(name, searches)))


def promote_version(
    name: Name,
    version: Annotated[str, Argument(metavar="VERSION", help="Its version number.")],
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Make a version the champion."""
    _report_alias_change(name, api.promote(name, version, reason), as_json)


def roll_back_champion(name: Name, reason: Reason = None, as_json: Json = False) -> None:
    """Restore the previous champion."""
    _report_alias_change(name, api.rollback(name, reason), as_json)


def serve_ui(
    name: Annotated[
        OptionalText,
        Argument(metavar="[NAME]", help="The model whose leaderboard to link to. [default: all]"),
    ] = None,
    port: Annotated[
        int | None, Option(metavar="N", min=1, max=65535, help="[default: 5000, or a free one]")
    ] = None,
) -> None:
    """Serve the MLflow UI on this store, on loopback, and print a link to the leaderboard."""
    from ann_exp.workflows.ui import serve_leaderboard

    serve_leaderboard(name, port, Progress())


def prune_experiment(
    name: Name,
    yes: Annotated[bool, Option("--yes", help="Delete what is listed.")] = False,
    refused: Annotated[
        bool, Option("--refused", help="Also the refused versions that have no alias.")
    ] = False,
    variants: Annotated[
        bool, Option("--variants", help="Also the named and the unregistered searches.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List what a model's experiment no longer needs. With --yes, delete it."""
    from ann_exp.reporting.registry_summaries import describe_pruning

    result = api.prune(name, yes=yes, refused=refused, variants=variants)
    report_result(result, as_json)
    if not as_json:
        print(escape_control_characters(describe_pruning(result)))


def _report_alias_change(name: str, change: AliasChange, as_json: bool) -> None:
    from ann_exp.reporting.registry_summaries import describe_alias_change

    Progress().print_message(describe_alias_change(name, change))
    report_result(change, as_json)

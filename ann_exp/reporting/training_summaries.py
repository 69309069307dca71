"""Format the results of `train` and `challenge`: text for the terminal, Markdown for MLflow."""

import shlex
from collections.abc import Sequence

from ann_exp.errors import pluralize
from ann_exp.escaping import escape_markdown
from ann_exp.reporting.summary_lines import (
    format_cost_lines,
    format_fail_on_lines,
    format_segment_lines,
    format_threshold_lines,
)
from ann_exp.reporting.text_tables import TableCell, format_text_table, make_score_table
from ann_exp.results.jobs import ChallengeResult, TrainResult

REFIT_NOTE = (
    "The model was then refitted on all rows. The test scores are those of the model before the "
    "refit, which never saw the holdout."
)
EXTERNAL_MODEL_WARNING = (
    "Loading an external model runs its code, now and whenever it is used. ann-exp cannot know "
    "which rows it was trained on: if it has seen these, it looks better than it is."
)
UNREGISTERED_REASON = "With --no-register, the gate does not judge it, and no setting is stored."
MAX_DESCRIPTION_WARNING_COUNT = 5

type GatedResult = TrainResult | ChallengeResult


def format_result_name(result: GatedResult) -> str:
    """Return how a table or a title refers to the model of `result`."""
    if isinstance(result, TrainResult) and result.version is None:
        return result.run_name or "this search"
    return f"version {result.version}"


def make_version_score_table(result: GatedResult) -> list[list[TableCell]]:
    """Tabulate the test scores of the version in `result` beside those it was compared with."""
    heading = format_result_name(result)
    if heading in result.rivals:  # A run name may be that of a baseline.
        heading = f"run {heading}"
    return make_score_table({heading: result.test_intervals, **result.rivals})


def format_headline(result: GatedResult) -> str:
    """State which alias the version in `result` has after the promotion gate."""
    if result.standing == "unregistered":
        headline = f"This search of {result.model} is logged, and not registered."
        if result.champion:
            headline += f" Version {result.champion} stays @champion."
        return headline
    name = f"{result.model} version {result.version}"
    if result.standing == "unchanged":
        return f"No new version: this is the same model as {name}."
    if result.promoted:
        return f"{name}, a {result.standing}, is now @champion."
    if not result.held:
        outcome = "is not promoted, and is"
    elif result.passed:
        outcome = "passed the gate, and waits for approval as"
    else:
        outcome = "waits for approval as"
    headline = f"{name}, a {result.standing}, {outcome} @challenger."
    if result.champion:
        headline += f" Version {result.champion} stays @champion."
    return headline


def format_predict_command(reference: str) -> str:
    """Return the shell command that scores a file with the model version `reference`."""
    return f"ann-exp predict {shlex.quote(reference)} NEW_ROWS.csv --output predictions.csv"


def format_train_summary(result: TrainResult, is_name_ambiguous: bool = False) -> str:
    """Format the terminal output of `train`.

    `is_name_ambiguous` is true if another search has the run name of `result`.
    """
    lines = [
        "",
        f"Winner of {pluralize(result.trials, 'trial')} in {result.search_seconds:.1f} s: "
        f"{result.winner}.",
        f"Test scores on {result.test_rows:,} holdout rows, with 95% intervals:",
        format_text_table(make_version_score_table(result)),
    ]
    if result.naive_forecast:
        lines.append(result.naive_forecast)
    if result.refit:
        lines.append(REFIT_NOTE)
    lines += format_threshold_lines(result.threshold, result.threshold_reason)
    lines += format_cost_lines(result.costs)
    lines += format_segment_lines(result.segments)
    lines += [f"Warning: {warning}" for warning in result.warnings]
    search_reference = result.run_name or result.run_id
    if is_name_ambiguous:
        search_reference = result.run_id
        lines.append(
            f"Warning: Another search is named {result.run_name!r} too, so refer to this one by "
            f"its run ID, {result.run_id}."
        )
    lines += ["", format_headline(result), result.reason]
    if result.standing == "new model" and result.promoted:
        lines.append(
            f"To challenge it from another file, train with --name {shlex.quote(result.model)}"
        )
    if result.report.startswith("file:"):
        lines.append(f"Report, with plots: {result.report}")
    lines += _format_next_steps(result, search_reference)
    lines += format_fail_on_lines(result.failed_on)
    return "\n".join(lines)


def format_challenge_summary(result: ChallengeResult, data_notes: Sequence[str]) -> str:
    """Format the terminal output of `challenge`.

    `data_notes` excludes `EXTERNAL_MODEL_WARNING`, which is printed before the model is loaded.
    """
    lines = [
        *data_notes,
        f"Scores on {result.test_rows:,} rows, with 95% intervals:",
        format_text_table(make_version_score_table(result)),
        "",
        format_headline(result),
        result.reason,
        *_format_next_steps(result),
        *format_fail_on_lines(result.failed_on),
    ]
    return "\n".join(lines)


def _format_next_steps(result: GatedResult, search_reference: str = "") -> list[str]:
    """Suggest the commands that use the version in `result`, and that promote it if needed."""
    quoted_name = shlex.quote(result.model)
    if result.version is None:
        heading = "To list the searches, and to register this one:"
        commands = [
            f"ann-exp runs {quoted_name}",
            f"ann-exp register {quoted_name} {shlex.quote(search_reference)}",
        ]
    elif result.champion == result.version:
        heading = "Next:"
        commands = [format_predict_command(result.model)]
    else:
        heading = "To try it, and to approve it:" if result.held else "To use or promote it anyway:"
        commands = [
            format_predict_command(f"{result.model}/{result.version}"),
            f"ann-exp promote {quoted_name} {result.version}",
        ]
    commands.append(f"ann-exp ui {quoted_name}")
    return [heading, *(f"  {command}" for command in commands)]


def format_train_description(result: TrainResult) -> str:
    """Format the Markdown description of a search's parent run and of its model version."""
    details = [f"The winner of {result.trials} trials is {result.winner}."]
    for warning in result.warnings[:MAX_DESCRIPTION_WARNING_COUNT]:
        details.append(f"Warning: {warning}")
    paragraphs = _format_description_paragraphs(result, details, "holdout rows")
    if result.refit:
        paragraphs.append(REFIT_NOTE)
    paragraphs += ["&nbsp;", "The details are in `report.html`, among the search's artifacts."]
    return "\n\n".join(paragraphs)


def format_challenge_description(result: ChallengeResult, origin: str) -> str:
    """Format the Markdown description of the external model that was copied from `origin`."""
    details = [f"It is a copy of {origin}.", EXTERNAL_MODEL_WARNING]
    return "\n\n".join(_format_description_paragraphs(result, details, "rows"))


def _format_description_paragraphs(
    result: GatedResult, details: Sequence[str], row_noun: str
) -> list[str]:
    """Return the gate's verdict, `details` and the score table, as escaped Markdown."""
    verdict = "The search was run with --no-register."
    if result.version is not None:
        verdict = f"{_describe_gate_outcome(result)} {result.reason}"
    paragraphs = [
        verdict,
        *details,
        f"Scores on {result.test_rows:,} {row_noun}, with 95% intervals:",
    ]
    table = _format_markdown_table(make_version_score_table(result))
    return [*map(escape_markdown, paragraphs), table]


def _describe_gate_outcome(result: GatedResult) -> str:
    """State the verdict in the past tense, so that it stays true when the aliases change."""
    if result.passed:
        return "When it was registered, the gate passed it."
    if result.held:
        return "When it was registered, the gate held it."
    return "When it was registered, the gate refused it."


def _format_markdown_table(rows: Sequence[Sequence[TableCell]]) -> str:
    lines = []
    for row in rows:
        cells = [escape_markdown(str(cell)) for cell in row]
        lines.append(f"| {'&emsp;| '.join(cells)} |")
    lines.insert(1, "|---" * len(rows[0]) + "|")
    return "\n".join(lines)

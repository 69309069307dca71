"""What a model-risk reviewer reads in the report: provenance, the split, settings and limits."""

from collections.abc import Sequence
from datetime import datetime

from ann_exp.datatypes.lineage import CallerKind, DataSource, GitRevision
from ann_exp.errors import pluralize
from ann_exp.reporting.number_formats import format_number, format_percentage
from ann_exp.reporting.period_summary import format_time_range
from ann_exp.reporting.report_records import (
    MemberRecord,
    ReportInput,
    SplitMethod,
    SplitRecord,
)
from ann_exp.results.jobs import TrainResult

SPLIT_DESCRIPTIONS = {
    SplitMethod.CONTENT_HASH: "By a hash of each row's content, which depends on neither the seed "
    "nor the row order. For a classifier it is stratified by label.",
    SplitMethod.RANDOM: "At random, as by scikit-learn's train_test_split.",
    SplitMethod.TIME: "By time: the latest rows are the holdout.",
    SplitMethod.TEST_FILE: "The holdout is a separate test table.",
}
WORKING_TREE_DESCRIPTIONS = {  # by `GitRevision.is_dirty`
    True: "with uncommitted changes",
    False: "with no uncommitted changes",
    None: "possibly with uncommitted changes",
}


def list_provenance_facts(result: TrainResult, report_input: ReportInput) -> dict[str, str]:
    """Format the lineage, the times, the run ID and the seed of the search of `result`."""
    lineage = report_input.lineage
    facts = _list_source_facts(lineage.data, "Data")
    if lineage.test_data:
        facts |= _list_source_facts(lineage.test_data, "Test data")
    facts["Command"] = format_call("train", lineage.caller, lineage.command)
    facts["Trained"] = format_utc_minute(report_input.trained_at)
    if report_input.registered_at:
        facts["Registered"] = format_utc_minute(report_input.registered_at)
    if report_input.registered_by:
        facts["Registered by"] = report_input.registered_by
    libraries = ", ".join(f"{name} {version}" for name, version in lineage.libraries.items())
    return facts | {
        "Directory": lineage.directory,
        "Git commit": _describe_git_revision(lineage.git),
        "Run id": result.run_id,
        "Seed": str(report_input.seed),
        "Library versions": libraries,
    }


def format_call(function_name: str, caller: CallerKind, command: str) -> str:
    """Return the command line `command`, or say which `caller` called `function_name`."""
    if caller == "command":
        return command
    return f"A call of ann_exp.{function_name} in the {caller} {command}".strip()


def format_utc_minute(timestamp: str) -> str:
    """Format the ISO `timestamp`, which is in UTC, to the minute."""
    return f"{datetime.fromisoformat(timestamp):%Y-%m-%d %H:%M} UTC"


def _list_source_facts(source: DataSource, label: str) -> dict[str, str]:
    size = f"{pluralize(source.row_count, 'row')}, {pluralize(source.column_count, 'column')}"
    facts = {f"{label} source": f"{source.location or 'An in-memory table'} ({size})"}
    if source.query:
        facts[f"{label} query"] = source.query
    facts[f"{label} hash"] = f"SHA-256 {source.digest}"
    return facts


def _describe_git_revision(revision: GitRevision | None) -> str:
    if revision is None:
        return "None was found in that directory."
    clauses = [revision.commit]
    if revision.branch:
        clauses.append(f"on {revision.branch}")
    if revision.remote:
        clauses.append(f"of {revision.remote}")
    return f"{' '.join(clauses)}, {WORKING_TREE_DESCRIPTIONS[revision.is_dirty]}"


def list_split_facts(result: TrainResult, report_input: ReportInput) -> dict[str, str]:
    """Format the method, the row counts and any periods of the split of `result`, by label."""
    split = report_input.split
    periods = report_input.periods
    facts = {"Method": SPLIT_DESCRIPTIONS[split.method]}
    if split.method is SplitMethod.RANDOM:
        facts["Random state"] = str(split.random_state)
    if split.group_column:
        facts["Groups"] = f"The rows of each “{split.group_column}” stay together."
    if periods and split.training_range:
        facts["Time column"] = periods.time_column.name
        facts["Training period"] = format_time_range(split.training_range, periods.time_column)
        facts["Test period"] = format_time_range(periods.overall.time_range, periods.time_column)
    facts["Rows"] = f"{result.train_rows:,} for training, and {result.test_rows:,} in the holdout."
    facts["Validation"] = _describe_validation(split)
    if split.refit_row_count:
        facts["Refit"] = (
            f"The final model was fitted again on all {split.refit_row_count:,} rows. The test "
            f"scores and plots come from the earlier fit on {result.train_rows:,} rows."
        )
    return facts


def _describe_validation(split: SplitRecord) -> str:
    folds = f"{pluralize(split.fold_count, 'fold')} of the training rows"
    if split.training_range:
        return f"{folds}, each validated on later rows than it was trained on."
    return f"{folds}."


def make_member_table(members: Sequence[MemberRecord]) -> list[list[str]]:
    """Return a header row, and a row with the weight and the hyperparameters of each member."""
    table = [["member", "weight", "settings"]]
    for member in members:
        settings = ", ".join(
            f"{name}\N{NO-BREAK SPACE}{format_param(value)}"
            for name, value in member.params.items()
        )
        table.append(
            [member.run_name, format_percentage(member.weight), settings or "not searched"]
        )
    return table


def format_param(value: object) -> str:
    """Format the hyperparameter `value`, with all the digits that the sampler keeps."""
    return format_number(value, 6) if isinstance(value, float) else str(value)


def list_limits(result: TrainResult, report_input: ReportInput) -> list[str]:
    """State what the holdout scores of `result` do not show."""
    limits = [
        "The scores hold for rows like those of the holdout. They do not cover other populations, "
        "or values outside the training data.",
        "The model has learned associations. It does not tell what would happen if a value were "
        "changed on purpose.",
    ]
    if report_input.periods:
        limits.append(
            "The test covers one period. Errors may grow with the time since the last training row."
        )
    else:
        limits.append("The split is not by time, so the test does not show how the model ages.")
    if result.refit:
        limits.append(
            "The final model has learned from the holdout too, so no row has tested it directly."
        )
    if not result.segments:
        limits.append("No segments were scored, so the model may be worse for some groups of rows.")
    return limits

"""Format the result of `reproduce`, and how a table differs from a search's recorded one."""

from ann_exp.datatypes.lineage import DataSource, Lineage
from ann_exp.errors import pluralize, quote_names
from ann_exp.results.reproduction import ReproduceResult
from ann_exp.splitting.table_digest import TableDifference

SHORT_HASH_LENGTH = 12


def format_reproduce_summary(result: ReproduceResult) -> str:
    """Return the verdict of `result`, followed by the lineage of its version."""
    subject = f"Version {result.version} of {result.model!r}"
    rows = pluralize(result.rows, "row")
    if result.matches and not result.max_difference:
        lines = [f"{subject} is reproduced: its predictions are identical on all {rows}."]
    else:
        verdict = "is reproduced" if result.matches else "is not reproduced"
        lines = [
            f"{subject} {verdict}: on {rows}, the predictions differ by up to "
            f"{result.max_difference:.3g}, and the tolerance is {result.tolerance:.3g}."
        ]
    if result.threshold_difference and not result.matches:
        lines.append(f"The decision thresholds differ by {result.threshold_difference:.3g}.")
    if result.changed_libraries:
        changes = ", ".join(
            f"{change.name} {change.recorded or 'absent'} (now {change.installed or 'absent'})"
            for change in result.changed_libraries
        )
        lines.append(f"It was trained with other library versions: {changes}.")
    elif not result.matches:
        lines.append(
            "The library versions are the recorded ones. Another processor rounds sums "
            "differently, and training amplifies that."
        )
    return "\n".join([*lines, *_format_lineage_lines(result.lineage)])


def format_table_difference(difference: TableDifference, recorded: DataSource) -> str:
    """Say how a table differs from `recorded`, the source of the table that a search read."""
    lines = [f"{difference.source} is not the recorded data, {_format_source(recorded)}:"]
    if difference.row_count != difference.recorded_row_count:
        lines.append(
            f"It has {pluralize(difference.row_count, 'row')}, and the record has "
            f"{difference.recorded_row_count:,}."
        )
    for label, names in (
        ("Columns added", difference.added_columns),
        ("Columns removed", difference.removed_columns),
        ("Columns with changed values", difference.changed_columns),
    ):
        if names:
            lines.append(f"{label}: {quote_names(names)}.")
    if difference.removed_row_count:
        lines.append(f"Recorded rows that are changed or absent: {difference.removed_row_count:,}.")
    if difference.added_row_count:
        lines.append(f"Rows that are not in the record: {difference.added_row_count:,}.")
    return "\n  ".join(lines)


def _format_lineage_lines(lineage: Lineage) -> list[str]:
    values = {"Data": _format_source(lineage.data)}
    if lineage.test_data:
        values["Test data"] = _format_source(lineage.test_data)
    if lineage.command:
        values[lineage.caller.capitalize()] = lineage.command
    if lineage.git:
        values["Git commit"] = lineage.git.commit[:SHORT_HASH_LENGTH]
        if lineage.git.is_dirty:
            values["Git commit"] += ", with uncommitted changes"
    return [f"  {label}: {value}" for label, value in values.items()]


def _format_source(source: DataSource) -> str:
    location = source.location or "an in-memory table"
    return f"{location} (digest {source.digest[:SHORT_HASH_LENGTH]})"

"""Find and read the tables of a recorded search, and check that they hold the recorded data."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ann_exp.config.experiment import ExperimentConfig
from ann_exp.datatypes.lineage import DataSource
from ann_exp.errors import InputError
from ann_exp.ingestion.inherited_options import READING_OPTIONS, read_with_inherited_options
from ann_exp.io.reading import Source, compute_source_hash, make_source
from ann_exp.reporting.reproduction_summaries import format_table_difference
from ann_exp.runtime.parsing.table import Table
from ann_exp.splitting.table_digest import TableDigest, find_table_difference, restore_table_order
from ann_exp.tracking.search_record import SearchRecord
from ann_exp.tracking.sqlite_store import parse_database_path
from ann_exp.urls import is_url


@dataclass(frozen=True, kw_only=True)
class TableOverrides:
    """Where the user says that a search's tables are now. None means the recorded location."""

    data: Any = None
    test_data: Any = None
    query: str | None = None
    read_options: dict[str, str] = field(default_factory=dict)  # They replace the recorded ones.


class RecordedTables(NamedTuple):
    source: Source
    table: Table  # in the recorded order of rows and columns, like `test_table`
    test_table: Table | None


def read_recorded_tables(record: SearchRecord, overrides: TableOverrides) -> RecordedTables:
    """Read the tables of `record`. Raise `InputError` if they are absent or hold other data."""
    lineage = record.lineage
    if overrides.test_data is not None and lineage.test_data is None:
        raise InputError("The search had no test file, so leave out --test-data.")
    if is_url(overrides.test_data):
        raise InputError("--test-data takes a file on this machine, not a URL.")
    read_table = partial(_read_table, record.experiment, read_options=overrides.read_options)
    source = _locate_source(lineage.data, overrides.data, "--data", query=overrides.query)
    table = read_table(source, lineage.data, record.table_digest)
    test_table = None
    if lineage.test_data and record.test_table_digest:
        test_source = _locate_source(lineage.test_data, overrides.test_data, "--test-data")
        test_table = read_table(test_source, lineage.test_data, record.test_table_digest)
    return RecordedTables(source, table, test_table)


def _locate_source(
    recorded: DataSource, override: Any, option: str, *, query: str | None = None
) -> Source:
    """Return the source `override`, which is the value of `option`, or else `recorded`."""
    if override is not None:
        return make_source(override, (query or recorded.query) if is_url(override) else query)
    if recorded.kind == "memory":
        raise InputError(
            f"The search read an in-memory table, which is not stored. Pass it with {option} FILE, "
            "or in Python as a table."
        )
    if recorded.kind == "query":
        if not parse_database_path(recorded.location):
            raise InputError(
                f"The search read {recorded.location}, whose login is not recorded. Pass the "
                f"database with {option} URL, or an export of its rows with {option} FILE."
            )
        return make_source(recorded.location, query or recorded.query)
    if not Path(recorded.location).exists():
        raise InputError(
            f"The search read {recorded.location}, which is not there now. Pass a copy of it with "
            f"{option} FILE."
        )
    return make_source(recorded.location, query)


def _read_table(
    experiment: ExperimentConfig,
    source: Source,
    recorded: DataSource,
    digest: TableDigest,
    *,
    read_options: dict[str, str],
) -> Table:
    """Read `source`, compare it with `digest`, and restore the order of `recorded`."""
    # A copy may have been saved in another encoding or locale than the options describe.
    revocable_options = list(
        experiment.model_dump(
            include={*READING_OPTIONS}, exclude={*read_options}, exclude_defaults=True
        )
    )
    experiment = experiment.model_copy(update=read_options)
    if revocable_options and _is_same_file(source, recorded):
        revocable_options = []
    text_columns = [column.name for column in digest.columns if column.kind in ("category", "text")]
    table = read_with_inherited_options(experiment, source, revocable_options, text_columns).table
    if difference := find_table_difference(table, digest):
        raise InputError(format_table_difference(difference, recorded))
    return restore_table_order(table, digest)


def _is_same_file(source: Source, recorded: DataSource) -> bool:
    if not isinstance(source, Path) or not source.exists():
        return False
    return compute_source_hash(source) == recorded.digest

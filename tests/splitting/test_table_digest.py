"""A table's digest recognizes a copy in any order or format, and says how other data differs."""

import pandas as pd
import pytest

from ann_exp.config.loading import load_experiment
from ann_exp.ingestion.tables import ingest_tables, read_experiment_table
from ann_exp.splitting.table_digest import (
    compute_table_digest,
    find_table_difference,
    restore_table_order,
)
from tests.support import make_customers

EXPERIMENT = load_experiment(None, {"target": "left", "drop": ["member"]})
CUSTOMERS = make_customers()


def read_table(source):
    return read_experiment_table(EXPERIMENT, source)


@pytest.fixture(scope="module")
def digest(tmp_path_factory):
    path = tmp_path_factory.mktemp("digest") / "customers.csv"
    CUSTOMERS.to_csv(path, index=False)
    table = read_table(path)
    return compute_table_digest(table, ingest_tables(EXPERIMENT, table, None).columns)


@pytest.mark.parametrize("extension", ["csv", "parquet", "xlsx"])
def test_shuffled_copy_with_typed_cells_is_restored(digest, tmp_path, extension):
    copy = CUSTOMERS.sample(frac=1, random_state=0)[CUSTOMERS.columns[::-1]]
    copy = copy.assign(customer_id=copy.customer_id.astype(int), joined=pd.to_datetime(copy.joined))
    path = tmp_path / f"copy.{extension}"
    writers = {"csv": copy.to_csv, "parquet": copy.to_parquet, "xlsx": copy.to_excel}
    writers[extension](path, index=False)
    table = read_table(path)

    assert find_table_difference(table, digest) is None
    restored = restore_table_order(table, digest)
    assert list(restored.columns) == list(CUSTOMERS)
    assert list(map(float, restored.columns["income"].to_pylist())) == list(CUSTOMERS.income)


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("income", 1.5),
        ("country", "Peru"),
        ("customer_id", "A7"),
        ("member", ""),
        ("left", "Maybe"),
        ("joined", "1999-01-01"),
    ],
)
def test_one_changed_cell_names_its_column(digest, column, value):
    changed = CUSTOMERS.copy()
    changed.loc[3, column] = value
    difference = find_table_difference(read_table(changed), digest)
    assert difference.changed_columns == [column]
    assert (difference.removed_row_count, difference.added_row_count) == (1, 1)


def test_added_and_removed_columns_are_named(digest):
    table = read_table(CUSTOMERS.drop(columns="age").assign(height=1))
    difference = find_table_difference(table, digest)
    assert (difference.added_columns, difference.removed_columns) == (["height"], ["age"])
    assert difference.changed_columns == []


def test_duplicated_rows_are_counted_as_added(digest):
    difference = find_table_difference(read_table(pd.concat([CUSTOMERS, CUSTOMERS[:7]])), digest)
    assert (difference.row_count, difference.recorded_row_count) == (407, 400)
    assert (difference.removed_row_count, difference.added_row_count) == (0, 7)


def test_values_that_moved_between_rows_are_a_difference(digest):
    moved = CUSTOMERS.assign(income=CUSTOMERS.income.to_numpy()[::-1])
    difference = find_table_difference(read_table(moved), digest)
    assert (difference.changed_columns, difference.removed_row_count) == ([], 400)

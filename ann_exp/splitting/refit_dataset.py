"""Build datasets without a holdout, for refitting the winner and for backtests."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from ann_exp.config.experiment import ExperimentConfig
from ann_exp.ingestion.tables import IngestedData
from ann_exp.io.reading import concatenate_cells
from ann_exp.runtime.parsing.table import Table
from ann_exp.splitting.dataset import TrainingDataset, make_training_dataset
from ann_exp.validation.labelled_rows import LabelledTable


def combine_labelled_rows(ingested: IngestedData) -> LabelledTable:
    """Return the rows of `ingested`, followed by those of its test file if it has one."""
    if ingested.supplied_test is None:
        return ingested.rows
    table = ingested.rows.table
    test_table = ingested.supplied_test.table
    test_headers = test_table.find_columns(table.columns)
    columns = {}
    for name, cells in table.columns.items():
        if name in test_headers:
            test_cells = test_table.columns[test_headers[name]]
        else:
            test_cells = pa.nulls(len(test_table), pa.string())
        columns[name] = concatenate_cells([cells, test_cells], name, table)
    target = np.concatenate([ingested.rows.target, ingested.supplied_test.target])
    combined = Table(
        columns,
        np.arange(len(target)),
        table.source,
        decimal=table.decimal,
        date_order=table.date_order,
    )
    return LabelledTable(combined, target, ingested.rows.notes)


def make_refit_dataset(
    experiment: ExperimentConfig, ingested: IngestedData, rows: LabelledTable
) -> TrainingDataset:
    """Return a dataset that trains on all of `rows`, with the columns inferred for `ingested`.

    Its features were checked for target leakage when the table was split for the search.
    """
    return make_training_dataset(experiment, replace(ingested, rows=rows, supplied_test=None))

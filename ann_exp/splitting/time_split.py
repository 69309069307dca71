"""Read the times of the rows in a time split, for naive forecast baselines and backtests."""

from dataclasses import dataclass

import numpy as np

from ann_exp.ingestion.tables import IngestedData
from ann_exp.runtime.schema import parse_feature_matrix
from ann_exp.splitting.dataset import SplitDataset
from ann_exp.splitting.holdout import parse_times
from ann_exp.splitting.refit_dataset import combine_labelled_rows
from ann_exp.validation.labelled_rows import LabelledTable


@dataclass(frozen=True)
class TimeSplit:
    """The labelled rows of a time split, and their times."""

    column_name: str
    ingested: IngestedData
    rows: LabelledTable  # Every labelled row, the holdout included.
    times: np.ndarray  # One for each of `rows`.
    training_times: np.ndarray  # In the order of the dataset's training rows.
    holdout_times: np.ndarray

    def select_rows_until(self, cutoff: float) -> LabelledTable:
        """Return the rows whose time is at most `cutoff`."""
        indices = np.flatnonzero(self.times <= cutoff)
        return LabelledTable(self.rows.table.take(indices), self.rows.target[indices], [])


def make_time_split(ingested: IngestedData, dataset: SplitDataset) -> TimeSplit | None:
    """Read the times of `dataset`, which was split from `ingested`. Return None if it has none."""
    time_column = dataset.time_column
    if time_column is None:
        return None
    rows = combine_labelled_rows(ingested)
    holdout_times = parse_times(time_column, dataset.holdout.table.take(dataset.holdout.indices))
    times = parse_feature_matrix([time_column], rows.table)[:, 0]
    return TimeSplit(
        column_name=time_column.name,
        ingested=ingested,
        rows=rows,
        times=times,
        training_times=np.sort(times[: len(ingested.rows.table)])[: len(dataset.train)],
        holdout_times=holdout_times,
    )

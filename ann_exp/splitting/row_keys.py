"""Find the composite key of a panel (its time and series columns), for predictions to carry.

The series columns are found by greedy forward selection, followed by backward elimination.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from ann_exp.splitting.dataset import TrainingDataset

MAX_ROW_COUNT = 50_000
MAX_CANDIDATE_COUNT = 30
MAX_KEY_COUNT = 6
MIN_UNIQUE_FRACTION = 0.99  # This fraction of the rows allows for a few duplicates.
MIN_PANEL_DENSITY = 0.25  # The fraction of the times at which the average series has a row.


def find_row_keys(dataset: TrainingDataset) -> tuple[str, ...]:
    """Return the time column of `dataset`, the features that identify a series, and entities."""
    time_column = dataset.time_column
    if not time_column:
        return tuple(dataset.summary.entities)
    schema = dataset.schema
    recent_indices = np.argsort(dataset.train.group, kind="stable")[-MAX_ROW_COUNT:]
    times = pd.factorize(dataset.train.group[recent_indices])[0]
    candidates = {}
    # Categories come first, so that they win a tie with a number.
    features = zip(schema.features, schema.feature_slices, strict=True)
    for column, feature_slice in sorted(features, key=lambda pair: pair[0].kind != "category"):
        if column.kind in ("category", "boolean", "number") and column.name != time_column.name:
            values = dataset.train.features[recent_indices, feature_slice.start]
            if np.all(values == np.round(values)):
                candidates[column.name] = pd.factorize(values)[0]
    ids = (
        pd.factorize(cells.take(recent_indices).to_pandas(), use_na_sentinel=False)[0]
        for name, cells in dataset.ids.columns.items()
        if name != time_column.name
    )
    series_keys = _find_series_keys(candidates, times, _combine_codes(np.zeros_like(times), ids))
    keys = {*series_keys, *dataset.summary.entities} - {time_column.name}
    return (time_column.name, *(name for name in schema.names if name in keys))


def _find_series_keys(
    candidates: Mapping[str, np.ndarray], times: np.ndarray, ids: np.ndarray
) -> list[str]:
    """Return the fewest `candidates` that make each row unique, given `times` and `ids`.

    All arrays hold codes from 0. A series recurs over time, which distinguishes its key from a
    measurement with many values. The result is empty if the rows are not a panel.
    """

    def count_cells(keys: Iterable[str]) -> tuple[int, float]:
        """Return the number of distinct (series, time) pairs, and the panel's density."""
        series = _combine_codes(ids, (candidates[name] for name in keys))
        cell_count = int(_combine_codes(series, [times]).max()) + 1
        return cell_count, cell_count / ((series.max() + 1) * (times.max() + 1))

    min_cell_count = MIN_UNIQUE_FRACTION * len(times)
    remaining = list(candidates)[:MAX_CANDIDATE_COUNT]
    keys: list[str] = []
    cell_count, _ = count_cells(keys)
    while cell_count < min_cell_count:
        results = {name: count_cells([*keys, name]) for name in remaining}
        remaining = [
            name
            for name, (new_cell_count, density) in results.items()
            if new_cell_count > cell_count and density >= MIN_PANEL_DENSITY
        ]
        if not remaining or len(keys) == MAX_KEY_COUNT:
            return []
        best_name = max(remaining, key=lambda name: results[name][0] * results[name][1])
        remaining.remove(best_name)
        keys.append(best_name)
        cell_count = results[best_name][0]
    for name in list(keys):
        other_keys = [key for key in keys if key != name]
        if count_cells(other_keys)[0] == cell_count:
            keys = other_keys
    return keys


def _combine_codes(codes: np.ndarray, columns: Iterable[np.ndarray]) -> np.ndarray:
    """Return one code from 0 for each distinct combination of `codes` and `columns`."""
    for column in columns:
        codes = pd.factorize(codes * (column.max() + 1) + column)[0]
    return codes

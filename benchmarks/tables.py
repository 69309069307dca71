"""Generate binary classification tables of any shape, with a nonlinear and noisy target."""

import numpy as np
import pyarrow as pa
import pyarrow.csv


def write_synthetic_table(path, row_count, *, numeric_count, category_count=0, level_count=5):
    """Write a CSV file of numeric columns, categories of `level_count` levels, and a target `y`."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(numeric_count, row_count)).round(3)
    signal = numbers[0] * numbers[1] + np.sin(2 * numbers[2]) + numbers[3:8].sum(axis=0) / 2
    columns = {f"x{index}": values for index, values in enumerate(numbers)}
    levels = pa.array([f"level {number}" for number in range(level_count)])
    for index in range(category_count):
        level_indices = rng.integers(level_count, size=row_count)
        signal += rng.normal(size=level_count)[level_indices] / (index + 1)
        columns[f"c{index}"] = levels.take(level_indices)
    columns["y"] = (signal + rng.logistic(size=row_count) / 2 > 0).astype(int)
    pyarrow.csv.write_csv(pa.table(columns), path)

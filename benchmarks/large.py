"""Measure the time and peak memory of a default training on a million rows by 50 columns."""

import json

from benchmarks.common import (
    ANN_EXP,
    create_temporary_directory,
    measure_command,
    print_header,
    print_row,
)
from benchmarks.tables import write_synthetic_table


def main():
    with create_temporary_directory() as directory:
        write_synthetic_table(
            directory / "large.csv", 1_000_000, numeric_count=45, category_count=5
        )
        command = [*ANN_EXP, "train", "large.csv", "--target", "y", "--json"]
        measurement = measure_command(command, directory, track_memory=True)
    result = json.loads(measurement.stdout)
    print_header("Seconds", "peak MB", "trials", "test log loss", "linear baseline")
    print_row(
        measurement.seconds,
        measurement.peak_megabytes,
        result["trials"],
        result["test"]["log_loss"],
        result["rivals"]["linear"]["log_loss"]["value"],
    )


if __name__ == "__main__":
    main()

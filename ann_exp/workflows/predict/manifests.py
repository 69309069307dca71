"""Partition manifests: the checkpoints that let a batch prediction job resume.

A hidden file beside each partition's predictions holds the hashes of the job, the input and the
output, and the partition's statistics.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ann_exp.errors import CorruptArtifactError
from ann_exp.io.atomic_file import open_atomic_writer
from ann_exp.monitoring.drift_counts import ColumnCounts, DriftCounts
from ann_exp.runtime.serialization.archive import deserialize_record, serialize_record
from ann_exp.runtime.serialization.stored_formats import (
    StoredContent,
    StoredField,
    StoredFormat,
    StoredRecord,
)
from ann_exp.workflows.predict.streaming import ScoringStatistics

MANIFEST_SUFFIX = ".receipt"


@dataclass(frozen=True)
class PackedStatistics:
    """`ScoringStatistics` as a manifest stores it, with the drift counts as plain arrays."""

    row_count: int = 0
    drift_arrays: tuple[np.ndarray, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class PartitionManifest:
    """What one partition's predictions were made from.

    Attributes:
        job_hash: The hash of the model and the options. Empty while the partition is being scored.
        input_path: The partition's path, relative to the output directory.
        input_hash: The hash of the partition.
        output_hash: The hash of the predictions. Empty if it is not known.
        statistics: The row count, drift counts and notes of the partition.
    """

    job_hash: str
    input_path: str
    input_hash: str
    output_hash: str
    statistics: PackedStatistics


def pack_statistics(statistics: ScoringStatistics) -> PackedStatistics:
    """Convert `statistics` to the stored layout.

    The arrays are the histograms of the features and the output, then one matrix of their far,
    small and overshoot counts, of shape [3, features + 1].
    """
    if statistics.drift_counts is None:
        return PackedStatistics(statistics.row_count, notes=statistics.notes)
    columns = (*statistics.drift_counts.features, statistics.drift_counts.output)
    histograms = [column.histogram for column in columns]
    outlier_counts = np.array(
        [(column.far_count, column.small_count, column.overshoot_count) for column in columns]
    )
    return PackedStatistics(statistics.row_count, (*histograms, outlier_counts.T), statistics.notes)


def unpack_statistics(packed: PackedStatistics) -> ScoringStatistics:
    """Invert `pack_statistics`. `packed` must have been written in the current format."""
    if not packed.drift_arrays:
        return ScoringStatistics(packed.row_count, notes=packed.notes)
    *histograms, outlier_counts = packed.drift_arrays
    *features, output = (
        ColumnCounts(histogram, far_count=far, small_count=small, overshoot_count=overshoot)
        for histogram, (far, small, overshoot) in zip(
            histograms, outlier_counts.T.tolist(), strict=True
        )
    )
    return ScoringStatistics(packed.row_count, DriftCounts(tuple(features), output), packed.notes)


def _migrate_format_2(content: StoredContent) -> StoredContent:
    """Add the keys of format 3. The old job hash matches no job, so the partition is rescored."""
    return content | {"input": "", "output_hash": "", "tally": content["scored"] | {"notes": ()}}


# Format 4 has other drift counts. The version is part of `job_hash`, so old ones are never reused.
MANIFEST_FORMAT = StoredFormat("part receipt", 4, {1: dict, 2: _migrate_format_2, 3: dict})
STATISTICS_RECORD = StoredRecord(
    "Tally",
    PackedStatistics,
    rows=StoredField("row_count", int),
    counts=StoredField("drift_arrays", tuple),
    notes=StoredField("notes", tuple),
)
MANIFEST_RECORD = StoredRecord(
    "Receipt",
    PartitionManifest,
    identity=StoredField("job_hash", str),
    input=StoredField("input_path", str),
    input_hash=StoredField("input_hash", str),
    output_hash=StoredField("output_hash", str),
    tally=StoredField("statistics", STATISTICS_RECORD),
)


def read_manifest(output_path: Path) -> PartitionManifest | None:
    """Return the manifest of `output_path`, or None if it is missing or corrupt.

    A manifest of a newer format raises `NewerFormatError`.
    """
    with suppress(OSError, CorruptArtifactError):
        content = _get_manifest_path(output_path).read_bytes()
        return deserialize_record(MANIFEST_FORMAT, MANIFEST_RECORD, content)
    return None


def write_manifest(output_path: Path, manifest: PartitionManifest) -> None:
    """Atomically write `manifest` beside `output_path`."""
    with open_atomic_writer(_get_manifest_path(output_path)) as file:
        file.write(serialize_record(MANIFEST_FORMAT, MANIFEST_RECORD, manifest))


def find_manifest_files(directory: Path) -> list[Path]:
    """Return the paths of all manifest files under `directory`, readable or not."""
    return list(directory.rglob(f".*{MANIFEST_SUFFIX}"))


def read_manifests(directory: Path) -> dict[Path, PartitionManifest]:
    """Return the manifest of each existing output under `directory` that has one."""
    manifests = {}
    for manifest_path in find_manifest_files(directory):
        output_path = manifest_path.with_name(manifest_path.stem.removeprefix("."))
        manifest = read_manifest(output_path)
        if manifest and output_path.exists():
            manifests[output_path] = manifest
    return manifests


def _get_manifest_path(output_path: Path) -> Path:
    return output_path.with_name(f".{output_path.name}{MANIFEST_SUFFIX}")

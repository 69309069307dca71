"""Map the partitions of an input directory to output files, and refuse to overwrite other data."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ann_exp.errors import InputError, quote_names
from ann_exp.io.readers.directory import list_partitions
from ann_exp.io.reading import compute_source_hash
from ann_exp.io.writing import is_table_path
from ann_exp.workflows.predict.manifests import (
    PartitionManifest,
    find_manifest_files,
    read_manifests,
)

SUCCESS_MARKER_NAME = "_SUCCESS"  # As in Hadoop and Spark, it marks a complete output directory.
MAX_LISTED_FILE_COUNT = 5


@dataclass(frozen=True)
class PartitionPlan:
    """Where the predictions for each partition go.

    Attributes:
        input_directory: The directory of the partitions.
        output_directory: The directory of the outputs. It is hidden and temporary if they are
            merged.
        merged_output: The single file into which the outputs are merged, if any.
        output_paths: The output path of each partition.
        notes: Messages about the files in `input_directory` that are skipped.
    """

    input_directory: Path
    output_directory: Path
    merged_output: Path | None
    output_paths: dict[Path, Path]
    notes: list[str]

    @property
    def success_marker(self) -> Path:
        return self.output_directory / SUCCESS_MARKER_NAME

    def get_relative_input_path(self, partition: Path) -> str:
        """Return `partition` relative to the output directory, so that both may move together."""
        return os.path.relpath(partition.resolve(), self.output_directory.resolve())


def plan_staging(plan: PartitionPlan) -> PartitionPlan:
    """Return `plan` with its outputs in a hidden directory beside its output directory."""
    staging_directory = _get_temporary_directory(plan.output_directory.resolve())
    output_paths = {
        partition: staging_directory / output_path.relative_to(plan.output_directory)
        for partition, output_path in plan.output_paths.items()
    }
    return replace(plan, output_directory=staging_directory, output_paths=output_paths)


def _get_temporary_directory(output: Path) -> Path:
    return output.with_name(f".{output.name}.parts")


def plan_partitions(input_directory: Path, output: Path) -> PartitionPlan:
    """Plan the outputs for the partitions in `input_directory`.

    `output` is either a directory that gets a file for each partition, or one file for all of them.
    Raise `InputError` if the job would overwrite other data, or mix its outputs with another job's.
    """
    is_merged = is_table_path(output)
    output_directory = _get_temporary_directory(output) if is_merged else output
    output_directory = output_directory.absolute()
    partitions, notes = list_partitions(input_directory)
    output_paths = {}
    for partition in partitions:
        name = str(partition.relative_to(input_directory))
        if is_merged:
            name += ".parquet"
        elif not is_table_path(partition):
            name += ".csv"
        output_paths[partition.absolute()] = output_directory / name
    plan = PartitionPlan(
        input_directory=input_directory.absolute(),
        output_directory=output_directory,
        merged_output=output if is_merged else None,
        output_paths=output_paths,
        notes=notes,
    )
    manifests = read_manifests(output_directory)  # This also rejects a newer format.
    if not is_merged:
        _check_output_directory(plan, manifests)
    return plan


def _check_output_directory(
    plan: PartitionPlan, manifests: Mapping[Path, PartitionManifest]
) -> None:
    partition_by_output = {output: partition for partition, output in plan.output_paths.items()}
    if len(partition_by_output) < len(plan.output_paths):
        raise InputError(
            f"Two partitions of {plan.input_directory} would have the same output file. "
            "Rename one of them."
        )

    unrelated_outputs = [
        output_path
        for output_path, manifest in manifests.items()
        if not _is_manifest_of_partition(plan, manifest, partition_by_output.get(output_path))
    ]
    _raise_for_conflicts(plan, unrelated_outputs, "predictions for other input")

    foreign_files = [
        output_path
        for output_path in partition_by_output
        if output_path.exists() and not _is_unmodified(output_path, manifests.get(output_path))
    ]
    if plan.success_marker.exists() and not find_manifest_files(plan.output_directory):
        foreign_files.append(plan.success_marker)
    _raise_for_conflicts(
        plan, foreign_files, "files that ann-exp did not write, or that were changed since"
    )


def _is_manifest_of_partition(
    plan: PartitionPlan, manifest: PartitionManifest, partition: Path | None
) -> bool:
    """Return whether `manifest` names `partition`, by its path or by its hash."""
    if partition is None:
        return False
    if manifest.input_path == plan.get_relative_input_path(partition):
        return True
    return manifest.input_hash == compute_source_hash(partition)


def _is_unmodified(output_path: Path, manifest: PartitionManifest | None) -> bool:
    """Return whether ann-exp wrote `output_path`, and `manifest` shows no later change to it."""
    if manifest is None:
        return False
    return not manifest.output_hash or manifest.output_hash == compute_source_hash(output_path)


def _raise_for_conflicts(plan: PartitionPlan, paths: Sequence[Path], description: str) -> None:
    if paths:
        names = quote_names((path.name for path in paths), MAX_LISTED_FILE_COUNT)
        raise InputError(
            f"{plan.output_directory} holds {description}: {names}. "
            "Choose another --output, or move those files."
        )

"""Resumable batch prediction over a directory of partitions, in threads or on a Dask cluster.

Each partition's manifest is a checkpoint, so a rerun skips the partitions that are complete.
"""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ann_exp.errors import AnnExpError, InputError
from ann_exp.execution.backends import start_workers
from ann_exp.execution.worker_process import SharedValue
from ann_exp.io.atomic_file import open_atomic_writer
from ann_exp.io.readers.directory import read_partition
from ann_exp.io.reading import compute_source_hash
from ann_exp.io.spool import cast_to_schema, open_spool, unify_schemas
from ann_exp.io.writing import is_delimited_path, serialize_chunk, write_chunks
from ann_exp.workflows.predict.manifests import (
    MANIFEST_FORMAT,
    PackedStatistics,
    PartitionManifest,
    pack_statistics,
    read_manifest,
    unpack_statistics,
    write_manifest,
)
from ann_exp.workflows.predict.partition_plan import PartitionPlan, plan_staging
from ann_exp.workflows.predict.rejects import RejectCollector
from ann_exp.workflows.predict.streaming import (
    BatchPredictor,
    RowCountCallback,
    ScoringStatistics,
    map_in_order,
    predict_to_file,
)


def predict_partitions(
    predictor: BatchPredictor,
    plan: PartitionPlan,
    *,
    scheduler: str | None,
    rejects: RejectCollector | None,
    on_progress: RowCountCallback,
) -> ScoringStatistics:
    """Score every partition of `plan`, and return the sum of their statistics.

    `scheduler` is the address of a Dask scheduler, or None to use threads. Unreadable rows go to
    `rejects`, or are an error if it is None. `on_progress` gets the total row count after each
    partition.
    """
    # The limit on rejects is for the whole input, so no output is published before it is checked.
    is_staged = rejects is not None and not plan.merged_output
    scoring_plan = plan_staging(plan) if is_staged else plan
    total = _run_partition_tasks(
        predictor, scoring_plan, scheduler=scheduler, on_progress=on_progress
    )
    if rejects:
        _collect_rejects(scoring_plan, total, rejects)
    if plan.merged_output:
        _merge_parquet_files(list(plan.output_paths.values()), plan.merged_output)
        shutil.rmtree(plan.output_directory)
        return total
    if is_staged:
        _publish_staged_outputs(scoring_plan, plan)
    plan.success_marker.touch()
    return total


def _run_partition_tasks(
    predictor: BatchPredictor,
    plan: PartitionPlan,
    *,
    scheduler: str | None,
    on_progress: RowCountCallback,
) -> ScoringStatistics:
    job_hash = _compute_job_hash(predictor, plan)
    plan.output_directory.mkdir(exist_ok=True)
    plan.success_marker.unlink(missing_ok=True)
    total = ScoringStatistics(notes=tuple(plan.notes))
    with ExitStack() as stack:
        results: Iterable[ScoringStatistics]
        if scheduler:
            workers = stack.enter_context(start_workers(None, scheduler))
            shared_predictor = SharedValue("predictor")
            shared_plan = SharedValue("plan")
            workers.share(shared_predictor, replace(predictor, thread_count=1))
            workers.share(shared_plan, plan)
            futures = [
                workers.submit(predict_partition, shared_predictor, shared_plan, job_hash, path)
                for path in plan.output_paths
            ]
            results = (future.result() for future in futures)
        else:
            threads_per_partition = max(predictor.thread_count // len(plan.output_paths), 1)
            partition_predictor = replace(predictor, thread_count=threads_per_partition)
            task = partial(predict_partition, partition_predictor, plan, job_hash)
            results = map_in_order(task, plan.output_paths, predictor.thread_count)
        for statistics in results:
            total += statistics
            on_progress(total.row_count)
    return total


def _get_rejects_path(output_path: Path) -> Path:
    """Return the temporary file for the rejected rows of the partition of `output_path`."""
    return output_path.with_name(f".{output_path.name}.rejects.parquet")


def _collect_rejects(
    plan: PartitionPlan, statistics: ScoringStatistics, rejects: RejectCollector
) -> None:
    """Pass the rejected rows in the temporary directory of `plan` to `rejects`."""
    for path in map(_get_rejects_path, plan.output_paths.values()):
        if path.exists():
            rejects.spool.extend(_read_with_schema([path], pq.read_schema(path)))
    assert rejects.on_complete
    try:
        rejects.on_complete(statistics.row_count, statistics.rejected_row_count)
    except InputError:
        shutil.rmtree(plan.output_directory)
        raise


def _publish_staged_outputs(staging_plan: PartitionPlan, plan: PartitionPlan) -> None:
    """Move the outputs of `staging_plan`, with their manifests, to the paths of `plan`."""
    plan.success_marker.unlink(missing_ok=True)
    for partition, staged_path in staging_plan.output_paths.items():
        output_path = plan.output_paths[partition]
        manifest = read_manifest(staged_path)
        assert manifest
        manifest = replace(manifest, input_path=plan.get_relative_input_path(partition))
        output_path.parent.mkdir(parents=True, exist_ok=True)
        write_manifest(output_path, replace(manifest, job_hash="", output_hash=""))
        with staged_path.open("rb") as staged_file, open_atomic_writer(output_path) as file:
            shutil.copyfileobj(staged_file, file)
        write_manifest(output_path, manifest)
    shutil.rmtree(staging_plan.output_directory)


def predict_partition(
    predictor: BatchPredictor, plan: PartitionPlan, job_hash: str, partition: Path
) -> ScoringStatistics:
    """Score `partition`, unless its manifest shows that the job `job_hash` already did."""
    if not partition.exists():
        raise AnnExpError(
            f"A worker cannot access {partition}. "
            "The input and output directories must be on a shared file system."
        )
    output_path = plan.output_paths[partition]
    input_path = plan.get_relative_input_path(partition)
    input_hash = compute_source_hash(partition)
    previous = read_manifest(output_path)
    if (
        previous
        and output_path.exists()
        and previous.job_hash == job_hash
        and previous.input_path == input_path
        and previous.input_hash == input_hash
    ):
        return unpack_statistics(previous.statistics)

    # A pending manifest is written first, so that a rerun after a crash may replace the output.
    pending_manifest = PartitionManifest(
        job_hash="",
        input_path=input_path,
        input_hash=input_hash,
        output_hash="",
        statistics=PackedStatistics(),
    )
    output_path.parent.mkdir(parents=True, exist_ok=True)
    write_manifest(output_path, pending_manifest)
    tables = read_partition(plan.input_directory, partition, predictor.read_options, [])
    as_text = is_delimited_path(plan.merged_output or output_path)
    rejects_path = _get_rejects_path(output_path)
    rejects_path.unlink(missing_ok=True)
    if predictor.read_options.skips_malformed_rows:
        with open_spool() as spool:
            statistics = predict_to_file(
                predictor, tables, output_path, as_text=as_text, rejects=RejectCollector(spool)
            )
            write_chunks(rejects_path, spool)
    else:
        statistics = predict_to_file(predictor, tables, output_path, as_text=as_text)
    complete_manifest = replace(
        pending_manifest,
        # An output that lacks rows is never reused, since a manifest does not hold the rejects.
        job_hash="" if statistics.rejected_row_count else job_hash,
        output_hash=compute_source_hash(output_path),
        statistics=pack_statistics(statistics),
    )
    write_manifest(output_path, complete_manifest)
    return statistics


def _compute_job_hash(predictor: BatchPredictor, plan: PartitionPlan) -> str:
    """Hash the model and the options that decide a partition's output."""
    options = predictor.options
    read_options = predictor.read_options
    job = {
        "format": MANIFEST_FORMAT.version,
        "version": predictor.version,
        "run_id": predictor.run_id,
        "carry": options.carry,
        "reasons": int(options.reasons),
        "interval": options.interval and float(options.interval),
        "threshold": options.threshold and float(options.threshold),
        "encoding": read_options.encoding,
        "decimal": read_options.decimal,
        "date_order": read_options.date_order,
        "as_text": bool(plan.merged_output and is_delimited_path(plan.merged_output)),
    }
    return hashlib.sha256(json.dumps(job).encode()).hexdigest()


def _merge_parquet_files(paths: Sequence[Path], output_path: Path) -> None:
    """Concatenate the Parquet files `paths` into `output_path`, one batch at a time."""
    schema = unify_schemas([pq.read_schema(path) for path in paths])
    chunks = (
        serialize_chunk(output_path, table, index == 0)
        for index, table in enumerate(_read_with_schema(paths, schema))
    )
    write_chunks(output_path, chunks)


def _read_with_schema(paths: Sequence[Path], schema: pa.Schema) -> Iterator[pa.Table]:
    """Yield an empty table for the header, then each batch of `paths` cast to `schema`."""
    yield schema.empty_table()
    for path in paths:
        with pq.ParquetFile(path) as file:
            for batch in file.iter_batches():
                yield cast_to_schema(batch, schema)

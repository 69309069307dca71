"""The export job: convert a registered version, check it against the scorer, and write the file."""

from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ann_exp.errors import AnnExpError, InputError
from ann_exp.execution.local import open_local_workers
from ann_exp.exporting.probe_rows import ProbeRows, make_probe_rows, make_probe_table
from ann_exp.exporting.verification import KERAS_TOLERANCE, compare_outputs, verify_onnx_model
from ann_exp.io.atomic_file import open_atomic_writer
from ann_exp.progress import Progress
from ann_exp.reporting.export_summaries import format_export_summary
from ann_exp.results.exports import ExportFormat, ExportInput, ExportResult
from ann_exp.results.registry import ModelVersion
from ann_exp.runtime.trained_model import TrainedModel
from ann_exp.tracking.registry.packaging import KERAS_PATH, check_keras_file
from ann_exp.tracking.registry.versions import load_model, read_version_file, resolve_version
from ann_exp.tracking.store import Store, open_store
from ann_exp.training.worker_tasks import predict_with_keras_file


class _VerifiedExport(NamedTuple):
    content: bytes
    inputs: list[ExportInput]
    max_difference: float


def run_export(
    reference: str, output_path: Path, export_format: ExportFormat, progress: Progress
) -> ExportResult:
    """Write the version that `reference` names to `output_path`, if it matches the scorer."""
    with open_store() as store:
        version = resolve_version(store, reference)
        if version.is_external:
            raise InputError(
                f"Version {version.version} of {version.name!r} is an external model, which "
                "cannot be exported. Name a version that ann-exp trained."
            )
        model = load_model(store, version)
        assert isinstance(model, TrainedModel)
        rows = make_probe_rows(model)
        if export_format is ExportFormat.ONNX:
            export = _export_onnx(version, model, rows)
        else:
            export = _export_keras(store, version, model, rows=rows)
    try:
        with open_atomic_writer(output_path) as file:
            file.write(export.content)
    except OSError as error:
        raise AnnExpError(f"{output_path} could not be written: {error.strerror}.") from error
    result = ExportResult(
        model=version.name,
        version=version.version,
        output=output_path,
        format=export_format,
        bytes=len(export.content),
        inputs=export.inputs,
        labels=list(model.schema.target.labels),
        checked_rows=len(rows[model.schema.names[0]]),
        max_difference=export.max_difference,
    )
    progress.print_message(format_export_summary(result))
    return result


def _export_onnx(version: ModelVersion, model: TrainedModel, rows: ProbeRows) -> _VerifiedExport:
    """Convert `model` to ONNX, and compare the result with the scorer on `rows`."""
    from ann_exp.exporting.onnx_columns import INPUT_DTYPES  # These need the `onnx` extra.
    from ann_exp.exporting.onnx_model import build_onnx_model

    content = build_onnx_model(model, {"model": version.name, "version": str(version.version)})
    inputs = []
    for column in model.schema.features:
        dtype = INPUT_DTYPES[column.kind]
        dtype_name = "string" if dtype.hasobject else dtype.name
        inputs.append(ExportInput(name=column.name, kind=column.kind, dtype=dtype_name))
    return _VerifiedExport(content, inputs, verify_onnx_model(content, model, rows))


def _export_keras(
    store: Store, version: ModelVersion, model: TrainedModel, *, rows: ProbeRows
) -> _VerifiedExport:
    """Read the Keras file that `version` was logged with, and compare it with `model` on `rows`."""
    content = read_version_file(store, version, KERAS_PATH)
    check_keras_file(content)
    table = make_probe_table(model, rows)
    inputs = model.keras_inputs(pa.table(table.columns))
    with open_local_workers(1) as workers:  # The caller's process does not load TensorFlow.
        outputs = workers.submit(predict_with_keras_file, content, inputs).result()
    expected = model.score_table(table).outputs
    return _VerifiedExport(content, [], compare_outputs(model, outputs, expected, KERAS_TOLERANCE))

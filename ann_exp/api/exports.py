"""The public function that exports a registered model as one file."""

# The result type is imported late, and `inspect.signature` would fail on its bare name.
from __future__ import annotations

from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ann_exp.api.arguments import check_output_file
from ann_exp.errors import InputError
from ann_exp.progress import Progress

if TYPE_CHECKING:
    from ann_exp.results.exports import ExportResult


def export(model: str, output: str | PathLike[str], *, quiet: bool = False) -> ExportResult:
    """Write the registered `model` to `output`, whose extension is `.onnx` or `.keras`.

    The export is compared with the scorer first. If it differs, `output` is left as it was.
    """
    from ann_exp.results.exports import ExportFormat

    output_path = Path(output).expanduser()
    extension = output_path.suffix.lower().removeprefix(".")
    if extension not in ExportFormat:
        raise InputError(f"{output_path} must end in .onnx or .keras, to pick its format.")
    check_output_file(output_path)
    export_format = ExportFormat(extension)
    if export_format is ExportFormat.ONNX and not (find_spec("onnx") and find_spec("onnxruntime")):
        raise InputError(
            "An ONNX export needs the `onnx` extra. In the project's directory, run: "
            'uv sync --extra onnx (or: pip install ".[onnx]")'
        )

    from ann_exp.workflows.export_job import run_export

    return run_export(model, output_path, export_format, Progress(quiet))

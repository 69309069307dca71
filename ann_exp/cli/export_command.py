"""The `export` command, which writes a registered version as one ONNX or Keras file."""

from typing import Annotated

from typer import Option

from ann_exp import api
from ann_exp.cli.options import Json, ModelName
from ann_exp.cli.output import report_result


def export_version(
    model: ModelName,
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", help="Where to write: .onnx or .keras.")
    ],
    as_json: Json = False,
) -> None:
    """Write a version as one ONNX or Keras file, after checking it against the scorer."""
    report_result(api.export(model, output), as_json)

"""The result of `export`. Its field names are public: they are also the keys of `--json`."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path


class ExportFormat(StrEnum):
    """A file format of `export`. Its value is the file's extension."""

    ONNX = "onnx"
    KERAS = "keras"


@dataclass(frozen=True, kw_only=True)
class ExportInput:
    """One input of an ONNX file."""

    name: str
    kind: str  # the column's type, as `--kind` names it
    dtype: str  # "float64" or "string"


@dataclass(frozen=True, kw_only=True)
class ExportResult:
    """An exported file, and how it compared with the scorer."""

    model: str
    version: int
    output: Path
    format: ExportFormat
    bytes: int
    inputs: list[ExportInput]  # empty for Keras, whose only input is the matrix of `keras_inputs`
    labels: list[str]  # in the order of the probabilities; empty for a regression
    checked_rows: int  # how many generated rows were compared
    max_difference: float  # over those rows: in probability, or in the units of the target

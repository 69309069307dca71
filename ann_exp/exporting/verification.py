"""Compare the outputs of an exported file with those of the scorer."""

import numpy as np

from ann_exp.errors import AnnExpError
from ann_exp.exporting.probe_rows import ProbeRows, make_probe_table
from ann_exp.runtime.labels import cast_labels, expand_class_probabilities, predict_class_indices
from ann_exp.runtime.trained_model import TrainedModel

# A tolerance is in probability. For a regression it is relative to the target's scale plus the
# magnitude of the prediction.
ONNX_TOLERANCE = 1e-4
KERAS_TOLERANCE = 1e-3  # Keras also preprocesses in float32.
_BATCH_SIZE = 1024


def verify_onnx_model(content: bytes, model: TrainedModel, rows: ProbeRows) -> float:
    """Run the ONNX file `content` on `rows`, and return its largest difference from `model`.

    Raise `AnnExpError` if a difference exceeds the tolerance, or if a label is wrong.
    """
    predictions, *other_outputs = _run_onnx_model(content, rows)
    target = model.schema.target
    expected = model.score_table(make_probe_table(model, rows)).outputs
    if not target.labels:
        return compare_outputs(model, predictions[:, None], expected, ONNX_TOLERANCE)
    (probabilities,) = other_outputs
    # The labels follow the file's own probabilities, since rounding can cross the threshold.
    class_indices = predict_class_indices(probabilities[:, -target.output_count :], model.threshold)
    if predictions.tolist() != cast_labels(target.labels).take(class_indices).to_pylist():
        raise AnnExpError("The export predicts other labels than the scorer. No file was written.")
    expected = expand_class_probabilities(expected)
    return compare_outputs(model, probabilities, expected, ONNX_TOLERANCE)


def compare_outputs(
    model: TrainedModel, actual: np.ndarray, expected: np.ndarray, tolerance: float
) -> float:
    """Return the largest difference of `actual` from the outputs `expected` of `model`.

    Raise `AnnExpError` if it exceeds `tolerance`.
    """
    differences = abs(actual - expected)
    limits = np.full(expected.shape, tolerance)
    if not model.schema.target.labels:
        limits *= model.encoder.target_scale.mean() + abs(expected)
    is_mismatch = ~(differences <= limits).all(axis=1)
    if is_mismatch.any():
        raise AnnExpError(
            f"The export differs from the scorer on {is_mismatch.sum():,} of {len(expected):,} "
            f"generated rows, by up to {differences[is_mismatch].max():.3g}. No file was written."
        )
    return float(differences.max())


def _run_onnx_model(content: bytes, rows: ProbeRows) -> list[np.ndarray]:
    """Return each output of the ONNX file `content` for `rows`."""
    import onnxruntime  # It is an optional dependency, which a Keras export does not need.

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    row_count = len(next(iter(rows.values())))
    batches = []
    for start in range(0, row_count, _BATCH_SIZE):
        inputs = {name: cells[start : start + _BATCH_SIZE, None] for name, cells in rows.items()}
        batches.append(session.run(None, inputs))
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)]

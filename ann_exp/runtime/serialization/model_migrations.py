"""Migrate a stored model from format 1 to format 2. The dictionary keys are the stored ones."""

import numpy as np

from ..parsing.dates import extract_years
from ..parsing.numbers import MAX_SMALL_NUMBER
from .stored_formats import StoredContent

FORMAT_1_MAX_TWO_DIGIT_YEAR = 2068
# The histogram edges of a drift reference are a millionth away from the observed values.
INTEGER_TOLERANCE = 1e-3


def migrate_model_format_1(model: StoredContent) -> StoredContent:
    """Add the fields of format 2 to `model`, with the values that keep its predictions."""
    encoder = model["encoder"]
    feature_count = encoder["center"].shape[-1] + len(encoder["tables"])
    added_encoder_fields = {"never_negative": False, "trend": None, "codes": None, "words": ()}
    added_drift_fields = {
        "constant": _infer_constant_outputs(model),
        "independent": 1.0,
        "moving": (),
    }
    return model | {
        "schema": _migrate_schema(model["schema"], model["profile"]["edges"]),
        "encoder": encoder | added_encoder_fields,
        "members": tuple(member | {"link": ""} for member in model["members"]),
        "profile": model["profile"] | added_drift_fields,
        "origins": np.zeros(feature_count),
        "background": None,
        "spread": None,
    }


def _migrate_schema(
    schema: StoredContent, histogram_edges: tuple[np.ndarray, ...]
) -> StoredContent:
    """Infer number and date formats from the `histogram_edges` of the drift reference."""
    *feature_edges, prediction_edges = histogram_edges
    features = tuple(map(_migrate_column, schema["features"], feature_edges, strict=True))
    target_format = _infer_number_format(schema["target"]["unit"], prediction_edges)
    target = schema["target"] | {"numbers": target_format}
    return schema | {"features": features, "target": target, "weight": None, "costs": ()}


def _migrate_column(column: StoredContent, edges: np.ndarray) -> StoredContent:
    default_year = None
    if column["kind"] == "date" and len(edges):
        default_year = int(extract_years(np.median(edges)))
    date_format = {
        "order": column["date_order"],
        "last_year": FORMAT_1_MAX_TWO_DIGIT_YEAR,
        "usual_year": default_year,
    }
    return column | {"numbers": _infer_number_format(column["unit"], edges), "dates": date_format}


def _infer_number_format(unit: str, edges: np.ndarray) -> StoredContent:
    """Format 1 parsed `12%` as 12, and inferred the decimal separator from each scored table."""
    has_fractions = bool(np.any(abs(edges - edges.round()) > INTEGER_TOLERANCE))
    return {
        "unit": unit,
        "decimal": "point" if has_fractions else None,
        "small": has_fractions and bool(np.all(abs(edges) < MAX_SMALL_NUMBER)),
        "notation": "plain",
        "percent": 1.0,
        "currency": "",
    }


def _infer_constant_outputs(model: StoredContent) -> np.ndarray:
    """Return the constant baseline's outputs: the mean target, or the class frequencies."""
    class_count = len(model["schema"]["target"]["labels"])
    if not class_count:
        return np.asarray(model["encoder"]["target_center"].mean(axis=(0, 1)))
    counts = model["profile"]["counts"][-1]
    frequencies = np.asarray(counts / counts.sum())
    return frequencies[1:] if class_count == 2 else frequencies

"""The round-trip check: load a new version back from the registry, and compare its predictions."""

import numpy as np
import pandas as pd
import pyarrow as pa

from ann_exp.datatypes.tags import DIGEST_TAG, REASON_TAG, VERDICT_TAG, GateVerdict
from ann_exp.errors import AnnExpError
from ann_exp.results.registry import ModelVersion
from ann_exp.runtime.parsing.table import Table
from ann_exp.runtime.schema import Schema
from ann_exp.runtime.serialization.model_format import serialize_model
from ann_exp.runtime.trained_model import TrainedModel
from ann_exp.splitting.dataset import SplitDataset
from ann_exp.tracking.registry.packaging import (
    KERAS_PATH,
    MODEL_PATH,
    check_keras_file,
    discard_logged_model,
    predict_as_pyfunc,
)
from ann_exp.tracking.registry.versions import annotate_version, read_version_file
from ann_exp.tracking.store import Store

_MAX_CHECKED_ROW_COUNT = 200
_RELATIVE_TOLERANCE = 1e-6
_ABSOLUTE_TOLERANCE = 1e-4  # in probability, or in standard deviations of a regression's target
_SECONDS_PER_DAY = 86_400


def check_round_trip(
    store: Store, version: ModelVersion, model: TrainedModel, dataset: SplitDataset
) -> None:
    """Check that the stored `version` equals `model`, on the first holdout rows of `dataset`.

    If it does not, tag it as broken, discard its logged model, and raise `AnnExpError`.
    """
    mismatch = _find_mismatch(store, version, model, dataset)
    if not mismatch:
        return
    reason = f"It did not load back from the registry as it was saved: {mismatch}"
    # Without its digest, the same command registers a new version in place of reusing this one.
    tags = {REASON_TAG: reason, VERDICT_TAG: GateVerdict.BROKEN.value, DIGEST_TAG: ""}
    annotate_version(store, version, tags)
    discard_logged_model(store, version.run_id, model)
    raise AnnExpError(
        f"Version {version.version} gets no alias. {reason} Run the same command again."
    )


def _find_mismatch(
    store: Store, version: ModelVersion, model: TrainedModel, dataset: SplitDataset
) -> str | None:
    """Return how the stored `version` differs from `model`, or None if it does not."""
    table = dataset.holdout.table.take(dataset.holdout.indices[:_MAX_CHECKED_ROW_COUNT])
    features = dataset.test.features[:_MAX_CHECKED_ROW_COUNT]
    pyfunc_input = _make_pyfunc_input(model.schema, table, features)
    expected = model.predict_outputs(model.parse_features(table))
    output_scale = 1 if model.schema.target.labels else dataset.train.target.std()
    try:
        if read_version_file(store, version, MODEL_PATH) != serialize_model(model):
            return "its file differs"
        check_keras_file(read_version_file(store, version, KERAS_PATH))
        actual = predict_as_pyfunc(version.uri, pyfunc_input).iloc[:, -expected.shape[1] :]
    except (AnnExpError, ImportError, SyntaxError) as error:
        return str(error)
    tolerance = _ABSOLUTE_TOLERANCE * output_scale
    if not np.allclose(actual, expected, rtol=_RELATIVE_TOLERANCE, atol=tolerance):
        return "its predictions differ"
    return None


def _make_pyfunc_input(schema: Schema, table: Table, features: np.ndarray) -> pd.DataFrame:
    """Return the rows of `table`, with numbers, booleans and dates taken from `features`.

    They must be typed values, because a pyfunc has no options such as --decimal.
    """
    headers = table.find_columns([*schema.names, *schema.ids])
    frame = pa.table({name: table.columns[header] for name, header in headers.items()}).to_pandas()
    for column, feature_slice in zip(schema.features, schema.feature_slices, strict=True):
        values = features[:, feature_slice.start]
        if column.kind == "date":
            frame[column.name] = np.round(values * _SECONDS_PER_DAY).astype("datetime64[s]")
        elif column.kind not in ("category", "text"):
            frame[column.name] = values
        if column.number_format.unit == "%":  # A bare number above 2 would be ambiguous.
            frame[column.name] = ["" if np.isnan(value) else f"{value:.12%}" for value in values]
    return frame

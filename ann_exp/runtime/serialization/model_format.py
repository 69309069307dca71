"""The serialization schema of `TrainedModel`.

Record names and keys are part of the stored format, so many differ from the Python names.
"""

from numbers import Real

import numpy as np
from numpy import ndarray

from ..conformal import ConformalCalibration
from ..drift_reference import DriftReference
from ..encoder import FeatureEncoder, PiecewiseLinearBins
from ..feature_crosses import CrossTerm, FeatureCrossRidge, FeatureDiscretizer
from ..mlp import DenseLayer, MlpMember
from ..parsing.column import Column
from ..parsing.dates import DateFormat
from ..parsing.numbers import NumberFormat
from ..schema import Schema, Target
from ..text_features import HashedTfidfRidge
from ..trained_model import TrainedModel
from ..trend import LinearTrend
from .archive import deserialize_record, serialize_record
from .model_migrations import migrate_model_format_1
from .stored_formats import StoredField, StoredFormat, StoredRecord, StoredUnion

MODEL_FILE = "model.npz"

LAYER_RECORD = StoredRecord(
    "Layer", DenseLayer, kernel=StoredField("kernel", ndarray), bias=StoredField("bias", ndarray)
)
_MLP_RECORD = StoredRecord(
    "Member",
    MlpMember,
    layers=StoredField("layers", [LAYER_RECORD]),
    share=StoredField("weight", Real),
    soft_limit=StoredField("soft_clip_limit", Real),
    link=StoredField("link", str),
)
MEMBER_RECORD = StoredUnion(_MLP_RECORD)  # One record for each kind of `EnsembleMember`.
_NUMBER_FORMAT_RECORD = StoredRecord(
    "NumberStyle",
    NumberFormat,
    unit=StoredField("unit", str),
    notation=StoredField("notation", str),
    decimal=StoredField("decimal", str | None),
    small=StoredField("has_small_values", bool),
    percent=StoredField("percent_scale", Real | None),
    currency=StoredField("currency", str),
)
_DATE_FORMAT_RECORD = StoredRecord(
    "DateStyle",
    DateFormat,
    order=StoredField("order", str | None),
    last_year=StoredField("max_two_digit_year", int | None),
    usual_year=StoredField("default_year", int | None),
    period_unit=StoredField("period_unit", str | None),
).set_added_fields(period_unit=None)
COLUMN_RECORD = StoredRecord(
    "Column",
    Column,
    name=StoredField("name", str),
    kind=StoredField("kind", str),
    missing=StoredField("missing", tuple),
    levels=StoredField("levels", tuple),
    numbers=StoredField("number_format", _NUMBER_FORMAT_RECORD),
    dates=StoredField("date_format", _DATE_FORMAT_RECORD),
    parser_version=StoredField("parser_version", int),
).set_added_fields(parser_version=1)
_TARGET_RECORD = StoredRecord(
    "Target",
    Target,
    name=StoredField("name", str),
    task=StoredField("task", str),
    labels=StoredField("labels", tuple),
    missing=StoredField("missing", tuple),
    numbers=StoredField("number_format", _NUMBER_FORMAT_RECORD),
)
_DISCRETIZER_RECORD = StoredRecord(
    "Coding",
    FeatureDiscretizer,
    feature=StoredField("feature_index", int),
    edges=StoredField("edges", ndarray),
)
_CROSS_TERM_RECORD = StoredRecord(
    "Term",
    CrossTerm,
    first=StoredField("first", int),
    second=StoredField("second", int),
    stride=StoredField("stride", int),
    slots=StoredField("bucket_count", int),
)
_TEXT_MODEL_RECORD = StoredRecord(
    "Words",
    HashedTfidfRidge,
    column=StoredField("column", str),
    grams=StoredField("ngram_sizes", tuple),
    rarity=StoredField("idf", ndarray),
    weights=StoredField("weights", ndarray),
    parser_version=StoredField("parser_version", int),
).set_added_fields(parser_version=1)
_BINS_RECORD = StoredRecord(
    "Bins",
    PiecewiseLinearBins,
    slope=StoredField("slope", ndarray),
    offset=StoredField("offset", ndarray),
    low=StoredField("low", ndarray),
    high=StoredField("high", ndarray),
)
_TREND_RECORD = StoredRecord(
    "Trend",
    LinearTrend,
    feature=StoredField("feature_index", int),
    slope=StoredField("slope", ndarray),
    middle=StoredField("time_center", ndarray),
    ceiling=StoredField("max_feature_values", ndarray),
)
_FEATURE_CROSS_RECORD = StoredRecord(
    "Codes",
    FeatureCrossRidge,
    codings=StoredField("discretizers", [_DISCRETIZER_RECORD]),
    terms=StoredField("terms", [_CROSS_TERM_RECORD]),
    weights=StoredField("weights", ndarray),
)
_ENCODER_RECORD = StoredRecord(
    "Encoder",
    FeatureEncoder,
    center=StoredField("center", ndarray),
    scale=StoredField("scale", ndarray),
    soft_clip=StoredField("soft_clip", bool),
    flagged=StoredField("missing_indicator_indices", ndarray),
    flag_gain=StoredField("missing_indicator_scale", ndarray),
    tables=StoredField("category_tables", tuple),
    one_hot=StoredField("max_one_hot_levels", int),
    bins=StoredField("bins", _BINS_RECORD),
    target_center=StoredField("target_center", ndarray),
    target_scale=StoredField("target_scale", ndarray),
    target_edges=StoredField("target_edges", ndarray),
    never_negative=StoredField("is_non_negative", bool),
    trend=StoredField("trend", _TREND_RECORD.or_none),
    codes=StoredField("feature_crosses", _FEATURE_CROSS_RECORD.or_none),
    words=StoredField("text_models", [_TEXT_MODEL_RECORD]),
)
SCHEMA_RECORD = StoredRecord(
    "Schema",
    Schema,
    features=StoredField("features", [COLUMN_RECORD]),
    target=StoredField("target", _TARGET_RECORD),
    ids=StoredField("ids", tuple),
    weight=StoredField("weight", COLUMN_RECORD.or_none),
    costs=StoredField("costs", tuple),
)
DRIFT_REFERENCE_RECORD = StoredRecord(
    "Profile",
    DriftReference,
    rows=StoredField("row_count", int),
    edges=StoredField("edges", tuple),
    counts=StoredField("counts", tuple),
    constant=StoredField("constant_outputs", ndarray),
    independent=StoredField("groups_per_row", Real),
    moving=StoredField("nonstationary_columns", tuple),
    time_variation=StoredField("time_variation", ndarray),
    row_keys=StoredField("row_keys", tuple),
).set_added_fields(time_variation=np.empty((0, 2)), row_keys=())
_CONFORMAL_CALIBRATION_RECORD = StoredRecord(
    "Spread",
    ConformalCalibration,
    codings=StoredField("discretizers", [_DISCRETIZER_RECORD]),
    factors=StoredField("log_scale_factors", tuple),
    anchors=StoredField("stratum_log_scales", ndarray),
    errors=StoredField("score_quantiles", ndarray),
    rows=StoredField("stratum_row_count", int),
)
MODEL_RECORD = StoredRecord(
    "Model",
    TrainedModel,
    schema=StoredField("schema", SCHEMA_RECORD),
    encoder=StoredField("encoder", _ENCODER_RECORD),
    members=StoredField("members", [MEMBER_RECORD]),
    threshold=StoredField("threshold", Real),
    profile=StoredField("drift_reference", DRIFT_REFERENCE_RECORD),
    origins=StoredField("keras_origins", ndarray),
    background=StoredField("shap_background", ndarray | None),
    spread=StoredField("conformal_calibration", _CONFORMAL_CALIBRATION_RECORD.or_none),
)


# Format 3 only adds fields, and their records declare them with `set_added_fields`.
MODEL_FORMAT = StoredFormat("model", 3, {1: migrate_model_format_1, 2: lambda model: model})


def serialize_model(model: TrainedModel) -> bytes:
    return serialize_record(MODEL_FORMAT, MODEL_RECORD, model)


def deserialize_model(data: bytes) -> TrainedModel:
    return deserialize_record(MODEL_FORMAT, MODEL_RECORD, data)

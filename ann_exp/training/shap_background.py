"""Build the background data for DeepSHAP, by stratified sampling of each column's quantiles."""

import numpy as np
import pandas as pd

from ann_exp.datatypes.folds import EncodedRows
from ann_exp.runtime.encoder import FeatureEncoder
from ann_exp.runtime.schema import Schema
from ann_exp.runtime.trained_model import map_columns_to_features

SET_COUNT = 15
SET_ROW_COUNT = 12  # Each background row of a set costs about as much as scoring the rows once.
SAMPLE_ROW_COUNT = 4_000
GOLDEN_RATIO_STEP = 0.618


def make_shap_background(schema: Schema, encoder: FeatureEncoder, rows: EncodedRows) -> np.ndarray:
    """Return synthetic background sets for the training `rows`, as [sets, rows, features].

    In each set, a column holds evenly spaced quantiles, ordered by the ranks that the column has
    in some sampled rows (Iman and Conover 1982). A few rows thus match each marginal distribution,
    and keep the rank correlations.

    This is no guarantee of privacy. Each value is a training value, and although no row is copied
    whole, a background row often equals a training row if the columns have few distinct values.
    """
    rng = np.random.default_rng(0)
    sample_indices = rng.choice(len(rows), SAMPLE_ROW_COUNT, p=rows.weight / rows.weight.sum())
    sample = rows.features[sample_indices]
    background = np.empty((SET_COUNT, SET_ROW_COUNT, rows.features.shape[1]))
    # A model may use only the first few sets, so their offsets are a low-discrepancy sequence.
    offsets = (0.5 + GOLDEN_RATIO_STEP * np.arange(SET_COUNT)[:, None]) % 1
    for feature_indices in map_columns_to_features(schema, encoder).values():
        values = sample[:, feature_indices[0]]
        rank_template = np.nan_to_num(values[: SET_COUNT * SET_ROW_COUNT], nan=np.inf)
        rank_template = rank_template.reshape(SET_COUNT, SET_ROW_COUNT)
        ranks = pd.DataFrame(rank_template).rank(axis=1, method="first").to_numpy() - 1
        quantile_indices = ((ranks + offsets) / SET_ROW_COUNT * SAMPLE_ROW_COUNT).astype(int)
        source_indices = np.argsort(values, kind="stable")[quantile_indices]
        background[:, :, feature_indices] = sample[:, feature_indices][source_indices]
    return background

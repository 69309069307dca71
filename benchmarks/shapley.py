"""Exact interventional Shapley values, by enumerating every coalition of columns."""

import math
from itertools import product

import numpy as np

from ann_exp.runtime.trained_model import map_columns_to_features


def compute_exact_shapley(model, features, background):
    """Return the values [rows, columns] for the matrix `features`.

    A column that is absent from a coalition takes its values from the rows of `background`.
    """
    column_features = list(map_columns_to_features(model.schema, model.encoder).values())
    column_count = len(column_features)
    row_count, feature_count = features.shape
    class_indices = model.predict_outputs(features).argmax(axis=1)
    shapley_values = np.zeros((row_count, column_count))
    for coalition in product([False, True], repeat=column_count):
        mixed = np.tile(background, (row_count, 1, 1))
        for column_index in np.flatnonzero(coalition):
            feature_indices = column_features[column_index]
            mixed[:, :, feature_indices] = features[:, None, feature_indices]
        outputs = model.predict_outputs(mixed.reshape(-1, feature_count))
        mean_outputs = outputs.reshape(row_count, len(background), -1).mean(axis=1)
        coalition_values = mean_outputs[np.arange(row_count), class_indices]
        for column_index, is_present in enumerate(coalition):
            other_count = sum(coalition) - int(is_present)
            weight = 1 / (column_count * math.comb(column_count - 1, other_count))
            shapley_values[:, column_index] += coalition_values * (
                weight if is_present else -weight
            )
    return shapley_values

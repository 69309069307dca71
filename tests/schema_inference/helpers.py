"""Helpers that infer one column's format, and parse new cells with it."""

import numpy as np
import pandas as pd

from ann_exp.config.loading import load_experiment
from ann_exp.ingestion.tables import ingest_tables, read_experiment_table
from ann_exp.runtime.parsing.table import make_table_from_frame
from ann_exp.runtime.schema import parse_feature_matrix

ROW_COUNT = 300


def infer_column(values, name="extra", **settings):
    """Return the inferred `Column` for `values`, which are repeated to fill `ROW_COUNT` rows."""
    noise = np.random.default_rng(0).normal(size=(2, ROW_COUNT))
    frame = pd.DataFrame({name: np.resize(values, ROW_COUNT), "x": noise[0], "y": noise[1]})
    experiment = load_experiment(None, {"target": "y", **settings})
    table = read_experiment_table(experiment, frame)
    schema = ingest_tables(experiment, table, None).columns.schema
    return schema.features[schema.names.index(name)]


def parse_values(column, values):
    table = make_table_from_frame(pd.DataFrame({column.name: values}))
    return parse_feature_matrix([column], table)[:, 0].tolist()


def parse_timestamps(column, values):
    return pd.to_datetime(parse_values(column, values), unit="D").tolist()


def get_feature(dataset, name):
    return dataset.schema.features[dataset.schema.names.index(name)]

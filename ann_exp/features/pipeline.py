"""The feature pipeline: fit the encoder, trend, feature crosses and text models on each fold."""

from dataclasses import replace

import numpy as np

from ann_exp.config.experiment import NetworkConfig
from ann_exp.datatypes.folds import CrossValidationData, Fold
from ann_exp.features.encoder_fitting import fit_encoder, scale_targets
from ann_exp.features.feature_cross_fitting import fit_feature_cross_ridge
from ann_exp.features.feature_cross_selection import select_cross_terms
from ann_exp.features.sparse_ridge import plan_cross_fits, standardize_targets
from ann_exp.features.text_fitting import fit_hashed_tfidf_ridge
from ann_exp.features.trend_fitting import choose_trend_damping, fit_trend
from ann_exp.runtime.encoder import FeatureEncoder
from ann_exp.runtime.parsing.column_types.date import CYCLE_DAYS
from ann_exp.runtime.schema import Schema
from ann_exp.runtime.trained_model import append_text_features
from ann_exp.runtime.trend import LinearTrend
from ann_exp.splitting.dataset import TrainingDataset

MIN_CYCLE_COUNT = 1.5  # A calendar feature is used only if the data covers this many of its cycles.


def build_cross_validation_data(
    dataset: TrainingDataset,
    network: NetworkConfig,
    max_bin_count: int,
    refit_splits: tuple[Fold, ...] = (),
) -> CrossValidationData:
    """Fit all preprocessing on the folds of `dataset`, or on `refit_splits` if they are given."""
    schema = dataset.schema
    splits = refit_splits or dataset.splits
    if dataset.time_column is not None:
        features = _drop_unrepeated_cycles(schema, dataset.train.features)
        dataset = replace(dataset, train=replace(dataset.train, features=features))
    rows = dataset.train
    encoder = fit_encoder(
        rows.features,
        rows.target,
        rows.weight,
        splits,
        task=schema.target.task,
        output_count=schema.target.output_count,
        level_counts=[
            len(column.levels) for column in schema.features if column.kind == "category"
        ],
        scaling=network.scaling,
        max_bin_count=max_bin_count,
        drop_first=network.drop_first,
        trend=None if network.plain else _fit_time_trend(dataset, splits),
    )
    encoder, cross_fitted_features = _add_ridge_models(
        encoder, dataset, splits, use_crosses=not network.plain
    )
    features = append_text_features(rows.features, schema, encoder.text_models, dataset.texts)
    return CrossValidationData(
        task=schema.target.task,
        output_count=schema.target.output_count,
        rows=replace(rows, features=features),
        splits=splits,
        encoder=encoder,
        cross_fitted_features=cross_fitted_features,
        costs=schema.costs,
    )


def _add_ridge_models(
    encoder: FeatureEncoder,
    dataset: TrainingDataset,
    splits: tuple[Fold, ...],
    *,
    use_crosses: bool,
) -> tuple[FeatureEncoder, np.ndarray]:
    """Return `encoder` with its feature-cross and text models, and their cross-fitted outputs."""
    schema = dataset.schema
    rows = dataset.train
    plan = plan_cross_fits(rows, splits, dataset.time_column is not None)
    target = rows.target
    if encoder.trend:
        target = scale_targets(encoder, rows.features, rows.target)[-1]
    targets = standardize_targets(target, schema.target.output_count)
    # The outputs are in the order of `RIDGE_TRANSFORMERS`.
    outputs = [np.zeros((len(splits), len(rows), 0), np.float32)]

    feature_crosses = None
    if use_crosses:
        _, distinct_indices = np.unique(dataset.duplicate_keys, return_index=True)
        cross_terms = select_cross_terms(schema, rows.features, targets, np.sort(distinct_indices))
        if cross_terms:
            feature_crosses, cross_outputs = fit_feature_cross_ridge(
                cross_terms, rows.features, targets, plan
            )
            outputs.append(cross_outputs)

    text_models = []
    for column in schema.features:
        if column.name in dataset.texts.columns:
            cells = dataset.texts.columns[column.name]
            text_model, text_outputs = fit_hashed_tfidf_ridge(column, cells, targets, plan)
            text_models.append(text_model)
            outputs.append(text_outputs)
    encoder = replace(encoder, feature_crosses=feature_crosses, text_models=tuple(text_models))
    return encoder, np.concatenate(outputs, axis=-1)


def _drop_unrepeated_cycles(schema: Schema, features: np.ndarray) -> np.ndarray:
    """Zero the calendar features of which `features` covers fewer than `MIN_CYCLE_COUNT` cycles.

    Within one year, a month's effect is confounded with the trend, and would reset on 1 January.
    """
    features = features.copy()
    for column, span in zip(schema.features, schema.feature_slices, strict=True):
        days = features[:, span.start]
        if column.kind == "date" and not np.isnan(days).all():
            covered_days = np.nanmax(days) - np.nanmin(days)
            features[:, span][:, covered_days < MIN_CYCLE_COUNT * np.array(CYCLE_DAYS)] = 0
    return features


def _fit_time_trend(dataset: TrainingDataset, splits: tuple[Fold, ...]) -> LinearTrend | None:
    """Return None unless this is a regression whose time column is a feature."""
    schema = dataset.schema
    time_column = dataset.time_column
    if schema.target.labels or not time_column or time_column.name not in schema.names:
        return None
    feature_index = schema.feature_slices[schema.names.index(time_column.name)].start
    damping = choose_trend_damping(schema, dataset.train, feature_index, dataset.splits)
    return fit_trend(schema, dataset.train, feature_index, splits, damping)

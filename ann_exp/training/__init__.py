"""Fit estimators on cross-validation folds."""

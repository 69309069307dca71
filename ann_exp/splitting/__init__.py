"""Identify rows, and split them into a holdout and cross-validation folds."""

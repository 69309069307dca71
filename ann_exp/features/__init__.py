"""Fit the feature transformers of each fold."""

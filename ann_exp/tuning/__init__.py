"""Hyperparameter search with Optuna, pruning, and ensemble selection."""

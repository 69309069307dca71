"""Experiment tracking and the model registry. All state is stored in MLflow."""

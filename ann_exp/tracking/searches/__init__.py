"""The MLflow runs of a hyperparameter search, which are also its checkpoints."""

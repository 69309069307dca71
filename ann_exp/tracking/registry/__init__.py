"""The MLflow Model Registry: model versions, their aliases and their artifacts."""

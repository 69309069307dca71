"""The MLflow Projects plugin that runs `mlflow run .` in the current Python environment."""

"""The `predict` command: streaming, resumable batch prediction."""

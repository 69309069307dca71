"""Detect data drift and degraded performance after training."""

"""Metrics, bootstrap intervals, decision thresholds, feature importance and the promotion gate."""

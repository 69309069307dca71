"""Infer each column's type and format, and the task."""

"""Adapt MLflow pyfunc models that were trained elsewhere."""

"""Benchmarks of speed, memory and accuracy. Run each as `uv run python -m benchmarks.NAME`."""

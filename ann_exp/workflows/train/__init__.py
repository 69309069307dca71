"""The `train` command, with one module for each step."""

"""The constant, linear and naive baselines."""

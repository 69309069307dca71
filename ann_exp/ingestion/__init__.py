"""Read the tables of an experiment, and infer and validate their schema."""

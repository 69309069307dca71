"""The pydantic schema of an experiment, and its loading from YAML files and options."""

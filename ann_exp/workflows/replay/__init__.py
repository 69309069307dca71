"""The workflows that rebuild a finished search from its record: `reproduce` and `register`."""

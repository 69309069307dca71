"""The records that the public functions return. Their field names are the keys of `--json`."""

"""Check labelled rows for target leakage, sentinel values and unusable labels."""

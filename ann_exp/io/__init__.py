"""Read tables from files, directories, DataFrames and databases, and write predictions."""

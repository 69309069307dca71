"""A reader module for each source type and file format. `protocols` has their interfaces."""

"""Judge a registered version, and move its aliases."""

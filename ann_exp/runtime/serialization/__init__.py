"""Versioned stored formats, without pickle."""

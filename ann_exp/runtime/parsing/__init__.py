"""Parse raw cells as numbers, dates, booleans, categories and text."""

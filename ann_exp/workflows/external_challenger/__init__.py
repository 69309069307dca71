"""The steps of `challenge`: score an external model, prepare its gate input, and register it."""

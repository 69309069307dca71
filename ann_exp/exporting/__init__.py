"""Convert a trained model to other formats."""

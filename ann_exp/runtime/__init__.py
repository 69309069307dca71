"""The inference runtime: parsing, preprocessing and the forward pass of a trained model.

Each logged model carries a copy of this directory and of `errors.py` under another package name.
Imports here are therefore relative, and limited to the libraries that MLflow installs: NumPy,
pandas, pyarrow, SciPy and dateutil.
"""

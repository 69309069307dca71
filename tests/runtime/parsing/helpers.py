"""Helpers for the parser tests."""

import numpy as np


def list_ambiguous_indices(parsed):
    """Return the indices of the cells that have any ambiguity in the `ParsedCells` `parsed`."""
    masks = [ambiguity.mask for ambiguity in parsed.ambiguities]
    return np.flatnonzero(np.any(masks, axis=0)).tolist()

"""An analytic estimate of training cost, so that budgets and pruning do not depend on the clock.

Cost is measured in weights times rows. One core processes about 30 billion a second.
"""

import math
from itertools import pairwise

from ann_exp.tuning.search_space import SearchSpace

_UPDATE_COST_IN_ROWS = 20  # an optimizer step costs as much as this many rows
_MUON_COST_IN_ROWS_PER_UNIT = 0.6  # Muon's orthogonalization adds this, times the layer width

_WIDTH_ALIGNMENT = 16
# With few rows, a narrower program would save less time than its compilation takes.
_MIN_SMALL_TABLE_WIDTH = 128
_SMALL_TABLE_ROW_LIMIT = 30_000  # rows in an epoch


def compute_padded_width(space: SearchSpace, widths: tuple[int, ...]) -> int:
    """Return the width to which hidden layers of `widths` are padded.

    Rounding up to a power of two lets many trials reuse one compiled XLA program. The result is
    never wider than the widest layer of `space` requires.
    """
    is_small_table = space.epoch_row_count < _SMALL_TABLE_ROW_LIMIT
    min_width = _MIN_SMALL_TABLE_WIDTH if is_small_table else _WIDTH_ALIGNMENT
    next_power_of_two = 1 << (max(widths) - 1).bit_length()
    widest_in_space = max(widths) if space.ranges.hidden else space.ranges.width.high
    max_width = _WIDTH_ALIGNMENT * math.ceil(widest_in_space / _WIDTH_ALIGNMENT)
    return min(max(min_width, next_power_of_two), max_width)


def estimate_epoch_cost(
    space: SearchSpace, widths: tuple[int, ...], batch_size: int, optimizer: str
) -> float:
    """Return the cost of one epoch on all folds, for hidden layers of `widths`."""
    padded_width = compute_padded_width(space, widths)
    layer_sizes = [space.input_count, *[padded_width] * len(widths), space.output_count]
    weight_count = sum(inputs * outputs for inputs, outputs in pairwise(layer_sizes))
    update_cost_in_rows: float = _UPDATE_COST_IN_ROWS
    if optimizer == "muon":
        update_cost_in_rows += _MUON_COST_IN_ROWS_PER_UNIT * padded_width
    return space.epoch_row_count * weight_count * (1 + update_cost_in_rows / batch_size)

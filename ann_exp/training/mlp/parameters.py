"""The trainable parameters of an MLP, and their packing into a few arrays for the optimizer."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from ann_exp.runtime.arrays import Tensor
from ann_exp.runtime.mlp import DenseLayer


class MlpParameters(NamedTuple):
    kernels: Sequence[Tensor]  # For each layer, [folds, inputs, units].
    biases: Sequence[Tensor]  # For each layer, [folds, 1, units].
    # A learned scale for each input (as in RealMLP), [folds, inputs, 1]. Empty in a plain network.
    input_scales: Sequence[Tensor]

    def map_arrays(self, function: Callable[[Tensor], Any]) -> MlpParameters:
        return MlpParameters(*([function(array) for array in arrays] for arrays in self))


def pack_parameters(xp: Any, parameters: MlpParameters) -> list[Tensor]:
    """Return the hidden kernels, and then all other `parameters` as one flat vector.

    XLA compiles the update of each array separately, so fewer arrays compile faster.
    """
    *hidden_kernels, output_kernel = parameters.kernels
    small_arrays = (output_kernel, *parameters.biases, *parameters.input_scales)
    return [*hidden_kernels, xp.concatenate([xp.reshape(array, [-1]) for array in small_arrays], 0)]


def unpack_parameters(xp: Any, packed: Sequence[Tensor], shapes: MlpParameters) -> MlpParameters:
    """Invert `pack_parameters`. `shapes` holds the shape of each array."""
    *hidden_kernels, vector = packed
    small_shapes = [shapes.kernels[-1], *shapes.biases, *shapes.input_scales]
    bounds = pairwise(accumulate(map(math.prod, small_shapes), initial=0))
    output_kernel, *other_arrays = (
        xp.reshape(vector[start:stop], shape)
        for (start, stop), shape in zip(bounds, small_shapes, strict=True)
    )
    layer_count = len(shapes.biases)
    return MlpParameters(
        kernels=[*hidden_kernels, output_kernel],
        biases=other_arrays[:layer_count],
        input_scales=other_arrays[layer_count:],
    )


def make_dense_layers(parameters: MlpParameters) -> list[DenseLayer]:
    """Fold the input scale into the first kernel, which avoids a gradient for every input row."""
    first_kernel, *other_kernels = parameters.kernels
    for input_scale in parameters.input_scales:
        first_kernel = first_kernel * input_scale
    return list(map(DenseLayer, [first_kernel, *other_kernels], parameters.biases, strict=True))

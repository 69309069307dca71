"""A multilayer perceptron (MLP) of dense ReLU layers, with one network for each fold.

`run_forward_pass` serves NumPy inference, TensorFlow training, DeepSHAP and the Keras export. An
MLP with no hidden layer is a linear model, which is how the baselines are stored.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .arrays import Tensor
from .ensemble_member import DeepShapMember, LayerBuilder

# A batch's activations should stay in the CPU cache.
MAX_BATCH_VALUE_COUNT = 1 << 17
MIN_BATCH_SIZE = 64
MAX_BATCH_SIZE = 1024


class DenseLayer(NamedTuple):
    kernel: Tensor  # [folds, inputs, units]
    bias: Tensor  # [folds, 1, units]


def apply_relu(values: np.ndarray, _layer_index: int) -> np.ndarray:
    """Apply ReLU in place. `clip` is three times as fast as `maximum`."""
    values.clip(np.float32(0), np.float32(np.inf), out=values)
    return values


def apply_dense(inputs: Tensor, layer: DenseLayer) -> Tensor:
    outputs = inputs @ layer.kernel
    outputs += layer.bias
    return outputs


def run_forward_pass(
    inputs: Tensor,
    layers: Sequence[DenseLayer],
    activate: Callable[[Tensor, int], Tensor] = apply_relu,
    apply_layer: Callable[[Tensor, DenseLayer], Tensor] = apply_dense,
) -> Tensor:
    """Map `inputs` [folds, rows, inputs] to raw outputs [folds, rows, outputs].

    `activate` takes a hidden layer's preactivations and that layer's index.
    """
    for layer_index, layer in enumerate(layers[:-1]):
        inputs = activate(apply_layer(inputs, layer), layer_index)
    return apply_layer(inputs, layers[-1])


@dataclass(frozen=True)
class MlpMember(DeepShapMember):
    """The networks that one trial or baseline fitted on the folds."""

    layers: tuple[DenseLayer, ...]

    @property
    def output_count(self) -> int:
        return int(self.layers[-1].bias.shape[-1])

    @property
    def parameter_count(self) -> int:
        """The number of kernel weights. Biases add almost nothing to the cost."""
        return sum(layer.kernel.size for layer in self.layers)

    @property
    def batch_size(self) -> int:
        row_count = MAX_BATCH_VALUE_COUNT // self.max_unit_count
        return min(max(row_count, MIN_BATCH_SIZE), MAX_BATCH_SIZE)

    @property
    def input_kernel(self) -> np.ndarray:
        return np.asarray(self.layers[0].kernel)

    @property
    def max_unit_count(self) -> int:
        return int(max(layer.bias.size for layer in self.layers))

    def predict_raw(self, inputs: np.ndarray) -> np.ndarray:
        return np.asarray(run_forward_pass(inputs, self.layers))

    def build_graph(self, inputs: Tensor, builder: LayerBuilder) -> Tensor:
        return run_forward_pass(
            inputs,
            self.layers,
            activate=lambda values, _layer_index: builder.add_relu(values),
            apply_layer=lambda values, layer: builder.add_dense(values, layer.kernel, layer.bias),
        )

    def select_fold(self, fold_index: int) -> Self:
        fold = slice(fold_index, fold_index + 1)
        layers = tuple(DenseLayer(layer.kernel[fold], layer.bias[fold]) for layer in self.layers)
        return replace(self, layers=layers)

    def scale_outputs(self, factor: float) -> Self:
        """Return a member whose raw outputs are multiplied by `factor`."""
        *hidden_layers, output_layer = self.layers
        scaled_layer = DenseLayer(output_layer.kernel * factor, output_layer.bias * factor)
        return replace(self, layers=(*hidden_layers, scaled_layer))

    def compute_preactivations(self, inputs: np.ndarray) -> list[np.ndarray]:
        preactivations = []

        def record_and_activate(values: np.ndarray, _layer_index: int) -> np.ndarray:
            preactivations.append(values)
            return np.asarray(np.maximum(values, 0))

        raw_outputs = run_forward_pass(inputs, self.layers, record_and_activate)
        return [*preactivations, raw_outputs]

    def backpropagate_multipliers(
        self,
        multipliers: np.ndarray,
        preactivations: list[np.ndarray],
        background_preactivations: list[np.ndarray],
    ) -> np.ndarray:
        """Apply DeepLIFT's linear rule to each dense layer, and its rescale rule to each ReLU."""
        for layer_index in range(len(self.layers) - 1, 0, -1):
            kernel = self.layers[layer_index].kernel.transpose(0, 2, 1)
            flattened = multipliers.reshape(len(kernel), -1, kernel.shape[1])
            propagated = flattened * kernel if kernel.shape[1] == 1 else flattened @ kernel
            multipliers = propagated.reshape(*multipliers.shape[:3], -1)
            # The secant slope of ReLU, in a form that never divides by a small difference.
            values = preactivations[layer_index - 1][:, :, None]
            background_values = background_preactivations[layer_index - 1][:, None]
            multipliers *= np.maximum(values, 0) + np.maximum(background_values, 0)
            multipliers /= abs(values) + (abs(background_values) + np.float32(1e-30))
        return multipliers

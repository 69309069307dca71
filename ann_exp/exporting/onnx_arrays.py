"""The array module `xp` that makes the runtime's forward pass build an ONNX graph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ann_exp.exporting.onnx_graph import GraphTensor, OnnxGraph, get_sample, make_sample
from ann_exp.runtime.arrays import Tensor


class OnnxArrayModule:
    """NumPy's functions as ONNX operators of `graph`. It is also the `LayerBuilder` of members."""

    def __init__(self, graph: OnnxGraph) -> None:
        self.graph = graph

    def add(self, left: Tensor, right: Tensor) -> GraphTensor:
        return self.graph.add_ufunc("Add", np.add, left, right)

    def subtract(self, left: Tensor, right: Tensor) -> GraphTensor:
        return self.graph.add_ufunc("Sub", np.subtract, left, right)

    def multiply(self, left: Tensor, right: Tensor) -> GraphTensor:
        return self.graph.add_ufunc("Mul", np.multiply, left, right)

    def matmul(self, left: Tensor, right: Tensor) -> GraphTensor:
        return self.graph.add_ufunc("MatMul", np.matmul, left, right)

    def minimum(self, left: Tensor, right: Tensor) -> GraphTensor:
        return self.graph.add_ufunc("Min", np.minimum, left, right)

    def maximum(self, left: Tensor, right: Tensor) -> GraphTensor:
        return self.graph.add_ufunc("Max", np.maximum, left, right)

    def equal(self, left: Tensor, right: Tensor) -> GraphTensor:
        return self.graph.add_ufunc("Equal", np.equal, left, right)

    def clip(self, values: Tensor, low: float, high: float) -> GraphTensor:
        return self.minimum(self.maximum(values, low), high)

    def abs(self, values: Tensor) -> GraphTensor:
        return self.graph.add_ufunc("Abs", np.abs, values)

    def exp(self, values: Tensor) -> GraphTensor:
        return self.graph.add_ufunc("Exp", np.exp, values)

    def sqrt(self, values: Tensor) -> GraphTensor:
        return self.graph.add_ufunc("Sqrt", np.sqrt, values)

    def square(self, values: Tensor) -> GraphTensor:
        return self.multiply(values, values)

    def floor(self, values: Tensor) -> GraphTensor:
        return self.graph.add_ufunc("Floor", np.floor, values)

    def rint(self, values: Tensor) -> GraphTensor:
        return self.graph.add_ufunc("Round", np.rint, values)

    def isnan(self, values: Tensor) -> GraphTensor:
        return self.graph.add_ufunc("IsNaN", np.isnan, values)

    def cast(self, values: Tensor, dtype: Any) -> GraphTensor:
        return self.graph.cast(values, dtype)

    def where(self, condition: Tensor, if_true: Tensor, if_false: Tensor) -> GraphTensor:
        choices = self.graph.promote(if_true, if_false)
        sample = np.where(condition.sample, *map(get_sample, choices))
        return self.graph.add_node("Where", [condition, *choices], sample)

    def sum(self, values: Tensor, axis: int, keepdims: bool = False) -> GraphTensor:
        return self._reduce("ReduceSum", np.sum, values, axis=axis, keepdims=keepdims)

    def mean(self, values: Tensor, axis: int, keepdims: bool = False) -> GraphTensor:
        return self._reduce("ReduceMean", np.mean, values, axis=axis, keepdims=keepdims)

    def max(self, values: Tensor, axis: int, keepdims: bool = False) -> GraphTensor:
        return self._reduce("ReduceMax", np.max, values, axis=axis, keepdims=keepdims)

    def argmax(self, values: Tensor, axis: int) -> GraphTensor:
        sample = values.sample.argmax(axis)
        return self.graph.add_node("ArgMax", [values], sample, axis=axis, keepdims=0)

    def expand_dims(self, values: Tensor, axis: int) -> GraphTensor:
        sample = np.expand_dims(values.sample, axis)
        return self.graph.add_node("Unsqueeze", [values, [axis]], sample)

    def reshape(self, values: Tensor, shape: Sequence[int]) -> GraphTensor:
        return self.graph.add_node("Reshape", [values, shape], values.sample.reshape(shape))

    def transpose(self, values: Tensor, axes: Sequence[int]) -> GraphTensor:
        return self.graph.add_node("Transpose", [values], values.sample.transpose(axes), perm=axes)

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> GraphTensor:
        sample = np.concatenate([get_sample(part) for part in parts], axis)
        return self.graph.add_node("Concat", self.graph.promote(*parts), sample, axis=axis)

    def stack(self, parts: Sequence[Tensor], axis: int = 0) -> GraphTensor:
        return self.concatenate([self.expand_dims(part, axis) for part in parts], axis)

    def take(self, values: Tensor, indices: Tensor, axis: int = 0) -> GraphTensor:
        sample = np.take(get_sample(values), np.zeros(indices.shape, int), axis)
        return self.graph.add_node("Gather", [values, indices], sample, axis=axis)

    def searchsorted(self, edges: np.ndarray, values: Tensor) -> GraphTensor:
        """Count the sorted `edges` that are less than each of `values`, by binary search."""
        step_count = max(len(edges).bit_length(), 1)
        padded_edges = np.pad(edges, (0, 2**step_count - len(edges)), constant_values=np.inf)
        counts = self.graph.add_constant(make_sample(np.int64))
        for exponent in reversed(range(step_count)):
            is_above = values > self.take(padded_edges, counts + (2**exponent - 1))
            counts = counts + self.cast(is_above, np.int64) * 2**exponent
        return counts

    def add_dense(self, inputs: Tensor, kernel: np.ndarray, bias: np.ndarray) -> GraphTensor:
        return self.matmul(inputs, kernel) + bias

    def add_relu(self, inputs: Tensor) -> GraphTensor:
        return self.graph.add_node("Relu", [inputs], inputs.sample)

    def _reduce(
        self,
        operator: str,
        reduction: Callable[..., Any],
        values: GraphTensor,
        *,
        axis: int,
        keepdims: bool,
    ) -> GraphTensor:
        sample = reduction(values.sample, axis=axis, keepdims=keepdims)
        # onnxruntime ignores a negative axis if there are no rows.
        axes = [axis % values.sample.ndim]
        return self.graph.add_node(operator, [values, axes], sample, keepdims=int(keepdims))

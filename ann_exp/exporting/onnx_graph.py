"""Build an ONNX graph from symbolic tensors that have NumPy's operators and type promotion."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

STRING = np.dtype(object)  # ONNX maps its string type to this dtype.


def get_element_type(dtype: Any) -> int:
    """Return the ONNX element type of the NumPy `dtype`."""
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


@dataclass(frozen=True, eq=False)
class GraphTensor:
    """A named value of `graph`.

    `sample` is an array with its dtype. In the forward pass it also has the shape that the tensor
    has for one row, so that NumPy infers the dtype and shape of each result.
    """

    graph: OnnxGraph
    name: str
    sample: np.ndarray

    __array_ufunc__ = None  # `array * tensor` then calls `__rmul__`.

    @property
    def dtype(self) -> np.dtype:
        return self.sample.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.sample.shape

    def __add__(self, other: Any) -> GraphTensor:
        return self.graph.add_ufunc("Add", np.add, self, other)

    def __sub__(self, other: Any) -> GraphTensor:
        return self.graph.add_ufunc("Sub", np.subtract, self, other)

    def __rsub__(self, other: Any) -> GraphTensor:
        return self.graph.add_ufunc("Sub", np.subtract, other, self)

    def __mul__(self, other: Any) -> GraphTensor:
        return self.graph.add_ufunc("Mul", np.multiply, self, other)

    def __truediv__(self, other: Any) -> GraphTensor:
        return self.graph.add_ufunc("Div", np.divide, self, other)

    def __rtruediv__(self, other: Any) -> GraphTensor:
        return self.graph.add_ufunc("Div", np.divide, other, self)

    def __floordiv__(self, divisor: int) -> GraphTensor:
        # Integer Div truncates, so the remainder is subtracted first.
        return self.graph.add_ufunc("Div", np.floor_divide, self - self % divisor, divisor)

    def __mod__(self, divisor: int) -> GraphTensor:
        return self.graph.add_ufunc("Mod", np.mod, self, divisor)

    def __neg__(self) -> GraphTensor:
        return self.graph.add_ufunc("Neg", np.negative, self)

    def __lt__(self, other: Any) -> GraphTensor:
        return self.graph.add_ufunc("Less", np.less, self, other)

    def __gt__(self, other: Any) -> GraphTensor:
        return self.graph.add_ufunc("Greater", np.greater, self, other)

    def __ge__(self, other: Any) -> GraphTensor:
        return self.graph.add_ufunc("GreaterOrEqual", np.greater_equal, self, other)

    def __and__(self, other: Any) -> GraphTensor:
        return self.graph.add_ufunc("And", np.logical_and, self, other)

    def __or__(self, other: Any) -> GraphTensor:
        return self.graph.add_ufunc("Or", np.logical_or, self, other)

    def __invert__(self) -> GraphTensor:
        return self.graph.add_ufunc("Not", np.logical_not, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __getitem__(self, key: tuple[Any, ...]) -> GraphTensor:
        """Index the last axis with an integer or a slice. `key` must keep the other axes whole."""
        *leading_keys, last_key = key
        if any(item not in (Ellipsis, slice(None)) for item in leading_keys):
            raise IndexError(f"Only the last axis can be indexed, but got {key=}")
        if isinstance(last_key, slice):
            bounds = ([last_key.start or 0], [last_key.stop], [-1])
            return self.graph.add_node("Slice", [self, *bounds], self.sample[key])
        return self.graph.add_node("Gather", [self, last_key], self.sample[key], axis=-1)


def get_sample(operand: Any) -> Any:
    """Return the sample of `operand` if it is a `GraphTensor`, and otherwise `operand`."""
    return operand.sample if isinstance(operand, GraphTensor) else operand


def make_sample(dtype: Any) -> np.ndarray:
    """Return the sample of a vector of `dtype`."""
    return np.zeros(1, dtype)


class OnnxGraph:
    """Collects nodes and initializers, under names that differ from all `reserved_names`."""

    def __init__(self, reserved_names: Iterable[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self._reserved_names = set(reserved_names)
        self._name_numbers = count(1)
        self._name_by_content: dict[tuple[Any, ...], str] = {}

    def make_name(self, prefix: str) -> str:
        """Return an unused name that starts with `prefix`."""
        names = (f"{prefix}_{number}" for number in self._name_numbers)
        return next(name for name in names if name not in self._reserved_names)

    def add_constant(self, value: Any) -> GraphTensor:
        """Return `value` as an initializer. Equal arrays share one, and a tensor is unchanged."""
        if isinstance(value, GraphTensor):
            return value
        array = np.asarray(value, STRING if isinstance(value, str) else None)
        content = tuple(array.flat) if array.dtype == STRING else array.tobytes()
        key = (array.dtype, array.shape, content)
        if key not in self._name_by_content:
            self._name_by_content[key] = self.make_name("constant")
            self.initializers.append(numpy_helper.from_array(array, self._name_by_content[key]))
        return GraphTensor(self, self._name_by_content[key], array)

    def add_multi_output_node(
        self, operator: str, inputs: Sequence[Any], samples: Sequence[Any], **attributes: Any
    ) -> list[GraphTensor]:
        """Add a node of `operator` with one output for each of `samples`.

        `inputs` are tensors or constants. `attributes` are keywords of `onnx.helper.make_node`.
        """
        input_names = [self.add_constant(value).name for value in inputs]
        outputs = [
            GraphTensor(self, self.make_name(operator), np.asarray(sample)) for sample in samples
        ]
        output_names = [output.name for output in outputs]
        self.nodes.append(helper.make_node(operator, input_names, output_names, **attributes))
        return outputs

    def add_node(
        self, operator: str, inputs: Sequence[Any], sample: Any, **attributes: Any
    ) -> GraphTensor:
        """Add a node of `operator` whose only output has the dtype and shape of `sample`."""
        (output,) = self.add_multi_output_node(operator, inputs, [sample], **attributes)
        return output

    def add_ufunc(self, operator: str, ufunc: Callable[..., Any], *operands: Any) -> GraphTensor:
        """Add the `operator` that corresponds to `ufunc`, with `operands` of a common dtype."""
        with np.errstate(all="ignore"):
            sample = ufunc(*map(get_sample, operands))
        return self.add_node(operator, self.promote(*operands), sample)

    def promote(self, *operands: Any) -> list[GraphTensor]:
        """Cast `operands` to the dtype that NumPy would compute them in."""
        dtype = np.result_type(*map(get_sample, operands))
        return [self.cast(operand, dtype) for operand in operands]

    def cast(self, value: Any, dtype: Any) -> GraphTensor:
        """Return the tensor or constant `value` as a tensor of `dtype`."""
        if not isinstance(value, GraphTensor):
            return self.add_constant(np.asarray(value, dtype))
        if value.dtype == dtype:
            return value
        return self.add_node(
            "Cast", [value], np.zeros(value.shape, dtype), to=get_element_type(dtype)
        )

    def add_fold_loop(
        self,
        iteration_count: GraphTensor,
        initial: GraphTensor,
        update: Callable[[GraphTensor, GraphTensor], GraphTensor],
    ) -> GraphTensor:
        """Add a loop that sets a vector, starting from `initial`, to `update(vector, index)`."""
        index = GraphTensor(self, self.make_name("index"), np.zeros((), np.int64))
        condition = GraphTensor(self, self.make_name("condition"), np.zeros((), bool))
        state = GraphTensor(self, self.make_name("state"), initial.sample)
        outer_nodes = self.nodes
        self.nodes = []
        next_condition = self.add_node("Identity", [condition], condition.sample)
        next_state = update(state, index)
        body = helper.make_graph(
            self.nodes,
            self.make_name("body"),
            [
                make_value_info(index, []),
                make_value_info(condition, []),
                make_value_info(state, [None]),
            ],
            [make_value_info(next_condition, []), make_value_info(next_state, [None])],
        )
        self.nodes = outer_nodes
        return self.add_node("Loop", [iteration_count, True, initial], initial.sample, body=body)

    def add_assertion(self, values: GraphTensor, is_invalid: Any, message: str) -> GraphTensor:
        """Return `values` through a node that fails if any of `is_invalid` is true.

        ONNX has no Assert operator. The node is a Gather whose index is then out of bounds, and
        the runtime's error quotes its name, which is `message`.
        """
        zero = np.zeros(1, values.dtype)
        indices = self.cast(is_invalid, np.int64)
        return values + self.add_node("Gather", [zero, indices], zero, name=message)


def make_value_info(tensor: GraphTensor, shape: Sequence[int | str | None]) -> onnx.ValueInfoProto:
    """Declare `tensor` as an input or output of `shape`."""
    return helper.make_tensor_value_info(tensor.name, get_element_type(tensor.dtype), shape)
